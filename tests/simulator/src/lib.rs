//! A shop with several nodes, whose every step follows from one seed.
//!
//! The gate, the policy, the store and the database are the real ones. The clock, the payment
//! services and the order in which things happen are the simulator's. It crashes nodes, loses
//! answers and commits, changes the policy, and has people decide holds. An auditor then checks
//! that no more money moved than the policy allows, and that the books say what happened.

mod actors;
mod audit;
mod bank;
mod clock;
mod dice;
mod world;

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};

pub struct Options {
    pub seed: u64,
    pub steps: u64,
    /// A server on which to make a scratch database. With none, it is SQLite.
    pub postgres: Option<String>,
    /// Text to replace in the manifest, to see that the auditor notices a missing guard.
    pub sabotage: Option<(&'static str, &'static str)>,
}

#[derive(Debug, PartialEq)]
pub struct Report {
    /// The ledger's last anchor, which is a hash of all that happened.
    pub anchor: String,
    /// How often each kind of thing did.
    pub counts: BTreeMap<String, u64>,
}

/// The error names the seed, and what the auditor found.
pub fn simulate(options: Options) -> Result<Report> {
    let (seed, steps) = (options.seed, options.steps);
    // The expression parser needs a deep stack.
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    let report = thread.spawn(move || world::World::new(&options)?.run(steps))?.join();
    let report = report.unwrap_or_else(|_| Err(anyhow!("it panicked")));
    report.with_context(|| {
        format!("to see this again: cargo xtask simulate --seed {seed} --steps {steps}")
    })
}
