//! What the server's tests need from outside conda-forge: a browser, and Python packages.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{once, output, prepare, root};

/// Chromium or its driver, from the PATH. Debian's are installed if it is not there.
pub fn browser(program: &str) -> Result<PathBuf> {
    let find = || {
        let folders = std::env::var_os("PATH")?;
        std::env::split_paths(&folders)
            .map(|folder| folder.join(program))
            .find(|path| path.exists())
    };
    let missing =
        || format!("install Chromium and ChromeDriver, so that `{program}` is on the PATH");
    if find().is_none() {
        let is_root = output(Command::new("id").arg("-u")).is_some_and(|id| id == "0");
        for step in ["update", "install -y --no-install-recommends chromium chromium-driver"] {
            let mut apt = Command::new(if is_root { "env" } else { "sudo" });
            apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(step.split(' '));
            prepare(&mut apt).with_context(missing)?;
        }
    }
    find().with_context(missing)
}

/// A Python with tests/server/requirements.txt installed.
pub fn python() -> Result<PathBuf> {
    let requirements = root().join("tests/server/requirements.txt");
    // It includes the example's, so a change to either has to install again.
    let pins = std::fs::read_to_string(&requirements)?
        + &std::fs::read_to_string(root().join("examples/temporal/requirements.txt"))?;
    let folder = once("server-python", &pins, |folder| {
        prepare(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
        let install = ["install", "-q", "--disable-pip-version-check", "--no-compile", "-r"];
        prepare(Command::new(folder.join("bin/pip")).args(install).arg(&requirements))
    });
    Ok(folder?.join("bin/python"))
}
