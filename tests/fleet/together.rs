//! Three nodes and twenty agents under load, while an operator does everything.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::builds::{build, upload};
use super::{asking, shop, text};
use crate::support::node::{Node, until};

const AGENTS: usize = 20;
const PERSON: &str = "to-be-forgotten";

/// Clients that repeat each request under its key, on the next node, until one answers.
struct Load<'a> {
    nodes: &'a [Node],
    token: &'a str,
    next: AtomicUsize,
    has_stopped: AtomicBool,
    /// By order, which each is proposed for once.
    answers: Mutex<BTreeMap<usize, Value>>,
}

impl Load<'_> {
    fn client(&self) {
        while !self.has_stopped.load(SeqCst) {
            let order = self.next.fetch_add(1, SeqCst);
            let user = if order <= AGENTS {
                PERSON.to_owned()
            } else {
                format!("u{}", order / AGENTS % 2)
            };
            let (body, mut node) = (asking(&user, order, 80), order);
            let answer = until("a node answers", || {
                node += 1;
                let call = self.nodes[node % 3]
                    .call("POST", &format!("/v1/agents/a{}/runs", order % AGENTS));
                let reply = call
                    .bearer(self.token)
                    .header("idempotency-key", &order.to_string())
                    .json(&body)
                    .try_send()
                    .ok()?;
                let answer: Value = serde_json::from_str(&reply.text).ok()?;
                (reply.status == 200 || answer["kind"] == "paused").then_some(answer)
            });
            self.answers.lock().unwrap().insert(order, answer);
        }
    }

    /// Waits until each agent has had a request that was made after this call. Gives the first of those orders.
    fn round(&self) -> usize {
        let first = self.next.load(SeqCst);
        until("a round is answered", || {
            let answers = self.answers.lock().unwrap();
            (1..first + AGENTS).all(|order| answers.contains_key(&order)).then_some(first)
        })
    }

    fn answer(&self, round: usize, agent: usize) -> Value {
        self.answers.lock().unwrap()[&(round..).find(|order| order % AGENTS == agent).unwrap()]
            .clone()
    }
}

/// Ends the load even if an assertion fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn the_books_balance_after_an_upload_a_pause_a_policy_change_an_erasure_and_a_kill() {
    let shop = shop();
    shop.edit("proviso.toml", "[agent]", "limits = { lock_time = '120s', sql_time = '120s', concurrency = 8 }\n[agent]\ndeploy = true");
    let names = Vec::from_iter((0..AGENTS).map(|number| format!("a{number}")));
    let token = shop.json(&[
        "token",
        "create",
        "ops",
        "--role",
        "run,operate,deploy",
        "--agent",
        &names.join(","),
    ])["token"]
        .take();
    names.iter().for_each(|name| shop.add_project(name, |manifest| manifest));
    shop.cli(&["inspect", "--lock", "-m", "agents/a1"]).exits(0);
    let (nodes, token) = ([(); 3].map(|()| shop.serve(&["agents"])), text(&token));
    let load = Load {
        nodes: &nodes,
        token,
        next: 1.into(),
        has_stopped: false.into(),
        answers: Mutex::default(),
    };

    let anchor = std::thread::scope(|scope| {
        let _stop = Stop(&load.has_stopped);
        (0..4).for_each(|_| drop(scope.spawn(|| load.client())));
        load.round();
        let anchor = shop.json(&["verify"])["anchor"].take();

        let component = upload(&nodes[0], token, "a1", build(1)).ok()["component"].take();
        nodes[1].post(token, "/v1/agents/a2/pause", "{}").ok();
        let round = load.round();
        assert_eq!(
            shop.json(&["show", text(&load.answer(round, 1)["run"])])["entries"][0]["body"]["agent"]
                ["component"],
            component
        );
        assert_eq!(load.answer(round, 2)["kind"], "paused");
        nodes[2].post(token, "/v1/agents/a2/resume", "{}").ok();

        shop.add_project("a3", |manifest| manifest.replace("cap = 150", "cap = 50"));
        nodes.iter().for_each(|node| drop(node.logs("reloaded")));
        assert_eq!(load.answer(load.round(), 3)["proposals"][0]["reason"], "too much");

        assert_eq!(
            shop.json(&["erase", "--caller", &format!("user={PERSON}"), "--by", "privacy"])["runs"],
            AGENTS
        );
        nodes[0].signal(Signal::KILL);
        (0..4).for_each(|_| _ = load.round());
        anchor
    });

    let answers = load.answers.into_inner().unwrap();
    let proposals = answers
        .values()
        .map(|answer| answer.get("run").filter(|run| run.is_object()).unwrap_or(answer))
        .map(|run| &run["proposals"][0]);
    let applied = Vec::from_iter(
        proposals
            .clone()
            .filter(|proposal| proposal["outcome"] == "applied")
            .map(|proposal| json!([proposal["id"]])),
    );
    assert_eq!(
        shop.rows("SELECT proposal FROM refunds ORDER BY order_id"),
        json!(applied),
        "what was paid is what was acknowledged"
    );
    assert!(proposals.clone().any(|proposal| proposal["stage"] == "budget"));
    let by_budget = format!(
        "SELECT count(*) AS n FROM refunds WHERE order_id > {AGENTS} GROUP BY order_id % {}",
        2 * AGENTS
    );
    assert_eq!(
        shop.rows(&format!("SELECT max(n) FROM ({by_budget}) AS budgets")),
        json!([[3]]),
        "three of 80 fit into 300"
    );
    for table in ["proviso_spending", "proviso_once"] {
        assert_eq!(
            shop.rows(&format!("SELECT count(*) FROM {table}")),
            json!([[applied.len()]]),
            "{table}"
        );
    }
    assert_eq!(shop.json(&["verify", "--anchor", text(&anchor)])["removed"], AGENTS);
    assert!(!shop.ledger("SELECT body, data FROM entries").to_string().contains(PERSON));
    assert_eq!(shop.operations(), ["ops deploy", "ops pause", "ops resume", "privacy erase"]);
}
