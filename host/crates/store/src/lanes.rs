//! A queue of jobs, and the threads and connections that serve it.
//!
//! Jobs that arrive while a batch runs make up the next one, so one lane is enough while all goes
//! quickly. Another starts only when a job has been kept waiting. While many runs are in hand, a job
//! also waits a moment for theirs, since a transaction costs far more than a job.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use proviso_policy::value::{Access, Text};

use crate::batch::{Batch, Fault, Session};
use crate::error::{Result, StoreError};
use crate::job::{Company, Task};

pub(crate) type Open = Box<dyn Fn() -> Result<Box<dyn Session>> + Send + Sync>;

/// Each run that is in hand holds a clone.
pub(crate) type RunsInHand = Arc<()>;

pub(crate) struct Lanes(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    wake: Condvar,
    /// After the connections, since it may keep a scratch database in being.
    open: Open,
    access: Access,
    /// With none, the queue is served only by [`Lanes::turn`].
    most: usize,
    runs: Weak<()>,
    loads: AtomicU64,
    turnstile: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Each agent's tasks. The agents take turns.
    queues: VecDeque<(Text, VecDeque<Task>)>,
    idle: Vec<Box<dyn Session>>,
    threads: Vec<JoinHandle<()>>,
    busy: usize,
    /// The threads that will look at the queue again when a wait is up.
    watchers: usize,
    is_closed: bool,
}

struct Pace {
    most_jobs: usize,
    /// How long a batch goes on taking up jobs.
    time: Duration,
    /// A batch starts once it has a job for each so many runs in hand, or after `linger`.
    one_in: usize,
    linger: Duration,
    /// How long a job waits for a busy lane, before another takes it.
    patience: Duration,
}

const READS: Pace = Pace {
    most_jobs: 32,
    time: Duration::from_millis(2),
    one_in: 4,
    linger: Duration::from_millis(1),
    patience: Duration::from_millis(4),
};
const WRITES: Pace = Pace {
    most_jobs: 128,
    time: Duration::from_millis(50),
    one_in: 2,
    linger: Duration::from_millis(3),
    patience: Duration::from_millis(25),
};

impl Lanes {
    pub fn new(access: Access, most: usize, runs: &RunsInHand, open: Open) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::default(),
            wake: Condvar::new(),
            open,
            access,
            most,
            runs: Arc::downgrade(runs),
            loads: AtomicU64::new(0),
            turnstile: Mutex::default(),
        }))
    }

    /// Once it is queued, a task runs to its end even if nobody waits for it.
    pub fn submit(&self, task: Task) {
        let mut state = self.0.state();
        state.queue_of(&task).push_back(task);
        self.0.rouse(state);
    }

    /// Has the connections forget what they know of the schema.
    pub fn reload(&self) {
        self.0.loads.fetch_add(1, Ordering::Relaxed);
    }

    pub fn is_by_hand(&self) -> bool {
        self.0.most == 0
    }

    /// Runs one batch on this thread. False if nothing was waiting.
    pub fn turn(&self, fault: Option<Fault>) -> bool {
        let state = self.0.state();
        let has_work = !state.queues.is_empty();
        if has_work {
            drop(self.0.run_batch(state, fault));
        }
        has_work
    }
}

/// Waits for the connections to close, which is when SQLite folds its log into the main file.
impl Drop for Lanes {
    fn drop(&mut self) {
        self.0.state().is_closed = true;
        self.0.wake.notify_all();
        let threads = std::mem::take(&mut self.0.state().threads);
        for thread in
            threads.into_iter().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pace(&self) -> &'static Pace {
        if self.access == Access::Read { &READS } else { &WRITES }
    }

    /// Sees to it that a thread will look at the queue.
    fn rouse(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let Some(wait) = self.wait(&state) else { return };
        if state.is_closed || state.watchers > 0 && !wait.is_zero() {
            return;
        } else if state.threads.len() > state.busy {
            drop(state);
            return self.wake.notify_one();
        } else if state.threads.len() == self.most {
            return;
        }
        let lane = self.clone();
        let thread = std::thread::Builder::new().name("proviso-store".into()).stack_size(16 << 20);
        match thread.spawn(move || lane.serve()) {
            Ok(thread) => state.threads.push(thread),
            Err(error) if state.threads.is_empty() => {
                let error = StoreError::Unavailable(format!("cannot start a thread: {error}"));
                state
                    .queues
                    .drain(..)
                    .flat_map(|(_, tasks)| tasks)
                    .for_each(|task| task.reply(Err(error.clone())));
            }
            Err(_) => {}
        }
    }

    /// How long until a free lane should take the next task, if there is one.
    fn wait(&self, state: &State) -> Option<Duration> {
        let next = state.next()?;
        let (pace, is_alone) = (self.pace(), next.company != Company::Any);
        let waiting: usize = state.queues.iter().map(|(_, tasks)| tasks.len()).sum();
        let is_enough = is_alone
            || waiting
                >= pace.most_jobs.min(self.runs.strong_count().saturating_sub(1) / pace.one_in);
        let wait = match state.busy {
            0 if is_enough => Duration::ZERO,
            0 => pace.linger,
            // Reads do not conflict, and one that is alone gains nothing by waiting.
            _ if is_alone && self.access == Access::Read => Duration::ZERO,
            _ => pace.patience,
        };
        Some(wait.saturating_sub(next.since.elapsed()))
    }

    fn serve(self: Arc<Self>) {
        let mut state = self.state();
        loop {
            state = match self.wait(&state) {
                None if state.is_closed => return,
                None => self.wake.wait(state).unwrap_or_else(PoisonError::into_inner),
                Some(Duration::ZERO) => self.run_batch(state, None),
                Some(wait) => {
                    state.watchers += 1;
                    let (mut state, _) =
                        self.wake.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner);
                    state.watchers -= 1;
                    state
                }
            };
        }
    }

    fn run_batch<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State>,
        fault: Option<Fault>,
    ) -> MutexGuard<'a, State> {
        let batch = Batch {
            tasks: state.take(self.pace().most_jobs),
            time: (self.most > 0).then_some(self.pace().time),
            loads: self.loads.load(Ordering::Relaxed),
            fault,
            turnstile: &self.turnstile,
        };
        let session = state.idle.pop();
        state.busy += 1;
        self.rouse(state);

        let (session, left) = match session.map_or_else(&self.open, Ok) {
            Ok(mut session) => {
                let left = batch.run(&mut *session);
                (Some(session), left)
            }
            Err(error) => (None, batch.fail(&error)),
        };

        let mut state = self.state();
        state.busy -= 1;
        state.idle.extend(session);
        left.into_iter().rev().for_each(|task| state.put_back(task));
        state
    }
}

impl State {
    fn queue_of(&mut self, task: &Task) -> &mut VecDeque<Task> {
        let agent = &task.tenant.agent;
        let at = self.queues.iter().position(|(name, _)| name == agent).unwrap_or_else(|| {
            self.queues.push_back((agent.clone(), VecDeque::new()));
            self.queues.len() - 1
        });
        &mut self.queues[at].1
    }

    /// Makes it the next. Its agent keeps its turn too, or one with slow jobs would always go first.
    fn put_back(&mut self, task: Task) {
        let agent = task.tenant.agent.clone();
        let at = self.queues.iter().position(|(name, _)| *name == agent);
        let (_, mut queue) = at.and_then(|at| self.queues.remove(at)).unwrap_or_default();
        queue.push_front(task);
        self.queues.push_front((agent, queue));
    }

    fn next(&self) -> Option<&Task> {
        self.queues.front()?.1.front()
    }

    /// The next task, and those after it that can share its transaction.
    fn take(&mut self, most: usize) -> Vec<Task> {
        let mut tasks: Vec<Task> = Vec::new();
        while let Some(next) = self.next()
            && tasks
                .first()
                .is_none_or(|first| first.company == Company::Any && next.company == Company::Any)
            && tasks.len() < most
            && let Some((agent, mut queue)) = self.queues.pop_front()
        {
            tasks.extend(queue.pop_front());
            if !queue.is_empty() {
                self.queues.push_back((agent, queue));
            }
        }
        tasks
    }
}
