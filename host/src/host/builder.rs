//! Opening a host.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::agent::Agent;
use super::project::timeouts;
use super::{Error, Host, Inner, Project, Source};
use crate::gate::Gate;
use crate::ledger::Data;
use crate::policy::Policy;
use crate::store::{Location, Reader, Writer};
use crate::value::Access;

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

    /// Checks the manifest against the database, and adds Proviso's tables if they are not there.
    pub async fn open(self) -> Result<Host, Error> {
        Project::with(self.0, |project| {
            let (writable, agent) = (project.writable()?, Arc::new(project.agent()));
            let readable = project.location(Access::Read)?;
            let (policy, reader) = project.check(readable)?;
            Host::assemble(policy, reader, writable, agent)
        })
        .await
    }
}

impl Host {
    /// Blocks.
    pub(super) fn assemble(
        policy: Arc<Policy>,
        reader: Reader,
        writable: Location,
        agent: Arc<Agent>,
    ) -> Result<Self, Error> {
        let writer = Writer::open(writable, timeouts(&policy.settings), policy.sealed.clone())?;
        let policy_text = Data::by_hash(&policy.text);
        Ok(Self(Arc::new(Inner {
            reader,
            gate: Gate { policy, writer },
            agent,
            policy_text,
            last_checkpoint: Mutex::new(None),
        })))
    }
}
