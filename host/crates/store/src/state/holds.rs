//! Holds. Approval, denial and expiry each begin by deleting the hold's row, so only one of them
//! can happen.

use std::time::Duration;

use jiff::Timestamp;
use proviso_policy::value::{Value, document, to_json_text};
use proviso_policy::{Consent, Party, Proposal, Reservation};
use serde::{Deserialize, Serialize};

use super::{proposals, reservations};
use crate::connection::{Arg, Row};
use crate::{Result, Snapshot, Transaction, damaged, ledger, tables};

/// A proposal that waits for a person, with all that they need to decide it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Hold {
    /// Its args, its checks with their figures, and why it is held.
    #[serde(flatten)]
    pub proposal: Proposal,
    /// Whom it was proposed for.
    #[serde(deserialize_with = "document::any")]
    pub caller: serde_json::Value,
    /// Who started its run, if that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    /// When it was held, in RFC 3339.
    pub held_at: String,
    /// When it runs out, in RFC 3339.
    pub expires: String,
    /// The statements and requests that approval would make.
    #[serde(deserialize_with = "document::list")]
    pub effects: Vec<serde_json::Value>,
    /// Each `hold_if` or `confirm_if` that was true, in words and with its values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub why: Vec<String>,
    /// Who has still to say yes, in any order.
    #[serde(default = "an_approver")]
    pub needs: Vec<Party>,
    /// Who has said yes so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consents: Vec<Consent>,
}

fn an_approver() -> Vec<Party> {
    vec![Party::Approver]
}

#[derive(Serialize, Deserialize)]
struct Stored {
    hold: Hold,
    #[serde(alias = "stake")]
    reservation: Reservation,
}

/// What [`read`] and [`digest`] take.
const COLUMNS: &str = "id, agent, expires, body";

fn read(row: &Row) -> Result<Stored> {
    document::record(row.text(3)).map_err(damaged)
}

fn digest(id: &str, agent: &str, expires: i64, body: &str) -> String {
    ledger::digest([id, agent, &expires.to_string(), body].map(Some))
}

fn digest_of(row: &Row) -> Result<String> {
    Ok(digest(row.text(0), row.text(1), row.int(2)?, row.text(3)))
}

/// A proposal that is to be held.
pub struct New<'a> {
    pub proposal: &'a Proposal,
    pub caller: &'a Value,
    pub started_by: Option<&'a str>,
    pub now: Timestamp,
    pub lasts: Duration,
    pub needs: Vec<Party>,
    /// The hold that it had, with the yes that was not enough. It keeps that one's times.
    pub earlier: Option<&'a Hold>,
    pub explained: Vec<String>,
    pub preview: Vec<serde_json::Value>,
    pub reservation: Reservation,
}

/// Takes its reservation too. Gives the hash of its row, for the ledger.
pub fn place(tx: &mut Transaction<'_>, new: New<'_>) -> Result<String> {
    let New {
        proposal,
        caller,
        started_by,
        now,
        lasts,
        needs,
        earlier,
        explained,
        preview,
        reservation,
    } = new;
    reservations::take(tx, &reservation, &proposal.id, caller, now, false)?;
    let hold = match earlier {
        Some(earlier) => {
            Hold { proposal: proposal.clone(), needs, why: explained, ..earlier.clone() }
        }
        None => Hold {
            proposal: proposal.clone(),
            caller: caller.to_json(),
            started_by: started_by.map(str::to_owned),
            held_at: now.to_string(),
            expires: now.checked_add(lasts).unwrap_or(Timestamp::MAX).to_string(),
            effects: preview,
            why: explained,
            needs,
            consents: Vec::new(),
        },
    };
    let expires: Timestamp = hold.expires.parse().map_err(damaged)?;
    let (agent, expires, body) =
        (&tx.tenant.agent, expires.as_microsecond(), to_json_text(&Stored { hold, reservation }));
    let insert = "INSERT INTO proviso_holds (id, agent, expires, body) VALUES (?1, ?2, ?3, ?4)";
    tx.insert(
        insert,
        &[Arg::Text(&proposal.id), Arg::Text(agent), Arg::Int(expires), Arg::Text(&body)],
    )?;
    Ok(digest(&proposal.id, agent, expires, &body))
}

/// Ends a hold in order to apply it, and gives back what it had reserved. None if it has ended
/// already. It has to be the one that the ledger recorded, and but for who has said yes meanwhile,
/// the one that was `seen`.
pub fn take_approved(
    tx: &mut Transaction<'_>,
    id: &str,
    seen: &Hold,
    now: Timestamp,
) -> Result<Option<Hold>> {
    let Some(row) = delete(tx, id, now.as_microsecond())? else { return Ok(None) };
    proposals::vouch(&mut tx.read(), id, &digest_of(&row)?)?;
    let Stored { hold, reservation } = read(&row)?;
    let substance = |hold: &Hold| {
        to_json_text(&(
            &hold.proposal.id,
            &hold.proposal.action,
            &hold.proposal.args,
            &hold.caller,
            &hold.started_by,
            &hold.effects,
        ))
    };
    if substance(&hold) != substance(seen) {
        return Err(damaged(format_args!(
            "the hold {id} was read as other than the ledger recorded it"
        )));
    }
    reservations::release(tx, &reservation, id).map(|()| Some(hold))
}

/// Ends a hold that lasts beyond `after`, and gives back what it had reserved. Gives its proposal
/// as the ledger has it, so this is safe for a row that has been edited.
pub fn take_refused(
    tx: &mut Transaction<'_>,
    id: &str,
    after: Timestamp,
) -> Result<Option<Proposal>> {
    let Some(row) = delete(tx, id, after.as_microsecond())? else { return Ok(None) };
    let held = proposals::latest(&mut tx.read(), id)?;
    let Some(held) = held.filter(|held| held.outcome == proviso_policy::Outcome::Held) else {
        return Ok(None);
    };
    match proposals::is_vouched_for(&mut tx.read(), id, &digest_of(&row)?)? {
        true => reservations::release(tx, &read(&row)?.reservation, id)?,
        false => reservations::search_and_release(tx, id)?,
    }
    Ok(Some(held))
}

fn delete(tx: &mut Transaction<'_>, id: &str, after: i64) -> Result<Option<Row>> {
    let delete =
        format!("DELETE FROM proviso_holds WHERE id = ?1 AND expires > ?2 RETURNING {COLUMNS}");
    Ok(tx.own(&delete, &[Arg::Text(id), Arg::Int(after)])?.pop())
}

/// The ids of some holds that have run out: any agent's by the `clock`, since budgets can be
/// shared, and this agent's by its own `now`.
pub fn overdue(
    db: &mut Snapshot<'_>,
    agent: &str,
    now: Timestamp,
    clock: Timestamp,
) -> Result<Vec<String>> {
    let find = "SELECT id FROM proviso_holds WHERE expires <= ?1 AND (expires <= ?2 OR agent = ?3) LIMIT 100";
    let [now, clock] = [now, clock].map(|time| Arg::Int(time.as_microsecond()));
    let rows = db.own(find, &[now, clock, Arg::Text(agent)])?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}

pub fn find(db: &mut Snapshot<'_>, agent: &str, id: &str) -> Result<Option<Hold>> {
    Ok(select(db, "id = ?1 AND agent = ?2", &[Arg::Text(id), Arg::Text(agent)])?.pop())
}

/// Up to `limit` holds that have not run out, oldest first, whose ids come after `after`.
pub fn page(
    db: &mut Snapshot<'_>,
    agent: &str,
    now: Timestamp,
    after: &str,
    limit: i64,
) -> Result<Vec<Hold>> {
    let args =
        [Arg::Text(agent), Arg::Int(now.as_microsecond()), Arg::Text(after), Arg::Int(limit)];
    select(db, "agent = ?1 AND expires > ?2 AND id > ?3 ORDER BY id LIMIT ?4", &args)
}

pub fn of_run(db: &mut Snapshot<'_>, agent: &str, run: &str, now: Timestamp) -> Result<Vec<Hold>> {
    let (end, now) = (ledger::past(run), Arg::Int(now.as_microsecond()));
    select(
        db,
        "agent = ?1 AND id > ?2 AND id < ?3 AND expires > ?4 ORDER BY id",
        &[Arg::Text(agent), Arg::Text(run), Arg::Text(&end), now],
    )
}

pub fn count(db: &mut Snapshot<'_>, agent: &str) -> Result<i64> {
    let rows =
        db.own("SELECT count(*) FROM proviso_holds WHERE agent = ?1", &[Arg::Text(agent)])?;
    rows.first().map_or(Ok(0), |row| row.int(0))
}

fn select(db: &mut Snapshot<'_>, which: &str, args: &[Arg<'_>]) -> Result<Vec<Hold>> {
    if !tables::exist(db)? {
        return Ok(Vec::new());
    }
    let rows = db.own(&format!("SELECT {COLUMNS} FROM proviso_holds WHERE {which}"), args)?;
    rows.iter().map(|row| Ok(read(row)?.hold)).collect()
}

/// For a migration: the next few rows after `after`.
pub(crate) fn open_rows(db: &mut Snapshot<'_>, after: &str) -> Result<Vec<proposals::Open>> {
    let select = format!("SELECT {COLUMNS} FROM proviso_holds WHERE id > ?1 ORDER BY id LIMIT 100");
    let open = |row: &Row| {
        let proposal = read(row).ok().map(|stored| stored.hold.proposal);
        Ok(proposals::Open { id: row.text(0).to_owned(), proposal, digest: digest_of(row)? })
    };
    db.own(&select, &[Arg::Text(after)])?.iter().map(open).collect()
}
