//! `--lock` and `--locked`.

use serde_json::json;

use crate::hostile::guest::{Guest, LOG, PROPOSE};
use crate::support::{Project, root};

const SCHEMA: &str = "
CREATE TABLE orders (id TEXT, owner TEXT, total DECIMAL(10, 2));
CREATE TABLE refunds (amount DECIMAL(10, 2));
CREATE TABLE periods (month INTEGER);
CREATE TABLE notes (text TEXT);";

const MANIFEST: &str = r#"
agent.actions = ["refund"]
limits.proposals = 10
caller.id = "string"
consts = { cap = 100.00, tiers = { gold = 1 } }
queries.orders.many = "SELECT * FROM orders WHERE owner = ${caller.id}"
reports.audit.facts.months.many = "SELECT month FROM periods"
reports.audit.checks = [{ id = "CHK_MONTHS", require = "size(months) == 12" }]
actions.note.effects = [{ sql = "INSERT INTO notes VALUES ('x')" }]

[actions.refund]
about = "Refund an order"
args.id = { type = "string", pattern = "A-.*" }
args.amount = { type = "decimal", scale = 2, min = "0.01", max = 500 }
args.why = { enum = ["late", "lost"] }
args.by = { type = "date", max = "2030-01-01" }
facts.order.one = "SELECT total FROM orders WHERE id = ${args.id} AND owner = ${caller.id}"
facts.books = { report = "audit" }
checks = [
    { id = "CHK_TOTAL", require = "args.amount <= order.total", sealed = true },
    { id = "CHK_CAP", require = "args.amount <= consts.cap", reason = "too much" },
]
budgets = [{ id = "BUDGET", per = "caller.id", max = 3, window = "24h" }]
effects = [{ sql = "INSERT INTO refunds VALUES (${args.amount})", rows = 1 }]
"#;

fn locked() -> Project {
    let project = Project::new(SCHEMA, MANIFEST);
    project.cli(&["inspect", "--lock"]).exits(0).says("wrote");
    project
}

#[test]
fn the_examples_lock_files_are_current() {
    for name in ["refund", "filing", "payments", "triage", "catalog"] {
        let example = Project::example(name);
        example.cli(&["inspect", "--locked"]).exits(0);
        example.cli(&["inspect", "--lock"]).exits(0);
        let committed =
            std::fs::read_to_string(root().join("examples").join(name).join("proviso.lock"));
        assert!(example.read("proviso.lock").lines().eq(committed.unwrap().lines()), "{name}");
    }
}

/// What to replace, with what, and the one change that `--locked` then names.
#[rustfmt::skip]
const WIDER: &[(&str, &str, &str)] = &[
    ("[\"refund\"]", "['refund', 'note']", "actions.note is new"),
    ("queries.orders", "queries.all.many = 'SELECT id FROM orders'\nqueries.orders", "queries.all is new"),
    ("* FROM orders WHERE owner = ${caller.id}", "* FROM orders",
     "queries.orders.select was `many: SELECT * FROM orders WHERE owner = ${caller.id}`, and is now `many: SELECT * FROM orders`"),
    ("proposals = 10", "proposals = 11", "limits.proposals was 10, and is now 11"),
    ("cap = 100.00", "cap = 100.01", "consts.cap was `100.00`, and is now `100.01`"),
    ("gold = 1", "gold = 1, tin = 1", "consts.tiers.tin is new: 1"),
    ("size(months) == 12", "true", "reports.audit.checks.CHK_MONTHS was `size(months) == 12`, and is now `true`"),
    ("== 12\" }", "== 12\" }, { id = 'CHK_PEEK', require = 'months[0].month > 0' }",
     "reports.audit.checks.CHK_PEEK is new: `months[0].month > 0`"),
    ("args.why", "args.more = 'int'\nargs.why", "actions.refund.args.more is new"),
    (", pattern = \"A-.*\"", "", "actions.refund.args.id.pattern was dropped; it was `^(?:A-.*)$`"),
    ("pattern =", "max = 20000, pattern =", "actions.refund.args.id.max was 16384, and is now 20000"),
    (", max = 500", "", "actions.refund.args.amount.max was dropped; it was `500.00`"),
    ("\"0.01\"", "\"-0.01\"", "actions.refund.args.amount.min was `0.01`, and is now `-0.01`"),
    ("2030-01-01", "2030-01-02", "actions.refund.args.by.max was `2030-01-01`, and is now `2030-01-02`"),
    ("\"lost\"]", "'lost', 'whim']", "actions.refund.args.why.enum now has `whim`"),
    ("\"lost\"]", "'lost'], optional = true", "actions.refund.args.why.optional is new: true"),
    ("${args.id} AND owner = ${caller.id}", "${args.id}",
     "actions.refund.facts.order was `one: SELECT total FROM orders WHERE id = ${args.id} AND owner = ${caller.id}; reads orders`, and is now `one: SELECT total FROM orders WHERE id = ${args.id}; reads orders`"),
    ("facts.books", "# facts.books", "actions.refund.checks.books was dropped; it was `report audit()`"),
    ("{ id = \"CHK_CAP\"", "# ", "actions.refund.checks.CHK_CAP was dropped; it was `args.amount <= consts.cap`"),
    ("<= consts.cap", "<= consts.cap * 2",
     "actions.refund.checks.CHK_CAP was `args.amount <= consts.cap`, and is now `args.amount <= consts.cap * 2`"),
    ("reason =", "when = 'false', reason =",
     "actions.refund.checks.CHK_CAP was `args.amount <= consts.cap`, and is now `when false: args.amount <= consts.cap`"),
    (", sealed = true", "", "actions.refund.sealed.CHK_TOTAL was dropped; it was true"),
    ("too much", "over ${order.total}", "actions.refund.tells now has `order.total`"),
    ("about =", "result = 'order'\nabout =", "actions.refund.tells now has `order`"),
    ("max = 3", "max = 4", "actions.refund.budgets.BUDGET.max was 3, and is now 4"),
    ("\"24h\"", "'1h'",
     "actions.refund.budgets.BUDGET.counts was `proposals a day per caller.id`, and is now `proposals an hour per caller.id`"),
    ("budgets =", "# budgets =",
     "actions.refund.budgets.BUDGET was dropped; it was { counts = \"proposals a day per caller.id\", max = 3 }"),
    ("rows = 1 }", "rows = 1 }, { sql = 'DELETE FROM refunds' }", "actions.refund.effects now has `DELETE FROM refunds`"),
    ("rows = 1 }", "rows = 1 }, { sql = 'INSERT INTO refunds VALUES (${args.amount})', rows = 1 }",
     "actions.refund.effects are repeated or ordered differently"),
];

#[test]
fn each_widening_and_each_dropped_or_altered_check_is_named() {
    for (old, new, change) in WIDER {
        let project = locked();
        project.edit("proviso.toml", old, new);
        let printed = project.cli(&["inspect", "--locked", "--json"]).exits(1).json();
        assert_eq!((&printed["ok"], &printed["changes"]), (&json!(false), &json!([change])));
    }
}

#[test]
fn what_is_narrower_passes() {
    for (old, new) in [
        ("[\"refund\"]", "[]"),
        ("queries.orders", "# queries.orders"),
        ("proposals = 10", "proposals = 9"),
        ("max = 500", "max = 499.99"),
        ("\"0.01\"", "1"),
        ("2030-01-01", "2029-12-31"),
        ("\"late\", ", ""),
        ("checks = [\n", "checks = [{ id = 'CHK_NEW', require = 'args.amount > 1' },\n"),
        ("max = 3", "max = 2"),
        ("budgets = [", "budgets = [{ id = 'MORE', max = 1, window = 'run' }, "),
    ] {
        let project = locked();
        project.edit("proviso.toml", old, new);
        project.cli(&["inspect", "--locked"]).exits(0).says("no wider than").says("out of date");
    }
}

#[test]
fn layout_and_prose_are_not_in_the_lock() {
    let project = locked();
    let before = project.read("proviso.lock");
    project.edit("proviso.toml", "Refund an order", "Pay back");
    project.edit("proviso.toml", "too much", "over the cap");
    project.edit("proviso.toml", "args.amount <= consts.cap", "(args.amount<=consts.cap)");
    project.edit("proviso.toml", "SELECT total FROM", "SELECT   total /* why */\\n FROM");
    assert!(!project.cli(&["inspect", "--locked"]).exits(0).out.contains("out of date"));
    project.cli(&["inspect", "--lock"]).exits(0);
    assert_eq!(project.read("proviso.lock"), before);
}

#[test]
fn a_change_to_the_schema_can_widen_the_same_manifest() {
    let project = locked();
    let before = project.read("proviso.lock");
    let more = "ALTER TABLE orders ADD COLUMN card TEXT;
        CREATE TRIGGER note AFTER INSERT ON refunds BEGIN DELETE FROM notes; END;";
    project.write("schema.sql", format!("{SCHEMA}{more}"));
    project
        .cli(&["inspect", "--locked"])
        .exits(1)
        .says("FAIL  queries.orders.columns now has `card`")
        .says("FAIL  actions.refund.writes now has `notes`");
    assert_eq!(project.read("proviso.lock"), before);
}

#[test]
fn a_new_component_may_not_import_more() {
    let project = locked();
    project.write("old.wasm", Guest::module(&format!("{LOG} (func $main)")).wasm);
    project.write("new.wasm", Guest::module(&format!("{LOG} {PROPOSE} (func $main)")).wasm);
    let refused = r#"(component (import "wasi:http/outgoing-handler@0.2.0" (instance)))"#;
    project.write("refused.wasm", wat::parse_str(refused).unwrap());

    project.cli(&["inspect", "old.wasm", "--lock"]).exits(0);
    let before = project.read("proviso.lock");
    project
        .cli(&["inspect", "new.wasm", "--locked"])
        .exits(1)
        .says("imports now has `proviso:agent/gate#propose`");
    project.cli(&["inspect", "refused.wasm", "--lock"]).exits(1).says("is refused");
    assert_eq!(project.read("proviso.lock"), before);
}

#[test]
fn a_missing_or_damaged_lock_never_passes() {
    let project = Project::new(SCHEMA, MANIFEST);
    project.cli(&["inspect", "--locked"]).exits(2).says("`proviso inspect --lock` writes it");
    for (text, code, error) in [
        ("<<<<<<< ours", 2, "not a lock file"),
        ("", 2, "format 1 only"),
        ("format = 2", 2, "format 1 only"),
        ("format = 1", 1, "actions.refund is new"),
        ("format = 1\nactions = 5", 1, "actions.refund is new"),
    ] {
        project.write("proviso.lock", text);
        project.cli(&["inspect", "--locked"]).exits(code).says(error);
    }
}
