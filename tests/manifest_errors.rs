//! A mistake in a manifest stops it from loading, with the place and a suggestion.

use crate::support::Project;

const FACT: &str =
    "SELECT * FROM orders WHERE id = ${args.order_id} AND customer_id = ${caller.customer_id}";
const EFFECT: &str = "UPDATE orders SET refunded = true WHERE id = ${order.id}";

#[test]
fn an_error_shows_the_line_the_span_and_a_suggestion() {
    let shop = Project::example("refund");
    shop.edit("proviso.toml", "<= order.total", "<= order.totl");
    let expected = r#"error: `order` has no field `totl`
  --> proviso.toml:51:33
   |
51 | require = "args.amount <= order.totl"
   |                                 ^^^^
   |
   = help: did you mean `total`?
"#;
    assert_eq!(shop.cli(&["check"]).exits(2).err, expected);
    let problem = &shop.cli(&["check", "--json"]).json()["error"]["problems"][0];
    assert_eq!((problem["line"].as_i64(), problem["column"].as_i64()), (Some(51), Some(33)));
}

/// Each case replaces some text, and gives where the error must point and what it must say.
#[track_caller]
fn assert_refused(cases: &[(&str, &str, &str, &str)]) {
    let shop = Project::shop();
    shop.db()
        .execute_batch("CREATE VIEW runs AS SELECT 1 AS n FROM orders JOIN proviso_runs USING (id)")
        .unwrap();
    let original = shop.read("proviso.toml");
    for (old, new, at, says) in cases {
        shop.write("proviso.toml", &original);
        shop.edit("proviso.toml", old, new);
        let ran = shop.cli(&["check", "--json"]).exits(2).says(says);
        let problem = &ran.json()["error"]["problems"][0];
        let [line, column] =
            ["line", "column"].map(|key| problem[key].as_u64().unwrap() as usize - 1);
        let pointed: String =
            shop.read("proviso.toml").lines().nth(line).unwrap().chars().skip(column).collect();
        assert!(pointed.starts_with(at), "{new}\n{}", ran.err);
    }
}

#[test]
fn keys_and_types() {
    assert_refused(&[
        ("format = 2", "format = 3", "3", "reads formats 1 and 2 only"),
        ("[caller]", "[caler]", "caler", "did you mean `caller`?"),
        (
            "require = \"order != null\"",
            "requires = \"order != null\"",
            "requires",
            "did you mean `require`?",
        ),
        ("rows = 1", "row = 1", "row", "did you mean `rows`?"),
        ("rows = 1", "rows = 1\nrows = 2", "rows", "duplicate key"),
        ("rows = 1", "rows = \"order.total\"", "\"order", "must be int"),
        ("scale = 2", "scale = 2, pattern = 'x'", "pattern", "unknown key"),
        ("type = \"decimal\"", "type = \"decimel\"", "\"decimel", "did you mean `decimal`?"),
        ("[agent]", "[limits]\nmemory = '1 lot'\n[agent]", "'1 lot", "128MiB"),
        ("[agent]", "[agent]\nactions = ['refnd']", "'refnd", "did you mean `refund`?"),
        ("id = \"CHK_UNDER_CAP\"", "id = \"CHK_IN_WINDOW\"", "\"CHK_IN", "two checks"),
        ("result =", "use = ['CHK_X']\nresult =", "'CHK_X", "not among the shared"),
    ]);
}

#[test]
fn expressions() {
    assert_refused(&[
        ("order != null", "ordr != null", "ordr", "did you mean `order`?"),
        ("order != null", "\\\"é\\\" != args.order_idd", "order_idd", "did you mean `order_id`?"),
        ("\"!order.refunded\"", "\"order.total\"", "\"order", "must be bool"),
        ("${consts.cap}", "${consts.kap}", "kap", "did you mean `cap`?"),
        ("window = \"30d\"", "window = \"1 month\"", "window)", "not a duration"),
        (
            "AND customer_id = ${caller.customer_id}\"\"\"",
            "AND customer_id = ${caller.id}\"\"\"",
            "id}",
            "has no field `id`",
        ),
        (FACT, "SELECT * FROM orders WHERE id = ${order.id}", "order]", "depends on itself"),
        ("name = \"refund\"", "name = \"order\"", "\"order", "is taken"),
        (
            "RETURNING id\"\"\"",
            "RETURNING id\"\"\"\n[[actions.refund.effects]]\nwhen = 'refund.id > 1'\nsql = 'DELETE FROM refunds'",
            "'refund.id",
            "cannot read what an effect returned",
        ),
    ]);
}

#[test]
fn sql_against_the_real_schema() {
    assert_refused(&[
        (FACT, "SELECT * FROM ordrs", "ordrs", "did you mean `orders`?"),
        (
            FACT,
            "SELECT * FROM orders WHERE id = ${args.order_id} AND custmer_id = 1",
            "custmer_id",
            "did you mean `customer_id`?",
        ),
        (FACT, "SELECT count(*) AS n FROM orders", "\"SELECT", "types.n ="),
        (FACT, "SELECT * FROM orders, refunds", "\"SELECT", "two columns are called `id`"),
        (
            FACT,
            "SELECT * FROM orders WHERE id = '${args.order_id}'",
            "${args",
            "cannot be inside quotes",
        ),
        (FACT, "SELECT * FROM orders WHERE id = ?", "\"SELECT", "a parameter of its own"),
        (FACT, "DELETE FROM orders RETURNING *", "\"DELETE", "must be one SELECT"),
        (FACT, "SELECT * FROM orders; DELETE FROM orders", "\"SELECT", "must be one SELECT"),
        (FACT, "VACUUM INTO 'copy.db'", "\"VACUUM", "must be one SELECT"),
        (FACT, "SELECT * FROM proviso_ledger", "\"SELECT", "Proviso's own table"),
        (FACT, "SELECT * FROM runs", "\"SELECT", "Proviso's own table"),
        (EFFECT, "DELETE FROM proviso_ledger", "\"DELETE", "Proviso's own table"),
        (EFFECT, "DROP TABLE refunds", "\"DROP", "must be one INSERT, UPDATE or DELETE"),
        (EFFECT, "COMMIT", "\"COMMIT", "must be one INSERT, UPDATE or DELETE"),
        (
            EFFECT,
            "UPDATE orders SET total = ${args.order_id}",
            "${args",
            "column `total` holds decimal, but this is string",
        ),
        (
            EFFECT,
            "INSERT INTO refunds (order_id, id) VALUES (lower('A'), ${args.amount})",
            "${args",
            "minor units",
        ),
    ]);
}

#[test]
fn what_sqlite_cannot_compute_exactly_is_refused() {
    let shop = Project::shop();
    shop.edit("proviso.toml", EFFECT, "UPDATE orders SET total = total % 2");
    shop.cli(&["check"])
        .exits(2)
        .says("cannot work out `%`")
        .says("do the arithmetic in an expression");
}

#[test]
fn a_shared_check_that_nothing_uses_is_pointed_out() {
    let shop = Project::example("refund");
    shop.append("[checks.CHK_FORGOTTEN]\nrequire = 'false'");
    shop.cli(&["check"]).exits(0).says("warning: nothing uses `checks.CHK_FORGOTTEN`");
    shop.append("reson = 'no'");
    shop.cli(&["check"]).exits(2).says("did you mean `reason`?");
}

#[test]
fn types_that_double_are_refused_before_they_are_large() {
    let doubled =
        (1..30).map(|n| format!("types.t{n}.fields = {{ a = 't{0}', b = 't{0}' }}\n", n - 1));
    let project = Project::new(
        "CREATE TABLE t (x TEXT);",
        &format!("types.t0 = 'int'\n{}", String::from_iter(doubled)),
    );
    project.cli(&["check"]).exits(2).says("more than 5000 fields");
}
