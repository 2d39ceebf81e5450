//! The files behind a [`Reach`]: the component, the manifest and the lock.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use proviso_gate::services::{Pins, Services};
use proviso_policy::Policy;
use proviso_policy::Request;
use proviso_policy::reach::{self, ImportClass};
use proviso_policy::value::suggest;
use proviso_sandbox::Binary;
use serde::Serialize;

use crate::project::{Project, blocking, inspect_binary};
use crate::{Builder, Error, ErrorKind, Host, files};

/// What an agent can read, propose and at worst spend.
///
/// It displays as `proviso inspect` prints it, and serializes as `proviso inspect --json`.
///
/// ```
/// # std::env::set_current_dir("..").unwrap();
/// let reach = proviso::Reach::of("examples/refund").unwrap();
/// assert_eq!(reach.tables_written(), ["orders", "refunds"]);
/// assert_eq!(reach.beyond_lock("examples/refund/proviso.lock").unwrap(), [""; 0]);
/// ```
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Reach(pub(crate) reach::Reach);

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Reach {
    pub(crate) fn new(binary: Option<&Binary>, policy: Option<&Policy>) -> Self {
        let wasi = policy.is_none_or(|policy| policy.settings.agent.wasi);
        Self(reach::Reach::new(binary.map(|binary| binary.reach(wasi)), policy))
    }

    /// The reach of a manifest, or of the `proviso.toml` in a folder, and of its agent if it names
    /// one. This reads the database's schema, writes nothing, and runs no guest.
    pub fn of(manifest: impl AsRef<Path>) -> Result<Self, Error> {
        Host::builder(manifest).inspect()
    }

    /// The imports of a component, with no manifest.
    pub fn of_component(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        blocking(move || Ok(Self::new(Some(&inspect_binary(&path)?), None)))
    }

    /// The component's imports, by name.
    pub fn imports(&self) -> Vec<(&str, ImportClass)> {
        self.0.imports()
    }

    /// Why the component would not be allowed to run. It is empty if it would be.
    pub fn refusals(&self) -> Vec<String> {
        self.0.refusals()
    }

    /// The actions that the agent may propose.
    pub fn actions(&self) -> Vec<&str> {
        self.0.actions()
    }

    /// The tables behind its queries and reports, sorted.
    pub fn tables_read(&self) -> Vec<&str> {
        self.0.tables_read()
    }

    /// The tables that its proposals can change, by triggers and cascades too, sorted.
    pub fn tables_written(&self) -> Vec<&str> {
        self.0.tables_written()
    }

    /// Each way in which this is wider than a lock file says, and each check that has been dropped
    /// or altered since. It is empty if there is none.
    pub fn beyond_lock(&self, lock: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        let path = lock.as_ref();
        let text = files::read_text(path)
            .map_err(|why| Error::input(format!("{why}; `proviso inspect --lock` writes it")))?;
        self.0.compare(&text).map_err(|why| Error::input(format!("{}: {why}", path.display())))
    }
}

impl Builder {
    /// As [`Reach::of`], with this builder's database and agent.
    pub fn inspect(self) -> Result<Reach, Error> {
        Project::with_blocking(self.0, |project| inspected(&project).map(|(reach, _)| reach))
    }

    /// As [`Self::inspect`], and asks each MCP server for the schemas of the tools that are used.
    /// `caller` has the fields that choose a service's secrets.
    pub(crate) async fn inspect_tools(self, caller: &[(String, String)]) -> Result<Reach, Error> {
        let (mut reach, policy) = Project::with(self.0, |project| inspected(&project)).await?;
        for (name, service) in &policy.settings.services {
            let used = policy.requests().filter(|request| request.service == *name);
            let used = BTreeSet::from_iter(used.filter_map(Request::tool));
            if used.is_empty() {
                continue;
            }
            let mut services = Services::default();
            services.add(name, service, Pins::new());
            let account = caller.iter().find(|(field, _)| Some(field) == service.account.as_ref());
            let failed = |why: String| Error::new(ErrorKind::Service, why);
            let offered =
                services.tools(name, account.map(|(_, value)| &**value)).await.map_err(failed)?;
            for tool in used {
                let found =
                    offered.iter().find(|offered| offered.name == tool).ok_or_else(|| {
                        failed(format!(
                            "service `{name}` has no tool `{tool}`: {}",
                            suggest(tool, offered.iter().map(|tool| &tool.name))
                        ))
                    })?;
                reach.0.pin(name, tool, found.hash.clone());
            }
        }
        Ok(reach)
    }
}

fn inspected(project: &Project) -> Result<(Reach, Arc<Policy>), Error> {
    let (policy, agent) = (project.check(project.readable()?)?.current(), project.agent());
    let binary = agent.path.is_some().then(|| agent.inspected()).transpose()?;
    Ok((Reach::new(binary.as_ref(), Some(&policy)), policy))
}
