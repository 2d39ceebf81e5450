//! From an `Authorization` header to a grant. These run before a request's body is read.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde::Deserialize;

use crate::server::Server;
use crate::server::access::{self, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;

/// The roles of which a route needs one.
pub(super) trait Roles {
    const ANY_OF: &[Role];
}

pub(super) struct ToRun;
pub(super) struct ToApprove;
pub(super) struct ToAudit;
pub(super) struct ToRunOrAudit;

impl Roles for ToRun {
    const ANY_OF: &[Role] = &[Role::Run];
}

impl Roles for ToApprove {
    const ANY_OF: &[Role] = &[Role::Approve];
}

impl Roles for ToAudit {
    const ANY_OF: &[Role] = &[Role::Audit];
}

impl Roles for ToRunOrAudit {
    const ANY_OF: &[Role] = &[Role::Run, Role::Audit];
}

/// A token with the right role for the agent in the path.
pub(super) struct Allowed<R> {
    pub grant: Grant,
    /// The run or proposal in the path, if the route has one.
    pub id: String,
    roles: PhantomData<R>,
}

impl<R: Roles> FromRequestParts<Arc<Server>> for Allowed<R> {
    type Rejection = Problem;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Place {
            agent: String,
            #[serde(default)]
            id: String,
        }

        let place = Path::<Place>::from_request_parts(request, server).await;
        let secret = secret(request)?;
        let Path(Place { agent, id }) =
            place.map_err(|why| Problem::new(Kind::NotFound, why.body_text()))?;
        let grant = access::grant(server, secret, &agent, request).await?;
        grant.require(R::ANY_OF).map(|()| Self { grant, id, roles: PhantomData })
    }
}

/// All that a token is good for.
pub(super) struct Grants(pub Vec<Grant>);

impl FromRequestParts<Arc<Server>> for Grants {
    type Rejection = Problem;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Problem> {
        access::grants(server, secret(request)?, request).await.map(Self)
    }
}

fn secret(request: &Parts) -> Result<&str, Problem> {
    let header = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => Ok(secret.trim()),
        _ => Err(Problem::new(
            Kind::Unauthenticated,
            "send `Authorization: Bearer TOKEN`; `proviso token create` makes a token",
        )),
    }
}
