//! The pages where a person decides: holds, and the outbox.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect};
use proviso_gate::Undelivered;
use proviso_policy::Preview;
use proviso_policy::value::Outgoing;
use proviso_store::ledger::run_of;
use serde::Deserialize;

use super::page::{Frame, Shown, base_of, show};
use super::session::Session;
use super::text::{self, plain};
use crate::server::access::{Decision, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::reading::{Page, Paging};
use crate::server::tokens::Role;
use crate::{Hold, Proposal};

#[derive(Template)]
#[template(path = "holds.html")]
struct Holds {
    frame: Frame,
    decided: Option<Proposal>,
    count: i64,
    cards: Vec<Card>,
    next: Option<String>,
}

struct Card {
    hold: Hold,
    about: String,
    steps: Vec<Step>,
    /// Whether the person looking at it started its run.
    is_own: bool,
}

/// One thing that approval would do.
struct Step {
    kind: &'static str,
    text: String,
    values: Vec<String>,
}

#[derive(Template)]
#[template(path = "outbox.html")]
struct Outbox {
    frame: Frame,
    decided: Option<Proposal>,
    rows: Vec<(Undelivered, Vec<Step>)>,
    next: Option<String>,
}

/// The proposal that was decided just before this page.
#[derive(Deserialize)]
pub(super) struct After {
    decided: Option<String>,
}

impl After {
    async fn proposal(self, grant: &Grant) -> Result<Option<Proposal>, Problem> {
        let Some(id) = self.decided else { return Ok(None) };
        let run = grant.agent.run(run_of(&id)).await?;
        Ok(run.proposals.into_iter().find(|proposal| proposal.id == id))
    }
}

pub(super) async fn holds(
    session: Session,
    Path(agent): Path<String>,
    Query(paging): Query<Paging>,
    Query(after): Query<After>,
) -> Shown {
    let grant = session.grant(&agent, Role::Approve)?;
    let (Page { items, next }, host) = (grant.agent.holds(paging).await?, grant.agent.host());
    let cards = items.into_iter().map(|hold| {
        let mut steps = Vec::new();
        for effect in &hold.effects {
            match Preview::deserialize(effect) {
                Ok(effect) => preview(&mut steps, "SQL", &effect),
                Err(_) => {
                    steps.push(Step { kind: "Effect", text: plain(effect), values: Vec::new() })
                }
            }
        }
        let action = host.gate().policy.actions.get(&*hold.proposal.action);
        Card {
            about: action.and_then(|action| action.about.clone()).unwrap_or_default(),
            is_own: hold
                .started_by
                .as_ref()
                .is_some_and(|by| by.eq_ignore_ascii_case(&grant.token.name)),
            steps,
            hold,
        }
    });
    let cards = cards.collect();
    let (decided, count) = (after.proposal(grant).await?, grant.agent.backlog().await?.holds);
    show(&Holds { frame: session.frame(grant, "holds"), decided, count, cards, next })
}

fn preview(steps: &mut Vec<Step>, kind: &'static str, effect: &Preview) {
    match effect {
        Preview::Sql { sql, values } => {
            let text = sql.lines().map(str::trim).collect::<Vec<_>>().join("\n");
            steps.push(Step {
                kind,
                text,
                values: values.iter().map(ToString::to_string).collect(),
            });
        }
        Preview::Http { request, on_success, on_failure } => {
            steps.push(sending(request));
            on_success.iter().for_each(|effect| preview(steps, "If done", effect));
            on_failure.iter().for_each(|effect| preview(steps, "If not", effect));
        }
    }
}

fn sending(request: &Outgoing) -> Step {
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}"));
    let values = headers.chain(request.body.iter().map(|body| body.text().to_owned())).collect();
    Step {
        kind: if request.method == Outgoing::TOOL { "MCP" } else { "HTTP" },
        text: request.to_string(),
        values,
    }
}

pub(super) async fn outbox(
    session: Session,
    Path(agent): Path<String>,
    Query(paging): Query<Paging>,
    Query(after): Query<After>,
) -> Shown {
    let grant = session.grant(&agent, Role::Approve)?;
    let Page { items, next } = grant.agent.outbox(paging).await?;
    let rows = items.into_iter().map(|row| {
        let steps = vec![sending(&row.request)];
        (row, steps)
    });
    let decided = after.proposal(grant).await?;
    show(&Outbox { frame: session.frame(grant, "outbox"), decided, rows: rows.collect(), next })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    csrf: String,
    id: String,
    decision: String,
    note: Option<String>,
    response: Option<String>,
}

pub(super) async fn decide(
    session: Session,
    Path(agent): Path<String>,
    Form(form): Form<Fields>,
) -> Shown {
    session.check_form(&form.csrf)?;
    let grant = session.grant(&agent, Role::Approve)?;
    let response = form.response.filter(|response| !response.trim().is_empty());
    let (tab, decision) = match &*form.decision {
        "approve" => ("holds", Decision::Approve),
        "deny" => ("holds", Decision::Deny),
        "applied" => ("outbox", Decision::Resolve(true, response)),
        "failed" => ("outbox", Decision::Resolve(false, response)),
        _ => return Err(Problem::new(Kind::Input, "the form has no decision").into()),
    };
    let decided = grant.decide(&form.id, decision, form.note).await?;
    Ok(Redirect::to(&format!("{}/{tab}?decided={}", base_of(grant), decided.id)).into_response())
}
