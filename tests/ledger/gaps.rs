//! `verify` passes neither a ledger that is not there, nor a row that it has not read.

use super::with_history;

#[test]
fn a_row_outside_the_keys_that_proviso_writes_is_found() {
    let least = "-9223372036854775807 - 1";
    let copy = |run: &str, seq: &str| {
        format!(
            "INSERT INTO proviso_ledger SELECT {run}, {seq}, entries, dictionary, hash, body FROM proviso_ledger LIMIT 1"
        )
    };
    for edit in [
        copy("run", least),
        format!("INSERT INTO proviso_runs VALUES ('', 1, 'x', 1, 'default'); {}", copy("''", "1")),
        "INSERT INTO proviso_checkpoints VALUES (0, '[]', 'x')".to_owned(),
        "INSERT INTO proviso_blobs VALUES ('', 'x', '')".to_owned(),
    ] {
        let (shop, _) = with_history();
        shop.cli(&["verify"]).exits(0);
        shop.execute(&edit);
        shop.cli(&["verify"]).exits(1).says("of which the ledger accounts for");
    }
}

#[test]
fn a_ledger_that_was_wiped_does_not_pass() {
    for edit in [
        "DROP TABLE proviso_meta",
        "DELETE FROM proviso_ledger; DELETE FROM proviso_runs; DELETE FROM proviso_checkpoints",
    ] {
        let (shop, _) = with_history();
        shop.execute(edit);
        shop.cli(&["verify"]).exits(1).says("no run to verify");
    }
}

#[test]
fn sqlite_an_empty_backup_does_not_pass() {
    let (shop, _) = with_history();
    shop.write("shop.db", "");
    shop.cli(&["verify"]).exits(1).says("no run to verify");
}
