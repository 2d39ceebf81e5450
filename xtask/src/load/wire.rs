//! Just enough HTTP/1.1 for a client and a model that leave the cores to the server.

use std::io::BufRead;

use anyhow::{Result, ensure};

pub fn message(head: &str, json: &str) -> String {
    format!(
        "{head}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{json}",
        json.len()
    )
}

/// The body of the next message.
pub fn read(socket: &mut impl BufRead) -> Result<String> {
    let (mut line, mut length) = (String::new(), 0);
    while line != "\r\n" {
        line.clear();
        ensure!(socket.read_line(&mut line)? > 0, "the connection was closed");
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body)?;
    Ok(String::from_utf8(body)?)
}
