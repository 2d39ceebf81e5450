//! What one check found.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::expr::Figures;
use crate::value::document;

/// What one check found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Verdict))]
pub struct CheckVerdict {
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
    #[serde(deserialize_with = "document::object")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub figures: serde_json::Map<String, serde_json::Value>,
}

impl CheckVerdict {
    pub(crate) fn new(id: &str, status: CheckStatus, figures: Figures) -> Self {
        let figures = figures.iter().map(|(name, value)| (name.to_string(), value.to_json()));
        Self { id: id.to_owned(), status, reason: None, rule: None, figures: figures.collect() }
    }
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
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
