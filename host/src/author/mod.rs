//! Helping to write an agent: a new project, its build, and types from its manifest. Nothing here
//! runs an agent or opens a database.

mod build;
pub(crate) mod cases;
pub(crate) mod draft;
pub(crate) mod scaffold;
mod tools;
pub(crate) mod types;

use std::path::Path;

use anyhow::{Result, bail};

pub(crate) use self::build::build;

/// The JSON Schema of the manifest, for editors.
pub(crate) const MANIFEST_SCHEMA: &str = include_str!("proviso.schema.json");

/// The folder of the agent's source, beside the manifest.
pub(crate) const SOURCE_FOLDER: &str = "agent";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    /// TypeScript or JavaScript
    #[value(aliases = ["ts", "typescript", "javascript"])]
    Js,
}

impl Language {
    /// The language of the agent in `folder`, and the file that shows it.
    pub fn of(folder: &Path) -> Result<(Self, &'static str)> {
        const ENTRIES: [(Language, &str); 4] = [
            (Language::Rust, "Cargo.toml"),
            (Language::Python, "agent.py"),
            (Language::Js, "agent.ts"),
            (Language::Js, "agent.js"),
        ];
        let mut found = ENTRIES.into_iter().filter(|(_, entry)| folder.join(entry).is_file());
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some((_, a)), Some((_, b))) => {
                bail!("{} has both {a} and {b}: keep one agent in a folder", folder.display())
            }
            (None, _) => bail!(
                "there is no agent's source in {}: expected Cargo.toml, agent.py, agent.ts or \
                 agent.js. `proviso init DIR --lang rust|python|js` makes a project that has one",
                folder.display()
            ),
        }
    }
}

/// A path as one word of a POSIX shell, which no command will take for a flag.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.display().to_string();
    let text = if text.starts_with('-') { format!("./{text}") } else { text };
    match text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
