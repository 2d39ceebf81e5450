//! The ledger entries that a run writes, besides its proposals.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Status;
use crate::ledger::Event;

/// Its data is the policy's text.
#[derive(Serialize, Deserialize)]
pub(crate) struct Started {
    pub caller: Json,
    pub now: Timestamp,
    pub policy: String,
    /// The agent's name in the manifest.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// None when the proposals come from a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentStarted>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AgentStarted {
    pub component: String,
    pub input: String,
    pub seed: String,
    /// The runs that made up its history.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<String>,
}

/// Its data is the answer.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Read {
    pub function: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "Json::is_null")]
    pub args: Json,
    pub ok: bool,
    /// Who read, if it was not the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
}

/// Its data is the request to the model, as a string. The reply is the `chat` read after it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prompt {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Logged {
    pub level: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Ended {
    pub fn failure(status: Status, error: String) -> Self {
        Self { status, output: None, error: Some(error) }
    }
}

impl Event for Started {
    const KIND: &str = "start";
}

impl Event for Read {
    const KIND: &str = "read";
}

impl Event for Prompt {
    const KIND: &str = "prompt";
}

impl Event for Logged {
    const KIND: &str = "log";
}

impl Event for Ended {
    const KIND: &str = "end";
}
