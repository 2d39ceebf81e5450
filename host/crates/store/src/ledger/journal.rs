//! A run's entries on their way to the ledger. Reads and log lines wait for the run's next commit.

use std::sync::Arc;

use proviso_policy::value::Text;
use proviso_policy::{Lookup, Rows};

use super::chain::{self, Prepared};
use super::{Entry, Head};
use crate::history::Past;
use crate::keys::Key;
use crate::lanes::RunsInHand;
use crate::{Job, Rest, Result, StoreError, Transaction, Writer, plain};

/// Sees each entry of a run as it happens.
pub type Observer = Box<dyn FnMut(&Entry) + Send + Sync>;

pub struct Journal {
    run: Text,
    /// A dry run has none, and so nothing in it can write.
    writer: Option<Writer>,
    _in_hand: Option<RunsInHand>,
    waiting: Vec<Arc<Prepared>>,
    bytes: usize,
    /// Where the chain ended at our last commit, which saves asking. Others seldom add to it.
    head: Option<Head>,
    /// After a commit of unknown outcome, any further entry might repeat or contradict it.
    doubt: Option<StoreError>,
    pub observer: Option<Observer>,
    /// With a key, each commit first makes sure that the run still has its lease.
    pub key: Option<Key>,
    /// None if the policy does not read the history.
    pub past: Option<Past>,
}

impl Journal {
    const MAX_WAITING_BYTES: usize = 1 << 20;

    pub fn new(run: Text, writer: Option<Writer>) -> Self {
        Self {
            run,
            _in_hand: writer.as_ref().map(Writer::attend),
            writer,
            waiting: Vec::new(),
            bytes: 0,
            head: None,
            doubt: None,
            observer: None,
            key: None,
            past: None,
        }
    }

    /// For a run that has no entry yet.
    pub fn starting(run: Text, writer: Option<Writer>) -> Self {
        Self { head: Some(Head::default()), ..Self::new(run, writer) }
    }

    pub fn is_dry(&self) -> bool {
        self.writer.is_none()
    }

    pub fn push(&mut self, entry: &Entry) {
        self.observe(entry);
        if let Some((past, notes)) = self.past.as_mut().zip(entry.notes.as_ref()) {
            past.note(notes);
        }
        if let Some(writer) = &self.writer {
            let prepared = Prepared::new(entry, writer.tenant());
            self.bytes += prepared.bytes;
            self.waiting.push(Arc::new(prepared));
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > Self::MAX_WAITING_BYTES
    }

    pub async fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            Ok(())
        } else {
            self.commit(plain(|_| Ok(((), Vec::new())))).await
        }
    }

    /// Runs `job`, and appends the waiting entries and the job's own, all in one transaction.
    pub async fn commit<T: Send + 'static>(
        &mut self,
        job: impl Job<Output = (T, Vec<Entry>)>,
    ) -> Result<T> {
        self.doubt.clone().map_or(Ok(()), Err)?;
        let writer = self.writer.as_ref();
        let writer =
            writer.ok_or_else(|| StoreError::Unavailable("a dry run cannot write".into()))?;
        let (run, waiting) = (self.run.clone(), self.waiting.clone());
        let (guess, key, past) = (self.head.clone(), self.key.clone(), self.past.clone());
        let committed = writer.run(Recorded { job, run, waiting, guess, key, past }).await;
        let Committed { output, entries, head, commits } = committed.inspect_err(|error| {
            self.doubt = matches!(error, StoreError::InDoubt(_)).then(|| error.clone());
        })?;
        if head.is_some() {
            writer.tenant().vocabulary.committed();
            self.head = head;
        }
        self.past.iter_mut().for_each(|past| past.committed(commits));
        (self.waiting, self.bytes) = (Vec::new(), 0);
        entries.iter().for_each(|entry| self.observe(entry));
        Ok(output)
    }

    fn observe(&mut self, entry: &Entry) {
        if let Some(observer) = &mut self.observer {
            observer(entry);
        }
    }
}

/// A job, and then the appending of entries.
struct Recorded<J> {
    job: J,
    run: Text,
    waiting: Vec<Arc<Prepared>>,
    guess: Option<Head>,
    key: Option<Key>,
    past: Option<Past>,
}

struct Committed<T> {
    output: T,
    entries: Vec<Entry>,
    /// None if nothing was appended.
    head: Option<Head>,
    /// Of its history, if it has one.
    commits: i64,
}

impl<T: Send + 'static, J: Job<Output = (T, Vec<Entry>)>> Job for Recorded<J> {
    type Output = Committed<T>;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        self.job.lookups(rows)
    }

    fn begin<'a>(
        &'a self,
        tx: &mut Transaction<'_>,
        rows: &Rows,
    ) -> Result<Rest<'a, Self::Output>> {
        self.key.iter().try_for_each(|key| key.renew(tx))?;
        let commits = self.past.as_ref().map_or(Ok(0), |past| past.lock(tx))?;
        let rest = self.job.begin(tx, rows)?;
        Ok(Box::new(move |tx| {
            let (output, entries) = rest(tx)?;
            if let Some(past) = &self.past {
                past.write(tx, &self.run, commits, entries.iter().flat_map(|entry| &entry.notes))?;
            }
            let own = Vec::from_iter(entries.iter().map(|entry| Prepared::new(entry, tx.tenant)));
            let all = Vec::from_iter(self.waiting.iter().map(Arc::as_ref).chain(&own));
            if all.is_empty() {
                return Ok(Committed { output, entries, head: None, commits });
            }
            // A wrong guess is a conflict, after which the job is run again.
            let guess = self.guess.clone().filter(|_| !tx.connection.turn().manner.is_retry);
            let head = guess.map_or_else(|| chain::head(tx, &self.run), Ok)?;
            let head = Some(chain::append_after(tx, &self.run, head, &all)?);
            Ok(Committed { output, entries, head, commits })
        }))
    }
}
