//! The project's chores. Each one gets whatever it needs by itself.

mod guests;
mod load;
mod prebuilt;
mod programs;
mod server_programs;
mod shell;
mod toolchain;

use anyhow::Result;
use clap::Parser;

use crate::shell::{cargo, run};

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
    /// Run rustfmt and clippy, with warnings denied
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
    /// Measure the memory and the latency of `proviso serve`
    Load(load::Load),
    /// Build the guests into target/guests
    Guests,
    /// Rebuild the components that are committed
    Prebuilt,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { all, filter } => {
            prebuilt::check()?;
            guests::build()?;
            let mut test = cargo();
            test.args(["test", "--locked", "--workspace"]).args(filter);
            if all {
                test.args(["--", "--include-ignored"]).envs(programs::install()?);
            }
            run(&mut test)
        }
        Task::Lint => {
            run(cargo().args(["fmt", "--all", "--check"]))?;
            run(cargo().args([
                "clippy",
                "--locked",
                "--workspace",
                "--all-targets",
                "--",
                "-D",
                "warnings",
            ]))?;
            guests::lint()
        }
        Task::Tau2 { release, domain, files } => {
            let mut tau2 = cargo();
            tau2.args(["run", "--locked", "--package", "tau2"])
                .args(release.then_some("--release"));
            // Its last line and its exit status are this command's.
            let status = tau2
                .arg("--")
                .arg(domain)
                .args(files)
                .current_dir(std::env::current_dir()?)
                .status()?;
            std::process::exit(status.code().unwrap_or(1))
        }
        Task::Load(load) => load::measure(load),
        Task::Guests => guests::build(),
        Task::Prebuilt => guests::build().and_then(|()| prebuilt::refresh()),
    }
}
