//! The bookkeeping of budgets.
//!
//! Each share is a row of `proviso_spending`. `proviso_budgets` keeps the total of the rows after
//! some time, so that a look-up reads only the rows that have left the window since the last one.
//! Its `until` is when the last share leaves.

use jiff::Timestamp;
use proviso_policy::value::Decimal;
use proviso_policy::{Claim, Window};

use crate::connection::Arg;
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, damaged, tables};

/// The time, in microseconds, after which a share counts.
fn window_start(window: Window, now: Timestamp) -> i64 {
    match window {
        Window::Run => i64::MIN,
        Window::Rolling(length) => {
            now.as_microsecond().saturating_sub(length.as_micros().try_into().unwrap_or(i64::MAX))
        }
    }
}

/// How much of its budget is taken. Shares dated after `now` count too: a clock that is set back
/// frees nothing.
pub(super) fn used(db: &mut Snapshot<'_>, claim: &Claim, now: Timestamp) -> Result<Decimal> {
    let key = if tables::format(db)? == Format::One {
        claim.key.clone()
    } else {
        tables::hashed(&claim.key)
    };
    let key = Arg::Text(&key);
    let Some(total) =
        db.own("SELECT used, since FROM proviso_budgets WHERE key = ?1", &[key])?.pop()
    else {
        return Ok(Decimal::ZERO);
    };
    let (since, start) = (total.int(1)?, window_start(claim.window, now));
    let between = [key, Arg::Int(since.min(start)), Arg::Int(since.max(start))];
    let shares = db.own(
        "SELECT amount FROM proviso_spending WHERE key = ?1 AND at > ?2 AND at <= ?3",
        &between,
    )?;
    // The window starts earlier than it did when it has been lengthened, or the clock set back.
    let adjust = if start > since { Decimal::minus } else { Decimal::plus };
    let used = total.text(0).parse().and_then(|used| {
        shares.iter().try_fold(used, |used, share| adjust(used, share.text(0).parse()?))
    });
    used.map_err(damaged)
}

/// When a share is dated until its proposal is settled, so that it never leaves the window.
const RESERVED: i64 = i64::MAX;

/// Takes a share, for good or until it is released. `claim.used` must come from this transaction.
pub(super) fn spend(
    tx: &mut Transaction<'_>,
    claim: &Claim,
    proposal: &str,
    now: Timestamp,
    is_settled: bool,
) -> Result<()> {
    let (key, total) =
        (tables::hashed(&claim.key), claim.used.plus(claim.amount).map_err(damaged)?.to_string());
    let key = Arg::Text(&key);
    let until = match claim.window {
        Window::Run => Timestamp::MIN,
        Window::Rolling(length) => now.checked_add(length).unwrap_or(Timestamp::MAX),
    };
    tx.insert(
        "INSERT INTO proviso_spending (proposal, key, at, amount) VALUES (?1, ?2, ?3, ?4)",
        &[
            Arg::Text(proposal),
            key,
            Arg::Int(if is_settled { now.as_microsecond() } else { RESERVED }),
            Arg::Text(&claim.amount.to_string()),
        ],
    )?;
    tx.insert(
        "INSERT INTO proviso_budgets (key, used, since, until) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (key) DO UPDATE SET used = excluded.used, since = excluded.since,
         until = CASE WHEN proviso_budgets.until > excluded.until THEN proviso_budgets.until ELSE excluded.until END",
        &[key, Arg::Text(&total), Arg::Int(window_start(claim.window, now)), Arg::Int(until.as_microsecond())],
    )?;
    Ok(())
}

/// The hashed keys of the budgets in which it has reserved a share.
pub(super) fn reserved_by(db: &mut Snapshot<'_>, proposal: &str) -> Result<Vec<String>> {
    let find = "SELECT key FROM proviso_spending WHERE at = ?1 AND proposal = ?2";
    let rows = db.own(find, &[Arg::Int(RESERVED), Arg::Text(proposal)])?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}

/// Gives back a share that was reserved. `key` is hashed.
pub(super) fn release(tx: &mut Transaction<'_>, key: &str, proposal: &str) -> Result<()> {
    let key = Arg::Text(key);
    let total = tx.own("SELECT used FROM proviso_budgets WHERE key = ?1", &[key])?.pop();
    let share = tx.own(
        "DELETE FROM proviso_spending WHERE key = ?1 AND at = ?2 AND proposal = ?3 RETURNING amount",
        &[key, Arg::Int(RESERVED), Arg::Text(proposal)],
    )?;
    let (Some(total), [share]) = (total, &share[..]) else {
        return Err(damaged(format_args!("the budget share of {proposal} is missing")));
    };
    let left = total.text(0).parse().and_then(|total: Decimal| total.minus(share.text(0).parse()?));
    let left = left.map_err(damaged)?.to_string();
    tx.own("UPDATE proviso_budgets SET used = ?2 WHERE key = ?1", &[key, Arg::Text(&left)])
        .map(drop)
}

/// Deletes the shares of removed runs that have left their window, and the budgets that have no others.
pub(crate) fn sweep(tx: &mut Transaction<'_>) -> Result<()> {
    const HAS_ITS_RUN: &str = "EXISTS (SELECT 1 FROM proviso_proposals WHERE id = proviso_spending.proposal AND agent <> '')";
    tx.connection.lift_time_limit()?;
    let budgets = format!(
        "DELETE FROM proviso_budgets WHERE until < ?1
         AND NOT EXISTS (SELECT 1 FROM proviso_spending WHERE key = proviso_budgets.key AND {HAS_ITS_RUN})"
    );
    tx.own(&budgets, &[Arg::Int(tx.now().as_microsecond())])?;
    let shares = format!(
        "DELETE FROM proviso_spending WHERE NOT {HAS_ITS_RUN}
         AND NOT EXISTS (SELECT 1 FROM proviso_budgets WHERE key = proviso_spending.key AND since < proviso_spending.at)"
    );
    tx.own(&shares, &[]).map(drop)
}
