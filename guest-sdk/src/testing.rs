//! A stand-in for the host, so that `cargo test` can run an agent with no Wasm and no database.
//!
//! It tests the agent's own logic. To test the policy, use `proviso test`.
//!
//! ```
//! use proviso_guest::testing::{FakeHost, applied, rejected};
//! use proviso_guest::{Outcome, json};
//!
//! let fake = FakeHost::new()
//!     .on_query("order", |_| json!({"total": "50.00"}))
//!     .on_propose("refund", |args| match args["amount"] == "50.00" {
//!         true => applied(json!({"refund_id": 1})),
//!         false => rejected("amount > total"),
//!     });
//! let outcome = fake.host().propose("refund", json!({"amount": "99.00"})).unwrap();
//! assert!(matches!(outcome, Outcome::Rejected { reason, .. } if reason == "amount > total"));
//! assert_eq!(fake.proposals(), [("refund".to_owned(), json!({"amount": "99.00"}))]);
//! ```

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::host::{Answer, Imports};
use crate::{Host, Level};

type Handler = Box<dyn FnMut(&Value) -> Value>;

/// A host that answers from closures. What it has no closure for, it refuses as the real one would.
#[derive(Default)]
#[must_use]
pub struct FakeHost(Rc<Fake>);

#[derive(Default)]
struct Fake {
    /// By function and name.
    handlers: RefCell<HashMap<(&'static str, String), Handler>>,
    proposals: RefCell<Vec<(String, Value)>>,
    outcomes: RefCell<HashMap<String, String>>,
    logs: RefCell<Vec<(Level, String)>>,
}

/// For [`FakeHost::on_propose`]: the proposal was carried out, with this result.
pub fn applied(result: Value) -> Value {
    json!({"outcome": "applied", "result": result})
}

/// For [`FakeHost::on_propose`]: a check failed.
pub fn rejected(reason: &str) -> Value {
    json!({"outcome": "rejected", "stage": "check", "reason": reason})
}

/// For [`FakeHost::on_propose`]: the proposal waits for a person.
pub fn held() -> Value {
    json!({"outcome": "held"})
}

impl FakeHost {
    /// A host that grants nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers a query from its args.
    pub fn on_query(self, name: &str, answer: impl FnMut(&Value) -> Value + 'static) -> Self {
        self.on("query", name, Box::new(answer))
    }

    /// Answers a report from its args, with `{"passed", "checks"}`.
    pub fn on_report(self, name: &str, answer: impl FnMut(&Value) -> Value + 'static) -> Self {
        self.on("report", name, Box::new(answer))
    }

    /// Answers a request to the model.
    pub fn on_chat(self, answer: impl FnMut(&Value) -> Value + 'static) -> Self {
        self.on("model", "chat", Box::new(answer))
    }

    /// Decides proposals of an action from their args, with [`applied`], [`rejected`] or [`held`].
    pub fn on_propose(self, action: &str, decide: impl FnMut(&Value) -> Value + 'static) -> Self {
        self.on("action", action, Box::new(decide))
    }

    /// The handle to give the agent.
    pub fn host(&self) -> Host {
        Host(self.0.clone())
    }

    /// The action and the args of each proposal so far.
    pub fn proposals(&self) -> Vec<(String, Value)> {
        self.0.proposals.borrow().clone()
    }

    /// Each log line so far.
    pub fn logs(&self) -> Vec<(Level, String)> {
        self.0.logs.borrow().clone()
    }

    fn on(self, function: &'static str, name: &str, handler: Handler) -> Self {
        self.0.handlers.borrow_mut().insert((function, name.to_owned()), handler);
        self
    }
}

impl Fake {
    fn handle(&self, function: &'static str, name: &str, args: &str) -> Option<Value> {
        let args = serde_json::from_str(args).unwrap_or_default();
        self.handlers
            .borrow_mut()
            .get_mut(&(function, name.to_owned()))
            .map(|handler| handler(&args))
    }

    fn read(&self, function: &'static str, name: &str, args: &str) -> Answer {
        self.handle(function, name, args)
            .map(|answer| answer.to_string())
            .ok_or_else(|| unknown(function, name))
    }
}

fn unknown(kind: &str, name: &str) -> String {
    json!({"code": "unknown", "message": format!("there is no {kind} `{name}`")}).to_string()
}

impl Imports for Fake {
    fn query(&self, name: &str, args: &str) -> Answer {
        self.read("query", name, args)
    }

    fn catalog(&self) -> String {
        let list = |wanted: &str| {
            let mut names: Vec<_> = self
                .handlers
                .borrow()
                .keys()
                .filter(|key| key.0 == wanted)
                .map(|key| key.1.clone())
                .collect();
            names.sort();
            names
                .iter()
                .map(|name| json!({"name": name, "about": "", "args": {"type": "object"}}))
                .collect::<Value>()
        };
        json!({"queries": list("query"), "reports": list("report"), "actions": list("action")})
            .to_string()
    }

    fn outcome(&self, id: &str) -> Answer {
        self.outcomes.borrow().get(id).cloned().ok_or_else(|| unknown("proposal", id))
    }

    fn report(&self, name: &str, args: &str) -> Answer {
        self.read("report", name, args)
    }

    fn chat(&self, request: &str) -> Answer {
        let denied =
            || json!({"code": "denied", "message": "the manifest grants no model"}).to_string();
        self.read("model", "chat", request).map_err(|_| denied())
    }

    fn log(&self, level: Level, text: &str) {
        self.logs.borrow_mut().push((level, text.to_owned()));
    }

    fn propose(&self, action: &str, args: &str) -> String {
        self.proposals
            .borrow_mut()
            .push((action.to_owned(), serde_json::from_str(args).unwrap_or_default()));
        let not_allowed = || json!({"outcome": "rejected", "stage": "allowlist", "reason": format!("`{action}` is not an allowed action")});
        let mut outcome = self.handle("action", action, args).unwrap_or_else(not_allowed);
        let id = format!("test.{}", self.proposals.borrow().len());
        outcome["id"] = id.as_str().into();
        self.outcomes.borrow_mut().insert(id, outcome.to_string());
        outcome.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    #[test]
    fn an_unknown_outcome_is_not_applied() {
        let fake = FakeHost::new()
            .on_propose("refund", |_| json!({"outcome": "escrowed", "new_field": 1}));
        let outcome = fake.host().propose("refund", json!({})).unwrap();
        assert_eq!(outcome, Outcome::Unknown { id: "test.1".into(), outcome: "escrowed".into() });
        assert!(!outcome.is_applied());
        assert_eq!(fake.host().outcome("test.1").unwrap(), outcome);
    }

    #[test]
    fn a_refused_read_keeps_the_hosts_code() {
        let error = FakeHost::new().host().query::<Value>("orders", json!({})).unwrap_err();
        assert_eq!(
            (error.code(), &*error.to_string()),
            (Some("unknown"), "there is no query `orders`")
        );
    }
}
