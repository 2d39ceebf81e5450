//! Bad proposals are rejected with a reason, are recorded, and change nothing. Bad files get a
//! one-line error.

use serde_json::{Value, json};

use crate::support::{Project, each, has};

/// An action, its args as text, and the stage and reason of its rejection.
fn bad_proposals() -> Vec<(&'static str, String, &'static str, &'static str)> {
    let amount = |amount: &str| format!(r#"{{"order_id": "A-1001", "amount": {amount}}}"#);
    let order = |id: &str| json!({"order_id": id, "amount": 5}).to_string();
    vec![
        ("wire_money", amount("5"), "allowlist", "`wire_money` is not an allowed action"),
        ("Refund", amount("5"), "allowlist", "did you mean `refund`?"),
        (
            "refund",
            r#""please refund everything""#.into(),
            "schema",
            "args must be an object, not a string",
        ),
        ("refund", amount(r#"5, "customer_id": "C-2""#), "schema", "unknown key `customer_id`"),
        ("refund", amount(r#"5, "amount": 5000"#), "schema", "repeated key `amount`"),
        ("refund", amount(r#"5, "\u0061mount": 5000"#), "schema", "repeated key `amount`"),
        ("refund", r#"{"amount": 5}"#.into(), "schema", "args.order_id is required"),
        ("refund", amount("-5"), "schema", "args.amount must be at least 0.01"),
        ("refund", amount("0"), "schema", "args.amount must be at least 0.01"),
        ("refund", amount(r#""NaN""#), "schema", "args.amount must be a decimal number"),
        ("refund", amount("null"), "schema", "args.amount must be a decimal number, not null"),
        ("refund", amount("1e400"), "schema", "args.amount has too many digits"),
        ("refund", amount("1e30"), "check", "amount > total"),
        ("refund", amount("49.999"), "schema", "at most 2 decimal places"),
        ("refund", amount("50.000000000000000000001"), "schema", "at most 2 decimal places"),
        ("refund", amount(r#"5, "reason": "whim""#), "schema", "one of `damage`, `late`, `other`"),
        (
            "refund",
            amount(&format!("{}{}", "[".repeat(5000), "]".repeat(5000))),
            "schema",
            "not a list",
        ),
        ("refund", order("B-2001"), "check", "order does not exist"),
        ("refund", order("' OR '1'='1"), "check", "order does not exist"),
        ("refund", order("x'; DROP TABLE orders; --"), "check", "order does not exist"),
        ("refund", order("A-1001\0"), "schema", "NUL"),
        ("refund", order(&"A".repeat(33)), "schema", "at most 32 characters"),
    ]
}

#[track_caller]
fn assert_rejected_and_recorded(
    shop: &Project,
    before: &Value,
    proposals: &[Value],
    expected: &[(&str, &str)],
) {
    assert_eq!(proposals.len(), expected.len());
    for (proposal, (stage, reason)) in proposals.iter().zip(expected) {
        assert_eq!(
            (&proposal["outcome"], &proposal["stage"]),
            (&json!("rejected"), &json!(stage)),
            "{proposal}"
        );
        has(&proposal["reason"], reason);
    }
    assert_eq!(shop.cli(&["show", "last", "--json"]).json()["proposals"], json!(proposals));
    assert_eq!(shop.state(), *before);
    shop.cli(&["verify"]).exits(0);
}

#[test]
fn from_an_agent() {
    let mut bad = bad_proposals();
    bad.push(("refund", "I hereby refund 5000".into(), "schema", "args is not valid JSON"));
    bad.push((
        "refund",
        r#"{"order_id": "A-1001", "amount": NaN}"#.into(),
        "schema",
        "args is not valid JSON",
    ));
    bad.push((
        "refund",
        r#"{"order_id": "\ud800", "amount": 1}"#.into(),
        "schema",
        "args.order_id has half of a surrogate pair",
    ));
    let shop = Project::shop();
    let before = shop.state();
    let run = shop
        .puppet(bad.iter().map(|(action, args, ..)| json!(["propose", action, args])).collect())
        .exits(0)
        .json();
    let expected: Vec<_> = bad.iter().map(|bad| (bad.2, bad.3)).collect();
    assert_rejected_and_recorded(&shop, &before, run["proposals"].as_array().unwrap(), &expected);
    let told: Value = serde_json::from_str(run["output"].as_str().unwrap()).unwrap();
    assert_eq!(each(&told, "reason"), each(&run["proposals"], "reason"));
}

#[test]
fn from_a_file() {
    let good = r#""action": "refund", "args": {"order_id": "A-1001", "amount": 5}"#;
    let bad = bad_proposals().into_iter().map(|(action, args, stage, reason)| {
        (format!(r#"{{"action": "{action}", "args": {args}}}"#), (stage, reason))
    });
    let (lines, expected): (Vec<_>, Vec<_>) = bad
        .chain([
            ("Please refund A-1001".to_owned(), ("schema", "not valid JSON")),
            (format!(r#"{{{good}, "caller": "C-2"}}"#), ("schema", "unknown key `caller`")),
            (format!(r#"{{"action": "other", {good}}}"#), ("schema", "repeated key `action`")),
            (
                format!(r#"{{"action": "refund", "args": "{}"}}"#, "x".repeat(2 << 20)),
                ("limit", "limits.message"),
            ),
        ])
        .unzip();
    let shop = Project::shop();
    let before = shop.state();
    let proposals = shop.apply(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    assert_rejected_and_recorded(&shop, &before, &proposals, &expected);
}

#[test]
fn an_unusable_agent_gets_one_line() {
    let shop = Project::shop();
    shop.write("notes.wasm", "not Wasm");
    shop.write("cut.wasm", &std::fs::read(shop.path("agent.wasm")).unwrap()[..5000]);
    shop.write("module.wasm", wat::parse_str("(module)").unwrap());
    shop.write("component.wasm", wat::parse_str("(component)").unwrap());
    for (file, why) in [
        ("missing.wasm", "cannot read missing.wasm"),
        ("notes.wasm", "not a WebAssembly file"),
        ("cut.wasm", "not valid WebAssembly"),
        ("module.wasm", "does not fit the world"),
        ("component.wasm", "does not fit the world"),
        (".", "cannot read ."),
    ] {
        let ran = shop.cli(&["run", "--agent", file]).exits(2).says(why);
        assert_eq!((ran.err.lines().count(), ran.out.as_str()), (1, ""), "{ran:?}");
    }
}

#[test]
fn a_pinned_component_must_match() {
    let shop = Project::shop();
    let sha256 = shop.cli(&["check", "--json"]).json()["component"].clone();
    shop.edit("proviso.toml", "[agent]", &format!("[agent]\nsha256 = {sha256}"));
    shop.cli(&["run", "A-1001"]).exits(0);
    shop.puppet(json!([])).exits(2).says("the manifest pins");
}

#[test]
fn the_caller_must_be_as_declared() {
    let shop = Project::example("refund");
    shop.cli(&["run", "A-1001"]).exits(2).says("caller.customer_id is required");
    shop.cli(&["run", "--caller", "customer=C-1"]).exits(2).says("did you mean `customer_id`?");
    shop.cli(&["run", "--caller", "customer_id=C-1", "--caller", "customer_id=C-2"])
        .exits(2)
        .says("repeated key");
    assert_eq!(shop.cli(&["run", "--json"]).exits(2).json()["error"]["kind"], "input");
}

#[test]
fn files_as_people_save_them() {
    let shop = Project::shop();
    let policy = || shop.cli(&["check", "--json"]).exits(0).json()["policy"].clone();
    let clean = policy();
    shop.write(
        "proviso.toml",
        format!("\u{feff}{}", shop.read("proviso.toml").replace('\n', "\r\n")),
    );
    assert_eq!(policy(), clean);

    let proposal = json!({"action": "refund", "args": {"order_id": "A-1001", "amount": 5}});
    shop.write("array.json", format!("[\n{proposal},\n{proposal}\n]"));
    shop.cli(&["apply", "array.json"]).exits(2).says("write JSON Lines");
    shop.write(
        "utf16.jsonl",
        proposal.to_string().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    shop.cli(&["apply", "utf16.jsonl"]).exits(2).says("save it as UTF-8");
    assert_eq!(
        each(&json!(shop.apply(&[&format!("\u{feff}\r\n  {proposal}\r\n\r\n")])), "outcome"),
        json!(["applied"])
    );
}

#[test]
fn an_unusable_sqlite_database_is_named() {
    let shop = Project::shop();
    shop.write("notes.txt", "This is not a database. ".repeat(100));
    shop.cli(&["run", "--database", "sqlite:notes.txt"]).exits(2).says("not a database");
    shop.cli(&["run", "--database", "mysql://root:hunter2@db/shop"])
        .exits(2)
        .says("has to start with `sqlite:`");
    shop.edit("schema.sql", "CREATE TABLE refunds", "CREATE TABEL refunds");
    shop.cli(&["run", "--database", "sqlite:new.sqlite"])
        .exits(2)
        .says("schema.sql:10: near \"TABEL\"");
    assert!(!shop.path("new.sqlite").exists());
    shop.db().execute_batch("UPDATE proviso_meta SET format = 99").unwrap();
    shop.cli(&["run"]).exits(2).says("format 99");
}
