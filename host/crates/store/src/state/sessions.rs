//! Conversations. A session is a list of runs, each with what was said and proposed in it.
//!
//! A run has its row from its first commit on, so one that paid and was then cut off is a turn too.
//! The row gets the turn's text once that can no longer change. Until then the ledger is read.

use std::collections::BTreeMap;

use proviso_policy::value::{Value, sha256, to_json_text};
use proviso_policy::{First, Outcome, Party, Proposal, Stage};
use serde::{Deserialize, Serialize};

use crate::connection::Arg;
use crate::ledger::{AgentStarted, RunRecord};
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, damaged, tables};

pub const MAX_TURNS: usize = 1_000;

/// With its proposals, a history may be this many times as large as its words may.
const ROOM_FOR_PROPOSALS: usize = 16;

/// The fields are in order, and have to stay so: a replay gives the guest these same bytes.
#[derive(Serialize)]
pub struct Turn<'a> {
    input: &'a str,
    /// None if the run did not end well.
    output: Option<&'a str>,
    /// None as format 1 gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    proposals: Option<Vec<Proposed<'a>>>,
}

/// A proposal without its checks, whose figures the agent may not see.
#[derive(Serialize)]
struct Proposed<'a> {
    id: &'a str,
    action: &'a str,
    args: &'a serde_json::Value,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaits: Option<Party>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<&'a First>,
}

impl<'a> Turn<'a> {
    pub fn new(
        input: &'a str,
        output: Option<&'a str>,
        proposals: impl IntoIterator<Item = &'a Proposal>,
    ) -> Self {
        let proposals = proposals.into_iter().map(|proposal| Proposed {
            id: &proposal.id,
            action: &proposal.action,
            args: &proposal.args,
            outcome: proposal.outcome,
            awaits: proposal.awaits,
            stage: proposal.stage,
            reason: proposal.reason.as_deref(),
            result: proposal.result.as_ref().filter(|result| !result.is_null()),
            first: proposal.first.as_ref(),
        });
        Self { input, output, proposals: Some(proposals.collect()) }
    }

    fn recorded(run: &str, record: &'a RunRecord) -> Result<Self> {
        let agent = record.started.as_ref().and_then(|(_, started)| started.agent.as_ref());
        let agent = agent.ok_or_else(|| {
            crate::StoreError::Unavailable(format!(
                "run {run}, an earlier turn of the session, is no longer in the ledger"
            ))
        })?;
        let output = record.ended.as_ref().and_then(|ended| ended.output.as_deref());
        Ok(Self::new(&agent.input, output, record.proposals.values()))
    }

    /// Its text, unless a proposal of it still waits.
    pub fn settled(&self) -> Option<String> {
        let waits =
            |proposal: &Proposed<'_>| matches!(proposal.outcome, Outcome::Held | Outcome::Pending);
        (!self.proposals.iter().flatten().any(waits)).then(|| to_json_text(self))
    }
}

/// The turns of a session, oldest first.
#[derive(Clone, Default)]
pub struct History {
    pub runs: Vec<String>,
    /// For each turn that may still change, how many entries its run had.
    pub unsettled: BTreeMap<String, usize>,
    /// The turns that have settled since their rows were written, by run.
    pub newly_settled: Vec<(String, String)>,
    /// The proposals of both kinds of turn. The agent may not have been told how they stand.
    pub news: Vec<Proposal>,
    /// Each [`Turn`] as JSON, with commas between.
    turns: String,
}

impl History {
    /// As it was given to the run that started so.
    pub fn as_given(db: &mut Snapshot<'_>, started: &AgentStarted) -> Result<Self> {
        let mut history = Self::default();
        for run in &started.history {
            let entries = started.unsettled.as_ref().and_then(|unsettled| unsettled.get(run));
            let record = RunRecord::as_of(db, run, entries.copied().unwrap_or(usize::MAX))?;
            let mut turn = Turn::recorded(run, &record)?;
            turn.proposals.take_if(|_| started.unsettled.is_none());
            history.push(run, &to_json_text(&turn));
        }
        Ok(history)
    }

    /// The list that a guest is given.
    pub fn json(&self) -> String {
        format!("[{}]", self.turns)
    }

    /// Whether over `bytes` were said. As JSON the words take more, so they are seldom read.
    fn is_over(&self, bytes: usize) -> Result<bool> {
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
        Ok(words.map(String::len).sum::<usize>() > bytes
            || self.turns.len() / ROOM_FOR_PROPOSALS > bytes)
    }

    fn push(&mut self, run: &str, turn: &str) {
        self.turns.extend([if self.runs.is_empty() { "" } else { "," }, turn]);
        self.runs.push(run.to_owned());
    }

    /// A run with no end is a turn only if it has proposed something.
    fn push_recorded(&mut self, db: &mut Snapshot<'_>, run: &str) -> Result<()> {
        let record = RunRecord::load(db, run)?;
        if record.ended.is_none() && record.proposals.is_empty() {
            return Ok(());
        }
        let turn = Turn::recorded(run, &record)?;
        self.push(run, &to_json_text(&turn));
        match turn.settled().filter(|_| record.ended.is_some()) {
            Some(text) => self.newly_settled.push((run.to_owned(), text)),
            None => _ = self.unsettled.insert(run.to_owned(), record.entries),
        }
        self.news.extend(record.proposals.into_values());
        Ok(())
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
    let rows = db.own(select, &[Arg::Text(session), Arg::Int(MAX_TURNS as i64 + 1)])?;
    for row in &rows {
        match row.optional(1) {
            Some(turn) => history.push(row.text(0), turn),
            None => history.push_recorded(db, row.text(0))?,
        }
    }
    let is_too_long = rows.len() > MAX_TURNS || history.is_over(bytes)?;
    Ok((!is_too_long).then_some(history))
}

/// The runs of the session that this one belongs to, oldest first.
pub fn turns_around(db: &mut Snapshot<'_>, run: &str) -> Result<Vec<String>> {
    let select = "SELECT run FROM proviso_sessions WHERE session = (SELECT session FROM proviso_sessions WHERE run = ?1) ORDER BY run";
    Ok(db.own(select, &[Arg::Text(run)])?.iter().map(|row| row.text(0).to_owned()).collect())
}

pub(crate) fn join(tx: &mut Transaction<'_>, session: &str, run: &str) -> Result<()> {
    let insert =
        "INSERT INTO proviso_sessions (run, session) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    tx.insert(insert, &[run, session].map(Arg::Text))
}

/// Gives the run that is ending its turn's text.
pub fn end(tx: &mut Transaction<'_>, session: &str, run: &str, turn: &str) -> Result<()> {
    let upsert = "INSERT INTO proviso_sessions (run, session, turn) VALUES (?1, ?2, ?3)
                  ON CONFLICT (session, run) DO UPDATE SET turn = excluded.turn";
    tx.insert(upsert, &[run, session, turn].map(Arg::Text))
}

/// Gives an earlier run its turn's text, unless it has been removed meanwhile.
pub fn settle(tx: &mut Transaction<'_>, session: &str, run: &str, turn: &str) -> Result<()> {
    let update = "UPDATE proviso_sessions SET turn = ?3 WHERE run = ?1 AND session = ?2";
    tx.own(update, &[run, session, turn].map(Arg::Text)).map(drop)
}
