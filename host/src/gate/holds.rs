//! Holds. Approval, denial and expiry each begin by deleting the hold's row, so only one of them
//! can happen.

use jiff::Timestamp;
use proviso_policy::value::to_json_text;
use proviso_policy::{Policy, Preview};
use proviso_store::{Arg, Connection, Result, Row, damaged};
use serde::{Deserialize, Serialize};

use super::judge::Case;
use super::stake::Stake;
use super::{Proposal, Stage};
use crate::ledger::{self, Entry, Event};

/// A proposal that waits for a person, with all that they need to decide it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hold {
    /// Its args, its checks with their figures, and why it is held.
    #[serde(flatten)]
    pub proposal: Proposal,
    /// Whom it was proposed for.
    pub caller: serde_json::Value,
    /// Who started its run, if that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    /// When it was held, in RFC 3339.
    pub held_at: String,
    /// When it runs out, in RFC 3339.
    pub expires: String,
    /// The statements and requests that approval would make.
    pub effects: Vec<serde_json::Value>,
}

/// The person who decides. You vouch for them: Proviso authenticates nobody.
#[derive(Clone, Debug)]
#[must_use]
pub struct Approver {
    pub(crate) name: String,
    pub(crate) note: Option<String>,
    pub(crate) now: Option<Timestamp>,
}

impl Approver {
    /// The name goes in the ledger. It may not be a value of the hold's caller.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), note: None, now: None }
    }

    /// Adds a note for the ledger. The agent does not see it.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    pub(super) fn entry(&self, decision: &str, policy: &Policy, proposal: &str) -> Entry {
        let (by, note, policy) = (Some(self.name.clone()), self.note.clone(), policy.hash.clone());
        Entry::new(&Decided { decision: decision.to_owned(), by, note, policy }).about(proposal)
    }
}

/// A person's decision, or the lack of one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Decided {
    pub decision: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The hash of the policy then in force.
    pub policy: String,
}

impl Event for Decided {
    const KIND: &str = "decision";
}

#[derive(Serialize, Deserialize)]
struct Stored {
    hold: Hold,
    stake: Stake,
}

impl Stored {
    fn read(row: &Row) -> Result<Self> {
        serde_json::from_str(&row.text(0)).map_err(damaged)
    }
}

/// A yes to a hold as the approver saw it.
#[derive(Clone)]
pub(super) struct Approval {
    pub hold: Hold,
    pub approver: Approver,
    pub policy_text: ledger::Data,
}

impl Approval {
    /// Ends the hold, unless it has ended already.
    pub fn take(
        &self,
        connection: &mut dyn Connection,
        policy: &Policy,
        now: Timestamp,
    ) -> Result<Option<Entry>> {
        let id = &self.hold.proposal.id;
        let entry = || self.approver.entry("approved", policy, id).with(self.policy_text.clone());
        Ok(take(connection, id, now.as_microsecond())?.map(|_| entry()))
    }

    pub fn covers(&self, effects: &[Preview]) -> bool {
        self.hold.effects == to_json(effects)
    }
}

fn to_json(effects: &[Preview]) -> Vec<serde_json::Value> {
    effects.iter().map(|effect| serde_json::json!(effect)).collect()
}

pub(super) fn place(
    connection: &mut dyn Connection,
    case: &Case,
    proposal: &Proposal,
    effects: &[Preview],
    stake: &Stake,
) -> Result<()> {
    let expires =
        case.now.checked_add(case.policy.actions[&case.action].hold_for).unwrap_or(Timestamp::MAX);
    let hold = Hold {
        proposal: proposal.clone(),
        caller: case.identity.caller.to_json(),
        started_by: case.identity.started_by.as_deref().map(str::to_owned),
        held_at: case.now.to_string(),
        expires: expires.to_string(),
        effects: to_json(effects),
    };
    let (agent, body) =
        (&case.policy.settings.agent.name, to_json_text(&Stored { hold, stake: stake.clone() }));
    let row = [
        Arg::Text(&proposal.id),
        Arg::Text(agent),
        Arg::Int(expires.as_microsecond()),
        Arg::Text(&body),
    ];
    connection
        .own("INSERT INTO proviso_holds (id, agent, expires, body) VALUES (?1, ?2, ?3, ?4)", &row)
        .map(drop)
}

/// Deletes a hold that lasts beyond `after`, and gives back what it had reserved.
fn take(connection: &mut dyn Connection, id: &str, after: i64) -> Result<Option<Hold>> {
    let delete = "DELETE FROM proviso_holds WHERE id = ?1 AND expires > ?2 RETURNING body";
    let Some(row) = connection.own(delete, &[Arg::Text(id), Arg::Int(after)])?.pop() else {
        return Ok(None);
    };
    let Stored { hold, stake } = Stored::read(&row)?;
    stake.release(connection, id).map(|()| Some(hold))
}

/// Ends a hold as rejected, unless it has ended already. `decision` is the entry that says why.
pub(super) fn refuse(
    connection: &mut dyn Connection,
    id: &str,
    after: i64,
    decision: Entry,
    reason: &str,
) -> Result<Option<Proposal>> {
    let Some(Hold { mut proposal, .. }) = take(connection, id, after)? else { return Ok(None) };
    proposal.reject(Stage::Review, reason.to_owned());
    ledger::append(connection, ledger::run_of(id), &[decision, proposal.entry()])?;
    Ok(Some(proposal))
}

/// The ids of some holds that have run out. They are any agent's, since budgets are shared.
pub(super) fn overdue(connection: &mut dyn Connection, now: Timestamp) -> Result<Vec<String>> {
    let find = "SELECT id FROM proviso_holds WHERE expires <= ?1 LIMIT 100";
    let rows = connection.own(find, &[Arg::Int(now.as_microsecond())])?;
    Ok(rows.iter().map(|row| row.text(0)).collect())
}

pub(super) fn expire(connection: &mut dyn Connection, policy: &Policy, id: &str) -> Result<()> {
    let (decision, policy) = ("expired".to_owned(), policy.hash.clone());
    let decision = Entry::new(&Decided { decision, by: None, note: None, policy }).about(id);
    refuse(connection, id, i64::MIN, decision, "the hold expired before anyone decided it")
        .map(drop)
}

pub(super) fn find(connection: &mut dyn Connection, agent: &str, id: &str) -> Result<Option<Hold>> {
    let find = "SELECT body FROM proviso_holds WHERE id = ?1 AND agent = ?2";
    let rows = connection.own(find, &[Arg::Text(id), Arg::Text(agent)])?;
    rows.first().map(|row| Ok(Stored::read(row)?.hold)).transpose()
}

/// Up to `limit` holds that have not run out, oldest first, whose ids come after `after`.
pub(crate) fn page(
    connection: &mut dyn Connection,
    agent: &str,
    now: Timestamp,
    after: &str,
    limit: i64,
) -> Result<Vec<Hold>> {
    if !connection.has_tables()? {
        return Ok(Vec::new());
    }
    let rows = connection.own(
        "SELECT body FROM proviso_holds WHERE agent = ?1 AND expires > ?2 AND id > ?3 ORDER BY id LIMIT ?4",
        &[Arg::Text(agent), Arg::Int(now.as_microsecond()), Arg::Text(after), Arg::Int(limit)],
    )?;
    rows.iter().map(|row| Ok(Stored::read(row)?.hold)).collect()
}
