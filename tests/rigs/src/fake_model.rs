//! An OpenAI-style endpoint on loopback, which answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Answer {
    /// A status, header lines that each end in CRLF, and a body.
    Http(u16, &'static str, String),
    /// Keeps the connection open until the client gives up.
    Silence,
    HangUp,
}

#[derive(Clone)]
pub struct Asked {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
}

pub struct FakeModel {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl FakeModel {
    /// `answer` is given each request's number, from 0, and its body.
    pub fn new(answer: impl Fn(usize, &Value) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let asked = Arc::<Mutex<Vec<Asked>>>::default();
        let log = asked.clone();
        std::thread::spawn(move || {
            let mut silent = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read(&stream) else { continue };
                let mut log = log.lock().unwrap();
                log.push(request.clone());
                match answer(log.len() - 1, &request.body) {
                    Answer::Http(status, headers, body) => {
                        let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}");
                        let whole = format!("{head}content-length: {}\r\n\r\n{body}", body.len());
                        // The client may refuse a long body before its end.
                        let _ = stream.write_all(whole.as_bytes());
                    }
                    Answer::Silence => silent.push(stream),
                    Answer::HangUp => {}
                }
            }
        });
        Self { url, asked }
    }

    /// Gives these answers in order, and then the last one for ever.
    pub fn playing(answers: &[Answer]) -> Self {
        let answers = answers.to_vec();
        Self::new(move |number, _| answers[number.min(answers.len() - 1)].clone())
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> Option<Asked> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|bytes| *bytes > 0)?;
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Asked { head, body: serde_json::from_slice(&body).ok()? })
}

pub fn ok(body: impl ToString) -> Answer {
    Answer::Http(200, "", body.to_string())
}

/// With no `usage`, and with `stop` even after a tool call, as some servers have it.
pub fn message(message: Value) -> Answer {
    ok(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
}

pub fn says(text: impl ToString) -> Answer {
    message(json!({"role": "assistant", "content": text.to_string()}))
}
