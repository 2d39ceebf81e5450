//! The agents of one process share their connections.

use std::time::Duration;

use serde_json::json;

use super::{project, url};
use crate::support::node::until;
use crate::support::{guest, postgres};

const SCHEMA: &str = "CREATE TABLE notes (agent text);";

/// The pauses keep connections busy, so that a pool with room grows.
const MANIFEST: &str = r#"
    agent = { name = "NAME", component = "agent.wasm" }
    limits = { time = "120s", sql_time = "120s", lock_time = "120s" }
    queries.pause.one = "SELECT pg_sleep(0.02)::text AS slept"
    [actions.note]
    facts.pause.one = "SELECT pg_sleep(0.01)::text AS slept"
    effects = [{ sql = "INSERT INTO notes VALUES ('NAME')" }]"#;

const AGENTS: usize = 20;
const CLIENTS_EACH: usize = 3;
const RUNS_EACH: usize = 2;

/// The most connections that were seen at once, from before the server started.
fn connections_under_load(parameters: &str) -> usize {
    let project = project(SCHEMA, MANIFEST);
    std::fs::copy(guest("puppet"), project.path("agent.wasm")).unwrap();
    let names = Vec::from_iter((0..AGENTS).map(|number| format!("agent{number}")));
    let files = Vec::from_iter(names.iter().map(|name| format!("{name}.toml")));
    let manifest = project.read("proviso.toml");
    let manifest = manifest.replace(url(&project), &format!("{}{parameters}", url(&project)));
    let mut create = vec!["token", "create", "app", "--role", "run"];
    for (name, file) in names.iter().zip(&files) {
        project.write(file, manifest.replace("NAME", name));
        create.extend(["--agent", name]);
    }
    let token = project.cli(&create).exits(0).out.trim().to_owned();

    // This asks from another database, so it does not count itself.
    let database = url(&project).rsplit_once('/').unwrap().1;
    let count = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = '{database}' AND backend_type = 'client backend'"
    );
    let open = || postgres::run(&postgres::server(), &count).unwrap()[0].parse::<usize>().unwrap();
    until("earlier connections have gone", || (open() == 0).then_some(()));

    let script = json!([["query", "pause", "{}"], ["propose", "note", "{}"]]).to_string();
    let load = || {
        let node = project.serve(&Vec::from_iter(files.iter().map(String::as_str)));
        let client = |name: &String| {
            for _ in 0..RUNS_EACH {
                let route = format!("/v1/agents/{name}/runs");
                let run = node.post(&token, &route, json!({"input": script})).ok();
                assert!(run["output"].as_str().is_some_and(|text| text.contains("slept")), "{run}");
                assert_eq!(run["proposals"][0]["outcome"], "applied", "{run}");
            }
        };
        std::thread::scope(|scope| {
            for name in names.iter().cycle().take(AGENTS * CLIENTS_EACH) {
                scope.spawn(|| client(name));
            }
        });
        open()
    };
    let most = std::thread::scope(|scope| {
        let (load, mut most) = (scope.spawn(load), 0);
        while !load.is_finished() {
            most = most.max(open());
            std::thread::sleep(Duration::from_millis(20));
        }
        most.max(load.join().unwrap())
    });
    let notes = project.rows("SELECT count(DISTINCT agent) AS agents, count(*) FROM notes");
    assert_eq!(notes, json!([[AGENTS, AGENTS * CLIENTS_EACH * RUNS_EACH]]));
    most
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn twenty_busy_agents_use_at_most_thirty_two_connections() {
    let most = connections_under_load("");
    assert!((1..=32).contains(&most), "{most} connections");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn twenty_busy_agents_make_do_with_the_number_in_the_url() {
    let most = connections_under_load("?connections=4");
    assert!((1..=4).contains(&most), "{most} connections");
}

#[test]
#[ignore = "needs PostgreSQL: cargo xtask test --all"]
fn three_connections_are_the_fewest() {
    let project = project(SCHEMA, MANIFEST);
    project.write("note.jsonl", r#"{"action": "note", "args": {}}"#);
    let apply = |connections: &str| {
        let url = format!("{}?connections={connections}", url(&project));
        project.cli(&["apply", "note.jsonl", "--key", "k", "--database", &url])
    };
    apply("3").exits(0).says("1 applied");
    for wrong in ["2", "0", "many"] {
        apply(wrong).exits(2).says("connections");
    }
}
