//! What every page shares: its frame, its rendering and its errors.

use askama::Template;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::text::visible;
use crate::server::access::Grant;
use crate::server::problem::{Kind, Problem};
use crate::server::tokens::Role;

pub(super) type Shown = Result<Response, Refusal>;

const TABS: [(&str, &str, Role); 4] = [
    ("Approvals", "holds", Role::Approve),
    ("Outbox", "outbox", Role::Approve),
    ("Ledger", "runs", Role::Audit),
    ("Reach", "reach", Role::Audit),
];

/// The navigation around a page.
pub(super) struct Frame {
    /// Where the agent's pages are.
    pub base: String,
    pub holder: String,
    pub may_audit: bool,
    pub csrf: String,
    pub agents: Vec<Link>,
    pub tabs: Vec<Link>,
}

pub(super) struct Link {
    pub text: String,
    pub href: String,
    pub is_current: bool,
}

impl Frame {
    pub fn new(all: &[Grant], grant: &Grant, tab: &str, csrf: &str) -> Self {
        let (agent, base) = (&grant.agent.name, base_of(grant));
        let tabs =
            TABS.iter().filter(|(.., role)| grant.token.has(*role)).map(|(text, path, _)| Link {
                text: (*text).to_owned(),
                href: format!("{base}/{path}"),
                is_current: *path == tab,
            });
        let agents = all.iter().map(|other| Link {
            text: other.agent.name.clone(),
            href: format!("{}/{tab}", base_of(other)),
            is_current: other.agent.name == *agent,
        });
        Self {
            tabs: tabs.collect(),
            agents: agents.collect(),
            holder: grant.token.name.clone(),
            may_audit: grant.token.has(Role::Audit),
            csrf: csrf.to_owned(),
            base,
        }
    }
}

pub(super) fn base_of(grant: &Grant) -> String {
    format!("/console/agents/{}", grant.agent.name)
}

pub(super) fn home_of(grant: &Grant) -> String {
    format!("{}/{}", base_of(grant), if grant.token.has(Role::Approve) { "holds" } else { "runs" })
}

pub(super) fn show(page: &impl Template) -> Shown {
    let html = page.render().map_err(|error| Problem::new(Kind::Internal, error.to_string()))?;
    Ok(Html(visible(&html)).into_response())
}

/// A problem, as a page.
#[derive(Template)]
#[template(path = "refusal.html")]
pub(super) struct Refusal {
    problem: Problem,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match (self.problem.kind, show(&self)) {
            (Kind::Unauthenticated, _) => Redirect::to("/console/sign-in").into_response(),
            (_, Ok(page)) => self.problem.with_body(page),
            (_, Err(Self { problem })) => problem.into_response(),
        }
    }
}
