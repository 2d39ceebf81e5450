//! The bookkeeping of budgets.
//!
//! Each share is a row of `proviso_spending`. `proviso_budgets` keeps the total of the rows after
//! some time, so that a look-up reads only the rows that have left the window since the last one.
//! Its `longest` is the longest window that it has been drawn on with, in microseconds.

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
        Window::Rolling(_) => now.as_microsecond().saturating_sub(micros(window)),
    }
}

fn micros(window: Window) -> i64 {
    match window {
        Window::Run => 0,
        Window::Rolling(length) => length.as_micros().try_into().unwrap_or(i64::MAX),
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
        "INSERT INTO proviso_budgets (key, used, since, longest) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (key) DO UPDATE SET used = excluded.used, since = excluded.since,
         longest = CASE WHEN proviso_budgets.longest > excluded.longest THEN proviso_budgets.longest ELSE excluded.longest END",
        &[key, Arg::Text(&total), Arg::Int(window_start(claim.window, now)), Arg::Int(micros(claim.window))],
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

/// Deletes the shares of removed runs that are from before this time and have left their budget's
/// longest window, and the budgets that have no others.
pub(crate) fn sweep(tx: &mut Transaction<'_>, before: Timestamp) -> Result<()> {
    const STAYS: &str = "(longest IS NULL OR proviso_spending.at >= ?1 OR proviso_spending.at >= ?2 - longest
        OR EXISTS (SELECT 1 FROM proviso_proposals WHERE id = proviso_spending.proposal AND agent <> ''))";
    tx.connection.lift_time_limit()?;
    let times = [before, tx.now()].map(|time| Arg::Int(time.as_microsecond()));
    let budgets = format!(
        "DELETE FROM proviso_budgets
         WHERE NOT EXISTS (SELECT 1 FROM proviso_spending WHERE key = proviso_budgets.key AND {STAYS})"
    );
    tx.own(&budgets, &times)?;
    // A share after `since` is in the budget's total.
    let shares = format!(
        "DELETE FROM proviso_spending WHERE NOT EXISTS
         (SELECT 1 FROM proviso_budgets WHERE key = proviso_spending.key AND (since < proviso_spending.at OR {STAYS}))"
    );
    tx.own(&shares, &times).map(drop)
}
