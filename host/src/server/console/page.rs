//! What every page shares: its frame, its rendering and its errors.

use askama::Template;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use proviso_store::agents::Paused;

use super::session::Session;
use super::text::{self, visible};
use crate::Error;
use crate::server::access::Grant;
use crate::server::problem::{Kind, MEDIA_TYPE, Problem};
use crate::server::requests::NO_ROUTE;
use crate::server::tokens::Role;

/// [`as_page`] makes a page of the problem.
pub(super) type Shown = Result<Response, Problem>;

/// The navigation around a page.
#[derive(Default)]
pub(super) struct Frame {
    pub holder: String,
    pub csrf: String,
    /// Empty on a page that is about all agents.
    pub agent: String,
    /// Where the agent's pages are.
    pub base: String,
    pub may_audit: bool,
    pub may_approve: bool,
    pub paused: Option<Paused>,
    pub tabs: Vec<Tab>,
}

pub(super) struct Tab {
    pub text: &'static str,
    pub path: &'static str,
    /// How many wait there.
    pub count: i64,
    pub is_current: bool,
}

impl Frame {
    pub fn of_all(session: &Session) -> Self {
        let holder =
            session.grants.first().map(|grant| grant.token.name.clone()).unwrap_or_default();
        Self { holder, csrf: session.csrf(), ..Self::default() }
    }

    pub async fn new(session: &Session, grant: &Grant, current: &str) -> Result<Self, Problem> {
        let (backlog, host) = (grant.agent.backlog().await?, grant.agent.host());
        let tabs = [
            ("Approvals", "holds", Role::Approve, backlog.holds),
            ("Outbox", "outbox", Role::Approve, backlog.outbox),
            ("Ledger", "runs", Role::Audit, 0),
            ("Reach", "reach", Role::Audit, 0),
        ];
        let tabs = tabs.into_iter().filter(|(_, _, role, _)| grant.token.has(*role));
        Ok(Self {
            agent: grant.agent.name.clone(),
            base: base_of(grant),
            may_audit: grant.token.has(Role::Audit),
            may_approve: grant.token.has(Role::Approve),
            paused: host.gate().state().await.map_err(Error::from)?.paused.clone(),
            tabs: tabs
                .map(|(text, path, _, count)| Tab {
                    text,
                    path,
                    count,
                    is_current: path == current,
                })
                .collect(),
            ..Self::of_all(session)
        })
    }
}

pub(super) fn base_of(grant: &Grant) -> String {
    format!("/console/agents/{}", grant.agent.name)
}

pub(super) fn show(page: &impl Template) -> Shown {
    let html = page.render().map_err(|error| Problem::new(Kind::Internal, error.to_string()))?;
    Ok(Html(visible(&html)).into_response())
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    heading: &'static str,
    detail: String,
    offers_sign_in: bool,
}

/// Makes a page of a problem, whichever part of the server raised it.
pub(in crate::server) fn as_page(response: Response) -> Response {
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == MEDIA_TYPE);
    let Some(problem) = response.extensions().get::<Problem>().filter(|_| is_json) else {
        return response;
    };
    let heading = match problem.kind {
        Kind::NotFound => "That is not here",
        Kind::Forbidden | Kind::Unauthenticated => "You may not do that",
        Kind::Input => "That was not understood",
        Kind::Conflict => "That can no longer be done",
        Kind::Paused => "The agent is paused",
        Kind::Overloaded | Kind::Database | Kind::Service => "That did not work just now",
        Kind::Internal => "Something went wrong in Proviso",
    };
    // These are worded for programmers.
    let detail = match StatusCode::from_u16(problem.status) {
        Ok(
            StatusCode::BAD_REQUEST
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::UNSUPPORTED_MEDIA_TYPE,
        ) => "a part of the address, or of the form, is not valid",
        Ok(StatusCode::NOT_FOUND) if problem.detail == NO_ROUTE => {
            "there is no page at this address"
        }
        _ => &problem.detail,
    };
    let offers_sign_in = matches!(problem.kind, Kind::Forbidden | Kind::Unauthenticated);
    match show(&ProblemPage { heading, detail: text::sentence(detail), offers_sign_in }) {
        Ok(page) => problem.with_body(page),
        Err(_) => response,
    }
}
