//! Typed functions for a manifest's queries, reports and actions, in the agent's language.

mod outline;
mod python;
mod rust;
mod typescript;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use proviso_policy::Policy;

use self::outline::Outline;
use super::Language;

const HEADER: &str = "Written by `proviso types` from the manifest. Do not edit.";

/// Writes them among the agent's source, and gives the file's path.
pub(crate) fn write(policy: &Policy, source: &Path) -> Result<PathBuf> {
    let outline = Outline::of(policy);
    let (name, text) = match Language::of(source)?.0 {
        Language::Rust => ("src/manifest.rs", rust::render(&outline)),
        Language::Python => ("manifest.py", python::render(&outline)),
        Language::Js => ("manifest.ts", typescript::render(&outline)),
    };
    let path = source.join(name);
    let is_ours = |old: String| old.lines().next().is_some_and(|line| line.contains(HEADER));
    ensure!(
        !path.exists() || std::fs::read_to_string(&path).is_ok_and(is_ours),
        "{} was not written by `proviso types`, so it is not replaced: rename it",
        path.display()
    );
    std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
