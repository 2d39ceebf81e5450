//! The node itself: its health and its metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use tokio::time::timeout;

use super::bearer::Known;
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;
use crate::server::{Server, access};

/// How long a probe waits for one database.
const PATIENCE: Duration = Duration::from_secs(5);

/// Say that the process is alive
#[utoipa::path(get, path = "/healthz", tag = "node", responses((status = 200, description = "It is", body = str)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Say whether every agent's database answers, and fits its manifest
///
/// Of the agents in a folder of projects, one that does is enough.
#[utoipa::path(get, path = "/readyz", tag = "node", responses((status = 200, description = "They do", body = str)))]
pub(super) async fn readiness(State(server): State<Arc<Server>>) -> Result<&'static str, Problem> {
    let (agents, mut unready) = (server.fleet.agents(), Vec::new());
    for agent in &agents {
        let host = agent.host();
        let probe =
            async { host.gate().live.confirm().await.and(host.gate().reader.probe().await) };
        let error = match timeout(PATIENCE, probe).await {
            Ok(Ok(true)) => continue,
            Ok(Ok(false)) => "Proviso's tables are missing".to_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the database does not answer".to_owned(),
        };
        tracing::error!(agent = agent.name, error, "not ready");
        unready.push(agent);
    }
    match unready.len() == agents.len() || unready.iter().any(|agent| !agent.is_from_a_folder) {
        true => Err(Problem::new(
            Kind::Database,
            "a database cannot be read: the server's log says why",
        )),
        false => Ok("ok\n"),
    }
}

/// Give this node's metrics
#[utoipa::path(
    get, path = "/metrics", tag = "node", security(("token" = ["audit"]), ("token" = ["metrics"])),
    responses((status = 200, description = "For Prometheus", body = str, content_type = "application/openmetrics-text"))
)]
pub(super) async fn metrics(
    State(server): State<Arc<Server>>,
    Known(known): Known,
) -> Result<impl IntoResponse, Problem> {
    let roles = [Role::Audit, Role::Metrics];
    let audited = known.iter().filter(|grant| grant.is_in_scope() && grant.require(&roles).is_ok());
    let audited = Vec::from_iter(audited.map(|grant| &*grant.agent));
    if audited.is_empty() {
        return Err(access::needs(&roles));
    }
    for agent in &audited {
        server.metrics.sample(agent, agent.backlog().await.ok());
    }
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, media_type)], server.metrics.text(&audited)))
}
