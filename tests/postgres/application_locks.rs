//! An application that locks a fact's row keeps the gate out, and the gate then sees all it did.

use std::time::Duration;

use proviso::{Host, Outcome, Proposal, Request};
use serde_json::{Value, json};
use tokio_postgres::NoTls;

use super::{project, url};
use crate::support::line;

const SCHEMA: &str = "
    CREATE TABLE orders (id int PRIMARY KEY);
    CREATE TABLE refunds (order_id int, paid_by text);
    CREATE MATERIALIZED VIEW sizes AS SELECT 1 AS size;
    INSERT INTO orders VALUES (1), (2);";

const MANIFEST: &str = r#"
    limits = { sql_time = "120s", lock_time = "120s" }
    [actions.refund]
    args.id = "int"
    checks = [{ id = "FIRST", require = "order != null && earlier.n == 0" }]
    effects = [{ sql = "INSERT INTO refunds VALUES (${args.id}, 'gate')" }]"#;

const LOCKED_FIRST: &str = r#"
    facts.order.one = "SELECT id FROM orders WHERE id = ${args.id}"
    facts.earlier.one = "SELECT count(*) AS n FROM refunds WHERE order_id = ${order.id}""#;

const LOCKED_LAST: &str = r#"
    facts.earlier.one = "SELECT count(*) AS n FROM refunds WHERE order_id = ${args.id}"
    facts.order.one = "SELECT id FROM orders WHERE id = ${args.id} AND ${earlier.n} >= 0""#;

const ONE_STATEMENT: &str = r#"
    facts.order.one = "SELECT id, (SELECT count(*) FROM refunds WHERE order_id = id) AS n FROM orders WHERE id = ${args.id}"
    facts.earlier.value = "order""#;

const NEVER_THE_SAME: &str = r#"
    facts.order.one = "SELECT id, now() AS began, clock_timestamp() AS at, random()::text AS luck FROM orders WHERE id = ${args.id}"
    facts.earlier.one = "SELECT count(*) AS n, random()::text AS luck FROM refunds WHERE order_id = ${order.id}""#;

/// Proposes or approves a refund of order 1 while the application has its row. Once the gate is
/// waiting, the application refunds `refunded` and commits. Gives who paid for order 1, too.
async fn behind_the_application(facts: &str, refunded: i32, is_held: bool) -> (Proposal, Value) {
    let project = project(SCHEMA, &format!("{MANIFEST}\nhold_if = '{is_held}'{facts}"));
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let hold = is_held.then(|| project.propose("refund", json!({"id": 1}))["id"].take());
    let (application, connection) = tokio_postgres::connect(url(&project), NoTls).await.unwrap();
    tokio::spawn(connection);
    application.batch_execute("BEGIN; SELECT FROM orders WHERE id = 1 FOR UPDATE").await.unwrap();

    let gate = tokio::spawn(async move {
        let Some(Value::String(id)) = hold else {
            let refund = line("refund", json!({"id": 1}));
            return host.apply(Request::default(), &refund).await.unwrap().proposals.remove(0);
        };
        host.approve(&id, proviso::Approver::new("manager")).await.unwrap()
    });
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    while project.rows(waiting) == json!([[0]]) {
        assert!(!gate.is_finished(), "the gate did not wait: {:?}", gate.await);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let refund = format!("INSERT INTO refunds VALUES ({refunded}, 'application'); COMMIT");
    application.batch_execute(&refund).await.unwrap();
    (gate.await.unwrap(), project.rows("SELECT paid_by FROM refunds WHERE order_id = 1"))
}

async fn is_paid_by_the_application_alone(facts: &str, is_held: bool) {
    let (proposal, paid_by) = behind_the_application(facts, 1, is_held).await;
    assert_eq!(paid_by, json!([["application"]]));
    assert_eq!(proposal.outcome, Outcome::Rejected);
    assert!(proposal.reason.as_ref().unwrap().contains("FIRST failed"), "{proposal:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_fact_that_is_read_after_the_wait_sees_the_new_row() {
    is_paid_by_the_application_alone(LOCKED_FIRST, false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn so_does_one_that_comes_before_the_locked_fact() {
    is_paid_by_the_application_alone(LOCKED_LAST, false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn so_does_a_subquery_of_the_locked_fact() {
    is_paid_by_the_application_alone(ONE_STATEMENT, false).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn so_does_an_approval() {
    is_paid_by_the_application_alone(LOCKED_FIRST, true).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn facts_that_differ_each_time_they_are_read_still_pass() {
    let (proposal, paid_by) = behind_the_application(NEVER_THE_SAME, 2, false).await;
    assert_eq!((proposal.outcome, paid_by), (Outcome::Applied, json!([["gate"]])), "{proposal:?}");
    let alone = project(SCHEMA, &format!("{MANIFEST}{NEVER_THE_SAME}"));
    assert_eq!(alone.propose("refund", json!({"id": 1}))["outcome"], "applied");
}

const BESIDE: [&str; 4] = [
    "SELECT id FROM orders JOIN sizes ON size = 1 WHERE id = ${args.id}",
    "SELECT o.id FROM orders o LEFT JOIN refunds r ON r.order_id = o.id WHERE o.id = ${args.id} LIMIT 1",
    "SELECT id FROM orders, (SELECT count(*) FROM refunds) AS counted WHERE id = ${args.id}",
    "SELECT id FROM orders WHERE id = ${args.id}; -- the order",
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_row_is_locked_beside_what_cannot_be() {
    for order in BESIDE {
        let facts = LOCKED_FIRST.replace("SELECT id FROM orders WHERE id = ${args.id}", order);
        is_paid_by_the_application_alone(&facts, false).await;
    }
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn check_and_inspect_say_which_rows_are_locked() {
    let project = project(SCHEMA, &format!("{MANIFEST}{LOCKED_FIRST}"));
    let locks = |order: &str| {
        let manifest = project.read("proviso.toml");
        project.edit("proviso.toml", "SELECT id FROM orders WHERE id = ${args.id}", order);
        let [checked, reach] =
            ["check", "inspect"].map(|command| project.cli(&[command, "--json"]).exits(0).json());
        assert_eq!(checked["locks"]["refund"], reach["actions"][0]["locks"]);
        project.write("proviso.toml", manifest);
        let fact = &checked["locks"]["refund"][0];
        json!([
            fact["locked"],
            fact["unlocked"],
            checked["warnings"].to_string().contains("no fact of `refund` locks a row")
        ])
    };
    assert_eq!(locks(BESIDE[0]), json!([["orders"], ["sizes"], false]));
    assert_eq!(locks(BESIDE[1]), json!([["orders"], ["refunds"], false]));
    assert_eq!(
        locks("SELECT id, rank() OVER () FROM orders WHERE id = ${args.id}"),
        json!([[], ["orders"], true])
    );
    project.cli(&["check"]).exits(0).says("refund locks, for fact order: its rows of orders");
    project.cli(&["inspect"]).exits(0).says("fact earlier: NO row of refunds");

    // It is the gate's role that counts, and not the one that reads.
    project.execute(
        "DROP ROLE IF EXISTS looker; CREATE ROLE looker LOGIN IN ROLE pg_read_all_data;
         DROP ROLE IF EXISTS locker; CREATE ROLE locker LOGIN IN ROLE pg_read_all_data, pg_write_all_data",
    );
    let [looker, locker] =
        ["looker@", "locker@"].map(|role| url(&project).replace("postgres@", role));
    project.edit("proviso.toml", url(&project), &format!("{locker}', read_url = '{looker}"));
    let plain = BESIDE[3];
    assert_eq!(locks(plain), json!([["orders"], [], false]));
    project.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY");
    assert_eq!(locks(plain), json!([[], ["orders"], true]));
}
