//! Reports: what the agent reads of them, and how they block an action.

mod seals;

use serde_json::json;

use crate::support::{Project, each, has};

const SCHEMA: &str = "
CREATE TABLE lines (owner TEXT, month INTEGER, amount DECIMAL(10, 2));
CREATE TABLE closings (month INTEGER, total DECIMAL(10, 2));
INSERT INTO lines VALUES ('a', 1, 0.10), ('a', 1, 0.20), ('a', 2, 7), ('b', 1, 9);";

const MANIFEST: &str = r#"
caller.owner = "string"

[reports.month]
about = "A month's spending"
args.month = { type = "int", max = 12 }
args.limit = { type = "decimal", optional = true }
facts.lines.many = "SELECT amount FROM lines WHERE month = ${args.month} AND owner = ${caller.owner}"
facts.total.value = "sum(lines.map(l, l.amount))"

[[reports.month.checks]]
id = "CHK_SMALL"
require = "total <= (args.limit == null ? 0.30 : args.limit)"
reason = "too much"
rule = "A month costs at most 0.30"

[[reports.month.checks]]
id = "CHK_SOME"
require = "size(lines) > 0"

[actions.close]
args.month = "int"
facts.books = { report = "month" }
checks = [{ id = "CHK_OWN", require = "args.month != 0" }]
effects = [{ sql = "INSERT INTO closings VALUES (${args.month}, ${books.total})" }]
"#;

fn project() -> Project {
    let project = Project::new(SCHEMA, MANIFEST).caller("owner=a");
    project.apply(&[]);
    project
}

#[test]
fn the_agent_reads_status_figures_and_rule_as_the_command_prints_them() {
    let project = project();
    let answers = project.answers(json!([["report", "month", r#"{"month": 2}"#], ["catalog"]]));
    assert_eq!(
        answers[0],
        json!({"report": "month", "passed": false, "reason": "too much", "checks": [
            {"id": "CHK_SMALL", "status": "fail", "reason": "too much",
             "rule": "A month costs at most 0.30", "figures": {"total": "7.00", "args.limit": null}},
            {"id": "CHK_SOME", "status": "pass", "figures": {"size(lines)": 1}},
        ]})
    );
    assert_eq!(each(&answers[1]["reports"], "about"), json!(["A month's spending"]));
    assert_eq!(
        project.cli(&["report", "month", r#"{"month": 2}"#, "--json"]).exits(0).json(),
        answers[0]
    );
    assert_eq!(
        project.cli(&["report", "month", "--arg", "month=2"]).exits(0).out,
        "FAIL CHK_SMALL
     reason   too much
     rule     A month costs at most 0.30
     figures  args.limit=null total=7.00
pass CHK_SOME
     figures  size(lines)=1
not passed: CHK_SMALL
"
    );
}

#[test]
fn a_bad_name_or_bad_args_are_refused() {
    let project = project();
    let answers =
        project.answers(json!([["report", "moth", "{}"], ["report", "month", r#"{"month": 13}"#]]));
    assert_eq!(each(&answers, "code"), json!(["unknown", "schema"]));
    project.cli(&["report", "moth"]).exits(2).says("there is no report `moth`").says("`month`");
    project.cli(&["report", "month"]).exits(2).says("args.month");
}

#[test]
fn an_action_recomputes_the_report_for_its_own_caller() {
    let project = project();
    let close = || project.propose("close", json!({"month": 1}));
    assert_eq!(close()["outcome"], "applied");
    assert_eq!(project.rows("SELECT * FROM closings"), json!([[1, 0.3]]));
    project.db().execute("INSERT INTO lines VALUES ('a', 1, 0.01)", []).unwrap();
    let blocked = close();
    assert_eq!((&blocked["stage"], &blocked["reason"]), (&json!("check"), &json!("too much")));
    assert_eq!(each(&blocked["checks"], "id"), json!(["CHK_SMALL", "CHK_SOME", "CHK_OWN"]));
    assert_eq!(project.rows("SELECT count(*) FROM closings"), json!([[1]]));
}

#[test]
fn a_report_blocks_even_if_nothing_reads_it() {
    let project = project();
    project.edit("proviso.toml", "${books.total}", "0");
    assert_eq!(project.propose("close", json!({"month": 2}))["reason"], "too much");
    // These args are good for the action, and not for the report.
    has(&project.propose("close", json!({"month": 13}))["reason"], "must be at most 12");
    project.append("[limits]\nrows = 1");
    has(&project.propose("close", json!({"month": 1}))["reason"], "fact `lines`");
    assert_eq!(project.rows("SELECT * FROM closings"), json!([]));
}

#[test]
fn the_args_of_a_report_can_be_given_and_an_optional_one_is_never_inherited() {
    let project = project();
    project.edit(
        "proviso.toml",
        "args.month = \"int\"",
        "args = { month = 'int', limit = 'decimal' }",
    );
    let close = |month: u8| project.propose("close", json!({"month": month, "limit": "100"}));
    assert_eq!(close(2)["reason"], "too much");
    project.edit(
        "proviso.toml",
        "report = \"month\"",
        "report = 'month', args.month = 'args.month - 1'",
    );
    assert_eq!(close(2)["outcome"], "applied");
    assert_eq!(close(3)["reason"], "too much");
}

#[test]
fn a_report_can_be_repeated_or_conditional() {
    let project = project();
    project.append(
        "[actions.close_all]
args = { months = { of = 'int' } }
facts.books = { report = 'month', each = 'args.months', when = 'item != 0', args.month = 'item' }",
    );
    let close = |months: &[u8]| project.propose("close_all", json!({"months": months}));
    assert_eq!(close(&[0, 1])["outcome"], "applied");
    assert_eq!(close(&[1, 2])["reason"], "too much");
}

#[test]
fn mistakes_fail_the_load() {
    for (old, new, error) in [
        ("report = \"month\"", "report = 'moth'", "there is no report `moth`"),
        ("report = \"month\"", "report = 'month', args.moth = '1'", "unknown key `moth`"),
        ("report = \"month\"", "report = 'month', args.month = 'now'", "timestamp"),
        ("args.month = \"int\"", "args.period = 'int'", "report `month` needs `args.month`"),
        ("${books.total}", "${books.totl}", "`total`"),
        ("facts.total.value", "facts.passed.value = '1'\nfacts.total.value", "its own verdict"),
        (
            "facts.total.value",
            "facts.inner.report = 'month'\nfacts.total.value",
            "can only be a fact of an action",
        ),
        ("about =", "effects = []\nabout =", "unknown key `effects`"),
        ("[actions.close]", "[reports.empty]\n[actions.close]", "could never fail"),
    ] {
        let project = Project::new(SCHEMA, MANIFEST);
        project.edit("proviso.toml", old, new);
        project.cli(&["check"]).exits(2).says(error).says("proviso.toml:");
    }
}
