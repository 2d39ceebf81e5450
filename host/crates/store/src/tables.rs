//! Proviso's own tables, and their format. docs/ledger-format.md describes them.

use crate::error::{Result, StoreError, damaged};
use crate::turn::Format;
use crate::{Snapshot, Transaction};

pub(crate) const FORMAT: i64 = 2;

/// Where the ledger of format 1 is kept while it is migrated.
pub(crate) const OLD_LEDGER: &str = "proviso_ledger_1";

/// Format 1 has most of these too. A migration gives them their new columns, and adds the rest.
const TABLES: &[&str] = &[
    "TABLE proviso_meta (format BIGINT PRIMARY KEY)",
    "TABLE proviso_ledger (
        run TEXT NOT NULL, seq BIGINT NOT NULL, entries BIGINT NOT NULL, dictionary BIGINT NOT NULL,
        hash BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (run, seq)
    ) WITHOUT ROWID",
    "TABLE proviso_dictionaries (id BIGINT PRIMARY KEY, body BLOB NOT NULL)",
    "TABLE proviso_blobs (hash TEXT PRIMARY KEY, body TEXT NOT NULL, base TEXT NOT NULL DEFAULT '')",
    "INDEX proviso_blobs_by_base ON proviso_blobs (base) WHERE base <> ''",
    "TABLE proviso_uses (run TEXT NOT NULL, blob TEXT NOT NULL, PRIMARY KEY (run, blob)) WITHOUT ROWID",
    "INDEX proviso_uses_by_blob ON proviso_uses (blob)",
    "TABLE proviso_runs (
        id TEXT PRIMARY KEY, entries BIGINT NOT NULL, head TEXT NOT NULL, checkpoint BIGINT, agent TEXT
    ) WITHOUT ROWID",
    "INDEX proviso_runs_since_checkpoint ON proviso_runs (id) WHERE checkpoint IS NULL",
    "INDEX proviso_runs_by_agent ON proviso_runs (agent, id) WHERE agent IS NOT NULL",
    "TABLE proviso_callers (caller BIGINT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (caller, run)) WITHOUT ROWID",
    "TABLE proviso_args (arg BIGINT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (arg, run)) WITHOUT ROWID",
    "TABLE proviso_proposals (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, action TEXT NOT NULL, outcome TEXT NOT NULL,
        seq BIGINT NOT NULL, state_seq BIGINT NOT NULL
    ) WITHOUT ROWID",
    "INDEX proviso_proposals_by_action ON proviso_proposals (agent, action, id)",
    "INDEX proviso_proposals_by_outcome ON proviso_proposals (agent, outcome, id)",
    "TABLE proviso_checkpoints (number BIGINT PRIMARY KEY, runs TEXT NOT NULL, hash TEXT NOT NULL)",
    "TABLE proviso_budgets (key TEXT PRIMARY KEY, used TEXT NOT NULL, since BIGINT NOT NULL, longest BIGINT) WITHOUT ROWID",
    "TABLE proviso_spending (
        key TEXT NOT NULL, at BIGINT NOT NULL, proposal TEXT NOT NULL, amount TEXT NOT NULL,
        PRIMARY KEY (key, at, proposal)
    ) WITHOUT ROWID",
    "TABLE proviso_once (key TEXT PRIMARY KEY, proposal TEXT NOT NULL, caller TEXT NOT NULL) WITHOUT ROWID",
    "INDEX proviso_once_by_proposal ON proviso_once (proposal)",
    "TABLE proviso_holds (id TEXT PRIMARY KEY, agent TEXT NOT NULL, expires BIGINT NOT NULL, body TEXT NOT NULL)",
    "INDEX proviso_holds_by_expiry ON proviso_holds (expires)",
    "INDEX proviso_holds_by_agent ON proviso_holds (agent, id)",
    "TABLE proviso_outbox (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL, due BIGINT NOT NULL, body TEXT NOT NULL
    )",
    "INDEX proviso_outbox_by_agent ON proviso_outbox (agent, id)",
    "TABLE proviso_notices (id TEXT PRIMARY KEY, agent TEXT NOT NULL, due BIGINT NOT NULL, body TEXT NOT NULL)",
    "TABLE proviso_keys (
        agent TEXT NOT NULL, key TEXT NOT NULL, binding TEXT NOT NULL, run TEXT NOT NULL,
        holder TEXT NOT NULL, lease BIGINT NOT NULL, PRIMARY KEY (agent, key)
    ) WITHOUT ROWID",
    "TABLE proviso_sessions (session TEXT NOT NULL, run TEXT NOT NULL, turn TEXT, PRIMARY KEY (session, run)) WITHOUT ROWID",
    "INDEX proviso_sessions_by_run ON proviso_sessions (run)",
    "TABLE proviso_histories (
        scope TEXT PRIMARY KEY, commits BIGINT NOT NULL, terms TEXT NOT NULL, flags BIGINT NOT NULL
    ) WITHOUT ROWID",
    "TABLE proviso_calls (
        scope TEXT NOT NULL, list TEXT NOT NULL, place BIGINT NOT NULL, run TEXT NOT NULL, open TEXT NOT NULL,
        bytes BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (scope, list, place)
    )",
    "INDEX proviso_calls_by_run ON proviso_calls (run, list)",
    "TABLE proviso_marks (mark TEXT NOT NULL, place BIGINT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (mark, place)) WITHOUT ROWID",
    "INDEX proviso_marks_by_run ON proviso_marks (run)",
    "TABLE proviso_tokens (hash TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "TABLE proviso_sign_ins (hash TEXT PRIMARY KEY, expires BIGINT NOT NULL, body TEXT NOT NULL)",
    "TABLE proviso_agents (name TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "TABLE proviso_components (
        agent TEXT NOT NULL, hash TEXT NOT NULL, part BIGINT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (agent, hash, part)
    )",
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    TABLES.iter().filter_map(|definition| definition.strip_prefix("TABLE ")?.split(' ').next())
}

/// What stands in a table for the key of a budget or a run. Those outlive their runs, and may name a person.
pub(crate) fn hashed(key: &str) -> String {
    format!("{:.32}", proviso_policy::value::sha256(key))
}

/// Adds whichever are not there.
pub(crate) fn create(tx: &mut Transaction<'_>) -> Result<()> {
    for definition in TABLES {
        define(tx, &format!("CREATE {}", definition.replacen(' ', " IF NOT EXISTS ", 1)))?;
    }
    tx.own("DELETE FROM proviso_meta", &[])?;
    tx.own(&format!("INSERT INTO proviso_meta VALUES ({FORMAT})"), &[])?;
    tx.connection.turn().format = None;
    Ok(())
}

/// Runs a definition that is written for SQLite.
pub(crate) fn define(tx: &mut Transaction<'_>, sql: &str) -> Result<()> {
    let for_postgres = || {
        sql.replace(" WITHOUT ROWID", "")
            .replace(" TEXT", " TEXT COLLATE \"C\"")
            .replace(" BLOB", " BYTEA")
    };
    let sql = if tx.connection.is_postgres() { for_postgres() } else { sql.to_owned() };
    tx.own(&sql, &[]).map(drop)
}

pub(crate) fn format(db: &mut Snapshot<'_>) -> Result<Format> {
    if let Some(format) = db.0.turn().format {
        return Ok(format);
    } else if !db.0.has_table("proviso_meta")? {
        return Ok(Format::Absent);
    }
    let meta = db.own("SELECT format FROM proviso_meta", &[])?;
    let format = match meta.first().ok_or_else(|| damaged("proviso_meta is empty"))?.int(0)? {
        1 => Format::One,
        FORMAT if db.0.has_table(OLD_LEDGER)? => Format::Migrating,
        FORMAT => Format::Current,
        format => {
            return Err(StoreError::Unavailable(format!(
                "Proviso's tables are in format {format}, and this version reads up to {FORMAT}: upgrade Proviso"
            )));
        }
    };
    db.0.turn().format = Some(format);
    Ok(format)
}

/// Whether there are tables to read. There are none until something has been written.
pub(crate) fn exist(db: &mut Snapshot<'_>) -> Result<bool> {
    match format(db)? {
        Format::Migrating => Err(StoreError::Unavailable(format!(
            "Proviso's tables are partly migrated to format {FORMAT}: any command that writes will finish that, as `proviso holds` does"
        ))),
        format => Ok(format != Format::Absent),
    }
}

/// Whether there are tables, with all that format 1 lacks.
pub(crate) fn are_current(db: &mut Snapshot<'_>) -> Result<bool> {
    Ok(exist(db)? && format(db)? == Format::Current)
}
