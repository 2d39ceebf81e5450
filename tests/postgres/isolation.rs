//! Beside an application that knows nothing of Proviso.

use std::time::Duration;

use proviso::{Host, Outcome, Request};
use serde_json::json;
use tokio_postgres::NoTls;

use super::{project, url};
use crate::support::line;

const SCHEMA: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, cancelled bool NOT NULL DEFAULT false);
    CREATE TABLE refunds (order_id int);
    INSERT INTO orders SELECT generate_series(1, 200);";

const MANIFEST: &str = r#"
    limits = { sql_time = "120s", lock_time = "120s" }
    [actions.refund]
    args.id = "int"
    facts.order.one = "SELECT cancelled FROM orders WHERE id = ${args.id}"
    facts.earlier.one = "SELECT count(r.*) AS n FROM orders LEFT JOIN refunds r ON r.order_id = id WHERE id = ${args.id}"
    facts.joined.many = "SELECT r.order_id FROM orders LEFT JOIN refunds r ON r.order_id = id WHERE id = ${args.id}"
    checks = [{ id = "LIVE", require = "!order.cancelled" }, { id = "FIRST", require = "earlier.n == 0" }]
    budgets = [{ id = "ALL", max = 150, window = "24h" }]
    effects = [{ sql = "INSERT INTO refunds VALUES (${args.id})" }]"#;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn a_fact_that_the_application_is_changing_is_waited_for() {
    let project = project(SCHEMA, MANIFEST);
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    let (application, connection) = tokio_postgres::connect(url(&project), NoTls).await.unwrap();
    tokio::spawn(connection);
    application
        .batch_execute("BEGIN; UPDATE orders SET cancelled = true WHERE id = 1")
        .await
        .unwrap();

    let refund = tokio::spawn(async move {
        host.apply(Request::default(), &line("refund", json!({"id": 1}))).await
    });
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    while !refund.is_finished() && project.rows(waiting) == json!([[0]]) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    application.batch_execute("COMMIT").await.unwrap();
    assert_eq!(refund.await.unwrap().unwrap().proposals[0].reason.as_deref(), Some("LIVE failed"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
async fn conflicts_on_a_hot_budget_are_retried_until_each_proposal_is_decided() {
    let project = project(SCHEMA, MANIFEST);
    let mut racers = tokio::task::JoinSet::new();
    for _node in 0..2 {
        let host = Host::open(project.path("proviso.toml")).await.unwrap();
        for id in 1..=200 {
            let host = host.clone();
            racers.spawn(async move {
                host.apply(Request::default(), &line("refund", json!({"id": id}))).await.unwrap()
            });
        }
    }
    let runs = racers.join_all().await;
    let count = |outcome| runs.iter().filter(|run| run.proposals[0].outcome == outcome).count();
    assert_eq!((count(Outcome::Applied), count(Outcome::Rejected)), (150, 250));
    assert_eq!(
        project.rows("SELECT count(*), count(DISTINCT order_id) FROM refunds"),
        json!([[150, 150]])
    );
    project.cli(&["verify"]).exits(0).says("400 runs");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn an_approval_that_is_too_slow_leaves_its_hold() {
    let project = project(
        "CREATE TABLE pause (seconds int); INSERT INTO pause VALUES (0);",
        r#"limits.sql_time = "3s"
        actions.go = { hold_if = "true", facts.slept.one = "SELECT pg_sleep(seconds)::text AS slept FROM pause" }"#,
    );
    let held = project.propose("go", json!({}));
    let approve = || project.cli(&["approve", held["id"].as_str().unwrap(), "--by", "manager"]);
    project.execute("UPDATE pause SET seconds = 600");
    approve().exits(2).says("is still held");
    project.execute("UPDATE pause SET seconds = 0");
    approve().exits(0).says("applied");
}
