//! A run's entries on their way to the ledger. Reads and log lines wait for the run's next commit.

use std::sync::Arc;

use super::{Entry, append};
use crate::store::{Connection, Result, Writer};
use crate::value::Text;

/// Sees each entry of a run as it happens.
pub(crate) type Observer = Box<dyn FnMut(&Entry) + Send + Sync>;

pub(crate) struct Journal {
    run: Text,
    waiting: Arc<Vec<Entry>>,
    bytes: usize,
    observer: Option<Observer>,
}

impl Journal {
    const MAX_WAITING_BYTES: usize = 1 << 20;

    pub fn new(run: Text, observer: Option<Observer>) -> Self {
        Self { run, waiting: Arc::default(), bytes: 0, observer }
    }

    pub fn push(&mut self, entry: Entry) {
        self.observe(&entry);
        self.bytes += entry.body.len() + entry.data.as_ref().map_or(0, |data| data.text.len());
        Arc::make_mut(&mut self.waiting).push(entry);
    }

    pub fn is_full(&self) -> bool {
        self.bytes > Self::MAX_WAITING_BYTES
    }

    pub async fn flush(&mut self, writer: &Writer) -> Result<()> {
        self.commit(writer, |_| Ok(((), Vec::new()))).await
    }

    /// Runs `job`, and appends the waiting entries and the job's own, all in one transaction.
    pub async fn commit<T: Send + 'static>(
        &mut self,
        writer: &Writer,
        mut job: impl FnMut(&mut dyn Connection) -> Result<(T, Vec<Entry>)> + Send + 'static,
    ) -> Result<T> {
        let (run, waiting) = (self.run.clone(), self.waiting.clone());
        let (output, entries) = writer
            .write(move |connection| {
                let (output, entries) = job(connection)?;
                append(connection, &run, waiting.iter().chain(&entries))?;
                Ok((output, entries))
            })
            .await?;
        (self.waiting, self.bytes) = (Arc::default(), 0);
        entries.iter().for_each(|entry| self.observe(entry));
        Ok(output)
    }

    fn observe(&mut self, entry: &Entry) {
        if let Some(observer) = &mut self.observer {
            observer(entry);
        }
    }
}
