//! Installing the crate as `cargo package` would publish it, with nothing of the checkout beside it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::shell::{cargo, root, run, target};

/// Gives the path of the installed binary.
pub fn install() -> Result<PathBuf> {
    let folder = target()?.join("packaged");
    let name = format!("proviso-{}", env!("CARGO_PKG_VERSION"));
    run(cargo()
        .args(["package", "--locked", "--allow-dirty", "--no-verify", "--package", "proviso"])
        .arg("--target-dir")
        .arg(&folder))?;

    let unpacked = folder.join(&name);
    if unpacked.exists() {
        std::fs::remove_dir_all(&unpacked)?;
    }
    // With -m the files are new. Their times in the archive are old, so cargo would build nothing.
    run(std::process::Command::new("tar")
        .arg("-xmzf")
        .arg(format!("package/{name}.crate"))
        .current_dir(&folder))?;

    // Under the workspace's profiles and in its build folder, nearly all dependencies, and
    // Cranelift among them, are compiled already.
    let workspace = std::fs::read_to_string(root().join("Cargo.toml"))?;
    let profiles = &workspace[workspace.find("\n[profile.").context("there are no profiles")?..];
    let manifest = unpacked.join("Cargo.toml");
    let packaged = std::fs::read_to_string(&manifest)?;
    std::fs::write(manifest, format!("{packaged}\n[workspace]\n{profiles}"))?;
    run(cargo()
        .args(["install", "--locked", "--debug", "--force", "--no-track", "--path"])
        .arg(&unpacked)
        .arg("--root")
        .arg(&folder)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", target()?))?;
    Ok(folder.join("bin/proviso"))
}
