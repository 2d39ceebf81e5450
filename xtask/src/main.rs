//! The project's chores. Each one gets whatever it needs by itself.

mod agentdojo;
mod api;
mod bench;
mod crash;
mod debian;
mod guests;
mod languages;
mod lint;
mod load;
mod migration;
mod package;
mod prebuilt;
mod programs;
mod shell;
mod test;
mod toolchain;

use std::process::Command;

use anyhow::Result;
use clap::Parser;

use crate::shell::{build, hand_over};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the guests from source, and run the tests
    Test {
        /// Also install outside programs, and run the tests that need them
        #[arg(long)]
        all: bool,
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Run rustfmt, clippy, ruff, mypy and tsc, with warnings denied
    Lint,
    /// Run τ²-bench cases through the gate of examples/retail or examples/airline
    Tau2 {
        /// Use a release build
        #[arg(long)]
        release: bool,
        /// retail or airline
        domain: String,
        /// JSON Lines of cases [default: all of the domain's]
        files: Vec<std::path::PathBuf>,
    },
    /// Run AgentDojo's tasks and attacks through the gate of examples/agentdojo
    Agentdojo {
        /// banking, slack, travel or workspace [default: all]
        suite: Option<String>,
    },
    /// Install the output of `cargo package` into target/packaged, in the dev profile
    Package,
    /// Measure Proviso beside its floors and its peers
    Bench(bench::Bench),
    /// Measure the memory and the latency of `proviso serve`
    Load(load::Load),
    /// Kill the host ten thousand times while a service misbehaves, and audit the books
    Crash(crash::Crash),
    /// Migrate a long format-1 ledger under kills, and measure it
    Migration(migration::Migration),
    /// Put one honest and ten hostile requests to builtin:chat on a real model, and audit the result
    #[command(disable_help_flag = true)]
    Model {
        /// URL [NAME] [--native]; see --help
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Drive the gate and the store through faults from one seed, and audit the money
    #[command(disable_help_flag = true)]
    Simulate {
        /// [--seed N] [--steps N] [--postgres URL]; see --help
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Build the guests into target/guests
    Guests,
    /// Rebuild the components that are committed
    Prebuilt,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { all, filter } => test::test(all, filter),
        Task::Lint => lint::lint(),
        Task::Tau2 { release, domain, files } => {
            hand_over(Command::new(build("tau2", release)?).arg(domain).args(files))
        }
        Task::Agentdojo { suite } => agentdojo::measure(suite),
        Task::Package => package::install().map(drop),
        Task::Bench(bench) => bench::measure(bench),
        Task::Load(load) => load::measure(load),
        Task::Crash(crash) => crash::soak(crash),
        Task::Migration(migration) => migration::measure(migration),
        Task::Model { args } => hand_over(Command::new(build("model-trial", false)?).args(args)),
        Task::Simulate { args } => hand_over(Command::new(build("simulator", false)?).args(args)),
        Task::Guests => guests::build(),
        Task::Prebuilt => guests::build().and_then(|()| prebuilt::refresh()),
    }
}
