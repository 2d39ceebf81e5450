//! The requests that are not settled, and the page of one.

use std::collections::HashMap;

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query};
use proviso_gate::{Resolution, Undelivered};
use proviso_store::ledger::{self, run_of};
use proviso_store::outbox::{self, State};

use super::answer::{Answer, Field};
use super::deciding::{self, Mishap, Place};
use super::dossier::{Dossier, Statement};
use super::filters::{Filters, Pairs};
use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text;
use crate::server::access::{Decision, Grant};
use crate::server::problem::{Kind, Problem};
use crate::server::reading::{Page, Paging};
use crate::server::tokens::Role;

#[derive(Template)]
#[template(path = "outbox.html")]
struct Outbox {
    frame: Frame,
    form: Filters,
    page: Page<Undelivered>,
}

pub(super) async fn list(
    session: Session,
    Path(agent): Path<String>,
    Query(query): Query<Pairs>,
    Query(paging): Query<Paging>,
) -> Shown {
    let grant = session.grant(&agent, Role::Approve)?;
    let form = Filters::new(grant, query);
    let page = grant.agent.outbox(form.listing(paging)?).await?;
    show(&Outbox { frame: Frame::new(&session, grant, "outbox").await?, form, page })
}

fn proposed_at(id: &str) -> String {
    ledger::started_at(run_of(id)).map(|at| at.to_string()).unwrap_or_default()
}

fn state(row: &Undelivered) -> &'static str {
    match row.state {
        State::Queued => "queued",
        State::Sending => "sending",
        State::InDoubt => "in doubt",
    }
}

#[derive(Template)]
#[template(path = "request.html")]
struct RequestPage {
    frame: Frame,
    dossier: Dossier,
    /// None once it is settled.
    row: Option<Undelivered>,
    statements: Vec<Statement>,
    fields: Vec<Field>,
    place: Place,
    mishap: Option<Mishap>,
}

/// The form's fields, by name.
type Typed = HashMap<String, String>;

pub(super) async fn one(
    session: Session,
    Path((agent, id)): Path<(String, String)>,
    Query(place): Query<Place>,
) -> Shown {
    page(&session, session.grant(&agent, Role::Approve)?, &id, place, &Typed::new(), None).await
}

async fn row(grant: &Grant, id: &str) -> Result<Option<Undelivered>, Problem> {
    let (name, run) = (grant.agent.name.clone(), run_of(id).to_owned());
    let items = grant.agent.read(move |db| outbox::of_run(db, &name, &run)).await?;
    let item = items.into_iter().find(|item| item.delivery.proposal.id == id);
    Ok(item.map(|item| {
        Undelivered::new(&grant.agent.host().gate().policy, item, serde_json::Value::Null)
    }))
}

fn typed_in(form: &Typed) -> impl Fn(&str) -> String {
    |name| form.get(name).map(|value| value.trim().to_owned()).unwrap_or_default()
}

async fn page(
    session: &Session,
    grant: &Grant,
    id: &str,
    place: Place,
    form: &Typed,
    mishap: Option<Mishap>,
) -> Shown {
    let (row, dossier) = (row(grant, id).await?, Dossier::load(grant, id).await?);
    let fields = Answer {
        returns: row.as_ref().and_then(|row| row.returns.as_ref()),
        typed: &typed_in(form),
    }
    .fields();
    let statements = Vec::from_iter(row.iter().map(|row| Statement::of_request(&row.request)));
    let (frame, problem) = (
        Frame::new(session, grant, "outbox").await?,
        mishap.as_ref().map(|mishap| mishap.problem.clone()),
    );
    let page = show(&RequestPage { frame, dossier, row, statements, fields, place, mishap })?;
    Ok(match problem {
        Some(problem) => problem.with_body(page),
        None => page,
    })
}

pub(super) async fn resolve(
    session: Session,
    Path((agent, id)): Path<(String, String)>,
    Form(form): Form<Typed>,
) -> Shown {
    let typed = typed_in(&form);
    session.check_form(&typed("csrf"))?;
    let (grant, note, back) = (session.grant(&agent, Role::Approve)?, typed("note"), typed("back"));
    let row = row(grant, &id).await?;
    let decision = decision(row.as_ref(), &typed)
        .map_err(|why| Mishap { problem: Problem::new(Kind::Input, why), note: note.clone() });
    let decided = match decision {
        Ok(decision) => deciding::decide(grant, "outbox", &id, decision, note, &back).await,
        Err(mishap) => Err(mishap),
    };
    match decided {
        Ok(redirect) => Ok(redirect),
        Err(mishap) => {
            page(&session, grant, &id, Place { back, deciding: false }, &form, Some(mishap)).await
        }
    }
}

fn decision(row: Option<&Undelivered>, typed: &dyn Fn(&str) -> String) -> Result<Decision, String> {
    // A second click must not settle the proposal's next request, nor a cancel one that has been tried since.
    if row.is_some_and(|row| typed("seen") != seen(row)) {
        return Err(
            "the request has moved on since you opened this page: look at it again".to_owned()
        );
    }
    let answer = Answer { returns: row.and_then(|row| row.returns.as_ref()), typed };
    let (happened, response) = match &*typed("decision") {
        "applied" => (true, answer.json()?),
        "failed" if answer.fields().iter().all(|field| field.value.is_empty()) => (false, None),
        "failed" => (false, answer.json()?),
        _ => return Err("the form has no decision".to_owned()),
    };
    Ok(Decision::Resolve(Resolution { happened, response, seen: row.map(|row| row.progress) }))
}

/// What a form was drawn for.
fn seen(row: &Undelivered) -> String {
    proviso_policy::value::sha256(proviso_policy::value::to_json_text(&(
        &row.request,
        row.progress,
    )))
}
