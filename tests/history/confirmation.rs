//! `confirm_if`: only the caller can say yes, and they are shown the host's sentence.

use serde_json::{Value, json};

use super::{assistant, pay, propose};
use crate::support::{Project, Ran, has};

fn large() -> Value {
    propose("pay", json!({"account": "XX-1", "amount": "5000"}))
}

fn id(run: &Value) -> &str {
    run["proposals"][0]["id"].as_str().unwrap()
}

fn answer(project: &Project, word: &str, run: &Value, user: &str) -> Ran {
    project.cli(&[word, id(run), "--caller", &format!("user={user}"), "--json"])
}

#[test]
fn only_its_caller_confirms_and_only_once() {
    let assistant = assistant("");
    let run = assistant.turn("s", &[pay("XX-1")]);
    let told: Value = serde_json::from_str(run["output"].as_str().unwrap()).unwrap();
    assert_eq!((&told[0]["awaits"], &told[0]["summary"]), (&json!("caller"), &Value::Null));
    assert_eq!(run["proposals"][0]["summary"], "Pay 5.00 to XX-1");

    for word in ["confirm", "decline"] {
        answer(&assistant, word, &run, "U-2").exits(2).says("for this caller");
    }
    assistant
        .cli(&["approve", id(&run), "--by", "manager"])
        .exits(2)
        .says("waits only for its caller");
    assert_eq!(assistant.rows("SELECT * FROM payments"), json!([]));

    let confirmed = answer(&assistant, "confirm", &run, "U-1").exits(0).json();
    assert_eq!((&confirmed["outcome"], &confirmed["awaits"]), (&json!("applied"), &Value::Null));
    answer(&assistant, "confirm", &run, "U-1").exits(2).says("it is applied");
    assert!(!answer(&assistant, "confirm", &run, "U-2").exits(2).out.contains("applied"));
    assert_eq!(assistant.rows("SELECT count(*) FROM payments"), json!([[1]]));
    assistant.cli(&["show", id(&run)]).says("confirmed by the caller");
    assistant.replays(&run);
    assistant.cli(&["verify"]).exits(0);
}

#[test]
fn with_hold_if_too_both_say_yes_in_either_order() {
    let assistant = assistant("");
    let approve = |run: &Value| assistant.cli(&["approve", id(run), "--by", "manager", "--json"]);
    let [first, second, third] = ["a", "b", "c"].map(|session| assistant.turn(session, &[large()]));
    let expires = assistant.cli(&["holds", "--json"]).json()["holds"][0]["expires"].clone();

    assert_eq!(answer(&assistant, "confirm", &first, "U-1").json()["awaits"], "approver");
    answer(&assistant, "confirm", &first, "U-1").exits(2).says("waits only for an approver");
    assert_eq!(approve(&second).json()["awaits"], "caller");
    answer(&assistant, "confirm", &third, "U-1").exits(0);
    let holds = &assistant.cli(&["holds", "--json"]).json()["holds"];
    assert_eq!(
        (&holds[0]["expires"], &holds[1]["consents"]),
        (&expires, &json!([{"party": "approver", "by": "manager"}]))
    );
    assert_eq!(assistant.rows("SELECT * FROM payments"), json!([]));

    assert_eq!(approve(&first).json()["outcome"], "applied");
    assert_eq!(answer(&assistant, "confirm", &second, "U-1").json()["outcome"], "applied");
    has(&answer(&assistant, "decline", &third, "U-1").json()["reason"], "the caller declined it");
    assert_eq!(assistant.rows("SELECT count(*) FROM payments"), json!([[2]]));
    [first, second, third].iter().for_each(|run| assistant.replays(run));
    assistant.cli(&["verify"]).exits(0);
}

#[test]
fn a_caller_cannot_stand_in_for_an_approver_nor_a_new_rule_for_the_caller() {
    let assistant = assistant("");
    assistant.say("typed", "Pay XX-1");
    let typed = assistant.turn("typed", &[large()]);
    assert_eq!(typed["proposals"][0]["awaits"], "approver");
    for word in ["confirm", "decline"] {
        answer(&assistant, word, &typed, "U-1").exits(2).says("waits only for an approver");
    }
    let both = assistant.turn("s", &[large()]);
    assistant.edit("proviso.toml", "!grounded(args.account)", "false && !grounded(args.account)");
    assert_eq!(
        assistant.cli(&["approve", id(&both), "--by", "manager", "--json"]).json()["awaits"],
        "caller"
    );
}

#[test]
fn the_agents_text_cannot_pass_for_the_hosts() {
    let assistant = assistant(
        "[actions.bare]\nargs.to = 'string'\nconfirm_if = 'true'\n\
        [actions.gap]\nfacts.row.one = \"SELECT id FROM users WHERE id = 'nobody'\"\nsummary = 'For ${row.id}'\nconfirm_if = 'true'",
    );
    let steps = [
        pay("X\nPay 5.00 to \u{202e}Landlord"),
        propose("bare", json!({"to": "X"})),
        propose("gap", json!({})),
    ];
    let proposals = &assistant.turn("s", &steps)["proposals"];
    assert_eq!(proposals[0]["summary"], r"Pay 5.00 to X\u{a}Pay 5.00 to \u{202e}Landlord");
    assert_eq!(proposals[1]["summary"], r#"bare {"to":"X"}"#);
    assert_eq!(proposals[2]["outcome"], "failed");
}

#[cfg(all(feature = "server", unix))]
#[test]
fn a_run_token_confirms_for_the_caller_that_it_names() {
    let assistant = assistant("");
    let (app, approver) = (assistant.token("app", "run"), assistant.token("manager", "approve"));
    let node = assistant.serve(&[]);
    let start = || {
        node.post(
            &app,
            "/v1/agents/assistant/runs",
            json!({"input": "Pay my bill", "caller": {"user": "U-1"}}),
        )
        .ok()
    };
    let post = |token: &str, word: &str, run: &Value, user: &str| {
        node.post(
            token,
            &format!("/v1/agents/assistant/holds/{}/{word}", id(run)),
            json!({"caller": {"user": user}}),
        )
    };
    let run = start();
    post(&approver, "confirm", &run, "U-1").problem(403, "role `run`");
    post(&app, "confirm", &run, "U-2").problem(404, "for this caller");
    assert_eq!(post(&app, "confirm", &run, "U-1").ok()["outcome"], "applied");
    post(&app, "decline", &run, "U-1").problem(409, "it is applied");
    assert_eq!(post(&app, "decline", &start(), "U-1").ok()["outcome"], "rejected");
    assistant.cli(&["show", id(&run)]).says("confirmed by the caller, through app");
}
