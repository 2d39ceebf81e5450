//! A run as its ledger entries tell it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use proviso_store::{Connection, Result};
use serde::Serialize;

use super::events::{Ended, Started};
use super::{Run, Status};
use crate::gate::{Outcome, Proposal};
use crate::ledger::{self, Entry, Event};

#[derive(Default)]
pub(crate) struct Story {
    /// With the time of its entry.
    pub started: Option<(String, Started)>,
    /// Each proposal's latest entry, by its id.
    pub proposals: IndexMap<String, Proposal>,
    pub ended: Option<Ended>,
}

/// One line of the log.
#[derive(Serialize)]
pub(crate) struct Summary {
    pub run: String,
    pub at: String,
    pub agent: String,
    pub status: Status,
    pub caller: serde_json::Value,
    pub outcomes: BTreeMap<Outcome, usize>,
}

impl Story {
    pub fn load(connection: &mut dyn Connection, run: &str) -> Result<Self> {
        let mut story = Self::default();
        ledger::entries(connection, run, false, |entry| story.add(&entry)).map(|()| story)
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        if let Some(started) = entry.event()? {
            self.started.get_or_insert((entry.at.clone(), started));
        } else if let Some(proposal) = entry.event::<Proposal>()? {
            self.proposals.insert(proposal.id.clone(), proposal);
        } else if let Some(ended) = entry.event()? {
            self.ended = Some(ended);
        }
        Ok(())
    }

    /// With each proposal as it stands now.
    pub fn into_run(self, id: &str) -> Run {
        let ended = self.ended.unwrap_or_else(|| {
            let why = "the run has no end in the ledger: it was cut off, or is still going";
            Ended::failure(Status::Interrupted, why.to_owned())
        });
        Run::new(id, ended, self.proposals.into_values().collect())
    }

    pub fn into_summary(mut self, id: &str) -> Summary {
        let started = self.started.take().map(|(at, started)| (at, started.name, started.caller));
        let ((at, agent, caller), run) = (started.unwrap_or_default(), self.into_run(id));
        Summary { outcomes: run.outcomes(), run: run.id, at, agent, status: run.status, caller }
    }
}

impl Started {
    pub fn of(connection: &mut dyn Connection, run: &str) -> Result<Option<Self>> {
        ledger::latest(connection, run, Self::KIND, None)?.map_or(Ok(None), |entry| entry.event())
    }
}
