//! The application changes its schema under a running host.

use proviso::{Approver, Host, Outcome, Proposal, Request};
use serde_json::json;

use crate::support::{Project, each, has, line};

const SCHEMA: &str = "
    CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT);
    CREATE TABLE refunds (order_id INTEGER, amount DECIMAL(10, 2));
    INSERT INTO orders VALUES (1, 'open');";

const MANIFEST: &str = r#"
    queries.orders.many = "SELECT * FROM orders"
    [actions.refund]
    args.amount = "decimal"
    facts.order.one = "SELECT * FROM orders WHERE id = 1"
    checks = [{ id = "OPEN", require = "order.status == 'open'" }]
    hold_if = "args.amount > 100"
    effects = [{ sql = "INSERT INTO refunds (order_id, amount) VALUES (${order.id}, ${args.amount})" }]"#;

async fn shop() -> (Project, Host) {
    let project = Project::new(SCHEMA, MANIFEST);
    let host = Host::open(project.path("proviso.toml")).await.unwrap();
    assert_eq!(refund(&host, "1").await.outcome, Outcome::Applied);
    (project, host)
}

async fn refund(host: &Host, amount: &str) -> Proposal {
    host.apply(Request::default(), &line("refund", json!({"amount": amount})))
        .await
        .unwrap()
        .proposals
        .remove(0)
}

fn rescale(project: &Project, scale: u32) {
    project.execute(&match project.postgres {
        Some(_) => format!("ALTER TABLE refunds ALTER amount TYPE numeric(10, {scale})"),
        None => format!("DROP TABLE refunds; CREATE TABLE refunds (order_id INTEGER, amount DECIMAL(10, {scale}))"),
    });
}

#[tokio::test]
async fn a_new_column_ends_no_proposal_and_no_hold() {
    let (project, host) = shop().await;
    let hold = refund(&host, "200").await;
    for (column, ty) in [("note", "TEXT"), ("origin", "inet")] {
        project.execute(&format!("ALTER TABLE orders ADD COLUMN {column} {ty}"));
        assert_eq!(refund(&host, "2").await.outcome, Outcome::Applied);
    }
    project.execute("ALTER TABLE refunds ADD COLUMN note TEXT");
    assert_eq!(
        host.approve(&hold.id, Approver::new("ops")).await.unwrap().outcome,
        Outcome::Applied
    );
}

#[tokio::test]
async fn a_column_that_is_narrowed_rounds_nothing_and_one_that_is_widened_takes_more() {
    let (project, host) = shop().await;
    rescale(&project, 1);
    let before = project.state();
    assert_eq!(refund(&host, "1.25").await.outcome, Outcome::Failed);
    assert_eq!(project.state(), before);
    rescale(&project, 3);
    assert_eq!(refund(&host, "1.125").await.outcome, Outcome::Applied);
    assert_eq!(project.rows("SELECT count(*) FROM refunds WHERE amount = 1.125"), json!([[1]]));
}

#[tokio::test]
async fn while_the_manifest_does_not_fit_nothing_is_decided_and_holds_stay() {
    let (project, host) = shop().await;
    let (hold, other) = (refund(&host, "200").await, refund(&host, "300").await);
    project.execute("ALTER TABLE orders RENAME COLUMN status TO state");

    let request = || Request::default().key("once");
    let run = host.apply(request(), &line("refund", json!({"amount": "5"}))).await.unwrap();
    has(&json!(run.proposals[0].reason), "nothing was done: the database's schema has changed");
    let error = host.approve(&hold.id, Approver::new("ops")).await.unwrap_err();
    has(&json!(error.to_string()), "the manifest does not fit it");
    let listed = project.cli(&["holds", "--json"]).exits(0).json();
    assert_eq!(each(&listed["holds"], "id"), json!([hold.id, other.id]));
    project.cli(&["outbox"]).exits(0).says("the manifest has errors");
    project.cli(&["deny", &other.id, "--by", "ops"]).says("an approver denied it");

    project.execute("ALTER TABLE orders RENAME COLUMN state TO status");
    let run = host.apply(request(), &line("refund", json!({"amount": "5"}))).await.unwrap();
    assert_eq!(run.proposals.last().unwrap().outcome, Outcome::Applied);
    assert_eq!(
        host.approve(&hold.id, Approver::new("ops")).await.unwrap().outcome,
        Outcome::Applied
    );
}

#[tokio::test]
async fn a_run_replays_whatever_has_become_of_the_schema() {
    let (project, host) = shop().await;
    rescale(&project, 3);
    // This is decided under a schema that the host did not start with.
    assert_eq!(refund(&host, "200.125").await.outcome, Outcome::Held);
    host.close().await.unwrap();
    project.cli(&["replay", "last"]).exits(0);
    project
        .puppet(json!([["query", "orders", "{}"], ["propose", "refund", "{\"amount\":\"3\"}"]]))
        .exits(0);
    project.execute("ALTER TABLE orders RENAME COLUMN status TO state; DROP TABLE refunds");
    let replayed = project
        .cli(&["replay", "last", "--json", "--agent", &crate::support::guest("puppet")])
        .exits(0)
        .json();
    assert_eq!([&replayed["identical"], &replayed["decisions"]], [&json!(true), &json!(1)]);
}

#[cfg(all(feature = "server", unix))]
#[test]
fn a_node_is_unready_while_its_manifest_does_not_fit() {
    let project = Project::new(SCHEMA, MANIFEST);
    let node = project.serve(&[]);
    let ready = || node.call("GET", "/readyz").send();
    project.execute("ALTER TABLE orders ADD COLUMN note TEXT");
    ready().is(200);
    project.execute("ALTER TABLE orders RENAME COLUMN status TO state");
    ready().is(503);
    project.execute("ALTER TABLE orders RENAME COLUMN state TO status");
    ready().is(200);
}
