//! From a manifest's path to a checked policy and a database.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::Agent;
use super::{Error, ErrorKind, files};
use crate::policy::{Manifest, Policy, Settings, Url};
use crate::store::{Location, Reader, Timeouts};
use crate::value::Access;

/// A manifest's path, and what the user has overridden.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub manifest: PathBuf,
    pub database: Option<String>,
    pub agent: Option<PathBuf>,
}

impl Source {
    pub fn manifest_file(&self) -> PathBuf {
        if self.manifest.is_dir() {
            self.manifest.join("proviso.toml")
        } else {
            self.manifest.clone()
        }
    }
}

/// A manifest that has been read, and not yet checked against a database.
pub(crate) struct Project {
    manifest: Manifest,
    /// Where the manifest's relative paths start.
    pub folder: PathBuf,
    source: Source,
}

impl Project {
    /// Reads the manifest and hands it to `job`, on a thread that may block. The thread has a deep
    /// stack because the expression parser needs one.
    pub async fn with<T: Send + 'static>(
        source: Source,
        job: impl FnOnce(Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        off_runtime(move || job(Self::read(source)?)).await
    }

    /// As [`Self::with`], for a caller that may block.
    pub fn with_blocking<T: Send + 'static>(
        source: Source,
        job: impl FnOnce(Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        spawn(move || job(Self::read(source)?))?.join().map_err(|_| Error::crashed())?
    }

    fn read(source: Source) -> Result<Self, Error> {
        let path = source.manifest_file();
        let text = files::read_text(&path).map_err(|why| Error::new(ErrorKind::Manifest, why))?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let include = |name: &str| {
            let path = folder.join(name);
            Ok((path.display().to_string(), files::read_text(&path)?))
        };
        let manifest = Manifest::parse(&path.display().to_string(), text, &include)
            .map_err(|error| vec![error])?;
        Ok(Self { manifest, folder, source })
    }

    fn settings(&self) -> &Settings {
        &self.manifest.settings
    }

    pub fn timeouts(&self) -> Timeouts {
        timeouts(self.settings())
    }

    /// The database that the manifest or the user names, which may not exist.
    pub fn location(&self, access: Access) -> Result<Location, Error> {
        if let Some(url) = &self.source.database {
            return Ok(Location::parse(url, Path::new(""))?);
        }
        let database = &self.settings().database;
        let url = match database.read_url.as_ref().filter(|_| access == Access::Read).unwrap_or(&database.url) {
            Url::Literal(url) => url.clone(),
            Url::Env(name) => std::env::var(name).map_err(|_| {
                Error::new(ErrorKind::Database, format!("the database URL is to come from the environment variable {name}, which is not set"))
            })?,
        };
        Ok(Location::parse(&url, &self.folder)?)
    }

    /// The database to write to. A new one is made from `setup`.
    pub fn writable(&self) -> Result<Location, Error> {
        let location = self.location(Access::Write)?;
        if !location.exists() {
            location.create(&self.setup(Some(&location))?)?;
        }
        Ok(location)
    }

    /// The database to read. If there is none yet, a scratch one stands in, so that nothing is
    /// left behind.
    pub fn readable(&self) -> Result<Location, Error> {
        let location = self.location(Access::Read)?;
        if location.exists() {
            Ok(location)
        } else {
            Ok(Location::scratch(None, &self.setup(Some(&location))?)?)
        }
    }

    pub fn scratch(&self) -> Result<Location, Error> {
        Ok(Location::scratch(None, &self.setup(None)?)?)
    }

    fn setup(&self, missing: Option<&Location>) -> Result<Vec<(String, String)>, Error> {
        let paths = self.settings().database.setup.iter().map(|file| self.folder.join(file));
        let scripts = paths.map(|path| Ok((path.display().to_string(), files::read_text(&path)?)));
        let why = match (scripts.collect::<Result<Vec<_>, String>>(), missing) {
            (Ok(scripts), _) if !scripts.is_empty() => return Ok(scripts),
            (Ok(_), Some(location)) => format!("there is no database at {location}, and no `setup` under [database] to make one from"),
            (Ok(_), None) => "a scratch database needs `setup` under [database], naming the SQL that makes the tables".to_owned(),
            (Err(why), _) => why,
        };
        Err(Error::new(ErrorKind::Database, why))
    }

    pub fn agent(&self) -> Agent {
        let named =
            self.settings().agent.component.as_ref().map(|component| self.folder.join(component));
        Agent::new(self.source.agent.clone().or(named), self.settings())
    }

    /// Type-checks the manifest against the database at `location`.
    pub fn check(self, location: Location) -> Result<(Arc<Policy>, Reader), Error> {
        let reader = Reader::open(location, self.timeouts())?;
        let policy = self.manifest.check(&mut |sql, access| reader.describe(sql, access))?;
        Ok((Arc::new(policy), reader))
    }
}

pub(super) fn timeouts(settings: &Settings) -> Timeouts {
    Timeouts { sql: settings.limits.sql_time, lock: settings.limits.lock_time }
}

pub(super) async fn off_runtime<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (reply, answer) = tokio::sync::oneshot::channel();
    spawn(move || drop(reply.send(job())))?;
    answer.await.map_err(|_| Error::crashed())?
}

pub(super) fn spawn<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>, Error> {
    let thread = std::thread::Builder::new().name("proviso-load".into()).stack_size(64 << 20);
    thread
        .spawn(job)
        .map_err(|error| Error::new(ErrorKind::Internal, format!("cannot start a thread: {error}")))
}
