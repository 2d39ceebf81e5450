//! Column types, and money that stays exact.

use serde_json::json;

use super::project;
use crate::support::has;

const SCHEMA: &str = "
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE DOMAIN money2 AS numeric(10, 2);
    CREATE TABLE things (
        id uuid PRIMARY KEY, price numeric(30, 4), wage money2, small smallint, ratio float8, mood mood,
        seen timestamptz, born date, doc jsonb, tags text[], moods mood[], sums numeric[], code char(4)
    );
    CREATE TABLE accounts (id int PRIMARY KEY, balance numeric(10, 2), points int);
    INSERT INTO accounts VALUES (1, 100, 0), (2, 'NaN', 0);";

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn the_usual_types_go_in_and_come_back() {
    let project = project(
        SCHEMA,
        r#"
        [actions.add]
        args = { id = "string", price = "decimal", mood = "string", seen = "timestamp", born = "date", tags.of = "string" }
        result = "thing"
        [[actions.add.effects]]
        name = "thing"
        sql = """INSERT INTO things VALUES (${args.id}, ${args.price}, ${0.5}, ${-7}, 0.1, ${args.mood}, ${args.seen},
                 ${args.born}, ${{'n': 1, 'of': args.tags}}, ${args.tags}, ${[args.mood]}, ${[args.price, 10000.0, -0.00001]}, 'ab') RETURNING *"""
        [queries.find]
        args = { ids.of = "string", mood = { type = "string", optional = true } }
        many = "SELECT mood, sum(price) AS total FROM things WHERE id = ANY (${args.ids}) AND ${args.mood} IS NULL GROUP BY mood""#,
    );
    let (id, price) = ("0e37df36-f698-11e6-8dd4-cb9ced3df976", "-12345678901234567890.0120");
    let tags = json!(["a,b", "\"}\\", "NULL", "é", ""]);
    let args = json!({"id": id, "price": price, "mood": "cross", "seen": "1999-12-31T23:59:59.5+01:00", "born": "1900-02-28", "tags": tags});
    assert_eq!(
        project.propose("add", args.clone())["result"],
        json!({
            "id": id, "price": price, "wage": "0.50", "small": -7, "ratio": "0.1", "mood": "cross",
            "seen": "1999-12-31T22:59:59.5Z", "born": "1900-02-28", "doc": {"n": 1, "of": tags}, "tags": tags,
            "moods": ["cross"], "sums": [price, "10000.0", "-0.00001"], "code": "ab",
        })
    );
    let found = project
        .cli(&["query", "find", &json!({"ids": [id]}).to_string(), "--json"])
        .exits(0)
        .json();
    assert_eq!(found["result"], json!([{"mood": "cross", "total": price}]));

    let mut odd = args;
    odd["id"] = json!("secret");
    assert_eq!(
        project.propose("add", odd)["reason"],
        "effect 1: invalid input syntax for type uuid"
    );
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn nothing_is_rounded_and_nan_passes_no_check() {
    let project = project(
        SCHEMA,
        r#"
        [actions.spend]
        args = { id = "int", amount = "decimal" }
        facts.account.one = "SELECT balance, ${args.amount} > ${9.0} AS is_large FROM accounts WHERE id = ${args.id}"
        checks = [{ id = "FUNDS", require = "account.balance >= args.amount" }]
        effects = [{ sql = "UPDATE accounts SET balance = balance - ${args.amount} WHERE id = ${args.id}" }]
        result = "account.is_large""#,
    );
    let spend =
        |id: i32, amount: &str| project.propose("spend", json!({"id": id, "amount": amount}));
    has(&spend(1, "1.005")["reason"], "does not fit the 2 decimal places of column `balance`");
    has(&spend(2, "1")["reason"], "column `balance` holds a value that is not a finite number");
    assert_eq!(spend(1, "10.10")["result"], true);
    assert_eq!(project.rows("SELECT balance FROM accounts WHERE id = 1"), json!([[89.9]]));

    project.edit("proviso.toml", "SET balance = balance -", "SET points = points +");
    project.cli(&["check"]).exits(2).says("column `points` holds int, but this is decimal");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_mistake_is_pointed_at() {
    for (sql, error) in [
        ("SELECT 'é' AS e, balanse FROM accounts", "proviso.toml:4:26"),
        ("SELECT balanse FROM accounts", "accounts.balance"),
        ("SELECT id FROM acounts", "did you mean `accounts`"),
        ("SELECT 1 AS a; SELECT 2", "must be one SELECT"),
        (
            "WITH gone AS (DELETE FROM accounts RETURNING id) SELECT id FROM gone",
            "must be one SELECT",
        ),
        ("SHOW search_path", "must be one SELECT"),
        ("SELECT id FROM accounts FOR UPDATE", "the gate locks the rows of facts itself"),
        ("SELECT rolname FROM pg_roles", "PostgreSQL's own table"),
        ("SELECT run FROM proviso_ledger", "Proviso's own table"),
        (
            "SELECT query_to_xml('SELECT 1', true, true, '')::text AS x",
            "may not call `query_to_xml`",
        ),
    ] {
        let project = project(SCHEMA, "");
        project.apply(&[]);
        project.write(
            "proviso.toml",
            format!("{}[queries.q]\nmany = \"{sql}\"", project.read("proviso.toml")),
        );
        project.cli(&["check"]).exits(2).says(error);
    }
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn cases_run_in_scratch_databases_that_are_dropped() {
    let project = project(
        SCHEMA,
        r#"actions.reset.effects = [{ sql = "UPDATE accounts SET points = 7::int", rows = 2 }]"#,
    );
    let case = json!({"steps": [{"action": "reset", "expect": "applied"}], "assert": [{"sql": "SELECT sum(points) FROM accounts", "rows": [[14]]}]});
    let other = json!({"setup": "DELETE FROM accounts", "steps": [{"action": "reset", "expect": "failed"}]});
    project.write("cases.jsonl", format!("{other}\n{case}"));
    let before = project.state();
    project.cli(&["test"]).exits(0).says("2 passed, 0 failed");
    assert_eq!(project.state(), before);
    assert_eq!(
        project.rows("SELECT count(*) FROM pg_database WHERE datname ~ '^proviso_scratch'"),
        json!([[0]])
    );
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_number_is_not_rounded_wherever_it_stands_in_its_value() {
    let schema = "CREATE TABLE t (id text, n numeric(10, 2), ns numeric(10, 2)[], cash money, hundreds numeric(10, -2)); INSERT INTO t VALUES ('a')";
    let project = project(schema, "");
    let head = project.read("proviso.toml");
    let with = |sql: &str| {
        project.write(
            "proviso.toml",
            format!("{head}[actions.go]\nargs.v = 'decimal'\neffects = [{{ sql = \"{sql}\" }}]"),
        );
        &project
    };
    for sql in [
        "INSERT INTO t VALUES ('b', 0), ('c', -${args.v})",
        "INSERT INTO t (n, id) SELECT ${args.v}::numeric, 'b'",
        "UPDATE t SET (id, n) = ('a', ${args.v})",
        "UPDATE t SET id = 'a', n = CASE WHEN n IS NULL THEN coalesce(n, 0) + (${args.v}) END",
        "UPDATE t SET ns = ${[args.v]}",
    ] {
        has(
            &with(sql).propose("go", json!({"v": "1.005"}))["reason"],
            "does not fit the 2 decimal places",
        );
    }
    for sql in ["UPDATE t SET cash = ${args.v}", "UPDATE t SET hundreds = ${149}"] {
        with(sql).cli(&["check"]).exits(2).says("may round a number");
    }
    let asked = with("UPDATE t SET n = round(3 * ${args.v}, 2) WHERE ${args.v} > 1");
    assert_eq!(asked.propose("go", json!({"v": "1.005"}))["outcome"], "applied");
    assert_eq!(project.rows("SELECT id, n FROM t"), json!([["a", 3.02]]));
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn numbers_are_not_rounded_by_merge_a_function_or_a_real() {
    let project = project(
        "CREATE TABLE pay (id int PRIMARY KEY, amount numeric(10, 2), rough real);
         CREATE TABLE wide (amount numeric(65, 30));
         CREATE FUNCTION book(numeric) RETURNS int LANGUAGE sql AS 'INSERT INTO pay VALUES (9, $1) RETURNING 1';
         CREATE TABLE log (n int);",
        r#"queries.wide.one = "SELECT amount FROM wide"
        [actions]
        merge = { args.x = "decimal", effects = [{ sql = "MERGE INTO pay USING (SELECT 1 AS id) s ON pay.id = s.id WHEN NOT MATCHED THEN INSERT (id, amount) VALUES (s.id, ${args.x})" }] }
        call = { args.x = "decimal", effects = [{ sql = "INSERT INTO log VALUES (book(${args.x}))" }] }
        real = { args.x = "decimal", effects = [{ sql = "INSERT INTO pay (id, rough) VALUES (2, ${args.x})" }] }
        wide = { args.x = "decimal", effects = [{ sql = "INSERT INTO wide VALUES (${args.x})" }] }"#,
    );
    for (action, rounded, exact) in
        [("merge", "1.005", "1.01"), ("call", "1.005", "1.01"), ("real", "1234567.89", "1.25")]
    {
        assert_eq!(project.propose(action, json!({"x": rounded}))["outcome"], "failed", "{action}");
        assert_eq!(project.propose(action, json!({"x": exact}))["outcome"], "applied", "{action}");
    }
    assert_eq!(project.propose("wide", json!({"x": "123456789.5"}))["outcome"], "applied");
    project.cli(&["query", "wide"]).exits(0).says("123456789.5");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_timestamp_is_in_the_zone_that_the_manifest_names() {
    let project = project(
        "CREATE TABLE events (id int, at timestamp, made timestamp DEFAULT now(), until timestamptz DEFAULT 'infinity', last date DEFAULT '9999-12-31');
         DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET TimeZone = %L', current_database(), 'Asia/Tokyo'); END $$;",
        r#"queries.event.one = "SELECT at, until, last FROM events WHERE at = ${now} AND until > ${now}"
        actions.note.effects = [{ sql = "INSERT INTO events (id, at) VALUES (1, ${now})" }]"#,
    );
    project.cli(&["check"]).exits(0).says("warning").says("database.time_zone = \"Asia/Tokyo\"");
    project.edit("proviso.toml", "format = 1", "format = 2");
    project.cli(&["check"]).exits(2).says("the server's zone is Asia/Tokyo");
    project.edit("proviso.toml", "'schema.sql'", "'schema.sql', time_zone = 'Asia/Tokyo'");
    let now = ["--now", "2031-06-10T15:00:00Z"];
    assert_eq!(
        project.apply_with(&[&crate::support::line("note", json!({}))], &now)[0]["outcome"],
        "applied"
    );
    let stored = "SELECT at::text, localtimestamp - made BETWEEN '0' AND '1 hour' FROM events";
    assert_eq!(project.rows(stored), json!([["2031-06-11 00:00:00", 1]]));
    let event = project.cli(&["query", "event", "--json", now[0], now[1]]).exits(0).json();
    assert_eq!([&event["result"]["at"], &event["result"]["last"]], [now[1], "9999-12-31"]);
    assert!(event["result"]["until"].as_str().unwrap().starts_with("9999-12-31T"));
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn every_table_of_provisos_can_be_published() {
    let project = project(
        "CREATE TABLE notes (id int PRIMARY KEY); CREATE PUBLICATION everything FOR ALL TABLES;",
        r#"actions.note = { once_per = "1", budgets = [{ id = "ONE", max = 1, window = "1h" }], effects = [{ sql = "INSERT INTO notes VALUES (1)" }] }"#,
    );
    assert_eq!(project.propose("note", json!({}))["outcome"], "applied");
    let keyless = "SELECT relname FROM pg_class WHERE relname ~ '^proviso_' AND relkind = 'r' AND relreplident = 'd'
                   AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)";
    assert_eq!(project.rows(keyless), json!([]));
}
