//! Running xtask/agentdojo, with the benchmark installed as a package. docs/agentdojo.md has the method.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{build, hand_over, once, prepare, root};

const PINS: &str = "agentdojo==0.1.35";

/// The interpreter of an environment that has the benchmark.
pub fn python() -> Result<PathBuf> {
    let folder = once("agentdojo", PINS, |folder| {
        prepare(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
        prepare(Command::new(folder.join("bin/pip")).args([
            "install",
            "--quiet",
            "--disable-pip-version-check",
            PINS,
        ]))
    });
    Ok(folder?.join("bin/python"))
}

pub fn measure(suite: Option<String>) -> Result<()> {
    let harness = root().join("xtask/agentdojo/main.py");
    hand_over(
        Command::new(python()?).arg("-B").arg(harness).arg(build("proviso", false)?).args(suite),
    )
}
