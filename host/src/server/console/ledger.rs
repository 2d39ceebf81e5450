//! Searching the ledger, and one run's timeline.

use askama::Template;
use axum::extract::{Path, Query};
use proviso_policy::value::clip;
use proviso_store::Result;
use serde::Deserialize;
use serde_json::Value;

use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text::{self, fields};
use crate::gate::holds::Decided;
use crate::gate::{Proposal, Sent, Told};
use crate::host::events::{Ended, Logged, Read, Started};
use crate::host::story::Summary;
use crate::host::{Error, Run};
use crate::ledger::search::Link;
use crate::ledger::{Entry, Event};
use crate::server::problem::Problem;
use crate::server::reading::{Page, Paging};
use crate::server::tokens::Role;

/// The API has the whole of anything longer.
const MAX_DATA: usize = 16 << 10;

const OUTCOMES: [&str; 6] = ["applied", "held", "rejected", "pending", "failed", "duplicate"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    outcome: String,
}

impl Filter {
    fn has(&self, outcome: &str) -> bool {
        self.outcome == outcome
    }
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    frame: Frame,
    filter: Filter,
    page: Page<Summary>,
}

pub(super) async fn search(
    session: Session,
    Path(agent): Path<String>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let outcome = serde_json::from_value(filter.outcome.as_str().into()).ok();
    let page = grant.agent.runs(filter.q.trim(), outcome, paging).await?;
    show(&Runs { frame: session.frame(grant, "runs"), filter, page })
}

#[derive(Template)]
#[template(path = "run.html")]
struct Timeline {
    frame: Frame,
    run: Run,
    moments: Vec<Moment>,
    next: Option<String>,
}

/// One entry of the ledger.
#[derive(Default)]
struct Moment {
    at: String,
    title: String,
    fields: Vec<(String, String)>,
    /// Words that are not ours, and whose they are.
    quote: Option<(&'static str, String)>,
    proposal: Option<Proposal>,
    data: Option<String>,
}

pub(super) async fn timeline(
    session: Session,
    Path((agent, id)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let (run, Page { items, next }) =
        (grant.agent.run(&id).await?, grant.agent.entries(&id, paging).await?);
    let entries =
        items.into_iter().map(|Link { entry, .. }| entry).filter(|entry| entry.kind != Told::KIND);
    let moments = entries.map(|entry| Moment::of(&entry)).collect::<Result<_>>();
    let moments = moments.map_err(|error| Problem::from(Error::from(error)))?;
    show(&Timeline { frame: session.frame(grant, "runs"), run, moments, next })
}

impl Moment {
    fn of(entry: &Entry) -> Result<Self> {
        let data = entry.data.as_ref().map(|data| {
            let pretty = serde_json::from_str(&data.text).map(|json: Value| format!("{json:#}"));
            clip(pretty.as_deref().unwrap_or(&data.text), MAX_DATA).into_owned()
        });
        let mut moment = Self { at: entry.at.clone(), data, ..Self::default() };
        let by = |reviewer: Option<String>| {
            reviewer.map(|name| format!(" (reviewer {name})")).unwrap_or_default()
        };
        if let Some(Started { caller, policy, started_by, agent, .. }) = entry.event()? {
            moment.title = started_by.map_or("Started".to_owned(), |by| format!("Started by {by}"));
            moment.fields = fields(&caller);
            moment.fields.push(("policy".to_owned(), format!("{policy:.12}")));
            moment.quote = agent.map(|agent| ("Input", agent.input));
        } else if let Some(Read { function, name, args, ok, reviewer }) = entry.event()? {
            let what = if function == "chat" {
                "Asked the model".to_owned()
            } else {
                format!("Read {function} {name}")
            };
            moment.title =
                format!("{what}{}{}", by(reviewer), if ok { "" } else { ", which failed" });
            moment.fields = fields(&args);
        } else if let Some(Logged { level, text, reviewer }) = entry.event()? {
            (moment.title, moment.quote) =
                (format!("Logged, as {level}{}", by(reviewer)), Some(("Text", text)));
        } else if let Some(proposal) = entry.event::<Proposal>()? {
            (moment.title, moment.fields) =
                (format!("Proposal {}", proposal.action), fields(&proposal.args));
            moment.proposal = Some(proposal);
        } else if let Some(Decided { decision, by, note, .. }) = entry.event()? {
            moment.title = format!(
                "Decision: {decision}{}",
                by.map(|by| format!(" by {by}")).unwrap_or_default()
            );
            (moment.quote, moment.data) = (note.map(|note| ("Note", note)), None);
        } else if let Some(Sent { state, request, reason, .. }) = entry.event()? {
            (moment.title, moment.quote) =
                (format!("{request}: {state}"), reason.map(|why| ("Why", why)));
        } else if let Some(Ended { status, output, error }) = entry.event()? {
            moment.title = format!("Ended: {status}");
            moment.quote = output
                .map(|text| ("The agent's answer", text))
                .or(error.map(|text| ("Error", text)));
        } else {
            moment.title = format!("Recorded a {}", entry.kind);
            moment.fields = fields(&serde_json::from_str(&entry.body).unwrap_or_default());
        }
        Ok(moment)
    }
}
