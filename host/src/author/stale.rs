//! Noticing that a component or a database is older than what it was made from.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::SOURCE_FOLDER;
use crate::project::Project;

const SECTION: &[u8] = b"proviso-agent-source";

/// What toolchains and package managers keep beside the source.
const NOT_SOURCE: [&str; 5] = ["node_modules", "target", "__pycache__", "venv", "Cargo.lock"];
const SOURCE_ENDINGS: [&str; 11] =
    ["rs", "toml", "py", "ts", "js", "mjs", "cjs", "mts", "tsx", "json", "txt"];

/// A custom section to put at the end of a component, with the hash of the source in `folder`.
pub(crate) fn stamp(folder: &Path) -> io::Result<Vec<u8>> {
    let mut hasher = Sha256::new();
    hash(folder, &mut hasher)?;
    Ok([&stamp_head()[..], &hasher.finalize()].concat())
}

/// The section's id and size, and its name.
fn stamp_head() -> Vec<u8> {
    [&[0, 1 + SECTION.len() as u8 + 32, SECTION.len() as u8], SECTION].concat()
}

fn hash(folder: &Path, hasher: &mut Sha256) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        let is_source = path
            .extension()
            .is_some_and(|ending| SOURCE_ENDINGS.iter().any(|known| ending == *known));
        if name.starts_with('.') || NOT_SOURCE.contains(&&*name) {
            continue;
        } else if entry.file_type()?.is_dir() {
            hash(&path, hasher)?;
        } else if is_source {
            // Git may check text out with either line end.
            let mut text = std::fs::read(&path)?;
            text.retain(|byte| *byte != b'\r');
            hasher.update(Sha256::new_with_prefix(name).chain_update(text).finalize());
        }
    }
    Ok(())
}

/// A warning if the component was built from the project's source, and that has changed since.
pub(crate) fn component(project: &Project) -> Option<String> {
    let (path, folder) = (project.agent().path?, project.folder.join(SOURCE_FOLDER));
    let (head, mut file) = (stamp_head(), File::open(&path).ok()?);
    let mut found = vec![0; head.len() + 32];
    file.seek(SeekFrom::End(-(found.len() as i64)))
        .and_then(|_| file.read_exact(&mut found))
        .ok()?;
    let is_stale = found.starts_with(&head) && found != stamp(&folder).ok()?;
    is_stale.then(|| {
        format!(
            "warning: {} has changed since {} was built: run `proviso build`",
            folder.display(),
            path.display()
        )
    })
}

/// A warning if the database was made from `setup`, and that has changed since.
pub(crate) fn database(project: &Project) -> Option<String> {
    let (location, setup) = project.outdated_database()?;
    Some(format!(
        "warning: {setup} has changed since {location} was made from it. To start again, delete {location}, which \
         also has the ledger. To keep it, make the change by hand and run `DROP TABLE proviso_setup`"
    ))
}
