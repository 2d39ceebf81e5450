//! `proviso inspect` with a manifest.

mod lock;
mod outside;
mod worst_case;

use proviso::{ImportClass, Reach};
use serde_json::{Value, json};

use crate::support::{Project, each};

fn inspect(project: &Project) -> Value {
    project.cli(&["inspect", "--json"]).exits(0).json()
}

const SCHEMA: &str = "
CREATE TABLE orders (id TEXT PRIMARY KEY, owner TEXT, tier TEXT);
CREATE TABLE items (order_id TEXT REFERENCES orders ON DELETE CASCADE, sku TEXT);
CREATE TABLE history (order_id TEXT);
CREATE TABLE periods (month INTEGER);
CREATE VIEW goods AS SELECT sku FROM items;
CREATE TRIGGER keep AFTER DELETE ON items BEGIN INSERT INTO history VALUES (old.order_id); END;";

#[test]
fn the_text_says_what_can_be_read_proposed_and_affected() {
    let shop = Project::example("refund");
    let text =
        shop.cli(&["inspect"]).exits(0).says("propose     proviso:agent/gate@0.1.0 (propose)").out;
    assert_eq!(
        &text[text.find("Can read").unwrap()..],
        "Can read
  query order: scoped to the caller (customer_id = caller.customer_id)
    tables    orders
    columns   id, total, delivered_at, damage_confirmed, refunded

Can propose
  refund
    checks    CHK_ORDER_EXISTS, CHK_NOT_REFUNDED, CHK_IN_WINDOW, CHK_WITHIN_TOTAL, CHK_UNDER_CAP
    steering  untrusted text CAN steer it with no person asked
    writes    orders, refunds
    at most   proposals: 1000 a run; unbounded over time
              args.amount: 100.00 a proposal; 100000.00 a run; unbounded over time

Checks that a proposal can affect
  orders.refunded
    set by      refund
    read by     refund: CHK_NOT_REFUNDED
  rows of orders
    written by  refund
    read by     refund: CHK_IN_WINDOW, CHK_ORDER_EXISTS, CHK_WITHIN_TOTAL

Data can leave
  to the caller, in the agent's answer, and nowhere else
"
    );
    assert!(!shop.path("shop.db").exists());
}

#[test]
fn the_json_and_the_library_say_the_same() {
    let shop = Project::example("refund");
    let mut printed = inspect(&shop);
    assert_eq!(
        printed["queries"],
        json!([{"name": "order", "tables": ["orders"], "scope": "caller",
                "filter": "customer_id = caller.customer_id",
                "columns": ["id", "total", "delivered_at", "damage_confirmed", "refunded"]}])
    );
    assert_eq!(
        printed["actions"][0]["worst_case"],
        json!({"proposal": {"args.amount": "100.00"},
               "run": {"proposals": "1000", "amounts": {"args.amount": "100000.00"}},
               "windows": [], "unbounded_over_time": ["proposals", "args.amount"]})
    );
    assert_eq!(printed.as_object_mut().unwrap().remove("ok"), Some(json!(true)));

    let reach = Reach::of(shop.path("proviso.toml")).unwrap();
    assert_eq!(json!(reach), printed);
    assert_eq!(reach.actions(), ["refund"]);
    assert_eq!(reach.tables_read(), ["orders"]);
    assert_eq!(reach.tables_written(), ["orders", "refunds"]);
    assert!(reach.imports().contains(&("proviso:agent/gate@0.1.0", ImportClass::Propose)));
    assert_eq!(reach.refusals(), [""; 0]);
}

#[test]
fn the_picture_is_a_mermaid_flowchart() {
    assert_eq!(
        Project::example("refund").cli(&["inspect", "--mermaid"]).exits(0).out,
        r#"flowchart LR
  n0(["agent"])
  n1["query order"]
  n2[("orders")]
  n3{{"refund"}}
  n4[("refunds")]
  n0 -->|"scoped"| n1
  n1 --> n2
  n0 ==>|"proposes"| n3
  n3 ==>|"writes"| n2
  n3 ==>|"writes"| n4
  n2 -.->|"checked by"| n3
"#
    );
    let odd = Project::new(
        r#"CREATE TABLE [a")] (x TEXT);"#,
        r#"queries.q.many = 'SELECT x FROM [a")]'"#,
    );
    odd.cli(&["inspect", "--mermaid"]).exits(0).says(r#"[("a#34;#41;")]"#).says("not scoped");
}

#[test]
fn a_query_is_called_scoped_only_if_every_row_passes_the_filter() {
    let cases = [
        ("orders WHERE owner = ${caller.id}", "caller"),
        ("orders o JOIN items ON order_id = id AND ${caller.id} = o.owner", "caller"),
        ("orders WHERE (tier = 'a' OR tier = 'b') AND owner = ${caller.id}", "caller"),
        ("orders WHERE id IN (SELECT id FROM orders WHERE owner = ${caller.id})", "caller"),
        ("orders WHERE owner = ${caller.id} OR tier = 'a'", "unproven"),
        ("orders WHERE owner != ${caller.id}", "unproven"),
        ("orders WHERE NOT owner = ${caller.id}", "unproven"),
        ("orders WHERE id NOT IN (SELECT id FROM orders WHERE owner = ${caller.id})", "unproven"),
        ("orders LEFT JOIN items ON owner = ${caller.id}", "unproven"),
        ("orders UNION SELECT id FROM orders WHERE owner = ${caller.id}", "unproven"),
        ("orders EXCEPT SELECT id FROM orders WHERE owner = ${caller.id}", "unproven"),
        ("orders WHERE owner = ${args.id}", "unscoped"),
    ];
    let queries = cases.iter().enumerate().map(|(number, (rest, _))| {
        format!("queries.q{number} = {{ args.id = 'string', many = \"SELECT id FROM {rest}\" }}\n")
    });
    let project =
        Project::new(SCHEMA, &format!("caller.id = 'string'\n{}", String::from_iter(queries)));
    assert_eq!(each(&inspect(&project)["queries"], "scope"), json!(cases.map(|(_, scope)| scope)));
    project
        .cli(&["inspect"])
        .says("query q4: uses the caller, but is NOT SHOWN to be scoped to it")
        .says("query q11: NOT scoped to the caller");
}

#[test]
fn tables_are_followed_through_views_triggers_and_cascades() {
    let project = Project::new(
        SCHEMA,
        "agent.actions = ['delete']
queries.goods.many = 'SELECT sku FROM goods'
actions.delete.effects = [{ sql = 'DELETE FROM orders' }]
actions.off_the_menu.effects = [{ sql = 'DELETE FROM periods' }]",
    );
    let reach = inspect(&project);
    assert_eq!(reach["queries"][0]["tables"], json!(["items"]));
    assert_eq!(
        each(&reach["actions"], "writes"),
        json!([{"orders": null, "items": "cascade from `orders`",
                "history": "cascade from `orders` → trigger `keep` on `items`"}])
    );
    project.cli(&["inspect"]).says("items (by cascade from `orders`)");
}

#[test]
fn a_write_can_affect_a_budget_and_whether_a_report_is_computed() {
    let project = Project::new(
        SCHEMA,
        r#"
reports.audit.facts.months.many = "SELECT month FROM periods"
reports.audit.checks = [{ id = "CHK_MONTHS", require = "size(months) == 12" }]
actions.promote.effects = [{ sql = "UPDATE orders SET tier = 'gold'" }]

[actions.ship]
facts.order.one = "SELECT * FROM orders"
facts.books = { report = "audit", when = "order.tier != 'gold'" }
checks = [{ id = "CHK_WEEKDAY", require = "now.getDayOfWeek() != 0" }]
budgets = [{ id = "BUDGET_TIER", per = "order.tier", max = 1, window = "24h" }]
"#,
    );
    let affected = |check| json!({"writer": "promote", "table": "orders", "columns": ["tier"], "action": "ship", "check": check});
    assert_eq!(
        inspect(&project)["influence"],
        json!(["report audit", "BUDGET_TIER"].map(affected))
    );
}

#[test]
fn no_proposal_can_affect_a_verdict_on_the_books() {
    let books = Project::example("filing");
    let reach = inspect(&books);
    assert_eq!(
        reach["reports"][0]["tables"],
        json!(["accounts", "bank_statements", "entries", "postings"])
    );
    assert_eq!(each(&reach["influence"], "check"), json!(["CHK_NOT_FILED"]));
    books.cli(&["inspect"]).says("sealed    no action can write these tables");
}

#[test]
fn changing_a_cabin_can_affect_the_check_on_cancelling() {
    let airline = Project::example("airline");
    let upgrade = json!({"writer": "update_reservation_flights", "table": "reservations", "columns": ["cabin"], "action": "cancel_reservation", "check": "CHK_CANCELLABLE"});
    assert!(inspect(&airline)["influence"].as_array().unwrap().contains(&upgrade));
    airline.cli(&["inspect"]).says(
        "  reservations.cabin
    set by      update_reservation_flights
    read by     cancel_reservation: CHK_CANCELLABLE
",
    );
}
