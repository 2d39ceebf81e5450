//! Budgets count or sum what is applied, over a rolling window.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Project, Ran, each, has, line};

const SCHEMA: &str = "CREATE TABLE payments (amount DECIMAL(10, 2) CHECK (amount != 13));";

const MANIFEST: &str = r#"
caller.user = "string"
consts.most = 0.30

[actions.pay]
args.amount = { type = "decimal", scale = 2 }
args.payee = { type = "string", optional = true }
checks = [{ id = "CHK_NOT_SEVEN", require = "args.amount != 7" }]
effects = [{ sql = "INSERT INTO payments VALUES (${args.amount})" }]

[[actions.pay.budgets]]
id = "BUDGET"
"#;

fn project(budget: &str) -> Project {
    Project::new(SCHEMA, &format!("{MANIFEST}{budget}")).caller("user=a")
}

fn pay(project: &Project, amounts: &[&str], flags: &[&str]) -> Value {
    let lines: Vec<_> =
        amounts.iter().map(|amount| line("pay", json!({"amount": amount}))).collect();
    json!(project.apply_with(&Vec::from_iter(lines.iter().map(String::as_str)), flags))
}

/// For each proposal, the stage that rejected it, or else its outcome.
fn ends(proposals: &Value) -> Vec<&str> {
    let proposals = proposals.as_array().unwrap().iter();
    proposals
        .map(|proposal| proposal.get("stage").unwrap_or(&proposal["outcome"]).as_str().unwrap())
        .collect()
}

#[test]
fn a_sum_is_exact_and_may_reach_its_max() {
    let project = project("sum = 'args.amount'\nmax = 'consts.most'\nwindow = '24h'");
    let proposals = pay(&project, &["0.10", "0.21", "0.20", "0.01"], &[]);
    assert_eq!(ends(&proposals), ["applied", "budget", "applied", "budget"]);
    assert_eq!(proposals[1]["reason"], "over budget: BUDGET allows at most 0.30 a day");
    assert_eq!(
        proposals[1]["checks"][1]["figures"],
        json!({"used": "0.10", "amount": "0.21", "max": "0.30"})
    );
    assert_eq!(project.rows("SELECT amount FROM payments"), json!([[0.1], [0.2]]));
}

#[test]
fn a_count_is_kept_for_each_caller_across_runs() {
    let project =
        project("per = 'caller.user'\nmax = 2\nwindow = '24h'\nreason = 'enough, ${caller.user}'");
    assert_eq!(ends(&pay(&project, &["1"], &[])), ["applied"]);
    assert_eq!(each(&pay(&project, &["1", "1"], &[]), "reason"), json!([null, "enough, a"]));
    assert_eq!(ends(&pay(&project, &["1"], &["--caller", "user=b"])), ["applied"]);
}

#[test]
fn the_window_rolls_and_a_clock_that_is_set_back_frees_nothing() {
    let project = project("sum = 'args.amount'\nmax = 10\nwindow = '24h'");
    for (now, amount, end) in [
        ("2030-01-01T12:00:00Z", "6", "applied"),
        ("2030-01-01T18:00:00Z", "4", "applied"),
        ("2030-01-02T11:59:59Z", "0.01", "budget"),
        ("2030-01-02T12:00:00Z", "6.01", "budget"),
        ("2030-01-02T12:00:00Z", "5", "applied"),
        ("2029-01-01T00:00:00Z", "0.01", "budget"),
        ("2030-01-02T18:00:00Z", "5.01", "budget"),
        ("2030-01-02T18:00:00Z", "5", "applied"),
        ("2030-02-01T00:00:00Z", "10", "applied"),
    ] {
        assert_eq!(ends(&pay(&project, &[amount], &["--now", now])), [end], "{amount} at {now}");
    }
}

#[test]
fn a_longer_window_counts_what_was_spent_before() {
    let project = project("max = 2\nwindow = '1h'");
    let at = |time: &str| pay(&project, &["1"], &["--now", &format!("2030-01-01T{time}:00Z")]);
    assert_eq!(ends(&at("01:00")), ["applied"]);
    assert_eq!(ends(&at("03:00")), ["applied"]);
    project.edit("proviso.toml", "'1h'", "'24h'");
    assert_eq!(ends(&at("05:00")), ["budget"]);
}

#[test]
fn a_budget_of_a_run_starts_afresh_with_each() {
    let project = project("max = 1\nwindow = 'run'");
    for _ in 0..2 {
        assert_eq!(ends(&pay(&project, &["1", "1"], &[])), ["applied", "budget"]);
    }
}

#[test]
fn only_what_is_applied_is_spent_and_nothing_is_handed_back() {
    let project = project("sum = 'args.amount'\nmax = 20\nwindow = '24h'");
    let proposals = pay(&project, &["7", "13", "20", "-5", "0.01"], &[]);
    assert_eq!(ends(&proposals), ["check", "failed", "applied", "budget", "budget"]);
    has(&proposals[3]["reason"], "negative");
}

#[test]
fn a_budget_applies_only_when_it_says() {
    let project = project("when = 'args.amount > 5'\nmax = 1\nwindow = '24h'");
    let proposals = pay(&project, &["1", "6", "6", "1"], &[]);
    assert_eq!(ends(&proposals), ["applied", "applied", "budget", "applied"]);
    assert_eq!(proposals[0]["checks"][1]["status"], "inapplicable");
}

#[test]
fn a_budget_that_cannot_be_evaluated_blocks() {
    let project = project("per = 'args.payee'\nmax = 5\nwindow = '24h'");
    let proposals = pay(&project, &["1"], &[]);
    assert_eq!(ends(&proposals), ["budget"]);
    assert_eq!(proposals[0]["checks"][1]["status"], "error");
}

#[test]
fn a_shared_budget_is_one_for_all_actions_and_an_own_one_is_not() {
    let own = "budgets = [{ id = 'OWN', max = 2, window = '1h' }]";
    let manifest = format!(
        "budgets.ALL = {{ max = 3, window = '1h' }}
actions.a = {{ use = ['ALL'], {own} }}
actions.b = {{ use = ['ALL'], {own} }}"
    );
    let lines = ["a", "a", "a", "b", "b"].map(|action| line(action, json!({})));
    let proposals = Project::new(SCHEMA, &manifest).apply(&lines.each_ref().map(String::as_str));
    assert_eq!(ends(&json!(proposals)), ["applied", "applied", "budget", "applied", "budget"]);
    has(&proposals[2]["reason"], "OWN");
    has(&proposals[4]["reason"], "ALL");
}

#[test]
fn the_agent_is_not_told_what_others_have_used() {
    let project = project("max = 0\nwindow = '24h'");
    let answer = &project.answers(json!([["propose", "pay", r#"{"amount": 1}"#]]))[0];
    assert_eq!(answer["stage"], "budget");
    assert_eq!(
        answer["checks"][1],
        json!({"id": "BUDGET", "status": "fail", "reason": "over budget: BUDGET allows at most 0 a day"})
    );
}

#[test]
fn processes_that_race_do_not_overspend() {
    let project = project("sum = 'args.amount'\nmax = 25\nwindow = '24h'");
    project.apply(&[]);
    project.write("race.jsonl", vec![line("pay", json!({"amount": "1"})); 20].join("\n"));
    let start =
        || project.command(&["apply", "race.jsonl"]).stdout(Stdio::piped()).spawn().unwrap();
    for racer in [start(), start(), start(), start()] {
        Ran::from(racer.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(project.rows("SELECT count(*) FROM payments"), json!([[25]]));
}

#[test]
fn mistakes_fail_the_load() {
    for (budget, error) in [
        ("window = '1h'", "needs `max`"),
        ("max = 1", "needs `window`"),
        ("max = -1\nwindow = '1h'", "not negative"),
        ("max = 'args.amount'\nwindow = '1h'", "or one of `consts`"),
        ("max = 1\nwindow = 'daily'", "or \"run\""),
        ("max = 1\nwindow = '1h'\nsum = 'args.payee'", "a number"),
        ("max = 1\nwindow = '1h'\npre = 'caller.user'", "unknown key `pre`"),
        (
            "max = 1\nwindow = '1h'\n[[actions.pay.budgets]]\nid = 'BUDGET'\nmax = 2\nwindow = 'run'",
            "is taken",
        ),
    ] {
        project(budget).cli(&["check"]).exits(2).says(error);
    }
}
