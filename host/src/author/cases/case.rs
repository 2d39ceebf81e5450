//! One line of a cases file. An unknown key is an error, or a misspelt expectation would pass.

use std::collections::BTreeMap;

use jiff::Timestamp;
use proviso_policy::value::time;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::mocks::{Canned, Expected};
use crate::{Outcome, Party, Stage, Status};

pub(crate) struct Case {
    pub name: String,
    pub(super) caller: BTreeMap<String, Json>,
    pub(super) now: Option<Timestamp>,
    pub(super) setup: Vec<String>,
    pub(super) steps: Vec<Step>,
    pub(super) assert: Vec<Assertion>,
    pub(super) services: BTreeMap<String, Vec<Canned>>,
    /// Every request that is not a GET, in order.
    pub(super) sent: Option<Vec<Expected>>,
}

pub(super) enum Step {
    Gate(Box<AtGate>),
    Run(RunAgent),
    Read(Query),
    Sql(Change),
}

/// What the rest of the world does between two steps.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    pub sql: String,
}

/// A read, as the agent would make it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Query {
    pub query: String,
    pub args: Option<Box<RawValue>>,
    #[serde(default)]
    pub said: String,
    /// A part of the reason, if it is to be refused.
    pub refused: Option<String>,
}

/// A proposal, or a person's word on the case's nth one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AtGate {
    pub action: Option<String>,
    pub approve: Option<usize>,
    pub deny: Option<usize>,
    pub confirm: Option<usize>,
    pub decline: Option<usize>,
    /// Who approves or denies, and their groups.
    pub by: Option<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    /// The caller's words before the proposal.
    #[serde(default)]
    pub said: String,
    /// Kept as text, so that the gate sees exactly what was written.
    pub args: Option<Box<RawValue>>,
    pub expect: Option<Outcome>,
    /// In the place of `expect`: a part of why a person's word is not to count.
    pub refused: Option<String>,
    pub stage: Option<Stage>,
    pub awaits: Option<Party>,
    pub summary: Option<String>,
    /// The id of the first check that blocks.
    pub check: Option<String>,
    pub reason: Option<String>,
    pub result: Option<Json>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunAgent {
    pub input: String,
    pub expect: Vec<Outcome>,
    pub status: Option<Status>,
    pub output: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Assertion {
    pub sql: String,
    pub rows: Vec<Vec<Json>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, as an object")]
struct Written<'a> {
    name: Option<String>,
    #[serde(default)]
    caller: BTreeMap<String, Json>,
    now: Option<String>,
    setup: Option<Setup>,
    #[serde(borrow)]
    steps: Vec<&'a RawValue>,
    #[serde(default)]
    assert: Vec<Assertion>,
    #[serde(default)]
    services: BTreeMap<String, Vec<Canned>>,
    sent: Option<Vec<Expected>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`setup` must be SQL in a string, or a list of such strings")]
enum Setup {
    One(String),
    Many(Vec<String>),
}

impl Case {
    pub(super) fn parse(line: &str, number: usize) -> Result<Self, String> {
        let Written { name, caller, now, setup, steps, assert, services, sent } = parse(line)?;
        if steps.is_empty() && assert.is_empty() {
            return Err("the case has no step and no assertion, so it cannot fail".to_owned());
        }
        let steps = steps.iter().zip(1..).map(|(step, number)| {
            Step::parse(step.get()).map_err(|why| format!("step {number}: {why}"))
        });
        Ok(Self {
            name: name.unwrap_or_else(|| format!("line {number}")),
            caller,
            now: now
                .map(|now| {
                    time::timestamp(&now)
                        .ok_or("`now` must be a timestamp such as 2025-01-31T09:00:00Z")
                })
                .transpose()?,
            setup: match setup {
                Some(Setup::One(sql)) => vec![sql],
                Some(Setup::Many(sql)) => sql,
                None => Vec::new(),
            },
            steps: steps.collect::<Result<_, _>>()?,
            assert,
            services,
            sent,
        })
    }
}

const NO_VERB: &str = "a step needs one of `action`, `approve`, `deny`, `confirm`, `decline`, `query`, `input` and `sql`";

impl Step {
    fn parse(text: &str) -> Result<Self, String> {
        match parse::<BTreeMap<String, &RawValue>>(text)? {
            keys if keys.contains_key("input") => parse(text).map(Self::Run),
            keys if keys.contains_key("sql") => parse(text).map(Self::Sql),
            keys if keys.contains_key("query") => parse(text).map(Self::Read),
            keys => {
                let step: AtGate = parse(text)?;
                let verbs = ["action", "approve", "deny", "confirm", "decline"];
                if verbs.iter().filter(|verb| keys.contains_key(**verb)).count() != 1 {
                    return Err(NO_VERB.to_owned());
                }
                let goes_with_refused = |key: &String| {
                    ["refused", "by", "groups"].contains(&&**key) || verbs[1..].contains(&&**key)
                };
                match (&step.refused, keys.keys().find(|key| !goes_with_refused(key))) {
                    (Some(_), Some(key)) => Err(format!(
                        "`{key}` cannot go with `refused`, which is for a decision on a hold that does not count"
                    )),
                    (None, _) if step.expect.is_none() => Err("missing field `expect`".to_owned()),
                    _ => Ok(Self::Gate(Box::new(step))),
                }
            }
        }
    }
}

/// serde_json counts lines from the start of `text`, which would contradict the file's.
fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text)
        .map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))
}
