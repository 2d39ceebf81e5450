//! A SQLite database that is full or locked.

use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::channel;

use serde_json::json;

use crate::crash::audit::audit;
use crate::support::service::wait_until;
use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{outbox, pay, statuses, till};
use crate::support::{Ran, each, has};

#[cfg(unix)]
#[test]
fn a_full_disk_stops_the_run_and_leaves_nothing_half_done() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    till.edit("proviso.toml", "timeout = \"300s\"", "timeout = '2s'");
    let mut told = Vec::new();
    // The room runs out at another step each time.
    for (round, blocks) in (80..=360).step_by(40).enumerate() {
        let orders = 5 * round + 1..=5 * round + 5;
        let lines: Vec<_> = orders.clone().map(|order| pay("refund", order, "1")).collect();
        till.write("all.jsonl", lines.join("\n"));
        let apply = till.command(&["apply", "all.jsonl", "--json"]);
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\""), "sh"]);
        limited.arg(apply.get_program()).args(apply.get_args()).current_dir(till.path(""));
        let run = Ran::of(&mut limited).exits(1).json();
        has(&run["error"], "the database failed");
        for (order, proposal) in orders.zip(run["proposals"].as_array().unwrap()) {
            let rows = till.rows(&format!("SELECT count(*) FROM refunds WHERE order_id = {order}"));
            assert_eq!(rows, json!([[i32::from(proposal["outcome"] != "failed")]]), "{proposal}");
            told.extend((proposal["outcome"] == "applied").then_some((order, "applied")));
        }
    }
    audit(&till, &stripe, &told);
    assert!(!stripe.paid().is_empty());
}

#[test]
fn a_locked_database_fails_the_proposal_and_sends_nothing() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    till.edit("proviso.toml", "lock_time = \"300s\"", "lock_time = '100ms'");
    till.write("two.jsonl", [1, 2].map(|order| pay("refund", order, "1")).join("\n"));
    let other = till.db();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let run = till.cli(&["apply", "two.jsonl", "--json"]).exits(1).json();
    has(&run["error"], "the database is locked");
    assert_eq!(each(&run["proposals"], "outcome"), json!(["failed"]));
    drop(other);
    assert_eq!((statuses(&till), stripe.service.seen().len()), (json!([]), 0));
}

#[test]
fn an_answer_that_a_lock_keeps_out_leaves_the_proposal_pending() {
    let (release, released) = channel();
    let released = Mutex::new(released);
    let stripe = Stripe::with(move || released.lock().unwrap().recv().unwrap());
    let till = till(&stripe);
    till.edit("proviso.toml", "lock_time = \"300s\"", "lock_time = '100ms'");
    till.write("one.jsonl", pay("refund", 1, "1"));
    let mut apply = till.command(&["apply", "one.jsonl", "--json"]);
    let sender = apply.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the request arrives", || !stripe.service.seen().is_empty());
    let other = till.db();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    release.send(Fate::Served).unwrap();
    let run = Ran::from(sender.wait_with_output().unwrap()).exits(1).says("is locked").json();
    drop(other);
    assert_eq!(each(&run["proposals"], "outcome"), json!(["pending"]));
    assert_eq!((each(&outbox(&till), "state"), stripe.cents()), (json!(["sending"]), vec![100]));
}
