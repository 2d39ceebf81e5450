//! The part of the outbox that tells people of what waits for them. A notice is queued in the
//! transaction that it tells of.

use jiff::Timestamp;
use proviso_policy::Proposal;
use proviso_policy::value::to_json_text;
use serde::{Deserialize, Serialize};

use crate::connection::{Arg, Row};
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, damaged, ledger, tables};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    /// The same for each try.
    pub id: String,
    pub about: About,
    pub proposal: String,
    pub action: String,
    pub summary: Option<String>,
    pub at: Timestamp,
    pub attempts: u32,
    /// Why the last try failed.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum About {
    Hold,
    InDoubt,
}

/// `number` tells apart the notices of one proposal.
pub fn queue(
    tx: &mut Transaction<'_>,
    about: About,
    proposal: &Proposal,
    number: u32,
) -> Result<()> {
    let notice = Notice {
        id: format!("{}-{number}", proposal.id),
        about,
        proposal: proposal.id.clone(),
        action: proposal.action.clone(),
        summary: proposal.summary.clone(),
        at: tx.now(),
        attempts: 0,
        reason: None,
    };
    tx.insert(
        "INSERT INTO proviso_notices (id, agent, due, body) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING",
        &[Arg::Text(&notice.id), Arg::Text(&tx.tenant.agent), Arg::Int(notice.at.as_microsecond()), Arg::Text(&to_json_text(&notice))],
    )
}

/// Up to `limit` that are due by `now`, the longest due first.
pub fn due(db: &mut Snapshot<'_>, agent: &str, now: Timestamp, limit: i64) -> Result<Vec<Notice>> {
    if tables::format(db)? != Format::Current {
        return Ok(Vec::new());
    }
    let select =
        "SELECT body FROM proviso_notices WHERE agent = ?1 AND due <= ?2 ORDER BY due LIMIT ?3";
    db.own(select, &[Arg::Text(agent), Arg::Int(now.as_microsecond()), Arg::Int(limit)])?
        .iter()
        .map(read)
        .collect()
}

/// Takes it for one sender until `lease`, unless another has.
pub fn claim(tx: &mut Transaction<'_>, id: &str, lease: Timestamp) -> Result<Option<Notice>> {
    let claim = "UPDATE proviso_notices SET due = ?3 WHERE id = ?1 AND due <= ?2 RETURNING body";
    let [now, lease] = [tx.now(), lease].map(|time| Arg::Int(time.as_microsecond()));
    tx.own(claim, &[Arg::Text(id), now, lease])?.first().map(read).transpose()
}

pub fn put_off(tx: &mut Transaction<'_>, notice: &Notice, due: Timestamp) -> Result<()> {
    let update = "UPDATE proviso_notices SET due = ?2, body = ?3 WHERE id = ?1";
    tx.own(
        update,
        &[Arg::Text(&notice.id), Arg::Int(due.as_microsecond()), Arg::Text(&to_json_text(notice))],
    )
    .map(drop)
}

/// False if it had gone already.
pub fn remove(tx: &mut Transaction<'_>, id: &str) -> Result<bool> {
    Ok(!tx
        .own("DELETE FROM proviso_notices WHERE id = ?1 RETURNING id", &[Arg::Text(id)])?
        .is_empty())
}

pub(crate) fn forget(tx: &mut Transaction<'_>, run: &str) -> Result<()> {
    tx.own(
        "DELETE FROM proviso_notices WHERE id > ?1 AND id < ?2",
        &[run, &ledger::past(run)].map(Arg::Text),
    )
    .map(drop)
}

fn read(row: &Row) -> Result<Notice> {
    serde_json::from_str(row.text(0)).map_err(damaged)
}
