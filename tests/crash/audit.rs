//! The shop's tables, the ledger and the outbox, against what the service really paid.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::service::wait_until;
use crate::support::stripe::{Refund, Stripe};
use crate::support::till::{deliver, id, outbox};

fn column(till: &Project, sql: &str) -> BTreeSet<String> {
    let rows = till.rows(sql);
    rows.as_array().unwrap().iter().map(|row| row[0].as_str().unwrap().to_owned()).collect()
}

/// `told` has each outcome that was printed for an order.
pub fn audit(till: &Project, stripe: &Stripe, told: &[(usize, &str)]) {
    let waiting = || outbox(till).as_array().unwrap().clone();
    wait_until("all that is left is in doubt", || {
        deliver(till);
        waiting().iter().all(|row| row["state"] == "in-doubt")
    });
    let (doubts, paid) = (waiting(), stripe.paid());
    let intents: BTreeSet<_> = paid.iter().map(|paid| &paid.form["payment_intent"]).collect();
    assert_eq!(intents.len(), paid.len(), "an order was paid twice: {paid:#?}");
    let paid: BTreeMap<_, _> =
        paid.iter().map(|paid| (paid.form["proposal"].clone(), paid)).collect();

    let with = |status: &str| {
        column(till, &format!("SELECT proposal FROM refunds WHERE status = '{status}'"))
    };
    let in_doubt: BTreeSet<_> = doubts.iter().map(|row| id(row).to_owned()).collect();
    assert_eq!(with("sending"), in_doubt, "whatever is not settled is in doubt");
    let surely_paid: BTreeSet<_> =
        paid.keys().filter(|id| !in_doubt.contains(*id)).cloned().collect();
    assert_eq!(with("paid"), surely_paid, "whatever is settled is settled truly");

    for (order, outcome) in told {
        let statuses =
            column(till, &format!("SELECT status FROM refunds WHERE order_id = {order}"));
        assert!(!statuses.is_empty(), "order {order} was {outcome}, and is lost");
        assert!(*outcome != "applied" || statuses.contains("paid"), "order {order} is not paid");
    }

    let entries = |test: &str| -> BTreeSet<String> {
        let subjects =
            till.ledger(&format!("SELECT json_group_array(subject) FROM entries WHERE {test}"));
        serde_json::from_str(subjects[0][0].as_str().unwrap()).unwrap()
    };
    let sent = entries(r#"kind = 'effect' AND body LIKE '%"state":"sending"%'"#);
    for request in stripe.service.seen().iter().filter_map(|seen| seen.form().remove("proposal")) {
        assert!(sent.contains(&request), "the request of {request} is not in the ledger");
    }
    let ended = |outcome: &str| {
        entries(&format!(
            r#"kind = 'proposal' AND body LIKE '%"outcome":"{outcome}"%' AND body NOT LIKE '%"first"%'"#
        ))
    };
    assert_eq!(
        ended("pending"),
        column(till, "SELECT proposal FROM refunds"),
        "each row has its entry"
    );
    assert_eq!(
        (ended("applied"), &ended("failed") & &ended("pending")),
        (with("paid"), with("failed")),
        "the ledger has each outcome"
    );
    till.cli(&["verify"]).exits(0);
    println!(
        "{} paid, {} failed, {} in doubt",
        with("paid").len(),
        with("failed").len(),
        doubts.len()
    );

    in_doubt.iter().for_each(|id| resolve(till, id, paid.get(id).copied()));
    let books = till.rows(
        "SELECT proposal, stripe_id, cents FROM refunds WHERE status <> 'failed' ORDER BY proposal",
    );
    let statement = paid.iter().map(|(proposal, paid)| json!([proposal, paid.id, paid.cents]));
    assert_eq!(books, statement.collect::<Value>(), "the books equal the statement");
    for table in ["proviso_spending", "proviso_once"] {
        let reserved = column(till, &format!("SELECT proposal FROM {table}"));
        assert!(reserved.iter().eq(paid.keys()), "{table} has {reserved:?}");
    }
    till.cli(&["verify"]).exits(0);
}

fn resolve(till: &Project, id: &str, paid: Option<&Refund>) {
    let mut resolve = vec!["outbox", "resolve", id, "--by", "auditor"];
    let body = paid.map(|paid| json!({"id": paid.id}).to_string());
    match &body {
        Some(body) => resolve.extend(["--applied", "--response", body]),
        None => resolve.push("--failed"),
    }
    till.cli(&resolve).exits(0);
}
