//! The files behind a [`Reach`]: the component, the manifest and the lock.

use std::path::{Path, PathBuf};

use super::agent::read_binary;
use super::project::spawn;
use super::{Builder, Error, Host, Project, Source, files};
use crate::inspect::Reach;

impl Reach {
    /// The reach of a manifest, or of the `proviso.toml` in a folder, and of its agent if it names
    /// one. This reads the database's schema, writes nothing, and runs no guest.
    pub fn of(manifest: impl AsRef<Path>) -> Result<Self, Error> {
        Host::builder(manifest).inspect()
    }

    /// The imports of a component, with no manifest.
    pub fn of_component(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        spawn(move || Ok(Self::new(Some(&read_binary(&path)?), None)))?
            .join()
            .map_err(|_| Error::crashed())?
    }

    /// Each way in which this is wider than a lock file says, and each check that has been dropped
    /// or altered since. It is empty if there is none.
    pub fn beyond_lock(&self, lock: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        let path = lock.as_ref();
        let text = files::read_text(path)
            .map_err(|why| Error::input(format!("{why}; `proviso inspect --lock` writes it")))?;
        self.compare(&text).map_err(|why| Error::input(format!("{}: {why}", path.display())))
    }
}

impl Builder {
    /// As [`Reach::of`], with this builder's database and agent.
    pub fn inspect(self) -> Result<Reach, Error> {
        Project::with_blocking(self.0, |project| {
            let (location, agent) = (project.readable()?, project.agent());
            let (policy, _) = project.check(location)?;
            let binary = agent.path.is_some().then(|| agent.binary()).transpose()?;
            Ok(Reach::new(binary.as_ref(), Some(&policy)))
        })
    }
}

pub(crate) fn lock_file(source: &Source) -> PathBuf {
    source.manifest_file().with_extension("lock")
}
