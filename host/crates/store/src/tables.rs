//! Proviso's own tables, and their format version.

use super::{Arg, Connection, Result, StoreError};

/// The statements that bring the tables from each format to the next. Once released, a step
/// never changes: a change is a new step.
const MIGRATIONS: &[&[&str]] = &[&[
    "CREATE TABLE proviso_meta (format BIGINT NOT NULL)",
    "INSERT INTO proviso_meta VALUES (0)",
    "CREATE TABLE proviso_ledger (
        run TEXT NOT NULL, seq BIGINT NOT NULL, at TEXT NOT NULL, kind TEXT NOT NULL, subject TEXT,
        body TEXT NOT NULL, data TEXT, hash TEXT NOT NULL, PRIMARY KEY (run, seq)
    )",
    "CREATE TABLE proviso_runs (
        id TEXT PRIMARY KEY, entries BIGINT NOT NULL, head TEXT NOT NULL, checkpoint BIGINT
    ) WITHOUT ROWID",
    "CREATE INDEX proviso_runs_since_checkpoint ON proviso_runs (id) WHERE checkpoint IS NULL",
    "CREATE TABLE proviso_checkpoints (number BIGINT PRIMARY KEY, runs TEXT NOT NULL, hash TEXT NOT NULL)",
    "CREATE TABLE proviso_blobs (hash TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE proviso_budgets (key TEXT PRIMARY KEY, used TEXT NOT NULL, since BIGINT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE proviso_spending (
        key TEXT NOT NULL, at BIGINT NOT NULL, proposal TEXT NOT NULL, amount TEXT NOT NULL,
        PRIMARY KEY (key, at, proposal)
    ) WITHOUT ROWID",
    "CREATE TABLE proviso_once (key TEXT PRIMARY KEY, proposal TEXT NOT NULL, caller TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE proviso_holds (id TEXT PRIMARY KEY, agent TEXT NOT NULL, expires BIGINT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX proviso_holds_by_expiry ON proviso_holds (expires)",
    "CREATE TABLE proviso_outbox (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL, due BIGINT NOT NULL, body TEXT NOT NULL
    )",
    "CREATE TABLE proviso_keys (
        agent TEXT NOT NULL, key TEXT NOT NULL, binding TEXT NOT NULL, run TEXT NOT NULL,
        holder TEXT NOT NULL, lease BIGINT NOT NULL, PRIMARY KEY (agent, key)
    ) WITHOUT ROWID",
    "CREATE TABLE proviso_sessions (session TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (session, run)) WITHOUT ROWID",
    "CREATE TABLE proviso_tokens (hash TEXT PRIMARY KEY, body TEXT NOT NULL)",
]];

pub(super) const FORMAT: i64 = MIGRATIONS.len() as i64;

/// The format of the tables in the database, or 0 if there are none.
pub(super) fn format(connection: &mut dyn Connection) -> Result<i64> {
    if !connection.has_tables()? {
        return Ok(0);
    }
    match connection
        .own("SELECT format FROM proviso_meta", &[])?
        .first()
        .map(|row| row.int(0))
        .transpose()?
    {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(format) => Err(StoreError::Unavailable(format!(
            "Proviso's tables are in format {format}, and this version reads up to {FORMAT}: upgrade Proviso"
        ))),
        None => Err(super::damaged("proviso_meta is empty")),
    }
}

/// Runs in a write transaction, so of several processes that start together only one does it.
pub(super) fn migrate(connection: &mut dyn Connection) -> Result<()> {
    let done = format(connection)?;
    for (step, _) in MIGRATIONS.iter().zip(1..).filter(|(_, format)| *format > done) {
        step.iter().try_for_each(|sql| connection.own(sql, &[]).map(drop))?;
    }
    connection.own("UPDATE proviso_meta SET format = ?1", &[Arg::Int(FORMAT)]).map(drop)
}
