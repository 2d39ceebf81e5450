//! Run keys and `once_per`: two ways for a repeat to do nothing.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::service::{Answer, Service, wait_until};
use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{pay, refund, till};
use crate::support::{Project, Ran, each, guest, has, line};

/// It has no guard of its own against a repeat.
fn counter() -> Project {
    let manifest = r#"caller.user = "string"
limits = { time = "300s", lock_time = "300s", fuel = 1_000_000_000_000_000 }
actions.add = { args.n = "int", effects = [{ sql = "INSERT INTO counts VALUES (${args.n})" }] }"#;
    let counter = Project::new("CREATE TABLE counts (n BIGINT);", manifest).caller("user=u1");
    counter.apply(&[]);
    counter
}

fn counts(counter: &Project) -> Value {
    counter.rows("SELECT n FROM counts ORDER BY n")
}

const ADD: &str = r#"[["propose", "add", "{\"n\": 1}"]]"#;

#[test]
fn the_same_key_gives_the_first_result() {
    let (counter, puppet) = (counter(), guest("puppet"));
    let run = |key| {
        counter.cli(&["run", ADD, "--agent", &puppet, "--key", key, "--json"]).exits(0).json()
    };
    let (mut first, again) = (run("k1"), run("k1"));
    first["repeated"] = json!(true);
    assert_eq!((first, counts(&counter)), (again, json!([[1]])));
    run("k2");
    assert_eq!(counts(&counter), json!([[1], [1]]));
}

#[test]
fn a_key_is_bound_to_its_caller_and_input() {
    let (counter, puppet) = (counter(), guest("puppet"));
    counter.write("one.jsonl", line("add", json!({"n": 1})));
    counter.write("two.jsonl", line("add", json!({"n": 2})));
    counter.cli(&["apply", "one.jsonl", "--key", "k"]).exits(0);
    for misuse in [
        &["apply", "two.jsonl"][..],
        &["apply", "one.jsonl", "--caller", "user=u2"],
        &["run", ADD, "--agent", &puppet],
    ] {
        counter.cli(&[misuse, &["--key", "k"]].concat()).exits(2).says("another caller or input");
    }
    counter.cli(&["apply", "one.jsonl", "--key", "k", "--dry-run"]).exits(2);
    counter.cli(&["apply", "one.jsonl", "--key", "k"]).exits(0).says("this key has run before");
    assert_eq!(counts(&counter), json!([[1]]));
}

#[test]
fn processes_that_race_for_a_key_do_its_work_once() {
    let counter = counter();
    counter.write("all.jsonl", [1, 2, 3].map(|n| line("add", json!({"n": n}))).join("\n"));
    let apply = || counter.command(&["apply", "all.jsonl", "--key", "k", "--json"]);
    let racers = [(); 8].map(|()| apply().stdout(Stdio::piped()).spawn().unwrap());
    let runs = racers.map(|racer| Ran::from(racer.wait_with_output().unwrap()).json());
    let result = Ran::of(&mut apply()).exits(0).json();
    assert_eq!(counts(&counter), json!([[1], [2], [3]]));
    for run in runs {
        match run.get("error") {
            // It was kept off the processor for longer than its lease.
            Some(error) => has(error, "taken over"),
            None => assert_eq!(run["proposals"], result["proposals"]),
        }
    }
}

#[test]
fn a_crashed_agent_that_had_proposed_is_not_run_again() {
    let (counter, puppet) = (counter(), guest("puppet"));
    let steps = r#"[["propose", "add", "{\"n\": 1}"], ["spin"]]"#;
    let run = || counter.command(&["run", steps, "--agent", &puppet, "--key", "k", "--json"]);
    let mut crashing = run().spawn().unwrap();
    wait_until("it has proposed", || counts(&counter) == json!([[1]]));
    crashing.kill().unwrap();
    crashing.wait().unwrap();
    for _ in 0..2 {
        let again = Ran::of(&mut run()).exits(1).json();
        assert_eq!(again["status"], "interrupted");
        assert_eq!(each(&again["proposals"], "outcome"), json!(["applied"]));
    }
    assert_eq!(counts(&counter), json!([[1]]));
    counter.cli(&["verify"]).exits(0);
}

#[test]
fn an_agent_that_crashed_before_it_proposed_runs_afresh() {
    let (counter, puppet) = (counter(), guest("puppet"));
    let calls = AtomicUsize::new(0);
    let service = Service::start(move |_| {
        if calls.fetch_add(1, Ordering::SeqCst) == 0 {
            std::thread::sleep(std::time::Duration::from_secs(3600));
        }
        Some(Answer::new(200, json!(1)))
    });
    let fact = "facts.slow = { service = 'api', get = '/', returns = 'int' }, effects";
    counter.edit("proviso.toml", "effects", fact);
    counter.append(&format!("services.api = {{ url = '{}', timeout = '300s' }}", service.url()));
    let run = || counter.command(&["run", ADD, "--agent", &puppet, "--key", "k"]);
    let mut crashing = run().stdout(Stdio::null()).spawn().unwrap();
    wait_until("it fetches its fact", || !service.seen().is_empty());
    crashing.kill().unwrap();
    crashing.wait().unwrap();
    Ran::of(&mut run()).exits(0).says("1 applied");
    assert_eq!(counts(&counter), json!([[1]]));
}

#[test]
fn a_crashed_apply_resumes_at_its_next_line() {
    let arrivals = AtomicUsize::new(0);
    let stripe = Stripe::with(move || match arrivals.fetch_add(1, Ordering::SeqCst) {
        1 => Fate::Delayed(std::time::Duration::from_secs(3600)),
        _ => Fate::Served,
    });
    let till = till(&stripe);
    till.write(
        "all.jsonl",
        [1, 2, 3].map(|order| pay("payout", order, &order.to_string())).join("\n"),
    );
    let apply = || till.command(&["apply", "all.jsonl", "--key", "k", "--json"]);
    let mut crashing = apply().spawn().unwrap();
    wait_until("the second request arrives", || stripe.service.seen().len() == 2);
    crashing.kill().unwrap();
    crashing.wait().unwrap();

    let resumed = Ran::of(&mut apply()).exits(0).json();
    assert_eq!(each(&resumed["proposals"], "outcome"), json!(["applied", "pending", "applied"]));
    assert_eq!((stripe.cents(), stripe.service.seen().len()), (vec![100, 300], 3));
    till.cli(&["verify"]).exits(0);
}

#[test]
fn once_per_holds_across_runs_callers_and_agents() {
    let stripe = Stripe::new(&[]);
    let till = till(&stripe);
    assert_eq!(refund(&till, 1, "501")["stage"], "check", "which does not take the key");
    let first = refund(&till, 1, "10");
    assert_eq!(refund(&till, 1, "501")["stage"], "check", "the checks come first");
    let again = refund(&till, 1, "20");
    assert_eq!([&again["outcome"], &again["result"]], ["duplicate", "re_1"]);
    assert_eq!(again["first"], json!({"id": first["id"], "outcome": "applied"}));

    till.edit("proviso.toml", "caller.user", "agent.name = 'other'\ncaller.user");
    let strangers = refund(&till.caller("user=u2"), 1, "20");
    assert_eq!(
        (&strangers["first"], strangers.get("result")),
        (&json!({"outcome": "applied"}), None)
    );
    assert_eq!(stripe.cents(), [1000]);
}

#[test]
fn once_per_compares_by_value_and_blocks_on_null() {
    let manifest =
        "actions.a = { args.n = { type = 'decimal', optional = true }, once_per = 'args.n' }";
    let project = Project::new("CREATE TABLE unused (n BIGINT);", manifest);
    let lines = [json!("1.5"), json!("1.50"), json!(null)].map(|n| line("a", json!({"n": n})));
    let proposals = json!(project.apply(&lines.each_ref().map(String::as_str)));
    assert_eq!(each(&proposals, "outcome"), json!(["applied", "duplicate", "rejected"]));
}

/// The lease is set back, as if its renewal had waited behind a long statement.
#[test]
fn a_retry_does_not_end_a_live_run_whose_renewal_is_late() {
    let door = std::sync::Arc::new(std::sync::RwLock::new(()));
    let shut = door.write().unwrap();
    let service = Service::start({
        let door = door.clone();
        move |_| door.read().ok().map(|_| Answer::new(200, json!({"n": 1})))
    });
    let (counter, puppet) = (counter(), guest("puppet"));
    counter.append(&format!(
        "services.api = {{ url = '{}', timeout = '300s' }}
        actions.wait.facts.it = {{ service = 'api', get = '/', returns.fields.n = 'int' }}",
        service.url()
    ));
    let steps = json!([["propose", "add", r#"{"n": 1}"#], ["propose", "wait", "{}"]]).to_string();
    let start = || {
        let mut run = counter.command(&["run", &steps, "--agent", &puppet, "--key", "k", "--json"]);
        run.stdout(Stdio::piped()).spawn().unwrap()
    };
    let first = start();
    wait_until("it waits for its fact", || service.seen().len() == 1);
    let retry = start();
    for late in 1..=3 {
        counter.execute(&format!("UPDATE proviso_keys SET lease = {late} WHERE lease <> 0"));
        wait_until("it is renewed or taken", || {
            counter.rows("SELECT lease FROM proviso_keys") != json!([[late]])
        });
    }
    drop(shut);
    let runs = [first, retry].map(|run| Ran::from(run.wait_with_output().unwrap()).json());
    assert_eq!(each(&json!(runs), "status"), json!(["ok", "ok"]));
    assert_eq!((&runs[1]["repeated"], counts(&counter)), (&json!(true), json!([[1]])));
}
