//! What an agent is given: a request, and a host to read from and propose to.

use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Error, Outcome, Report, Result};

/// What the agent is asked to do.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The user's text.
    pub input: String,
    /// The fields of the manifest's `[caller]`. The host applies them itself: changing this copy
    /// changes nothing.
    pub caller: Value,
    /// The manifest's `[agent.config]`.
    pub config: Value,
    /// The time of the run, in RFC 3339.
    pub now: String,
    /// The session's earlier turns, oldest first.
    pub history: Vec<Turn>,
}

/// An earlier run of the same session.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Turn {
    /// The user's text.
    pub input: String,
    /// The agent's answer, if it gave one.
    pub output: Option<String>,
    /// What it proposed, as that stands now. A turn with no output may still have paid.
    pub proposals: Vec<Proposed>,
}

/// A proposal of an earlier turn.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Proposed {
    /// The action's name.
    pub action: String,
    /// Decimals are strings.
    pub args: Value,
    /// What has become of it.
    #[serde(flatten, deserialize_with = "outcome")]
    pub outcome: Outcome,
}

fn outcome<'de, D: Deserializer<'de>>(told: D) -> std::result::Result<Outcome, D::Error> {
    Deserialize::deserialize(told).map(Outcome::from_json)
}

impl Request {
    /// A request for a test.
    pub fn new(input: impl Into<String>) -> Self {
        Self { input: input.into(), ..Self::default() }
    }
}

/// What a reviewer is asked about: a proposal that has passed its checks and budgets.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Proposal {
    /// Its id in the ledger.
    pub id: String,
    /// The action's name.
    pub action: String,
    /// The action's `about` in the manifest.
    pub about: Option<String>,
    /// The agent wrote these. Decimals are strings.
    pub args: Value,
}

impl Proposal {
    /// A proposal for a test.
    pub fn new(action: impl Into<String>, args: Value) -> Self {
        Self { action: action.into(), args, ..Self::default() }
    }
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// JSON either way.
pub(crate) type Answer = std::result::Result<String, String>;

/// The imports of the WIT world, so that a test can stand in for them.
pub(crate) trait Imports {
    fn query(&self, name: &str, args: &str) -> Answer;
    fn catalog(&self) -> String;
    fn outcome(&self, id: &str) -> Answer;
    fn report(&self, name: &str, args: &str) -> Answer;
    fn chat(&self, request: &str) -> Answer;
    fn log(&self, level: Level, text: &str);
    fn propose(&self, action: &str, args: &str) -> String;
}

/// All that an agent can reach.
#[derive(Clone)]
pub struct Host(pub(crate) Rc<dyn Imports>);

impl Host {
    /// Runs one of the manifest's queries. Read a `one` query as an `Option`, and a `many` query
    /// as a `Vec`.
    pub fn query<T: DeserializeOwned>(&self, name: &str, args: impl Serialize) -> Result<T> {
        read(name, self.0.query(name, &serde_json::to_string(&args)?))
    }

    /// The queries, reports and actions that the manifest grants, with JSON Schemas of their args.
    pub fn catalog(&self) -> Result<Value> {
        read("catalog", Ok(self.0.catalog()))
    }

    /// What has become of an earlier proposal for this caller.
    pub fn outcome(&self, id: &str) -> Result<Outcome> {
        Ok(Outcome::from_json(read("outcome", self.0.outcome(id))?))
    }

    /// Has the host compute one of the manifest's reports.
    pub fn report(&self, name: &str, args: impl Serialize) -> Result<Report> {
        read(name, self.0.report(name, &serde_json::to_string(&args)?))
    }

    /// Asks the manifest's model. The WIT's `chat` gives the shapes of the request and the reply.
    pub fn chat(&self, request: impl Serialize) -> Result<Value> {
        read("chat", self.0.chat(&serde_json::to_string(&request)?))
    }

    /// Writes to the run's log.
    pub fn log(&self, level: Level, text: &str) {
        self.0.log(level, text);
    }

    /// Asks the gate to perform an action. A refusal is an [`Outcome`], not an error.
    pub fn propose(&self, action: &str, args: impl Serialize) -> Result<Outcome> {
        Ok(Outcome::from_json(read(
            action,
            Ok(self.0.propose(action, &serde_json::to_string(&args)?)),
        )?))
    }
}

fn read<T: DeserializeOwned>(what: &str, answer: Answer) -> Result<T> {
    let json = answer.map_err(|refusal| Error::from_host(&refusal))?;
    serde_json::from_str(&json)
        .map_err(|error| format!("the answer to `{what}` does not fit its type: {error}").into())
}
