//! Many processes on one database at once.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{deliver, id, outbox, pay, refund, statuses, till};
use crate::support::{Project, Ran};

fn start(mut command: Command) -> Child {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    piped.spawn().unwrap()
}

fn finish(racer: Child) -> Ran {
    racer.wait_with_output().unwrap().into()
}

/// One process for each line. They wait for their input, so that they set off together.
fn race(till: &Project, lines: Vec<String>) -> Vec<Value> {
    let apply = |_| start(till.command(&["apply", "-", "--json"]));
    let mut racers: Vec<_> = lines.iter().map(apply).collect();
    for (racer, line) in racers.iter_mut().zip(&lines) {
        racer.stdin.take().unwrap().write_all(line.as_bytes()).unwrap();
    }
    racers.into_iter().map(|racer| finish(racer).exits(0).json()["proposals"][0].take()).collect()
}

fn count(proposals: &[Value], field: &str, value: &str) -> usize {
    proposals.iter().filter(|proposal| proposal[field] == value).count()
}

#[test]
fn thirty_two_propose_one_refund_and_it_is_paid_once() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    let proposals = race(&till, vec![pay("refund", 1, "10"); 32]);
    let outcomes = ["applied", "duplicate"].map(|outcome| count(&proposals, "outcome", outcome));
    assert_eq!(outcomes, [1, 31]);
    assert_eq!((stripe.cents(), statuses(&till)), (vec![1000], json!([["paid"]])));
    till.cli(&["verify"]).exits(0);
}

#[test]
fn thirty_two_under_one_budget_never_exceed_it() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    let proposals = race(&till, (1..=32).map(|order| pay("refund", order, "42")).collect());
    assert_eq!(count(&proposals, "stage", "budget"), 25);
    assert_eq!(stripe.cents(), [4200; 7]);
    assert_eq!(refund(&till, 33, "6.01")["stage"], "budget");
    assert_eq!(refund(&till, 33, "6")["outcome"], "applied");
}

#[test]
fn of_racing_decisions_on_a_hold_only_one_counts() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    let mut applied = 0;
    for (order, verbs) in [(1, ["approve"; 4]), (2, ["approve", "deny", "approve", "deny"])] {
        let held = refund(&till, order, "100");
        let racers =
            verbs.map(|verb| start(till.command(&[verb, id(&held), "--by", "boss", "--json"])));
        let (won, lost): (Vec<_>, Vec<_>) =
            racers.into_iter().map(finish).partition(|ran| ran.code == 0);
        assert_eq!(won.len(), 1, "{won:#?}{lost:#?}");
        lost.into_iter().for_each(|ran| drop(ran.exits(2).says("is not held")));
        applied += usize::from(won[0].json()["outcome"] == "applied");
        assert_eq!(stripe.cents(), vec![10000; applied.max(1)]);
    }
    till.cli(&["verify"]).exits(0);
}

#[test]
fn racing_deliveries_send_a_request_with_no_key_once() {
    let stripe = Stripe::with(|| Fate::Served);
    let (till, url) = (till(&stripe), stripe.service.url());
    till.edit("proviso.toml", &url, "http://127.0.0.1:0");
    assert_eq!(till.apply(&[&pay("payout", 1, "10")])[0]["outcome"], "pending");
    till.edit("proviso.toml", "http://127.0.0.1:0", &url);
    // A delivery that finds a request on its way waits for as long as that may take.
    till.edit("proviso.toml", "timeout = \"300s\"", "timeout = '4s'");
    let racers = [(); 8].map(|()| start(till.command(&["outbox", "deliver"])));
    racers.into_iter().for_each(|racer| drop(finish(racer).exits(0)));
    assert_eq!(deliver(&till), json!([]));
    assert_eq!(stripe.service.seen().len(), 1, "{}", outbox(&till));
}
