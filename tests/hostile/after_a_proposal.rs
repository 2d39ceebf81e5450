//! A guest that fails ends with a clear status. What it had applied stays applied, and is reported.

use serde_json::{Value, json};

use super::guest::REFUND;
use crate::support::{Project, each, has};

#[track_caller]
fn after_a_refund(limits: &str, step: Value, status: &str, error: &str) -> Project {
    let shop = Project::shop();
    shop.append(&format!("[limits]\n{limits}"));
    // The refund, and nothing else.
    let mut expected = shop.state();
    expected["orders"][0][5] = json!(1);
    expected["refunds"] = json!([[1, "A-1001", 50, null]]);
    let run = shop.puppet(json!([["propose", "refund", REFUND], step])).exits(1).json();
    assert_eq!((&run["status"], &run["output"]), (&json!(status), &Value::Null), "{run}");
    has(&run["error"], error);
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied"]));
    assert_eq!(shop.state(), expected);
    assert_eq!(shop.cli(&["show", "last", "--json"]).json()["status"], status);
    shop
}

#[test]
fn it_returns_an_error() {
    after_a_refund("", json!(["fail", "no idea"]), "error", "no idea");
}

#[test]
fn it_panics() {
    let shop = after_a_refund("", json!(["panic", "out of my depth"]), "trap", "unreachable");
    shop.cli(&["show", "last"]).says("out of my depth").says("in puppet::step");
}

#[test]
fn it_runs_out_of_fuel() {
    after_a_refund("fuel = 10_000_000", json!(["spin"]), "limit", "limits.fuel");
}

#[test]
fn it_runs_out_of_time() {
    after_a_refund(
        "time = '2s'\nfuel = 9_000_000_000_000",
        json!(["spin"]),
        "limit",
        "limits.time",
    );
}

#[test]
fn it_runs_out_of_memory() {
    after_a_refund("memory = '16MiB'", json!(["hoard"]), "limit", "limits.memory");
}

#[test]
fn a_time_out_does_not_cancel_a_proposal_that_has_reached_the_gate() {
    let shop = Project::shop();
    shop.append("[limits]\ntime = '1s'\nlock_time = '60s'");
    shop.puppet(json!([])).exits(0);
    let script = json!([["log", "about to propose"], ["propose", "refund", REFUND], ["spin"]]);

    // Holding the write lock keeps the proposal waiting until the guest's time is up.
    let db = shop.db();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut command =
        shop.command(&["run", "--agent", &crate::support::guest("puppet"), &script.to_string()]);
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()))
        .map(Result::unwrap);
    lines.find(|line| line.starts_with("log")).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(1500));
    db.execute_batch("ROLLBACK").unwrap();

    let rest = lines.collect::<Vec<_>>().join("\n");
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(rest.contains("limits.time") && rest.contains("1 applied"), "{rest}");
    assert_eq!(shop.rows("SELECT amount FROM refunds"), json!([[50]]));
}
