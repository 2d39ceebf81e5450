//! A run's entries on their way to the ledger. Reads and log lines wait for the run's next commit.

use std::sync::Arc;

use proviso_policy::value::Text;
use proviso_store::{Connection, Result, StoreError, Writer};

use super::Entry;
use super::chain::{self, Head};

/// Sees each entry of a run as it happens.
pub(crate) type Observer = Box<dyn FnMut(&Entry) + Send + Sync>;

/// Runs first in each of a journal's transactions, and fails if the run may no longer write.
pub(crate) type Fence = Arc<dyn Fn(&mut dyn Connection) -> Result<()> + Send + Sync>;

pub(crate) struct Journal {
    run: Text,
    /// A dry run has none, and so nothing in it can write.
    writer: Option<Writer>,
    waiting: Arc<Vec<Entry>>,
    bytes: usize,
    /// Where the chain ended at our last commit, which saves asking. Others seldom add to it.
    head: Option<Head>,
    /// After a commit of unknown outcome, any further entry might repeat or contradict it.
    doubt: Option<StoreError>,
    pub observer: Option<Observer>,
    pub fence: Option<Fence>,
}

impl Journal {
    const MAX_WAITING_BYTES: usize = 1 << 20;

    pub fn new(run: Text, writer: Option<Writer>) -> Self {
        Self {
            run,
            writer,
            waiting: Arc::default(),
            bytes: 0,
            head: None,
            doubt: None,
            observer: None,
            fence: None,
        }
    }

    /// For a run that has no entry yet.
    pub fn starting(run: Text, writer: Option<Writer>) -> Self {
        Self { head: Some(Head::default()), ..Self::new(run, writer) }
    }

    pub fn is_dry(&self) -> bool {
        self.writer.is_none()
    }

    pub fn push(&mut self, entry: Entry) {
        self.observe(&entry);
        if !self.is_dry() {
            self.bytes += entry.body.len() + entry.data.as_ref().map_or(0, |data| data.text.len());
            Arc::make_mut(&mut self.waiting).push(entry);
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > Self::MAX_WAITING_BYTES
    }

    pub async fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() { Ok(()) } else { self.commit(|_| Ok(((), Vec::new()))).await }
    }

    /// Runs `job`, and appends the waiting entries and the job's own, all in one transaction.
    pub async fn commit<T: Send + 'static>(
        &mut self,
        mut job: impl FnMut(&mut dyn Connection) -> Result<(T, Vec<Entry>)> + Send + 'static,
    ) -> Result<T> {
        self.doubt.clone().map_or(Ok(()), Err)?;
        let writer = self.writer.as_ref();
        let writer = writer.ok_or(StoreError::Unavailable("a dry run cannot write".into()))?;
        let (run, waiting, fence) = (self.run.clone(), self.waiting.clone(), self.fence.clone());
        let mut guess = self.head.clone();
        let (output, entries, head) = writer
            .write(move |connection| {
                fence.as_ref().map_or(Ok(()), |fence| fence(connection))?;
                let (output, entries) = job(connection)?;
                let all = Vec::from_iter(waiting.iter().chain(&entries));
                let head = append(connection, &run, guess.take(), &all)?;
                Ok((output, entries, head))
            })
            .await
            .inspect_err(|error| {
                self.doubt = matches!(error, StoreError::InDoubt(_)).then(|| error.clone())
            })?;
        self.waiting
            .iter()
            .filter_map(|entry| entry.data.as_ref())
            .for_each(|data| data.committed());
        (self.waiting, self.bytes, self.head) = (Arc::default(), 0, head);
        entries.iter().for_each(|entry| self.observe(entry));
        Ok(output)
    }

    fn observe(&mut self, entry: &Entry) {
        if let Some(observer) = &mut self.observer {
            observer(entry);
        }
    }
}

/// A wrong `guess` is refused, either at once or by running the whole job again without it.
fn append(
    connection: &mut dyn Connection,
    run: &str,
    guess: Option<Head>,
    entries: &[&Entry],
) -> Result<Option<Head>> {
    if entries.is_empty() {
        return Ok(guess);
    }
    match guess.map(|head| chain::append_after(connection, run, head, entries)) {
        None | Some(Err(StoreError::Refused(_))) => {
            let head = chain::head(connection, run)?;
            chain::append_after(connection, run, head, entries).map(Some)
        }
        appended => appended.transpose(),
    }
}
