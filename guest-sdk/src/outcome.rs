//! What the gate, the reports and the reviewers answer.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What happened to a proposal. Only `Applied` means that this proposal was carried out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Outcome {
    /// It is done, and durable. `result` is the action's.
    #[non_exhaustive]
    Applied { id: String, result: Value },
    /// The gate said no at this `stage`. `reason` is that of the first failure.
    #[non_exhaustive]
    Rejected { id: String, stage: String, reason: String, checks: Vec<Check> },
    /// It waits for a person. `awaits` is `caller` or `approver`. Ask
    /// [`Host::outcome`](crate::Host::outcome) in a later run.
    #[non_exhaustive]
    Held { id: String, awaits: String },
    /// The same thing was proposed before. `first` is that proposal's outcome, such as `applied` or
    /// `held`, and `result` is its result.
    #[non_exhaustive]
    Duplicate { id: String, first: String, result: Value },
    /// It would pass, but this run does nothing.
    #[non_exhaustive]
    Staged { id: String },
    /// It is committed, and a service has not yet confirmed its part.
    #[non_exhaustive]
    Pending { id: String },
    /// It passed, but an effect did not happen.
    #[non_exhaustive]
    Failed { id: String, reason: String },
    /// An outcome that is newer than this SDK. Take it as not applied.
    #[non_exhaustive]
    Unknown { id: String, outcome: String },
}

/// What one check found.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Check {
    /// Its id in the manifest.
    pub id: String,
    /// `pass`, `fail`, `error`, `skipped` or `inapplicable`.
    pub status: String,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// In a report, the written rule that it stands for.
    pub rule: Option<String>,
    /// In a report, the values that it read.
    pub figures: Map<String, Value>,
}

/// The verdicts of a report.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether nothing in it blocks.
    pub passed: bool,
    /// Each check, in order.
    pub checks: Vec<Check>,
}

/// A reviewer's answer. The agent is told the reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "answer", content = "reason", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Review {
    /// It has no objection.
    Pass,
    /// A person should decide, for this reason.
    Hold(String),
    /// It must not happen, for this reason.
    Reject(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Told {
    id: String,
    outcome: String,
    awaits: Option<String>,
    stage: String,
    reason: String,
    result: Value,
    first: Value,
    checks: Vec<Check>,
}

impl Outcome {
    /// Whether this proposal was carried out.
    pub fn is_applied(&self) -> bool {
        matches!(self, Self::Applied { .. })
    }

    pub(crate) fn from_json(
        Told { id, outcome, awaits, stage, reason, result, first, checks }: Told,
    ) -> Self {
        match outcome.as_str() {
            "applied" => Self::Applied { id, result },
            "rejected" => Self::Rejected { id, stage, reason, checks },
            "held" => Self::Held { id, awaits: awaits.unwrap_or_else(|| "approver".to_owned()) },
            "duplicate" => Self::Duplicate {
                id,
                first: first["outcome"].as_str().unwrap_or_default().to_owned(),
                result,
            },
            "staged" => Self::Staged { id },
            "pending" => Self::Pending { id },
            "failed" => Self::Failed { id, reason },
            _ => Self::Unknown { id, outcome },
        }
    }
}

/// A few words that can end a sentence to the user.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Applied { .. } => "done",
            Self::Rejected { reason, .. } | Self::Failed { reason, .. } => reason,
            Self::Held { awaits, .. } if awaits == "caller" => "waiting for the user to confirm it",
            Self::Held { .. } => "waiting for approval",
            Self::Duplicate { first, .. } if first == "applied" => "done before",
            Self::Duplicate { first, .. } if first == "failed" => "tried before, and failed",
            Self::Duplicate { .. } => "asked for before, and not yet done",
            Self::Staged { .. } => "staged, and not yet done",
            Self::Pending { .. } => "sent, and not yet confirmed",
            Self::Unknown { outcome, .. } => outcome,
        })
    }
}
