//! The worst case claims a bound only where there is one.

use serde_json::json;

use crate::support::{Project, line};

fn project(rules: &str) -> Project {
    let manifest = format!(
        r#"
caller.user = "string"
consts.cap = 100.00

[actions.pay]
args.amount = {{ type = "decimal", scale = 2 }}
args.payee = {{ type = "string", optional = true }}
effects = [{{ sql = "INSERT INTO payments VALUES (${{args.amount}})" }}]
{rules}"#
    );
    Project::new("CREATE TABLE payments (amount DECIMAL(10, 2));", &manifest).caller("user=a")
}

#[track_caller]
fn at_most(rules: &str) -> Vec<String> {
    let text = project(rules).cli(&["inspect"]).exits(0).out;
    let lines = text.split_once("at most").unwrap().1.lines();
    lines.take_while(|line| !line.is_empty()).map(|line| line.trim().to_owned()).collect()
}

const CAPPED: &str = "checks = [{ id = 'CHK', require = 'args.amount <= consts.cap' }]";
const THREE_A_DAY: &str = "budgets = [{ id = 'B', per = 'caller.user', max = 3, window = '24h' }]";

#[test]
fn a_check_bounds_an_amount_only_if_it_always_must_hold() {
    let bounded = "args.amount: 100.00 a proposal; 100000.00 a run; unbounded over time";
    for (check, expected) in [
        ("require = 'args.amount <= consts.cap'", bounded),
        ("require = 'args.payee != null && 100.00 >= args.amount'", bounded),
        ("require = 'args.amount >= consts.cap'", "args.amount: unbounded"),
        ("require = 'args.amount <= consts.cap || args.payee == null'", "args.amount: unbounded"),
        ("require = '!(args.amount <= consts.cap)'", "args.amount: unbounded"),
        (
            "require = 'args.amount <= consts.cap', when = 'args.payee == null'",
            "args.amount: unbounded",
        ),
    ] {
        assert_eq!(
            at_most(&format!("checks = [{{ id = 'CHK', {check} }}]"))[1],
            expected,
            "{check}"
        );
    }
}

#[test]
fn the_stated_bound_is_what_the_gate_lets_through() {
    let rules = format!("{CAPPED}\n{THREE_A_DAY}");
    assert_eq!(
        at_most(&rules),
        [
            "proposals: 3 a run; 3 a day per caller.user (B)",
            "args.amount: 100.00 a proposal; 300.00 a run; 300.00 a day per caller.user (B)",
        ]
    );
    let project = project(&rules);
    let lines =
        ["100.01", "100", "100", "100", "100"].map(|amount| line("pay", json!({"amount": amount})));
    project.apply(&lines.each_ref().map(String::as_str));
    assert_eq!(project.rows("SELECT sum(amount) FROM payments"), json!([[300]]));
}

#[test]
fn a_count_does_not_bound_an_amount_and_a_sum_does_not_bound_the_count() {
    assert_eq!(at_most(THREE_A_DAY)[1], "args.amount: unbounded");
    assert_eq!(
        at_most("budgets = [{ id = 'B', sum = 'args.amount', max = 50, window = '7d' }]"),
        [
            "proposals: 1000 a run; unbounded over time",
            "args.amount: 50 a proposal; 50 a run; 50 in 7 days in all (B)",
        ]
    );
}

#[test]
fn a_budget_that_can_be_got_round_is_no_bound() {
    for (budget, expected) in [
        ("window = 'run'", "3 a run; unbounded over time"),
        ("window = '1h', per = 'run.id'", "3 a run; 3 an hour per run.id (B); unbounded over time"),
        (
            "window = '1h', per = 'args.payee'",
            "1000 a run; 3 an hour per args.payee, which the agent can vary (B); unbounded over time",
        ),
        (
            "window = '1h', when = 'args.amount > 5'",
            "1000 a run; 3 an hour in all, when args.amount > 5 (B); unbounded over time",
        ),
        // A run may last 60 seconds, and wait 10 more for the database.
        ("window = '30s'", "9 a run; 3 in 30s in all (B)"),
    ] {
        let lines = at_most(&format!("budgets = [{{ id = 'B', max = 3, {budget} }}]"));
        assert_eq!(lines[0], format!("proposals: {expected}"));
    }
}

#[test]
fn an_int_is_totalled_only_if_a_budget_sums_it() {
    let arg = "args.count = { type = 'int', max = 9 }";
    assert_eq!(at_most(arg)[2], "args.count: 9");
    let summed =
        format!("{arg}\nbudgets = [{{ id = 'B', sum = 'args.count', max = 20, window = 'run' }}]");
    assert_eq!(at_most(&summed)[2], "args.count: 9 a proposal; 20 a run; unbounded over time");
}
