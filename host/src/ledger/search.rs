//! Finding runs by their text, and reading a long one in pieces.

use std::collections::BTreeSet;

use proviso_store::{Arg, Connection, Result};

use super::Entry;

/// The runs from `oldest` to `newest` that have `text` in their id or in the body of an entry, in
/// upper or lower case.
pub(crate) fn containing(
    connection: &mut dyn Connection,
    oldest: &str,
    newest: &str,
    text: &str,
) -> Result<BTreeSet<String>> {
    let pattern = format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
    let rows = connection.own(
        "SELECT DISTINCT run FROM proviso_ledger
         WHERE run >= ?1 AND run <= ?2 AND lower(run || body) LIKE lower(?3) ESCAPE '!'",
        &[Arg::Text(oldest), Arg::Text(newest), Arg::Text(&pattern)],
    )?;
    Ok(rows.iter().map(|row| row.text(0)).collect())
}

/// An entry, and its place in its run's chain.
pub(crate) struct Link {
    pub seq: i64,
    pub hash: String,
    pub entry: Entry,
}

/// The first entry of a run after number `after`, with its data.
pub(crate) fn next(connection: &mut dyn Connection, run: &str, after: i64) -> Result<Option<Link>> {
    let rows = connection.own(
        "SELECT at, kind, subject, body, data, seq, hash FROM proviso_ledger
         WHERE run = ?1 AND seq > ?2 ORDER BY seq LIMIT 1",
        &[Arg::Text(run), Arg::Int(after)],
    )?;
    let Some(row) = rows.first() else { return Ok(None) };
    let entry = super::read::entry(connection, row, true)?;
    Ok(Some(Link { seq: row.int(5)?, hash: row.text(6), entry }))
}
