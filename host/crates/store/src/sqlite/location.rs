//! Where a SQLite database is, and the making of a new one.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proviso_policy::value::sha256;
use tempfile::TempDir;

use super::message;
use crate::location::Script;
use crate::{Result, StoreError};

#[derive(Clone, Debug)]
pub struct Location {
    path: PathBuf,
    /// A scratch database goes when its last user does.
    scratch: Option<Arc<TempDir>>,
}

impl Location {
    /// `path` is what follows `sqlite:`. If it is relative, it starts at `base`.
    pub fn parse(path: &str, base: &Path) -> Result<Self> {
        match path.strip_prefix("//").unwrap_or(path) {
            "" | ":memory:" => Err(StoreError::Unavailable(
                "a SQLite database has to be a file, as in `sqlite:shop.db`".into(),
            )),
            path if path.contains('?') && !base.join(path).exists() => Err(StoreError::Unavailable(
                "a SQLite URL is a path and has no options: leave out the `?` and what follows it".into(),
            )),
            path => Ok(Self { path: base.join(path), scratch: None }),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// A file that is deleted and made again is another database.
    pub fn identity(&self) -> String {
        #[cfg(unix)]
        let file = self.path.metadata().map(|file| std::os::unix::fs::MetadataExt::ino(&file));
        #[cfg(not(unix))]
        let file = self.path.metadata().and_then(|file| file.created());
        format!("{:?} {:?}", self.path.canonicalize().as_ref().unwrap_or(&self.path), file.ok())
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// A new database in a temporary folder: a copy of `template` if there is one, after `scripts`.
    pub fn scratch(template: Option<&Self>, scripts: &[Script]) -> Result<Self> {
        Self::fill(TempDir::with_prefix("proviso-"), template, scripts)
    }

    /// Makes the database appear whole or not at all. If another process gets there first, its
    /// database stands.
    pub fn create(&self, scripts: &[Script]) -> Result<()> {
        // SQLite would replay the log of a deleted database into the new one.
        let log = PathBuf::from(format!("{}-wal", self.path.display()));
        if log.metadata().is_ok_and(|log| log.len() > 0) && !self.exists() {
            return Err(StoreError::Unavailable(format!(
                "{self} is gone but its log is not: remove {}",
                log.display()
            )));
        }
        let folder =
            self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let note = format!(
            "CREATE TABLE proviso_setup (hash TEXT); INSERT INTO proviso_setup VALUES ('{}')",
            hash(scripts)
        );
        let note = scripts.first().map(|_| ("the note of `setup`".to_owned(), note));
        let scripts = [scripts, note.as_slice()].concat();
        let filled = Self::fill(TempDir::with_prefix_in(".proviso-", folder), None, &scripts)?;
        let publish = std::fs::File::open(&filled.path)
            .and_then(|file| file.sync_all())
            .and_then(|()| std::fs::hard_link(&filled.path, &self.path));
        match publish {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(StoreError::Unavailable(format!("cannot create {self}: {error}")))
            }
            _ => Ok(()),
        }
    }

    pub fn was_made_otherwise(&self, scripts: &[Script]) -> bool {
        let db = rusqlite::Connection::open_with_flags(
            &self.path,
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        );
        let then = db.and_then(|db| {
            db.query_row("SELECT hash FROM proviso_setup", [], |row| row.get::<_, String>(0))
        });
        then.is_ok_and(|then| !scripts.is_empty() && then != hash(scripts))
    }

    fn fill(
        folder: std::io::Result<TempDir>,
        template: Option<&Self>,
        scripts: &[Script],
    ) -> Result<Self> {
        let failed = |error: &dyn fmt::Display| {
            StoreError::Unavailable(format!("cannot create a database: {error}"))
        };
        let folder = folder.map_err(|error| failed(&error))?;
        let path = folder.path().join("new.db");
        if let Some(template) = template {
            std::fs::copy(&template.path, &path).map_err(|error| failed(&error))?;
        }
        let db = rusqlite::Connection::open(&path).map_err(|error| failed(&error))?;
        db.execute_batch(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL",
        )
        .map_err(|error| failed(&error))?;
        for (name, sql) in scripts {
            db.execute_batch(sql).map_err(|error| {
                StoreError::Refused(format!("{name}{}: {}", line(sql, &error), message(&error)))
            })?;
            if !db.is_autocommit() {
                return Err(StoreError::Refused(format!("{name}: a BEGIN has no COMMIT")));
            }
        }
        db.close().map_err(|(_, error)| failed(&error))?;
        Ok(Self { path, scratch: Some(Arc::new(folder)) })
    }
}

/// It is the same whatever the line ends and the spacing.
fn hash(scripts: &[Script]) -> String {
    sha256(Vec::from_iter(scripts.iter().flat_map(|(_, sql)| sql.split_whitespace())).join(" "))
}

/// `:LINE`, where SQLite gave an offset. It counts from the statement that it was reading.
fn line(script: &str, error: &rusqlite::Error) -> String {
    let rusqlite::Error::SqlInputError { sql, offset, .. } = error else { return String::new() };
    let at = script.len().saturating_sub(sql.len()) + usize::try_from(*offset).unwrap_or(0);
    format!(":{}", script.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.scratch.is_some() {
            f.write_str("a scratch database")
        } else {
            self.path.display().fmt(f)
        }
    }
}
