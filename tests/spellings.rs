//! A key that the agent could vary by spelling one record in several ways.

use serde_json::{Value, json};

use crate::support::{Project, each, has, line};

const SCHEMA: &str = "
    CREATE TABLE orders (id INTEGER PRIMARY KEY, paid INTEGER);
    CREATE TABLE refunds (note TEXT);
    INSERT INTO orders VALUES (7, 0);";

const FIND: &str = "facts.order.one = 'SELECT id FROM orders WHERE id = ${args.id}'
    checks = [{ id = 'FOUND', require = 'order != null' }]";

fn project(format: u8, id: &str, action: &str) -> Project {
    let manifest = format!(
        "services.api.url = 'http://127.0.0.1:1'\n[actions.a]\nargs = {{ id = {id}, note = 'string' }}\n{action}"
    );
    let project = Project::new(SCHEMA, &manifest);
    project.edit("proviso.toml", "format = 1", &format!("format = {format}"));
    project
}

fn outcomes(project: &Project) -> Value {
    let lines = ["7", "07", " 7"].map(|id| line("a", json!({"id": id, "note": ""})));
    each(&json!(project.apply(&lines.each_ref().map(String::as_str))), "outcome")
}

#[test]
fn a_key_on_free_text_that_finds_a_record_is_refused_and_in_format_1_warned_of() {
    for action in [
        format!("{FIND}\nonce_per = 'args.id'"),
        format!("{FIND}\nonce_per = 'args'"),
        format!("{FIND}\nfacts.key.value = \"args.id + '!'\"\nonce_per = 'key'"),
        format!("{FIND}\nbudgets = [{{ id = 'ONE', per = 'args.id', max = 1, window = '1h' }}]"),
        "once_per = 'args.id'\neffects = [{ sql = 'UPDATE orders SET paid = 1 WHERE id = ${args.id}' }]".into(),
        "once_per = 'args.id'\neffects = [{ service = 'api', method = 'POST', path = '/${args.id}' }]".into(),
    ] {
        project(2, "'string'", &action).cli(&["check"]).exits(2).says("`args.id`, which also finds").says("`pattern`");
        let check = project(1, "'string'", &action).cli(&["check", "--json"]).exits(0).json();
        has(&json!(check["warnings"].to_string()), "`args.id`, which also finds");
    }
}

#[test]
fn sqlite_each_fix_that_is_named_pays_once() {
    let by_record = project(2, "'string'", &format!("{FIND}\nonce_per = 'order.id'"));
    assert_eq!(outcomes(&by_record), json!(["applied", "duplicate", "duplicate"]));
    let by_pattern = project(
        2,
        "{ type = 'string', pattern = '[1-9][0-9]*' }",
        &format!("{FIND}\nonce_per = 'args.id'"),
    );
    assert_eq!(outcomes(&by_pattern), json!(["applied", "rejected", "rejected"]));
}

#[test]
fn text_that_is_only_stored_may_be_a_key() {
    let action = format!(
        "{FIND}\nonce_per = 'args.note'\neffects = [{{ sql = 'INSERT INTO refunds VALUES (${{args.note}})' }}]"
    );
    project(2, "'string'", &action).cli(&["check"]).exits(0);
}
