//! Opening a host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proviso_gate::Gate;
use proviso_gate::services::Transport;
use proviso_policy::value::Access;
use proviso_store::{Database, LivePolicy, Location, Progress, SystemClock, Writer};

use super::host::Host;
use super::run_loop::Runner;
use crate::Error;
use crate::project::{Guests, Project, Source};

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
        let check = if self.0.dry_run { Project::check } else { Project::check_to_write };
        self.open_with(check).await
    }

    /// `check` gives the policy, for the database that is read.
    pub(crate) async fn open_with(
        self,
        check: fn(&Project, Location) -> Result<Arc<LivePolicy>, Error>,
    ) -> Result<Host, Error> {
        let (dry_run, progress) = (self.0.dry_run, self.0.progress());
        let host = Project::with(self.0, move |project| {
            let guests = project.guests()?;
            let writable = (!dry_run).then(|| project.writable()).transpose()?;
            let readable =
                if dry_run { project.readable() } else { project.location(Access::Read) }?;
            let live = check(&project, readable)?;
            let services = Arc::new(project.services()?);
            Parts { live, writable, guests, services, progress }.assemble()
        });
        let host = host.await?;
        if dry_run {
            host.gate().reader.probe().await?;
        }
        Ok(host)
    }
}

/// What a host is made of.
pub(crate) struct Parts {
    pub live: Arc<LivePolicy>,
    pub writable: Option<Location>,
    pub guests: Guests,
    pub services: Arc<dyn Transport>,
    pub progress: fn(Progress),
}

impl Parts {
    /// Blocks.
    pub fn assemble(self) -> Result<Host, Error> {
        let (Self { live, writable, guests, services, progress }, clock) =
            (self, Arc::new(SystemClock));
        let open = |location| {
            Writer::open(
                &Database::shared(location),
                &live.loaded.settings,
                Some(&live.loaded),
                clock.clone(),
                progress,
            )
        };
        let writer = writable.map(open).transpose()?;
        Ok(Host(Arc::new(Runner::new(Gate::new(live, services, clock, writer), guests))))
    }
}
