//! What it costs to read from a service through the host.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use proviso::{Host, Request};
use rigs::measure::percentile;
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::shop::Shop;
use crate::{Figures, Inputs, process};

const ROUNDS: usize = 9;
const READS: usize = 200;
const PAGE: usize = 100;

/// The files are the guest that follows a script, and the filesystem server.
pub fn against_direct(inputs: &Inputs, runtime: &Runtime, figures: &mut Figures) -> Result<()> {
    let [puppet, server] = &inputs.files[..] else {
        anyhow::bail!("it needs a guest and a server")
    };
    let manifest = format!(
        "format = 2\nagent.component = {puppet:?}\nservices.files.mcp = {{ command = [{server:?}, '.'], inherit = ['PATH'] }}
         queries.note = {{ args.name = 'string', service = 'files', tool = 'read_text_file', with.path = '${{args.name}}.txt', returns.fields.content = 'string' }}"
    );
    let shop = Shop::new(inputs, 1, |_| manifest)?;
    std::fs::write(shop.path("note.txt"), "Rice, and two lemons.\n".repeat(10))?;
    let script = json!(vec![json!(["query", "note", r#"{"name": "note"}"#]); READS]).to_string();
    let mut rounds = runtime.block_on(async {
        let host = Host::open(shop.path("")).await?;
        let mut command = tokio::process::Command::new(server);
        command.arg(".").current_dir(shop.path("")).kill_on_drop(true);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let client =
            ().serve(child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?)
                .await?;
        let call = CallToolRequestParams::new("read_text_file")
            .with_arguments(serde_json::from_value(json!({"path": "note.txt"}))?);
        let mut rounds = Vec::new();
        // The first few warm the servers up.
        for _ in 0..2 * ROUNDS {
            let started = Instant::now();
            for _ in 0..READS {
                ensure!(client.call_tool(call.clone()).await?.structured_content.is_some());
            }
            let (direct, started) = (started.elapsed().as_secs_f64(), Instant::now());
            let run = host.run(Request::new(&script)).await?;
            rounds.push((started.elapsed().as_secs_f64(), direct));
            ensure!(run.output.unwrap_or_default().matches("content").count() == READS);
        }
        Ok(rounds)
    })?;
    let rounds = rounds.split_off(ROUNDS);
    let mut add = |name, figure: fn(&(f64, f64)) -> f64| {
        figures.add(name, percentile(&mut Vec::from_iter(rounds.iter().map(figure)), 50))
    };
    add("mcp_read_vs_direct", |(gated, direct)| gated / direct);
    add("mcp_read_us", |(gated, _)| gated * 1e6 / READS as f64);
    add("mcp_direct_us", |(_, direct)| direct * 1e6 / READS as f64);
    Ok(())
}

/// Each is what a list of that length adds to a process that reads one page.
pub fn paged_growth(inputs: &Inputs, figures: &mut Figures) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let manifest = format!(
        "format = 2\nlimits.message = '64MiB'\nservices.api.url = 'http://{}'
         queries.all = {{ args.rows = 'int', service = 'api', get = '/${{args.rows}}', pages.max = 1000, returns.of.fields = {{ id = 'int', name = 'string' }} }}",
        listener.local_addr()?
    );
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(serve(&stream)))
    });
    let shop = Shop::new(inputs, 1, |_| manifest)?;
    let cost = |rows: usize| {
        let args = ["query", "all", "--json", "--arg", &format!("rows={rows}")];
        let rounds = (0..ROUNDS)
            .map(|_| process::proviso(inputs, &shop, &args))
            .collect::<Result<Vec<_>>>()?;
        let (mut seconds, mut bytes): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        anyhow::Ok((percentile(&mut seconds, 50), percentile(&mut bytes, 50)))
    };
    let (base, short, long) = (cost(PAGE)?, cost(10_000)?, cost(100_000)?);
    figures.add("paged_time_growth", (long.0 - base.0) / (short.0 - base.0));
    figures.add("paged_memory_growth", (long.1 - base.1) / (short.1 - base.1));
    figures.add("paged_10000_ms", (short.0 - base.0) * 1e3);
    figures.add("paged_10000_mib", (short.1 - base.1) / f64::from(1 << 20));
    Ok(())
}

/// The path is the number of rows that are left.
fn serve(mut stream: &std::net::TcpStream) -> Result<()> {
    for line in BufReader::new(stream).lines() {
        let line = line?;
        let Some(left) = line.strip_prefix("GET /").and_then(|rest| rest.strip_suffix(" HTTP/1.1"))
        else {
            continue;
        };
        let left: usize = left.parse()?;
        let rows = (left - PAGE..left)
            .map(|id| json!({"id": id, "name": format!("Customer number {id}"), "unread": true}));
        let body = json!(Vec::from_iter(rows)).to_string();
        let link = if left > PAGE {
            format!("Link: </{}>; rel=next\r\n", left - PAGE)
        } else {
            String::new()
        };
        stream.write_all(
            format!("HTTP/1.1 200 OK\r\n{link}Content-Length: {}\r\n\r\n{body}", body.len())
                .as_bytes(),
        )?;
    }
    Ok(())
}
