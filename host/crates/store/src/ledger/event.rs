//! All that an entry of the ledger can record.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use proviso_policy::value::{document, to_json_text};
use proviso_policy::{Proposal, Review};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Result, damaged};

macro_rules! events {
    ($($(#[$about:meta])* $kind:literal => $variant:ident($body:ty),)*) => {
        #[derive(Clone, Debug)]
        pub enum Event {
            $($(#[$about])* $variant($body),)*
        }

        impl Event {
            /// Its kind, and its body as JSON.
            pub(super) fn write(&self) -> (&'static str, String) {
                match self {
                    $(Self::$variant(body) => ($kind, to_json_text(body)),)*
                }
            }

            pub(super) fn read(kind: &str, body: &str) -> Result<Self> {
                let event = match kind {
                    $($kind => document::record(body).map(Self::$variant),)*
                    _ => return Err(damaged("an entry is of no known kind")),
                };
                event.map_err(|error| damaged(format_args!("a `{kind}` entry is unreadable: {error}")))
            }
        }
    };
}

events! {
    "start" => Start(Started),
    /// Its data is the answer.
    "read" => Read(Read),
    /// Its data is the request to the model, as a string. The reply is the `chat` read after it.
    "prompt" => Prompt(Prompt),
    "log" => Log(Logged),
    /// Its data is the grounds of the decision, and the statements that ran.
    "proposal" => Proposal(Arc<Proposal>),
    /// How a proposal with HTTP effects stood when its proposer was answered. It may have moved on.
    "told" => Told(Proposal),
    "review" => Review(Review),
    "decision" => Decision(Decided),
    /// Its data is the request, or the answer.
    "effect" => Effect(Sent),
    "notice" => Notice(Notified),
    "operation" => Operation(super::Operated),
    "end" => End(Ended),
    "migrated" => Migrated(Migrated),
    "removed" => Removed(Removed),
}

impl Event {
    /// Whether its data is the text of the policy that is in force from here on.
    pub fn brings_policy(&self) -> bool {
        matches!(
            self,
            Self::Start(_)
                | Self::Decision(Decided { decision: Ruling::Approved | Ruling::Confirmed, .. })
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Started {
    /// None when the proposals come from a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentStarted>,
    #[serde(deserialize_with = "document::any")]
    pub caller: Json,
    pub now: Timestamp,
    pub policy: String,
    /// The agent's name in the manifest.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The name of its session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentStarted {
    /// The runs that made up its history. They come first in the entry, so that the turns of a
    /// session start alike, and what they share is kept once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<String>,
    /// For each of those that could still change, how many entries it had. None in format 1, where
    /// a turn had no proposals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsettled: Option<BTreeMap<String, usize>>,
    pub component: String,
    pub input: String,
    pub seed: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub function: Function,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "Json::is_null", deserialize_with = "document::any")]
    pub args: Json,
    pub ok: bool,
    /// Who read, if it was not the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
}

/// The import that a guest read through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Function {
    Query,
    Report,
    Outcome,
    Catalog,
    Chat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub level: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
}

/// A person's decision, or the lack of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub decision: Ruling,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The hash of the policy then in force.
    pub policy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Approved,
    Denied,
    /// By the caller, as is `Declined`.
    Confirmed,
    Declined,
    Expired,
    #[serde(rename = "resolved as applied")]
    ResolvedAsApplied,
    #[serde(rename = "resolved as failed")]
    ResolvedAsFailed,
}

/// One step of one request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub state: Step,
    pub request: String,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Sending,
    Answered,
    Queued,
    InDoubt,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// None for a run with no agent, and in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// What a run used. Compare it with `[limits]` and `[model]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    /// About one for each Wasm instruction that the agent ran.
    pub fuel: u64,
    /// The agent's memory at its largest, in bytes.
    pub memory: u64,
    /// Calls to the model, by the agent and its reviewers.
    pub model_calls: u64,
    /// The tokens that those calls sent.
    pub input_tokens: u64,
    /// The tokens that the model wrote, with its reasoning.
    pub output_tokens: u64,
}

impl Ended {
    pub fn ok(output: Option<String>) -> Self {
        Self { status: Status::Ok, output, error: None, usage: None }
    }

    pub fn failure(status: Status, error: String) -> Self {
        Self { status, output: None, error: Some(error), usage: None }
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Status {
    /// It ran to its end, whatever the gate said.
    Ok,
    /// The agent returned an error, or the database failed.
    Error,
    /// The agent crashed.
    Trap,
    /// The agent went past a limit.
    Limit,
    /// The host stopped before the run ended.
    Interrupted,
}

/// The webhook has taken a notice, or it has been given up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notified {
    pub sent: bool,
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A hold or a request was open when the tables were migrated. The entry has the hash of its row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Migrated {
    /// The format that it was written in.
    pub from: i64,
}

/// All of the run's earlier entries were removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removed {
    /// The hash of the last of them.
    pub head: String,
    pub by: String,
}

macro_rules! display_as_written {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_written!(Function, Ruling, Step, Status);
