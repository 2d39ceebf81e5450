//! The one writer. Jobs that arrive while it commits share the next commit, and its fsync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use super::{Location, Sqlite};
use crate::{Connection, Result, StoreError, crashed};

const MAX_BATCH: usize = 256;

type Queue = Sender<Box<dyn Job>>;

pub struct Committer {
    running: Option<(Queue, JoinHandle<()>)>,
    /// Keeps a scratch database in being.
    _location: Location,
}

impl Committer {
    pub fn start(sqlite: Sqlite, location: Location) -> Result<Self> {
        let (sender, jobs) = channel();
        let thread = std::thread::Builder::new().name("proviso-writer".into()).stack_size(16 << 20);
        let thread = thread.spawn(move || serve(sqlite, &jobs));
        let thread = thread.map_err(|error| {
            StoreError::Unavailable(format!("cannot start the writer: {error}"))
        })?;
        Ok(Self { running: Some((sender, thread)), _location: location })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnMut(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        if let Some((sender, _)) = &self.running {
            // If the writer is gone, the job is dropped, and its reply with it.
            let _ = sender.send(Box::new(Pending { job, output: None, reply }));
        }
        answer.await.map_err(|_| crashed())?
    }
}

/// A write with its type erased, so that many can share a commit.
trait Job: Send {
    fn run(&mut self, connection: &mut dyn Connection) -> Result<()>;
    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Pending<F, T> {
    job: F,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: FnMut(&mut dyn Connection) -> Result<T> + Send, T: Send> Job for Pending<F, T> {
    fn run(&mut self, connection: &mut dyn Connection) -> Result<()> {
        (self.job)(connection).map(|output| self.output = Some(output))
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        // Nobody may be waiting any more. The ledger has the answer all the same.
        let _ = self.reply.send(committed.and(self.output.ok_or_else(crashed)));
    }
}

/// Waits for the connection to close, which is when SQLite folds its log into the main file.
impl Drop for Committer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn serve(mut sqlite: Sqlite, jobs: &Receiver<Box<dyn Job>>) {
    while let Ok(first) = jobs.recv() {
        let (mut batch, mut began) = (vec![first], false);
        let result = sqlite.transaction(|sqlite| {
            began = true;
            // Jobs that arrive while these run join them, since a commit costs more than a job.
            for at in 0..MAX_BATCH {
                if at == batch.len() {
                    let Ok(job) = jobs.try_recv() else { break };
                    batch.push(job);
                }
                run(sqlite, &mut *batch[at])?;
            }
            Ok(())
        });
        if !began {
            // The lock that this job waited for in vain has kept the others waiting too.
            batch.extend(jobs.try_iter());
        }
        // One job can take the whole transaction down. The others get their own.
        let singly = result.is_err() && began && batch.len() > 1;
        for mut job in batch {
            let result = if singly {
                sqlite.transaction(|sqlite| run(sqlite, &mut *job))
            } else {
                result.clone()
            };
            job.finish(result);
        }
    }
}

fn run(sqlite: &mut Sqlite, job: &mut dyn Job) -> Result<()> {
    sqlite.restart_clock();
    catch_unwind(AssertUnwindSafe(|| job.run(sqlite))).unwrap_or_else(|_| Err(crashed()))
}
