//! Seals and inspection.

use proviso::{Host, Outcome, Reach, Request};
use serde_json::json;

use super::project;
use crate::support::{Project, has, line};

const SCHEMA: &str = "
    CREATE TABLE accounts (account text PRIMARY KEY);
    CREATE TABLE entries (id int PRIMARY KEY, note text);
    CREATE TABLE postings (account text, entry int REFERENCES entries ON DELETE CASCADE ON UPDATE SET NULL) PARTITION BY LIST (account);
    CREATE TABLE other_postings PARTITION OF postings DEFAULT;
    CREATE TABLE notes (text text);
    CREATE TABLE inbox (account text);
    CREATE TABLE scripts (sql text);
    CREATE VIEW journal AS SELECT account FROM postings;
    CREATE FUNCTION first_account() RETURNS text LANGUAGE sql AS 'SELECT min(account) FROM postings';
    CREATE FUNCTION post(text) RETURNS text LANGUAGE sql AS 'INSERT INTO public.postings (account) VALUES ($1) RETURNING account';
    CREATE FUNCTION book() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM post('x'); RETURN NEW; END $$;
    CREATE FUNCTION obey() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE NEW.sql; RETURN NEW; END $$;
    CREATE TRIGGER book AFTER INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION book();
    CREATE TRIGGER obey AFTER INSERT ON scripts FOR EACH ROW EXECUTE FUNCTION obey();";

fn manifest(read: &str, write: &str) -> String {
    format!(
        r#"reports.audit = {{ facts.rows.many = "{read}", checks = [{{ id = "EMPTY", require = "size(rows) == 0" }}] }}
        actions.act.effects = [{{ sql = "{write}" }}]"#
    )
}

fn rewrite(project: &Project, read: &str, write: &str) {
    let head: Vec<_> = project.read("proviso.toml").lines().take(2).map(str::to_owned).collect();
    project.write("proviso.toml", format!("{}\n{}", head.join("\n"), manifest(read, write)));
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn every_way_of_writing_is_caught_against_every_way_of_reading() {
    let project = project(SCHEMA, "");
    for (read, read_by) in [
        ("SELECT account FROM postings WHERE false", "fact `rows` → "),
        ("SELECT account FROM journal", "view `journal` → "),
        ("SELECT account FROM accounts JOIN postings USING (account)", "fact `rows` → "),
        ("SELECT first_account() AS account", "function `first_account` → "),
    ] {
        for (write, written_by) in [
            ("INSERT INTO postings (account) VALUES ('x')", "effect 1 → "),
            ("DELETE FROM other_postings", "effect 1 → table `other_postings`"),
            ("DELETE FROM journal", "view `journal` → "),
            ("INSERT INTO inbox VALUES ('x')", "trigger `book` on `inbox` → function `post` → "),
            ("INSERT INTO notes VALUES (post('x'))", "function `post` → "),
            ("INSERT INTO scripts VALUES ('')", "trigger `obey` on `scripts` → "),
            ("DELETE FROM entries", "cascade from `entries` → "),
            ("UPDATE entries SET id = 2", "cascade from `entries` → "),
        ] {
            rewrite(&project, read, write);
            project.cli(&["check"]).exits(2).says("is sealed").says(read_by).says(written_by);
        }
        for harmless in [
            "UPDATE entries SET note = 'x' WHERE id = 1",
            "DELETE FROM inbox",
            "INSERT INTO notes SELECT account FROM journal",
        ] {
            rewrite(&project, read, harmless);
            project.cli(&["check"]).exits(0);
        }
    }
    rewrite(&project, "SELECT post('x') AS account", "DELETE FROM notes");
    project.cli(&["check"]).exits(2).says("must be one SELECT");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn inspect_names_the_tables_behind_views_and_triggers() {
    let project = project(
        SCHEMA,
        r#"queries.all.many = "SELECT account FROM journal"
        actions.act.effects = [{ sql = "INSERT INTO inbox VALUES ('x')" }]"#,
    );
    let reach = Reach::of(project.path("proviso.toml")).unwrap();
    assert_eq!(reach.tables_read(), ["other_postings", "postings"]);
    assert_eq!(reach.tables_written(), ["inbox", "other_postings", "postings"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_trigger_added_after_load_cannot_break_a_seal() {
    let project =
        project(SCHEMA, &manifest("SELECT account FROM journal", "INSERT INTO notes VALUES ('x')"));
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let act = async || {
        host.apply(Request::default(), &line("act", json!({}))).await.unwrap().proposals.remove(0)
    };
    assert_eq!(act().await.outcome, Outcome::Applied);
    project
        .execute("CREATE TRIGGER late AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION book()");
    has(&json!(act().await.reason), "is sealed, but action `act` can write `other_postings`");
    project.execute(
        "DROP TRIGGER late ON notes;
         CREATE CONSTRAINT TRIGGER later AFTER INSERT ON notes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION book()",
    );
    has(&json!(act().await.reason), "is sealed");
    assert_eq!(
        project.rows("SELECT (SELECT count(*) FROM notes), count(*) FROM postings"),
        json!([[1, 0]])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_running_host_takes_on_a_new_partition_and_no_new_table() {
    let project = project(
        SCHEMA,
        r#"actions.act.effects = [{ sql = "INSERT INTO postings (account) VALUES ('x')" }]"#,
    );
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let act = async || {
        host.apply(Request::default(), &line("act", json!({}))).await.unwrap().proposals.remove(0)
    };
    project.execute("CREATE TABLE x_postings PARTITION OF postings FOR VALUES IN ('x')");
    assert_eq!(act().await.outcome, Outcome::Applied);
    project.execute(
        "CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO notes VALUES ('x'); RETURN NEW; END $$;
         CREATE TRIGGER copy AFTER INSERT ON x_postings FOR EACH ROW EXECUTE FUNCTION copy()",
    );
    has(&json!(act().await.reason), "`act` could now read `notes`");
    assert_eq!(
        project.rows("SELECT (SELECT count(*) FROM notes), count(*) FROM postings"),
        json!([[0, 1]])
    );
}

/// No reading of a body can see through a name that is spelt in escapes.
const DISGUISED: &str = r#"
    CREATE TABLE secrets (n int);
    CREATE TABLE notes (n int);
    CREATE TABLE later (n int);
    INSERT INTO secrets VALUES (7);
    CREATE FUNCTION peek() RETURNS int LANGUAGE sql AS 'SELECT min(n) FROM U&"s\0065crets"';
    CREATE FUNCTION poke() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM U&"s\0065crets"; RETURN NEW; END $$;
    CREATE FUNCTION forge() RETURNS int LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'DELETE FROM proviso_' || 'holds'; RETURN 1; END $$;
    CREATE TRIGGER poke AFTER UPDATE ON notes EXECUTE FUNCTION poke();
    CREATE CONSTRAINT TRIGGER poke AFTER INSERT ON later INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION poke();"#;

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn what_inspect_does_not_list_is_undone_even_if_the_action_may_touch_it_elsewhere() {
    let project = project(
        DISGUISED,
        r#"queries.peek.one = "SELECT peek() AS n"
        actions.poke.effects = [{ sql = "INSERT INTO secrets VALUES (8)" }, { sql = "UPDATE notes SET n = 1" }]
        actions.defer.effects = [{ sql = "INSERT INTO later VALUES (1)" }]
        actions.forge.effects = [{ sql = "INSERT INTO notes VALUES (forge())" }]
        [actions.look]
        facts.open.one = "SELECT min(n) AS n FROM secrets"
        facts.hidden.one = "SELECT peek() AS n WHERE ${open.n} > 0"
        checks = [{ id = "SEVEN", require = "hidden.n == 7" }]"#,
    );
    let before = project.state();
    project
        .cli(&["query", "peek"])
        .exits(2)
        .says("it would read `secrets`, which `proviso inspect` does not list");
    for (action, why) in [
        ("look", "it would read `secrets`"),
        ("poke", "effect 2: it would write `secrets`"),
        ("defer", "it would write `secrets`"),
        ("forge", "`proviso_holds`, which is Proviso's own table"),
    ] {
        has(&project.propose(action, json!({}))["reason"], why);
    }
    assert_eq!(project.state(), before);
}
