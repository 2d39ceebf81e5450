//! The ledger, and an agent's reach.

use axum::Json;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use proviso_store::ledger::Link;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::bearer::{Allowed, ToAudit};
use crate::audit::Summary;
use crate::server::problem::Problem;
use crate::server::reading::{Filters, Page, Paging, listing};

/// One entry of the ledger.
#[derive(Serialize, ToSchema)]
pub(super) struct Entry {
    /// Its number in its run, from 1.
    seq: i64,
    at: String,
    kind: String,
    /// The proposal that it is about.
    subject: Option<String>,
    #[schema(value_type = Value)]
    body: Option<Box<RawValue>>,
    #[schema(value_type = Value)]
    data: Option<Box<RawValue>>,
    hash: String,
}

/// List or search the runs
///
/// A page looks at no more than 10,000 runs, so it can be short or empty and still have a `next`.
#[utoipa::path(
    get, path = "/v1/agents/{agent}/runs", tag = "audit", params(Filters, Paging), security(("token" = ["audit"])),
    responses((status = 200, description = "Newest first", body = Page<Summary>))
)]
pub(super) async fn list_runs(
    Allowed { grant, .. }: Allowed<ToAudit>,
    Query(query): Query<Vec<(String, String)>>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Summary>>, Problem> {
    grant.agent.runs(listing(query, paging)?).await.map(Json)
}

/// Read a run's entries in the ledger
#[utoipa::path(
    get, path = "/v1/agents/{agent}/runs/{id}/entries", tag = "audit", params(Paging), security(("token" = ["audit"])),
    responses((status = 200, description = "In order", body = Page<Entry>))
)]
pub(super) async fn list_entries(
    Allowed { grant, id, .. }: Allowed<ToAudit>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Entry>>, Problem> {
    let Page { items, next } = grant.agent.entries(&id, paging).await?;
    let items = items.into_iter().map(|Link { seq, hash, line }| Entry {
        seq,
        at: line.at,
        kind: line.kind,
        subject: line.subject,
        body: serde_json::from_str(&line.body).ok(),
        data: line.data.and_then(|data| serde_json::from_str(&data).ok()),
        hash,
    });
    Ok(Json(Page { items: items.collect(), next }))
}

/// Show what the agent can reach, and at worst spend
#[utoipa::path(
    get, path = "/v1/agents/{agent}/reach", tag = "audit", security(("token" = ["audit"])),
    responses((status = 200, description = "As `proviso inspect --json` gives it", body = Object))
)]
pub(super) async fn get_reach(
    Allowed { grant, .. }: Allowed<ToAudit>,
) -> Result<Response, Problem> {
    Ok(Json(&*grant.agent.reach().await?).into_response())
}
