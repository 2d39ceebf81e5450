//! The formatters and the linters, on all code, with warnings denied.

use anyhow::Result;

use crate::shell::{cargo, run, target};
use crate::{api, guests, languages};

const DENY: [&str; 3] = ["--", "-D", "warnings"];

pub fn lint() -> Result<()> {
    for manifest in ["Cargo.toml", "fuzz/Cargo.toml", "bench/peers/Cargo.toml"] {
        run(cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]))?;
    }
    languages::lint()?;
    run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets"]).args(DENY))?;
    run(cargo()
        .args(["clippy", "--locked", "--package", "proviso", "--no-default-features"])
        .args(DENY))?;
    api::check()?;
    guests::lint()?;
    other_workspaces()
}

/// Clippy on the workspaces that share no build folder and no tools with the main one.
fn other_workspaces() -> Result<()> {
    for (manifest, flags) in [("bench/peers/Cargo.toml", ""), ("fuzz/Cargo.toml", "--cfg fuzzing")]
    {
        let mut clippy = cargo();
        clippy.args(["clippy", "--locked", "--workspace", "--manifest-path", manifest]);
        // Nothing is linked, so libFuzzer need not be compiled.
        clippy
            .arg("--target-dir")
            .arg(target()?.join("peers"))
            .env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a");
        run(clippy.args(DENY).env("RUSTFLAGS", flags))?;
    }
    Ok(())
}
