//! A session of the console. It is kept in the databases of its agents, so any node can serve any
//! page, and its cookie is worth nothing once it has ended.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum::response::{IntoResponse, Redirect, Response};
use proviso_policy::value::sha256;

use crate::server::Server;
use crate::server::access::{self, Credential, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;

pub(super) const COOKIE: &str = "proviso_session";

pub(super) struct Session {
    pub grants: Vec<Grant>,
    /// The value of its cookie.
    pub secret: String,
}

impl FromRequestParts<Arc<Server>> for Session {
    type Rejection = Response;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Response> {
        let secret = cookie(&request.headers, COOKIE).to_owned();
        let credential = if secret.is_empty() {
            Credential::Malformed
        } else {
            Credential::SignIn(sha256(&secret))
        };
        match grants(server, &credential, request).await {
            Ok(grants) => Ok(Self { grants, secret }),
            Err(problem) if problem.kind == Kind::Unauthenticated => Err(to_sign_in(request)),
            Err(problem) => Err(problem.into_response()),
        }
    }
}

/// So that a link to a hold leads there, once its reader has signed in.
fn to_sign_in(request: &Parts) -> Response {
    let here = request
        .uri
        .path_and_query()
        .filter(|_| request.method == Method::GET && request.uri.path() != "/console");
    let next = here.map(|here| {
        format!(
            "?next={}",
            String::from_iter(form_urlencoded::byte_serialize(here.as_str().as_bytes()))
        )
    });
    Redirect::to(&format!("/console/sign-in{}", next.unwrap_or_default())).into_response()
}

/// Those that give a role in the console.
pub(super) async fn grants(
    server: &Arc<Server>,
    credential: &Credential,
    request: &Parts,
) -> Result<Vec<Grant>, Problem> {
    // Unlike the form's token, this also guards signing in.
    let site = request.headers.get("sec-fetch-site");
    if request.method == Method::POST && site.is_some_and(|site| site != "same-origin") {
        return Err(Problem::new(Kind::Forbidden, "this form was sent from another site"));
    }
    let mut grants = access::grants(server, credential, request).await?;
    grants.retain(|grant| grant.require(&Role::OF_THE_CONSOLE).is_ok());
    if grants.is_empty() {
        let why = "the console needs a token with the role `approve`, `audit` or `operate` for an agent of this server";
        return Err(Problem::new(Kind::Forbidden, why));
    }
    Ok(grants)
}

/// Empty if there is none.
pub(super) fn cookie<'a>(headers: &'a HeaderMap, wanted: &str) -> &'a str {
    let cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut cookies = cookies.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
    cookies.find_map(|(name, value)| (name == wanted).then_some(value)).unwrap_or_default()
}

impl Session {
    pub fn grant(&self, agent: &str, role: Role) -> Result<&Grant, Problem> {
        let grant = self.grants.iter().find(|grant| grant.agent.name == agent);
        let grant = grant.ok_or_else(|| access::out_of_scope(agent))?;
        grant.require(&[role]).map(|()| grant)
    }

    /// What each of its forms must send back. Only who has the cookie can work it out.
    pub fn csrf(&self) -> String {
        sha256(format!("csrf {}", self.secret))
    }

    pub fn check_form(&self, csrf: &str) -> Result<(), Problem> {
        // Hashed first, so that the time of the comparison tells nothing.
        match sha256(csrf) == sha256(self.csrf()) {
            true => Ok(()),
            false => Err(Problem::new(
                Kind::Forbidden,
                "this form is not from this session: load its page again",
            )),
        }
    }
}
