//! `proviso test` fails when it should, and says how.

use serde_json::{Value, json};

use crate::support::Project;

fn test(case: Value) -> crate::support::Ran {
    let shop = Project::example("refund");
    shop.write("cases.jsonl", format!("\n{case}"));
    let ran = shop.cli(&["test"]);
    assert!(!shop.path("shop.db").exists());
    ran
}

fn with_step(extra: Value) -> Value {
    let mut step = json!({"action": "refund", "args": {"order_id": "A-1002", "amount": 5}, "expect": "rejected"});
    step.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"caller": {"customer_id": "C-1"}, "steps": [step]})
}

#[test]
fn each_kind_of_expectation_can_fail() {
    let caller = json!({"customer_id": "C-1"});
    for (case, failure) in [
        (
            with_step(json!({"expect": "applied"})),
            "step 1: expected applied, but it was rejected (outside window)",
        ),
        (with_step(json!({"stage": "schema"})), "expected stage `schema`, but it was `check`"),
        (
            with_step(json!({"check": "CHK_UNDER_CAP"})),
            "expected check `CHK_UNDER_CAP`, but it was `CHK_IN_WINDOW`",
        ),
        (with_step(json!({"reason": "too old"})), "expected reason `too old`"),
        (with_step(json!({"result": 1})), "expected result `1`, but there was none"),
        (
            json!({"caller": caller, "steps": [{"input": "A-1001", "expect": []}]}),
            "expected outcomes `[]`",
        ),
        (
            json!({"caller": caller, "steps": [{"input": "", "expect": [], "output": "hello"}]}),
            "expected output `hello`",
        ),
        (
            json!({"steps": [], "assert": [{"sql": "SELECT count(*) FROM orders", "rows": [[1]]}]}),
            "expected [[1]], but found [[6]]",
        ),
        (
            json!({"steps": [], "setup": "DROP TABLE ghosts", "assert": [{"sql": "SELECT 1", "rows": [[1]]}]}),
            "no such table: ghosts",
        ),
    ] {
        test(case).exits(1).says("FAIL  line 2").says(failure).says("0 passed, 1 failed");
    }
}

#[test]
fn a_case_that_could_not_fail_is_refused() {
    test(with_step(json!({"reson": "x"})))
        .exits(2)
        .says("cases.jsonl:2: step 1: unknown field `reson`");
    test(json!({"steps": [{"action": "refund"}]})).exits(2).says("missing field `expect`");
    test(json!({"steps": []})).exits(2).says("cannot fail");
}
