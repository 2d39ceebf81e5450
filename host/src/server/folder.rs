//! Following a folder of projects: each folder in it that has a `proviso.toml` is an agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::task::JoinHandle;

use super::Server;
use super::agent::Agent;
use super::fleet::Failed;
use crate::project::{Project, Source};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A project that did not load is tried again this often, since its database may have been down.
const RETRY_EVERY: Duration = Duration::from_secs(30);

/// The size and the time of each file that a load may read.
type Stamp = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

pub(super) struct Folder {
    source: Source,
    members: BTreeMap<PathBuf, Member>,
}

#[derive(Default)]
struct Member {
    agent: Option<Arc<Agent>>,
    /// As of the last look, and as of the last load.
    seen: Stamp,
    loaded: Option<(Stamp, Instant)>,
    /// Each has its own task, so a slow compile keeps no other project waiting.
    loading: Option<JoinHandle<Option<Arc<Agent>>>>,
}

impl Folder {
    pub fn is_one(source: &Source) -> bool {
        source.manifest.is_dir() && !source.manifest_file().exists()
    }

    /// Loads what is in it now, one by one, so that of two with one name the same one wins on every node.
    pub async fn open(server: &Arc<Server>, source: Source) -> std::io::Result<Self> {
        let mut folder = Self { members: BTreeMap::new(), source };
        for (path, seen) in projects(&folder.source.manifest)? {
            let agent = load(server.clone(), folder.source_of(&path), None).await;
            let loaded = Some((seen.clone(), Instant::now()));
            folder.members.insert(path, Member { agent, seen, loaded, loading: None });
        }
        if folder.members.is_empty() {
            tracing::warn!(folder = %folder.source.manifest.display(), "it has no proviso.toml, and no project yet");
        }
        Ok(folder)
    }

    pub async fn follow(mut self, server: Arc<Server>) {
        let mut stopping = server.stopping.subscribe();
        while tokio::time::timeout(LOOK_EVERY, stopping.changed()).await.is_err() {
            // A folder that cannot be read has not been emptied.
            match tokio::task::block_in_place(|| projects(&self.source.manifest)) {
                Ok(projects) => self.look(&server, projects).await,
                Err(error) => {
                    tracing::error!(folder = %self.source.manifest.display(), %error, "cannot read the folder")
                }
            }
        }
    }

    async fn look(&mut self, server: &Arc<Server>, projects: BTreeMap<PathBuf, Stamp>) {
        for member in self.members.values_mut() {
            if let Some(finished) = member.loading.take_if(|loading| loading.is_finished()) {
                member.agent = finished.await.ok().flatten().or(member.agent.take());
            }
        }
        let gone = self.members.extract_if(.., |path, member| {
            !projects.contains_key(path) && member.loading.is_none()
        });
        for (path, member) in Vec::from_iter(gone) {
            server.fleet.set_failed(&self.source_of(&path), None);
            if let Some(agent) = member.agent {
                server.retire(&agent);
                tracing::info!(agent = agent.name, "removed");
            }
        }
        for (path, stamp) in projects {
            let source = self.source_of(&path);
            let member = self.members.entry(path).or_default();
            let has_failed = member.agent.as_ref().is_none_or(|agent| agent.error().is_some());
            let is_due = member.loaded.as_ref().is_none_or(|(loaded, at)| {
                *loaded != stamp || has_failed && at.elapsed() > RETRY_EVERY
            });
            // Files that are still changing may be half copied.
            if is_due && member.seen == stamp && member.loading.is_none() {
                member.loaded = Some((stamp.clone(), Instant::now()));
                member.loading =
                    Some(tokio::spawn(load(server.clone(), source, member.agent.clone())));
            }
            member.seen = stamp;
        }
    }

    fn source_of(&self, project: &Path) -> Source {
        Source { manifest: project.to_owned(), ..self.source.clone() }
    }
}

async fn load(
    server: Arc<Server>,
    source: Source,
    agent: Option<Arc<Agent>>,
) -> Option<Arc<Agent>> {
    if let Some(agent) = agent {
        server.metrics.reloaded(&agent, agent.reload().await);
        return Some(agent);
    }
    match server.add(source.clone(), true).await {
        Ok(agent) => {
            server.fleet.set_failed(&source, None);
            tracing::info!(agent = agent.name, "added");
            Some(agent)
        }
        Err(error) => {
            let name = Project::with(source.clone(), |project| {
                Ok(project.settings().agent.name.to_string())
            })
            .await;
            let name = name.unwrap_or_else(|_| {
                source.manifest.file_name().unwrap_or_default().display().to_string()
            });
            tracing::error!(agent = name, project = %source.manifest.display(), %error, "the project did not load");
            server.fleet.set_failed(&source, Some(Failed { name, error: error.to_string() }));
            None
        }
    }
}

fn projects(folder: &Path) -> std::io::Result<BTreeMap<PathBuf, Stamp>> {
    let projects = visible(folder)?.into_iter().filter(|path| path.join("proviso.toml").is_file());
    Ok(projects.map(|path| (path.clone(), stamp(&path))).collect())
}

/// Of the project's folder, and of the folders in it.
fn stamp(project: &Path) -> Stamp {
    let top = visible(project).unwrap_or_default();
    let inner = Vec::from_iter(top.iter().flat_map(|path| visible(path).unwrap_or_default()));
    let is_read = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ["toml", "wasm", "lock"].iter().any(|read| ending == *read))
    };
    let files = top.into_iter().chain(inner).filter(is_read);
    files
        .filter_map(|path| {
            path.metadata().ok().map(|file| (path, (file.len(), file.modified().ok())))
        })
        .collect()
}

fn visible(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let entries = folder.read_dir()?.collect::<std::io::Result<Vec<_>>>()?.into_iter();
    Ok(entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect())
}
