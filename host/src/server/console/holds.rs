//! The queue of holds, and the page of one.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query};
use jiff::Timestamp;
use proviso_store::holds;
use proviso_store::ledger::run_of;
use serde::Deserialize;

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
use crate::{Hold, Outcome, Party};

#[derive(Template)]
#[template(path = "holds.html")]
struct Queue {
    frame: Frame,
    form: Filters,
    page: Page<Hold>,
}

pub(super) async fn list(
    session: Session,
    Path(agent): Path<String>,
    Query(query): Query<Pairs>,
    Query(paging): Query<Paging>,
) -> Shown {
    let grant = session.grant(&agent, Role::Approve)?;
    let form = Filters::new(grant, query);
    let page = grant.agent.holds(form.listing(paging)?).await?;
    show(&Queue { frame: Frame::new(&session, grant, "holds").await?, form, page })
}

#[derive(Template)]
#[template(path = "hold.html")]
struct HoldPage {
    frame: Frame,
    dossier: Dossier,
    /// None once it has ended.
    open: Option<Open>,
    place: Place,
    /// The hold after it, in the list that the person came from.
    next: Option<String>,
    mishap: Option<Mishap>,
}

struct Open {
    hold: Hold,
    statements: Vec<Statement>,
    /// Why this person cannot approve it.
    obstacle: Option<String>,
    may_deny: bool,
}

pub(super) async fn one(
    session: Session,
    Path((agent, id)): Path<(String, String)>,
    Query(place): Query<Place>,
) -> Shown {
    page(&session, session.grant(&agent, Role::Approve)?, &id, place, None).await
}

async fn page(
    session: &Session,
    grant: &Grant,
    id: &str,
    mut place: Place,
    mishap: Option<Mishap>,
) -> Shown {
    let form =
        Filters::new(grant, form_urlencoded::parse(place.back.as_bytes()).into_owned().collect());
    // This also ends the hold, if it has run out.
    let next = grant
        .agent
        .holds(form.listing(Paging { cursor: Some(id.to_owned()), limit: Some(1) })?)
        .await?
        .items
        .pop();
    let (name, run) = (grant.agent.name.clone(), run_of(id).to_owned());
    let hold = grant
        .agent
        .read(move |db| holds::of_run(db, &name, &run, Timestamp::now()))
        .await?
        .into_iter()
        .find(|hold| hold.proposal.id == id);
    let dossier = Dossier::load(grant, id).await?;
    let open = hold
        .filter(|_| dossier.proposal.outcome == Outcome::Held)
        .map(|hold| Open::new(grant, hold));
    place.deciding &= open.as_ref().is_some_and(|open| open.obstacle.is_none());
    let (frame, problem) = (
        Frame::new(session, grant, "holds").await?,
        mishap.as_ref().map(|mishap| mishap.problem.clone()),
    );
    let page = show(&HoldPage {
        frame,
        dossier,
        open,
        place,
        next: next.map(|next| next.proposal.id),
        mishap,
    })?;
    Ok(match problem {
        Some(problem) => problem.with_body(page),
        None => page,
    })
}

impl Open {
    fn new(grant: &Grant, hold: Hold) -> Self {
        let approver = grant.approver(None);
        let is_own = proviso_gate::asked_for(&approver, &hold);
        let obstacle = if is_own {
            Some("you asked for this, so someone else has to decide it".to_owned())
        } else if !hold.needs.contains(&Party::Approver) {
            Some("it waits only for its caller".to_owned())
        } else {
            proviso_gate::cannot_approve(&approver, &grant.agent.host().gate().policy, &hold)
                .map(|why| why.replace(&hold.proposal.id, "this"))
        };
        // Whoever has just approved would find that button where their pointer is.
        let has_approved = hold.consents.iter().any(|consent| consent.by == grant.token.name);
        Self {
            statements: Statement::of_effects(&hold.effects),
            hold,
            obstacle,
            may_deny: !is_own && !has_approved,
        }
    }
}

/// Such as `two approvers and the caller`.
fn awaited(hold: &Hold) -> String {
    let approvers = match hold.needs.iter().filter(|party| **party == Party::Approver).count() {
        0 => None,
        1 if hold.consents.iter().any(|consent| consent.party == Party::Approver) => {
            Some("one more approver".to_owned())
        }
        1 => Some("an approver".to_owned()),
        count => Some(format!("{count} approvers")),
    };
    let caller = hold.needs.contains(&Party::Caller).then(|| "the caller".to_owned());
    Vec::from_iter(approvers.into_iter().chain(caller)).join(" and ")
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    csrf: String,
    decision: String,
    note: String,
    back: String,
}

pub(super) async fn decide(
    session: Session,
    Path((agent, id)): Path<(String, String)>,
    Form(form): Form<Fields>,
) -> Shown {
    session.check_form(&form.csrf)?;
    let grant = session.grant(&agent, Role::Approve)?;
    let decision = match &*form.decision {
        "approve" => Decision::Approve,
        "deny" => Decision::Deny,
        _ => return Err(Problem::new(Kind::Input, "the form has no decision")),
    };
    match deciding::decide(grant, "holds", &id, decision, form.note, &form.back).await {
        Ok(redirect) => Ok(redirect),
        Err(mishap) => {
            page(&session, grant, &id, Place { back: form.back, deciding: false }, Some(mishap))
                .await
        }
    }
}
