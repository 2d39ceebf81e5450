//! Getting PgBouncer.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{output, prepare};

/// An installed one, else Debian's once it is installed.
pub fn program() -> Result<PathBuf> {
    const MISSING: &str = "install PgBouncer, so that `pgbouncer` is on the PATH";
    if installed().is_none() {
        let is_root = output(Command::new("id").arg("-u")).is_some_and(|id| id == "0");
        for step in ["update", "install -y --no-install-recommends pgbouncer"] {
            let mut apt = Command::new(if is_root { "env" } else { "sudo" });
            apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(step.split(' '));
            prepare(&mut apt).context(MISSING)?;
        }
    }
    installed().context(MISSING)
}

/// Debian puts it in a folder that is only on root's PATH.
fn installed() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join("pgbouncer")).find(|path| path.exists())
}
