//! The project's chores. Each one gets whatever it needs by itself.

mod guests;
mod prebuilt;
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
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Run rustfmt and clippy, with warnings denied
    Lint,
    /// Build the guests into target/guests
    Guests,
    /// Rebuild the components that are committed
    Prebuilt,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { filter } => {
            prebuilt::check()?;
            guests::build()?;
            run(cargo().args(["test", "--locked", "--workspace"]).args(filter))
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
        Task::Guests => guests::build(),
        Task::Prebuilt => guests::build().and_then(|()| prebuilt::refresh()),
    }
}
