//! Signing in. The cookie holds the token, so any node can serve any page and revoking ends it.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum::response::{IntoResponse, Redirect, Response};
use proviso_policy::value::sha256;
use serde::Deserialize;
use tokio::time::timeout;

use super::page::{Frame, Refusal, Shown, home_of, show};
use crate::server::Server;
use crate::server::access::{self, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;

const COOKIE: &str = "proviso_token";
const LIFETIME_SECONDS: u32 = 12 * 3600;

/// This is the one body that is read before any token has been seen.
const SIGN_IN_TIME: Duration = Duration::from_secs(10);

pub(super) struct Session {
    grants: Vec<Grant>,
    /// What each of its forms must send back. Only who has the token can work it out.
    csrf: String,
}

impl FromRequestParts<Arc<Server>> for Session {
    type Rejection = Refusal;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, Refusal> {
        let cookies = request.headers.get_all(header::COOKIE).iter();
        let cookies = cookies.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let secret = cookies
            .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
            .find_map(|(name, value)| (name == COOKIE).then_some(value));
        Ok(Self::open(server, secret.unwrap_or_default(), request).await?)
    }
}

impl Session {
    async fn open(server: &Arc<Server>, secret: &str, request: &Parts) -> Result<Self, Problem> {
        // Unlike the form's token, this also guards signing in.
        let site = request.headers.get("sec-fetch-site");
        if request.method == Method::POST && site.is_some_and(|site| site != "same-origin") {
            return Err(Problem::new(Kind::Forbidden, "this form was sent from another site"));
        }
        let mut grants = access::grants(server, secret, request).await?;
        grants.retain(|grant| grant.require(&[Role::Approve, Role::Audit]).is_ok());
        if grants.is_empty() {
            let why = "the console needs a token with the role `approve` or `audit` for an agent of this server";
            return Err(Problem::new(Kind::Forbidden, why));
        }
        Ok(Self { grants, csrf: sha256(format!("csrf {secret}")) })
    }

    pub fn grant(&self, agent: &str, role: Role) -> Result<&Grant, Problem> {
        let grant = self.grants.iter().find(|grant| grant.agent.name == agent);
        let grant = grant.ok_or_else(|| access::out_of_scope(agent))?;
        grant.require(&[role]).map(|()| grant)
    }

    pub fn check_form(&self, csrf: &str) -> Result<(), Problem> {
        // Hashed first, so that the time of the comparison tells nothing.
        match sha256(csrf) == sha256(&self.csrf) {
            true => Ok(()),
            false => Err(Problem::new(
                Kind::Forbidden,
                "this form is not from this session: load its page again",
            )),
        }
    }

    pub fn frame(&self, grant: &Grant, tab: &'static str) -> Frame {
        Frame::new(&self.grants, grant, tab, &self.csrf)
    }

    fn home(&self) -> Redirect {
        Redirect::to(&self.grants.first().map(home_of).unwrap_or_default())
    }
}

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignIn {
    error: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Fields {
    #[serde(default)]
    token: String,
    #[serde(default)]
    csrf: String,
}

pub(super) async fn home(session: Session) -> Redirect {
    session.home()
}

pub(super) async fn form() -> Shown {
    show(&SignIn { error: None })
}

pub(super) async fn sign_in(
    State(server): State<Arc<Server>>,
    request: Parts,
    body: Request,
) -> Shown {
    let Ok(Ok(Form(fields))) = timeout(SIGN_IN_TIME, Form::<Fields>::from_request(body, &())).await
    else {
        return Err(Problem::new(Kind::Input, "the sign-in form did not arrive whole").into());
    };
    let secret = fields.token.trim();
    match Session::open(&server, secret, &request).await {
        Ok(session) => Ok(with_cookie(session.home(), &request.headers, secret, LIFETIME_SECONDS)),
        Err(problem) => {
            Ok(problem.with_body(show(&SignIn { error: Some(problem.detail.clone()) })?))
        }
    }
}

pub(super) async fn sign_out(
    session: Session,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Shown {
    session.check_form(&fields.csrf)?;
    Ok(with_cookie(Redirect::to("/console/sign-in"), &headers, "", 0))
}

fn with_cookie(to: Redirect, request: &HeaderMap, secret: &str, seconds: u32) -> Response {
    // Behind a proxy, only the browser knows whether the page came over TLS.
    let origin = request.get(header::ORIGIN).map(|origin| origin.as_bytes());
    let secure =
        if origin.is_some_and(|origin| origin.starts_with(b"https:")) { "; Secure" } else { "" };
    let cookie = format!(
        "{COOKIE}={secret}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    );
    ([(header::SET_COOKIE, cookie)], to).into_response()
}
