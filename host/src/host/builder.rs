//! Opening a host.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use proviso_policy::Policy;
use proviso_policy::value::Access;
use proviso_store::{Location, Reader, Writer};

use super::guests::Guests;
use super::project::timeouts;
use super::{Error, Host, Inner, Project, Source};
use crate::gate::Gate;
use crate::http::{Mock, Services};
use crate::ledger::Data;

/// Opens a [`Host`] with a database or an agent other than the manifest's.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder(pub(crate) Source);

impl Builder {
    pub(super) fn new(manifest: &Path) -> Self {
        Self(Source { manifest: manifest.to_owned(), ..Source::default() })
    }

    /// Uses this database for reads and writes. A relative path starts at the working directory.
    pub fn database(mut self, url: impl Into<String>) -> Self {
        self.0.database = Some(url.into());
        self
    }

    /// Runs this component. A `sha256` in the manifest still has to match it.
    pub fn agent(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.agent = Some(path.into());
        self
    }

    /// Opens the database for reading only, so that every run is a dry run.
    pub fn dry_run(mut self) -> Self {
        self.0.dry_run = true;
        self
    }

    /// Checks the manifest against the database, and adds Proviso's tables if they are not there.
    pub async fn open(self) -> Result<Host, Error> {
        let dry_run = self.0.dry_run;
        Project::with(self.0, move |project| {
            let guests = project.guests()?;
            let writable = (!dry_run).then(|| project.writable()).transpose()?;
            let readable =
                if dry_run { project.readable() } else { project.location(Access::Read) }?;
            let (policy, reader) = project.check(readable)?;
            Host::assemble(policy, reader, writable, guests, None)
        })
        .await
    }
}

impl Host {
    /// Blocks.
    pub(super) fn assemble(
        policy: Arc<Policy>,
        reader: Reader,
        writable: Option<Location>,
        guests: Guests,
        mock: Option<Mock>,
    ) -> Result<Self, Error> {
        let open =
            |location| Writer::open(location, timeouts(&policy.settings), policy.sealed.clone());
        let gate = Gate {
            writer: writable.map(open).transpose()?,
            reader,
            services: Arc::new(Services::new(&policy.settings.services, mock)),
            policy_text: Data::by_hash(&policy.text),
            policy,
        };
        Ok(Self(Arc::new(Inner {
            gate,
            guests: Arc::new(guests),
            last_checkpoint: Mutex::new(None),
        })))
    }
}
