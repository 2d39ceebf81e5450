//! Conversations. A session is a list of runs, whose words are in the ledger.

use proviso_policy::value::{Value, sha256, to_json_text};
use proviso_store::{Arg, Connection, Result, damaged};
use serde::Serialize;

use super::events::{Ended, Started};
use crate::ledger::{self, Event};

const MAX_TURNS: usize = 1_000;

#[derive(Serialize)]
pub(super) struct Turn {
    input: String,
    /// None if the run did not end well.
    output: Option<String>,
}

/// The caller is part of the name, so one caller's id is no use to another.
pub(super) fn name(agent: &str, caller: &Value, id: &str) -> String {
    sha256(to_json_text(&(agent, caller.key(), id)))
}

/// The ids of its runs, oldest first. None if there are too many.
pub(super) fn runs(connection: &mut dyn Connection, session: &str) -> Result<Option<Vec<String>>> {
    if !connection.has_tables()? {
        return Ok(Some(Vec::new()));
    }
    let rows = connection.own(
        "SELECT run FROM proviso_sessions WHERE session = ?1 ORDER BY run LIMIT ?2",
        &[Arg::Text(session), Arg::Int(MAX_TURNS as i64 + 1)],
    )?;
    Ok((rows.len() <= MAX_TURNS).then(|| rows.iter().map(|row| row.text(0)).collect()))
}

/// None if they come to more than `bytes`.
pub(super) fn turns(
    connection: &mut dyn Connection,
    runs: &[String],
    mut bytes: usize,
) -> Result<Option<Vec<Turn>>> {
    let mut turns = Vec::new();
    for run in runs {
        let agent = Started::of(connection, run)?.and_then(|started| started.agent);
        let agent =
            agent.ok_or_else(|| damaged(format_args!("run {run} of a session is missing")))?;
        let ended = ledger::latest(connection, run, Ended::KIND, None)?;
        let output =
            ended.map_or(Ok(None), |entry| entry.event::<Ended>())?.and_then(|ended| ended.output);
        match bytes.checked_sub(agent.input.len() + output.as_ref().map_or(0, String::len)) {
            Some(left) => bytes = left,
            None => return Ok(None),
        }
        turns.push(Turn { input: agent.input, output });
    }
    Ok(Some(turns))
}

pub(super) fn add(connection: &mut dyn Connection, session: &str, run: &str) -> Result<()> {
    let insert = "INSERT INTO proviso_sessions (session, run) VALUES (?1, ?2)";
    connection.own(insert, &[Arg::Text(session), Arg::Text(run)]).map(drop)
}
