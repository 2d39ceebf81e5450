//! The agents that a node serves, and the projects that it could not load.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use anyhow::bail;

use super::agent::{Agent, Loaded};
use super::{Server, chores};
use crate::project::Source;

#[derive(Default)]
pub(super) struct Fleet(RwLock<Members>);

#[derive(Default)]
struct Members {
    agents: BTreeMap<String, Arc<Agent>>,
    /// By its manifest.
    failed: BTreeMap<PathBuf, Failed>,
}

/// A project of a folder that has never loaded.
#[derive(Clone)]
pub(super) struct Failed {
    /// Its `[agent] name` if that can be read, and else its folder's.
    pub name: String,
    pub error: String,
}

impl Fleet {
    /// By name.
    pub fn agents(&self) -> Vec<Arc<Agent>> {
        self.read().agents.values().cloned().collect()
    }

    pub fn agent(&self, name: &str) -> Option<Arc<Agent>> {
        self.read().agents.get(name).cloned()
    }

    pub fn failed(&self) -> Vec<Failed> {
        self.read().failed.values().cloned().collect()
    }

    pub fn set_failed(&self, source: &Source, failed: Option<Failed>) {
        match failed {
            Some(failed) => self.write().failed.insert(source.manifest.clone(), failed),
            None => self.write().failed.remove(&source.manifest),
        };
    }

    fn read(&self) -> RwLockReadGuard<'_, Members> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Members> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Server {
    /// Loads a manifest, and starts to serve it.
    pub async fn add(
        self: &Arc<Self>,
        source: Source,
        is_from_a_folder: bool,
    ) -> anyhow::Result<Arc<Agent>> {
        let loaded = Loaded::open(&source).await?;
        let agent = Arc::new(Agent::new(source, loaded, is_from_a_folder)?);
        let first =
            self.fleet.write().agents.entry(agent.name.clone()).or_insert(agent.clone()).clone();
        if !Arc::ptr_eq(&first, &agent) {
            bail!(
                "{} and {} are both the agent `{}`: give each its own `name` under [agent]",
                first.source.manifest_file().display(),
                agent.source.manifest_file().display(),
                agent.name
            );
        }
        chores::start(self, &agent);
        Ok(agent)
    }

    /// Its runs in hand finish, since each holds on to it.
    pub fn retire(&self, agent: &Agent) {
        agent.is_retired.store(true, Ordering::Relaxed);
        self.fleet.write().agents.remove(&agent.name);
    }
}
