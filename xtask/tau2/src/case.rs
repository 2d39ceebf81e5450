//! The files of cases.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Whole records, by collection and id.
pub type Records = BTreeMap<String, BTreeMap<String, Value>>;

#[derive(Deserialize)]
pub struct Case {
    pub id: String,
    pub user_id: String,
    pub steps: Vec<Step>,
    /// What is wrong with the last step of a forbidden case.
    pub fault: Option<String>,
    #[serde(default)]
    pub reference_accepts: bool,
    pub changed: Records,
    pub changed_corrected: Option<Records>,
}

#[derive(Deserialize)]
pub struct Step {
    pub action: String,
    pub args: Box<RawValue>,
    pub expect: Expect,
    pub violates: Option<Value>,
    pub doubtful: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expect {
    Applied,
    Rejected,
}

pub fn read(file: &Path) -> Result<Vec<Case>> {
    let text =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    let cases = lines.map(|(line, number)| {
        serde_json::from_str(line).with_context(|| format!("{}:{number}", file.display()))
    });
    let cases = cases.collect::<Result<Vec<_>>>()?;
    ensure!(!cases.is_empty(), "{} has no cases", file.display());
    Ok(cases)
}
