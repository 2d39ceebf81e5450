//! The files of a new project. Each carries its own copy of the SDK and the WIT.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Language, MANIFEST_SCHEMA, SOURCE_FOLDER, shell_word, tools};

/// A path inside the project, and its text.
type File = (&'static str, &'static str);

macro_rules! template {
    ($($path:literal),+) => {
        include_str!(concat!("../../starter/", $($path),+))
    };
}

/// The files of a folder of the starter, under a folder of the project.
macro_rules! folder {
    ($from:literal => $to:literal: $($name:literal),+) => {
        &[$((concat!($to, $name), template!($from, $name))),+]
    };
}

pub(super) const WIT: &str = include_str!("../../wit/agent.wit");

const COMMON: &[&[File]] = &[
    folder!("common/" => "": "schema.sql", "cases.jsonl"),
    &[(".gitignore", template!("common/gitignore")), ("proviso.schema.json", MANIFEST_SCHEMA)],
];

const CHAT: &[&[File]] = &[folder!("chat/" => "": "replies.jsonl")];

const RUST: &[&[File]] = &[
    folder!("rust/" => "agent/src/": "lib.rs"),
    folder!("rust/sdk/" => "agent/proviso-guest/src/":
        "decimal.rs", "error.rs", "host.rs", "lib.rs", "outcome.rs", "testing.rs", "wasm.rs"),
    &[
        ("agent/Cargo.toml", template!("rust/agent.Cargo.toml")),
        ("agent/proviso-guest/Cargo.toml", template!("rust/sdk.Cargo.toml")),
        ("agent/proviso-guest/wit/agent.wit", WIT),
    ],
];

const PYTHON: &[&[File]] = &[
    folder!("python/" => "agent/": "agent.py"),
    folder!("python/sdk/" => "agent/proviso_guest/":
        "__init__.py", "completions.py", "component.py", "host.py", "outcome.py", "reviewer.py",
        "testing.py", "tools.py", "libraries/__init__.py", "libraries/openai.py",
        "libraries/smolagents.py", "_engine/__init__.py", "_engine/archive.py", "_engine/guest.py",
        "_engine/hooks.py", "_engine/http.py", "_engine/stand_ins.py", "_engine/threads.py"),
    &[("agent/proviso_guest/wit/agent.wit", WIT)],
];

const JS: &[&[File]] = &[
    folder!("js/" => "agent/": "agent.ts", "tsconfig.json"),
    folder!("js/sdk/" => "agent/proviso-guest/": "bundle.mjs", "completions.ts", "component.ts",
        "decimal.ts", "failures.ts", "globals.ts", "host.ts", "imports.ts", "index.ts", "json.ts",
        "modules.d.ts", "outcome.ts", "reviewer.ts", "testing.ts", "tools.ts", "libraries/ai.ts",
        "libraries/langchain.ts", "libraries/openai.ts", "libraries/openai-agents.ts"),
    &[("agent/proviso-guest/wit/agent.wit", WIT)],
];

/// Writes a project but for its types, and gives the names of its files. With no language, the
/// agent is `builtin:chat`. If any file is there already, none is written.
pub(crate) fn write(folder: &Path, language: Option<Language>) -> Result<Vec<&'static str>> {
    let mut manifest = template!("common/proviso.toml").to_owned();
    let own = match language {
        Some(Language::Rust) => RUST,
        Some(Language::Python) => PYTHON,
        Some(Language::Js) => JS,
        None => {
            let chat = template!("chat/agent.toml").trim_end();
            manifest = manifest.replace(r#"component = "agent.wasm""#, chat);
            CHAT
        }
    };
    let mut files: Vec<(&str, &str)> = vec![("proviso.toml", &manifest)];
    files.extend([COMMON, own].concat().concat());

    // The starter would act on a database of this name, and a build would replace this component.
    let made_later = ["shop.db"].into_iter().chain(language.map(|_| "agent.wasm"));
    let tops = files.iter().filter_map(|(name, _)| name.split('/').next()).chain(made_later);
    let mut taken: Vec<_> =
        tops.filter(|name| folder.join(name).symlink_metadata().is_ok()).collect();
    taken.sort_unstable();
    taken.dedup();
    if !taken.is_empty() {
        bail!(
            "{} already has {}, and `init` never overwrites: name a new folder",
            folder.display(),
            taken.join(", ")
        );
    }
    for (name, text) in &files {
        let path = folder.join(name);
        create(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(files.into_iter().map(|(name, _)| name).collect())
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    std::fs::File::create_new(path)?.write_all(text.as_bytes())
}

/// What to type next, from where `init` was run.
pub(crate) fn next_commands(folder: &Path, language: Option<Language>) -> Vec<String> {
    let mut commands = Vec::new();
    if folder != Path::new(".") {
        commands.push(format!("cd {}", shell_word(folder)));
    }
    if let Some(language) = language {
        if tools::find(language, &folder.join(SOURCE_FOLDER)).is_err() {
            commands.push(tools::install(language, Path::new(SOURCE_FOLDER)));
        }
        commands.push("proviso build".to_owned());
    }
    commands.push("proviso test".to_owned());
    commands
        .push(r#"proviso run "Please refund order A-1001" --caller customer_id=C-1"#.to_owned());
    commands
}
