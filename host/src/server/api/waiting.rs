//! Holds and the outbox.

use axum::Json;
use axum::extract::Query;
use proviso_gate::Undelivered;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::bearer::{Allowed, ToApprove};
use crate::server::access::Decision;
use crate::server::problem::Problem;
use crate::server::reading::{Filters, Page, Paging, listing};
use crate::{Hold, Proposal};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decide {
    /// For the ledger. The agent does not see it.
    pub note: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resolve {
    outcome: Finding,
    /// The body of the service's answer, for `response.body`.
    #[schema(value_type = Option<Object>)]
    response: Option<Box<RawValue>>,
    /// For the ledger.
    note: Option<String>,
}

/// What the service's own records say of the request.
#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Finding {
    Applied,
    Failed,
}

/// List the proposals that wait for a person
#[utoipa::path(
    get, path = "/v1/agents/{agent}/holds", tag = "holds", params(Filters, Paging), security(("token" = ["approve"])),
    responses((status = 200, description = "Oldest first", body = Page<Hold>))
)]
pub(super) async fn list_holds(
    Allowed { grant, .. }: Allowed<ToApprove>,
    Query(query): Query<Vec<(String, String)>>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Hold>>, Problem> {
    grant.agent.holds(listing(query, paging)?).await.map(Json)
}

/// Approve a hold
///
/// Every check is run again, so the proposal may yet be rejected. Whoever started its run gets 403.
#[utoipa::path(
    post, path = "/v1/agents/{agent}/holds/{id}/approve", tag = "holds", request_body = Option<Decide>,
    security(("token" = ["approve"])), responses((status = 200, description = "What became of it", body = Proposal))
)]
pub(super) async fn approve_hold(
    Allowed { grant, id, .. }: Allowed<ToApprove>,
    body: Option<Json<Option<Decide>>>,
) -> Result<Json<Proposal>, Problem> {
    grant.decide(&id, Decision::Approve, body.and_then(|Json(body)| body?.note)).await.map(Json)
}

/// Deny a hold
#[utoipa::path(
    post, path = "/v1/agents/{agent}/holds/{id}/deny", tag = "holds", request_body = Option<Decide>,
    security(("token" = ["approve"])), responses((status = 200, description = "It is rejected", body = Proposal))
)]
pub(super) async fn deny_hold(
    Allowed { grant, id, .. }: Allowed<ToApprove>,
    body: Option<Json<Option<Decide>>>,
) -> Result<Json<Proposal>, Problem> {
    grant.decide(&id, Decision::Deny, body.and_then(|Json(body)| body?.note)).await.map(Json)
}

/// List the HTTP effects that are not yet settled
#[utoipa::path(
    get, path = "/v1/agents/{agent}/outbox", tag = "outbox", params(Filters, Paging), security(("token" = ["approve"])),
    responses((status = 200, description = "Oldest first", body = Page<Undelivered>))
)]
pub(super) async fn list_outbox(
    Allowed { grant, .. }: Allowed<ToApprove>,
    Query(query): Query<Vec<(String, String)>>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Undelivered>>, Problem> {
    grant.agent.outbox(listing(query, paging)?).await.map(Json)
}

/// Settle an HTTP effect by what the service's own records say
#[utoipa::path(
    post, path = "/v1/agents/{agent}/outbox/{id}/resolve", tag = "outbox", request_body = Resolve,
    security(("token" = ["approve"])), responses((status = 200, description = "What became of it", body = Proposal))
)]
pub(super) async fn resolve_outbox(
    Allowed { grant, id, .. }: Allowed<ToApprove>,
    Json(body): Json<Resolve>,
) -> Result<Json<Proposal>, Problem> {
    let response = body.response.map(|response| response.get().to_owned());
    let happened = body.outcome == Finding::Applied;
    let decision = Decision::Resolve(proviso_gate::Resolution { happened, response, seen: None });
    grant.decide(&id, decision, body.note).await.map(Json)
}
