//! HTTP facts and effects, and the outbox.

mod chains;
mod credentials;
mod deploys;
mod failures;
mod mcp;
mod reads;
mod requests;

use std::process::Stdio;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use serde_json::{Value, json};

use crate::support::service::{Answer, Service, wait_until};
use crate::support::stripe::{Fate, Stripe};
use crate::support::till::{deliver, id, outbox, pay, refund, statuses, till};
use crate::support::{Project, Ran, each, has, line};

const SCHEMA: &str = "CREATE TABLE notes (text TEXT NOT NULL);";

/// `action` is the body of `[actions.a]`.
fn project(service: &Service, action: &str) -> Project {
    let url = service.url();
    let service = format!("[services.api]\nurl = '{url}'\ntimeout = '300s'");
    Project::new(SCHEMA, &format!("{service}\n[actions.a]\n{action}"))
}

const POST: &str = "[[actions.a.effects]]\nservice = 'api'\nmethod = 'POST'\npath = '/things'\n";

fn status(status: u16) -> Option<Answer> {
    Some(Answer::new(status, json!({})))
}

fn resolve(project: &Project, proposal: &Value, flags: &[&str]) -> Ran {
    project.cli(&[&["outbox", "resolve", id(proposal), "--by", "ops", "--json"], flags].concat())
}

#[test]
fn a_request_is_recorded_before_it_leaves_and_settled_after() {
    let (arrive, arrived) = channel();
    let (release, released) = channel();
    let released = Mutex::new(released);
    let stripe = Stripe::with(move || {
        arrive.send(()).unwrap();
        released.lock().unwrap().recv().unwrap()
    });
    let till = till(&stripe);
    till.write("one.jsonl", pay("refund", 1, "19.99"));
    let mut apply = till.command(&["apply", "one.jsonl", "--json"]);
    let sender = apply.stdout(Stdio::piped()).spawn().unwrap();

    arrived.recv_timeout(std::time::Duration::from_secs(300)).unwrap();
    let sending = &outbox(&till)[0];
    assert_eq!((&sending["state"], statuses(&till)), (&json!("sending"), json!([["sending"]])));
    resolve(&till, sending, &["--failed"]).exits(2).says("its request is on its way");
    release.send(Fate::Served).unwrap();

    let run = Ran::from(sender.wait_with_output().unwrap()).exits(0).json();
    assert_eq!(each(&run["proposals"], "result"), json!(["re_1"]));
    assert_eq!(till.rows("SELECT status, stripe_id FROM refunds"), json!([["paid", "re_1"]]));
    assert_eq!((stripe.cents(), outbox(&till)), (vec![1999], json!([])));
    let entries = till.cli(&["show", "last", "--json"]).json()["entries"].take();
    assert_eq!(
        each(&entries, "kind"),
        json!(["start", "proposal", "effect", "effect", "effect", "proposal", "told", "end"])
    );
    till.cli(&["show", "last"]).says("send     stripe POST /v1/refunds").says("→ applied: re_1");
}

#[test]
fn under_a_key_an_unknown_outcome_is_asked_for_again_and_paid_once() {
    for fate in [Fate::Unheard, Fate::Unanswered, Fate::TurnedAway(429), Fate::TurnedAway(503)] {
        let stripe = Stripe::new(&[fate]);
        let proposal = refund(&till(&stripe), 1, "10");
        assert_eq!((&proposal["outcome"], stripe.cents()), (&json!("applied"), vec![1000]));
        let seen = stripe.service.seen();
        let keys = Vec::from_iter(seen.iter().map(|seen| &*seen.headers["idempotency-key"]));
        assert_eq!(keys, [&*format!("{}.1", id(&proposal)); 2], "{fate:?}");
    }
}

#[test]
fn with_no_key_an_unknown_outcome_is_never_sent_again() {
    for fate in [Fate::Unanswered, Fate::TurnedAway(503), Fate::Broken { paid: true }] {
        let stripe = Stripe::new(&[fate]);
        let till = till(&stripe);
        let proposals = json!(till.apply(&[&*pay("payout", 1, "10"); 2]));
        assert_eq!(each(&proposals, "outcome"), json!(["pending", "duplicate"]));
        has(&proposals[0]["reason"], "in-doubt");
        assert_eq!(deliver(&till), json!([]));
        assert_eq!(each(&outbox(&till), "state"), json!(["in-doubt"]));
        assert_eq!(stripe.service.seen().len(), 1, "{fate:?}");
    }
}

#[test]
fn each_status_means_what_the_manual_says() {
    // `applied` shows that it was tried again, since the second answer is a 200.
    for (code, with_key, with_none) in [
        (302, "pending", "pending"),
        (400, "failed", "failed"),
        (408, "applied", "failed"),
        (409, "applied", "failed"),
        (429, "applied", "applied"),
        (500, "applied", "pending"),
    ] {
        for (key, outcome) in [("idempotency_header = 'Key'", with_key), ("", with_none)] {
            let service = Service::answering([status(code), status(200)]);
            let proposal = project(&service, &format!("{POST}{key}")).propose("a", json!({}));
            assert_eq!(proposal["outcome"], outcome, "{code} {key}");
        }
    }
    let service = Service::answering([status(500), status(500), status(404)]);
    for (test, outcome) in [
        ("retry_if = 'true'", "pending"),
        ("success_if = 'response.status > 0'", "pending"),
        ("success_if = 'response.status == 404'", "applied"),
    ] {
        let proposal = project(&service, &format!("{POST}{test}")).propose("a", json!({}));
        assert_eq!(proposal["outcome"], outcome, "{test}");
    }
}

#[test]
fn a_time_out_is_no_failure() {
    let (_keep, never) = channel::<()>();
    let never = Mutex::new(never);
    let service = Service::start(move |_| never.lock().unwrap().recv().ok().and(None));
    let project = project(&service, POST);
    project.edit("proviso.toml", "300s", "2s");
    has(
        &project.propose("a", json!({}))["reason"],
        "in-doubt: service `api` did not answer within",
    );
}

#[test]
fn a_refusal_after_a_lost_answer_is_no_failure() {
    let stripe = Stripe::new(&[Fate::Unanswered, Fate::TurnedAway(401)]);
    let till = till(&stripe);
    has(&refund(&till, 1, "10")["reason"], "an earlier try may have succeeded");
    assert_eq!((statuses(&till), stripe.cents()), (json!([["sending"]]), vec![1000]));
}

#[test]
fn a_definite_failure_frees_the_budget_and_the_business_key() {
    for fate in [Fate::TurnedAway(402), Fate::Status("failed")] {
        let stripe = Stripe::new(&[fate]);
        let till = till(&stripe);
        till.edit("proviso.toml", "max = 300", "max = 70");
        let proposals = json!(till.apply(&[&*pay("refund", 1, "70"); 2]));
        assert_eq!(each(&proposals, "outcome"), json!(["failed", "applied"]), "{fate:?}");
        assert_eq!((statuses(&till), stripe.cents()), (json!([["failed"], ["paid"]]), vec![7000]));
    }
}

#[test]
fn what_is_in_doubt_keeps_its_budget_until_a_person_resolves_it() {
    let stripe = Stripe::new(&[Fate::Broken { paid: true }, Fate::Broken { paid: false }]);
    let till = till(&stripe);
    till.edit("proviso.toml", "max = 300", "max = 100");
    let [paid, unpaid] = [1, 2].map(|order| refund(&till, order, "50"));
    let next_year = till.apply_with(&[&pay("refund", 3, "1")], &["--now", "2999-01-01T00:00:00Z"]);
    assert_eq!(next_year[0]["stage"], "budget");
    till.cli(&["outbox"]).says("in-doubt").says(&format!("idempotency key {}.1", id(&paid)));

    resolve(&till, &paid, &["--applied", "--response", "{\"id\": 1}"])
        .exits(2)
        .says("should be string");
    let found = resolve(&till, &paid, &["--applied", "--response", r#"{"id": "re_1"}"#]);
    assert_eq!(found.exits(0).json()["result"], "re_1");
    assert_eq!(resolve(&till, &unpaid, &["--failed"]).exits(0).json()["outcome"], "failed");
    resolve(&till, &unpaid, &["--applied"]).exits(2).says("is not in this agent's outbox");
    let run = id(&unpaid).split('.').next().unwrap();
    till.cli(&["show", run]).says("resolved as failed by ops");

    assert_eq!(refund(&till, 2, "50.01")["stage"], "budget");
    assert_eq!(refund(&till, 2, "50")["outcome"], "applied");
    assert_eq!(stripe.cents(), [5000, 5000]);
    till.cli(&["verify"]).exits(0);
}

#[test]
fn nothing_is_sent_after_retry_for_when_the_key_may_be_forgotten() {
    let stripe = Stripe::with(|| Fate::Unanswered);
    let till = till(&stripe);
    till.append("retry_for = '3s'");
    assert_eq!(refund(&till, 1, "10")["outcome"], "pending");
    std::thread::sleep(std::time::Duration::from_secs(3));
    stripe.forget_keys();
    deliver(&till);
    has(&outbox(&till)[0]["reason"], "`retry_for` has run out");
    assert_eq!((&outbox(&till)[0]["state"], stripe.cents()), (&json!("in-doubt"), vec![1000]));
}

#[test]
fn a_service_that_asks_for_a_wait_gets_it() {
    let busy = Answer::new(429, json!({})).header("Retry-After", "1800");
    let service = Service::answering([Some(busy)]);
    let project = project(&service, POST);
    has(&project.propose("a", json!({}))["reason"], "it will be tried again");
    assert_eq!(deliver(&project), json!([]));
    assert_eq!((&outbox(&project)[0]["state"], service.seen().len()), (&json!("queued"), 1));
}

#[test]
fn what_never_left_is_delivered_later_even_with_no_key() {
    let service = Service::answering([status(201)]);
    let project = project(&service, POST);
    // Nothing can listen on port 0.
    project.edit("proviso.toml", &service.url(), "http://127.0.0.1:0");
    has(&project.propose("a", json!({}))["reason"], "cannot be reached");
    project.edit("proviso.toml", "http://127.0.0.1:0", &service.url());
    assert_eq!(each(&deliver(&project), "outcome"), json!(["applied"]));
    assert_eq!(service.lines(), ["POST /things"]);
}

#[test]
fn requests_go_in_order_and_a_failure_stops_the_rest() {
    let service = Service::answering([status(200), status(422)]);
    let settle = r#"each = "args.names"
on_success = "INSERT INTO notes VALUES (${'made ' + item})"
on_failure = "INSERT INTO notes VALUES (${'not ' + item})""#;
    let effect = POST.replace("/things", "/${item}");
    let project =
        project(&service, &format!("args.names.of = 'string'\nonce_per = '1'\n{effect}{settle}"));
    let proposals = project.apply(&[&*line("a", json!({"names": ["a", "b", "c"]})); 2]);
    has(&proposals[0]["reason"], "after 1 of its 3 requests had succeeded");
    assert_eq!(each(&json!(proposals), "outcome"), json!(["failed", "duplicate"]));
    assert_eq!(service.lines(), ["POST /a", "POST /b"]);
    let notes = project.rows("SELECT text FROM notes ORDER BY text");
    assert_eq!(notes, json!([["made a"], ["not b"], ["not c"]]));
}

#[test]
fn nothing_is_sent_if_a_statement_fails() {
    let service = Service::answering([]);
    let sql = "[[actions.a.effects]]\nsql = 'DELETE FROM notes'\nrows = 1\n";
    let project = project(&service, &format!("{sql}{POST}"));
    assert_eq!(project.propose("a", json!({}))["outcome"], "failed");
    assert_eq!((outbox(&project), service.seen().len()), (json!([]), 0));
}

#[test]
fn a_success_that_cannot_be_recorded_is_in_doubt_and_cannot_be_called_a_failure() {
    let service = Service::answering([Some(Answer::new(200, json!({"id": "t1"})))]);
    let settle = "returns.fields.id = 'string'
on_success = { sql = 'INSERT INTO notes VALUES (${response.body.id})', rows = 2 }";
    let project = project(&service, &format!("{POST}{settle}"));
    let proposal = project.propose("a", json!({}));
    has(&proposal["reason"], "could not be recorded");
    resolve(&project, &proposal, &["--failed"]).exits(2).says("the service confirmed it");
    project.edit("proviso.toml", "rows = 2", "rows = 1");
    resolve(&project, &proposal, &["--applied"]).exits(0);
    assert_eq!(project.rows("SELECT text FROM notes"), json!([["t1"]]));
}

#[test]
fn a_request_is_settled_by_its_own_effect_after_the_manifest_changes() {
    let service = Service::answering([]);
    let effect = |name: &str| {
        let settle = format!("on_success = \"INSERT INTO notes VALUES ('{name}')\"\n");
        POST.replace("things", name) + &settle
    };
    let project = project(&service, &effect("old"));
    let proposal = project.propose("a", json!({}));
    project.edit("proviso.toml", &effect("old"), &effect("new"));
    resolve(&project, &proposal, &["--applied"]).exits(2).says("no longer has the effect");
    project.append(&effect("old"));
    resolve(&project, &proposal, &["--applied"]).exits(0);
    assert_eq!(project.rows("SELECT text FROM notes"), json!([["old"]]));
}

#[cfg(unix)]
#[test]
fn a_late_answer_is_not_taken_for_the_next_requests() {
    use rustix::process::{Pid, Signal, kill_process};

    let (release, released) = channel::<()>();
    let released = Mutex::new(released);
    let service = Service::start(move |_| released.lock().unwrap().recv().err().and(status(200)));
    let second = POST.replace("'api'", "'later'");
    let later = "[services.later]\nurl = { env = 'LATER_URL' }";
    let project = project(&service, &format!("{POST}{second}{later}"));
    project.edit("proviso.toml", "300s", "2s");
    project.write("one.jsonl", line("a", json!({})));
    let mut apply = project.command(&["apply", "one.jsonl"]);
    let sender = apply.env("LATER_URL", service.url()).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the first request arrives", || !service.seen().is_empty());
    kill_process(Pid::from_child(&sender), Signal::STOP).unwrap();

    // These cannot call the second service, so its request stays queued.
    deliver(&project);
    let resolved = resolve(&project, &outbox(&project)[0], &["--applied"]);
    drop(release);
    kill_process(Pid::from_child(&sender), Signal::CONT).unwrap();
    resolved.exits(0);
    Ran::from(sender.wait_with_output().unwrap()).exits(0);
    assert!(service.seen().len() == 2 || outbox(&project)[0]["state"] == "queued");
}

const FACT: &str = r#"args.id = "string"
facts.account = { service = "api", get = "/accounts/${args.id}", returns.fields.balance = "decimal" }
checks = [
    { id = "CHK_EXISTS", require = "account != null" },
    { id = "CHK_FUNDS", require = "account.balance >= 0.3" },
]
effects = [{ sql = "INSERT INTO notes VALUES (${string(account.balance)})" }]
"#;

#[test]
fn a_fact_from_a_service_decides_and_whatever_goes_wrong_with_it_blocks() {
    let balance = |balance: Value| Some(Answer::new(200, json!({"balance": balance, "more": 1})));
    let answers = [balance(json!(0.3)), balance(json!("0.29")), status(404)];
    let faults = [status(500), status(302), balance(json!(true)), None];
    let service = Service::answering(answers.into_iter().chain(faults));
    let project = project(&service, FACT);
    let proposals = project.apply(&[&*line("a", json!({"id": "7"})); 7]);
    assert_eq!(proposals[0]["outcome"], "applied");
    let reasons = [
        "CHK_FUNDS",
        "CHK_EXISTS",
        "answered 500",
        "answered 302",
        "should be decimal",
        "did not answer",
    ];
    for (proposal, reason) in proposals[1..].iter().zip(reasons) {
        assert_eq!(proposal["stage"], "check");
        has(&proposal["reason"], reason);
    }
    // A read whose connection breaks is made once more.
    assert_eq!(service.lines(), ["GET /accounts/7"; 8]);
    assert_eq!(project.rows("SELECT text FROM notes"), json!([["0.3"]]));
}

#[test]
fn an_approval_fetches_its_facts_again_and_waits_out_a_service_that_is_down() {
    let balance = |balance: i64| Some(Answer::new(200, json!({"balance": balance})));
    let service = Service::answering([balance(5), status(503), balance(0)]);
    let project = project(&service, &format!("{FACT}hold_if = 'true'"));
    let held = project.propose("a", json!({"id": "7"}));
    let approve = || project.cli(&["approve", id(&held), "--by", "boss"]);
    approve().exits(2).says("is still held: service `api` answered 503");
    approve().exits(0).says("FAIL CHK_FUNDS");
    assert_eq!(project.rows("SELECT text FROM notes"), json!([]));
}
