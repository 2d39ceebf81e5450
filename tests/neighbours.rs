//! Agents on one database, whose actions have the same names.

use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::{poll_immediate, try_join_all};
use proviso_policy::Manifest;
use proviso_store::{Database, Location, SystemClock, Transaction, Writer};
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

/// SQLite has one writer, so the order in which jobs run is the order of its queue.
#[test]
fn sqlite_slow_jobs_of_one_agent_do_not_all_go_before_anothers() {
    let project = two_agents();
    project.apply(&[]);
    let database = Database::shared(Location::parse("sqlite:test.db", &project.path("")).unwrap());
    let [a, b] = ["proviso.toml", "b.toml"].map(|name| {
        let manifest = Manifest::parse(name, project.read(name), &|_| Err(String::new()));
        Writer::open(&database, &manifest.ok().unwrap().settings, None, Arc::new(SystemClock), drop)
            .unwrap()
    });
    let order = Arc::new(Mutex::new(String::new()));
    let all_queued = Arc::new(OnceLock::new());
    let job = |agent| {
        let (order, all_queued) = (order.clone(), all_queued.clone());
        move |_: &mut Transaction<'_>| {
            all_queued.wait();
            // Longer than a batch goes on, as a costly check is.
            std::thread::sleep(Duration::from_millis(60));
            order.lock().unwrap().push(agent);
            Ok(())
        }
    };
    let jobs = std::iter::repeat_n((&a, 'a'), 8).chain([(&b, 'b')]);
    let mut jobs = pin!(try_join_all(jobs.map(|(writer, agent)| writer.write(job(agent)))));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        assert!(poll_immediate(&mut jobs).await.is_none());
        all_queued.set(()).unwrap();
        jobs.await.unwrap();
    });
    // One of `a` may have begun before `b` came, and then it is the turn of `a` once more.
    let order = order.lock().unwrap();
    assert!(order[..3].contains('b'), "{order}");
}
