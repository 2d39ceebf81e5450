//! Installing the crate as `cargo package` would publish it, with nothing of the checkout beside it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::shell::{cargo, root, run, target};

/// The crates that `proviso` is built on, which are published with it.
const INTERNAL: [&str; 4] = ["proviso-gate", "proviso-policy", "proviso-sandbox", "proviso-store"];

/// Gives the path of the installed binary.
pub fn install() -> Result<PathBuf> {
    let folder = target()?.join("packaged");
    let packages = || INTERNAL.into_iter().chain(["proviso"]);
    let unpacked = |package| folder.join(format!("{package}-{}", env!("CARGO_PKG_VERSION")));
    // A lock file would have to name the internal crates as a registry has them.
    run(cargo()
        .args(["package", "--locked", "--allow-dirty", "--no-verify", "--exclude-lockfile"])
        .args(packages().flat_map(|package| ["--package", package]))
        .arg("--target-dir")
        .arg(&folder))?;

    for package in packages() {
        if unpacked(package).exists() {
            std::fs::remove_dir_all(unpacked(package))?;
        }
        // With -m the files are new. Their times in the archive are old, so cargo would build nothing.
        run(std::process::Command::new("tar")
            .arg("-xmzf")
            .arg(format!("package/{package}-{}.crate", env!("CARGO_PKG_VERSION")))
            .current_dir(&folder))?;
    }
    // These stand in for the registry.
    let patches = INTERNAL.map(|package| format!("{package}.path = {:?}\n", unpacked(package)));
    let (unpacked, patches) = (unpacked("proviso"), patches.concat());
    std::fs::copy(root().join("Cargo.lock"), unpacked.join("Cargo.lock"))?;

    // Under the workspace's profiles and in its build folder, nearly all dependencies, and
    // Cranelift among them, are compiled already.
    let workspace = std::fs::read_to_string(root().join("Cargo.toml"))?;
    let profiles = &workspace[workspace.find("\n[profile.").context("there are no profiles")?..];
    let manifest = unpacked.join("Cargo.toml");
    let packaged = std::fs::read_to_string(&manifest)?;
    std::fs::write(
        manifest,
        format!("{packaged}\n[workspace]\n[patch.crates-io]\n{patches}{profiles}"),
    )?;
    run(cargo()
        .args(["install", "--locked", "--debug", "--force", "--no-track", "--path"])
        .arg(&unpacked)
        .arg("--root")
        .arg(&folder)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", target()?))?;
    Ok(folder.join("bin/proviso"))
}
