//! The server against real outside programs: a browser, a fuzzer and Temporal.

use std::process::Command;

use serde_json::json;

use super::{Desk, run_of, text};
use crate::support::{Project, Ran, program, root, target};

/// examples/temporal, with the agent that it borrows.
fn shop() -> Project {
    let shop = Project::example("temporal");
    std::fs::copy(root().join("examples/refund/agent.wasm"), shop.path("agent.wasm")).unwrap();
    shop.edit("proviso.toml", "../refund/agent.wasm", "agent.wasm");
    shop
}

fn python(project: &Project) -> Command {
    let mut python = Command::new(program("PROVISO_TEST_SERVER_PYTHON"));
    python
        .current_dir(project.path(""))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("no_proxy", "127.0.0.1");
    python
}

#[test]
#[ignore = "needs Chromium: cargo xtask test --all"]
fn the_console_works_in_a_browser() {
    let shop = shop();
    let desk = Desk::new();
    let doubted = desk.in_doubt();
    let node = shop.serve(&[]);
    let mut browser = python(&shop);
    browser
        .arg(root().join("tests/server/browser.py"))
        .env("CHROMIUM", program("PROVISO_TEST_CHROMIUM"))
        .env("CHROMEDRIVER", program("PROVISO_TEST_CHROMEDRIVER"))
        .env("SCREENSHOTS", target().join("tmp/console"))
        .envs([("SHOP", &node.url), ("DESK", &desk.node.url), ("DESK_TOKEN", &desk.approver)])
        .env("RUN_TOKEN", shop.token("storefront", "run"))
        .env("STAFF_TOKEN", shop.token("duty-manager", "approve,audit"));
    Ran::of(&mut browser).exits(0);
    assert_eq!(
        shop.rows("SELECT order_id FROM refunds ORDER BY id"),
        json!([["A-1001"], ["A-1002"]])
    );
    assert_eq!(desk.fetch(&doubted)["outcome"], "applied");
}

#[test]
#[ignore = "needs schemathesis: cargo xtask test --all"]
fn schemathesis_finds_no_server_error_and_no_answer_outside_the_document() {
    let desk = Desk::new();
    let (held, doubted) = (text(&desk.pay(60)["id"]), desk.in_doubt());
    desk.pay(70);
    desk.in_doubt();
    // Real ids and a real caller, or little would get past a 404 or a 422.
    let ids = [
        ("get_run", run_of(&held)),
        ("list_entries", run_of(&held)),
        ("approve_hold", &held),
        ("deny_hold", &held),
        ("resolve_outbox", &doubted),
    ];
    let ids = ids.map(|(name, id)| format!("[[operations]]\ninclude-operation-id = '{name}'\nparameters = {{ agent = 'desk', id = '{id}' }}\n"));
    desk.project
        .write("schemathesis.toml", format!("[parameters]\nagent = 'desk'\n{}", ids.concat()));
    desk.project.edit(
        "proviso.toml",
        r#"customer = "string""#,
        r#"customer = { type = "string", optional = true }"#,
    );
    desk.node.signal(rustix::process::Signal::HUP);
    desk.node.logs("reloaded");

    let bearer =
        format!("Authorization: Bearer {}", desk.project.token("fuzzer", "run,approve,audit"));
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut fuzzer = python(&desk.project);
    fuzzer.args([
        "-m",
        "schemathesis.cli",
        "run",
        &format!("{}/openapi.json", desk.node.url),
        "-H",
        &bearer,
    ]);
    fuzzer.args([
        "--checks",
        checks,
        "--phases",
        "coverage,fuzzing",
        "--max-examples",
        "25",
        "--seed",
        "2026",
    ]);
    Ran::of(fuzzer.args(["--suppress-health-check", "all", "--request-timeout", "120"]))
        .exits(0)
        .says("Tested: 21");
    assert_ne!(desk.fetch(&held)["outcome"], "held");
    assert!(desk.project.rows("SELECT count(*) FROM proviso_runs")[0][0].as_i64() > Some(20));
    desk.project.cli(&["verify"]).exits(0);
}

#[test]
#[ignore = "needs Temporal: cargo xtask test --all"]
fn a_temporal_workflow_outlives_its_worker_and_refunds_once() {
    let shop = shop();
    let node = shop.serve(&[]);
    let mut test = python(&shop);
    test.arg(root().join("tests/server/killed_worker.py"))
        .env("TEMPORAL", program("PROVISO_TEST_TEMPORAL"))
        .env("PROVISO_URL", &node.url)
        .env("PROVISO_TOKEN", shop.token("worker", "run"))
        .env("STAFF_TOKEN", shop.token("duty-manager", "approve"));
    Ran::of(&mut test).exits(0);
    assert_eq!(
        shop.rows("SELECT order_id, amount FROM refunds ORDER BY id"),
        json!([["A-1001", 20], ["A-1002", 120]])
    );
    assert_eq!(shop.rows("SELECT count(*) FROM proviso_runs"), json!([[1]]));
    assert!(node.log().contains(r#""repeated":true"#));
    shop.cli(&["verify"]).exits(0);
}
