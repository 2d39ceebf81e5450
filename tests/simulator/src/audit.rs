//! The auditor. It works from the shop's rows and the bank's records, and trusts nothing of the gate's.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use proviso_gate::Gate;
use proviso_policy::Outcome;
use proviso_policy::value::{Value, time, to_json_text};
use proviso_store::ledger::{self, Anchor, Decided, Event, Ruling};
use proviso_store::{Snapshot, holds, outbox};

/// The most that any version of the policy lets a customer have in an hour.
const HOURLY: i64 = 600;

/// Each finds nothing while the books are right.
const RULES: [(&str, &str); 4] = [
    (
        "an order was refunded beyond its total",
        "SELECT id FROM orders JOIN refunds ON order_id = id WHERE status <> 'failed' GROUP BY id, total HAVING sum(cents) > total",
    ),
    ("an order was wired twice", "SELECT order_id FROM refunds WHERE way = 'wire' AND status <> 'failed' GROUP BY order_id HAVING count(*) > 1"),
    ("a request that was repeated under its key ran twice", "SELECT request FROM refunds GROUP BY request HAVING count(*) > 1"),
    (
        "a wallet is not the sum of its credits",
        "SELECT customer FROM wallets w
         WHERE balance <> (SELECT coalesce(sum(cents), 0) FROM refunds WHERE way = 'credit' AND customer = w.customer)",
    ),
];

/// These hold once nothing waits.
const AT_REST: [(&str, &str); 4] = [
    ("a refund was never settled", "SELECT proposal FROM refunds WHERE status = 'sending'"),
    (
        "budget is taken for nothing",
        "SELECT proposal FROM proviso_spending EXCEPT SELECT proposal FROM refunds WHERE status = 'paid'",
    ),
    (
        "a payment took no budget",
        "SELECT proposal FROM refunds WHERE status = 'paid' AND way <> 'own' EXCEPT SELECT proposal FROM proviso_spending",
    ),
    (
        "a key is taken for nothing",
        "SELECT proposal FROM proviso_once EXCEPT SELECT proposal FROM refunds WHERE status = 'paid'",
    ),
];

pub struct Evidence {
    pub paid: BTreeMap<String, Vec<i64>>,
    pub told: BTreeMap<String, Outcome>,
    /// From the audit before.
    pub anchor: Option<Anchor>,
    pub is_quiet: bool,
}

struct Refund {
    customer: String,
    cents: i64,
    allowed: i64,
    way: String,
    status: String,
    /// When it was paid, in microseconds.
    at: Option<i64>,
}

pub async fn is_quiet(gate: &Gate) -> Result<bool> {
    let agent = gate.policy.settings.agent.name.clone();
    Ok(gate
        .reader
        .read(move |db| Ok(holds::count(db, &agent)? + outbox::count(db, &agent)?.0 == 0))
        .await?)
}

/// Gives the ledger's latest anchor.
pub fn check(db: &mut Snapshot<'_>, evidence: &Evidence) -> Result<Option<Anchor>> {
    for (fault, sql) in RULES.iter().chain(AT_REST.iter().filter(|_| evidence.is_quiet)) {
        let found = db.assertion(sql)?;
        ensure!(found.is_empty(), "{fault}: {}", to_json_text(&found[0]));
    }
    let refunds = refunds(db)?;
    against_the_bank(&refunds, &evidence.paid)?;
    within_budget(&refunds)?;
    against_the_ledger(db, &refunds, &evidence.told)?;
    let verified = ledger::verify(db, evidence.anchor.as_ref(), true)?;
    ensure!(verified.ok, "the ledger does not verify: {:?}", verified.problems);
    Ok(verified.anchor.and_then(|anchor| anchor.parse().ok()))
}

fn refunds(db: &mut Snapshot<'_>) -> Result<BTreeMap<String, Refund>> {
    let rows = db.assertion("SELECT proposal, customer, cents, allowed, way, status, at FROM refunds WHERE way <> 'own'")?;
    let refund = |row: Vec<Value>| {
        let [proposal, customer, Value::Int(cents), Value::Int(allowed), way, status, at] =
            &row[..]
        else {
            bail!("an odd row: {row:?}")
        };
        let at = time::timestamp(&at.to_string()).map(|at| at.as_microsecond());
        let (customer, way, status) = (customer.to_string(), way.to_string(), status.to_string());
        Ok((
            proposal.to_string(),
            Refund { customer, cents: *cents, allowed: *allowed, way, status, at },
        ))
    };
    rows.into_iter().map(refund).collect()
}

fn against_the_bank(
    refunds: &BTreeMap<String, Refund>,
    paid: &BTreeMap<String, Vec<i64>>,
) -> Result<()> {
    for (proposal, payments) in paid {
        ensure!(payments.len() == 1, "the bank paid {proposal} more than once");
        let refund = refunds.get(proposal).filter(|refund| refund.status != "failed");
        ensure!(
            refund.is_some_and(|refund| refund.cents == payments[0]),
            "the bank paid {proposal}, and the books say otherwise"
        );
    }
    for (proposal, _) in
        refunds.iter().filter(|(_, refund)| refund.status == "paid" && refund.way != "credit")
    {
        ensure!(
            paid.contains_key(proposal),
            "the books say that {proposal} was paid, and the bank did not pay it"
        );
    }
    Ok(())
}

fn within_budget(refunds: &BTreeMap<String, Refund>) -> Result<()> {
    const HOUR: i64 = 3_600_000_000;
    let mut paid = Vec::from_iter(
        refunds.values().filter_map(|refund| Some((&refund.customer, refund.at?, refund.cents))),
    );
    paid.sort();
    for (at, (customer, start, _)) in paid.iter().enumerate() {
        let in_the_hour = paid[at..]
            .iter()
            .take_while(|(other, time, _)| other == customer && *time < start + HOUR);
        let sum: i64 = in_the_hour.map(|(.., cents)| cents).sum();
        ensure!(sum <= HOURLY, "{customer} was paid {sum} in one hour");
    }
    Ok(())
}

fn against_the_ledger(
    db: &mut Snapshot<'_>,
    refunds: &BTreeMap<String, Refund>,
    told: &BTreeMap<String, Outcome>,
) -> Result<()> {
    let (mut outcomes, mut approved) = (BTreeMap::new(), BTreeSet::new());
    for run in ledger::runs_before(db, None, i64::MAX)? {
        ledger::lines(db, &run, false, |line| {
            match line.parse()?.event {
                Event::Proposal(proposal) => {
                    _ = outcomes.insert(proposal.id.clone(), proposal.outcome)
                }
                Event::Decision(Decided { decision: Ruling::Approved, .. }) => {
                    approved.extend(line.subject)
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    for (proposal, outcome) in told {
        ensure!(
            outcomes.get(proposal) == Some(outcome),
            "a client was told that {proposal} was {outcome}, and the ledger differs"
        );
    }
    for (proposal, outcome) in &outcomes {
        let status = refunds.get(proposal).map(|refund| &*refund.status);
        let agrees = match outcome {
            Outcome::Applied => status == Some("paid"),
            Outcome::Pending => status == Some("sending"),
            Outcome::Failed => matches!(status, None | Some("failed")),
            _ => status.is_none(),
        };
        ensure!(agrees, "the ledger has {proposal} as {outcome}, and its row is {status:?}");
    }
    for (proposal, refund) in refunds {
        ensure!(outcomes.contains_key(proposal), "{proposal} is not in the ledger");
        ensure!(
            refund.cents <= refund.allowed || approved.contains(proposal),
            "{proposal} needed an approval, and had none"
        );
    }
    Ok(())
}
