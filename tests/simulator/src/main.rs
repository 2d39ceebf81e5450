//! `cargo xtask simulate`.

use std::time::SystemTime;

use anyhow::Result;
use clap::Parser;
use simulator::{Options, simulate};

#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Args {
    /// The same seed and steps give the same run [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long, default_value_t = 1_000_000)]
    steps: u64,
    /// Use a scratch database on this PostgreSQL server, and not SQLite
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
}

fn main() -> Result<()> {
    let Args { seed, steps, postgres } = Args::parse();
    let seed =
        seed.map_or_else(|| SystemTime::UNIX_EPOCH.elapsed().map(|time| time.as_secs()), Ok)?;
    println!("seed {seed}");
    let report = simulate(Options { seed, steps, postgres, sabotage: None })?;
    report.counts.iter().for_each(|(what, count)| println!("{count:>8} {what}"));
    println!("the books are right after {steps} steps; anchor {}", report.anchor);
    Ok(())
}
