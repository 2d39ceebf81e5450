//! Comparing a bound time with a stored one, in each form that SQLite may hold it.

use serde_json::{Value, json};

use crate::support::{Project, Ran, each, has, line};

const NOW: &str = "2031-06-10T15:00:00.25Z";

/// Each row's name starts with where its time lies from `NOW`.
const MIXED: &str = "
    ('after-nanos', '2031-06-10T15:00:00.250000001Z'), ('after-offset', '2031-06-10T08:00:00-08:00'),
    ('after-ours', '2031-06-10 15:00:01'), ('after-unix', unixepoch('2031-06-10 18:00:00')),
    ('before-day', '2031-06-10'), ('before-offset', '2031-06-11T01:00:00+11:00'),
    ('before-rfc', '2031-06-10T09:00:00.000Z'), ('before-unix', unixepoch('2031-06-10 15:00:00')),
    ('none', NULL),
    ('same-offset', '2031-06-10T17:00:00.25+02:00'), ('same-zeros', '2031-06-10 15:00:00.250000')";

const OURS: &str = "('after', '2031-06-10 15:00:00.5'), ('before', '2031-06-10 15:00:00')";

fn vouchers(rows: &str, manifest: &str) -> Project {
    let schema = format!(
        "CREATE TABLE vouchers (code TEXT UNIQUE, expires DATETIME); INSERT INTO vouchers VALUES {rows};
         CREATE VIEW deadlines AS SELECT code, expires AS due FROM vouchers;"
    );
    Project::new(&schema, manifest)
}

fn query(project: &Project, from: &str) -> Ran {
    let head = project.read("proviso.toml").split("[queries").next().unwrap().to_owned();
    let query = format!("[queries.q]\nmany = \"SELECT code FROM {from} ORDER BY code\"");
    project.write("proviso.toml", format!("{head}\n{query}"));
    project.cli(&["query", "q", "--now", NOW, "--json"])
}

fn codes(ran: Ran) -> Value {
    each(&ran.exits(0).json()["result"], "code")
}

#[test]
fn sqlite_compares_a_bound_time_exactly_with_every_stored_form() {
    let project = vouchers(MIXED, "");
    let all = codes(query(&project, "vouchers"));
    for (from, wanted) in [
        ("vouchers WHERE expires > ${now}", &["after"][..]),
        ("vouchers v WHERE ${now} >= [v].[expires]", &["before", "same"]),
        ("vouchers WHERE expires = ${now}", &["same"]),
        ("vouchers WHERE ${now} IS NULL OR NOT expires <> ${now}", &["same"]),
        ("vouchers WHERE expires BETWEEN ${date(now)} AND ${now}", &["before", "same"]),
        ("vouchers WHERE ${now} NOT BETWEEN '2020-01-01' AND expires", &["before"]),
        ("vouchers WHERE coalesce(expires, '9999-12-31') > ${now}", &["after", "none"]),
        ("vouchers WHERE expires >= datetime(${now}, '+1 second')", &["after-o", "after-u"]),
        ("vouchers WHERE expires > strftime('%s', ${now})", &["after", "same"]),
        ("vouchers WHERE date(expires) = ${date(now)}", &["after", "before", "same"]),
        ("vouchers WHERE julianday(expires) - julianday(${now}) > 0.1", &["after-unix"]),
        ("vouchers WHERE unixepoch(expires, 'auto') > unixepoch(${now})", &["after-o", "after-u"]),
        ("deadlines WHERE due < ${now}", &["before"]),
        ("(SELECT code, expires AS e FROM vouchers) WHERE e < ${now}", &["before"]),
    ] {
        let is_wanted =
            |code: &&Value| wanted.iter().any(|it| code.as_str().unwrap().starts_with(it));
        let wanted: Value = all.as_array().unwrap().iter().filter(is_wanted).cloned().collect();
        assert_eq!(codes(query(&project, from)), wanted, "{from}");
    }
}

#[test]
fn sqlite_follows_a_time_through_functions_and_subqueries() {
    let ours = vouchers(OURS, "");
    for from in [
        "vouchers WHERE max(expires, ${now}) = expires",
        "vouchers WHERE coalesce(expires, '9999-01-01') > ${now}",
        "vouchers WHERE expires > (SELECT ${now})",
        r"vouchers WHERE expires > ${now} AND length('a\\''b''''c') = 7",
        "vouchers GROUP BY code HAVING datetime(max(expires), 'subsec') > ${now}",
    ] {
        assert_eq!(codes(query(&ours, from)), json!(["after"]), "{from}");
    }
    let listed = "vouchers WHERE expires IN (SELECT value FROM json_each(${[now]}))";
    assert_eq!(codes(query(&vouchers(MIXED, ""), listed)), json!(["same-offset", "same-zeros"]));
}

#[test]
fn sqlite_takes_no_date_without_dashes_for_a_count_of_seconds() {
    let project = Project::new(
        "CREATE TABLE days (day DATE); INSERT INTO days VALUES (20350131);",
        "queries.past.many = 'SELECT 1 AS n FROM days WHERE day < ${date(now)}'\nqueries.past.types.n = 'int'",
    );
    project.cli(&["query", "past", "--now", NOW]).exits(2).says("`day` is used as a time");
}

#[test]
fn sqlite_redeems_no_expired_voucher_and_blocks_on_what_is_no_time() {
    let manifest = r#"
        [actions.redeem]
        args.code = "string"
        facts.late.one = "SELECT code FROM vouchers WHERE code = ${args.code} AND expires <= ${now}"
        checks = [{ id = "CHK_LIVE", require = "late == null" }]
        [actions.extend]
        args.code = "string"
        [[actions.extend.effects]]
        sql = """INSERT INTO vouchers VALUES (${args.code}, ${now})
                 ON CONFLICT DO UPDATE SET expires = excluded.expires WHERE excluded.expires > expires"""
        rows = 1
        [actions.sweep]
        effects = [{ sql = "UPDATE vouchers SET expires = ${now} WHERE expires > ${now}", rows = 4 }]"#;
    let project = vouchers(MIXED, manifest);
    let propose =
        |action, args| project.apply_with(&[&line(action, args)], &["--now", NOW]).remove(0);
    let redeem = |code| propose("redeem", json!({"code": code}));
    assert_eq!(redeem("before-rfc")["outcome"], "rejected");
    assert_eq!(redeem("after-unix")["outcome"], "applied");
    assert_eq!(propose("extend", json!({"code": "before-rfc"}))["outcome"], "applied");
    assert_eq!(propose("extend", json!({"code": "after-unix"}))["outcome"], "failed");
    assert_eq!(propose("sweep", json!({}))["outcome"], "applied");
    assert_eq!(
        project.rows("SELECT expires FROM vouchers WHERE code = 'after-unix'"),
        json!([["2031-06-10 15:00:00.25"]])
    );
    for odd in ["'soon'", "'now'", "'2031-06-31 00:00:00'", "20310610", "x'00'"] {
        project.execute(&format!("UPDATE vouchers SET expires = {odd} WHERE code = 'none'"));
        has(&redeem("none")["reason"], "`expires` is used as a time, but holds something else");
    }
}
