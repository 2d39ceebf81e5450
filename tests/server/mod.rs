//! `proviso serve`, as its clients and its operator meet it.

mod access;
mod api;
mod console;
mod operating;
mod outside;

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::support::node::{Node, RUNTIME, Reply, until};
use crate::support::{Project, guest};

const SCHEMA: &str =
    "CREATE TABLE payments (id INTEGER PRIMARY KEY, customer TEXT, amount TEXT, memo TEXT);";

const MANIFEST: &str = r#"
[agent]
name = "desk"
component = "agent.wasm"

[caller]
customer = "string"

[limits]
concurrency = 8

[services.post]
url = "SERVICE"
timeout = "100s"

[actions.pay]
args.amount = { type = "decimal", scale = 2 }
args.memo = { type = "string", optional = true }
hold_if = "args.amount > 50 && args.amount <= 100"
hold_for = "1h"
checks = [{ id = "CHK_NOT_13", require = "args.amount != 13", reason = "unlucky" }]
effects = [{ sql = "INSERT INTO payments (customer, amount, memo) VALUES (${caller.customer}, ${args.amount}, ${args.memo})" }]

[actions.notify]
effects = [{ service = "post", method = "POST", path = "/letters", json = { to = "${caller.customer}" } }]
"#;

/// A service that gives one status to everything, and can be made to keep its callers waiting.
struct Service {
    status: AtomicU16,
    calls: AtomicUsize,
    is_open: watch::Sender<bool>,
}

impl Service {
    fn start() -> (Arc<Self>, String) {
        let service = Arc::new(Self {
            status: 200.into(),
            calls: 0.into(),
            is_open: watch::Sender::new(true),
        });
        let shared = service.clone();
        let answer = move || async move {
            shared.calls.fetch_add(1, SeqCst);
            shared.is_open.subscribe().wait_for(|open| *open).await.unwrap();
            (
                StatusCode::from_u16(shared.status.load(SeqCst)).unwrap(),
                [("retry-after", "3")],
                "{}",
            )
        };
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        (service, url)
    }

    fn open(&self, is_open: bool) {
        self.is_open.send_replace(is_open);
    }

    fn wait_for_calls(&self, calls: usize) {
        until("the service is called", || (self.calls.load(SeqCst) >= calls).then_some(()));
    }
}

/// The agent `desk`, served, with one token for each role.
struct Desk {
    node: Node,
    project: Project,
    service: Arc<Service>,
    runner: String,
    approver: String,
    auditor: String,
}

impl Desk {
    fn new() -> Self {
        Self::with(&[], |_| {})
    }

    fn with(args: &[&str], prepare: impl FnOnce(&Project)) -> Self {
        let (service, url) = Service::start();
        let project = Project::new(SCHEMA, &MANIFEST.replace("SERVICE", &url));
        std::fs::copy(guest("puppet"), project.path("agent.wasm")).unwrap();
        prepare(&project);
        let [runner, approver, auditor] =
            [("app", "run"), ("approver", "approve"), ("auditor", "audit")]
                .map(|(name, role)| project.token(name, role));
        Self { node: project.serve(args), project, service, runner, approver, auditor }
    }

    /// With a second agent, `other`, in the same database.
    fn with_other() -> Self {
        Self::with(&["proviso.toml", "other.toml"], |project| {
            project.write(
                "other.toml",
                project.read("proviso.toml").replace(r#""desk""#, r#""other""#),
            );
        })
    }

    fn other_token(&self, roles: &str) -> String {
        let create =
            ["token", "create", "neighbour", "--role", roles, "--agent", "other", "--json"];
        text(&self.project.cli(&create).exits(0).json()["token"])
    }

    fn apply(&self, action: &str, args: Value) -> Reply {
        self.node.post(&self.runner, &at("proposals"), proposing(action, args))
    }

    fn pay(&self, amount: u32) -> Value {
        self.apply("pay", json!({"amount": amount})).ok()["proposals"][0].take()
    }

    /// The id of a proposal whose request may or may not have been acted on.
    fn in_doubt(&self) -> String {
        self.service.status.store(500, SeqCst);
        let id = text(&self.apply("notify", json!({})).ok()["proposals"][0]["id"]);
        until("it is in doubt", || {
            let rows = self.node.get(&self.approver, &at("outbox")).ok();
            let mut rows = rows["items"].as_array().unwrap().iter();
            rows.any(|row| row["id"] == id && row["state"] == "in-doubt").then_some(())
        });
        id
    }

    /// The first proposal of its run, as it stands.
    fn fetch(&self, id: &str) -> Value {
        self.node.get(&self.runner, &at(&format!("runs/{}", run_of(id)))).ok()["proposals"][0]
            .take()
    }

    fn payments(&self) -> Value {
        self.project.rows("SELECT amount FROM payments")
    }
}

fn at(path: &str) -> String {
    format!("/v1/agents/desk/{path}")
}

fn proposing(action: &str, args: Value) -> Value {
    json!({"caller": {"customer": "C-1"}, "proposals": [{"action": action, "args": args}]})
}

/// The body of a run of the puppet.
fn script(steps: Value) -> Value {
    json!({"caller": {"customer": "C-1"}, "input": steps.to_string()})
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).to_owned()
}

fn run_of(proposal: &str) -> &str {
    proposal.split('.').next().unwrap()
}
