//! The node itself: its health, its metrics and its agents.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::bearer::Grants;
use crate::server::problem::{Kind, Problem};
use crate::server::reading::Page;
use crate::server::tokens::Role;
use crate::server::{Server, access};

/// How long a probe waits for one database.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, ToSchema)]
pub(super) struct Agent {
    name: String,
    /// The hash of the policy in force on this node.
    policy: String,
    /// What the token may do.
    roles: Vec<Role>,
}

/// Say that the process is alive
#[utoipa::path(get, path = "/healthz", tag = "node", responses((status = 200, description = "It is", body = str)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Say whether every agent's database answers, and fits its manifest
#[utoipa::path(get, path = "/readyz", tag = "node", responses((status = 200, description = "They do", body = str)))]
pub(super) async fn readiness(State(server): State<Arc<Server>>) -> Result<&'static str, Problem> {
    for agent in server.agents.values() {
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
        return Err(Problem::new(
            Kind::Database,
            "a database cannot be read: the server's log says why",
        ));
    }
    Ok("ok\n")
}

/// Give this node's metrics
#[utoipa::path(
    get, path = "/metrics", tag = "node", security(("token" = ["audit"])),
    responses((status = 200, description = "For Prometheus", body = str, content_type = "application/openmetrics-text"))
)]
pub(super) async fn metrics(
    State(server): State<Arc<Server>>,
    Grants(grants): Grants,
) -> Result<impl IntoResponse, Problem> {
    let audited = grants.iter().filter(|grant| grant.token.has(Role::Audit));
    let audited = Vec::from_iter(audited.map(|grant| &*grant.agent));
    if audited.is_empty() {
        return Err(access::needs(&[Role::Audit]));
    }
    for agent in &audited {
        server.metrics.sample(agent, agent.backlog().await.ok());
    }
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, media_type)], server.metrics.text(&audited)))
}

/// List the agents that the token is good for
#[utoipa::path(
    get, path = "/v1/agents", tag = "node", security(("token" = [])),
    responses((status = 200, description = "By name", body = Page<Agent>))
)]
pub(super) async fn list_agents(Grants(grants): Grants) -> Json<Page<Agent>> {
    let agents = grants.into_iter().map(|grant| Agent {
        name: grant.agent.name.clone(),
        policy: grant.agent.host().gate().policy.hash.clone(),
        roles: grant.token.roles.into_iter().collect(),
    });
    Json(Page { items: agents.collect(), next: None })
}
