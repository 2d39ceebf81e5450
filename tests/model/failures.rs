//! A model that is down, slow, rate-limited or talking nonsense gives a clear result and no effect.

use rigs::fake_model::{Answer, FakeModel, message, ok, says};
use serde_json::json;

use super::{REFUND, calls, fails, run, shop, shop_with};
use crate::support::{each, has};

fn status(status: u16, headers: &'static str) -> Answer {
    Answer::Http(status, headers, json!({"error": {"message": "not now"}}).to_string())
}

const AT_ONCE: &str = "retry-after-ms: 1\r\n";

#[test]
fn down() {
    // Bound and not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let model = format!("url = 'http://{}'\nname = 'm'\nretries = 1", socket.local_addr().unwrap());
    fails(&shop_with(&model), "the model cannot be reached");
}

#[test]
fn slow() {
    let model = FakeModel::playing(&[Answer::Silence]);
    fails(&shop(&model, "timeout = '1s'\nretries = 0"), "did not answer within 1s");

    let shop = shop(&model, "timeout = '1h'\n[limits]\ntime = '1s'");
    let run = shop.cli(&["run", "Hello", "--json"]).exits(1).json();
    assert_eq!((&run["status"], &run["proposals"]), (&json!("limit"), &json!([])));
    has(&run["error"], "limits.time");
}

#[test]
fn passing_troubles_are_retried_and_the_effect_is_made_once() {
    let mut answers = [408, 409, 429, 500, 503].map(|code| status(code, AT_ONCE)).to_vec();
    answers.insert(0, Answer::HangUp);
    answers.extend([calls("refund", REFUND), status(502, "retry-after: 0\r\n"), says("Done.")]);
    let model = FakeModel::playing(&answers);
    let run = run(&shop(&model, "retries = 6\ncalls = 2"));
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied"]));
    assert_eq!(model.asked().len(), 9);
}

#[test]
fn rate_limited() {
    for (headers, requests, error) in [
        (AT_ONCE, 3, "the model answered 429: not now"),
        ("retry-after-ms: 1\r\nretry-after: 3600\r\n", 3, "429"),
        ("retry-after-ms: 90000\r\nretry-after: 0\r\n", 1, "asks for a wait of 90 s"),
        ("retry-after: 3600\r\n", 1, "asks for a wait of 3600 s"),
        ("retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n", 1, "asks for a wait"),
    ] {
        let model = FakeModel::playing(&[status(429, headers)]);
        fails(&shop(&model, ""), error);
        assert_eq!(model.asked().len(), requests, "{headers}");
    }
}

#[test]
fn a_refusal_is_not_retried_and_a_redirect_is_not_followed() {
    let model = FakeModel::playing(&[
        status(400, AT_ONCE),
        status(403, AT_ONCE),
        status(307, "location: /elsewhere\r\n"),
    ]);
    let shop = shop(&model, "");
    for error in ["400: not now", "403: not now", "307"] {
        fails(&shop, error);
    }
    assert_eq!(model.asked().len(), 3);
}

#[test]
fn talking_nonsense() {
    let cut = json!({"tool_calls": [{"function": {"name": "refund", "arguments": REFUND}}]});
    let cases = [
        (ok("<html>Welcome</html>"), "it is no chat completion"),
        (ok("[".repeat(100_000)), "it is no chat completion"),
        (ok(json!({"choices": []})), "it has no choices"),
        (message(json!({"content": 7})), "it is no chat completion"),
        (says(" "), "neither content nor a tool call"),
        (ok(json!({"choices": [{"message": cut, "finish_reason": "length"}]})), "was cut off"),
        (says("x".repeat(2 << 20)), "more than 1048576 bytes"),
        (says("x".repeat(20_000)), "`limits.message`"),
    ];
    let model = FakeModel::playing(&cases.clone().map(|(answer, _)| answer));
    let shop = shop(&model, "retries = 0\n[limits]\nmessage = 10000");
    for (_, error) in cases {
        fails(&shop, error);
    }
}

#[test]
fn talking_nonsense_in_json_schema_mode() {
    let model = FakeModel::playing(&[says("I have refunded you!"), says(r#"{"step": {}}"#)]);
    let shop = shop(&model, "tools = 'json-schema'");
    fails(&shop, "does not fit the JSON Schema");
    fails(&shop, "neither content nor a tool call");
}

#[test]
fn what_was_applied_before_the_model_failed_is_reported() {
    let model = FakeModel::playing(&[calls("refund", REFUND), status(500, AT_ONCE)]);
    let run = shop(&model, "").cli(&["run", "Refund A-1001", "--json"]).exits(1).json();
    has(&run["error"], "the model answered 500");
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied"]));
}
