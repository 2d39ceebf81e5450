//! Three nodes on one database, one of which is killed.

use std::collections::BTreeSet;
use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rigs::cluster::Cluster;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::project;
use crate::support::node::until;
use crate::support::{Project, program};

/// Nothing in the schema stops a second refund, so only the gate can.
const SCHEMA: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, customer int, total numeric(10, 2), refunded bool DEFAULT false);
    CREATE TABLE refunds (proposal text, order_id int, amount numeric(10, 2));
    INSERT INTO orders SELECT n, n % 50, 5 + n % 7 FROM generate_series(0, 999) AS n;";

const MANIFEST: &str = r#"
    limits = { sql_time = "120s", lock_time = "120s" }
    [actions.refund]
    args.id = "int"
    facts.order.one = "SELECT * FROM orders WHERE id = ${args.id}"
    checks = [{ id = "FIRST", require = "!order.refunded" }]
    budgets = [{ id = "DAILY", per = "order.customer", sum = "order.total", max = 120, window = "24h" }]
    effects = [
        { sql = "UPDATE orders SET refunded = true WHERE id = ${order.id}" },
        { sql = "INSERT INTO refunds VALUES (${proposal.id}, ${order.id}, ${order.total})" },
    ]"#;

const ROUTE: &str = "/v1/agents/default/proposals";

fn proposing(orders: impl IntoIterator<Item = usize>) -> Value {
    json!({"proposals": orders.into_iter().map(|id| json!({"action": "refund", "args": {"id": id}})).collect::<Value>()})
}

/// Ten requests in a row propose the same ten orders, so each order is raced for from every node.
#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn ten_thousand_racing_proposals_pay_no_order_twice_and_keep_every_budget() {
    const REQUESTS: usize = 1_000;
    let project = project(SCHEMA, MANIFEST);
    let token = project.token("app", "run");
    let nodes = [(); 3].map(|()| RwLock::new(project.serve(&[])));
    let (next, cut_off) = (AtomicUsize::new(0), AtomicUsize::new(0));

    let client = || {
        let mut proposals = Vec::new();
        while let request @ ..REQUESTS = next.fetch_add(1, SeqCst) {
            let body = proposing((0..10).map(|line| request / 10 * 10 + (line + request) % 10));
            let mut turn = request;
            let mut run = until("a node answers", || {
                turn += 1;
                let call = nodes[turn % 3].read().unwrap().call("POST", ROUTE).bearer(&token);
                let reply =
                    call.header("idempotency-key", &request.to_string()).json(&body).try_send();
                reply
                    .inspect_err(|_| _ = cut_off.fetch_add(1, SeqCst))
                    .ok()
                    .filter(|reply| reply.status != 503)
            })
            .ok();
            proposals.append(run["proposals"].as_array_mut().unwrap());
        }
        proposals
    };
    let answered: Vec<Value> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..12).map(|_| scope.spawn(client)).collect();
        until("a fifth is done", || (next.load(SeqCst) > REQUESTS / 5).then_some(()));
        nodes[0].read().unwrap().signal(Signal::KILL);
        until("a client notices", || (cut_off.load(SeqCst) > 0).then_some(()));
        let restarted = project.serve(&[]);
        *nodes[0].write().unwrap() = restarted;
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    assert_eq!(answered.len(), 10_000);
    let ids = |proposals: &mut dyn Iterator<Item = &Value>| {
        proposals.map(Value::to_string).collect::<BTreeSet<_>>()
    };
    let applied =
        ids(&mut answered.iter().filter(|one| one["outcome"] == "applied").map(|one| &one["id"]));
    let paid = project.rows("SELECT proposal FROM refunds");
    assert_eq!(applied, ids(&mut paid.as_array().unwrap().iter().map(|row| &row[0])));
    assert!(answered.iter().all(|one| one["outcome"] == "applied" || one["outcome"] == "rejected"));
    assert_eq!(
        project.rows("SELECT order_id FROM refunds GROUP BY order_id HAVING count(*) > 1"),
        json!([])
    );
    // Every customer's orders come to more than the budget, and none is dearer than 11.
    let near_the_limit = "SELECT count(*) FROM (SELECT sum(amount) FROM refunds JOIN orders ON id = order_id GROUP BY customer) AS paid
                          WHERE sum BETWEEN 110 AND 120";
    assert_eq!(project.rows(near_the_limit), json!([[50]]));
    project.cli(&["verify"]).exits(0);
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn a_node_is_unready_while_the_database_restarts_and_then_serves_again() {
    let cluster = Cluster::new(&program("PROVISO_TEST_POSTGRES"), "").unwrap();
    cluster.start().unwrap();
    let project = Project::on_postgres(&cluster.url(), SCHEMA, MANIFEST);
    let (token, node) = (project.token("app", "run"), project.serve(&[]));
    let refund = |order| node.post(&token, ROUTE, proposing([order]));
    assert_eq!(refund(1).ok()["proposals"][0]["outcome"], "applied");

    cluster.stop().unwrap();
    assert_eq!(refund(2).problem(503, "")["kind"], "database");
    node.call("GET", "/readyz").send().is(503);
    node.call("GET", "/healthz").send().is(200);

    cluster.start().unwrap();
    node.call("GET", "/readyz").send().is(200);
    assert_eq!(refund(1).ok()["proposals"][0]["reason"], "FIRST failed");
    assert_eq!(refund(2).ok()["proposals"][0]["outcome"], "applied");
}
