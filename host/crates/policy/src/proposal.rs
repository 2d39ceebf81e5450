//! A proposal and what became of it, as users and the ledger see it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::value::{document, to_json_text};
use crate::{CheckStatus, CheckVerdict, Party};

/// A proposal, and what the gate did about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Proposal {
    /// The run's id, a dot, and the proposal's number in the run.
    pub id: String,
    /// The action that was asked for.
    pub action: String,
    /// The args, with decimals as strings. Text that was not a sound JSON object is a string.
    #[serde(deserialize_with = "document::any")]
    pub args: serde_json::Value,
    /// The action's `summary`, filled in. It is the host's sentence, and the agent is not told it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// What happened.
    pub outcome: Outcome,
    /// While it is held, whom it waits for: the caller first, if it needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaits: Option<Party>,
    /// Where it was rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// Why it was not applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The value of the action's `result`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "document::optional")]
    pub result: Option<serde_json::Value>,
    /// For a duplicate, the proposal that it repeats. `result` is then that one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<First>,
    /// Each check, in order. Empty if the proposal did not get that far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckVerdict>,
}

/// The earlier proposal with the same `once_per`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct First {
    /// Its id, unless it was made for another caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// How it stood then. It may still have been held or pending.
    pub outcome: Outcome,
}

/// What happened to a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Outcome {
    /// It is done, and durable.
    Applied,
    /// The gate said no.
    Rejected,
    /// It waits for a person.
    Held,
    /// Its `once_per` has been proposed before.
    Duplicate,
    /// It would pass. Nothing was done, since this is a dry run.
    Staged,
    /// It is committed, and a service has not yet confirmed its part.
    Pending,
    /// It passed, but an effect did not happen.
    Failed,
}

/// The part of the gate that rejected a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Stage {
    /// The action is not on the agent's menu.
    Allowlist,
    /// The args do not fit their declaration.
    Schema,
    /// A check did not pass.
    Check,
    /// It would exceed a budget.
    Budget,
    /// A reviewer or a person said no, or its hold ran out.
    Review,
    /// The proposal is too large, or the run has made too many.
    Limit,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[doc(hidden)]
impl First {
    pub fn new(id: Option<String>, outcome: Outcome) -> Self {
        Self { id, outcome }
    }
}

#[doc(hidden)]
impl Proposal {
    /// It starts as `failed`, so that forgetting to decide can never read as success.
    pub fn undecided(id: String, action: String, args: serde_json::Value) -> Self {
        Self {
            id,
            action,
            args,
            summary: None,
            outcome: Outcome::Failed,
            awaits: None,
            stage: None,
            reason: None,
            result: None,
            first: None,
            checks: Vec::new(),
        }
    }

    pub fn reject(&mut self, stage: Stage, reason: String) {
        self.set(Outcome::Rejected, Some(reason));
        self.stage = Some(stage);
    }

    pub fn fail(&mut self, reason: String) {
        self.set(Outcome::Failed, Some(reason));
    }

    pub fn set(&mut self, outcome: Outcome, reason: Option<String>) {
        (self.outcome, self.reason) = (outcome, reason);
        (self.stage, self.awaits) = (None, None);
    }

    /// What the agent is told. It is built from a list of what may be said, because figures can be
    /// data that the agent is not allowed to read.
    pub fn for_agent(&self) -> String {
        // The fields are in order, and have to stay so: a replay gives the guest these same bytes.
        #[derive(Serialize)]
        struct Told<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            awaits: Option<Party>,
            checks: Vec<Check<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            first: &'a Option<First>,
            id: &'a str,
            outcome: Outcome,
            #[serde(skip_serializing_if = "Option::is_none")]
            reason: &'a Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            result: Option<&'a serde_json::Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            stage: Option<Stage>,
        }
        #[derive(Serialize)]
        struct Check<'a> {
            id: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            reason: &'a Option<String>,
            status: CheckStatus,
        }
        let Self { id, outcome, stage, reason, result, first, checks, .. } = self;
        let checks = checks.iter().map(|check| Check {
            id: &check.id,
            reason: &check.reason,
            status: check.status,
        });
        let result = result.as_ref().filter(|result| !result.is_null());
        to_json_text(&Told {
            awaits: self.awaits,
            checks: checks.collect(),
            first,
            id,
            outcome: *outcome,
            reason,
            result,
            stage: *stage,
        })
    }
}
