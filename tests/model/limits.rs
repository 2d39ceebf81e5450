//! What one run may use of the model.

use rigs::fake_model::{FakeModel, ok, says};
use serde_json::{Value, json};

use super::{calls, chat, fails, hello, shop};
use crate::support::{each, has};

#[test]
fn a_model_that_never_answers_is_stopped_at_its_calls() {
    let model = FakeModel::playing(&[calls("order", r#"{"order_id": "A-1001"}"#)]);
    fails(&shop(&model, "calls = 3"), "a run may call the model 3 times (`model.calls`)");
    assert_eq!(model.asked().len(), 3);
}

#[test]
fn tokens_are_counted_and_each_reply_is_capped_at_what_is_left() {
    let usage = json!({"prompt_tokens": 300, "completion_tokens": 100, "total_tokens": 400});
    let reply = json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage});
    let model = FakeModel::playing(&[ok(reply)]);
    let with_limit =
        |most| chat(json!({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": most}));
    let answers = shop(&model, "tokens = 1000\nmax_tokens = 500").answers(json!([
        with_limit(9000),
        with_limit(20),
        hello(),
        hello()
    ]));
    assert_eq!(answers[0]["usage"], json!({"input": 300, "output": 100}));
    has(&answers[3]["message"], "a run may use 1000 tokens");
    let bodies: Value = model.asked().into_iter().map(|asked| asked.body).collect();
    // 800 are used, and the third request is estimated at 12.
    assert_eq!(each(&bodies, "max_tokens"), json!([500, 20, 188]));
}

#[test]
fn a_reply_without_usage_is_charged_an_estimate() {
    let model = FakeModel::playing(&[says("word".repeat(600))]);
    let answers = shop(&model, "tokens = 1000").answers(json!([hello(), hello(), hello()]));
    assert_eq!(each(&answers, "code"), json!([null, null, "limit"]));
}

#[test]
fn a_reply_that_is_of_no_use_is_charged_all_the_same() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 990});
    let reply = json!({"choices": [{"message": {"content": ""}}], "usage": usage});
    let model = FakeModel::playing(&[ok(reply)]);
    let answers = shop(&model, "tokens = 1000").answers(json!([hello(), hello()]));
    assert_eq!(each(&answers, "code"), json!(["failed", "limit"]));
}

#[test]
fn a_request_that_is_over_the_limit_by_itself_is_not_sent() {
    let model = FakeModel::playing(&[says("Hi")]);
    fails(&shop(&model, "tokens = 50"), "`model.tokens`");
    assert_eq!(model.asked().len(), 0);
}
