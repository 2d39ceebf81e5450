//! The JSON API. It takes a bearer token, and never a cookie.

mod agents;
mod audit;
mod bearer;
mod node;
mod openapi;
mod runs;
mod stream;
mod waiting;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post, put};
use proviso_sandbox::Binary;

use super::Server;

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/healthz", get(node::health))
        .route("/readyz", get(node::readiness))
        .route("/metrics", get(node::metrics))
        .route("/openapi.json", get(openapi::document))
        .route("/v1/agents", get(agents::list_agents))
        .route("/v1/agents/{agent}/pause", post(agents::pause))
        .route("/v1/agents/{agent}/resume", post(agents::resume))
        .route(
            "/v1/agents/{agent}/component",
            put(agents::upload).layer(DefaultBodyLimit::max(Binary::MAX_BYTES as usize)),
        )
        .route("/v1/agents/{agent}/rollback", post(agents::roll_back))
        .route("/v1/agents/{agent}/reach", get(audit::get_reach))
        .route("/v1/agents/{agent}/proposals", post(runs::apply_proposals))
        .route("/v1/agents/{agent}/runs", post(runs::start_run).get(audit::list_runs))
        .route("/v1/agents/{agent}/runs/{id}", get(runs::get_run))
        .route("/v1/agents/{agent}/runs/{id}/entries", get(audit::list_entries))
        .route("/v1/agents/{agent}/holds", get(waiting::list_holds))
        .route("/v1/agents/{agent}/holds/{id}/approve", post(waiting::approve_hold))
        .route("/v1/agents/{agent}/holds/{id}/deny", post(waiting::deny_hold))
        .route("/v1/agents/{agent}/holds/{id}/confirm", post(runs::confirm_hold))
        .route("/v1/agents/{agent}/holds/{id}/decline", post(runs::decline_hold))
        .route("/v1/agents/{agent}/outbox", get(waiting::list_outbox))
        .route("/v1/agents/{agent}/outbox/{id}/resolve", post(waiting::resolve_outbox))
}
