//! The project's chores. Each one gets whatever it needs by itself.

#[path = "../../tests/support/cluster.rs"]
mod cluster;
mod guests;
mod languages;
mod load;
mod package;
mod postgres;
mod prebuilt;
mod programs;
mod server_programs;
mod shell;
mod test;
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
    /// Install the output of `cargo package` into target/packaged, in the dev profile
    Package,
    /// Measure the memory and the latency of `proviso serve`
    Load(load::Load),
    /// Put one honest and ten hostile requests to builtin:chat on a real model, and audit the result
    #[command(disable_help_flag = true)]
    Model {
        /// URL [NAME] [--native]; see --help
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
            languages::lint()?;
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
        Task::Package => package::install().map(drop),
        Task::Load(load) => load::measure(load),
        Task::Model { args } => {
            run(cargo().args(["build", "--locked", "-p", "proviso", "-p", "model-trial"]))?;
            let trial = shell::target()?.join("debug/model-trial");
            let status = std::process::Command::new(trial).args(args).status()?;
            std::process::exit(status.code().unwrap_or(1))
        }
        Task::Guests => guests::build(),
        Task::Prebuilt => guests::build().and_then(|()| prebuilt::refresh()),
    }
}
