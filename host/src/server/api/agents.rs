//! The agents of a node, and operating them.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use proviso_sandbox::Binary;
use proviso_store::agents::Paused;
use serde::Serialize;
use utoipa::ToSchema;

use super::bearer::{Allowed, Known, ToDeploy, ToOperate, ToRollBack};
use super::waiting::Decide;
use crate::operate::Controls;
use crate::server::Server;
use crate::server::access::{self, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::reading::Page;
use crate::server::tokens::{Role, Token};
use crate::{Error, ErrorKind};

/// A token that may only upload, or only read metrics, is told nothing else.
const TO_LIST: [Role; 4] = [Role::Run, Role::Approve, Role::Audit, Role::Operate];

#[derive(Serialize, ToSchema)]
pub(super) struct Agent {
    name: String,
    /// The hash of the policy in force on this node. It is empty if the agent has failed.
    policy: String,
    /// What the token may do.
    roles: Vec<Role>,
    state: Condition,
    /// The hash of the component that is live.
    #[schema(required)]
    component: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused: Option<Paused>,
    /// Why it did not load, or why its last reload failed. It needs the role `audit` or `operate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Running,
    Paused,
    Failed,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Live {
    /// The hash of the upload that is now live, or null if the manifest's own component is.
    #[schema(required)]
    component: Option<String>,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
struct Component(Vec<u8>);

impl Agent {
    fn failed(name: String, token: &Token, error: Option<String>) -> Self {
        let error = error.filter(|_| token.has(Role::Audit) || token.has(Role::Operate));
        let roles = token.roles.iter().copied().collect();
        Self {
            name,
            policy: String::new(),
            roles,
            state: Condition::Failed,
            component: None,
            paused: None,
            error,
        }
    }

    async fn of(Grant { agent, token, .. }: &Grant) -> Result<Self, Problem> {
        let host = agent.host();
        let (state, own) = (host.gate().state().await.map_err(Error::from)?, &host.guests().agent);
        let component = match state.builds.last().filter(|_| host.guests().uploads.is_some()) {
            Some(upload) => Some(upload.clone()),
            None if own.path.is_some() => Some(own.sandbox().await?.sha256.clone()),
            None => None,
        };
        Ok(Self {
            policy: host.gate().policy.hash.clone(),
            state: if state.paused.is_some() { Condition::Paused } else { Condition::Running },
            component,
            paused: state.paused.clone(),
            ..Self::failed(agent.name.clone(), token, agent.error())
        })
    }
}

/// List the agents that the token is good for
#[utoipa::path(
    get, path = "/v1/agents", tag = "agents",
    security(("token" = ["run"]), ("token" = ["approve"]), ("token" = ["audit"]), ("token" = ["operate"])),
    responses((status = 200, description = "By name", body = Page<Agent>))
)]
pub(super) async fn list_agents(
    State(server): State<Arc<Server>>,
    Known(mut known): Known,
) -> Result<Json<Page<Agent>>, Problem> {
    known.retain(|grant| grant.require(&TO_LIST).is_ok());
    if known.is_empty() {
        return Err(access::needs(&TO_LIST));
    }
    let mut agents = BTreeMap::new();
    for failed in server.fleet.failed() {
        // It has no database to ask, so any that knows the token will do.
        let grant = known.iter().find(|grant| grant.token.agents.contains(&failed.name));
        agents.extend(grant.map(|grant| {
            (failed.name.clone(), Agent::failed(failed.name, &grant.token, Some(failed.error)))
        }));
    }
    for grant in known.iter().filter(|grant| grant.is_in_scope()) {
        agents.insert(grant.agent.name.clone(), Agent::of(grant).await?);
    }
    Ok(Json(Page { items: agents.into_values().collect(), next: None }))
}

/// Pause the agent on every node
///
/// Until it is resumed, its runs and approvals get 503, and its queued requests are not sent.
#[utoipa::path(
    post, path = "/v1/agents/{agent}/pause", tag = "agents", request_body = Option<Decide>,
    security(("token" = ["operate"])), responses((status = 200, description = "It is paused", body = Agent))
)]
pub(super) async fn pause(
    Allowed { grant, .. }: Allowed<ToOperate>,
    body: Option<Json<Option<Decide>>>,
) -> Result<Json<Agent>, Problem> {
    grant.set_paused(true, body.and_then(|Json(body)| body?.note)).await?;
    Agent::of(&grant).await.map(Json)
}

/// Let a paused agent go on
#[utoipa::path(
    post, path = "/v1/agents/{agent}/resume", tag = "agents", request_body = Option<Decide>,
    security(("token" = ["operate"])), responses((status = 200, description = "It is running", body = Agent))
)]
pub(super) async fn resume(
    Allowed { grant, .. }: Allowed<ToOperate>,
    body: Option<Json<Option<Decide>>>,
) -> Result<Json<Agent>, Problem> {
    grant.set_paused(false, body.and_then(|Json(body)| body?.note)).await?;
    Agent::of(&grant).await.map(Json)
}

/// Upload the agent's component
///
/// It is admitted if it compiles within the limits, and the lock file has all its imports.
#[utoipa::path(
    put, path = "/v1/agents/{agent}/component", tag = "agents", request_body(content = inline(Component), content_type = "application/octet-stream"),
    security(("token" = ["deploy"])), responses((status = 200, description = "It is live on every node", body = Live))
)]
pub(super) async fn upload(
    Allowed { grant, .. }: Allowed<ToDeploy>,
    request: Request,
) -> Result<Json<Live>, Problem> {
    let busy = |_| Problem::new(Kind::Overloaded, "another upload for this agent is in hand");
    let _turn = grant.agent.uploading.try_lock().map_err(busy)?;
    let bytes =
        Bytes::from_request(request, &()).await.map_err(|refusal| match refusal.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::with_status(
                status,
                Kind::Input,
                format!("a component may be at most {} bytes", Binary::MAX_BYTES),
            ),
            status => Problem::with_status(status, Kind::Input, refusal.body_text()),
        })?;
    let deployed = grant.agent.host().deploy(bytes[..].into(), grant.operator(None)?).await;
    let mut state = deployed.map_err(|error| match error.kind() {
        ErrorKind::Agent => Problem::new(Kind::Input, error.to_string()),
        _ => error.into(),
    })?;
    tracing::info!(
        agent = grant.agent.name,
        token = grant.token.name,
        component = state.builds.last(),
        "deployed"
    );
    Ok(Json(Live { component: state.builds.pop() }))
}

/// Go back to the component that was live before the last upload
#[utoipa::path(
    post, path = "/v1/agents/{agent}/rollback", tag = "agents", request_body = Option<Decide>,
    security(("token" = ["operate"]), ("token" = ["deploy"])), responses((status = 200, description = "It is live on every node", body = Live))
)]
pub(super) async fn roll_back(
    Allowed { grant, .. }: Allowed<ToRollBack>,
    body: Option<Json<Option<Decide>>>,
) -> Result<Json<Live>, Problem> {
    let operator = grant.operator(body.and_then(|Json(body)| body?.note))?;
    let mut state = Controls::of(&grant.agent.host()).roll_back(operator).await?;
    tracing::info!(
        agent = grant.agent.name,
        token = grant.token.name,
        component = state.builds.last(),
        "rolled back"
    );
    Ok(Json(Live { component: state.builds.pop() }))
}
