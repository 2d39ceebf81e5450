//! Getting a Rust compiler that can target Wasm.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{output, prepare, tools};

pub const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_RUST: &str = "1.96.0";

/// The `rustc` to use: the usual one if it has the target or rustup can add it, else conda-forge's.
pub fn wasm_rustc() -> Result<PathBuf> {
    let usual = PathBuf::from("rustc");
    let prefix = tools()?.join(format!("rust-{CONDA_RUST}"));
    let conda = prefix.join("bin/rustc");
    if let Some(installed) = [&usual, &conda].into_iter().find(|rustc| has_target(rustc)) {
        return Ok(installed.clone());
    }
    eprintln!("$ rustup target add {TARGET}");
    if output(Command::new("rustup").args(["target", "add", TARGET])).is_some()
        && has_target(&usual)
    {
        return Ok(usual);
    }
    eprintln!("rustup cannot add the target, so it will come from conda-forge");
    conda_install(
        &prefix,
        &[&format!("rust={CONDA_RUST}"), &format!("rust-std-{TARGET}={CONDA_RUST}")],
    )?;
    ensure!(has_target(&conda), "conda-forge's Rust has no {TARGET}");
    Ok(conda)
}

pub fn conda_install(prefix: &Path, packages: &[&str]) -> Result<()> {
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|name| output(Command::new(name).arg("--version")).is_some());
    let installer = installer.with_context(|| {
        format!("install micromamba, which is needed to get {}", packages.join(" and "))
    })?;
    prepare(
        Command::new(installer)
            .args(["create", "-y", "-q", "-c", "conda-forge", "-p"])
            .arg(prefix)
            .args(packages),
    )
}

fn has_target(rustc: &Path) -> bool {
    output(Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]))
        .is_some_and(|folder| Path::new(&folder).is_dir())
}
