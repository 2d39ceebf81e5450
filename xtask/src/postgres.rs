//! Getting PostgreSQL's programs.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::prepare;

/// The folder that has `initdb`: that of an installed server, else of Debian's once it is installed.
pub fn bin() -> Result<PathBuf> {
    if let Some(bin) = installed() {
        return Ok(bin);
    }
    let apt = |args: &[&str]| {
        prepare(Command::new("apt-get").args(args).env("DEBIAN_FRONTEND", "noninteractive"))
    };
    let install =
        apt(&["update", "-qq"]).and_then(|()| apt(&["install", "-y", "-qq", "postgresql"]));
    install
        .and_then(|()| installed().context("it has no initdb"))
        .context("install PostgreSQL 15 or later, and put its `initdb` on the PATH")
}

fn installed() -> Option<PathBuf> {
    let on_path = std::env::var_os("PATH").map(|path| Vec::from_iter(std::env::split_paths(&path)));
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders =
        on_path.into_iter().flatten().chain(debian.map(|version| version.path().join("bin")));
    // The one on the PATH may be a link, with no `psql` beside it.
    folders.find_map(|bin| Some(bin.join("initdb").canonicalize().ok()?.parent()?.to_owned()))
}
