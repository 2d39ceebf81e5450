//! The `model` import and `builtin:chat`, against a script and against a fake endpoint.

mod apis;
mod failures;
mod habits;
mod limits;
mod sessions;
mod wire;

use rigs::fake_model::{Answer, FakeModel, message};
use serde_json::{Value, json};

use crate::support::{Project, each, has};

/// examples/chat, with its database made and with this as the body of its `[model]`.
fn shop_with(model: &str) -> Project {
    let shop = Project::example("chat").caller("customer_id=C-1");
    shop.apply(&[]);
    shop.edit("proviso.toml", r#"script = "script.jsonl""#, model);
    shop
}

fn shop(model: &FakeModel, more: &str) -> Project {
    shop_with(&format!("url = '{}'\nname = 'fake'\n{more}", model.url))
}

fn calls(name: &str, arguments: impl Into<Value>) -> Answer {
    let function = json!({"name": name, "arguments": arguments.into()});
    message(json!({"content": null, "tool_calls": [{"id": "c7", "function": function}]}))
}

const REFUND: &str = r#"{"order_id": "A-1001", "amount": "50"}"#;

#[track_caller]
fn run(shop: &Project) -> Value {
    shop.cli(&["run", "Refund A-1001", "--json"]).exits(0).json()
}

/// Asserts that a run ends in this error, with no proposal and no effect, and that it replays.
#[track_caller]
fn fails(shop: &Project, error: &str) {
    let before = shop.state();
    let run = shop.cli(&["run", "Refund A-1001", "--json"]).exits(1).json();
    has(&run["error"], error);
    assert_eq!((&run["status"], &run["proposals"]), (&json!("error"), &json!([])));
    assert_eq!(shop.state(), before);
    shop.cli(&["replay", "last"]).exits(0);
}

/// A step of the puppet.
fn chat(request: Value) -> Value {
    json!(["chat", request.to_string()])
}

fn hello() -> Value {
    chat(json!({"messages": [{"role": "user", "content": "Hello"}]}))
}

#[test]
fn the_example_runs_with_no_key() {
    let shop = Project::example("chat").caller("customer_id=C-1");
    shop.cli(&["test"]).exits(0).says("2 passed");
    shop.cli(&["check", "-m", "live.toml"]).exits(0);
    let run = run(&shop);
    assert_eq!(each(&run["proposals"], "outcome"), json!(["rejected", "applied"]));
    assert_eq!(shop.rows("SELECT order_id, amount FROM refunds"), json!([["A-1001", 50]]));
}

#[test]
fn the_examples_live_manifest_reaches_an_endpoint() {
    let model = FakeModel::playing(&[calls("refund", REFUND), message(json!({"content": "Done"}))]);
    let shop = Project::example("chat").caller("customer_id=C-1");
    let mut command = shop.command(&["run", "-m", "live.toml", "Refund A-1001"]);
    command.env("MODEL_URL", &model.url).env("MODEL_KEY", "sk-test");
    crate::support::Ran::of(&mut command).exits(0).says("1 applied");
}

#[test]
fn the_replies_in_the_ledger_make_a_script() {
    let model = FakeModel::playing(&[calls("refund", REFUND), message(json!({"content": "Done"}))]);
    let live = shop(&model, "");
    run(&live);
    let shown = live.cli(&["show", "last", "--json"]).json();
    let entries = shown["entries"].as_array().unwrap().iter();
    let replies = entries.filter(|entry| entry["body"]["function"] == "chat");
    let scripted = shop_with("script = 'recorded.jsonl'");
    let lines: Vec<_> = replies.map(|entry| entry["data"].to_string()).collect();
    scripted.write("recorded.jsonl", lines.join("\n"));
    assert_eq!(run(&scripted)["output"], "Done");
    assert_eq!(scripted.rows("SELECT amount FROM refunds"), json!([[50]]));
}

#[test]
fn a_script_that_runs_out_or_is_malformed_says_so() {
    let shop = shop_with("script = 'other.jsonl'");
    shop.cli(&["check"]).exits(2).says("other.jsonl");
    shop.write("other.jsonl", "{\"content\": \"Hi\"}\n{\"contnet\": \"Hi\"}");
    shop.cli(&["check"]).exits(2).says("other.jsonl: line 2: unknown field `contnet`");
    shop.write("other.jsonl", r#"{"tool_calls": [{"name": "order", "arguments": {}}]}"#);
    fails(&shop, "the model's script has only 1 replies");
}

#[test]
fn a_mistake_under_model_is_a_load_error() {
    let url = "url = 'http://127.0.0.1/v1'\nname = 'm'";
    for (body, error) in [
        (format!("{url}\nkey = 'sk-1'"), "since the manifest is recorded"),
        (format!("{url}\nparams.stream = true"), "Proviso sets a request's `stream` itself"),
        (format!("{url}\nparams.max_completion_tokens = 9"), "Proviso sets"),
        (format!("{url}\ntools = 'json'"), "json-schema"),
        (format!("{url}\nscript = 'script.jsonl'"), "script"),
        (format!("{url}\nretrys = 1"), "retries"),
        ("url = 'http://127.0.0.1/v1'".to_owned(), "name"),
    ] {
        let shop = Project::example("chat");
        shop.edit("proviso.toml", r#"script = "script.jsonl""#, &body);
        shop.cli(&["check"]).exits(2).says(error);
    }
}
