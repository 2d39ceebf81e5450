//! Checkpoints chain the runs together, so that a run cannot go missing unnoticed.

use proviso_policy::value::to_json_text;
use proviso_store::{Arg, Connection, Result};

use super::digest;

/// A run as a checkpoint saw it: its id, its number of entries, and the hash of the last.
pub(super) type Head = (String, i64, String);

/// Records the heads of the runs that have grown since the last checkpoint.
pub(crate) fn checkpoint(connection: &mut dyn Connection) -> Result<()> {
    loop {
        let grown = connection.own("SELECT id, entries, head FROM proviso_runs WHERE checkpoint IS NULL ORDER BY id LIMIT 500", &[])?;
        if grown.is_empty() {
            return Ok(());
        }
        let heads = grown
            .iter()
            .map(|row| Ok((row.text(0), row.int(1)?, row.text(2))))
            .collect::<Result<Vec<Head>>>()?;
        let last = connection.own(
            "SELECT number, hash FROM proviso_checkpoints ORDER BY number DESC LIMIT 1",
            &[],
        )?;
        let (number, previous) = match last.first() {
            Some(row) => (row.int(0)? + 1, row.text(1)),
            None => (1, String::new()),
        };
        let runs = to_json_text(&heads);
        connection.own(
            "INSERT INTO proviso_checkpoints (number, runs, hash) VALUES (?1, ?2, ?3)",
            &[Arg::Int(number), Arg::Text(&runs), Arg::Text(&hash(&previous, number, &runs))],
        )?;
        for (run, entries, _) in &heads {
            // One that has grown meanwhile is left for the next checkpoint.
            connection.own(
                "UPDATE proviso_runs SET checkpoint = ?1 WHERE id = ?2 AND entries = ?3",
                &[Arg::Int(number), Arg::Text(run), Arg::Int(*entries)],
            )?;
        }
        if heads.len() < 500 {
            return Ok(());
        }
    }
}

pub(super) fn hash(previous: &str, number: i64, runs: &str) -> String {
    digest([previous, &number.to_string(), runs].map(Some))
}
