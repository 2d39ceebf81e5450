//! Helping to write an agent: a new project, its build, and types from its manifest. Nothing here
//! runs an agent or opens a database.

mod build;
pub(crate) mod cases;
pub(crate) mod draft;
pub(crate) mod scaffold;
pub(crate) mod stale;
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
    pub fn of(folder: &Path) -> Result<(Self, String)> {
        Self::of_guest(folder, "agent")
    }

    /// `world` is also the name of the entry, but in Rust.
    fn of_guest(folder: &Path, world: &str) -> Result<(Self, String)> {
        let entries = [
            (Language::Rust, "Cargo.toml".to_owned()),
            (Language::Python, format!("{world}.py")),
            (Language::Js, format!("{world}.ts")),
            (Language::Js, format!("{world}.js")),
        ];
        let mut found = entries.into_iter().filter(|(_, entry)| folder.join(entry).is_file());
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some((_, a)), Some((_, b))) => {
                bail!("{} has both {a} and {b}: keep one {world} in a folder", folder.display())
            }
            (None, _) => bail!(
                "there is no {world}'s source in {}: expected Cargo.toml, {world}.py, {world}.ts or \
                 {world}.js. `proviso init DIR --lang rust|python|js` makes a project that has an agent",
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
