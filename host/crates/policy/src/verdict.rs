//! What one check found.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What one check found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The check's id in the manifest.
    pub id: String,
    /// How it came out.
    pub status: CheckStatus,
    /// Why it did not pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The written rule that the check stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The values that the check read, by their names in its expression.
    pub figures: serde_json::Map<String, serde_json::Value>,
}

impl Verdict {
    /// A reviewer's.
    #[doc(hidden)]
    pub fn of_reviewer(id: String, status: CheckStatus, reason: Option<String>) -> Self {
        Self { id, status, reason, rule: None, figures: Default::default() }
    }
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckStatus {
    /// Its requirement holds.
    Pass,
    /// Its requirement does not hold.
    Fail,
    /// It could not be evaluated, which blocks as a failure does.
    Error,
    /// It needed something that is missing, after an earlier check had already blocked.
    Skipped,
    /// Its `when` is false.
    Inapplicable,
}

impl CheckStatus {
    #[doc(hidden)]
    pub fn blocks(self) -> bool {
        !matches!(self, Self::Pass | Self::Inapplicable)
    }
}

impl fmt::Display for CheckStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
