//! The server against real outside programs: a browser, a fuzzer and Temporal.

use std::process::Command;

use proviso::{Host, Request};
use serde_json::json;
use tokio::task::JoinSet;

use super::{Desk, run_of, text};
use crate::support::node::RUNTIME;
use crate::support::{Project, Ran, line, program, root, target};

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

fn browser(project: &Project, script: &str) -> Command {
    let mut browser = python(project);
    browser
        .arg(root().join("tests/server/browser").join(script))
        .env("CHROMIUM", program("PROVISO_TEST_CHROMIUM"))
        .env("CHROMEDRIVER", program("PROVISO_TEST_CHROMEDRIVER"))
        .env("AXE", program("PROVISO_TEST_NODE_MODULES").join("axe-core/axe.min.js"))
        .env("SCREENSHOTS", target().join("tmp/console"));
    browser
}

/// With 33 customers, 300 holds, and 2,000 more runs, of which the last are rejected.
fn busy_shop() -> Project {
    let shop = shop();
    shop.edit("proviso.toml", "hold_if = \"args.amount > 75\"", r#"hold_if = "args.amount > consts.needs_approval_above"
        summary = "Refund ${args.amount} for order ${args.order_id}"
        budgets = [{ id = "BUDGET_DAILY", sum = "args.amount", per = "caller.customer_id", max = 1600, window = "24h" }]"#);
    shop.append("[consts]\nneeds_approval_above = 75");
    let orders = "INSERT INTO orders WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 2300)
        SELECT 'B-' || n, 'C-' || (n % 33), 120, datetime('now'), false FROM up;";
    shop.write("schema.sql", shop.read("schema.sql") + orders);
    RUNTIME.block_on(async {
        let host = Host::open(shop.path("")).await.unwrap();
        let refund = |order: usize, amount: u32| {
            let (host, request) = (
                host.clone(),
                Request::default().caller("customer_id", format!("C-{}", order % 33)),
            );
            async move {
                host.apply(
                    request,
                    &line("refund", json!({"order_id": format!("B-{order}"), "amount": amount})),
                )
                .await
                .unwrap()
            }
        };
        for order in 1..=300 {
            refund(order, 120).await;
        }
        for first in (301..=2300).step_by(100) {
            JoinSet::from_iter((first..first + 100).map(|order| refund(order, 500)))
                .join_all()
                .await;
        }
        JoinSet::from_iter((301..=340).map(|order| refund(order, 20))).join_all().await;
    });
    shop
}

#[test]
#[ignore = "needs Chromium: cargo xtask test --all"]
fn the_console_works_in_a_browser() {
    let (shop, chat, airline) =
        (busy_shop(), Project::example("chat"), Project::example("airline"));
    let desk = Desk::with(&[], |project| {
        project.edit(
            "proviso.toml",
            ", json = {",
            ", returns.fields.letter_id = 'string', json = {",
        )
    });
    let doubted = desk.in_doubt();
    chat.cli(&["run", "Please refund A-1001", "--caller", "customer_id=C-1"]).exits(0);
    let actions =
        airline.cli(&["check", "--json"]).exits(0).json()["actions"].as_array().unwrap().len();
    (actions..50).for_each(|number| {
        airline
            .append(&format!("[actions.update_reservation_in_way_{number}]\nargs.fee = 'decimal'"))
    });

    let mut browser = browser(&shop, "work.py");
    let nodes = [("SHOP", &shop), ("CHAT", &chat), ("AIRLINE", &airline)].map(|(name, project)| {
        browser
            .env(format!("{name}_TOKEN"), project.token("duty-manager", "approve,audit,operate"));
        (name, project.serve(&[]))
    });
    browser.envs(nodes.iter().map(|(name, node)| (name, &node.url)));
    browser.envs([
        ("DESK", &desk.node.url),
        ("DESK_TOKEN", &desk.approver),
        ("RUN_TOKEN", &shop.token("storefront", "run")),
    ]);
    Ran::of(&mut browser).exits(0);
    assert_eq!(
        shop.rows("SELECT order_id FROM refunds WHERE amount > 75 ORDER BY id"),
        json!([["B-290"], ["A-1002"]])
    );
    assert_eq!(desk.fetch(&doubted)["outcome"], "applied");
}

#[test]
#[ignore = "needs Chromium: cargo xtask test --all"]
fn people_sign_in_by_openid_connect_behind_a_tls_proxy() {
    let desk = Desk::with(&[], |project| {
        project.edit("proviso.toml", "hold_for", "approver_group = 'finance'\nhold_for")
    });
    let held = text(&desk.pay(60)["id"]);
    let mut browser = browser(&desk.project, "sign_in.py");
    browser
        .arg(env!("CARGO_BIN_EXE_proviso"))
        .env("HOLD", &held)
        .env("PROVISO_CACHE", target().join("tmp/cache"));
    Ran::of(&mut browser).exits(0);
    assert_eq!(desk.fetch(&held)["outcome"], "applied");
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
