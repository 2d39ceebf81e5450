//! Agents on one database, whose actions have the same names.

use serde_json::json;

use crate::support::{Project, each, line};

/// proviso.toml is the agent `a`, and b.toml is `b`.
fn two_agents() -> Project {
    let manifest = r#"agent.name = "a"
        [actions.issue]
        args.id = "int"
        once_per = "args.id"
        hold_if = "args.id == 7"
        result = "'a secret code'""#;
    let project = Project::new("CREATE TABLE unused (n BIGINT);", manifest);
    project.write("b.toml", project.read("proviso.toml").replace(r#""a""#, r#""b""#));
    project
}

#[test]
fn a_shared_key_tells_another_agent_only_the_outcome() {
    let (project, issue) = (two_agents(), line("issue", json!({"id": 1})));
    project.apply(&[&issue]);
    assert_eq!(project.apply(&[&issue])[0]["result"], "a secret code");
    let others = project.apply_with(&[&issue], &["-m", "b.toml"]).remove(0);
    assert_eq!((&others["first"], others.get("result")), (&json!({"outcome": "applied"}), None));
}

#[test]
fn a_time_in_the_future_ends_only_the_agents_own_holds() {
    let project = two_agents();
    let held = project.propose("issue", json!({"id": 7}));
    let holds = || each(&project.cli(&["holds", "--json"]).json()["holds"], "id");
    project.apply_with(&[], &["-m", "b.toml", "--now", "2099-01-01T00:00:00Z"]);
    assert_eq!(holds(), json!([held["id"]]));
    project.apply_with(&[], &["--now", "2099-01-01T00:00:00Z"]);
    assert_eq!(holds(), json!([]));
}

#[cfg(all(feature = "server", unix))]
#[test]
fn a_token_gets_the_metrics_and_the_cursors_of_its_own_agent_only() {
    let project = two_agents();
    let create = ["token", "create", "one", "--role", "audit", "--agent", "a"];
    let token = project.cli(&create).exits(0).out;
    let runs = ["proviso.toml", "b.toml", "proviso.toml", "b.toml"].map(|manifest| {
        project.apply_with(&[&line("issue", json!({"id": 1}))], &["-m", manifest]).remove(0)
    });
    let node = project.serve(&["proviso.toml", "b.toml"]);
    let other = project.cli(&["token", "create", "two", "--role", "audit", "-m", "b.toml"]).out;
    assert!(node.get(other.trim(), "/metrics").is(200).text.contains(r#"agent="b""#));
    let metrics = node.get(token.trim(), "/metrics").is(200).text;
    assert!(metrics.contains(r#"agent="a""#) && !metrics.contains(r#"agent="b""#), "{metrics}");
    let page = node.get(token.trim(), "/v1/agents/a/runs?limit=1").ok();
    assert_eq!(format!("{}.1", page["next"].as_str().unwrap()), runs[2]["id"]);
}
