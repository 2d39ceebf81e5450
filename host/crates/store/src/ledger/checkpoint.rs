//! Checkpoints chain the runs together, so that a run cannot go missing unnoticed.

use proviso_policy::value::to_json_text;

use super::digest;
use crate::connection::Arg;
use crate::{Result, Transaction};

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
