//! Seals: a manifest does not load if an action can write what a verdict rests on.

use proviso::{Host, Outcome, Request};
use serde_json::json;

use crate::support::{Project, line};

const SCHEMA: &str = "
CREATE TABLE accounts (account TEXT PRIMARY KEY);
CREATE TABLE entries (id INTEGER PRIMARY KEY);
CREATE TABLE batches (id INTEGER PRIMARY KEY);
CREATE TABLE postings (
    account TEXT,
    entry INTEGER REFERENCES entries ON DELETE CASCADE,
    batch INTEGER REFERENCES batches ON UPDATE SET NULL
);
CREATE TABLE notes (text TEXT, account TEXT REFERENCES accounts);
CREATE TABLE inbox (account TEXT);
CREATE TABLE requests (entry INTEGER);
CREATE VIEW journal AS SELECT account FROM postings;
CREATE VIEW chart AS SELECT account FROM accounts;
CREATE VIEW used AS SELECT accounts.account FROM accounts JOIN postings USING (account);
CREATE TRIGGER book AFTER INSERT ON inbox BEGIN INSERT INTO postings (account) VALUES (new.account); END;
create  trigger if not exists main.undo after insert on main.requests BEGIN DELETE FROM entries WHERE id = new.entry; END;
CREATE TRIGGER write_through INSTEAD OF DELETE ON journal BEGIN DELETE FROM postings; END;
CREATE VIRTUAL TABLE search USING fts5(text);";

const HARMLESS: &str = "INSERT INTO notes (text) VALUES ('hello')";

fn project(read: &str, write: &str) -> Project {
    let manifest = format!(
        r#"
[reports.audit]
facts.rows.many = "{read}"
checks = [{{ id = "CHK_EMPTY", require = "size(rows) == 0" }}]

[actions.act]
effects = [{{ sql = "{HARMLESS}" }}, {{ sql = "{write}" }}]
"#
    );
    Project::new(SCHEMA, &manifest)
}

#[test]
fn every_way_of_writing_is_caught_against_every_way_of_reading() {
    let reads = [
        ("SELECT account FROM postings", ""),
        ("SELECT account FROM journal", "view `journal` → "),
        ("SELECT accounts.account FROM accounts JOIN postings USING (account)", ""),
        ("SELECT accounts.account FROM accounts NATURAL JOIN postings", ""),
        ("SELECT chart.account FROM chart, used", "view `used` → "),
        (
            "WITH p AS (SELECT 1 FROM postings) SELECT account FROM accounts WHERE EXISTS (SELECT * FROM p)",
            "",
        ),
    ];
    let writes = [
        ("INSERT INTO postings (account) VALUES ('x')", ""),
        ("UPDATE postings SET batch = NULL", ""),
        ("DELETE FROM postings", ""),
        ("INSERT INTO inbox VALUES ('x')", "trigger `book` on `inbox` → "),
        ("DELETE FROM journal", "trigger `write_through` on `journal` → "),
        (
            "DELETE FROM entries WHERE id IN (SELECT entry FROM postings)",
            "cascade from `entries` → ",
        ),
        ("INSERT OR REPLACE INTO entries VALUES (1)", "cascade from `entries` → "),
        ("UPDATE batches SET id = 2", "cascade from `batches` → "),
        (
            "INSERT INTO requests VALUES (1)",
            "trigger `undo` on `requests` → cascade from `entries` → ",
        ),
    ];
    for (read, read_path) in reads {
        project(read, HARMLESS).cli(&["check"]).exits(0);
        for (write, write_path) in writes {
            project(read, write)
                .cli(&["check"])
                .exits(2)
                .says("report `audit` is sealed, but action `act` can write `postings`")
                .says(&format!("action `act` → effect 2 → {write_path}table `postings`"))
                .says(&format!("report `audit` → fact `rows` → {read_path}table `postings`"));
        }
    }
}

#[test]
fn a_trigger_in_an_existing_database_is_seen_and_nothing_is_written() {
    let project = project("SELECT account FROM postings", HARMLESS);
    project.apply(&[]);
    project
        .db()
        .execute("CREATE TRIGGER late AFTER INSERT ON notes BEGIN DELETE FROM postings; END", [])
        .unwrap();
    let before = std::fs::read(project.path("test.db")).unwrap();
    project
        .cli(&["check"])
        .exits(2)
        .says("effect 1 → trigger `late` on `notes` → table `postings`");
    assert!(std::fs::read(project.path("test.db")).unwrap() == before);
}

#[test]
fn an_action_may_read_a_sealed_table_and_refer_to_it() {
    let write = "INSERT INTO notes (account) SELECT account FROM accounts";
    project("SELECT account FROM accounts", write).cli(&["check"]).exits(0);
}

#[test]
fn what_cannot_be_shown_does_not_load() {
    let search = project("SELECT 1 AS n FROM search", HARMLESS);
    search.edit("proviso.toml", "facts.rows.many", "facts.rows.types.n = 'int'\nfacts.rows.many");
    search.cli(&["check"]).exits(2).says("what it reads cannot be shown");
    search.edit("proviso.toml", "FROM search", "FROM json_each('[1]')");
    search.cli(&["check"]).exits(0);
}

#[test]
fn an_action_off_the_menu_or_in_another_file_counts_too() {
    let project = project("SELECT account FROM postings", HARMLESS);
    project.edit(
        "proviso.toml",
        "[reports",
        "include = ['admin.toml']\nagent.actions = ['act']\n[reports",
    );
    project.write(
        "admin.toml",
        "effects.wipe.sql = 'DELETE FROM postings'\nactions.admin.effects = [{ use = 'wipe' }]",
    );
    project
        .cli(&["check"])
        .exits(2)
        .says("action `admin` can write `postings`")
        .says("admin.toml:2");
}

#[test]
fn a_sealed_check_seals_the_facts_behind_it_and_no_others() {
    let project = Project::new(
        SCHEMA,
        r#"
[actions.act]
facts.posted.many = "SELECT account FROM postings"
facts.count.value = "size(posted)"
facts.noted.many = "SELECT text FROM notes"
checks = [{ id = "CHK_FEW", require = "count < 5", sealed = true }, { id = "CHK_QUIET", require = "size(noted) < 5" }]
effects = [{ sql = "DELETE FROM notes" }]
"#,
    );
    project.cli(&["check"]).exits(0);
    project.edit("proviso.toml", "DELETE FROM notes", "DELETE FROM entries");
    project
        .cli(&["check"])
        .exits(2)
        .says("check `CHK_FEW` of `act` → fact `posted` → table `postings`");
    project.edit("proviso.toml", ", sealed = true", "");
    project.cli(&["check"]).exits(0);
}

#[tokio::test]
async fn a_trigger_that_is_added_after_the_load_cannot_break_the_seal() {
    let project = project("SELECT account FROM postings", HARMLESS);
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let act = async || {
        host.apply(Request::new(""), &line("act", json!({}))).await.unwrap().proposals.remove(0)
    };
    assert_eq!(act().await.outcome, Outcome::Applied);
    let before = project.state();
    project
        .db()
        .execute(
            "CREATE TRIGGER late AFTER INSERT ON notes BEGIN INSERT INTO inbox VALUES ('x'); END",
            [],
        )
        .unwrap();
    let proposal = act().await;
    assert_eq!(proposal.outcome, Outcome::Failed);
    assert!(proposal.reason.unwrap().contains("is sealed, but action `act` can write `postings`"));
    assert_eq!(project.state(), before);
    host.close().await.unwrap();
}
