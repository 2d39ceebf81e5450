//! One run, as a story: what was said, read and proposed, and what came of each proposal.

use std::collections::HashSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect};
use proviso_policy::value::document;
use proviso_store::ledger::{
    self, Decided, Ended, Event, Function, Link, Logged, Read, Sent, Step, run_of,
};
use proviso_store::sessions;

use super::page::{Frame, Shown, base_of, show};
use super::session::Session;
use super::text::{self, fields, plain};
use crate::server::reading::{Page, Paging};
use crate::server::tokens::Role;
use crate::{Error, Proposal, Run};

/// How many entries a page has.
const ENTRIES: u32 = 200;

#[derive(Template)]
#[template(path = "run.html")]
struct Story {
    frame: Frame,
    run: Run,
    /// The runs of its session.
    turns: Vec<String>,
    moments: Vec<Moment>,
    next: Option<String>,
}

/// One entry of the ledger.
#[derive(Default)]
struct Moment {
    seq: i64,
    at: String,
    /// Whose it is, which decides its colour.
    side: &'static str,
    title: String,
    fields: Vec<(String, String)>,
    /// Words that are not ours.
    words: Option<String>,
    /// The proposal that it is about.
    subject: Option<String>,
    proposal: Option<Proposal>,
    /// Whether this is where its proposal first appears.
    is_first: bool,
    /// The entry that has the policy which decided its proposal.
    policy: Option<i64>,
    /// What its own page has more of.
    more: Option<&'static str>,
}

pub(super) async fn story(
    session: Session,
    Path((agent, id)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let run = grant.agent.run(run_of(&id)).await?;
    if run.id != id {
        let number = text::number(&id).parse::<usize>().unwrap_or(1);
        return Ok(Redirect::to(&format!("{}/runs/{}#proposal-{number}", base_of(grant), run.id))
            .into_response());
    }
    let Page { items, next } = grant
        .agent
        .entries(&id, Paging { limit: paging.limit.or(Some(ENTRIES)), ..paging })
        .await?;
    let after = items.first().map_or(0, |first| first.seq - 1);
    let (turns, mut teller) = grant
        .agent
        .read_run(&id, move |db, id| {
            let (mut teller, mut seq) = (Teller::default(), 0);
            ledger::lines(db, id, false, |line| {
                seq += 1;
                if seq <= after {
                    teller.tell(&Link { seq, hash: String::new(), line })?;
                }
                Ok(())
            })?;
            Ok((sessions::turns_around(db, id)?, teller))
        })
        .await?;
    let moments = items
        .iter()
        .filter_map(|link| teller.tell(link).transpose())
        .collect::<Result<_, _>>()
        .map_err(Error::from)?;
    show(&Story { frame: Frame::new(&session, grant, "runs").await?, run, turns, moments, next })
}

/// What earlier entries mean for later ones.
#[derive(Default)]
struct Teller {
    proposals: HashSet<String>,
    /// The entry of an approval whose outcome is still to come.
    approval: Option<i64>,
}

impl Teller {
    /// None for an entry that only repeats another.
    fn tell(&mut self, Link { seq, line, .. }: &Link) -> proviso_store::Result<Option<Moment>> {
        let mut moment = Moment {
            seq: *seq,
            at: line.at.clone(),
            side: "host",
            subject: line.subject.clone(),
            ..Moment::default()
        };
        let (event, data) = (line.parse()?.event, line.data.as_deref().unwrap_or_default());
        let who = |reviewer: Option<String>| {
            reviewer.map_or("The agent".to_owned(), |name| format!("The reviewer {name}"))
        };
        if matches!(event, Event::Decision(_)) {
            self.approval = event.brings_policy().then_some(*seq);
        }
        match event {
            Event::Start(started) => {
                moment.title =
                    if started.agent.is_some() { "The caller said" } else { "The run started" }
                        .to_owned();
                moment.fields = fields(&started.caller);
                moment.fields.extend(started.started_by.map(|by| ("started by".to_owned(), by)));
                (moment.side, moment.words) = ("caller", started.agent.map(|agent| agent.input));
                moment.more = line.data.is_some().then_some("The policy of this run");
            }
            Event::Prompt(prompt) => {
                (moment.side, moment.title) =
                    ("aside", format!("{} asked the model", who(prompt.reviewer)));
                moment.more = Some("All that it sent");
            }
            Event::Read(Read { function: Function::Catalog, ok: true, .. }) | Event::Told(_) => {
                return Ok(None);
            }
            Event::Read(Read { function: Function::Chat, ok: true, .. }) => {
                let reply = document::parse(data).unwrap_or_default();
                let calls = text::list(&reply["tool_calls"]).iter();
                moment.fields = calls
                    .map(|call| {
                        (
                            format!("calls {}", text::brief(&plain(&call["name"]))),
                            plain(&call["arguments"]),
                        )
                    })
                    .collect();
                (moment.side, moment.title) = ("agent", "The model replied".to_owned());
                moment.words =
                    reply["content"].as_str().filter(|said| !said.is_empty()).map(str::to_owned);
            }
            Event::Read(Read { function, name, args, ok, reviewer }) => {
                let what = if function == Function::Chat {
                    "the model".to_owned()
                } else {
                    text::label(&name)
                };
                moment.title = format!(
                    "{} {} {what}",
                    who(reviewer),
                    if ok { "read" } else { "got an error from" }
                );
                let answer = text::readable(data);
                (moment.side, moment.fields, moment.more) =
                    ("agent", fields(&args), text::opening(&answer).map(|_| "The whole answer"));
                moment.words = Some(
                    text::opening(&answer).map_or(answer.clone(), |opening| format!("{opening} …")),
                );
            }
            Event::Log(Logged { level, text, reviewer }) => {
                (moment.side, moment.title, moment.words) =
                    ("agent", format!("{} logged, as {level}", who(reviewer)), Some(text));
            }
            Event::Proposal(proposal) => {
                moment.is_first = self.proposals.insert(proposal.id.clone());
                let number = text::number(&proposal.id);
                moment.title = match moment.is_first {
                    true => format!(
                        "Proposal {number}: {}",
                        text::brief(&text::title(
                            &proposal.summary,
                            &proposal.action,
                            &proposal.args
                        ))
                    ),
                    false => format!("Proposal {number} is now"),
                };
                moment.policy = self.approval.take().or(moment.is_first.then_some(1));
                moment.fields = if moment.is_first { fields(&proposal.args) } else { Vec::new() };
                moment.fields.extend(
                    proposal
                        .summary
                        .clone()
                        .filter(|summary| moment.is_first && text::brief(summary) != *summary)
                        .map(|summary| ("summary".to_owned(), summary)),
                );
                (moment.more, moment.words) = (
                    line.data.is_some().then_some("The facts that it was decided on"),
                    proposal.reason.clone(),
                );
                moment.proposal = Some(Arc::unwrap_or_clone(proposal));
            }
            Event::Review(review) => {
                let answer = plain(&serde_json::json!(review.answer));
                (moment.title, moment.words) = (
                    format!("The reviewer {} said: {answer}", review.reviewer),
                    Some(review.reason),
                );
            }
            Event::Decision(Decided { decision, by, note, .. }) => {
                let (number, by) = (
                    text::number(line.subject.as_deref().unwrap_or_default()),
                    by.map(|by| format!(" by {by}")),
                );
                (moment.side, moment.words) = ("person", note);
                moment.title =
                    format!("Proposal {number} was {decision}{}", by.unwrap_or_default());
            }
            Event::Effect(Sent { state, request, reason, .. }) => {
                let step =
                    if state == Step::InDoubt { "in doubt".to_owned() } else { state.to_string() };
                (moment.title, moment.words) =
                    (format!("Request {step}: {}", text::brief(&request)), reason);
                moment.more = line.data.is_some().then_some("What was recorded");
            }
            Event::Notice(notice) => {
                moment.title = if notice.sent {
                    "The webhook was told"
                } else {
                    "The webhook could not be told"
                }
                .to_owned();
                (moment.side, moment.words) = ("aside", notice.reason);
            }
            Event::Operation(operated) => {
                (moment.side, moment.title) = ("person", operated.to_string())
            }
            Event::End(Ended { status, output, error, .. }) => {
                moment.title = if output.is_some() {
                    "The agent answered".to_owned()
                } else {
                    format!("The run ended: {status}")
                };
                (moment.side, moment.words) = ("agent", output.or(error));
            }
            Event::Migrated(_) | Event::Removed(_) => {
                (moment.side, moment.title) = ("aside", format!("It was {}", line.kind))
            }
        }
        Ok(Some(moment))
    }
}
