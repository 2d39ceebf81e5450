//! Stored code as an effect, the caller's settings, columns of JSON, and dumps.

use std::process::Command;

use proviso::{Host, Outcome, Request};
use serde_json::json;

use super::{project, url};
use crate::support::{Project, Ran, each, has, line, postgres, program, root};

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_procedure_or_a_function_that_writes_is_an_effect() {
    let project = project(
        "CREATE TABLE pay (id serial, amount numeric(10, 2));
         CREATE PROCEDURE book(sum numeric, INOUT made int DEFAULT NULL) LANGUAGE sql AS 'INSERT INTO pay (amount) VALUES (sum) RETURNING id';
         CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM pay';
         CREATE PROCEDURE escape() LANGUAGE plpgsql AS 'BEGIN DELETE FROM pay; COMMIT; END';",
        r#"actions.book = { args.sum = "decimal", result = "row.made", effects = [{ name = "row", sql = "CALL book(${args.sum})" }] }
        actions.escape.effects = [{ sql = "CALL escape()" }]
        actions.wipe.effects = [{ sql = "SELECT wipe()" }]"#,
    );
    assert_eq!(proviso::Reach::of(project.path("proviso.toml")).unwrap().tables_written(), ["pay"]);
    assert_eq!(project.propose("book", json!({"sum": "1.25"}))["result"], 1);
    has(&project.propose("book", json!({"sum": "1.255"}))["reason"], "2 decimal places");
    has(&project.propose("escape", json!({}))["reason"], "invalid transaction termination");
    assert_eq!(project.rows("SELECT amount FROM pay"), json!([[1.25]]));
    assert_eq!(project.propose("wipe", json!({}))["outcome"], "applied");
    assert_eq!(project.rows("SELECT amount FROM pay"), json!([]));
    project.edit("proviso.toml", "SELECT wipe()", "SELECT now()");
    project.cli(&["check"]).exits(2).says("a function or a procedure that writes");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn callers_that_share_a_transaction_each_have_their_own_settings() {
    let project = project(
        "CREATE TABLE seen (caller text, by_fact text, by_effect text, tx xid8 DEFAULT pg_current_xact_id());",
        r#"caller.id = "string"
        [actions.look]
        facts.who.one = "SELECT coalesce(current_setting('app.who', true), '') AS id"
        effects = [{ sql = "INSERT INTO seen VALUES (${caller.id}, ${who.id}, coalesce(current_setting('app.who', true), ''))" }]"#,
    );
    project.write("plain.toml", project.read("proviso.toml"));
    project.edit("proviso.toml", "'schema.sql'", "'schema.sql', settings.'app.who' = 'caller.id'");
    let hosts = [
        Host::open(project.path("plain.toml")).await.unwrap(),
        Host::open(project.path("proviso.toml")).await.unwrap(),
    ];
    let looks = Vec::from_iter((0..200).map(|number| {
        let (host, id) = (
            hosts[number % 2].clone(),
            if number % 2 == 0 { String::new() } else { format!("c'{number}") },
        );
        tokio::spawn(async move {
            host.apply(Request::default().caller("id", id), &line("look", json!({}))).await
        })
    }));
    for look in looks {
        assert_eq!(look.await.unwrap().unwrap().proposals[0].outcome, Outcome::Applied);
    }
    assert_eq!(
        project.rows("SELECT count(*) FROM seen WHERE caller = by_fact AND caller = by_effect"),
        json!([[200]])
    );
    let mixed = "SELECT count(*) > 0 FROM (SELECT FROM seen GROUP BY tx HAVING min(caller) = '' AND max(caller) <> '') AS batches";
    assert_eq!(project.rows(mixed), json!([[1]]), "no transaction had both manifests");
    project.edit("proviso.toml", "= 'caller.id'", "= 'args.id'");
    project.cli(&["check"]).exits(2).says("can only read `caller` and `consts`");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_check_reads_the_declared_fields_of_a_json_column() {
    let project = project(
        r#"CREATE TABLE people (id int, about jsonb);
        INSERT INTO people VALUES (1, '{"limit": 10.10, "ssn": "000"}'), (2, '{}'), (3, '{"limit": true}');"#,
        r#"queries.first = { one = "SELECT about FROM people WHERE id = 1", types.about.fields.limit = "decimal" }
        [actions.lend]
        args.id = "int"
        facts.person = { one = "SELECT * FROM people WHERE id = ${args.id}", types.about.fields.limit = "decimal" }
        checks = [{ id = "ENOUGH", require = "person.about.limit > 10" }]"#,
    );
    assert_eq!(
        project.cli(&["query", "first", "--json"]).json()["result"],
        json!({"about": {"limit": "10.10"}})
    );
    assert_eq!(project.propose("lend", json!({"id": 1}))["outcome"], "applied");
    project.cli(&["replay", "last"]).exits(0);
    has(&project.propose("lend", json!({"id": 2}))["reason"], "column `about`.limit is missing");
    has(&project.propose("lend", json!({"id": 3}))["reason"], "should be decimal");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn setup_takes_what_pg_dump_writes() {
    let project = project(
        "CREATE TABLE notes (id serial PRIMARY KEY, text text); INSERT INTO notes (text) VALUES (E'a\\tb\\n\\\\.'), (NULL);",
        r#"actions.note.effects = [{ sql = "INSERT INTO notes (text) VALUES ('c')" }]"#,
    );
    let dump =
        Ran::of(Command::new(program("PROVISO_TEST_POSTGRES").join("pg_dump")).arg(url(&project)))
            .exits(0)
            .says("FROM stdin");
    project.write("schema.sql", dump.out);
    let rows = json!([[1, "a\tb\n\\."], [2, null], [3, "c"]]);
    let steps = json!([{"action": "note", "args": {}, "expect": "applied"}]);
    project.write("cases.jsonl", json!({"steps": steps, "assert": [{"sql": "SELECT * FROM notes ORDER BY id", "rows": rows}]}).to_string());
    project.cli(&["test"]).exits(0).says("1 passed");
}

const RENTED: &str = "
    SET session_replication_role = replica;
    INSERT INTO film (film_id, title, language_id, fulltext) VALUES (1, 'Low Tide', 1, '');
    INSERT INTO inventory (inventory_id, film_id, store_id) VALUES (1, 1, 1), (2, 1, 1);
    INSERT INTO rental (rental_id, rental_date, inventory_id, customer_id, staff_id) VALUES (1, '2031-06-01', 1, 1, 1), (2, '2031-06-01', 2, 2, 1);
    CREATE ROLE renter LOGIN IN ROLE support;";

#[test]
#[ignore = "needs PostgreSQL and Pagila: cargo xtask test --all"]
fn the_rentals_example_sees_and_changes_only_the_callers_rows() {
    let folder =
        std::env::var_os("PAGILA_DATA").map_or_else(|| root().join("../shared/pagila"), Into::into);
    let schema = std::fs::read_to_string(folder.join("schema.sql"))
        .expect("Pagila's schema.sql, in the folder that PAGILA_DATA names");
    let (database, rentals) =
        (postgres::Database::new(&postgres::server(), &schema), Project::example("rentals"));
    database.execute(&rentals.read("support.sql"));
    database.execute(&format!("DROP ROLE IF EXISTS renter; {RENTED}"));
    let cli = |args: &[&str]| {
        let mut command = rentals.command(&[args, &["--json"]].concat());
        Ran::of(command.env("DATABASE_URL", database.url.replace("postgres@", "renter@")))
            .exits(0)
            .json()
    };
    assert_eq!(
        each(&cli(&["query", "rentals", "--caller", "customer_id=2"])["result"], "rental_id"),
        json!([2])
    );
    let run = [
        "run",
        "I have sent it back",
        "--caller",
        "customer_id=1",
        "--now",
        "2031-06-04T12:00:00Z",
    ];
    let staged = cli(&[&run[..], &["--dry-run"]].concat());
    assert_eq!(each(&staged["proposals"], "outcome"), json!(["rejected", "staged"]));
    let proposals = cli(&run)["proposals"].take();
    assert_eq!(
        [&proposals[0]["reason"], &proposals[1]["result"]],
        [&json!("there is no such rental"), &json!({"days": 3})]
    );
    assert_eq!(
        database.rows("SELECT rental_id FROM rental WHERE return_date IS NOT NULL"),
        json!([[1]])
    );
    assert_eq!(
        cli(&["inspect"])["actions"][0]["writes"],
        json!({"rental": "function `return_film`"})
    );
}
