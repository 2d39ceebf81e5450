//! Operating agents: backtests, erasure, pauses, uploads, approvers, notices and lists.

mod backtest;
mod builds;
mod folder;
mod lists;
mod notices;
mod pause;
mod people;
mod removal;
mod together;

use serde_json::{Value, json};

use crate::support::{Project, guest, line};

const SCHEMA: &str = "
CREATE TABLE orders (id BIGINT PRIMARY KEY, total DECIMAL(10, 2) NOT NULL, note TEXT);
CREATE TABLE refunds (proposal TEXT PRIMARY KEY, order_id BIGINT NOT NULL, amount DECIMAL(10, 2) NOT NULL);
INSERT INTO orders (id, total)
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2000) SELECT n, 200 FROM numbers;";

const MANIFEST: &str = r#"
caller.user = "string"
consts.cap = 150

[agent]
name = "shop"
component = "agent.wasm"

[actions.refund]
args = { order = "int", amount = { type = "decimal", scale = 2 }, memo = { type = "string", optional = true } }
summary = "Refund ${args.amount}: ${args.memo}"
facts.order.one = "SELECT * FROM orders WHERE id = ${args.order}"
checks = [{ id = "CHK_CAP", require = "args.amount <= consts.cap && args.amount <= order.total", reason = "too much" }]
budgets = [{ id = "DAILY", sum = "args.amount", max = 300, window = "24h", per = "caller.user" }]
once_per = "args.order"
hold_if = "args.amount > 100"
effects = [{ sql = "INSERT INTO refunds VALUES (${proposal.id}, ${args.order}, ${args.amount})" }]
"#;

/// The agent `shop`, whose component follows a script.
fn shop() -> Project {
    let shop = Project::new(SCHEMA, MANIFEST).caller("user=u1");
    shop.edit("proviso.toml", "format = 1", "format = 2");
    std::fs::copy(guest("puppet"), shop.path("agent.wasm")).unwrap();
    shop
}

/// Adds the action `mail`, which posts to a service.
fn add_mail(shop: &Project, url: &str) {
    shop.append(&format!("[services.post]\nurl = '{url}'\n[actions.mail]\neffects = [{{ service = 'post', method = 'POST', path = '/letters' }}]"));
}

fn refund(order: usize, amount: u32) -> String {
    line("refund", json!({"order": order, "amount": amount}))
}

/// The body of a run in which the agent proposes a refund.
fn asking(user: &str, order: usize, amount: u32) -> Value {
    let steps =
        json!([["propose", "refund", json!({"order": order, "amount": amount}).to_string()]]);
    json!({"caller": {"user": user}, "input": steps.to_string()})
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

impl Project {
    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        self.cli(&[args, &["--json"]].concat()).exits(0).json()
    }

    #[track_caller]
    fn refund(&self, user: &str, order: usize, amount: u32) -> Value {
        self.apply_with(&[&refund(order, amount)], &["--caller", &format!("user={user}")]).remove(0)
    }

    /// What operators have done, oldest first, and who did it.
    fn operations(&self) -> Vec<String> {
        let runs = self.json(&["log", "--operations"])["runs"].take();
        let done = runs.as_array().unwrap().iter().rev().map(|run| &run["operation"]);
        done.map(|done| format!("{} {}", text(&done["by"]), text(&done["operation"]))).collect()
    }
}
