//! From an `Authorization` header to a grant. These run before a request's body is read.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde::Deserialize;

use crate::server::Server;
use crate::server::access::{self, Credential, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;

/// The roles of which a route needs one.
pub(super) trait Roles {
    const ANY_OF: &[Role];
}

macro_rules! roles {
    ($($name:ident: $($role:ident)|+;)*) => {$(
        pub(super) struct $name;

        impl Roles for $name {
            const ANY_OF: &[Role] = &[$(Role::$role),+];
        }
    )*};
}

roles! {
    ToRun: Run;
    ToApprove: Approve;
    ToAudit: Audit;
    ToRunOrAudit: Run | Audit;
    ToOperate: Operate;
    ToDeploy: Deploy;
    ToRollBack: Operate | Deploy;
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
        let credential = credential(request)?;
        let Path(Place { agent, id }) =
            place.map_err(|why| Problem::new(Kind::NotFound, why.body_text()))?;
        let grant = access::grant(server, &credential, &agent, request).await?;
        grant.require(R::ANY_OF).map(|()| Self { grant, id, roles: PhantomData })
    }
}

/// A token as each agent knows it. Those that it is not good for are among them.
pub(super) struct Known(pub Vec<Grant>);

impl FromRequestParts<Arc<Server>> for Known {
    type Rejection = Problem;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Problem> {
        access::known(server, &credential(request)?, request).await.map(Self)
    }
}

fn credential(request: &Parts) -> Result<Credential, Problem> {
    let header = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(Credential::of_token(secret.trim()))
        }
        _ => Err(Problem::new(
            Kind::Unauthenticated,
            "send `Authorization: Bearer TOKEN`; `proviso token create` makes a token",
        )),
    }
}
