//! A session's history is whole, whatever runs at once, or else its rules block.

use proviso::{Host, Outcome, Request};
use serde_json::json;

use super::{assistant, pay, propose, query};
use crate::support::{guest, has};

#[tokio::test(flavor = "multi_thread")]
async fn runs_at_once_cannot_pass_a_limit_together() {
    let assistant = tokio::task::spawn_blocking(|| assistant("")).await.unwrap();
    let host = Host::builder(assistant.path("")).agent(guest("puppet")).open().await.unwrap();
    let script = json!([propose("reset_password", json!({}))]).to_string();
    let mut runs = tokio::task::JoinSet::new();
    for number in 0..24 {
        let request = Request::new(&script).caller("user", "U-1").session((number % 2).to_string());
        let host = host.clone();
        runs.spawn(async move { host.run(request).await.unwrap().proposals[0].outcome });
    }
    let outcomes = runs.join_all().await;
    let count = |wanted| outcomes.iter().filter(|outcome| **outcome == wanted).count();
    assert_eq!((count(Outcome::Applied), count(Outcome::Rejected)), (6, 18));
    host.close().await.unwrap();
    tokio::task::spawn_blocking(move || drop(assistant)).await.unwrap();
}

#[test]
fn a_proposal_is_in_the_history_as_it_stands_now_and_not_in_its_own() {
    let assistant = assistant("");
    assistant.edit(
        "proviso.toml",
        "[actions.reset_password]",
        "[actions.reset_password]\nconfirm_if = 'true'",
    );
    let reset = propose("reset_password", json!({}));
    let run = assistant.turn("s", &vec![reset.clone(); 4]);
    assert_eq!(
        crate::support::each(&run["proposals"], "outcome"),
        json!(["held", "held", "held", "rejected"])
    );
    let answer = |word, number: usize| {
        assistant
            .cli(&[
                word,
                run["proposals"][number]["id"].as_str().unwrap(),
                "--caller",
                "user=U-1",
                "--json",
            ])
            .json()
    };
    assert_eq!(answer("confirm", 0)["outcome"], "applied");
    answer("decline", 1);
    assert_eq!(assistant.outcomes("s", &[reset.clone(), reset]), json!(["held", "rejected"]));

    // A confirmation is decided on the history as it is by then.
    assistant.turn("s", &[propose("verify", json!({"pin": "0"}))]);
    has(&answer("confirm", 2)["reason"], "a check of identity has failed");
    assistant.replays(&run);
}

#[test]
fn a_session_that_began_under_other_rules_blocks() {
    let assistant = assistant("");
    let rules = assistant.read("proviso.toml");
    let send = propose("send", json!({"to": "a", "body": "b"}));
    let is_cut = |session: &str| {
        let run = assistant.turn(
            session,
            &[send.clone(), propose("plan", json!({"actions": []})), pay("DE-LANDLORD-01")],
        );
        has(&run["proposals"][0]["reason"], "start a new one");
        assert_eq!(
            crate::support::each(&run["proposals"], "outcome"),
            json!(["rejected", "rejected", "held"])
        );
        assistant.replays(&run);
    };
    assistant.write("proviso.toml", rules.split("[actions.pay]").next().unwrap());
    assistant.turn("no history", &[query("contacts", json!({}))]);
    assistant.write("proviso.toml", rules.replace(r#"["name", "account"]"#, "true"));
    assistant.turn("more trust", &[query("contacts", json!({}))]);
    assistant.write("proviso.toml", &rules);
    is_cut("no history");
    is_cut("more trust");
    assert_eq!(assistant.outcomes("new", &[send]), json!(["applied"]));
}

#[test]
fn a_list_that_has_grown_too_large_blocks_its_rules_and_no_others() {
    let assistant = assistant("");
    assistant.execute(&format!(
        "UPDATE inbox SET sender = 'a@ours.example', body = '{}'",
        "x".repeat(900_000)
    ));
    let send = propose("send", json!({"to": "a", "body": "b"}));
    for _ in 0..10 {
        let steps = [
            query("inbox", json!({})),
            json!(["panic", "an answer this large cannot be the output"]),
        ];
        crate::support::Ran::of(&mut assistant.in_session("s", &steps, &[])).exits(1);
    }
    let run = assistant.turn("s", &[send, propose("reset_password", json!({}))]);
    has(&run["proposals"][0]["reason"], "more than 10000 items or 8388608 bytes");
    assert_eq!(run["proposals"][1]["outcome"], "applied");
}
