//! Removing a whole run. One chained entry takes its place, so every earlier anchor still holds.

use jiff::Timestamp;
use proviso_policy::Outcome;

use super::rows::Commit;
use super::{Entry, Event, Head, Line, Removed, RunRecord, append, blobs, chain, index, past};
use crate::connection::Arg;
use crate::{Result, Snapshot, Transaction, history, keys, notices};

/// Whether a run can be removed.
pub enum Removal {
    Possible(Box<RunRecord>),
    /// With why.
    NotYet(&'static str),
    /// There is no such run, or it has been removed.
    Absent,
}

/// A run with no end is taken to be cut off if it has had no entry since `quiet`.
pub fn removal(db: &mut Snapshot<'_>, run: &str, quiet: Timestamp) -> Result<Removal> {
    let record = RunRecord::load(db, run)?;
    let has = |outcome| record.proposals.values().any(|proposal| proposal.outcome == outcome);
    Ok(if record.started.is_none() {
        Removal::Absent
    } else if has(Outcome::Held) {
        Removal::NotYet("it has an open hold")
    } else if has(Outcome::Pending) {
        Removal::NotYet("it has an open request")
    } else if record.ended.is_none() && record.last_at.parse().is_ok_and(|at: Timestamp| at > quiet)
    {
        Removal::NotYet("it may still be running")
    } else {
        Removal::Possible(Box::new(record))
    })
}

/// Removes it if that is [possible](removal). What stops a repeat stays: its shares of budgets, its
/// keys, and how each proposal that has a `once_per` key ended.
pub fn remove_run(
    tx: &mut Transaction<'_>,
    run: &str,
    quiet: Timestamp,
    by: &str,
) -> Result<Removal> {
    let found = removal(&mut tx.read(), run, quiet)?;
    let Removal::Possible(record) = &found else { return Ok(found) };
    let Some((_, started)) = &record.started else { return Ok(found) };
    let (id, end) = (Arg::Text(run), past(run));
    for caller in index::callers(&started.caller) {
        tx.own(
            "DELETE FROM proviso_callers WHERE caller = ?1 AND run = ?2",
            &[Arg::Int(caller), id],
        )?;
    }
    let args = record.proposals.values().flat_map(|proposal| index::args(&proposal.args));
    for arg in args.chain(record.operation.as_ref().map(|_| index::OPERATION)) {
        tx.own("DELETE FROM proviso_args WHERE arg = ?1 AND run = ?2", &[Arg::Int(arg), id])?;
    }
    for statement in [
        "DELETE FROM proviso_proposals WHERE id > ?1 AND id < ?2 AND NOT EXISTS (SELECT 1 FROM proviso_once WHERE proposal = id)",
        "UPDATE proviso_proposals SET agent = '' WHERE id > ?1 AND id < ?2",
    ] {
        tx.own(statement, &[id, Arg::Text(&end)])?;
    }
    tx.own("DELETE FROM proviso_sessions WHERE run = ?1", &[id])?;
    tx.own("DELETE FROM proviso_ledger WHERE run = ?1", &[id])?;
    started.key.iter().try_for_each(|key| keys::close_for_good(tx, &started.name, key, run))?;
    history::forget(tx, started.session.as_deref().unwrap_or(run), run)?;
    notices::forget(tx, run)?;
    blobs::forget(tx, run)?;
    let removed = Removed { head: chain::head(tx, run)?.hash, by: by.to_owned() };
    append(tx, run, &[Entry::new(Event::Removed(removed))])?;
    tx.own("UPDATE proviso_runs SET agent = '' WHERE id = ?1", &[id])?;
    Ok(found)
}

/// None unless the run's entries say that it was removed.
pub(super) fn head_at_removal(db: &mut Snapshot<'_>, run: &str) -> Result<Option<Head>> {
    let mut last = None;
    Commit::each(db, run, i64::MIN, |db, first| {
        last = head_before(&first, &first.lines(db)?);
        Ok(false)
    })?;
    Ok(last)
}

/// Where the run ended, if this row says that it was removed.
pub(super) fn head_before(commit: &Commit, lines: &[Line]) -> Option<Head> {
    let first = lines.first().filter(|_| commit.seq > 1)?.parse().ok()?;
    let Event::Removed(removed) = first.event else { return None };
    Some(Head { entries: commit.seq - 1, hash: removed.head })
}
