//! Measures `proviso serve` under load, on SQLite. It reads /proc, so it needs Linux.

mod node;
mod wire;

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use self::node::Node;
use crate::shell::{cargo, root, run, target};

const CLIENTS: usize = 16;
const REFUND: &str = "Please refund order A-1001";

#[derive(clap::Args)]
pub struct Load {
    /// Use a release build
    #[arg(long)]
    release: bool,
    /// Measure this build of proviso, and build nothing
    #[arg(long, value_name = "FILE", conflicts_with = "release")]
    binary: Option<std::path::PathBuf>,
    /// How many runs wait on the model at once
    #[arg(long, default_value_t = 1_000)]
    waiting: usize,
    /// How many honest runs to time
    #[arg(long, default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(1..))]
    timed: u32,
    /// How many runs to watch the memory over
    #[arg(long, default_value_t = 100_000)]
    runs: usize,
}

pub fn measure(load: Load) -> Result<()> {
    let binary = match load.binary {
        Some(binary) => binary.canonicalize()?,
        None => {
            crate::guests::build()?;
            let build = ["build", "--locked", "--package", "proviso"];
            run(cargo().args(build).args(load.release.then_some("--release")))?;
            target()?.join(if load.release { "release/proviso" } else { "debug/proviso" })
        }
    };
    waiting(&binary, load.waiting)?;
    beside_loops(&binary, load.timed as usize)?;
    endurance(&binary, load.runs)
}

/// The refund example under a name, with another agent or more settings. Each run of its own agent
/// reads an order and proposes a refund, which is applied: the order is never marked as refunded.
fn manifest(name: &str, component: &str, more: &str) -> Result<(String, String)> {
    let example = root().join("examples/refund");
    let component = match component {
        "" => example.join("agent.wasm").display().to_string(),
        other => other.to_owned(),
    };
    let text = std::fs::read_to_string(example.join("proviso.toml"))?
        .replace(
            r#"component = "agent.wasm""#,
            &format!("name = '{name}'\ncomponent = '{component}'"),
        )
        .replace(r#""schema.sql""#, &format!("'{}'", example.join("schema.sql").display()))
        .replace("SET refunded = true", "SET refunded = false");
    Ok((name.to_owned(), format!("{text}\n{more}")))
}

/// The model answers nobody until everybody has asked.
fn waiting(binary: &Path, runs: usize) -> Result<()> {
    let model = TcpListener::bind("127.0.0.1:0")?;
    let settings = format!(
        "[limits]\nconcurrency = {runs}\ntime = '10m'\n\
         [model]\nurl = 'http://{}'\nname = 'slow'\ntimeout = '10m'",
        model.local_addr()?
    );
    let node = Node::start(binary, &[manifest("chat", "builtin:chat", &settings)?])?;
    let idle = node.memory()?;
    model.set_nonblocking(true)?;
    let loaded = thread::scope(|scope| {
        let ask = || node.client()?.run("chat", "Hello", r#""output":"Hello""#);
        let clients: Vec<_> = (0..runs).map(|_| scope.spawn(ask)).collect();
        let mut asked = Vec::new();
        while asked.len() < runs && !clients.iter().any(ScopedJoinHandle::is_finished) {
            match model.accept() {
                Ok((socket, _)) => {
                    wire::read(&mut BufReader::new(&socket))?;
                    asked.push(socket);
                }
                Err(_) => thread::sleep(Duration::from_millis(1)),
            }
        }
        let loaded = node.memory();
        drop(model);
        let reply = r#"{"choices":[{"message":{"role":"assistant","content":"Hello"}}]}"#;
        for mut socket in asked {
            socket.write_all(wire::message("HTTP/1.1 200 OK", reply).as_bytes())?;
        }
        clients.into_iter().try_for_each(join).and(loaded)
    })?;
    println!("{runs} runs waiting on a model: {loaded:.0} MiB ({idle:.0} MiB idle)");
    Ok(())
}

fn beside_loops(binary: &Path, runs: usize) -> Result<()> {
    let cores = thread::available_parallelism()?.get();
    let puppet = target()?.join("guests/puppet.wasm").display().to_string();
    let limits = format!("[limits]\nconcurrency = {cores}\ntime = '2s'\nfuel = {}", i64::MAX);
    let node = Node::start(
        binary,
        &[manifest("honest", "", "")?, manifest("looping", &puppet, &limits)?],
    )?;
    let time = |beside: &str| {
        let mut client = node.client()?;
        let one = |_| {
            let start = Instant::now();
            client.run("honest", REFUND, r#""applied""#).map(|()| start.elapsed())
        };
        let mut times = (0..runs).map(one).collect::<Result<Vec<_>>>()?;
        times.sort();
        let [median, p99] = [50, 99].map(|rank| times[(runs * rank).div_ceil(100) - 1]);
        println!("{runs} honest runs {beside}: median {median:.1?}, p99 {p99:.1?}");
        anyhow::Ok(())
    };
    time("alone")?;
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let spin = || {
            let mut client = node.client()?;
            while !is_done.load(Ordering::Relaxed) {
                client.run("looping", r#"[[\"spin\"]]"#, r#""status":"limit""#)?;
            }
            Ok(())
        };
        let loops: Vec<_> = (0..cores).map(|_| scope.spawn(spin)).collect();
        thread::sleep(Duration::from_millis(500));
        let timed = time(&format!("beside {cores} looping guests"));
        is_done.store(true, Ordering::Relaxed);
        loops.into_iter().try_for_each(join).and(timed)
    })
}

fn endurance(binary: &Path, runs: usize) -> Result<()> {
    let node = Node::start(binary, &[manifest("honest", "", "")?])?;
    let (each, start) = (runs / 10 / CLIENTS, Instant::now());
    ensure!(each > 0, "--runs must be at least {}", 10 * CLIENTS);
    for tenth in 1..=10 {
        thread::scope(|scope| {
            let work = || {
                let mut client = node.client()?;
                (0..each).try_for_each(|_| client.run("honest", REFUND, r#""applied""#))
            };
            let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(work)).collect();
            clients.into_iter().try_for_each(join)
        })?;
        println!("after {} runs: {:.1} MiB", tenth * each * CLIENTS, node.memory()?);
    }
    let runs = (10 * each * CLIENTS) as f64;
    let (rate, bytes) =
        (runs / start.elapsed().as_secs_f64(), node.database_bytes()? as f64 / runs);
    println!("{rate:.0} runs a second from {CLIENTS} clients; {bytes:.0} bytes of database a run");
    Ok(())
}

fn join(thread: ScopedJoinHandle<'_, Result<()>>) -> Result<()> {
    thread.join().map_err(|_| anyhow!("a client panicked"))?
}
