//! The library's types, as the OpenAPI document describes them. Deriving on the types themselves
//! would make utoipa a part of the public API. A test checks real answers against these.

#![expect(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::ToSchema;

#[derive(ToSchema)]
pub(super) struct Page<T> {
    items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    next: Option<String>,
}

#[derive(ToSchema)]
pub(super) struct Proposed {
    action: String,
    /// A decimal is read digit for digit, from a number or a string.
    #[schema(value_type = Object, required = false)]
    args: Value,
}

#[derive(ToSchema)]
pub(in crate::server) struct Run {
    /// Its id.
    run: String,
    status: Status,
    /// The agent's answer. This is its word: `proposals` is what happened.
    output: Option<String>,
    /// Why the status is not `ok`.
    error: Option<String>,
    proposals: Vec<Proposal>,
    /// True if this is an earlier run with the same key.
    repeated: Option<bool>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum Status {
    Ok,
    Error,
    Trap,
    Limit,
    Interrupted,
}

#[derive(ToSchema)]
pub(super) struct Proposal {
    id: String,
    action: String,
    /// With decimals as strings.
    args: Value,
    outcome: Outcome,
    stage: Option<Stage>,
    /// Why it was not applied.
    reason: Option<String>,
    /// The value of the action's `result`.
    result: Option<Value>,
    first: Option<First>,
    #[schema(required = false)]
    checks: Vec<Verdict>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
pub(super) enum Outcome {
    Applied,
    Rejected,
    Held,
    Duplicate,
    Staged,
    Pending,
    Failed,
}

/// Where a proposal was rejected.
#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum Stage {
    Allowlist,
    Schema,
    Check,
    Budget,
    Review,
    Limit,
}

/// The earlier proposal that a duplicate repeats.
#[derive(ToSchema)]
struct First {
    id: Option<String>,
    outcome: Outcome,
}

#[derive(ToSchema)]
struct Verdict {
    id: String,
    status: CheckStatus,
    reason: Option<String>,
    rule: Option<String>,
    /// The values that the check read. In a run, it is empty unless the token may audit.
    figures: BTreeMap<String, Value>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum CheckStatus {
    Pass,
    Fail,
    Error,
    Skipped,
    Inapplicable,
}

#[derive(ToSchema)]
pub(super) struct Hold {
    id: String,
    action: String,
    args: Value,
    outcome: Outcome,
    /// Why it is held.
    reason: Option<String>,
    #[schema(required = false)]
    checks: Vec<Verdict>,
    caller: Value,
    started_by: Option<String>,
    held_at: String,
    expires: String,
    /// The statements and requests that approval would make.
    effects: Vec<Value>,
}

#[derive(ToSchema)]
pub(super) struct Undelivered {
    /// The proposal's id.
    id: String,
    state: State,
    action: String,
    args: Value,
    /// Its `service`, `method`, `path` and `body`.
    request: Value,
    /// To look it up by at the service.
    idempotency_key: Option<String>,
    attempts: u32,
    reason: Option<String>,
    /// When it is next to be tried.
    due: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
enum State {
    Queued,
    Sending,
    InDoubt,
}

#[derive(ToSchema)]
pub(super) struct Summary {
    run: String,
    at: String,
    agent: String,
    status: Status,
    caller: Value,
    /// How many proposals have each outcome.
    outcomes: BTreeMap<String, u32>,
}
