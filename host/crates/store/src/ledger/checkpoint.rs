//! Checkpoints chain the runs together, so that a run cannot go missing unnoticed.

use proviso_policy::value::to_json_text;
use serde::{Deserialize, Serialize};

use super::digest;
use super::remove::head_at_removal;
use crate::connection::Arg;
use crate::{Result, Transaction, damaged};

const MAX_RUNS: usize = 500;

/// A run as a checkpoint saw it: its id, its number of entries, and the hash of the last.
pub(super) type Seen<'a> = (&'a str, i64, &'a str);

/// Records the heads of some runs that have grown since their last checkpoint. True if there may be more.
pub(crate) fn checkpoint(tx: &mut Transaction<'_>) -> Result<bool> {
    let grown =
        "SELECT id, entries, head FROM proviso_runs WHERE checkpoint IS NULL ORDER BY id LIMIT ?1";
    let grown = tx.own(grown, &[Arg::Int(MAX_RUNS as i64)])?;
    if grown.is_empty() {
        return Ok(false);
    }
    let heads = grown.iter().map(|row| Ok((row.text(0), row.int(1)?, row.text(2))));
    let heads = heads.collect::<Result<Vec<Seen<'_>>>>()?;
    let last =
        tx.own("SELECT number, hash FROM proviso_checkpoints ORDER BY number DESC LIMIT 1", &[])?;
    let (number, previous) = match last.first() {
        Some(row) => (row.int(0)? + 1, row.text(1)),
        None => (1, ""),
    };
    let runs = to_json_text(&heads);
    tx.insert(
        "INSERT INTO proviso_checkpoints (number, runs, hash) VALUES (?1, ?2, ?3)",
        &[Arg::Int(number), Arg::Text(&runs), Arg::Text(&hash(previous, number, &runs))],
    )?;
    for (run, entries, head) in &heads {
        // Always an update, written so that many go in one statement. A run that has grown
        // meanwhile is left for the next checkpoint.
        tx.insert(
            "INSERT INTO proviso_runs (id, entries, head, checkpoint) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (id) DO UPDATE SET checkpoint = excluded.checkpoint WHERE proviso_runs.entries = excluded.entries",
            &[Arg::Text(run), Arg::Int(*entries), Arg::Text(head), Arg::Int(number)],
        )?;
    }
    Ok(heads.len() == MAX_RUNS)
}

pub(super) fn hash(previous: &str, number: i64, runs: &str) -> String {
    digest([previous, &number.to_string(), runs].map(Some))
}

/// Takes the place of the `runs` of the oldest checkpoint, once all before it have been folded away.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Folded {
    /// How many runs have gone without a trace.
    pub removed: u64,
}

impl Folded {
    pub fn read(runs: &str) -> Option<Self> {
        runs.starts_with('{').then(|| serde_json::from_str(runs).ok())?
    }
}

/// Folds the oldest checkpoints into one row, for as long as all their runs have been removed, and
/// deletes what stood for those runs. True if there may be more.
pub(crate) fn fold(tx: &mut Transaction<'_>) -> Result<bool> {
    const AT_ONCE: usize = 16;
    let oldest = "SELECT number, runs FROM proviso_checkpoints ORDER BY number LIMIT ?1";
    let (oldest, mut folded) = (tx.own(oldest, &[Arg::Int(AT_ONCE as i64)])?, Folded::default());
    for row in &oldest {
        if let Some(earlier) = Folded::read(row.text(1)) {
            folded = earlier;
            continue;
        }
        let (number, runs) = (
            Arg::Int(row.int(0)?),
            serde_json::from_str::<Vec<Seen<'_>>>(row.text(1)).map_err(damaged)?,
        );
        for (run, ..) in &runs {
            // One that was deleted or hidden by hand keeps its checkpoint, for `verify` to find.
            if head_at_removal(&mut tx.read(), run)?.is_none() {
                return Ok(false);
            }
        }
        for (run, ..) in &runs {
            let delete = "DELETE FROM proviso_runs WHERE id = ?1 AND checkpoint = ?2 RETURNING id";
            if !tx.own(delete, &[Arg::Text(run), number])?.is_empty() {
                tx.own("DELETE FROM proviso_ledger WHERE run = ?1", &[Arg::Text(run)])?;
                folded.removed += 1;
            }
        }
        tx.own("DELETE FROM proviso_checkpoints WHERE number < ?1", &[number])?;
        tx.own(
            "UPDATE proviso_checkpoints SET runs = ?2 WHERE number = ?1",
            &[number, Arg::Text(&to_json_text(&folded))],
        )?;
    }
    Ok(oldest.len() == AT_ONCE)
}
