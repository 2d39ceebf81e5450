//! MCP servers that are made with the official SDKs.

#![cfg(unix)]

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::service::{Answer, Service, wait_until};
use crate::support::{Project, Ran, each, has, program};

const TOOLS: &str = r#"
    queries.about = { service = "bank", tool = "about", returns.fields = { pid = "int", names.of = "string", key = "string" } }
    queries.numbers = { service = "bank", tool = "numbers", at = "items", returns.of = "int", pages = { cursor = "next", into = "start" } }
    [actions.pay]
    args = { amount = "decimal", how = "string" }
    once_per = "args.amount"
    result = "paid.id"
    effects = [{ name = "paid", service = "bank", tool = "pay-out", with = { amount = "${args.amount}", how = "${args.how}" }, returns.fields.id = "string" }]"#;

pub struct Spawned(pub Child);

impl Drop for Spawned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn python() -> String {
    program("PROVISO_TEST_MCP").join("bin/python").display().to_string()
}

fn bank(service: &str) -> Project {
    let project = Project::of_services(&format!(
        "limits.time = '300s'\nservices.bank = {{ {service} }}{TOOLS}"
    ));
    project.write("server.py", include_str!("server.py"));
    project.write("server.mjs", include_str!("server.mjs"));
    project.write("key", "hush-key");
    project.write("calls", "");
    std::os::unix::fs::symlink(
        program("PROVISO_TEST_MCP").join("node_modules"),
        project.path("node_modules"),
    )
    .unwrap();
    project
}

fn child(timeout: &str) -> Project {
    bank(&format!(
        "timeout = '{timeout}', mcp = {{ command = ['{}', 'server.py'], env.KEY.file = 'key' }}",
        python()
    ))
}

fn over_http(command: [&str; 2], more: &str) -> (Project, Spawned) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = bank(&format!("timeout = '120s', mcp.url = 'http://{address}/mcp'{more}"));
    let server = Command::new(command[0])
        .args([command[1], &address.port().to_string()])
        .current_dir(project.path(""))
        .spawn();
    let server = Spawned(server.unwrap());
    wait_until("the server listens", || TcpStream::connect(address).is_ok());
    (project, server)
}

fn pay(amount: &str, how: &str) -> Value {
    json!(["propose", "pay", json!({"amount": amount, "how": how}).to_string()])
}

fn about() -> Value {
    json!(["query", "about", "{}"])
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn a_child_starts_once_with_only_its_own_environment_and_ends_with_the_host() {
    let project = child("120s");
    let answers = project.answers(json!([
        about(),
        pay("1.5", ""),
        pay("1.50", ""),
        ["query", "numbers", "{}"],
        about()
    ]));
    assert_eq!(
        [&answers[1]["result"], &answers[2]["outcome"], &answers[0]["key"]],
        ["p1", "duplicate", "[secret]"]
    );
    assert_eq!(answers[3], json!([0, 1, 2]));
    assert_eq!(answers[0]["pid"], answers[4]["pid"]);
    // Python sets the second itself.
    assert_eq!(answers[0]["names"], json!(["KEY", "LC_CTYPE"]));
    let status = format!("/proc/{}/status", answers[0]["pid"]);
    wait_until("the server has ended", || {
        !std::fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie"))
    });

    project.cli(&["replay", "last", "--agent", &crate::support::guest("puppet")]).exits(0);
    project.write("more.jsonl", crate::support::line("pay", json!({"amount": 2, "how": ""})));
    project.cli(&["apply", "more.jsonl", "--dry-run"]).exits(0).says("staged");
    has(
        &project.propose("pay", json!({"amount": "1234567890123456.78", "how": ""}))["reason"],
        "more than 15 digits",
    );
    assert_eq!(project.read("calls"), "pay 1.5\n");
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn a_server_that_dies_floods_or_hangs_is_called_once_and_is_replaced() {
    let project = child("20s");
    let answers = project.answers(json!([
        pay("1", "die"),
        pay("2", "flood"),
        pay("3", "hang"),
        pay("4", "refuse"),
        pay("4", ""),
        pay("5", "")
    ]));
    assert_eq!(
        each(&answers, "outcome"),
        json!(["pending", "pending", "pending", "failed", "duplicate", "applied"]),
        "{answers}"
    );
    for (at, why) in [
        "did not answer in full",
        "exceeded",
        "did not answer within 20s",
        "tool `pay-out` of service `bank` gave an error",
    ]
    .iter()
    .enumerate()
    {
        has(&answers[at]["reason"], why);
    }
    project.cli(&["outbox", "deliver"]).exits(0);
    assert_eq!(project.read("calls"), "pay 1.0\npay 2.0\npay 3.0\npay 4.0\npay 5.0\n");

    project.write("server.py", "raise SystemExit('cannot log in with ' + open('key').read())");
    project.cli(&["query", "about"]).exits(2).says("last said: cannot log in with [secret]");
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn a_tool_whose_schema_has_changed_is_not_called() {
    let project = child("120s");
    project.cli(&["inspect", "--lock"]).exits(0);
    project.cli(&["inspect", "--locked"]).exits(0);
    project.write("changed", "");
    project.cli(&["inspect", "--locked"]).exits(1).says("services.bank.tools.pay-out was");
    has(
        &project.propose("pay", json!({"amount": 1, "how": ""}))["reason"],
        "has changed the schema of `pay-out`",
    );
    assert_eq!(project.read("calls"), "");

    project.edit("proviso.toml", "tool = \"about\"", "tool = \"abuot\"");
    project.cli(&["inspect", "--lock"]).exits(2).says("did you mean `about`?");
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn tools_are_called_over_http_in_the_current_revision() {
    let (project, _server) = over_http([&python(), "server.py"], "");
    let answers = project.answers(json!([["query", "numbers", "{}"], pay("1.5", "")]));
    assert_eq!([&answers[0], &answers[1]["result"]], [&json!([0, 1, 2]), &json!("p1")]);
    assert_eq!(project.read("calls"), "pay 1.5\n");
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn tools_are_called_over_http_in_the_previous_revision_with_a_fresh_token() {
    let tokens =
        Service::answering([0, 1].map(|number| {
            Some(Answer::new(200, json!({"access_token": format!("hush-{number}")})))
        }));
    let oauth2 = format!(
        ", oauth2 = {{ token_url = '{}', client_id = 'gate', client_secret.file = 'key' }}",
        tokens.url()
    );
    let (project, _server) = over_http(["node", "server.mjs"], &oauth2);
    let answers = project.answers(json!([pay("1.5", ""), pay("2", "")]));
    assert_eq!(each(&answers, "result"), json!(["p1", "p1"]), "{answers}");
    assert_eq!((&*project.read("calls"), tokens.seen().len()), ("pay 1.5\npay 2\n", 2));
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn an_imported_draft_loads_and_holds_every_tool() {
    let project = child("120s");
    let import = ["import", "mcp", "--", &python(), "server.py"];
    project.cli(&import).exits(2).says("proviso.toml exists");
    std::fs::remove_file(project.path("proviso.toml")).unwrap();
    project.cli(&import).exits(0).says("3 actions");
    assert_eq!(
        project.cli(&["check", "--json"]).exits(0).json()["actions"],
        json!(["about", "numbers", "pay_out"])
    );
    assert!(
        project.read("proviso.toml").contains("Left out, since no type of Proviso's fits: extra")
    );
    let held =
        project.propose("pay_out", json!({"amount": 3, "payee": {"name": "Shop", "kind": "firm"}}));
    assert_eq!((&held["outcome"], &*project.read("calls")), (&json!("held"), ""));
    project
        .cli(&["approve", held["id"].as_str().unwrap(), "--by", "boss"])
        .exits(0)
        .says("applied");
    assert_eq!(project.read("calls"), "pay 3.0\n");
}

#[test]
#[ignore = "needs the MCP SDKs: cargo xtask test --all"]
fn the_notes_example_runs_on_the_official_filesystem_server() {
    let notes = Project::example("notes");
    let path = format!(
        "{}/node_modules/.bin:{}",
        program("PROVISO_TEST_MCP").display(),
        std::env::var("PATH").unwrap()
    );
    let cli = |args: &[&str]| Ran::of(notes.command(args).env("PATH", &path)).exits(0);
    cli(&["inspect", "--locked"]);
    let run = cli(&["run", "Plan dinner", "--json"]).json();
    assert_eq!(each(&run["proposals"], "outcome"), json!(["applied", "held"]));
    let shown = cli(&["show", "last"]).says("two lemons").says("that note is private").out;
    assert!(!shown.contains("spare key"), "{shown}");
    assert_eq!(
        [notes.read("data/dinner.txt"), notes.read("data/shopping.txt")],
        ["Lemon rice.", "Rice, and two lemons.\n"]
    );

    cli(&["import", "mcp", "-m", "draft.toml", "--", "mcp-server-filesystem", "data"]);
    cli(&["check", "-m", "draft.toml"]);
    assert!(notes.read("draft.toml").contains("readOnlyHint = true"));
}
