//! Building the Rust guests of the examples and the tests.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, root, run, target};
use crate::toolchain::{TARGET, wasm_rustc};

const GUESTS: &[&str] = &[
    "chat-agent",
    "refund-agent",
    "careless-agent",
    "filing-agent",
    "puppet",
    "cold-reviewer",
    "intent-reviewer",
    "puppet-reviewer",
];

/// Where `build` leaves a guest: a core module with embedded WIT, as cargo wrote it.
pub fn built(package: &str) -> Result<PathBuf> {
    Ok(target()?.join("guests").join(format!("{package}.wasm")))
}

pub fn build() -> Result<()> {
    // The paths in panic messages would otherwise be this machine's.
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let registries =
        cargo_home.and_then(|home| home.join("registry/src").read_dir().ok()).into_iter().flatten();
    let prefixes = registries
        .map(|registry| Ok(registry?.path()))
        .chain([Ok(root().to_owned())])
        .collect::<Result<Vec<_>>>()?;
    let flags: Vec<_> = prefixes
        .iter()
        .map(|prefix| format!("--remap-path-prefix={}=.", prefix.display()))
        .collect();
    run(for_wasm(cargo(), "build")?.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))?;
    for package in GUESTS {
        let module = target()?
            .join("guests")
            .join(TARGET)
            .join("guest")
            .join(format!("{}.wasm", package.replace('-', "_")));
        std::fs::copy(module, built(package)?)?;
    }
    Ok(())
}

/// Some of the guests' code is compiled for Wasm only.
pub fn lint() -> Result<()> {
    let mut command = cargo();
    if let Some(bin) = wasm_rustc()?.parent().filter(|bin| bin.is_absolute()) {
        // Clippy has to be the one that came with that compiler.
        command = Command::new(bin.join("cargo-clippy"));
        command.current_dir(root());
    }
    run(for_wasm(command, "clippy")?.args(["--package", "proviso-guest", "--", "-D", "warnings"]))
}

fn for_wasm(mut cargo: Command, verb: &str) -> Result<Command> {
    cargo
        .args([verb, "--locked", "--profile", "guest", "--target", TARGET, "--target-dir"])
        .arg(target()?.join("guests"));
    cargo
        .args(GUESTS.iter().flat_map(|package| ["--package", package]))
        .env("RUSTC", wasm_rustc()?);
    Ok(cargo)
}
