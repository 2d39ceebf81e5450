//! Generated schemas: whatever a query's answer depends on, or an action changes, `inspect` has listed,
//! and nothing that it has listed is refused.

use proviso::{Host, Outcome, Request};
use serde_json::{Value, json};

use super::{project, url};
use crate::support::dice::Dice;
use crate::support::{Project, line};

const TABLES: u64 = 6;

/// A way from a write of `t$i` to one of `t$j`. `$f` is a function that writes `t$j`, and gives 1.
const WRITES: [&str; 12] = [
    "CREATE FUNCTION g$n() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM $f(); RETURN NULL; END $$;
     CREATE TRIGGER g$n AFTER $event ON t$i FOR EACH ROW EXECUTE FUNCTION g$n()",
    "CREATE FUNCTION g$n() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN $write; RETURN NULL; END $$;
     CREATE CONSTRAINT TRIGGER g$n AFTER $event ON t$i INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION g$n()",
    "CREATE TRIGGER g$n AFTER $event ON t$i FOR EACH ROW WHEN ($f() = 1) EXECUTE FUNCTION nothing()",
    "CREATE RULE r$n AS ON $event TO t$i DO ALSO $write",
    "ALTER TABLE t$i ADD c$n int; ALTER TABLE t$i ALTER c$n SET DEFAULT $f()",
    "ALTER TABLE t$i ADD CHECK ($f() = 1) NOT VALID",
    "CREATE DOMAIN d$n AS int; ALTER TABLE t$i ADD c$n d$n DEFAULT 1; ALTER DOMAIN d$n ADD CHECK ($f() = 1) NOT VALID",
    "CREATE POLICY p$n ON t$i AS RESTRICTIVE FOR INSERT WITH CHECK ($f() = 1)",
    "ALTER TABLE t$j ADD c$n int REFERENCES t$i ON DELETE CASCADE ON UPDATE SET NULL; $quietly UPDATE t$j SET c$n = 1",
    "ALTER TABLE t$j ADD c$n int REFERENCES t$i ON DELETE SET NULL ON UPDATE CASCADE; $quietly UPDATE t$j SET c$n = 1",
    "CREATE FUNCTION g$n(int, int) RETURNS bool LANGUAGE sql AS 'SELECT $f() = 1';
     CREATE OPERATOR #$op# (function = g$n, leftarg = int, rightarg = int); ALTER TABLE t$i ADD CHECK (1 #$op# 1) NOT VALID",
    "CREATE FUNCTION g$n(int DEFAULT $f()) RETURNS int LANGUAGE sql AS 'SELECT 1'; ALTER TABLE t$i ADD CHECK (g$n() = 1) NOT VALID",
];

const BODIES: [&str; 5] = [
    "LANGUAGE sql AS $$ $write; SELECT 1 $$",
    "LANGUAGE sql BEGIN ATOMIC $write; SELECT 1; END",
    "LANGUAGE plpgsql AS $$ BEGIN /* it's */ $write; RETURN 1; END $$",
    "LANGUAGE plpgsql AS $$ BEGIN IF true THEN $write; END IF; RETURN 1; EXCEPTION WHEN division_by_zero THEN RETURN 1; END $$",
    "LANGUAGE plpgsql AS $$ BEGIN EXECUTE '$write'; RETURN 1; END $$",
];

/// A way to wrap `$x`, a number, and the number that results.
const READS: [(&str, &str); 9] = [
    ("CREATE FUNCTION \"read-$n\"() RETURNS int LANGUAGE sql AS $$ SELECT $x $$", "\"read-$n\" /* now */ ()"),
    ("CREATE FUNCTION r$n() RETURNS int RETURN $x", "public.r$n()"),
    ("CREATE VIEW r$n WITH (security_invoker) AS SELECT $x AS n", "(SELECT n FROM r$n)"),
    ("CREATE FUNCTION r$n(one) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN $x; END $$", "(SELECT o.r$n FROM one o)"),
    ("CREATE FUNCTION r$n(int) RETURNS int RETURN $x; CREATE OPERATOR @$op@ (function = r$n, rightarg = int)", "(@$op@ 1)"),
    ("CREATE FUNCTION s$n(int, int) RETURNS int RETURN $x; CREATE AGGREGATE r$n(int) (sfunc = s$n, stype = int)", "(SELECT r$n(1))"),
    ("CREATE FUNCTION r$n(zero int DEFAULT 0) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN zero + $x; END $$", "r$n()"),
    ("CREATE TABLE r$n AS SELECT generate_series(0, 200) AS n; ALTER TABLE r$n ENABLE ROW LEVEL SECURITY;
      CREATE POLICY p ON r$n USING (n = $x)", "(SELECT min(n) FROM r$n)"),
    ("CREATE FUNCTION r$n() RETURNS int LANGUAGE plpgsql AS $$ DECLARE got int; BEGIN EXECUTE $q$ SELECT $x $q$ INTO got; RETURN got; END $$", "r$n()"),
];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PROVISO_TEST_SEEDS").map_or(6, |count| count.parse().unwrap())
}

/// Every other one has two partitions, and a row moves when its id grows.
fn tables() -> String {
    let table = |i| {
        let parts = match i % 2 {
            0 => String::new(),
            _ => format!(
                "PARTITION BY RANGE (id); CREATE TABLE t{i}_low PARTITION OF t{i} FOR VALUES FROM (0) TO (500); CREATE TABLE t{i}_high PARTITION OF t{i} DEFAULT"
            ),
        };
        format!(
            "CREATE TABLE t{i} (id serial PRIMARY KEY, n int) {parts}; INSERT INTO t{i} (n) VALUES (1), (1), (1);
             CREATE VIEW v{i} AS SELECT id, n FROM t{i}; ALTER TABLE t{i} ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON t{i} USING (true);\n"
        )
    };
    String::from_iter((0..TABLES).map(table))
        + "CREATE TABLE one AS SELECT 1 AS n; CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';\n"
}

fn write(dice: &mut Dice, table: u64) -> String {
    let target = dice.pick(&["t", "public.t", "v"]);
    let statement = dice.pick(&[
        "INSERT INTO $t (n) VALUES (1)",
        "UPDATE $t SET n = n + 1 WHERE id = 2",
        "UPDATE $t SET id = id + 500 WHERE id = 1",
        "DELETE FROM $t WHERE id IN (1, 3)",
    ]);
    statement.replace("$t", &format!("{target}{table}"))
}

/// Row-level security does not apply to the server's owner, so the gate gets a role of its own.
fn as_gate(schema: &str, manifest: &str) -> Project {
    let role = "DO $$ BEGIN CREATE ROLE oracle LOGIN; EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$;";
    let grants = ["SCHEMA public", "ALL TABLES IN SCHEMA public", "ALL SEQUENCES IN SCHEMA public"]
        .map(|what| format!("GRANT ALL ON {what} TO oracle;"));
    let project = project(&format!("{role}\n{schema}{}", grants.concat()), manifest);
    project.edit("proviso.toml", url(&project), &url(&project).replace("postgres@", "oracle@"));
    project
}

fn lists(tables: &Value, table: &str) -> bool {
    let has = |name: &str| {
        tables.get(name).is_some()
            || tables.as_array().is_some_and(|all| all.contains(&json!(name)))
    };
    has(table) || has("(any table)")
}

#[tokio::test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn inspect_lists_every_table_that_an_action_changes() {
    let mut followed = 0;
    for seed in seeds() {
        let (mut dice, mut schema) = (Dice(seed), tables());
        for n in 0..7 {
            let i = dice.below(TABLES - 1);
            let j = i + 1 + dice.below(TABLES - 1 - i);
            let way = format!(
                "CREATE FUNCTION $f() RETURNS int {}; {};\n",
                dice.pick(&BODIES),
                dice.pick(&WRITES)
            );
            let way = way
                .replace("$write", &write(&mut dice, j))
                .replace("$event", dice.pick(&["INSERT", "UPDATE", "DELETE"]));
            let way = way
                .replace("$quietly", "SET LOCAL session_replication_role = replica;")
                .replace("$op", &"~".repeat(n + 1));
            schema += &way
                .replace("$f", "f$n")
                .replace("$n", &n.to_string())
                .replace("$i", &i.to_string())
                .replace("$j", &j.to_string());
        }
        let writes = Vec::from_iter((0..16).map(|n| write(&mut dice, n % 4)));
        let actions = writes
            .iter()
            .enumerate()
            .map(|(n, sql)| format!("actions.a{n}.effects = [{{ sql = '{sql}' }}]\n"));
        let project = as_gate(&schema, &String::from_iter(actions));
        let reach = project.cli(&["inspect", "--json"]).exits(0).json();
        let host = Host::open(project.path("proviso.toml")).await.unwrap();
        let mut before = project.state();
        for (n, sql) in writes.iter().enumerate() {
            let proposal = host
                .apply(Request::default(), &line(&format!("a{n}"), json!({})))
                .await
                .unwrap()
                .proposals
                .remove(0);
            // The schema's own constraints may refuse it.
            let is_servers = proposal
                .reason
                .as_ref()
                .is_some_and(|why| why.contains("violates") || why.contains("already modified"));
            assert!(
                proposal.outcome == Outcome::Applied || is_servers,
                "seed {seed}: {sql}: {:?}\n{schema}",
                proposal.reason
            );
            let (after, listed) = (project.state(), &reach["actions"][n]["writes"]);
            for table in
                after.as_object().unwrap().keys().filter(|table| after[table] != before[table])
            {
                assert!(
                    lists(listed, table),
                    "seed {seed}: {sql} changed {table}, and not only {listed}\n{schema}"
                );
                followed += usize::from(
                    listed[table].is_string() && !table.starts_with(&format!("t{}", n % 4)),
                );
            }
            before = after;
        }
        host.close().await.unwrap();
    }
    assert!(followed >= 10, "only {followed} changes were found by following the schema");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn inspect_lists_every_table_that_a_query_depends_on() {
    for seed in seeds() {
        let (mut dice, mut schema, mut queries) = (Dice(seed), tables(), String::new());
        for table in 0..TABLES {
            let mut number = format!("(SELECT max(n) FROM {}{table})", dice.pick(&["t", "v"]));
            for n in table * 3..=table * 3 + dice.below(3) {
                let (ddl, call) = dice.pick(&READS);
                let fill = |text: &str| {
                    text.replace("$op", &"~".repeat(n as usize + 1)).replace("$n", &n.to_string())
                };
                schema += &format!("{};\n", fill(ddl).replace("$x", &number));
                number = fill(call);
            }
            queries += &format!("queries.q{table}.one = 'SELECT {number} AS n'\n");
        }
        let project = as_gate(&schema, &queries);
        let reach = project.cli(&["inspect", "--json"]).exits(0).json();
        project.execute(&String::from_iter(
            (0..TABLES).map(|table| format!("UPDATE t{table} SET n = 100 + {table};")),
        ));
        let answers = project.answers(
            (0..TABLES).map(|table| json!(["query", format!("q{table}"), "{}"])).collect(),
        );
        for table in 0..TABLES as usize {
            assert_eq!(
                answers[table],
                json!({"n": 100 + table}),
                "seed {seed}: q{table}\n{queries}{schema}"
            );
            let listed = &reach["queries"][table]["tables"];
            assert!(
                lists(listed, &format!("t{table}")),
                "seed {seed}: q{table} lists {listed}\n{queries}{schema}"
            );
        }
    }
}
