//! Listing runs.

use std::collections::BTreeMap;

use proviso_policy::{Outcome, Proposal};
use proviso_store::ledger::{self, Among, Operated, Page, RunRecord, Search, Status};
use proviso_store::{Result, Snapshot};
use serde::Serialize;

use crate::Run;
use crate::run::Listing;

/// One line of the log.
#[derive(Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub(crate) struct Summary {
    pub run: String,
    pub at: String,
    pub agent: String,
    pub status: Status,
    pub caller: serde_json::Value,
    /// How many proposals have each outcome.
    pub outcomes: BTreeMap<Outcome, usize>,
    /// What an operator did, if the run is the record of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operated>,
    #[serde(skip)]
    pub proposals: Vec<Proposal>,
}

impl Summary {
    /// None if there is no such run.
    fn load(db: &mut Snapshot<'_>, id: &str) -> Result<Option<Self>> {
        let mut record = RunRecord::load(db, id)?;
        let Some((at, started)) = record.started.take() else { return Ok(None) };
        let (operation, run) = (record.operation.take(), Run::recorded(id, record));
        let (agent, caller, outcomes) = (started.name, started.caller, run.outcomes());
        Ok(Some(Self {
            run: run.id,
            at,
            agent,
            status: run.status,
            caller,
            outcomes,
            operation,
            proposals: run.proposals,
        }))
    }
}

/// Newest first. With no `agent`, those of all agents.
pub(crate) fn list_runs(
    db: &mut Snapshot<'_>,
    agent: Option<&str>,
    listing: &Listing,
) -> Result<Page<Summary>> {
    let (filter, needle) = (&listing.filter, listing.needle());
    let is_wanted = |run: &Summary| {
        agent.is_none_or(|agent| agent == run.agent)
            && filter.admits_caller(&run.caller)
            && (!filter.operations || run.operation.is_some())
            && (filter.on_proposals() == 0
                || run.proposals.iter().any(|proposal| filter.admits(proposal)))
    };
    let search =
        Search { agent: agent.map(str::to_owned), among: Among::Runs, filter: filter.clone() };
    search.page(db, listing.cursor.as_deref(), listing.limit, |db, run| {
        let summary =
            if ledger::mentions(db, run, &needle)? { Summary::load(db, run)? } else { None };
        Ok(Vec::from_iter(summary.filter(is_wanted).map(|summary| (run.to_owned(), summary))))
    })
}
