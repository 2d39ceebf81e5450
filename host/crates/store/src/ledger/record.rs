//! A run as its entries tell it.

use std::sync::Arc;

use indexmap::IndexMap;
use proviso_policy::Proposal;

use super::{Ended, Event, Operated, Started, lines};
use crate::{Result, Snapshot};

#[derive(Default)]
pub struct RunRecord {
    /// With the time of its entry.
    pub started: Option<(String, Started)>,
    /// Each proposal's latest entry, by its id.
    pub proposals: IndexMap<String, Proposal>,
    pub ended: Option<Ended>,
    pub operation: Option<Operated>,
    pub entries: usize,
    /// The time of the latest.
    pub last_at: String,
}

impl RunRecord {
    pub fn load(db: &mut Snapshot<'_>, run: &str) -> Result<Self> {
        Self::as_of(db, run, usize::MAX)
    }

    /// As its first so many entries tell it.
    pub fn as_of(db: &mut Snapshot<'_>, run: &str, entries: usize) -> Result<Self> {
        let mut record = Self::default();
        lines(db, run, false, |line| {
            if record.entries < entries {
                record.add(&line.at, line.parse()?.event);
            }
            Ok(())
        })?;
        Ok(record)
    }

    pub fn add(&mut self, at: &str, event: Event) {
        self.entries += 1;
        at.clone_into(&mut self.last_at);
        match event {
            Event::Start(started) if self.started.is_none() => {
                self.started = Some((at.to_owned(), started))
            }
            Event::Proposal(proposal) => {
                drop(self.proposals.insert(proposal.id.clone(), Arc::unwrap_or_clone(proposal)))
            }
            Event::Operation(operated) => self.operation = Some(operated),
            Event::End(ended) => self.ended = Some(ended),
            _ => {}
        }
    }
}
