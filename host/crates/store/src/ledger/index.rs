//! Finding runs and proposals without reading their entries. Ids sort by time.

use proviso_policy::Outcome;
use proviso_policy::value::to_json_text;
use serde_json::Value as Json;

use super::line::fingerprint;
use super::{Entry, Event, blobs, run_of};
use crate::connection::Arg;
use crate::{Result, Snapshot, Transaction, sessions, tables};

/// No id sorts after it.
const LAST: &str = "zzzzzzzzzz";

/// What an entry adds to the indexes.
pub(super) enum Indexed {
    Nothing,
    Start {
        callers: Vec<i64>,
        session: Option<String>,
    },
    Proposal {
        id: String,
        action: String,
        outcome: Outcome,
    },
    /// It has the latest hash of this proposal's row in the outbox, or among the holds.
    State(String),
}

impl Indexed {
    pub fn of(entry: &Entry) -> Self {
        match (&entry.event, &entry.subject, &entry.state) {
            (Event::Start(started), ..) => Self::Start {
                callers: callers(&started.caller).collect(),
                session: started.session.clone(),
            },
            (Event::Proposal(proposal), ..) => Self::Proposal {
                id: proposal.id.clone(),
                action: proposal.action.clone(),
                outcome: proposal.outcome,
            },
            (_, Some(id), Some(_)) => Self::State(id.clone()),
            _ => Self::Nothing,
        }
    }

    pub fn write(&self, tx: &mut Transaction<'_>, run: &str, agent: &str, seq: i64) -> Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Start { callers, session } => {
                for caller in callers {
                    let insert = "INSERT INTO proviso_callers (run, caller) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
                    tx.insert(insert, &[Arg::Text(run), Arg::Int(*caller)])?;
                }
                session.iter().try_for_each(|session| sessions::join(tx, session, run))
            }
            Self::Proposal { id, action, outcome } => tx.insert(
                "INSERT INTO proviso_proposals (id, agent, action, outcome, seq, state_seq) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, seq = excluded.seq, state_seq = excluded.seq",
                &[Arg::Text(id), Arg::Text(agent), Arg::Text(action), Arg::Text(&outcome.to_string()), Arg::Int(seq), Arg::Int(seq)],
            ),
            Self::State(id) => {
                tx.own("UPDATE proviso_proposals SET state_seq = ?2 WHERE id = ?1", &[Arg::Text(id), Arg::Int(seq)]).map(drop)
            }
        }
    }
}

/// For an entry that was written in format 1, with its data as it is stored.
pub(crate) fn index_old(
    tx: &mut Transaction<'_>,
    run: &str,
    agent: &str,
    seq: i64,
    entry: &Entry,
) -> Result<()> {
    if let Some((hash, _)) =
        entry.data.as_deref().and_then(blobs::named).filter(|_| !entry.event.brings_policy())
    {
        blobs::note_use(tx, run, hash)?;
    }
    Indexed::of(entry).write(tx, run, agent, seq)
}

/// One number for each field that a caller has.
pub(super) fn callers(caller: &Json) -> impl Iterator<Item = i64> {
    let fields = caller.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|field| fingerprint(&to_json_text(&field)))
}

/// Up to `limit` run ids, newest first, that are older than `before`.
pub fn runs_before(db: &mut Snapshot<'_>, before: Option<&str>, limit: i64) -> Result<Vec<String>> {
    ids(db, "id FROM proviso_runs WHERE id < ?1 ORDER BY id", before, limit, &[])
}

/// As [`runs_before`], for one agent. With an `outcome`, only runs with a proposal that now has
/// it; `limit` then counts those proposals.
pub fn runs_of(
    db: &mut Snapshot<'_>,
    agent: &str,
    outcome: Option<Outcome>,
    before: Option<&str>,
    limit: i64,
) -> Result<Vec<String>> {
    let Some(outcome) = outcome else {
        return ids(
            db,
            "id FROM proviso_runs WHERE agent = ?3 AND id < ?1 ORDER BY id",
            before,
            limit,
            &[Arg::Text(agent)],
        );
    };
    let select =
        "id FROM proviso_proposals WHERE agent = ?3 AND outcome = ?4 AND id < ?1 ORDER BY id";
    ids(db, select, before, limit, &[Arg::Text(agent), Arg::Text(&outcome.to_string())])
}

/// As [`runs_before`], for callers with this field. The index has only a short hash of it, so
/// compare each run's own caller before acting on it.
pub fn runs_for(
    db: &mut Snapshot<'_>,
    field: &str,
    value: &Json,
    before: Option<&str>,
    limit: i64,
) -> Result<Vec<String>> {
    let caller = Arg::Int(fingerprint(&to_json_text(&(field, value))));
    ids(
        db,
        "run FROM proviso_callers WHERE caller = ?3 AND run < ?1 ORDER BY run",
        before,
        limit,
        &[caller],
    )
}

fn ids(
    db: &mut Snapshot<'_>,
    select: &str,
    before: Option<&str>,
    limit: i64,
    more: &[Arg<'_>],
) -> Result<Vec<String>> {
    if !tables::exist(db)? {
        return Ok(Vec::new());
    }
    let args = [&[Arg::Text(before.unwrap_or(LAST)), Arg::Int(limit)], more].concat();
    let rows = db.own(&format!("SELECT {select} DESC LIMIT ?2"), &args)?;
    let mut runs = Vec::from_iter(rows.iter().map(|row| run_of(row.text(0)).to_owned()));
    runs.dedup();
    Ok(runs)
}
