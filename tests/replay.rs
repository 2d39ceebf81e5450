//! `replay` repeats a run from the ledger alone, performs nothing, and names the first difference.

use rigs::fake_model::{Answer, FakeModel, ok, says};
use serde_json::{Value, json};

use crate::support::{Project, each, guest, has, line};

fn chat_shop() -> Project {
    Project::example("chat").caller("customer_id=C-1")
}

/// Asserts that the replay changes neither the user's tables nor the ledger.
#[track_caller]
fn replay(shop: &Project, run: &Value, flags: &[&str]) -> Value {
    let all = || (shop.state(), shop.rows("SELECT * FROM proviso_runs"));
    let before = all();
    let ran = shop.cli(&[&["replay", run.as_str().unwrap(), "--json"], flags].concat());
    let found = ran.json();
    ran.exits(i32::from(found["identical"] != true));
    assert_eq!(all(), before);
    found
}

#[track_caller]
fn identical(shop: &Project, run: &Value, flags: &[&str], calls: usize, decisions: usize) {
    let found = replay(shop, run, flags);
    assert_eq!(
        json!([found["difference"], found["calls"], found["decisions"]]),
        json!([null, calls, decisions])
    );
}

fn sql(shop: &Project, sql: &str) {
    shop.execute(sql);
}

#[test]
fn a_chat_is_identical_after_the_rows_the_schema_and_the_policy_have_moved_on() {
    let shop = chat_shop();
    let runs = ["one", "two", "three"]
        .map(|input| shop.cli(&["run", input, "--session", "s", "--json"]).exits(0).json());
    sql(&shop, "DELETE FROM refunds; DELETE FROM orders; ALTER TABLE orders ADD COLUMN gift TEXT");
    shop.edit("policy.toml", "<= 100", "<= 1");
    shop.edit("proviso.toml", "You handle", "You refuse");
    std::fs::remove_file(shop.path("script.jsonl")).unwrap();
    for run in runs {
        identical(&shop, &run["run"], &[], 8, 2);
    }
}

#[test]
fn the_model_is_not_asked_again() {
    let model = FakeModel::new(|number, _| says(number));
    let shop = chat_shop();
    let table = format!("url = '{}'\nname = 'fake'", model.url);
    shop.edit("proviso.toml", r#"script = "script.jsonl""#, &table);
    let run = shop.cli(&["run", "Hello", "--json"]).exits(0).json();
    identical(&shop, &run["run"], &[], 2, 0);
    assert_eq!(model.asked().len(), 1);
}

#[test]
fn reports_are_identical() {
    let shop = Project::new(
        "CREATE TABLE books (total DECIMAL(10, 2)); INSERT INTO books VALUES (10.10);
         CREATE TABLE filed (total DECIMAL(10, 2))",
        r#"[reports.books]
           args.total = "decimal"
           facts.row.one = "SELECT total FROM books"
           checks = [{ id = "CHK_TIES", require = "row.total == args.total" }]
           [actions.file]
           args.total = "decimal"
           facts.books.report = "books"
           effects = [{ sql = "INSERT INTO filed VALUES (${args.total})" }]"#,
    );
    let (right, wrong) = (r#"{"total": 10.10}"#, r#"{"total": "11"}"#);
    let steps =
        json!([["report", "books", wrong], ["propose", "file", wrong], ["propose", "file", right]]);
    let run = shop.puppet(steps).exits(0).json();
    assert_eq!(each(&run["proposals"], "outcome"), json!(["rejected", "applied"]));
    sql(&shop, "UPDATE books SET total = 11");
    identical(&shop, &run["run"], &["--agent", &guest("puppet")], 3, 2);
}

/// Pays up to 100 a day, once for each id, and holds more than 40.
fn payments(more: &str) -> Project {
    let policy = r#"[actions.pay]
        args = { id = "int", amount = "decimal" }
        once_per = "args.id"
        hold_if = "args.amount > 40"
        facts.shop.one = "SELECT open FROM shop"
        checks = [{ id = "CHK_OPEN", require = "shop.open" }]
        budgets = [{ id = "BUDGET", sum = "args.amount", max = "100", window = "24h" }]
        [[actions.pay.effects]]
        sql = "INSERT INTO paid VALUES (${args.id})"
        "#;
    Project::new(
        "CREATE TABLE shop (open BOOLEAN); INSERT INTO shop VALUES (true); CREATE TABLE paid (id INTEGER)",
        &format!("{policy}{more}"),
    )
}

fn pay(id: i64, amount: i64) -> Value {
    json!(["propose", "pay", json!({"id": id, "amount": amount}).to_string()])
}

#[test]
fn budgets_repeats_holds_and_approvals_are_identical() {
    let shop = payments("");
    let steps = json!([
        pay(1, 10),
        pay(1, 10),
        pay(2, 45),
        pay(3, 41),
        pay(4, 30),
        ["propose", "pay", "{"],
        ["propose", "steal", "{}"],
        ["outcome", "x.1"],
        ["log", "done"]
    ]);
    let run = shop.puppet(steps).exits(0).json();
    assert_eq!(
        each(&run["proposals"], "outcome"),
        json!(["applied", "duplicate", "held", "held", "rejected", "rejected", "rejected"])
    );
    // The approval is decided under another policy than the run.
    shop.edit("proviso.toml", "CHK_OPEN", "CHK_STILL_OPEN");
    for (verb, at) in [("approve", 2), ("deny", 3)] {
        shop.cli(&[verb, run["proposals"][at]["id"].as_str().unwrap(), "--by", "manager"]).exits(0);
    }
    sql(&shop, "UPDATE shop SET open = false");
    let puppet = ["--agent", &guest("puppet")];
    identical(&shop, &run["run"], &puppet, 9, 6);

    let (old, new) = (r#""used":["96"]"#, r#""used":["6"]"#);
    shop.edit_ledger(&format!("UPDATE entries SET data = replace(data, '{old}', '{new}')"));
    has(&replay(&shop, &run["run"], &puppet)["difference"], ".5, BUDGET: recorded");
}

#[test]
fn http_effects_are_identical_and_are_not_sent_again() {
    // Any endpoint that takes JSON will do as the service.
    let refusal = Answer::Http(400, "", String::new());
    let service = FakeModel::playing(&[ok("{}"), refusal, Answer::HangUp, ok("{}")]);
    let shop = payments(&format!(
        "[[actions.pay.effects]]\nservice = 'bank'\nmethod = 'POST'\npath = '/pay'\n\
         json.id = '${{args.id}}'\n[services.bank]\nurl = '{}'",
        service.url
    ));
    let run = shop.puppet(json!([pay(1, 1), pay(2, 1), pay(3, 1), pay(4, 50)])).exits(0).json();
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied", "failed", "pending", "held"]));
    shop.cli(&["approve", run["proposals"][3]["id"].as_str().unwrap(), "--by", "manager"]).exits(0);
    identical(&shop, &run["run"], &["--agent", &guest("puppet")], 4, 5);
    assert_eq!(service.asked().len(), 4);
}

#[test]
fn a_run_that_ended_badly_is_identical() {
    let shop = payments("[limits]\nfuel = 50_000_000\nreads = 3");
    for (step, calls) in [
        (json!(["fail", "no"]), 1),
        (json!(["panic", "no"]), 2),
        (json!(["spin"]), 1),
        (json!(["forever", "catalog"]), 4),
    ] {
        let run = shop.puppet(json!([pay(1, 1), step])).exits(1).json();
        identical(&shop, &run["run"], &["--agent", &guest("puppet")], calls, 1);
    }
}

#[test]
fn an_interrupted_run_is_compared_as_far_as_it_was_recorded() {
    let shop = chat_shop();
    let run = shop.cli(&["run", "Hello", "--json"]).exits(0).json();
    // As a host that was killed would leave it: nothing after its last commit.
    let last = "SELECT max(seq) FROM entries WHERE kind = 'proposal'";
    shop.edit_ledger(&format!("DELETE FROM entries WHERE seq > ({last})"));
    identical(&shop, &run["run"], &[], 7, 2);
}

#[test]
fn another_component_differs_at_its_first_other_call() {
    let shop = Project::shop();
    let input = "My order 4417 arrived damaged. Can I get a refund?";
    let run = shop.cli(&["run", "-m", "full-refund.toml", input, "--json"]).exits(0).json();
    identical(&shop, &run["run"], &[], 2, 1);
    let found = replay(&shop, &run["run"], &["--agent", &guest("careless-agent")]);
    for part in ["call 2: recorded", "240.00", "but now", "420.00"] {
        has(&found["difference"], part);
    }
    let found = replay(&shop, &run["run"], &["--agent", &guest("puppet")]);
    has(&found["difference"], "call 1: recorded");

    std::fs::copy(guest("careless-agent"), shop.path("agent.wasm")).unwrap();
    shop.cli(&["replay", "last"]).exits(2).says("name the one to replay with --agent");
    shop.cli(&["replay", "nonsense"]).exits(2).says("there is no run `nonsense`");
}

#[test]
fn an_edited_fact_or_outcome_is_named() {
    for (column, old, new, difference) in [
        ("data", r#""open":true"#, r#""open":false"#, ".1, CHK_OPEN: recorded"),
        ("data", r#""facts""#, r#""gone""#, ".1, its facts: they are missing"),
        ("body", r#""applied""#, r#""held""#, ".1, its outcome: recorded"),
        ("body", r#""held""#, r#""applied""#, ".2, its outcome: recorded"),
    ] {
        let shop = payments("");
        let lines = [1, 50].map(|amount| line("pay", json!({"id": amount, "amount": amount})));
        shop.apply(&[&lines[0], &lines[1]]);
        identical(&shop, &json!("last"), &[], 0, 2);
        shop.edit_ledger(&format!("UPDATE entries SET {column} = replace({column}, '{old}', '{new}') WHERE kind = 'proposal'"));
        has(&replay(&shop, &json!("last"), &[])["difference"], difference);
    }
}

#[test]
fn an_edited_answer_or_output_is_named() {
    let shop = chat_shop();
    let run = shop.cli(&["run", "Hello", "--json"]).exits(0).json();
    let edit = |column: &str, kind: &str| {
        let set = format!("{column} = replace({column}, '50.00', '55.00')");
        shop.edit_ledger(&format!("UPDATE entries SET {set} WHERE kind = '{kind}'"));
        replay(&shop, &run["run"], &[])["difference"].take()
    };
    has(&edit("body", "end"), "the end: recorded");
    let difference = edit("data", "read");
    has(&difference, "call 4: recorded");
    has(&difference, "55.00");
}
