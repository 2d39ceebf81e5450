//! Conversations. A session is a list of runs, each with what was said in it.

use proviso_policy::value::{Value, sha256, to_json_text};
use serde::{Deserialize, Serialize};

use crate::connection::Arg;
use crate::ledger::RunRecord;
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, damaged, tables};

pub const MAX_TURNS: usize = 1_000;

#[derive(Serialize)]
pub struct Turn<'a> {
    pub input: &'a str,
    /// None if the run did not end well.
    pub output: Option<&'a str>,
}

/// The turns of a session, oldest first.
#[derive(Clone, Default)]
pub struct History {
    pub runs: Vec<String>,
    /// Each [`Turn`] as JSON, with commas between.
    turns: String,
}

impl History {
    /// As the ledger has these runs.
    pub fn of_runs(db: &mut Snapshot<'_>, runs: &[String]) -> Result<Self> {
        let mut history = Self::default();
        for run in runs {
            history.push(run, &recorded_turn(db, run)?);
        }
        Ok(history)
    }

    /// The list that a guest is given.
    pub fn json(&self) -> String {
        format!("[{}]", self.turns)
    }

    /// Whether over `bytes` were said. As JSON the words take more, so they are seldom read.
    pub fn is_over(&self, bytes: usize) -> Result<bool> {
        #[derive(Deserialize)]
        struct Said {
            input: String,
            output: Option<String>,
        }
        if self.turns.len() <= bytes {
            return Ok(false);
        }
        let turns: Vec<Said> = serde_json::from_str(&self.json()).map_err(damaged)?;
        let words = turns.iter().flat_map(|turn| turn.output.iter().chain([&turn.input]));
        Ok(words.map(String::len).sum::<usize>() > bytes)
    }

    fn push(&mut self, run: &str, turn: &str) {
        self.turns.extend([if self.runs.is_empty() { "" } else { "," }, turn]);
        self.runs.push(run.to_owned());
    }
}

/// The caller is part of the name, so one caller's id is no use to another.
pub fn name(agent: &str, caller: &Value, id: &str) -> String {
    sha256(to_json_text(&(agent, caller.key(), id)))
}

/// None if it has over [`MAX_TURNS`], or if over `bytes` were said.
pub fn history(db: &mut Snapshot<'_>, session: &str, bytes: usize) -> Result<Option<History>> {
    let mut history = History::default();
    if !tables::exist(db)? {
        return Ok(Some(history));
    }
    let select = match tables::format(db)? {
        Format::One => "SELECT run FROM proviso_sessions WHERE session = ?1 ORDER BY run LIMIT ?2",
        _ => "SELECT run, turn FROM proviso_sessions WHERE session = ?1 ORDER BY run LIMIT ?2",
    };
    for row in db.own(select, &[Arg::Text(session), Arg::Int(MAX_TURNS as i64 + 1)])? {
        match row.optional(1) {
            Some(turn) => history.push(row.text(0), turn),
            // Format 1 kept the words in the ledger alone.
            None => history.push(row.text(0), &recorded_turn(db, row.text(0))?),
        }
    }
    let is_too_long = history.runs.len() > MAX_TURNS || history.is_over(bytes)?;
    Ok((!is_too_long).then_some(history))
}

pub fn add(tx: &mut Transaction<'_>, session: &str, run: &str, turn: &Turn<'_>) -> Result<()> {
    let insert = "INSERT INTO proviso_sessions (run, session, turn) VALUES (?1, ?2, ?3)";
    tx.insert(insert, &[run, session, &to_json_text(turn)].map(Arg::Text))
}

fn recorded_turn(db: &mut Snapshot<'_>, run: &str) -> Result<String> {
    let RunRecord { started, ended, .. } = RunRecord::load(db, run)?;
    let agent = started.and_then(|(_, started)| started.agent);
    let agent = agent.ok_or_else(|| damaged(format_args!("run {run} of a session is missing")))?;
    let output = ended.and_then(|ended| ended.output);
    Ok(to_json_text(&Turn { input: &agent.input, output: output.as_deref() }))
}
