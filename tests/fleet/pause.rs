//! Stopping an agent, and one of its actions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::{add_mail, asking, shop, text};
use crate::support::node::until;
use crate::support::service::{Answer, Service};
use crate::support::{Project, has};

/// A shop with one request queued, and the service that will take it from now on.
fn with_a_queued_request() -> (Project, Service) {
    let (shop, is_up) = (shop(), Arc::new(AtomicBool::new(false)));
    let seen = is_up.clone();
    let service = Service::start(move |_| {
        Some(Answer::new(if seen.load(SeqCst) { 200 } else { 429 }, json!({})))
    });
    add_mail(&shop, &service.url());
    assert_eq!(shop.propose("mail", json!({}))["outcome"], "pending");
    is_up.store(true, SeqCst);
    (shop, service)
}

#[test]
fn a_paused_agent_runs_nothing_and_approves_nothing_on_any_node() {
    let shop = shop();
    let (held, other) = (shop.refund("u1", 1, 120), shop.refund("u1", 2, 120));
    let (app, staff) = (shop.token("app", "run"), shop.token("on-call", "approve,operate"));
    let nodes = [shop.serve(&[]), shop.serve(&[])];
    let at = |path: &str| format!("/v1/agents/shop/{path}");
    let start = |node: usize| {
        nodes[node]
            .call("POST", &at("runs"))
            .bearer(&app)
            .header("idempotency-key", "k")
            .json(asking("u1", 3, 10))
            .send()
    };

    assert_eq!(
        nodes[0].post(&staff, &at("pause"), json!({"note": "odd refunds"})).ok()["paused"]["by"],
        "on-call"
    );
    assert_eq!(start(1).problem(503, "`shop` is paused")["kind"], "paused");
    nodes[1]
        .post(&staff, &at(&format!("holds/{}/approve", text(&held["id"]))), "{}")
        .problem(503, "paused");
    nodes[1].post(&staff, &at(&format!("holds/{}/deny", text(&other["id"]))), "{}").ok();
    assert_eq!(nodes[1].get(&app, "/v1/agents").ok()["items"][0]["state"], "paused");
    assert_eq!(shop.cli(&["run", "[]", "--json"]).exits(2).json()["error"]["kind"], "paused");
    shop.cli(&["run", "[]", "--dry-run"]).exits(0);
    assert_eq!(shop.rows("SELECT count(*) FROM refunds"), json!([[0]]));

    // A mistake in the rules must not stand in the way.
    shop.edit("proviso.toml", "consts.cap &&", "consts.nothing &&");
    for _ in 0..2 {
        shop.cli(&["resume", "--by", "manager"]).exits(0).says("`shop` is running");
    }
    assert_eq!(start(1).ok()["proposals"][0]["outcome"], "applied");
    assert_eq!(shop.operations(), ["on-call pause", "manager resume"]);
    shop.cli(&["log"]).says("on-call paused the agent: odd refunds");
    shop.cli(&["verify"]).exits(0);
}

#[test]
fn a_run_in_hand_is_stopped_at_its_next_proposal() {
    let (shop, (release, released)) = (shop(), std::sync::mpsc::channel::<()>());
    let released = std::sync::Mutex::new(released);
    let service = Service::start(move |_| {
        released.lock().unwrap().recv().ok().map(|()| Answer::new(200, json!({})))
    });
    add_mail(&shop, &service.url());
    let steps =
        json!([["propose", "mail", "{}"], ["propose", "refund", r#"{"order": 1, "amount": 10}"#]]);
    let run = std::thread::scope(|scope| {
        let run = scope.spawn(|| shop.puppet(steps).exits(1).json());
        until("the run is waiting", || service.seen().pop());
        shop.cli(&["pause"]).exits(0);
        release.send(()).unwrap();
        run.join().unwrap()
    });
    assert_eq!(
        run["proposals"][0]["outcome"], "applied",
        "an answer that is on its way is still recorded"
    );
    has(&run["proposals"][1]["reason"], "nothing was done: the agent `shop` is paused");
    assert_eq!(shop.rows("SELECT count(*) FROM refunds"), json!([[0]]));
}

#[test]
fn a_queued_request_waits_for_the_resume() {
    let (shop, service) = with_a_queued_request();
    let tries = service.seen().len();
    shop.cli(&["pause"]).exits(0);
    shop.cli(&["outbox", "deliver"]).exits(2).says("is paused");
    assert_eq!(service.seen().len(), tries);
    shop.cli(&["resume"]).exits(0);
    assert_eq!(shop.json(&["outbox", "deliver"])["proposals"][0]["outcome"], "applied");
}

#[test]
fn an_action_that_is_taken_off_the_menu_sends_nothing_more() {
    let (shop, service) = with_a_queued_request();
    let tries = service.seen().len();
    shop.edit("proviso.toml", "[agent]", "[agent]\nactions = ['refund']");
    has(&shop.json(&["outbox", "deliver"])["outbox"][0]["reason"], "not on the menu");
    assert_eq!(service.seen().len(), tries);
    shop.edit("proviso.toml", "['refund']", "['refund', 'mail']");
    assert_eq!(shop.json(&["outbox", "deliver"])["proposals"][0]["outcome"], "applied");
}

#[test]
fn the_last_run_is_not_an_operators_and_a_new_name_is_warned_of() {
    let shop = shop();
    let paid = shop.refund("u1", 1, 10);
    shop.json(&["pause"]);
    assert_eq!(shop.json(&["show", "last"])["proposals"][0]["id"], paid["id"]);
    assert_eq!(shop.json(&["check"])["warnings"], json!([]));
    shop.edit("proviso.toml", "\"shop\"", "\"store\"");
    shop.cli(&["check"]).exits(0).says("`store` has no runs in this database, and `shop` has");
}
