//! Searching the ledger, and one run's timeline.

use askama::Template;
use axum::extract::{Path, Query};
use proviso_policy::value::{clip, document};
use proviso_store::Result;
use proviso_store::ledger::{Decided, Ended, Event, Function, Line, Logged, Read, Sent, Started};
use serde::Deserialize;

use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text::{self, fields};
use crate::audit::Summary;
use crate::server::problem::Problem;
use crate::server::reading::{Page, Paging};
use crate::server::tokens::Role;
use crate::{Error, Proposal, Run};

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
    let moments =
        items.iter().filter_map(|link| Moment::of(&link.line).transpose()).collect::<Result<_>>();
    let moments = moments.map_err(|error| Problem::from(Error::from(error)))?;
    show(&Timeline { frame: session.frame(grant, "runs"), run, moments, next })
}

impl Moment {
    /// None for an entry that only repeats another.
    fn of(line: &Line) -> Result<Option<Self>> {
        let data = line.data.as_ref().map(|data| {
            let pretty = document::parse(data).map(|json| format!("{json:#}"));
            clip(pretty.as_deref().unwrap_or(data), MAX_DATA).into_owned()
        });
        let mut moment = Self { at: line.at.clone(), data, ..Self::default() };
        let by = |reviewer: Option<String>| {
            reviewer.map(|name| format!(" (reviewer {name})")).unwrap_or_default()
        };
        match line.parse()?.event {
            Event::Start(Started { caller, policy, started_by, agent, .. }) => {
                moment.title =
                    started_by.map_or("Started".to_owned(), |by| format!("Started by {by}"));
                moment.fields = fields(&caller);
                moment.fields.push(("policy".to_owned(), format!("{policy:.12}")));
                moment.quote = agent.map(|agent| ("Input", agent.input));
            }
            Event::Read(Read { function, name, args, ok, reviewer }) => {
                let what = if function == Function::Chat {
                    "Asked the model".to_owned()
                } else {
                    format!("Read {function} {name}")
                };
                moment.title =
                    format!("{what}{}{}", by(reviewer), if ok { "" } else { ", which failed" });
                moment.fields = fields(&args);
            }
            Event::Log(Logged { level, text, reviewer }) => {
                moment.title = format!("Logged, as {level}{}", by(reviewer));
                moment.quote = Some(("Text", text));
            }
            Event::Proposal(proposal) => {
                (moment.title, moment.fields) =
                    (format!("Proposal {}", proposal.action), fields(&proposal.args));
                moment.proposal = Some(std::sync::Arc::unwrap_or_clone(proposal));
            }
            Event::Decision(Decided { decision, by, note, .. }) => {
                moment.title = format!(
                    "Decision: {decision}{}",
                    by.map(|by| format!(" by {by}")).unwrap_or_default()
                );
                (moment.quote, moment.data) = (note.map(|note| ("Note", note)), None);
            }
            Event::Effect(Sent { state, request, reason, .. }) => {
                (moment.title, moment.quote) =
                    (format!("{request}: {state}"), reason.map(|why| ("Why", why)));
            }
            Event::End(Ended { status, output, error, .. }) => {
                moment.title = format!("Ended: {status}");
                moment.quote = output
                    .map(|text| ("The agent's answer", text))
                    .or(error.map(|text| ("Error", text)));
            }
            Event::Told(_) => return Ok(None),
            Event::Prompt(_) | Event::Review(_) | Event::Migrated(_) | Event::Removed(_) => {
                moment.title = format!("Recorded a {}", line.kind);
                moment.fields = fields(&document::parse(&line.body).unwrap_or_default());
            }
        }
        Ok(Some(moment))
    }
}
