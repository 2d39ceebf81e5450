//! Agents on one database, whose actions have the same names.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use proviso_policy::{Manifest, Rows};
use proviso_store::{Database, Job, Location, Rest, Result, SystemClock, Transaction, Writer};
use serde_json::json;
use tokio::task::JoinSet;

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

/// It uses up the time of a whole batch, as a costly check does, and counts that it has.
struct Slow(Arc<AtomicUsize>);

impl Job for Slow {
    type Output = ();

    fn begin<'a>(&'a self, _: &mut Transaction<'_>, _: &Rows) -> Result<Rest<'a, ()>> {
        std::thread::sleep(Duration::from_millis(260));
        self.0.fetch_add(1, Ordering::SeqCst);
        Ok(Box::new(|_| Ok(())))
    }
}

#[test]
fn slow_jobs_of_one_agent_do_not_all_go_before_anothers() {
    let project = two_agents();
    project.apply(&[]);
    let url = project.postgres.as_ref().map_or("sqlite:test.db", |database| &database.url);
    let database = Database::shared(Location::parse(url, &project.path("")).unwrap());
    let [a, b] = ["proviso.toml", "b.toml"].map(|name| {
        let manifest = Manifest::parse(name, project.read(name), &|_| Err(String::new()));
        Writer::open(&database, &manifest.ok().unwrap().settings, None, Arc::new(SystemClock), drop)
            .unwrap()
    });
    let slow_jobs = Arc::new(AtomicUsize::new(0));
    let before_b = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut jobs = JoinSet::new();
        for _ in 0..16 {
            let (a, slow_jobs) = (a.clone(), slow_jobs.clone());
            jobs.spawn(async move { a.run(Slow(slow_jobs)).await });
        }
        jobs.join_next().await;
        let (so_far, slow_jobs) = (slow_jobs.load(Ordering::SeqCst), slow_jobs.clone());
        assert!(so_far < 8, "one batch took {so_far} of them");
        b.write(move |_| Ok(slow_jobs.load(Ordering::SeqCst) - so_far)).await.unwrap()
    });
    assert!(before_b <= 4, "{before_b} went first");
}
