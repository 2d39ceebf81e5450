//! Running a language's own toolchain on an agent's source.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use proviso_sandbox::{Binary, World};
use serde_json::Value as Json;

use super::{Language, tools};

/// What a toolchain made of the source.
pub(crate) struct Built {
    /// What it had to say, unless it said so on standard error as it went.
    pub messages: String,
    /// None if the source does not compile.
    pub component: Option<Vec<u8>>,
}

/// What an interpreter's toolchain is to make.
struct Target<'a> {
    world: &'a str,
    /// The SDK's module that exports it.
    glue: &'a str,
    wit: &'a Path,
    out: &'a Path,
}

/// `silent` is called before a toolchain that shows no progress, and its value dropped after it.
pub(crate) fn build<T>(source: &Path, world: World, silent: impl FnOnce() -> T) -> Result<Built> {
    let (world, glue) = match world {
        World::Agent => ("agent", "component"),
        World::Reviewer => ("reviewer", "reviewer"),
    };
    let (language, entry) = Language::of_guest(source, world)?;
    let mut command = Command::new(tools::find(language, source)?);
    let sdk = match language {
        Language::Rust => None,
        Language::Python => Some(("proviso_guest", "py")),
        Language::Js => Some(("proviso-guest", "ts")),
    };
    let (source, scratch) = (source.canonicalize()?, tempfile::tempdir()?);
    let (wit, out) = (scratch.path().join("wit"), scratch.path().join("agent.wasm"));
    if let Some((sdk, ending)) = sdk {
        let (sdk, help) =
            (source.join(sdk), "copy it from a project that `proviso init --lang` has made");
        ensure!(sdk.is_dir(), "the SDK is not at {}: {help}", sdk.display());
        let has_glue = sdk.join(glue).with_extension(ending).exists();
        ensure!(has_glue, "the SDK at {} cannot build this {world}: {help}", sdk.display());
        // jco rewrites the WIT that it is given.
        std::fs::create_dir(&wit)?;
        std::fs::write(wit.join("agent.wit"), super::scaffold::WIT)?;
    }
    let target = Target { world, glue, wit: &wit, out: &out };
    match language {
        Language::Rust => cargo(&mut command),
        Language::Python => componentize_py(&mut command, &source, &target),
        Language::Js => jco(&mut command, &source.join(entry), &target),
    }
    let progress = sdk.map(|_| silent());
    let ran = command.current_dir(&source).stdin(Stdio::null()).output();
    drop(progress);
    let ran = ran.with_context(|| format!("cannot start {}", command.get_program().display()))?;

    let messages = String::from_utf8_lossy(&ran.stderr).trim_end().to_owned();
    if !ran.status.success() {
        return Ok(Built { messages, component: None });
    }
    let out = if language == Language::Rust { artifact(&ran.stdout)? } else { out };
    let bytes = std::fs::read(&out).with_context(|| format!("cannot read {}", out.display()))?;
    let (size, most) = (bytes.len() >> 20, Binary::MAX_BYTES >> 20);
    ensure!(
        size < most as usize,
        "the component has {size} MiB, and the host takes less than {most}: import less"
    );
    Binary::read(bytes.clone())
        .and_then(|binary| binary.admit(true))
        .map_err(|why| anyhow!("the component that was built would not run: {why}"))?;
    Ok(Built { messages, component: Some(bytes) })
}

fn cargo(command: &mut Command) {
    command
        .args(["build", "--release", "--lib", "--target", tools::RUST_TARGET])
        .args(["--message-format", "json-render-diagnostics"])
        .envs(tools::rustc().map(|rustc| ("RUSTC", rustc)))
        .stderr(Stdio::inherit());
}

/// Only cargo knows where its target folder is. The agent is the last thing that it builds.
fn artifact(messages: &[u8]) -> Result<PathBuf> {
    let messages = serde_json::Deserializer::from_slice(messages).into_iter::<Json>().flatten();
    let files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
    let modules = files.filter_map(|file| file.as_str().map(PathBuf::from));
    modules
        .filter(|file| file.extension().is_some_and(|ending| ending == "wasm"))
        .last()
        .context("cargo built no Wasm module: put `crate-type = [\"cdylib\"]` under [lib]")
}

fn componentize_py(
    command: &mut Command,
    source: &Path,
    Target { world, glue, wit, out }: &Target<'_>,
) {
    // It follows no link out of a folder, and the SDK may be one.
    let sdk = source.join("proviso_guest").canonicalize().ok();
    let linked =
        sdk.and_then(|sdk| Some(sdk.parent()?.to_owned())).filter(|folder| folder != source);
    // It takes the packages that an agent imports from this environment.
    let venv = Some(source.join(".venv")).filter(|venv| venv.is_dir());
    command
        .envs(venv.map(|venv| ("VIRTUAL_ENV", venv)))
        // Its own frames would bury the agent's traceback.
        .env("RUST_BACKTRACE", "0")
        .arg("--wit-path")
        .arg(wit)
        .args(["--world", world])
        .args(["--world-module", "proviso_wit"])
        .args(["componentize", &format!("proviso_guest.{glue}"), "--python-path", "."])
        .args(linked.into_iter().flat_map(|folder| ["--python-path".into(), folder]))
        .arg("--output")
        .arg(out);
}

/// The clock, random numbers and the console stay, since the host has inert ones.
fn jco(command: &mut Command, entry: &Path, Target { world, glue, wit, out }: &Target<'_>) {
    command
        .envs([("PROVISO_ENTRY", entry.as_os_str()), ("NO_COLOR", "1".as_ref())])
        .args(["componentize", &format!("proviso-guest/{glue}.ts")])
        .args(["--bundle-config", "proviso-guest/bundle.mjs"])
        .arg("--wit")
        .arg(wit)
        .args(["--world-name", world])
        .args(["--disable", "http", "fetch-event", "--out"])
        .arg(out);
}
