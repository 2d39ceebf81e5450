//! Past decisions under another manifest.

use proviso::{Host, Request};
use serde_json::{Value, json};

use super::{refund, shop, text};
use crate::support::{Project, each, has};

/// Orders 1 to 5 were applied, applied, held, rejected and applied.
fn with_a_past() -> Project {
    let shop = shop();
    shop.apply(&[&refund(1, 40), &refund(2, 90), &refund(3, 120), &refund(4, 160), &refund(5, 30)]);
    shop
}

fn changes(found: &Value) -> Vec<String> {
    let number = |id| text(id).rsplit('.').next().unwrap();
    let changed = found["changed"].as_array().unwrap().iter();
    changed
        .map(|change| {
            format!("{} {} {}", number(&change["id"]), text(&change["was"]), text(&change["now"]))
        })
        .collect()
}

#[test]
fn it_says_what_would_differ_and_for_how_much_and_writes_nothing() {
    let shop = with_a_past();
    let same = shop.json(&["backtest"]);
    assert_eq!(
        (&same["decisions"], &same["changed"], &same["unknown"]),
        (&json!(5), &json!([]), &json!([]))
    );

    let before = shop.json(&["verify"]);
    shop.edit("proviso.toml", "consts.cap = 150", "consts.cap = 35");
    // Today's rows have no say.
    shop.execute("UPDATE orders SET total = 1");
    let found = shop.json(&["backtest"]);
    assert_eq!(changes(&found), ["1 applied rejected", "2 applied rejected", "3 held rejected"]);
    assert_eq!(found["changed"][0]["reason"], "too much");
    assert_eq!(
        found["actions"]["refund"]["changes"][0],
        json!({"was": "applied", "now": "rejected", "count": 2, "amounts": {"args.amount": "130.00"}})
    );
    shop.cli(&["backtest"])
        .exits(0)
        .says("2 applied → rejected  args.amount=130.00")
        .says("5 decisions: 3 changed, 0 unknown");
    assert_eq!(shop.json(&["verify"]), before);
}

#[test]
fn a_fact_is_known_by_its_statement_and_its_values_and_not_by_its_name() {
    let shop = with_a_past();
    let manifest = shop.read("proviso.toml");
    let unknown = |edits: &[(&str, &str)]| {
        shop.write(
            "proviso.toml",
            edits.iter().fold(manifest.clone(), |text, (old, new)| text.replace(old, new)),
        );
        let found = shop.json(&["backtest"]);
        assert_eq!(found["changed"], json!([]));
        found["unknown"].as_array().unwrap().len()
    };
    assert_eq!(
        unknown(&[
            ("facts.order", "facts.bought"),
            ("order.total", "bought.total"),
            ("FROM orders", "FROM   orders")
        ]),
        0
    );
    assert_eq!(unknown(&[("id = ${args.order}", "id = ${args.order + 0}")]), 0);
    assert_eq!(unknown(&[("id = ${args.order}", "id = ${min(args.order, 3)}")]), 2);
    assert_eq!(unknown(&[("WHERE id", "WHERE total > 0 AND id")]), 5);
    has(&shop.json(&["backtest"])["unknown"][0]["reason"], "fact `order` was not recorded");

    shop.execute("ALTER TABLE orders ADD COLUMN is_gift BOOLEAN");
    assert_eq!(unknown(&[]), 0);
    assert_eq!(unknown(&[("order.total", "order.total && order.is_gift == null")]), 5);
    assert_eq!(
        unknown(&[("amount > 100", "amount > 100 || history.exposed")]),
        3,
        "two are settled before that is asked"
    );
}

#[test]
fn budgets_and_keys_are_simulated_in_order() {
    let shop = shop();
    let held =
        shop.apply(&[&refund(1, 90), &refund(2, 120), &refund(3, 100), &refund(1, 5)]).remove(1);
    shop.cli(&["deny", text(&held["id"]), "--by", "staff"]).exits(0);
    let since = jiff::Timestamp::now().to_string();
    shop.apply(&[&refund(4, 100), &refund(5, 100), &refund(6, 50)]);
    let manifest = shop.read("proviso.toml");
    let under = |old: &str, new: &str, flags: &[&str]| {
        shop.write("proviso.toml", manifest.replace(old, new));
        changes(&shop.json(&[&["backtest"], flags].concat()))
    };
    // What one proposal no longer takes, a later one can.
    assert_eq!(
        under("cap = 150", "cap = 95", &[]),
        ["2 held rejected", "1 applied rejected", "2 applied rejected", "3 rejected applied"]
    );
    assert_eq!(under("max = 300", "max = 320", &[]), ["3 rejected applied", "2 applied rejected"]);
    assert_eq!(under("once_per = \"args.order\"", "", &[]), ["4 duplicate applied"]);
    // A new budget counts what came before `--since`, and not the hold that was denied.
    let new_budget = (
        "\"DAILY\", sum = \"args.amount\", max = 300",
        "\"NEW\", sum = \"args.amount\", max = 240",
    );
    assert_eq!(
        under(new_budget.0, new_budget.1, &["--since", &since]),
        ["2 applied rejected", "3 rejected applied"]
    );
}

#[test]
fn use_that_the_ledger_does_not_explain_is_not_guessed() {
    let shop = shop();
    let erased = shop.refund("u1", 1, 60);
    shop.refund("u1", 2, 30);
    shop.json(&["erase", "--run", text(&erased["id"])]);
    let manifest = shop.read("proviso.toml");
    for (old, new, changed, unknown) in [
        ("max = 300", "max = 70", 1, 0),
        ("24h", "1s", 0, 1),
        ("sum = \"args.amount\", max = 300", "max = 5", 0, 1),
    ] {
        shop.write("proviso.toml", manifest.replace(old, new));
        let found = shop.json(&["backtest"]);
        let counts = ["changed", "unknown"].map(|list| found[list].as_array().unwrap().len());
        assert_eq!(counts, [changed, unknown], "{new}");
    }
}

#[test]
fn a_new_budget_is_unknown_after_a_proposal_that_is() {
    let shop = shop();
    shop.apply(&[&refund(1, 60), &refund(2, 50)]);
    let fact =
        "facts.more = { one = 'SELECT id FROM orders WHERE id = 1', when = 'args.order == 1' }";
    shop.edit("proviso.toml", "once_per", &format!("{fact}\nonce_per"));
    assert_eq!(shop.json(&["backtest"])["unknown"].as_array().unwrap().len(), 1);
    shop.edit("proviso.toml", "DAILY", "NEW");
    let found = shop.json(&["backtest"]);
    assert!(text(&found["unknown"][1]["reason"]).contains("taken from NEW"), "{found}");
}

#[tokio::test]
async fn the_same_manifest_changes_nothing_after_races_and_a_prune() {
    let shop = shop();
    shop.refund("u1", 50, 100);
    shop.json(&["prune", "--before", "2100-01-01"]);
    let host = Host::open(shop.path("")).await.unwrap();
    let runs = (0..40).map(|number| {
        let host = host.clone();
        async move {
            host.apply(
                Request::default().caller("user", "u1"),
                &format!("{}\n{}", refund(number % 9 + 45, 20), refund(number + 1, 7)),
            )
            .await
        }
    });
    let runs = tokio::task::JoinSet::from_iter(runs).join_all().await;
    assert!(
        runs.iter()
            .flatten()
            .flat_map(|run| &run.proposals)
            .any(|proposal| proposal.stage == Some(proviso::Stage::Budget))
    );
    let found = shop.json(&["backtest"]);
    assert_eq!(
        (&found["decisions"], &found["changed"], &found["unknown"]),
        (&json!(80), &json!([]), &json!([]))
    );
}

#[test]
fn what_was_not_admitted_has_no_facts_and_another_agents_runs_do_not_count() {
    let shop = shop();
    let manifest = shop.read("proviso.toml");
    shop.write("proviso.toml", manifest.replace("\"shop\"", "\"other\""));
    shop.refund("u1", 1, 10);
    shop.write("proviso.toml", manifest.replace("scale = 2", "scale = 2, max = 20"));
    shop.apply(&[&refund(2, 10), &refund(3, 30), "nonsense"]);
    shop.write("proviso.toml", manifest.replace("scale = 2", "scale = 2, min = 20"));
    let found = shop.json(&["backtest"]);
    assert_eq!(
        (&found["decisions"], changes(&found)),
        (&json!(3), vec!["1 applied rejected".to_owned()])
    );
    assert_eq!(each(&found["unknown"], "reason"), json!(["fact `order` was not recorded"]));
}

#[test]
fn a_report_is_the_same_only_while_nothing_in_it_changes() {
    let shop = shop();
    shop.edit("proviso.toml", "once_per", "facts.health.report = 'health'\nonce_per");
    shop.append("[reports.health]\nfacts.first.one = 'SELECT total FROM orders WHERE id = 1'\nchecks = [{ id = 'CHK_SOME', require = 'first.total > 10' }]");
    shop.refund("u1", 1, 10);
    shop.edit("proviso.toml", "facts.health", "facts.renamed");
    shop.edit("proviso.toml", "cap = 150", "cap = 5");
    assert_eq!(changes(&shop.json(&["backtest"])), ["1 applied rejected"]);
    shop.edit("proviso.toml", "total > 10", "total > 500");
    has(&shop.json(&["backtest"])["unknown"][0]["reason"], "`renamed` was not recorded");
}
