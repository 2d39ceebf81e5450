//! Work for the database, in steps that let many jobs share each trip to it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use proviso_policy::{Found, Lookup, Rows};
use tokio::sync::oneshot;

use crate::connection::Write;
use crate::error::{Result, crashed};
use crate::tenant::Tenant;
use crate::{Snapshot, Transaction};

/// The last step of a job, which is taken once its effects have been answered.
pub type Rest<'a, T> = Box<dyn FnOnce(&mut Transaction<'_>) -> Result<T> + 'a>;

/// Work that writes. It may be run again after a rollback, so it is only ever borrowed.
pub trait Job: Send + 'static {
    type Output: Send + 'static;

    /// The facts that it still lacks. The store answers them, and asks again until there are none.
    fn lookups(&self, _: &Rows) -> Vec<Lookup<'_>> {
        Vec::new()
    }

    /// Whatever a later job of the batch has to see must be written in this step.
    fn begin<'a>(&'a self, tx: &mut Transaction<'_>, rows: &Rows)
    -> Result<Rest<'a, Self::Output>>;
}

/// Work that only reads. Like a [`Job`], it may be run again.
pub trait Question: Send + 'static {
    type Output: Send + 'static;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>>;

    fn answer(&self, db: &mut Snapshot<'_>, rows: &Rows) -> Result<Self::Output>;
}

/// A job with no facts, in one step.
pub fn plain<T: Send + 'static>(
    work: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
) -> impl Job<Output = T> {
    struct Plain<F>(F);

    impl<T: Send + 'static, F: Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static> Job
        for Plain<F>
    {
        type Output = T;

        fn begin<'a>(&'a self, _: &mut Transaction<'_>, _: &Rows) -> Result<Rest<'a, T>> {
            Ok(Box::new(|tx| self.0(tx)))
        }
    }

    Plain(work)
}

/// A job in a queue.
pub(crate) struct Task {
    work: Box<dyn Work>,
    pub tenant: Arc<Tenant>,
    pub company: Company,
    pub since: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Company {
    Any,
    Alone,
    Housekeeping,
}

/// A task's look-ups, and their answers.
#[derive(Default)]
pub(crate) struct Answers<'t> {
    pub asked: Vec<Lookup<'t>>,
    pub rows: Rows,
}

impl Task {
    pub fn new<J: Job>(
        job: J,
        tenant: Arc<Tenant>,
        company: Company,
    ) -> (Self, oneshot::Receiver<Result<J::Output>>) {
        let (reply, answer) = oneshot::channel();
        let work = Box::new(Pending { job, output: Cell::new(None), reply });
        (Self { work, tenant, company, since: Instant::now() }, answer)
    }

    /// Takes the first step, and gives the last.
    pub fn begin(
        &self,
        connection: &mut dyn Write,
        rows: &Rows,
    ) -> Result<impl FnOnce(&mut dyn Write) -> Result<()> + use<'_>> {
        let rest = self.work.begin(&mut Transaction { connection, tenant: &self.tenant }, rows)?;
        Ok(|connection: &mut dyn Write| rest(&mut Transaction { connection, tenant: &self.tenant }))
    }

    pub fn reply(self, ended: Result<()>) {
        self.work.reply(ended);
    }
}

/// Answers the look-ups of all the tasks, in waves. `select` may stop short after its first answer.
pub(crate) fn gather<'t>(
    tasks: &'t [Task],
    mut select: impl FnMut(&[&Lookup<'t>]) -> Result<Vec<Found>>,
) -> Result<Vec<Answers<'t>>> {
    let mut all = Vec::from_iter(tasks.iter().map(|_| Answers::default()));
    let mut open = Vec::from_iter(0..tasks.len());
    loop {
        let mut wave = Vec::new();
        open.retain(|&at| {
            let before = wave.len();
            wave.extend(
                tasks[at].work.lookups(&all[at].rows).into_iter().map(|lookup| (at, lookup)),
            );
            wave.len() > before
        });
        if wave.is_empty() {
            return Ok(all);
        }
        let found = select(&Vec::from_iter(wave.iter().map(|(_, lookup)| lookup)))?;
        for ((at, lookup), found) in wave.into_iter().zip(found) {
            all[at].rows.insert(&lookup, found);
            all[at].asked.push(lookup);
        }
    }
}

/// A job with its type erased.
trait Work: Send {
    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>>;

    fn begin<'a>(&'a self, tx: &mut Transaction<'_>, rows: &Rows) -> Result<Rest<'a, ()>>;

    fn reply(self: Box<Self>, ended: Result<()>);
}

struct Pending<J: Job> {
    job: J,
    output: Cell<Option<J::Output>>,
    reply: oneshot::Sender<Result<J::Output>>,
}

impl<J: Job> Work for Pending<J> {
    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        self.job.lookups(rows)
    }

    fn begin<'a>(&'a self, tx: &mut Transaction<'_>, rows: &Rows) -> Result<Rest<'a, ()>> {
        let rest = self.job.begin(tx, rows)?;
        Ok(Box::new(|tx| rest(tx).map(|output| self.output.set(Some(output)))))
    }

    fn reply(self: Box<Self>, ended: Result<()>) {
        let Self { job, output, reply } = *self;
        // First, so that whoever is answered has sole use of what it lent to the job.
        drop(job);
        // Nobody may be waiting any more. The ledger has the answer all the same.
        let _ = reply.send(ended.and_then(|()| output.into_inner().ok_or_else(crashed)));
    }
}
