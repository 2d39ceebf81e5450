//! The databases of tests/fixtures/format-2, which were left with work in hand.

use serde_json::{Value, json};

use super::{NOW, without_new_fields};
use crate::support::service::{Answer, Service};
use crate::support::{Project, each, line, postgres, root};

#[test]
fn all_that_was_stored_opens_and_goes_on() {
    let (shop, post) =
        (Project::new("", ""), Service::start(|_| Some(Answer::new(200, json!({})))));
    let read =
        |name: &str| std::fs::read(root().join("tests/fixtures/format-2").join(name)).unwrap();
    for name in ["proviso.toml", "proviso.lock", "replies.jsonl"] {
        shop.write(name, read(name));
    }
    shop.write("post.txt", post.url());
    match &shop.postgres {
        Some(database) => database.execute(str::from_utf8(&read("shop.sql")).unwrap()),
        None => shop.write("shop.db", read("shop.sqlite")),
    }
    shop.write(
        "database.txt",
        shop.postgres.as_ref().map_or("sqlite:shop.db", |database| &database.url),
    );
    let recorded: Value = serde_json::from_slice(&read(if postgres::is_the_database() {
        "postgres.json"
    } else {
        "sqlite.json"
    }))
    .unwrap();
    let cli = |args: &[&str]| shop.cli(&[args, &["--json"]].concat());
    let json = |args: &[&str]| cli(args).exits(0).json();

    for (command, answer) in recorded["answers"].as_object().unwrap() {
        assert_eq!(
            &without_new_fields(json(&Vec::from_iter(command.split(' '))), answer),
            answer,
            "{command}"
        );
    }
    for anchor in recorded["anchors"].as_array().unwrap() {
        json(&["verify", "--anchor", anchor.as_str().unwrap()]);
    }
    json(&["inspect", "--locked"]);

    let run = |key: &str| {
        cli(&[
            &["run", "Refund A-1", "--caller", "user=u1", "--session", "s", "--key", key][..],
            &NOW,
        ]
        .concat())
    };
    run("first").exits(2).says("is paused");
    json(&["resume"]);
    assert_eq!(run("first").exits(0).json()["repeated"], true);
    assert_eq!(run("second").exits(0).json()["proposals"][0]["outcome"], "duplicate");
    let refund = |order, amount| line("refund", json!({"order": order, "amount": amount}));
    let flags = [&["--caller", "user=erased"][..], &NOW].concat();
    assert_eq!(
        each(&json!(shop.apply_with(&[&refund("A-3", 1), &refund("A-4", 290)], &flags)), "outcome"),
        json!(["duplicate", "rejected"])
    );

    let hold = recorded["answers"]["holds"]["holds"][0]["id"].as_str().unwrap();
    assert_eq!(
        json(&[&["approve", hold, "--by", "second", "--group", "finance"][..], &NOW].concat())["outcome"],
        "applied"
    );
    let request = recorded["answers"]["outbox"]["outbox"][0]["id"].as_str().unwrap();
    assert_eq!(json(&["outbox", "resolve", request, "--applied"])["outcome"], "applied");
    assert_eq!(
        shop.rows("SELECT order_id FROM refunds ORDER BY order_id"),
        json!([["A-1"], ["A-2"], ["A-3"]])
    );
    json(&["verify"]);
}
