//! Finding runs and proposals without reading their entries. Ids sort by time.

use proviso_policy::Outcome;
use proviso_policy::value::{Decimal, to_json_text};
use serde_json::Value as Json;

use super::ids::{LAST, first_at};
use super::line::fingerprint;
use super::{Entry, Event, blobs};
use crate::connection::Arg;
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, sessions, tables};
use jiff::Timestamp;

/// Of one proposal.
const MAX_ARGS: usize = 32;
const MAX_ARG_BYTES: usize = 128;

/// Stands among the args for a run that is an operation.
pub(super) const OPERATION: i64 = 0;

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
        args: Vec<i64>,
    },
    Operation,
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
                args: args(&proposal.args).collect(),
            },
            (Event::Operation(_), ..) => Self::Operation,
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
            Self::Operation => add_arg(tx, run, OPERATION),
            Self::Proposal { id, action, outcome, args } => {
                args.iter().try_for_each(|arg| add_arg(tx, run, *arg))?;
                tx.insert(
                "INSERT INTO proviso_proposals (id, agent, action, outcome, seq, state_seq) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, seq = excluded.seq, state_seq = excluded.seq",
                &[Arg::Text(id), Arg::Text(agent), Arg::Text(action), Arg::Text(&outcome.to_string()), Arg::Int(seq), Arg::Int(seq)],
                )
            }
            Self::State(id) => tx
                .own(
                    "UPDATE proviso_proposals SET state_seq = ?2 WHERE id = ?1",
                    &[Arg::Text(id), Arg::Int(seq)],
                )
                .map(drop),
        }
    }
}

fn add_arg(tx: &mut Transaction<'_>, run: &str, arg: i64) -> Result<()> {
    tx.insert(
        "INSERT INTO proviso_args (run, arg) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
        &[Arg::Text(run), Arg::Int(arg)],
    )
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
    fields.map(|(name, value)| term(name, &text_of(value)))
}

/// One number for each value that a proposal can be found by.
pub(super) fn args(args: &Json) -> impl Iterator<Item = i64> {
    arg_values(args).map(|(name, text)| term(name, &text))
}

/// Each short arg that is a string, a number or a bool, and each such item of a list.
pub(super) fn arg_values(args: &Json) -> impl Iterator<Item = (&str, String)> {
    let fields = args.as_object().into_iter().flatten();
    let values = fields.flat_map(|(name, value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().map(move |item| (name.as_str(), item))
    });
    let scalars = values.filter(|(_, value)| match value {
        Json::String(text) => text.len() <= MAX_ARG_BYTES,
        other => other.is_number() || other.is_boolean(),
    });
    scalars.take(MAX_ARGS).map(|(name, value)| (name, arg_text(&text_of(value))))
}

/// `50` finds `50.00`.
pub(super) fn arg_text(text: &str) -> String {
    let number = text.parse::<Decimal>().ok().filter(|_| text.contains('.'));
    number.map_or_else(|| text.to_owned(), |number| number.normalized().to_string())
}

/// As it is typed on a command line.
pub(super) fn text_of(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn term(name: &str, text: &str) -> i64 {
    fingerprint(&to_json_text(&(name, text)))
}

/// Up to `limit` run ids, newest first, that are older than `before`. Removed runs are left out.
pub fn runs_before(db: &mut Snapshot<'_>, before: Option<&str>, limit: i64) -> Result<Vec<String>> {
    if !tables::exist(db)? {
        return Ok(Vec::new());
    }
    let select = format!(
        "SELECT id FROM proviso_runs WHERE {} AND id < ?1 ORDER BY id DESC LIMIT ?2",
        is_present(db)?
    );
    let rows = db.own(&select, &[Arg::Text(before.unwrap_or(LAST)), Arg::Int(limit)])?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}

/// The newest run that is not an operator's record.
pub(super) fn last_run(db: &mut Snapshot<'_>) -> Result<Option<String>> {
    if !tables::are_current(db)? {
        return Ok(runs_before(db, None, 1)?.pop());
    }
    let select = "SELECT id FROM proviso_runs WHERE agent <> ''
        AND NOT EXISTS (SELECT 1 FROM proviso_args WHERE arg = ?1 AND run = id) ORDER BY id DESC LIMIT 1";
    Ok(db.own(select, &[Arg::Int(OPERATION)])?.pop().map(|row| row.text(0).to_owned()))
}

/// If this agent has no run, the agent of the newest one.
pub fn other_agent(db: &mut Snapshot<'_>, agent: &str) -> Result<Option<String>> {
    if !tables::are_current(db)? {
        return Ok(None);
    }
    let select = "SELECT agent FROM proviso_runs WHERE agent <> ''
        AND NOT EXISTS (SELECT 1 FROM proviso_runs WHERE agent = ?1) ORDER BY id DESC LIMIT 1";
    Ok(db.own(select, &[Arg::Text(agent)])?.pop().map(|row| row.text(0).to_owned()))
}

/// The test of a row of `proviso_runs` that its run has not been removed.
pub(super) fn is_present(db: &mut Snapshot<'_>) -> Result<&'static str> {
    Ok(if tables::format(db)? == Format::One { "1 = 1" } else { "agent <> ''" })
}

/// How many proposals now have this outcome, of an agent's runs that started between two times.
pub fn outcomes_between(
    db: &mut Snapshot<'_>,
    agent: &str,
    outcome: Outcome,
    from: Timestamp,
    to: Timestamp,
) -> Result<i64> {
    let count = "SELECT count(*) FROM proviso_proposals WHERE agent = ?1 AND outcome = ?2 AND id >= ?3 AND id < ?4";
    let args = [agent, &outcome.to_string(), &first_at(from), &first_at(to)];
    db.own(count, &args.map(Arg::Text))?.first().map_or(Ok(0), |row| row.int(0))
}
