//! The rest of the command line: exit statuses, `check`, `query`, and the compile cache.

use serde_json::json;

use crate::support::{Project, Ran};

#[test]
fn a_rejection_is_no_failure_unless_asked() {
    let shop = Project::shop();
    shop.cli(&["run", "A-1002"]).exits(0).says("→ rejected (check): outside window");
    shop.cli(&["run", "A-1002", "--fail-on", "rejected"]).exits(1);
    shop.cli(&["run", "A-1001", "--fail-on", "rejected"]).exits(0);
}

#[test]
fn check_and_query_leave_nothing_behind() {
    let shop = Project::example("refund").caller("customer_id=C-1");
    shop.cli(&["check"]).exits(0).says("ok: 1 query, 1 action, 5 checks");
    assert_eq!(
        shop.cli(&["query", "order", "--arg", "order_id=4417", "--json"]).exits(0).json()["result"]
            ["total"],
        "240.00"
    );
    assert_eq!(shop.cli(&["query", "order", r#"{"order_id": "B-2001"}"#]).exits(0).out, "null\n");
    shop.cli(&["query", "ordr"]).exits(2).says("did you mean `order`?");
    shop.cli(&["verify"]).exits(2).says("there is no database");
    assert!(!shop.path("shop.db").exists());
}

#[test]
fn an_answer_past_a_limit_is_an_error_and_never_cut_short() {
    for (limit, why) in [("rows = 2", "limits.rows"), ("message = 80", "bytes")] {
        let shop = Project::shop();
        shop.append(&format!(
            "[queries.all]\nmany = 'SELECT id, customer_id FROM orders'\n[limits]\n{limit}"
        ));
        shop.cli(&["query", "all"]).exits(2).says(why);
    }
}

#[test]
fn the_database_can_come_from_the_environment() {
    let shop = Project::example("refund").caller("customer_id=C-1");
    shop.edit("proviso.toml", r#""sqlite:shop.db""#, r#"{ env = "SHOP_URL" }"#);
    shop.cli(&["run", "A-1001"]).exits(2).says("SHOP_URL, which is not set");
    Ran::of(shop.command(&["run", "A-1001"]).env("SHOP_URL", "sqlite:other.db")).exits(0);
    assert_eq!(shop.rows("SELECT amount FROM refunds"), json!([[50]]));
}

#[cfg(unix)]
#[test]
fn compiled_code_is_cached_only_where_nobody_else_can_write() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let shop = Project::shop();
    let folder = shop.path("cache/compiled");
    let run = || {
        Ran::of(shop.command(&["run", "A-1002"]).env("PROVISO_CACHE", shop.path("cache"))).exits(0);
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
    };
    let cached = run().pop().unwrap();
    let file = || cached.metadata().map(|found| (found.ino(), found.len())).unwrap();
    let first = file();
    run();
    assert_eq!(
        (file(), folder.metadata().unwrap().mode() & 0o777),
        (first, 0o700),
        "the second run reuses the file"
    );

    std::fs::write(&cached, "damaged").unwrap();
    run();
    assert_eq!(file().1, first.1);

    std::fs::remove_file(&cached).unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    assert!(run().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn it_runs_where_address_space_is_capped() {
    let shop = Project::shop();
    let script = "ulimit -v 4000000 && exec \"$0\" run A-1001 --caller customer_id=C-1";
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", script, env!("CARGO_BIN_EXE_proviso")])
        .current_dir(shop.path(""))
        .env("PROVISO_CACHE", shop.path("cache"));
    Ran::of(&mut shell).exits(0).says("1 applied");
}

#[test]
fn a_usage_error_is_json_when_that_was_asked_for() {
    let error =
        Project::new("", "").cli(&["log", "--bogus", "--json"]).exits(2).json()["error"].take();
    assert_eq!(error["kind"], "input");
    crate::support::has(&error["message"], "unexpected argument '--bogus'");
}

#[test]
fn a_run_that_proposes_nothing_can_be_made_to_fail() {
    let shop = Project::shop();
    let run = |script: &str| {
        shop.cli(&["run", script, "--agent", &crate::support::guest("puppet"), "--fail-on", "none"])
    };
    run("[]").exits(1);
    run(r#"[["propose", "refund", "{}"]]"#).exits(0);
}

#[test]
fn an_input_with_a_nul_is_refused_by_that_name() {
    let shop = Project::shop();
    shop.write("input.txt", "Invoice\0 no. 88");
    let input = std::fs::File::open(shop.path("input.txt")).unwrap();
    Ran::of(shop.command(&["run", "-"]).stdin(input)).exits(2).says("NUL");
}

#[test]
fn holds_spells_out_text_that_would_not_be_seen() {
    let project = Project::new(
        "CREATE TABLE t (x TEXT);",
        "actions.say = { args.text = 'string', hold_if = 'true' }",
    );
    project.propose("say", serde_json::json!({"text": "Thanks\u{e0075}\u{200b}"}));
    let shown = project.cli(&["holds"]).exits(0).says("Thanks").out;
    assert!(
        !shown.contains(['\u{e0075}', '\u{200b}']) && shown.to_lowercase().contains("200b"),
        "{shown}"
    );
}
