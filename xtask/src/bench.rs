//! Building what the measurements in bench/ need, and printing their figures.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::shell::{cargo, output, prepare, root, target};
use crate::toolchain::{TARGET, wasm_rustc};
use crate::{debian, languages};

const GROUPS: [&str; 15] = [
    "sandbox", "python", "js", "extism", "cedar", "durable", "postgres", "session", "http",
    "process", "mcp", "paged", "ledger", "rebuild", "grounded",
];

/// Each figure that has a target, whether more is better, and what it should reach.
const TARGETS: [(&str, bool, f64); 20] = [
    ("sandbox_vs_bare", false, 1.15),
    ("python_vs_bare", false, 1.15),
    ("js_vs_bare", false, 1.15),
    ("python_page_faults", false, 50.0),
    ("extism_vs_sandbox", true, 10.0),
    ("cedar_vs_decide", true, 5.0),
    ("durable_vs_unguarded", true, 1.4),
    ("postgres_vs_unguarded", true, 0.6),
    ("ledger_bytes_per_run", false, 1_200.0),
    ("ledger_growth", false, 1.1),
    ("list_growth", false, 2.0),
    ("backtest_vs_running", true, 10.0),
    ("session_bytes_growth", false, 12.0),
    ("session_cpu_growth", false, 12.0),
    ("mcp_read_vs_direct", false, 1.5),
    ("python_rebuild_vs_afresh", false, 0.5),
    ("js_rebuild_vs_afresh", false, 0.5),
    ("grounded_growth", false, 2.0),
    ("paged_time_growth", false, 12.0),
    ("paged_memory_growth", false, 12.0),
];

#[derive(clap::Args)]
pub struct Bench {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Measure only these [default: all]
    #[arg(value_parser = GROUPS)]
    groups: Vec<String>,
}

pub fn measure(Bench { json, groups }: Bench) -> Result<()> {
    crate::shell::build("bench", true)?;
    let scratch = target()?.join("tmp/bench");
    std::fs::create_dir_all(&scratch)?;
    let mut figures = Map::new();
    for group in GROUPS
        .into_iter()
        .filter(|group| groups.is_empty() || groups.iter().any(|wanted| wanted == group))
    {
        let mut command = command(group, &scratch)?;
        eprintln!("measuring {group}");
        let printed =
            output(command.stderr(Stdio::inherit())).with_context(|| format!("{group} failed"))?;
        let found: Map<String, Value> = serde_json::from_str(&printed)?;
        found.iter().filter(|_| !json).for_each(|(name, figure)| {
            println!("{name:<34}{:>10}  {}", figure.to_string(), verdict(name, figure))
        });
        figures.extend(found);
    }
    if json {
        println!("{}", Value::Object(figures));
    }
    Ok(())
}

fn verdict(name: &str, figure: &Value) -> String {
    match TARGETS.iter().find(|target| target.0 == name).zip(figure.as_f64()) {
        Some(((_, true, least), figure)) if figure < *least => format!("MISSED: at least {least}"),
        Some(((_, false, most), figure)) if figure > *most => format!("MISSED: at most {most}"),
        Some(_) => "met".to_owned(),
        None => String::new(),
    }
}

fn command(group: &str, scratch: &Path) -> Result<Command> {
    let (example, release) = (root().join("examples/refund"), target()?.join("release"));
    let files = match group {
        "cedar" => {
            prepare(peers("build")?.args(["--release", "--package", "cedar"]))?;
            return Ok(Command::new(target()?.join("peers/release/cedar")));
        }
        "sandbox" => vec![example.join("agent.wasm")],
        "python" | "js" => vec![agent(group, scratch)?],
        "process" => {
            vec![example.join("agent.wasm"), agent("python", scratch)?, agent("js", scratch)?]
        }
        "postgres" => vec![debian::postgres()?],
        "mcp" => {
            crate::guests::build()?;
            vec![
                target()?.join("guests/puppet.wasm"),
                languages::mcp()?.join("node_modules/.bin/mcp-server-filesystem"),
            ]
        }
        "rebuild" => vec![languages::venv()?.join("bin"), languages::node_modules()?.join(".bin")],
        "grounded" => {
            crate::guests::build().and_then(|()| Ok(vec![crate::guests::built("puppet")?]))?
        }
        "extism" => extism(scratch)?,
        _ => Vec::new(),
    };
    let mut command = Command::new(release.join("bench"));
    command.args(["group", group]).args(files);
    command
        .arg("--example")
        .arg(example)
        .arg("--scratch")
        .arg(scratch)
        .arg("--proviso")
        .arg(release.join("proviso"));
    Ok(command)
}

/// Cargo, in the peers' workspace.
fn peers(verb: &str) -> Result<Command> {
    let mut command = cargo();
    command
        .args([verb, "--locked", "--manifest-path", "bench/peers/Cargo.toml", "--target-dir"])
        .arg(target()?.join("peers"));
    Ok(command)
}

fn agent(language: &str, scratch: &Path) -> Result<PathBuf> {
    let component = scratch.join(format!("{language}.wasm"));
    let tools = [languages::venv()?.join("bin"), languages::node_modules()?.join(".bin")];
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut proviso = Command::new(target()?.join("release/proviso"));
    proviso
        .arg("build")
        .arg(root().join(format!("examples/refund/agent-{language}")))
        .arg("-o")
        .arg(&component);
    prepare(proviso.env(
        "PATH",
        std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path)))?,
    ))?;
    Ok(component)
}

/// Extism's own build of its library, and the plug-in.
fn extism(scratch: &Path) -> Result<Vec<PathBuf>> {
    let library = scratch.join("extism_sys/libextism_sys.so");
    if !library.exists() {
        let mut pip = Command::new(languages::venv()?.join("bin/pip"));
        prepare(
            pip.args(["install", "--quiet", "--no-deps", "extism-sys==1.41.0", "--target"])
                .arg(scratch),
        )?;
        ensure!(library.exists(), "the benchmark of Extism needs Linux");
    }
    let plugin = ["--profile", "guest", "--package", "extism-plugin", "--target", TARGET];
    prepare(peers("build")?.args(plugin).env("RUSTC", wasm_rustc()?))?;
    Ok(vec![library, target()?.join(format!("peers/{TARGET}/guest/extism_plugin.wasm"))])
}
