//! Proposals that wait for a person. Every command is a new process, so each hold survives a restart.

use serde_json::{Value, json};

use crate::support::stripe::Stripe;
use crate::support::till::{id, pay, refund, statuses, till};
use crate::support::{Project, Ran, each, has};

fn holding() -> (Stripe, Project, Value) {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    let held = refund(&till, 1, "240");
    assert_eq!(held["outcome"], "held");
    (stripe, till, held)
}

fn decide(till: &Project, verb: &str, held: &Value, flags: &[&str]) -> Ran {
    till.cli(&[&[verb, id(held), "--by", "boss", "--json"], flags].concat())
}

fn holds(till: &Project, flags: &[&str]) -> Value {
    till.cli(&[&["holds", "--json"], flags].concat()).exits(0).json()["holds"].take()
}

#[test]
fn the_approver_sees_the_args_the_figures_and_the_exact_effects() {
    let (stripe, till, held) = holding();
    assert_eq!((statuses(&till), stripe.service.seen().len()), (json!([]), 0));
    let hold = &holds(&till, &[])[0];
    assert_eq!(
        (&hold["args"]["amount"], &hold["caller"]["user"]),
        (&json!("240.00"), &json!("u1"))
    );
    assert_eq!(hold["checks"][0]["figures"]["order.cents"], 50000);
    assert_eq!(hold["effects"][0]["values"], json!([held["id"], 1, 24000]));
    let form = format!("payment_intent=pi_1&amount=24000&proposal={}", id(&held));
    till.cli(&["holds"]).says("order.cents=50000").says("stripe POST /v1/refunds").says(&form);

    let approved = decide(&till, "approve", &held, &["--note", "rang them"]).exits(0).json();
    assert_eq!((&approved["outcome"], &approved["id"]), (&json!("applied"), &held["id"]));
    assert_eq!(stripe.service.seen()[0].body, form);
    assert_eq!((statuses(&till), holds(&till, &[])), (json!([["paid"]]), json!([])));
    decide(&till, "approve", &held, &[]).exits(2).says("is not held: it is applied");
    till.cli(&["show", "last"]).says("approved by boss: rang them");
    till.cli(&["verify"]).exits(0);
}

#[test]
fn a_hold_keeps_its_budget_and_its_business_key_until_it_is_denied() {
    let (stripe, till, held) = holding();
    assert_eq!(refund(&till, 1, "10")["first"], json!({"id": held["id"], "outcome": "held"}));
    assert_eq!(refund(&till, 2, "61")["stage"], "budget");
    assert_eq!(decide(&till, "deny", &held, &[]).exits(0).json()["stage"], "review");
    decide(&till, "approve", &held, &[]).exits(2).says("an approver denied it");
    assert_eq!(refund(&till, 1, "61")["outcome"], "applied");
    assert_eq!(stripe.cents(), [6100]);
}

#[test]
fn an_order_that_changed_while_it_was_held_is_not_paid() {
    for (cents, intent, reason) in
        [(100, "pi_1", "amount > total"), (50000, "pi_other", "has changed since it was held")]
    {
        let (stripe, till, held) = holding();
        till.propose("change", json!({"order": 1, "cents": cents, "intent": intent}));
        let decided = decide(&till, "approve", &held, &["--fail-on", "rejected"]).exits(1).json();
        has(&decided["reason"], reason);
        assert_eq!((statuses(&till), stripe.service.seen().len()), (json!([]), 0));
        assert_eq!(refund(&till, 2, "300")["outcome"], "held", "its budget is free again");
    }
}

#[test]
fn an_approval_is_under_the_policy_now_in_force() {
    for (old, new, reason) in [
        ("max = 300", "max = 200", "over budget"),
        ("caller.user", "agent.actions = ['change']\ncaller.user", "the policy has changed"),
    ] {
        let (stripe, till, held) = holding();
        till.edit("proviso.toml", old, new);
        has(&decide(&till, "approve", &held, &[]).exits(0).json()["reason"], reason);
        assert_eq!(stripe.service.seen().len(), 0);
    }
}

#[test]
fn the_caller_cannot_approve_and_nor_can_another_agents_manifest() {
    let (_stripe, till, held) = holding();
    till.cli(&["approve", id(&held), "--by", " U1"]).exits(2).says("someone else has to decide");
    till.cli(&["approve", id(&held), "--by", ""]).exits(2).says("needs a name");
    till.write(
        "other.toml",
        till.read("proviso.toml").replace("caller.user", "agent.name = 'other'\ncaller.user"),
    );
    decide(&till, "approve", &held, &["-m", "other.toml"]).exits(2).says("this agent has no hold");
    assert_eq!(each(&holds(&till, &[]), "id"), json!([held["id"]]));
}

#[test]
fn a_hold_expires_and_frees_what_it_kept() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    let (start, last, end) =
        ("2020-01-01T00:00:00Z", "2020-01-01T00:59:59Z", "2020-01-01T01:00:00Z");
    let propose = |now| till.apply_with(&[&pay("refund", 1, "240")], &["--now", now]).remove(0);
    let first = propose(start);
    assert_eq!(holds(&till, &["--now", last])[0]["expires"], end);
    assert_eq!(propose(last)["outcome"], "duplicate");
    let second = propose(end);
    assert_eq!(second["outcome"], "held");
    for held in [first, second] {
        decide(&till, "approve", &held, &[]).exits(2).says("the hold expired");
    }
    assert_eq!(stripe.service.seen().len(), 0);
}

#[test]
fn listing_holds_as_at_a_later_time_ends_none() {
    let (_stripe, till, held) = holding();
    assert_eq!(holds(&till, &["--now", "2999-01-01T00:00:00Z"]), json!([]));
    assert_eq!(decide(&till, "approve", &held, &[]).exits(0).json()["outcome"], "applied");
}

#[test]
fn an_agent_is_told_that_it_is_held_and_can_ask_later() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    let held = &till.answers(json!([["propose", "refund", r#"{"order": 1, "amount": 240}"#]]))[0];
    let ask = |till: &Project| till.answers(json!([["outcome", id(held)]]))[0].take();
    assert_eq!([&held["outcome"], &ask(&till)["outcome"]], ["held", "held"]);
    decide(&till, "approve", held, &[]).exits(0);
    assert_eq!(ask(&till)["result"], "re_1");
    assert!(ask(&till.caller("user=u2")).to_string().contains("there is no proposal"));
}

#[test]
fn a_time_and_a_returned_row_do_not_count_as_changes() {
    let project = Project::new(
        "CREATE TABLE stamps (n BIGINT, made TIMESTAMP); CREATE TABLE copies (n BIGINT);",
        r#"[actions.a]
hold_if = "true"
effects = [
    { name = "stamp", sql = "INSERT INTO stamps VALUES (7, ${now}) RETURNING n" },
    { sql = "INSERT INTO copies VALUES (${stamp.n})" },
]"#,
    );
    let held = project.propose("a", json!({}));
    assert_eq!(decide(&project, "approve", &held, &[]).exits(0).json()["outcome"], "applied");
    assert_eq!(project.rows("SELECT n FROM copies"), json!([[7]]));
}
