//! How each proposal stands, and whether its working state is what the ledger says.

use std::sync::Arc;

use proviso_policy::{Outcome, Proposal};

use crate::connection::{Arg, Row};
use crate::ledger::{self, Event, RunRecord, run_of};
use crate::turn::Format;
use crate::{Result, Snapshot, damaged, tables};

/// A row among the holds or in the outbox.
pub(crate) struct Open {
    pub id: String,
    /// None if the row is unreadable.
    pub proposal: Option<Proposal>,
    pub digest: String,
}

/// None if there is no such proposal, or its run has been removed.
pub fn latest(db: &mut Snapshot<'_>, id: &str) -> Result<Option<Proposal>> {
    if tables::format(db)? != Format::Current {
        return Ok(RunRecord::load(db, run_of(id))?.proposals.swap_remove(id));
    }
    let Some(row) = row(db, id)? else { return Ok(None) };
    let entry =
        ledger::line_at(db, run_of(id), row.int(1)?)?.map(|line| line.parse()).transpose()?;
    match entry.map(|entry| entry.event) {
        Some(Event::Proposal(proposal)) if proposal.id == id => {
            Ok(Some(Arc::unwrap_or_clone(proposal)))
        }
        Some(_) => Err(damaged(format_args!("proposal {id} is not where its index says"))),
        None => Ok(None),
    }
}

pub(super) fn is_of(db: &mut Snapshot<'_>, id: &str, agent: &str) -> Result<bool> {
    if tables::format(db)? != Format::Current {
        return Ok(ledger::started(db, run_of(id))?.is_some_and(|started| started.name == agent));
    }
    Ok(row(db, id)?.is_some_and(|row| row.text(3) == agent))
}

/// This outlives the removal of its run.
pub(crate) fn outcome(db: &mut Snapshot<'_>, id: &str) -> Result<Outcome> {
    let row = if tables::format(db)? == Format::Current { row(db, id)? } else { None };
    let row = row.ok_or_else(|| damaged(format_args!("proposal {id} is not in the ledger")))?;
    serde_json::from_value(row.text(0).into()).map_err(damaged)
}

/// Refuses a hold or a row of the outbox unless the latest entry about it has its hash.
pub(super) fn vouch(db: &mut Snapshot<'_>, id: &str, digest: &str) -> Result<()> {
    match is_vouched_for(db, id, digest)? {
        true => Ok(()),
        false => Err(damaged(format_args!(
            "the row of {id} is not what the ledger recorded, so it is not acted on"
        ))),
    }
}

pub(super) fn is_vouched_for(db: &mut Snapshot<'_>, id: &str, digest: &str) -> Result<bool> {
    let Some(row) = row(db, id)? else { return Ok(false) };
    Ok(ledger::state_at(db, run_of(id), row.int(2)?)?.is_some_and(|recorded| recorded == digest))
}

fn row(db: &mut Snapshot<'_>, id: &str) -> Result<Option<Row>> {
    Ok(db
        .own(
            "SELECT outcome, seq, state_seq, agent FROM proviso_proposals WHERE id = ?1",
            &[Arg::Text(id)],
        )?
        .pop())
}
