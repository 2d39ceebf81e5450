//! A fact cannot write, even through a function whose statement is made as it runs.

use proviso::{Host, Outcome, Request};
use serde_json::json;

use super::project;
use crate::support::{Project, line};

const SCHEMA: &str = "
    CREATE TABLE customers (id int PRIMARY KEY);
    CREATE TABLE wallets (customer int);
    CREATE TABLE notes (customer int);
    INSERT INTO customers SELECT generate_series(1, 100);
    CREATE FUNCTION balance(customer int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE 'INSERT INTO wal' || 'lets VALUES ($1)' USING customer;
        RETURN 10;
    END $$;";

/// Each action's name, and its fact. Only the last does not write.
const FACTS: [(&str, &str); 4] = [
    ("locked", "SELECT balance(id) AS n FROM customers WHERE id = ${args.id}"),
    ("filtered", "SELECT 10 AS n FROM customers WHERE id = ${args.id} AND balance(id) > 0"),
    ("unlocked", "SELECT max(balance(id)) AS n FROM customers WHERE id = ${args.id}"),
    ("honest", "SELECT 10 AS n FROM customers WHERE id = ${args.id}"),
];

const ACTION: &str = r#"
    [actions.NAME]
    args = { id = "int", least = "int" }
    facts.wallet.one = "FACT"
    checks = [{ id = "ENOUGH", require = "wallet.n >= args.least" }]
    effects = [{ sql = "INSERT INTO notes VALUES (${args.id})" }]"#;

fn shop() -> Project {
    let actions = FACTS.map(|(name, fact)| ACTION.replace("NAME", name).replace("FACT", fact));
    project(
        SCHEMA,
        &format!("limits = {{ sql_time = '120s', lock_time = '120s' }}{}", actions.concat()),
    )
}

const WRITTEN: &str =
    "SELECT (SELECT count(*) FROM wallets), (SELECT count(*) FROM notes) AS notes";

fn is_rejected_with_nothing_written(action: &str) {
    let shop = shop();
    for least in [1000, 1] {
        let proposal = shop.propose(action, json!({"id": 1, "least": least}));
        assert_eq!(shop.rows(WRITTEN), json!([[0, 0]]), "{proposal}");
        assert_eq!(
            (&proposal["outcome"], &proposal["stage"]),
            (&json!("rejected"), &json!("check"))
        );
    }
    shop.cli(&["verify"]).exits(0).says("2 runs");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_fact_whose_row_is_locked_cannot_write() {
    is_rejected_with_nothing_written("locked");
    is_rejected_with_nothing_written("filtered");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_fact_that_cannot_be_locked_cannot_write() {
    is_rejected_with_nothing_written("unlocked");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn nor_can_it_among_many_proposals_that_do_write() {
    let shop = shop();
    let host = Host::open(shop.path("proviso.toml")).await.unwrap();
    let mut racers = tokio::task::JoinSet::new();
    for id in 1..=20 {
        for (action, _) in FACTS {
            let least = if id % 2 == 0 { 1 } else { 1000 };
            let (host, line) = (host.clone(), line(action, json!({"id": id, "least": least})));
            let passes = action == "honest" && least == 1;
            racers.spawn(async move { (passes, host.apply(Request::default(), &line).await) });
        }
    }
    let runs = racers.join_all().await;
    assert_eq!(shop.rows(WRITTEN), json!([[0, 10]]));
    for (passes, run) in runs {
        let proposal = &run.unwrap().proposals[0];
        let expected = if passes { Outcome::Applied } else { Outcome::Rejected };
        assert_eq!(proposal.outcome, expected, "{proposal:?}");
    }
}
