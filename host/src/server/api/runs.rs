//! Starting runs, and fetching them.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::bearer::{Allowed, ToRun, ToRunOrAudit};
use super::stream;
use crate::server::Server;
use crate::server::access::Grant;
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;
use crate::{ErrorKind, Proposal, Request, Run};

/// Values stay as their JSON text until the policy reads them, so that no decimal becomes a float.
type Caller = BTreeMap<String, Box<RawValue>>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StartRun {
    /// The text for the agent.
    #[serde(default)]
    input: String,
    /// The fields of the manifest's `[caller]`. The token's holder vouches for them.
    #[serde(default)]
    #[schema(value_type = Object)]
    caller: Caller,
    /// Gives the agent the earlier turns that this caller had under the same id.
    session: Option<String>,
    /// Decides, and writes nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ApplyProposals {
    /// Each is decided by itself, in order.
    #[schema(value_type = Vec<Proposed>)]
    proposals: Vec<Box<RawValue>>,
    /// The fields of the manifest's `[caller]`. The token's holder vouches for them.
    #[serde(default)]
    #[schema(value_type = Object)]
    caller: Caller,
    /// Decides, and writes nothing.
    #[serde(default)]
    dry_run: bool,
}

/// It is only described. The gate reads each proposal from its text, so that one that does not fit
/// is recorded as rejected.
#[derive(ToSchema)]
#[expect(dead_code)]
struct Proposed {
    action: String,
    /// A decimal is read digit for digit, from a number or a string.
    #[schema(value_type = Object, required = false)]
    args: serde_json::Value,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct Idempotency {
    /// Makes the request safe to repeat: the same key gives the first run, as it stands now.
    #[param(rename = "Idempotency-Key", min_length = 1, max_length = 255, nullable = false)]
    key: Option<String>,
}

impl Idempotency {
    /// The header's draft standard puts the key in quotes, and most clients do not.
    fn read(headers: &HeaderMap) -> Result<Self, Problem> {
        let values: Vec<_> =
            headers.get_all("idempotency-key").iter().map(|key| key.to_str()).collect();
        match values[..] {
            [] => Ok(Self { key: None }),
            [Ok(key)] => {
                let bare = key.strip_prefix('"').and_then(|key| key.strip_suffix('"'));
                Ok(Self { key: Some(bare.unwrap_or(key).to_owned()) })
            }
            _ => Err(Problem::new(Kind::Input, "send one `Idempotency-Key`, in ASCII")),
        }
    }
}

/// Run the agent once
///
/// Answers when the run has ended, with 200 whatever the agent did and the gate said.
/// With `Accept: text/event-stream`, it sends the events `start`, `read`, `model` and `outcome` as
/// they happen, and ends with `run` or `problem`.
#[utoipa::path(
    post, path = "/v1/agents/{agent}/runs", tag = "runs", params(Idempotency), request_body = StartRun,
    security(("token" = ["run"])),
    responses((status = 200, description = "The run", content((Run = "application/json"), (String = "text/event-stream"))))
)]
pub(super) async fn start_run(
    State(server): State<Arc<Server>>,
    Allowed { grant, .. }: Allowed<ToRun>,
    headers: HeaderMap,
    Json(body): Json<StartRun>,
) -> Result<Response, Problem> {
    let request = request(&grant, &headers, body.input, body.caller, body.dry_run)?;
    let request = body.session.into_iter().fold(request, Request::session);
    // This keeps the node from stopping, once the request itself has been answered with a stream.
    let in_hand = stream::is_wanted(&headers).then(|| server.stopping.subscribe());
    let is_streamed = in_hand.is_some();
    let run = |request| async move {
        let _in_hand = in_hand;
        let run = grant.agent.admit(|host| async move { host.run(request).await }).await?;
        answer(&server, &grant, run)
    };
    match is_streamed {
        true => stream::respond(request, run).await,
        false => Ok(Json(run(request).await?).into_response()),
    }
}

/// Put proposals through the gate
///
/// They make one run, with no agent.
#[utoipa::path(
    post, path = "/v1/agents/{agent}/proposals", tag = "runs", params(Idempotency), request_body = ApplyProposals,
    security(("token" = ["run"])), responses((status = 200, description = "The run", body = Run))
)]
pub(super) async fn apply_proposals(
    State(server): State<Arc<Server>>,
    Allowed { grant, .. }: Allowed<ToRun>,
    headers: HeaderMap,
    Json(body): Json<ApplyProposals>,
) -> Result<Json<Run>, Problem> {
    let most = grant.agent.host().gate().policy.settings.limits.proposals;
    if body.proposals.len() > most {
        let why = format!("a request may have at most {most} proposals (`limits.proposals`)");
        return Err(Problem::new(Kind::Input, why));
    }
    let request = request(&grant, &headers, String::new(), body.caller, body.dry_run)?;
    // In JSON, a bare line break can only be white space.
    let lines = body.proposals.iter().map(|proposal| proposal.get().replace(['\n', '\r'], " "));
    let lines = lines.collect::<Vec<_>>().join("\n");
    let run = grant.agent.admit(|host| async move { host.apply(request, &lines).await }).await?;
    answer(&server, &grant, run).map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CallersWord {
    /// The fields that the proposal's run had. The token's holder vouches for them.
    #[serde(default)]
    #[schema(value_type = Object)]
    caller: Caller,
}

/// Confirm a hold for its caller
///
/// Every check is run again. It stays held if it needs an approver too. Another caller gets 404.
#[utoipa::path(
    post, path = "/v1/agents/{agent}/holds/{id}/confirm", tag = "holds", request_body = CallersWord,
    security(("token" = ["run"])), responses((status = 200, description = "What became of it", body = Proposal))
)]
pub(super) async fn confirm_hold(
    State(server): State<Arc<Server>>,
    Allowed { grant, id, .. }: Allowed<ToRun>,
    Json(body): Json<CallersWord>,
) -> Result<Json<Proposal>, Problem> {
    let caller = for_caller(&grant, String::new(), body.caller);
    Ok(answered(&server, &grant, grant.agent.host().confirm(&id, caller).await?))
}

/// Decline a hold for its caller
#[utoipa::path(
    post, path = "/v1/agents/{agent}/holds/{id}/decline", tag = "holds", request_body = CallersWord,
    security(("token" = ["run"])), responses((status = 200, description = "It is rejected", body = Proposal))
)]
pub(super) async fn decline_hold(
    State(server): State<Arc<Server>>,
    Allowed { grant, id, .. }: Allowed<ToRun>,
    Json(body): Json<CallersWord>,
) -> Result<Json<Proposal>, Problem> {
    let caller = for_caller(&grant, String::new(), body.caller);
    Ok(answered(&server, &grant, grant.agent.host().decline(&id, caller).await?))
}

fn answered(server: &Server, grant: &Grant, mut proposal: Proposal) -> Json<Proposal> {
    server.metrics.proposal(&grant.agent, &proposal);
    let (agent, token, outcome) = (&grant.agent.name, &grant.token.name, proposal.outcome);
    tracing::info!(agent, proposal = proposal.id, token, %outcome, "decided");
    hide_figures(grant, &mut proposal);
    Json(proposal)
}

/// Fetch a run
///
/// Each proposal is as it stands now, so this is how to wait for one that is held or pending.
#[utoipa::path(
    get, path = "/v1/agents/{agent}/runs/{id}", tag = "runs",
    security(("token" = ["run"]), ("token" = ["audit"])),
    responses((status = 200, description = "The run", body = Run))
)]
pub(super) async fn get_run(
    Allowed { grant, id, .. }: Allowed<ToRunOrAudit>,
) -> Result<Json<Run>, Problem> {
    Ok(Json(shown(&grant, grant.agent.run(&id).await?)))
}

fn request(
    grant: &Grant,
    headers: &HeaderMap,
    input: String,
    caller: Caller,
    dry_run: bool,
) -> Result<Request, Problem> {
    let request = for_caller(grant, input, caller);
    let request = Idempotency::read(headers)?.key.into_iter().fold(request, Request::key);
    Ok(if dry_run { request.dry_run() } else { request })
}

fn for_caller(grant: &Grant, input: String, caller: Caller) -> Request {
    let request = Request::new(input).started_by(&grant.token.name);
    caller.into_iter().fold(request, |request, (field, value)| {
        match serde_json::from_str::<Option<String>>(value.get()) {
            Ok(None) => request,
            Ok(Some(text)) => request.caller(field, text),
            Err(_) => request.caller(field, value.get()),
        }
    })
}

fn answer(server: &Server, grant: &Grant, run: Run) -> Result<Run, Problem> {
    server.metrics.run(&grant.agent, &run);
    let (agent, token, proposals) = (&grant.agent.name, &grant.token.name, run.proposals.len());
    tracing::info!(agent, run = run.id, token, ended = %run.status, proposals, repeated = run.repeated, "run");
    let run = shown(grant, run);
    let Some(cause) = run.cut_short else { return Ok(run) };
    let kind = if cause == ErrorKind::Paused { Kind::Paused } else { Kind::Database };
    let problem = Problem::new(kind, run.error.clone().unwrap_or_default());
    Err(Problem { run: Some(Box::new(run)), ..problem })
}

fn shown(grant: &Grant, mut run: Run) -> Run {
    run.proposals.iter_mut().for_each(|proposal| hide_figures(grant, proposal));
    run
}

/// Figures can be data that the agent may not read, and whoever proposes may be an agent.
fn hide_figures(grant: &Grant, proposal: &mut Proposal) {
    if !grant.token.has(Role::Audit) {
        proposal.checks.iter_mut().for_each(|check| check.figures.clear());
    }
}
