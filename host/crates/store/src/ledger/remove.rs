//! Removing a whole run. One chained entry takes its place, so every earlier anchor still holds.

use proviso_policy::Outcome;

use super::{Entry, Event, Removed, RunRecord, append, blobs, chain, index};
use crate::connection::Arg;
use crate::{Result, Transaction, history};

/// False if there is no such run, or if it has not ended or has a proposal that still waits.
/// What stops a repeat stays: its shares of budgets, its keys, and how each proposal ended.
pub fn remove_run(tx: &mut Transaction<'_>, run: &str, by: &str) -> Result<bool> {
    let RunRecord { started, proposals, ended, .. } = RunRecord::load(&mut tx.read(), run)?;
    let waits = proposals
        .values()
        .any(|proposal| matches!(proposal.outcome, Outcome::Held | Outcome::Pending));
    let Some((_, started)) = started.filter(|_| ended.is_some() && !waits) else {
        return Ok(false);
    };
    for caller in index::callers(&started.caller) {
        tx.own(
            "DELETE FROM proviso_callers WHERE caller = ?1 AND run = ?2",
            &[Arg::Int(caller), Arg::Text(run)],
        )?;
    }
    tx.own("DELETE FROM proviso_sessions WHERE run = ?1", &[Arg::Text(run)])?;
    tx.own("DELETE FROM proviso_ledger WHERE run = ?1", &[Arg::Text(run)])?;
    history::forget(tx, started.session.as_deref().unwrap_or(run), run)?;
    blobs::forget(tx, run)?;
    let removed = Removed { head: chain::head(tx, run)?.hash, by: by.to_owned() };
    append(tx, run, &[Entry::new(Event::Removed(removed))]).map(|()| true)
}
