//! `--session` keeps a conversation, for one caller of one agent.

use proviso::{Host, Request};
use rigs::fake_model::{Answer, FakeModel, says};
use serde_json::{Value, json};

use super::{REFUND, calls, shop};
use crate::support::{Project, each, has};

fn counting() -> FakeModel {
    FakeModel::new(|number, _| says(format!("reply {number}")))
}

/// All that the model was last told, but for the system prompt.
fn conversation(model: &FakeModel) -> Value {
    let contents = each(&model.asked().pop().unwrap().body["messages"], "content");
    json!(contents.as_array().unwrap()[1..])
}

#[track_caller]
fn say(shop: &Project, input: &str, flags: &[&str]) {
    shop.cli(&[&["run", input, "--session", "s"], flags].concat()).exits(0);
}

#[test]
fn a_session_is_bound_to_its_caller_and_its_agent() {
    let model = counting();
    let shop = shop(&model, "");
    say(&shop, "one", &[]);
    say(&shop, "another caller", &["--caller", "customer_id=C-2"]);
    assert_eq!(conversation(&model), json!(["another caller"]));
    shop.cli(&["run", "another id", "--session", "t"]).exits(0);
    assert_eq!(conversation(&model), json!(["another id"]));
    shop.cli(&["run", "no session"]).exits(0);
    assert_eq!(conversation(&model), json!(["no session"]));
    say(&shop, "two", &[]);
    assert_eq!(conversation(&model), json!(["one", "reply 0", "two"]));

    shop.edit("proviso.toml", "[agent]", "[agent]\nname = 'other'");
    say(&shop, "another agent", &[]);
    assert_eq!(conversation(&model), json!(["another agent"]));
}

#[test]
fn a_failed_run_is_a_turn_and_a_dry_or_repeated_one_is_not() {
    let model = FakeModel::playing(&[Answer::Http(400, "", String::new()), says("Yes")]);
    let shop = shop(&model, "");
    shop.cli(&["run", "one", "--session", "s"]).exits(1);
    say(&shop, "dry", &["--dry-run"]);
    assert_eq!(conversation(&model)[0], "one");
    say(&shop, "two", &["--key", "k"]);
    say(&shop, "two", &["--key", "k"]);
    say(&shop, "three", &[]);
    assert_eq!(
        conversation(&model),
        json!(["one", "(This turn ended in an error.)", "two", "Yes", "three"])
    );
}

#[test]
fn a_session_that_has_grown_too_long_is_refused_and_not_cut() {
    let model = counting();
    let shop = shop(&model, "[limits]\nmessage = 6000");
    say(&shop, &"x".repeat(2900), &[]);
    shop.cli(&["run", &"x".repeat(3200), "--session", "s"]).exits(1).says("limits.message");
    shop.cli(&["run", "more", "--session", "s"]).exits(2).says("start a new one");
    shop.cli(&["run", "more", "--session", "a\nb"]).exits(2).says("on one line");
}

#[test]
fn the_limit_on_a_session_counts_what_was_said_and_not_its_json() {
    let model = counting();
    let shop = shop(&model, "[limits]\nmessage = 6000");
    say(&shop, &"\"".repeat(1500), &[]);
    shop.cli(&["run", &"\"".repeat(2000), "--session", "s"]).exits(1);
    // The run starts, and it is its request to the model that is too large.
    shop.cli(&["run", "more", "--session", "s"]).exits(1).says("limits.message");
}

#[tokio::test]
async fn a_file_of_proposals_is_no_turn() {
    let model = counting();
    let shop = shop(&model, "");
    let host = Host::open(shop.path("proviso.toml")).await.unwrap();
    host.apply(Request::new("").caller("customer_id", "C-1").session("s"), "").await.unwrap();
    host.close().await.unwrap();
    say(&shop, "one", &[]);
    assert_eq!(conversation(&model), json!(["one"]));
}

#[test]
fn a_turn_has_its_proposals_as_they_stand_now_and_replays_as_they_stood() {
    let model = FakeModel::playing(&[
        calls("refund", REFUND),
        Answer::Http(400, "", String::new()),
        says("Yes"),
    ]);
    let shop = shop(&model, "");
    shop.edit("policy.toml", "result =", "hold_if = 'true'\nresult =");
    shop.cli(&["run", "Refund it", "--session", "s"]).exits(1);
    say(&shop, "Well?", &[]);
    has(&conversation(&model)[2], "waiting for approval");
    let waiting = shop.cli(&["show", "last", "--json"]).json()["run"].as_str().unwrap().to_owned();

    let id = shop.cli(&["holds", "--json"]).json()["holds"][0]["id"].as_str().unwrap().to_owned();
    shop.cli(&["approve", &id, "--by", "manager"]).exits(0);
    // The second finds the turn in its row, and not in the ledger.
    for _ in 0..2 {
        say(&shop, "And now?", &[]);
        has(
            &conversation(&model)[2],
            r#"refund {"amount":"50.00","order_id":"A-1001"}: {"outcome":"applied""#,
        );
        shop.cli(&["replay", "last"]).exits(0);
    }
    assert_eq!(shop.rows("SELECT count(*) FROM proviso_sessions WHERE turn IS NULL"), json!([[0]]));
    shop.cli(&["replay", &waiting]).exits(0);
}

#[test]
fn a_run_that_paid_and_was_killed_is_a_turn() {
    let model = FakeModel::playing(&[calls("refund", REFUND), Answer::Silence, says("Yes")]);
    let shop = shop(&model, "");
    let mut killed =
        shop.command(&["run", "Refund it", "--session", "s", "--json"]).spawn().unwrap();
    while model.asked().len() < 2 && killed.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    killed.kill().and_then(|()| killed.wait()).unwrap();
    say(&shop, "Did that work?", &[]);
    has(&conversation(&model)[2], r#""outcome":"applied""#);
    shop.cli(&["replay", "last"]).exits(0);
}

#[test]
fn a_session_that_is_too_long_for_the_model_goes_on_with_its_latest_turns() {
    let model = FakeModel::new(|number, body| match body["messages"].to_string().len() {
        6_000.. => {
            Answer::Http(400, "", json!({"error": {"code": "context_length_exceeded"}}).to_string())
        }
        _ if number == 0 => calls("refund", REFUND),
        _ => says("Noted."),
    });
    let shop = shop(&model, "");
    say(&shop, "Refund it", &[]);
    shop.cli(&["run", &"x".repeat(9_000), "--session", "s"])
        .exits(1)
        .says("context_length_exceeded");
    for _ in 0..4 {
        say(&shop, &"y".repeat(2_000), &[]);
    }
    let first = &conversation(&model)[0];
    has(first, "earlier turns are left out");
    has(first, r#""outcome":"applied""#);
}
