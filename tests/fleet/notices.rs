//! The webhook.

use std::process::Command;

use serde_json::{Value, json};

use super::{add_mail, shop, text};
use crate::support::node::until;
use crate::support::service::{Answer, Service};
use crate::support::{Project, Ran, has, program};

const SECRET: &str = "whsec_YSBzZWNyZXQgb2YgdGhpcnR5LXR3byBieXRlcywgb2s=";

fn telling(hook: &Service) -> Project {
    let shop = shop();
    shop.write("secret.txt", format!("{SECRET}\r\n"));
    shop.append(&format!("[notify]\nurl = '{}/hook/'\nsecret = {{ file = 'secret.txt' }}\nconsole = 'https://console.example/'", hook.url()));
    shop
}

fn bodies(hook: &Service) -> Vec<Value> {
    hook.seen().iter().map(|seen| serde_json::from_str(&seen.body).unwrap()).collect()
}

#[test]
fn a_hold_and_a_doubt_are_each_told_once_with_a_link() {
    let (hook, post) = (
        Service::start(|_| Some(Answer::text(200, "ok"))),
        Service::start(|_| Some(Answer::new(500, json!({})))),
    );
    let shop = telling(&hook);
    add_mail(&shop, &post.url());
    shop.edit("proviso.toml", "hold_if", "approvers = 2\nhold_if");
    shop.refund("u1", 1, 10);
    let held = shop.propose(
        "refund",
        json!({"order": 2, "amount": 120, "memo": "<!channel> <https://evil.example|pay>"}),
    );
    shop.cli(&["approve", text(&held["id"]), "--by", "first"]).exits(0);
    let doubted = shop.propose("mail", json!({}));

    let [hold, doubt] = &bodies(&hook)[..] else { panic!("{:?}", hook.seen()) };
    assert_eq!(hook.lines()[0], "POST /hook/");
    assert_eq!(
        hold["link"],
        format!("https://console.example/console/agents/shop/holds/{}", text(&held["id"]))
    );
    assert_eq!((&hold["type"], &hold["summary"]), (&json!("hold"), &held["summary"]));
    assert_eq!((&doubt["type"], &doubt["id"]), (&json!("in-doubt"), &doubted["id"]));
    // Slack reads markup in `text` and in `mrkdwn`, and the agent's words are in neither.
    assert_eq!(
        hold["blocks"][1]["text"],
        json!({"type": "plain_text", "text": held["summary"], "emoji": false})
    );
    assert!(!format!("{}{}", hold["text"], hold["blocks"][0]).contains("evil"));
    assert_eq!(shop.ledger("SELECT count(*) FROM entries WHERE kind = 'notice'"), json!([[2]]));
    shop.cli(&["replay", text(&held["id"])]).exits(0);
    shop.cli(&["inspect"]).says("to the webhook");
}

#[test]
fn a_notice_outlasts_a_webhook_that_is_down_and_keeps_its_id() {
    let hook = Service::answering([None, Some(Answer::text(200, "ok"))]);
    let shop = telling(&hook);
    assert_eq!(shop.refund("u1", 1, 120)["outcome"], "held");
    has(&shop.json(&["outbox"])["notices"][0]["reason"], "the webhook");
    let nodes = [shop.serve(&[]), shop.serve(&[])];
    until("it is taken", || {
        (shop.rows("SELECT count(*) FROM proviso_notices") == json!([[0]])).then_some(())
    });
    let [first, second] = &hook.seen()[..] else { panic!("{:?}", hook.seen()) };
    assert_eq!(
        (&first.headers["webhook-id"], &first.body),
        (&second.headers["webhook-id"], &second.body)
    );

    shop.write("secret.txt", "short");
    shop.write("held.jsonl", super::refund(2, 120));
    drop(nodes);
    shop.cli(&["apply", "held.jsonl"]).exits(0).says("at least 24 bytes in base64");
}

#[test]
#[ignore = "needs standardwebhooks: cargo xtask test --all"]
fn the_standards_own_library_accepts_the_signature_and_no_other_body() {
    let hook = Service::start(|_| Some(Answer::text(200, "ok")));
    telling(&hook).propose("refund", json!({"order": 2, "amount": 120, "memo": "é"}));
    let seen = hook.seen().remove(0);
    let verify = |body: &str| {
        let script = "import json, sys, standardwebhooks as hooks; hooks.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
        Ran::of(Command::new(program("PROVISO_TEST_SERVER_PYTHON")).args([
            "-c",
            script,
            SECRET,
            body,
            &json!(seen.headers).to_string(),
        ]))
    };
    verify(&seen.body).exits(0);
    verify(&seen.body.replace("120", "121")).exits(1).says("No matching signature");
}
