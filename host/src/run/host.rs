//! The public face: open a host, and run an agent or apply proposals through its gate.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use proviso_gate::Gate;
use proviso_policy::Proposed;

use super::run_loop::{Proposer, Runner};
use crate::project::{Component, Guests};
use crate::{Builder, Error, Request, Run, files};

/// A manifest, its database and its agent, ready to run. Clones share all three.
///
/// Its methods need a Tokio runtime with timers enabled.
#[derive(Clone)]
pub struct Host(pub(super) Arc<Runner>);

impl Host {
    /// Opens a manifest, or the `proviso.toml` in a folder, and checks it against its database.
    pub async fn open(manifest: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder(manifest).open().await
    }

    /// As [`Host::open`], with a database or an agent other than the manifest's.
    pub fn builder(manifest: impl AsRef<Path>) -> Builder {
        Builder::new(manifest.as_ref())
    }

    /// Runs the agent once, in a fresh sandbox.
    ///
    /// An error means that the run never started. Whatever happens after that is in the [`Run`].
    /// Dropping the future does not cancel the run.
    pub async fn run(&self, request: Request) -> Result<Run, Error> {
        let sandbox = self.component().await?.sandbox().await?;
        self.0.clone().start(request, Proposer::Agent(sandbox)).await
    }

    /// Puts JSON Lines of `{"action", "args"}` through the gate, as one run with no agent.
    ///
    /// Each line is decided by itself, in order. A line that is no proposal is rejected.
    pub async fn apply(&self, request: Request, json_lines: &str) -> Result<Run, Error> {
        let lines = files::json_lines(json_lines).map_err(Error::input)?;
        let proposals = lines.into_iter().map(|(_, line)| Proposed::from_line(line)).collect();
        self.0.clone().start(request, Proposer::Lines(proposals)).await
    }

    /// Puts the latest runs under a checkpoint. They are durable without it, but until the next
    /// checkpoint the removal of a whole run could go unnoticed.
    pub async fn close(self) -> Result<(), Error> {
        match &self.0.gate.writer {
            Some(writer) => Ok(writer.checkpoint().await?),
            None => Ok(()),
        }
    }

    pub(crate) async fn read(
        &self,
        request: Request,
        read: proviso_sandbox::Read,
    ) -> Result<Run, Error> {
        self.0.clone().start(request, Proposer::Read(read)).await
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// The agent's component that is live: the latest upload, or else the manifest's.
    pub(crate) async fn component(&self) -> Result<Arc<Component>, Error> {
        let Guests { agent, uploads, .. } = self.guests();
        let Some(uploads) = uploads else { return Ok(agent.clone()) };
        match self.gate().state().await?.builds.last() {
            Some(hash) => uploads.load(&self.gate().reader, hash).await,
            None => Ok(agent.clone()),
        }
    }

    pub(crate) fn guests(&self) -> &Guests {
        &self.0.guests
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("policy", &self.0.gate.policy.hash).finish_non_exhaustive()
    }
}
