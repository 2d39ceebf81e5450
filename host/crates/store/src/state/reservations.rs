//! Taking and giving back what a proposal reserves: its shares of budgets, and its `once_per` key.

use jiff::Timestamp;
use proviso_policy::value::{Decimal, Value, sha256};
use proviso_policy::{Claim, Earlier, First, Reservation, Usage};

use super::{budgets, proposals};
use crate::connection::Arg;
use crate::{Result, Snapshot, Transaction, tables};

/// How much of `wanted` is taken already.
pub fn usage(
    db: &mut Snapshot<'_>,
    wanted: Reservation,
    agent: &str,
    caller: &Value,
    now: Timestamp,
) -> Result<Usage> {
    let (mut usage, has_tables) = (Usage::default(), tables::exist(db)?);
    for claim in wanted.claims {
        let used = if has_tables { budgets::used(db, &claim, now)? } else { Decimal::ZERO };
        usage.used.insert(claim.key, used);
    }
    if let Some(key) = wanted.once {
        let earlier = if has_tables { earlier(db, &key, agent, caller)? } else { None };
        usage.once.insert(key, earlier);
    }
    Ok(usage)
}

/// The proposal that has a `once_per` key. Of another agent's or caller's, only the outcome is told.
fn earlier(
    db: &mut Snapshot<'_>,
    key: &str,
    agent: &str,
    caller: &Value,
) -> Result<Option<Earlier>> {
    let find = "SELECT proposal, caller FROM proviso_once WHERE key = ?1";
    let Some(row) = db.own(find, &[Arg::Text(key)])?.pop() else { return Ok(None) };
    let id = row.text(0);
    let is_own = row.text(1) == sha256(caller.key()) && proposals::is_of(db, id, agent)?;
    let (outcome, result) = match proposals::latest(db, id)? {
        Some(first) => (first.outcome, first.result.filter(|_| is_own)),
        None => (proposals::outcome(db, id)?, None),
    };
    Ok(Some(Earlier { first: First::new(is_own.then(|| id.to_owned()), outcome), result }))
}

/// One that is not settled stays taken until it is confirmed or released.
pub fn take(
    tx: &mut Transaction<'_>,
    reservation: &Reservation,
    proposal: &str,
    caller: &Value,
    now: Timestamp,
    is_settled: bool,
) -> Result<()> {
    for claim in &reservation.claims {
        budgets::spend(tx, claim, proposal, now, is_settled)?;
    }
    reservation.once.iter().try_for_each(|key| {
        let insert = "INSERT INTO proviso_once (key, proposal, caller) VALUES (?1, ?2, ?3)";
        tx.insert(insert, &[key, proposal, &sha256(caller.key())].map(Arg::Text))
    })
}

/// Starts the windows of its shares.
pub fn confirm(
    tx: &mut Transaction<'_>,
    reservation: &Reservation,
    proposal: &str,
    now: Timestamp,
) -> Result<()> {
    reservation.claims.iter().try_for_each(|claim| {
        budgets::release(tx, &tables::hashed(&claim.key), proposal)?;
        let claim = Claim { used: budgets::used(&mut tx.read(), claim, now)?, ..claim.clone() };
        budgets::spend(tx, &claim, proposal, now, true)
    })
}

pub fn release(tx: &mut Transaction<'_>, reservation: &Reservation, proposal: &str) -> Result<()> {
    reservation
        .claims
        .iter()
        .try_for_each(|claim| budgets::release(tx, &tables::hashed(&claim.key), proposal))?;
    reservation.once.iter().try_for_each(|key| {
        tx.own(
            "DELETE FROM proviso_once WHERE key = ?1 AND proposal = ?2",
            &[key, proposal].map(Arg::Text),
        )
        .map(drop)
    })
}

/// For a proposal whose record of its reservation cannot be trusted. This reads whole tables.
pub(super) fn search_and_release(tx: &mut Transaction<'_>, proposal: &str) -> Result<()> {
    for key in budgets::reserved_by(&mut tx.read(), proposal)? {
        budgets::release(tx, &key, proposal)?;
    }
    tx.own("DELETE FROM proviso_once WHERE proposal = ?1", &[Arg::Text(proposal)]).map(drop)
}
