//! Running a batch of jobs in one transaction, and what follows when that goes wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Result, StoreError, crashed};
use crate::job::{Company, Task};
use crate::turn::{Care, Manner};

/// A job that needs longer than this gets a transaction to itself, and keeps no other waiting.
const SHARED_SQL_TIME: Duration = Duration::from_millis(250);

/// How many conflicts a batch meets before its jobs go singly.
const SHARED_TRIES: u32 = 4;

/// A connection, as a lane uses it.
pub(crate) trait Session: Send {
    fn begin(&mut self, manner: Manner) -> Result<()>;

    /// Runs the first of the tasks, and as many more as it sees fit. Gives how many it ran.
    fn run(&mut self, tasks: &[Task], until: Option<Instant>) -> Result<usize>;

    /// Makes the writes durable. A session that only reads has nothing to do.
    fn commit(&mut self) -> Result<()>;

    /// Rolls back whatever is still open.
    fn end(&mut self);
}

/// What a simulation makes go wrong with a commit.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It fails, and says so.
    Refused,
    /// It does not take place, and nobody is told.
    Lost,
    /// It takes place, and nobody is told.
    Unanswered,
}

impl Fault {
    pub const REFUSAL: &str = "the commit failed";
}

pub(crate) struct Batch<'a> {
    pub tasks: Vec<Task>,
    /// How long it may go on taking up jobs. With none, no time limit is shortened either, so that
    /// a simulation does not depend on the speed of its machine.
    pub time: Option<Duration>,
    pub loads: u64,
    pub fault: Option<Fault>,
    /// Batches that keep conflicting take turns, so that a hot key makes a queue and not a storm.
    pub turnstile: &'a Mutex<()>,
}

impl Batch<'_> {
    /// Answers the tasks, but for those that it gives back to be queued again.
    pub fn run(mut self, session: &mut dyn Session) -> Vec<Task> {
        let mut care = if self.tasks.len() > 1 { Care::Shared } else { Care::Alone };
        let (mut conflicts, mut since) = (0, None);
        loop {
            let turn = (conflicts >= 2)
                .then(|| self.turnstile.lock().unwrap_or_else(PoisonError::into_inner));
            let manner = self.manner(care, conflicts > 0);
            let lock_time = manner.lock_time;
            if let Err(error) = session.begin(manner) {
                return self.not_begun(&error);
            }
            let error = match self.attempt(session) {
                Ok(ran) => {
                    let left = self.tasks.split_off(ran);
                    self.tasks.into_iter().for_each(|task| task.reply(Ok(())));
                    session.end();
                    return left;
                }
                Err(error) => error,
            };
            session.end();
            drop(turn);
            let has_time = since.get_or_insert_with(Instant::now).elapsed() < lock_time;
            match (error, care) {
                (StoreError::Conflict, _)
                    if has_time && (care != Care::Shared || conflicts < SHARED_TRIES) =>
                {
                    conflicts += 1;
                    let most = 250 << conflicts.min(7);
                    std::thread::sleep(Duration::from_micros(
                        getrandom::u64().unwrap_or(most) % most,
                    ));
                }
                (error @ StoreError::InDoubt(_), _) => return self.fail(&error),
                // One job can take the whole transaction down. Each gets its own.
                (_, Care::Shared) => {
                    self.tasks.iter_mut().for_each(|task| task.company = Company::Alone);
                    return self.tasks;
                }
                (StoreError::NeedsCare, Care::Alone) => care = Care::Careful,
                (StoreError::Refused(why), _) => return self.fail(&StoreError::Aborted(why)),
                (error, _) => return self.fail(&error),
            }
        }
    }

    fn attempt(&self, session: &mut dyn Session) -> Result<usize> {
        let until = self.time.map(|time| Instant::now() + time);
        let ran = catch_unwind(AssertUnwindSafe(|| session.run(&self.tasks, until)))
            .unwrap_or_else(|_| Err(crashed()))?;
        let in_doubt = || Err(StoreError::InDoubt("the commit was not answered".into()));
        match self.fault {
            None => session.commit().map(|()| ran),
            Some(Fault::Refused) => Err(StoreError::Unavailable(Fault::REFUSAL.into())),
            Some(Fault::Lost) => in_doubt(),
            Some(Fault::Unanswered) => session.commit().and_then(|()| in_doubt()),
        }
    }

    /// The strictest of its tasks' terms.
    fn manner(&self, care: Care, is_retry: bool) -> Manner {
        let first = &self.tasks[0];
        let mut manner = Manner {
            care,
            sql_time: self
                .time
                .filter(|_| care == Care::Shared)
                .map_or(Duration::MAX, |_| SHARED_SQL_TIME),
            lock_time: Duration::MAX,
            waited: Duration::ZERO,
            is_housekeeping: first.company == Company::Housekeeping,
            is_retry,
            loads: self.loads,
        };
        for Task { tenant, since, .. } in &self.tasks {
            manner.waited = manner.waited.max(since.elapsed());
            manner.sql_time = manner.sql_time.min(tenant.sql_time);
            manner.lock_time = manner.lock_time.min(tenant.lock_time);
        }
        manner
    }

    /// A task that may wait longer for a lock than the others is given back.
    fn not_begun(mut self, error: &StoreError) -> Vec<Task> {
        let is_patient = |task: &mut Task| {
            matches!(error, StoreError::Locked(_)) && task.since.elapsed() < task.tenant.lock_time
        };
        let patient = self.tasks.extract_if(.., is_patient).collect();
        self.fail(error);
        patient
    }

    pub fn fail(self, error: &StoreError) -> Vec<Task> {
        self.tasks.into_iter().for_each(|task| task.reply(Err(error.clone())));
        Vec::new()
    }
}
