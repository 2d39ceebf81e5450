//! What the ledger records, and what `verify` finds.

mod gaps;
mod removal;

use serde_json::json;

use crate::support::{Project, each};

/// A shop with three runs, and the id of the middle one: start, read, proposal, end.
fn with_history() -> (Project, String) {
    let shop = Project::shop();
    let run = shop.cli(&["run", "A-1001", "--json"]).json()["run"].as_str().unwrap().to_owned();
    shop.cli(&["run", "A-1002"]).exits(0);
    (shop, run)
}

#[test]
fn a_run_is_recorded_with_its_policy_component_reads_facts_and_effects() {
    let (shop, run) = with_history();
    let entries = shop.cli(&["show", &run, "--json"]).exits(0).json()["entries"].clone();
    assert_eq!(each(&entries, "kind"), json!(["start", "read", "proposal", "end"]));
    let checked = shop.cli(&["check", "--json"]).json();
    assert_eq!(
        (&entries[0]["body"]["policy"], &entries[0]["body"]["agent"]["component"]),
        (&checked["policy"], &checked["component"])
    );
    assert_eq!(entries[0]["data"]["proviso.toml"], shop.read("proviso.toml"));
    assert_eq!(entries[1]["data"]["total"], "50.00");
    assert_eq!(entries[2]["data"]["facts"]["values"]["order"]["refunded"], false);
    assert_eq!(
        entries[2]["data"]["effects"][1],
        json!({"effect": 2, "values": ["A-1001", "50.00", null], "rows": 1})
    );
    assert_eq!(
        shop.rows("SELECT count(*) FROM proviso_blobs"),
        json!([[1]]),
        "three runs share one policy text"
    );
}

/// The dictionary spells out what entries look like, so it has to follow when they change.
#[test]
fn a_refund_is_stored_in_few_bytes() {
    let (shop, run) = with_history();
    let sizes = format!("SELECT length(body) FROM proviso_ledger WHERE run = '{run}' ORDER BY seq");
    let sizes: Vec<[u64; 1]> = serde_json::from_value(shop.rows(&sizes)).unwrap();
    assert!(matches!(sizes[..], [[..=330], [..=100]]), "{sizes:?}");
}

#[test]
fn log_lists_the_newest_first_and_pages() {
    let (shop, run) = with_history();
    let listed = |flags: &[&str]| {
        each(&shop.cli(&[&["log", "--json"], flags].concat()).exits(0).json()["runs"], "outcomes")
    };
    assert_eq!(listed(&[]), json!([{"rejected": 1}, {"applied": 1}, {}]));
    assert_eq!(listed(&["-n", "1"]), json!([{"rejected": 1}]));
    assert_eq!(listed(&["--before", &run]), json!([{}]));
    shop.cli(&["show", "nonsense"]).exits(2).says("there is no run `nonsense`");
}

#[test]
fn verify_names_the_place_of_any_edit_removal_or_reordering() {
    const IN_FIRST_COMMIT: &str =
        "run RUN, entry 1: it, or one up to entry 3, has been changed or moved";
    for (tampering, place) in [
        (
            "UPDATE entries SET body = replace(body, '50.00', '5.00') WHERE run = 'RUN' AND seq = 3",
            IN_FIRST_COMMIT,
        ),
        ("UPDATE entries SET at = '2020' WHERE run = 'RUN' AND seq = 1", IN_FIRST_COMMIT),
        ("UPDATE entries SET data = NULL WHERE run = 'RUN' AND seq = 2", IN_FIRST_COMMIT),
        (
            "UPDATE entries SET seq = -seq WHERE run = 'RUN' AND seq IN (2, 3); UPDATE entries SET seq = 5 + seq WHERE seq < 0",
            IN_FIRST_COMMIT,
        ),
        (
            "UPDATE entries SET kind = 'log' WHERE run = 'RUN' AND seq = 4",
            "run RUN, entry 4: it has been changed",
        ),
        (
            "DELETE FROM entries WHERE run = 'RUN' AND seq = 2",
            "run RUN, entry 1: it, or one up to entry 2, has been",
        ),
        (
            "DELETE FROM proviso_ledger WHERE run = 'RUN' AND seq = 1",
            "run RUN, entry 1: it is missing",
        ),
        (
            "DELETE FROM proviso_ledger WHERE run = 'RUN' AND seq = 4",
            "run RUN, entry 4: it is missing",
        ),
        ("UPDATE proviso_ledger SET body = hash WHERE run = 'RUN' AND seq = 1", IN_FIRST_COMMIT),
        (
            "UPDATE proviso_ledger SET entries = 2 WHERE run = 'RUN' AND seq = 4",
            "run RUN, entry 4: it, or one up to entry 5,",
        ),
        ("DELETE FROM proviso_dictionaries", IN_FIRST_COMMIT),
        ("DELETE FROM proviso_runs WHERE id = 'RUN'", "run RUN: it has entries"),
        (
            "DELETE FROM proviso_ledger WHERE run = 'RUN'; DELETE FROM proviso_runs WHERE id = 'RUN'",
            "run RUN, entry 4: it is missing or differs",
        ),
        (
            "UPDATE proviso_blobs SET body = replace(body, '100.00', '999.00')",
            "it has been changed",
        ),
        ("DELETE FROM proviso_blobs", "run RUN, entry 1: its data is missing"),
        (
            "UPDATE proviso_checkpoints SET runs = '[]' WHERE number = 2",
            "checkpoint 2: it has been changed",
        ),
        ("DELETE FROM proviso_checkpoints WHERE number = 2", "checkpoint 2: it is missing"),
        ("DELETE FROM proviso_checkpoints WHERE number = 3", "checkpoint 3: it is missing"),
    ] {
        let (shop, run) = with_history();
        shop.cli(&["verify"]).exits(0).says("ok: 3 runs, 10 entries, 3 checkpoints");
        let tamper =
            if tampering.contains("proviso_") { Project::execute } else { Project::edit_ledger };
        tamper(&shop, &tampering.replace("RUN", &run));
        shop.cli(&["verify"]).exits(1).says(&place.replace("RUN", &run));
    }
}

#[test]
fn only_an_anchor_shows_a_history_that_was_cut_back_neatly() {
    let (shop, _) = with_history();
    let anchor = shop.cli(&["verify", "--json"]).json()["anchor"].as_str().unwrap().to_owned();
    shop.cli(&["run", "A-1005"]).exits(0);
    shop.cli(&["verify", "--anchor", &anchor]).exits(0);
    let cut = "DELETE FROM proviso_ledger WHERE run IN (SELECT id FROM proviso_runs WHERE checkpoint > 2);
               DELETE FROM proviso_runs WHERE checkpoint > 2; DELETE FROM proviso_checkpoints WHERE number > 2";
    shop.execute(cut);
    shop.cli(&["run", "A-1003"]).exits(0);
    shop.cli(&["verify"]).exits(0);
    shop.cli(&["verify", "--anchor", &anchor])
        .exits(1)
        .says("checkpoint 3: it is missing or differs from the anchor");
}
