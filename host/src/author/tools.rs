//! Finding a language's toolchain, and saying how to install it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};

use super::{Language, shell_word};

pub(super) const RUST_TARGET: &str = "wasm32-unknown-unknown";

/// The program that builds the agent in `source`. One that is installed there comes first.
pub(super) fn find(language: Language, source: &Path) -> Result<PathBuf> {
    let (found, needs) = match language {
        Language::Rust => (
            program("cargo", None).filter(|_| has_rust_target(source)),
            format!("cargo, and a rustc with the target {RUST_TARGET} ($RUSTC may name one)"),
        ),
        Language::Python => (
            program("componentize-py", Some(source.join(".venv/bin"))),
            "componentize-py".to_owned(),
        ),
        Language::Js => (
            program("jco", Some(source.join("node_modules/.bin"))),
            "jco, which runs on Node.js 20 or later".to_owned(),
        ),
    };
    found.ok_or_else(|| {
        anyhow!(
            "building this agent needs {needs}. Install it with:\n  {}",
            install(language, source)
        )
    })
}

/// The command that installs the toolchain, and the type checker with it.
pub(super) fn install(language: Language, source: &Path) -> String {
    match language {
        Language::Rust if program("rustup", None).is_some() => {
            format!("rustup target add {RUST_TARGET}")
        }
        Language::Rust => format!(
            "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target {RUST_TARGET} \
             && . ~/.cargo/env"
        ),
        Language::Python => {
            let venv = shell_word(&source.join(".venv"));
            let pins = include_str!("../../starter/python/tools.txt").trim();
            format!("python3 -m venv {venv} && {venv}/bin/pip install {pins}")
        }
        Language::Js => {
            let pins = include_str!("../../starter/js/tools.txt").trim();
            format!("npm install --prefix {} -DE {pins}", shell_word(source))
        }
    }
}

fn program(name: &str, local: Option<PathBuf>) -> Option<PathBuf> {
    const ENDINGS: &[&str] = if cfg!(windows) { &["exe", "cmd"] } else { &[""] };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = local.into_iter().chain(std::env::split_paths(&path));
    let mut files = folders
        .flat_map(|folder| ENDINGS.iter().map(move |end| folder.join(name).with_extension(end)));
    std::path::absolute(files.find(|file| file.is_file())?).ok()
}

/// Asked from `source`, since rustup picks a toolchain by the folder.
fn has_rust_target(source: &Path) -> bool {
    let asked = Command::new(rustc().unwrap_or_else(|| "rustc".into()))
        .args(["--print", "target-libdir", "--target", RUST_TARGET])
        .current_dir(source)
        .output();
    asked.is_ok_and(|asked| Path::new(String::from_utf8_lossy(&asked.stdout).trim()).is_dir())
}

/// `$RUSTC`, in a form that holds from any folder.
pub(super) fn rustc() -> Option<PathBuf> {
    let named = PathBuf::from(std::env::var_os("RUSTC").filter(|name| !name.is_empty())?);
    if named.components().count() > 1 { std::path::absolute(named).ok() } else { Some(named) }
}
