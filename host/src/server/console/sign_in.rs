//! Signing in, with a token or by OpenID Connect, and signing out.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{FromRequest, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use jiff::Timestamp;
use proviso_policy::value::sha256;
use proviso_store::{Transaction, sign_ins};
use serde::Deserialize;
use tokio::time::timeout;

use super::page::{Shown, show};
use super::session::{self, COOKIE, Session, cookie};
use super::text;
use crate::Error;
use crate::run::random;
use crate::server::Server;
use crate::server::access::{Credential, SignedIn};
use crate::server::agent::Agent;
use crate::server::oidc::Provider;
use crate::server::problem::{Kind, Problem};

const LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// What the browser keeps while it is at the provider, and for how long.
const FLOW_COOKIE: &str = "proviso_signing_in";
const FLOW_TIME: Duration = Duration::from_secs(600);

/// This is the one body that is read before anyone is known.
const FORM_TIME: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignIn {
    error: Option<String>,
    next: String,
    has_provider: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    token: String,
    csrf: String,
    /// The page to go on to.
    next: String,
    /// These two come from the provider.
    state: String,
    code: String,
}

pub(super) async fn form(State(server): State<Arc<Server>>, Query(fields): Query<Fields>) -> Shown {
    show(&SignIn { error: None, next: fields.next, has_provider: server.oidc.is_some() })
}

pub(super) async fn with_token(
    State(server): State<Arc<Server>>,
    request: Parts,
    body: Request,
) -> Shown {
    let Ok(Ok(Form(fields))) = timeout(FORM_TIME, Form::<Fields>::from_request(body, &())).await
    else {
        return Err(Problem::new(Kind::Input, "the sign-in form did not arrive whole"));
    };
    let token = fields.token.trim();
    match session::grants(&server, &Credential::of_token(token), &request).await {
        Ok(grants) => {
            let agents = Vec::from_iter(grants.into_iter().map(|grant| grant.agent));
            begin(&server, &agents, SignedIn::Token(sha256(token)), &fields.next, &request.headers)
                .await
        }
        Err(problem) => refused(&server, problem, fields.next),
    }
}

pub(super) async fn to_provider(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    Query(fields): Query<Fields>,
) -> Shown {
    let secret = hex::encode(random::<32>()?);
    match provider(&server)?.start(&secret).await {
        Ok(address) => {
            let kept = format!("{secret}.{}", hex::encode(destination(&fields.next)));
            Ok((
                [set_cookie(&server, &headers, FLOW_COOKIE, &kept, FLOW_TIME)],
                Redirect::to(&address),
            )
                .into_response())
        }
        Err(error) => refused(&server, provider_failed(&error), fields.next),
    }
}

pub(super) async fn from_provider(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    Query(fields): Query<Fields>,
) -> Shown {
    let (provider, (secret, next)) =
        (provider(&server)?, cookie(&headers, FLOW_COOKIE).split_once('.').unwrap_or_default());
    let next =
        hex::decode(next).ok().and_then(|next| String::from_utf8(next).ok()).unwrap_or_default();
    if fields.code.is_empty() {
        return refused(
            &server,
            Problem::new(Kind::Forbidden, "your provider did not sign you in"),
            next,
        );
    } else if !Provider::is_of(&fields.state, secret) {
        return refused(
            &server,
            Problem::new(
                Kind::Forbidden,
                "this sign-in was not started in this browser, or took too long: try again",
            ),
            next,
        );
    }
    let person = match provider.finish(secret, fields.code).await {
        Ok(person) => person,
        Err(error) => return refused(&server, provider_failed(&error), next),
    };
    let mut agents = server.fleet.agents();
    agents.retain(|agent| provider.token(&person, &agent.name).is_some());
    if agents.is_empty() {
        return refused(
            &server,
            Problem::new(
                Kind::Forbidden,
                format!("you are {}, and in no group that has a role here", person.name),
            ),
            next,
        );
    }
    tracing::info!(person = person.name, "signed in");
    begin(&server, &agents, SignedIn::Person(person), &next, &headers).await
}

pub(super) async fn sign_out(
    State(server): State<Arc<Server>>,
    session: Session,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Shown {
    session.check_form(&fields.csrf)?;
    for grant in &session.grants {
        let hash = sha256(&session.secret);
        write(&grant.agent, move |tx| sign_ins::remove(tx, &hash)).await?;
    }
    Ok((
        [set_cookie(&server, &headers, COOKIE, "", Duration::ZERO)],
        Redirect::to("/console/sign-in"),
    )
        .into_response())
}

async fn begin(
    server: &Server,
    agents: &[Arc<Agent>],
    who: SignedIn,
    next: &str,
    headers: &HeaderMap,
) -> Shown {
    let (secret, expires) = (hex::encode(random::<32>()?), Timestamp::now() + LIFETIME);
    for agent in agents {
        let (hash, who) = (sha256(&secret), who.clone());
        write(agent, move |tx| sign_ins::add(tx, &hash, expires, &who)).await?;
    }
    let cookies = [
        set_cookie(server, headers, COOKIE, &secret, LIFETIME),
        set_cookie(server, headers, FLOW_COOKIE, "", Duration::ZERO),
    ];
    Ok((AppendHeaders(cookies), Redirect::to(destination(next))).into_response())
}

async fn write(
    agent: &Agent,
    work: impl Fn(&mut Transaction<'_>) -> proviso_store::Result<()> + Send + 'static,
) -> Result<(), Error> {
    Ok(agent.host().gate().writer()?.write(work).await?)
}

/// Only ever a page of the console.
fn destination(next: &str) -> &str {
    let is_ours =
        next.starts_with("/console/agents/") && next.bytes().all(|byte| byte.is_ascii_graphic());
    if is_ours && next.len() < 1024 { next } else { "/console" }
}

fn provider(server: &Server) -> Result<&Provider, Problem> {
    server
        .oidc
        .as_deref()
        .ok_or_else(|| Problem::new(Kind::NotFound, "this server has no provider to sign in with"))
}

fn provider_failed(error: &anyhow::Error) -> Problem {
    tracing::error!(error = format!("{error:#}"), "a sign-in failed at the provider");
    Problem::new(
        Kind::Service,
        "your provider could not be asked, or its answer was not accepted: the server's log says why",
    )
}

fn refused(server: &Server, problem: Problem, next: String) -> Shown {
    let page = SignIn {
        error: Some(text::sentence(&problem.detail)),
        next,
        has_provider: server.oidc.is_some(),
    };
    Ok(problem.with_body(show(&page)?))
}

/// `Lax`, so that a link from a notice opens its page. No GET changes anything.
fn set_cookie(
    server: &Server,
    request: &HeaderMap,
    name: &str,
    value: &str,
    lasts: Duration,
) -> (header::HeaderName, String) {
    // Behind a proxy, only the browser knows whether the page came over TLS.
    let is_over_tls =
        request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"))
            || server.oidc.as_deref().is_some_and(Provider::is_over_tls);
    let (seconds, secure) = (lasts.as_secs(), if is_over_tls { "; Secure" } else { "" });
    (
        header::SET_COOKIE,
        format!("{name}={value}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
    )
}
