//! The crash test at length, on both databases.

use std::process::Stdio;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use rigs::cluster::Cluster;

use crate::debian;
use crate::shell::{cargo, run};

/// The test mostly waits, so this many run side by side on each database.
const STORMS: u64 = 4;

#[derive(clap::Args)]
pub struct Crash {
    /// The least number of kills, over both databases
    #[arg(long, default_value_t = 10_000)]
    kills: u64,
    /// The first storm's seed [default: the time]
    #[arg(long)]
    seed: Option<u64>,
}

pub fn soak(Crash { kills, seed }: Crash) -> Result<()> {
    let first = seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let test = || {
        let mut test = cargo();
        test.args(["test", "--quiet", "--locked", "--workspace", "--test", "e2e"]);
        test
    };
    run(test().arg("--no-run"))?;
    let cluster = Cluster::new(&debian::postgres()?, "")?;
    cluster.start()?;

    let mut storms = Vec::new();
    for number in 0..2 * STORMS {
        let (mut storm, on_postgres) = (test(), number >= STORMS);
        storm.args(["crash::nothing_is_lost", "--", "--nocapture"]).stdout(Stdio::piped());
        storm.env("PROVISO_TEST_KILLS", kills.div_ceil(2 * STORMS).to_string());
        storm.env("PROVISO_TEST_SEED", (first + number).to_string());
        if on_postgres {
            storm
                .env("PROVISO_TEST_ON_POSTGRES", "1")
                .env("PROVISO_TEST_POSTGRES_URL", cluster.url());
        }
        storms.push((if on_postgres { "PostgreSQL" } else { "SQLite" }, storm.spawn()?));
    }
    let mut failed = 0;
    for (database, storm) in storms {
        let ended = storm.wait_with_output()?;
        println!("On {database}:{}", String::from_utf8_lossy(&ended.stdout));
        failed += usize::from(!ended.status.success());
    }
    ensure!(failed == 0, "{failed} of the storms failed");
    Ok(())
}
