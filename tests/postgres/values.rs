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
