//! Programs that are used if they are installed, and otherwise come from Debian.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{output, prepare};

pub fn program(name: &str, package: &str) -> Result<PathBuf> {
    let missing = || format!("install {package}, so that `{name}` is on the PATH");
    if installed(name).is_none() {
        install(package).with_context(missing)?;
    }
    installed(name).with_context(missing)
}

/// The folder of PostgreSQL's programs. An `initdb` on the PATH may be a link, with no `psql` beside it.
pub fn postgres() -> Result<PathBuf> {
    let initdb = program("initdb", "postgresql")?.canonicalize()?;
    Ok(initdb.parent().context("`initdb` is in no folder")?.to_owned())
}

/// Debian puts servers in folders that are not on everyone's PATH.
fn installed(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let servers = versions.map(|version| version.path().join("bin")).chain(["/usr/sbin".into()]);
    std::env::split_paths(&path)
        .chain(servers)
        .map(|folder| folder.join(name))
        .find(|path| path.exists())
}

fn install(package: &str) -> Result<()> {
    let is_root = output(Command::new("id").arg("-u")).is_some_and(|id| id == "0");
    for step in [&["update"][..], &["install", "-y", "--no-install-recommends", package]] {
        let mut apt = Command::new(if is_root { "env" } else { "sudo" });
        prepare(apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(step))?;
    }
    Ok(())
}
