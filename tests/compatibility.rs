//! What earlier releases stored and built. See tests/fixtures.

mod format_2;
mod migration;
mod whole;

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Project, each};

const NOW: [&str; 2] = ["--now", "2100-01-01T01:00:00Z"];

fn format(project: &Project) -> i64 {
    project.rows("SELECT format FROM proviso_meta")[0][0].as_i64().unwrap()
}

/// Opens the database for writing and adds nothing to it. It must then have a new one's format.
#[track_caller]
fn migrate(project: &Project) {
    static NEWEST: LazyLock<i64> = LazyLock::new(|| {
        let new = Project::new("", "");
        new.apply(&[]);
        format(&new)
    });
    project.cli(&["holds"]).exits(0);
    assert_eq!(format(project), *NEWEST);
}

/// A release may add fields to an object, and may change nothing else.
fn without_new_fields(now: Value, then: &Value) -> Value {
    match now {
        Value::Object(fields) if then.is_object() => {
            let old = fields.into_iter().filter(|(name, _)| then.get(name).is_some());
            old.map(|(name, value)| (name.clone(), without_new_fields(value, &then[&name])))
                .collect()
        }
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .map(|(at, item)| without_new_fields(item, &then[at]))
            .collect(),
        other => other,
    }
}

/// A migration adds a `migrated` entry for each open hold and request, which `verify` counts.
fn apart_from_migration(mut answer: serde_json::Value) -> serde_json::Value {
    let fields = answer.as_object_mut().unwrap();
    for list in fields.values_mut().filter_map(|field| field.as_array_mut()) {
        list.retain(|entry| entry["kind"] != "migrated");
    }
    if fields.contains_key("unanchored") {
        fields.retain(|name, _| name != "entries" && name != "unanchored");
    }
    answer
}

#[test]
fn the_first_fixture_reads_the_same_before_and_after_migration() {
    let old = Project::example("../tests/fixtures/format-1");
    std::fs::rename(old.path("shop.sqlite"), old.path("shop.db")).unwrap();
    let anchor = old.read("anchor.txt");
    let read = || {
        let json = |args: &[&str]| old.cli(&[args, &["--json"]].concat()).exits(0).json();
        let mut answers = vec![json(&["log"]), json(&["verify", "--anchor", anchor.trim()])];
        for run in each(&answers[0]["runs"], "run").as_array().unwrap() {
            answers.extend(["show", "replay"].map(|verb| json(&[verb, run.as_str().unwrap()])));
        }
        answers
    };
    let before = read();
    assert_eq!((before.len(), format(&old)), (8, 1));
    migrate(&old);
    assert_eq!(
        Vec::from_iter(read().into_iter().map(apart_from_migration)),
        Vec::from_iter(before.into_iter().map(apart_from_migration))
    );
}

#[test]
fn all_that_format_1_stored_still_opens_and_goes_on() {
    let old = Project::example("../tests/fixtures/format-1").caller("customer_id=C-1");
    std::fs::rename(old.path("shop.sqlite"), old.path("shop.db")).unwrap();
    let json =
        |args: &[&str]| -> Value { old.cli(&[args, &NOW, &["--json"]].concat()).exits(0).json() };
    let anchor = old.read("anchor.txt");
    old.cli(&["verify", "--anchor", anchor.trim()]).exits(0).says("3 runs");
    old.cli(&["inspect", "--locked"]).exits(0);

    let first = json(&["run", "A-1", "--key", "first", "--session", "talk"]);
    assert_eq!(
        (&first["repeated"], &first["proposals"][0]["outcome"]),
        (&json!(true), &json!("applied"))
    );
    old.cli(&["replay", first["run"].as_str().unwrap()]).exits(0).says("identical");
    let again = json(&["run", "A-1\nA-4", "--session", "talk"]);
    assert_eq!(each(&again["proposals"], "outcome"), json!(["duplicate", "rejected"]));
    assert_eq!(again["proposals"][1]["checks"][1]["figures"]["used"], "150.00");
    let started = old.cli(&["show", "last", "--json"]).json()["entries"][0].take();
    assert_eq!(started["body"]["agent"]["history"], json!([first["run"]]));

    assert_eq!(json(&["apply", "staged.jsonl"])["proposals"][0]["outcome"], "applied");
    let held = json(&["holds"])["holds"][0]["id"].take();
    assert_eq!(json(&["approve", held.as_str().unwrap(), "--by", "manager"])["outcome"], "applied");
    let doubted = old.cli(&["outbox", "--json"]).json()["outbox"][0]["id"].take();
    assert_eq!(
        json(&["outbox", "resolve", doubted.as_str().unwrap(), "--applied"])["outcome"],
        "applied"
    );
    assert_eq!(
        old.rows("SELECT * FROM events"),
        json!([
            ["refund", "A-1", 50],
            ["refund", "A-3", 30],
            ["refund", "A-2", 100],
            ["notice", "A-1", null]
        ])
    );
    old.cli(&["verify", "--anchor", anchor.trim()]).exits(0);
}
