//! A shop that refunds through [`Stripe`], in SQL that any database takes.

use serde_json::{Value, json};

use super::stripe::{KEY, Stripe};
use super::{Project, line};

const SCHEMA: &str = "
CREATE TABLE orders (id BIGINT PRIMARY KEY, cents BIGINT NOT NULL, intent TEXT NOT NULL);
CREATE TABLE refunds (
    proposal TEXT PRIMARY KEY, order_id BIGINT NOT NULL, cents BIGINT NOT NULL, status TEXT NOT NULL, stripe_id TEXT
);
INSERT INTO orders
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ORDERS)
SELECT n, 50000, 'pi_' || n FROM numbers;";

const MANIFEST: &str = r#"
caller.user = "string"
limits = { lock_time = "300s", sql_time = "300s", time = "300s" }
budgets.DAILY = { sum = "args.amount", max = 300, window = "24h" }

[services.stripe]
url = "URL"
timeout = "300s"
headers.Authorization = "Bearer KEY"

[actions.change]
args = { order = "int", cents = "int", intent = "string" }
effects = [{ sql = "UPDATE orders SET cents = ${args.cents}, intent = ${args.intent} WHERE id = ${args.order}" }]
"#;

const ACTION: &str = r#"
[actions.NAME]
args.order = "int"
args.amount = { type = "decimal", scale = 2 }
args.note = { type = "string", optional = true }
facts.order.one = "SELECT * FROM orders WHERE id = ${args.order}"
checks = [{ id = "CHK_TOTAL", require = "args.amount * 100 <= order.cents", reason = "amount > total" }]
use = ["DAILY"]
once_per = "order.id"
hold_if = "args.amount > 75"
hold_for = "1h"
result = "sent.id"

[[actions.NAME.effects]]
sql = "INSERT INTO refunds VALUES (${proposal.id}, ${order.id}, ${int(args.amount * 100)}, 'sending', NULL)"

[[actions.NAME.effects]]
name = "sent"
service = "stripe"
method = "POST"
path = "/v1/refunds"
form = { payment_intent = "${order.intent}", amount = "${int(args.amount * 100)}", proposal = "${proposal.id}" }
returns.fields = { id = "string", status = "string" }
success_if = "response.body.status != 'failed'"
on_success = "UPDATE refunds SET status = 'paid', stripe_id = ${response.body.id} WHERE proposal = ${proposal.id}"
on_failure = "UPDATE refunds SET status = 'failed' WHERE proposal = ${proposal.id}"
"#;

const KEYED: &str = r#"idempotency_header = "Idempotency-Key"
retry_if = "response.headers.stripe_should_retry != 'false' && (response.status in [409, 429] || response.status >= 500)"
"#;

/// Orders 1 to 40 are of 500.00 each. `refund` sends an idempotency key, and `payout` does not.
pub fn till(stripe: &Stripe) -> Project {
    till_with(stripe, 40)
}

pub fn till_with(stripe: &Stripe, orders: usize) -> Project {
    let head = MANIFEST.replace("URL", &stripe.service.url()).replace("KEY", KEY);
    let [payout, refund] = ["payout", "refund"].map(|name| ACTION.replace("NAME", name));
    let schema = SCHEMA.replace("ORDERS", &orders.to_string());
    let till = Project::new(&schema, &format!("{head}{payout}{refund}{KEYED}")).caller("user=u1");
    till.apply(&[]);
    till
}

/// Adds `transfer`, which refunds through a tool. The stand-in's errors have never paid.
pub fn add_tool(till: &Project, stripe: &Stripe) {
    let url = stripe.service.url();
    let action = ACTION
        .replace("NAME", "transfer")
        .replace("hold_for", "free_on_failure = true\nhold_for")
        .replace(
            "\"stripe\"\nmethod = \"POST\"\npath = \"/v1/refunds\"\nform",
            "'tools'\ntool = 'refund'\nwith",
        )
        .replace("\"${int(args.amount * 100)}\"", "'${string(int(args.amount * 100))}'");
    till.append(&format!("[services.tools]\nmcp.url = '{url}/mcp'\ntimeout = '1s'\nheaders.Authorization = 'Bearer {KEY}'\n{action}"));
}

pub fn pay(action: &str, order: usize, amount: &str) -> String {
    line(action, json!({"order": order, "amount": amount}))
}

#[track_caller]
pub fn refund(till: &Project, order: usize, amount: &str) -> Value {
    till.apply(&[&pay("refund", order, amount)]).remove(0)
}

#[track_caller]
pub fn id(proposal: &Value) -> &str {
    proposal["id"].as_str().unwrap()
}

pub fn statuses(till: &Project) -> Value {
    till.rows("SELECT status FROM refunds ORDER BY order_id, status")
}

#[track_caller]
pub fn outbox(project: &Project) -> Value {
    project.cli(&["outbox", "--json"]).exits(0).json()["outbox"].take()
}

/// The proposals that `outbox deliver` tried.
#[track_caller]
pub fn deliver(project: &Project) -> Value {
    project.cli(&["outbox", "deliver", "--json"]).exits(0).json()["proposals"].take()
}
