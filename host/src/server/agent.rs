//! One manifest that is being served: its present policy, and its share of the node.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use proviso_store::Snapshot;
use tokio::runtime::{Handle, Runtime};

use super::problem::{Kind, Problem};
use crate::Reach;
use crate::project::{Source, off_runtime};
use crate::{Builder, Error, ErrorKind, Host, Run};

pub(super) struct Agent {
    pub name: String,
    pub source: Source,
    /// Whether it came from a folder of projects, and so may go again.
    pub is_from_a_folder: bool,
    loaded: RwLock<Arc<Loaded>>,
    /// Keeps two reloads in the order that they were asked for.
    reloading: tokio::sync::Mutex<()>,
    /// Why the last reload failed, if it did.
    error: Mutex<Option<String>>,
    /// Held while an upload is read and compiled.
    pub uploading: tokio::sync::Mutex<()>,
    /// Threads of its own. The operating system then shares the cores between agents, however many
    /// guests one of them has looping, and no guest runs on a thread that serves HTTP.
    threads: Mutex<Option<Runtime>>,
    runtime: Handle,
    /// Runs in hand, under this policy or an earlier one.
    running: AtomicUsize,
    pub is_retired: AtomicBool,
}

/// A manifest and its components, all checked and compiled.
pub(super) struct Loaded {
    pub host: Host,
    /// With the manifest's own component.
    reach: Arc<Reach>,
}

impl Loaded {
    /// Compiles every component, so that a bad one shows now and not at the first run.
    pub async fn open(source: &Source) -> Result<Self, Error> {
        let host = Builder(source.clone()).open().await?;
        let (agent, policy) = (host.guests().agent.clone(), host.gate().policy.clone());
        host.guests().load_reviewers().await?;
        if agent.path.is_some() {
            agent.sandbox().await?;
        }
        let reach = off_runtime(move || {
            let binary = agent.path.is_some().then(|| agent.binary()).transpose()?;
            Ok(Reach::new(binary.as_ref(), Some(&policy)))
        });
        Ok(Self { reach: Arc::new(reach.await?), host })
    }

    pub fn concurrency(&self) -> usize {
        self.host.gate().policy.settings.limits.concurrency
    }

    pub fn name(&self) -> &str {
        &self.host.gate().policy.settings.agent.name
    }
}

impl Agent {
    pub fn new(source: Source, loaded: Loaded, is_from_a_folder: bool) -> anyhow::Result<Self> {
        let threads = super::runtime("proviso-agent", loaded.concurrency())?;
        Ok(Self {
            name: loaded.name().to_owned(),
            source,
            is_from_a_folder,
            loaded: RwLock::new(Arc::new(loaded)),
            reloading: tokio::sync::Mutex::new(()),
            error: Mutex::new(None),
            uploading: tokio::sync::Mutex::new(()),
            runtime: threads.handle().clone(),
            threads: Mutex::new(Some(threads)),
            running: AtomicUsize::new(0),
            is_retired: AtomicBool::new(false),
        })
    }

    pub fn take_threads(&self) -> Option<Runtime> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub fn error(&self) -> Option<String> {
        self.error.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// With the component that is live.
    pub async fn reach(&self) -> Result<Arc<Reach>, Problem> {
        let loaded = self.loaded();
        let (component, policy) =
            (loaded.host.component().await?, loaded.host.gate().policy.clone());
        if Arc::ptr_eq(&component, &loaded.host.guests().agent) {
            return Ok(loaded.reach.clone());
        }
        Ok(off_runtime(move || Ok(Arc::new(Reach::new(Some(&component.binary()?), Some(&policy)))))
            .await?)
    }

    pub fn loaded(&self) -> Arc<Loaded> {
        self.loaded.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn host(&self) -> Host {
        self.loaded().host.clone()
    }

    pub fn running(&self) -> usize {
        self.running.load(Ordering::Relaxed)
    }

    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Snapshot<'_>) -> proviso_store::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        Ok(self.host().gate().reader.read(job).await.map_err(Error::from)?)
    }

    /// Does a run on the agent's own threads, if it has room for one more.
    pub async fn admit<F>(&self, run: impl FnOnce(Host) -> F) -> Result<Run, Problem>
    where
        F: Future<Output = Result<Run, Error>> + Send + 'static,
    {
        let loaded = self.loaded();
        let most = loaded.concurrency();
        let one_more = |running| (running < most).then_some(running + 1);
        if self.running.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_err() {
            let why = format!("`{}` has {most} runs in hand (`limits.concurrency`)", self.name);
            return Err(Problem::new(Kind::Overloaded, why));
        }
        let _place = Place(&self.running);
        Ok(self.runtime.spawn(run(loaded.host.clone())).await.map_err(|_| Error::crashed())??)
    }

    /// Reads the manifest again, and says whether it is now in force. Runs in hand end under the
    /// policy that they started with.
    pub async fn reload(&self) -> bool {
        let _turn = self.reloading.lock().await;
        let opened =
            Loaded::open(&self.source).await.and_then(|new| match new.name() == self.name {
                true => Ok(new),
                false => Err(Error::new(
                    ErrorKind::Manifest,
                    "a new `[agent] name` is a new agent: restart, or give it a new folder",
                )),
            });
        *self.error.lock().unwrap_or_else(PoisonError::into_inner) =
            opened.as_ref().err().map(Error::to_string);
        match opened {
            Ok(new) => {
                let policy = new.host.gate().policy.hash.clone();
                let _old = std::mem::replace(
                    &mut *self.loaded.write().unwrap_or_else(PoisonError::into_inner),
                    Arc::new(new),
                );
                tracing::info!(agent = self.name, policy, "reloaded");
                true
            }
            Err(error) => {
                tracing::error!(agent = self.name, %error, "reload failed; the old policy stays");
                false
            }
        }
    }
}

/// The last holder of an agent is a task, which may not block.
impl Drop for Agent {
    fn drop(&mut self) {
        self.take_threads().into_iter().for_each(Runtime::shutdown_background);
    }
}

struct Place<'a>(&'a AtomicUsize);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
