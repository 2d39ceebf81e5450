//! Proviso as a library, inside a Tokio service of your own.
//!
//! The service is a support line: each line of a TCP connection is a request to the agent.

use std::time::Duration;

use anyhow::{Context, Result};
use proviso::{Host, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const MAX_CONVERSATION_BYTES: u64 = 64 << 10;

#[tokio::main]
async fn main() -> Result<()> {
    proviso::isolate_compiler();
    let manifest = std::env::args().nth(1).context("usage: embed MANIFEST")?;
    // Open it once. Clones share the policy, the connections and the compiled agent.
    let host = Host::open(manifest).await?;
    let listener = TcpListener::bind("127.0.0.1:8641").await?;
    println!("listening on {}", listener.local_addr()?);
    serve(host, listener).await
}

async fn serve(host: Host, listener: TcpListener) -> Result<()> {
    tokio::spawn(deliver(host.clone()));
    loop {
        let (host, (socket, _)) = (host.clone(), listener.accept().await?);
        tokio::spawn(async move {
            if let Err(error) = converse(&host, socket).await {
                eprintln!("{error:#}");
            }
        });
    }
}

/// Retries the HTTP effects that a service did not take at once. No round waits for the one before
/// it, which a service that hangs would hold up.
async fn deliver(host: Host) {
    loop {
        let host = host.clone();
        tokio::spawn(async move { host.deliver().await.inspect_err(|error| eprintln!("{error}")) });
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// The first line names the customer. A real service would take that from its own sign-in, since
/// Proviso believes whatever caller it is given.
async fn converse(host: &Host, mut socket: TcpStream) -> Result<()> {
    let (reader, mut writer) = socket.split();
    let mut lines = BufReader::new(reader.take(MAX_CONVERSATION_BYTES)).lines();
    let customer = lines.next_line().await?.context("no customer was named")?;
    while let Some(line) = lines.next_line().await? {
        let run = host.run(Request::new(line).caller("customer_id", &customer)).await?;
        // The output is only the agent's word. The proposals are what happened.
        let outcomes: Vec<_> = run.proposals.iter().map(|proposal| proposal.outcome).collect();
        let reply = serde_json::json!({"agent": run.output, "outcomes": outcomes});
        writer.write_all(format!("{reply}\n").as_bytes()).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn of_many_connections_only_one_gets_the_refund() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let host = Host::builder(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/refund"))
            .database(format!("sqlite:{}", folder.path().join("shop.db").display()));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(serve(host.open().await?, listener));

        let mut sockets = Vec::new();
        for _ in 0..8 {
            let mut socket = TcpStream::connect(address).await?;
            socket.write_all(b"C-1\nPlease refund order A-1001\n").await?;
            socket.shutdown().await?;
            sockets.push(socket);
        }
        let mut replies = String::new();
        for mut socket in sockets {
            socket.read_to_string(&mut replies).await?;
        }
        let count = |outcome| replies.matches(outcome).count();
        assert_eq!((count(r#"["applied"]"#), count(r#"["rejected"]"#)), (1, 7), "{replies}");
        Ok(())
    }
}
