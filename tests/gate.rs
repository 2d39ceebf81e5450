//! Facts, checks and effects, on small manifests.

use serde_json::json;

use crate::support::{Project, each, has, line};

const SCHEMA: &str = "
    CREATE TABLE stock (sku TEXT PRIMARY KEY, kind TEXT, price DECIMAL(8,2), cents INTEGER, price_text TEXT, count INTEGER CHECK (count >= 0));
    INSERT INTO stock VALUES ('pen', 'office', 0.30 - 0.10, 20, '0.20', 5), ('ink', 'office', 7.50, 750, '7.5', 1), ('odd', NULL, 1.005, 0, '1.005', 0);
    CREATE TABLE buyers (id INTEGER PRIMARY KEY);
    CREATE TABLE sales (id INTEGER PRIMARY KEY, sku TEXT UNIQUE ON CONFLICT ROLLBACK, amount DECIMAL(8,2), at TIMESTAMP,
                        buyer INTEGER REFERENCES buyers DEFERRABLE INITIALLY DEFERRED);";

/// A project with one action, `go`. In `body`, `@` stands for `actions.go`.
fn action(body: &str) -> Project {
    let project =
        Project::new(SCHEMA, &format!("[actions.go]\n{}", body.replace('@', "actions.go")));
    project.apply(&[]);
    project
}

#[test]
fn each_keeps_its_list_aligned_and_when_picks_items() {
    let project = action(
        r#"args.lines = { max = 3, of = { fields = { sku = "string", count = { type = "int", min = 0 } } } }
        result = "{'ids': sale.map(s, s == null ? 0 : s.id), 'total': total}"
        facts.total.value = "sum(range(size(found)).map(i, found[i].price * args.lines[i].count))"
        facts.found = { each = "args.lines", one = "SELECT price, count FROM stock WHERE sku = ${item.sku}" }
        [[@.checks]]
        id = "KNOWN"
        each = "args.lines"
        require = "found[index] != null"
        reason = "line ${index + 1}: no ${item.sku}, and $${ is no hole"
        [[@.checks]]
        id = "BULK"
        when = "total > 100"
        require = false
        [[@.effects]]
        name = "sale"
        each = "args.lines"
        when = "item.count > 0"
        sql = "INSERT INTO sales (sku, amount, at) VALUES (${item.sku}, ${found[index].price * item.count}, ${now}) RETURNING id""#,
    );
    let lines = |skus: [&str; 2]| json!({"lines": [{"sku": skus[0], "count": 0}, {"sku": skus[1], "count": 3}]});
    let unknown = project.propose("go", lines(["pen", "nib"]));
    assert_eq!(unknown["reason"], "line 2: no nib, and ${ is no hole");
    assert_eq!(each(&unknown["checks"], "status"), json!(["fail", "skipped"]));

    let sold = project
        .apply_with(&[&line("go", lines(["ink", "pen"]))], &["--now", "2030-01-31T13:00:00+01:00"])
        .remove(0);
    assert_eq!(each(&sold["checks"], "status"), json!(["pass", "inapplicable"]));
    assert_eq!(sold["result"], json!({"ids": [0, 1], "total": "0.60"}));
    assert_eq!(
        project.rows("SELECT sku, amount, at FROM sales"),
        json!([["pen", 0.6, "2030-01-31 12:00:00"]])
    );
}

#[test]
fn whatever_goes_wrong_with_a_fact_blocks() {
    for (fact, require, reason) in [
        ("one = \"SELECT sku FROM stock WHERE kind = 'office'\"", "true", "more than one row"),
        (
            "one = \"SELECT price_text FROM stock WHERE sku = 'odd'\", types.price_text = { type = 'decimal', scale = 2 }",
            "true",
            "more than 2 decimal places",
        ),
        (
            "one = \"SELECT kind FROM stock WHERE sku = 'odd'\"",
            "f.kind.size() < 99",
            "`f.kind` is null",
        ),
        (
            "one = \"SELECT kind FROM stock WHERE sku = 'ink'\", types.kind = 'int'",
            "true",
            "not a valid int",
        ),
        (
            "many = \"SELECT sku FROM stock WHERE kind = ${args.kind}\"",
            "size(f) == 0",
            "`args.kind` is null",
        ),
        ("many = \"SELECT sku FROM stock\"", "true", "limits.rows"),
        ("value = \"range(100000)\"", "true", "limits.steps"),
        (
            "types.n = 'int', one = \"WITH RECURSIVE up(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM up) SELECT count(*) AS n FROM up\"",
            "true",
            "limits.sql_time",
        ),
    ] {
        let project = action(&format!(
            "args.kind = {{ type = 'string', optional = true }}\nfacts.f = {{ {fact} }}\nchecks = [{{ id = 'C', require = '{require}' }}]
             effects = [{{ sql = 'DELETE FROM stock' }}]\n[limits]\nrows = 2\nsteps = 1000\nsql_time = '1s'"
        ));
        let before = project.state();
        let proposal = project.propose("go", json!({}));
        assert_eq!(
            (&proposal["outcome"], &proposal["stage"]),
            (&json!("rejected"), &json!("check")),
            "{fact}"
        );
        has(&proposal["reason"], reason);
        assert_eq!(project.state(), before);
    }
}

#[test]
fn an_effect_that_fails_undoes_the_ones_before_it() {
    for (second, reason) in [
        (
            "sql = 'UPDATE stock SET count = 9', rows = 1",
            "effect 2: it changed 3 rows, and `rows` says 1",
        ),
        ("sql = 'UPDATE stock SET count = -1'", "check constraint"),
        (
            "sql = 'UPDATE stock SET price = ${1.005}'",
            "does not fit the 2 decimal places of column `price`",
        ),
        (
            "sql = 'INSERT INTO sales (amount) SELECT ${0.25 * 0.5}'",
            "does not fit the 2 decimal places of column `amount`",
        ),
        ("sql = 'UPDATE stock SET count = 1 RETURNING sku', name = 'row'", "it returned 3"),
        // On SQLite, these two end the whole transaction, ledger entry included.
        ("sql = \"INSERT INTO sales (sku) VALUES ('pen')\"", "unique constraint"),
        ("sql = 'INSERT INTO sales (buyer) VALUES (7)'", "foreign key constraint"),
    ] {
        let project = action(&format!(
            "effects = [{{ sql = \"INSERT INTO sales (sku) VALUES ('pen')\" }}, {{ {second} }}]"
        ));
        let before = project.state();
        let proposal = project.propose("go", json!({}));
        assert_eq!(proposal["outcome"], "failed", "{second}");
        has(&json!(proposal["reason"].as_str().unwrap().to_lowercase()), reason);
        assert_eq!(project.state(), before);
        assert_eq!(project.cli(&["show", "last", "--json"]).json()["proposals"], json!([proposal]));
        project.cli(&["verify"]).exits(0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proposal_that_aborts_a_shared_commit_takes_no_other_with_it() {
    let project = action(
        "args.sku = 'string'\neffects = [{ sql = 'INSERT INTO sales (sku) VALUES (${args.sku})' }]",
    );
    let host = proviso::Host::open(project.path("proviso.toml")).await.unwrap();
    let mut racers = tokio::task::JoinSet::new();
    for number in 0..100 {
        let (host, proposal) = (host.clone(), line("go", json!({"sku": (number / 2).to_string()})));
        racers.spawn(async move {
            host.apply(proviso::Request::default(), &proposal).await.unwrap().proposals[0].outcome
        });
    }
    assert_eq!(
        racers
            .join_all()
            .await
            .iter()
            .filter(|outcome| **outcome == proviso::Outcome::Applied)
            .count(),
        50
    );
    assert_eq!(project.rows("SELECT count(*) FROM sales"), json!([[50]]));
    assert_eq!(
        project.ledger("SELECT count(*) FROM entries WHERE kind = 'proposal'"),
        json!([[100]])
    );
}

#[test]
fn money_reads_the_same_however_it_is_stored() {
    let project = action(
        r#"result = "pens"
        [@.facts.pens]
        many = "SELECT price, cents, price_text FROM stock WHERE sku IN (${'pen'})"
        types.cents = { type = "decimal", scale = 2, minor_units = true }
        types.price_text = { type = "decimal", scale = 2 }"#,
    );
    assert_eq!(
        project.propose("go", json!({}))["result"],
        json!([{"price": "0.20", "cents": "0.20", "price_text": "0.20"}])
    );
}

#[test]
fn sqlite_is_given_no_decimal_that_it_would_round_and_takes_a_list_as_json() {
    let project = action(
        r#"args.price = "decimal"
        effects = [{ sql = "UPDATE stock SET price = ${args.price} WHERE sku IN (SELECT value FROM json_each(${['pen']}))", rows = 1 }]"#,
    );
    has(
        &project.propose("go", json!({"price": "12345678901234.56"}))["reason"],
        "more than 15 digits",
    );
    assert_eq!(project.propose("go", json!({"price": "1234567890123.45"}))["outcome"], "applied");
}

#[test]
fn shared_facts_and_checks_take_each_actions_args() {
    let project = Project::new(
        SCHEMA,
        r#"facts.item_row.one = "SELECT count FROM stock WHERE sku = ${args.sku}"
        checks.EXISTS = { require = "item_row != null", reason = "no such item" }
        checks.ENOUGH = { require = "item_row.count >= wanted" }
        [actions.take_one]
        args.sku = "string"
        use = ["item_row", "EXISTS", "ENOUGH"]
        facts.wanted.value = 1
        [actions.take]
        args = { sku = "string", count = "int" }
        facts.wanted.value = "args.count"
        checks = [{ id = "FEW", require = "wanted < 4" }, { use = "ENOUGH" }]"#,
    );
    assert_eq!(project.propose("take_one", json!({"sku": "nib"}))["reason"], "no such item");
    assert_eq!(project.propose("take_one", json!({"sku": "ink"}))["outcome"], "applied");
    let proposal = project.propose("take", json!({"sku": "ink", "count": 2}));
    assert_eq!(
        (each(&proposal["checks"], "id"), &proposal["reason"]),
        (json!(["FEW", "ENOUGH"]), &json!("ENOUGH failed"))
    );
}

#[test]
fn a_manifest_can_be_split_and_share_types_and_effects() {
    let project = Project::new(
        SCHEMA,
        "include = ['shared.toml', 'take.toml']\ntypes.sku = { type = 'string', min = 3 }",
    );
    project.write("shared.toml", "types.skus.of = 'sku'\n[effects.take]\neach = 'args.skus'\nsql = 'UPDATE stock SET count = count - 1 WHERE sku = ${item}'");
    project.write("take.toml", "[actions.take]\nargs.skus = 'skus'\neffects = [{ use = 'take' }]");
    has(
        &project.propose("take", json!({"skus": ["x"]}))["reason"],
        "args.skus[0] must be at least 3",
    );
    assert_eq!(project.propose("take", json!({"skus": ["pen", "pen"]}))["outcome"], "applied");
    assert_eq!(project.rows("SELECT count FROM stock WHERE sku = 'pen'"), json!([[3]]));

    let policy = || project.cli(&["check", "--json"]).exits(0).json()["policy"].clone();
    let before = policy();
    project.edit("shared.toml", "count - 1", "count - 2");
    assert_ne!(policy(), before);
    project.edit("shared.toml", "${item}", "${itm}");
    project
        .cli(&["check"])
        .exits(2)
        .says("--> shared.toml:4")
        .says("used by `take`, at take.toml:1");
    project.write("take.toml", "types.sku = 'int'");
    project.cli(&["check"]).exits(2).says("`types.sku` is defined twice").says("proviso.toml:4");
    project.write("take.toml", "limits.fuel = 1");
    project.cli(&["check"]).exits(2).says("`limits` belongs in the main file");
}

#[test]
fn every_type_of_arg() {
    let project = action(
        r#"result = "args"
        args.flag = "bool"
        args.day = { type = "date", min = 2030-01-01 }
        args.at = "timestamp"
        args.code = { type = "string", pattern = "[A-Z]{2}|x" }
        args.ids = { of = "int", unique = true, min = 1 }"#,
    );
    let good = json!({"flag": true, "day": "2030-01-31", "at": "2030-01-31T12:00:00Z", "code": "AB", "ids": [1, 2]});
    assert_eq!(project.propose("go", good.clone())["result"], good);
    for (key, value, reason) in [
        ("flag", json!(1), "args.flag must be true or false"),
        ("day", json!("2029-12-31"), "args.day must be at least 2030-01-01"),
        ("day", json!("2030-01-31T23:00:00"), "args.day must be a date"),
        ("at", json!("2030-01-31T12:00:00"), "args.at must be a timestamp"),
        ("code", json!("ABC"), "args.code must match"),
        ("ids", json!([]), "args.ids must be at least 1 items long"),
        ("ids", json!([1, 1.0]), "args.ids[1] repeats an earlier item"),
        ("ids", json!([1.5]), "args.ids[0] must be a whole number"),
    ] {
        let mut args = good.clone();
        args[key] = value;
        has(&project.propose("go", args)["reason"], reason);
    }
}

#[test]
fn only_an_object_that_asks_to_drops_unknown_keys() {
    let project = action(
        "result = 'args'\nargs.loose = { fields.id = 'int', ignore_unknown = true }\nargs.strict.fields.id = 'int'",
    );
    let (plain, more) = (json!({"id": 1}), json!({"id": 1, "price": 0}));
    let sent = project.propose("go", json!({"loose": more, "strict": plain}));
    assert_eq!(sent["result"], json!({"loose": plain, "strict": plain}));
    has(
        &project.propose("go", json!({"loose": plain, "strict": more}))["reason"],
        "unknown key `price`",
    );
}

#[test]
fn the_agent_sees_reasons_and_never_figures() {
    let shop = Project::shop();
    let told =
        shop.answers(json!([["propose", "refund", r#"{"order_id": "A-1005", "amount": 80}"#]]))[0]
            .clone();
    assert_eq!(
        told["checks"][3],
        json!({"id": "CHK_WITHIN_TOTAL", "status": "fail", "reason": "amount > total"})
    );
    assert!(!told.to_string().contains("75.00"), "{told}");

    let ask = json!([["outcome", told["id"]]]);
    assert_eq!(shop.answers(ask.clone())[0], told);
    assert_eq!(shop.caller("customer_id=C-2").answers(ask)[0]["code"], "unknown");
}

#[test]
fn the_menu_narrows_both_the_catalog_and_the_gate() {
    let shop = Project::shop();
    let catalog = shop.answers(json!([["catalog"]]))[0].clone();
    assert_eq!(catalog["actions"][0]["args"]["required"], json!(["order_id", "amount"]));
    assert_eq!(
        catalog["queries"][0]["args"]["properties"]["order_id"],
        json!({"type": "string", "maxLength": 32})
    );

    shop.edit("proviso.toml", "[agent]", "[agent]\nactions = []\nconfig.tone = 'dry'");
    let answers = shop.answers(json!([
        ["catalog"],
        ["propose", "refund", "{}"],
        ["request"],
        ["chat", "{}"]
    ]));
    assert_eq!((&answers[0]["actions"], &answers[1]["stage"]), (&json!([]), &json!("allowlist")));
    assert_eq!(
        (&answers[2]["config"], &answers[2]["caller"]),
        (&json!({"tone": "dry"}), &json!({"customer_id": "C-1"}))
    );
    assert_eq!(answers[3]["code"], "denied");
}

#[tokio::test]
async fn a_sqlite_trigger_added_after_load_cannot_reach_the_ledger() {
    let project = action("effects = [{ sql = 'DELETE FROM sales' }]");
    let host = proviso::Host::open(project.path("proviso.toml")).await.unwrap();
    project
        .db()
        .execute_batch(
            "CREATE TRIGGER wipe AFTER DELETE ON sales BEGIN DELETE FROM proviso_ledger; END",
        )
        .unwrap();
    let run = host.apply(proviso::Request::default(), &line("go", json!({}))).await.unwrap();
    assert_eq!(run.proposals[0].outcome, proviso::Outcome::Failed);
    assert!(run.proposals[0].reason.as_ref().unwrap().contains("Proviso's own table"));
}
