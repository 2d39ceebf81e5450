//! All that a person needs to know of one proposal, from the ledger. It outlasts the proposal's hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use proviso_policy::Preview;
use proviso_policy::value::{Outgoing, clip, document};
use proviso_store::ledger::{self, Decided, Event, Line, Ruling, Started, Step, run_of};
use serde::Deserialize;
use serde_json::Value;

use super::text::{self, plain};
use crate::server::access::Grant;
use crate::server::problem::{Kind, Problem};
use crate::{Outcome, Proposal};

pub(super) struct Dossier {
    pub started: Started,
    /// As it stands now.
    pub proposal: Proposal,
    pub about: Option<String>,
    pub proposed_at: String,
    /// When its checks were last run.
    pub checked_at: String,
    /// Each with its time.
    pub decisions: Vec<(String, Decided)>,
    /// The facts that differed when it was decided again.
    pub changes: Vec<Change>,
    /// The body of the service's last answer, if that was a refusal.
    pub refusal: Option<String>,
}

pub(super) struct Change {
    pub name: String,
    pub was: String,
    pub now: String,
}

impl Dossier {
    pub async fn load(grant: &Grant, id: &str) -> Result<Self, Problem> {
        let wanted = id.to_owned();
        let found =
            grant.agent.read_run(run_of(id), move |db, run| match ledger::started(db, run)? {
                Some(started) => Self::of(started, &ledger::about(db, &wanted)?),
                None => Ok(None),
            });
        let missing = || {
            Problem::new(
                Kind::NotFound,
                format!("there is no proposal {} here; it may have been erased", clip(id, 64)),
            )
        };
        let mut dossier = found
            .await
            .map_err(|problem| if problem.kind == Kind::NotFound { missing() } else { problem })?
            .ok_or_else(missing)?;
        dossier.about = grant
            .agent
            .host()
            .gate()
            .policy
            .actions
            .get(&*dossier.proposal.action)
            .and_then(|action| action.about.clone());
        Ok(dossier)
    }

    /// None unless it has waited for someone. The others are for auditors.
    fn of(started: Started, lines: &[Line]) -> proviso_store::Result<Option<Self>> {
        let (mut proposals, mut decisions, mut facts, mut refusal) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for line in lines {
            let data = line
                .data
                .as_deref()
                .and_then(|data| document::parse(data).ok())
                .unwrap_or_default();
            match line.parse()?.event {
                Event::Proposal(proposal) => {
                    facts.extend(
                        data.get("facts").map(|found| (line.at.clone(), leaves(&found["values"]))),
                    );
                    proposals.push((line.at.clone(), Arc::unwrap_or_clone(proposal)));
                }
                Event::Decision(decided) => decisions.push((line.at.clone(), decided)),
                Event::Effect(sent) if sent.state == Step::Answered => {
                    refusal = (data["status"].as_u64() >= Some(300))
                        .then(|| text::pretty(&plain(&data["body"])));
                }
                _ => {}
            }
        }
        let ([(proposed_at, first), ..], [.., (_, latest)]) = (&proposals[..], &proposals[..])
        else {
            return Ok(None);
        };
        Ok(matches!(first.outcome, Outcome::Held | Outcome::Pending).then(|| Self {
            started,
            proposal: latest.clone(),
            about: None,
            proposed_at: proposed_at.clone(),
            checked_at: facts.last().map_or(proposed_at, |(at, _)| at).clone(),
            decisions,
            changes: if let [(_, was), .., (_, now)] = &facts[..] {
                changes(was, now)
            } else {
                Vec::new()
            },
            refusal: refusal.filter(|body| !body.is_empty()),
        }))
    }

    pub fn title(&self) -> String {
        text::title(&self.proposal.summary, &self.proposal.action, &self.proposal.args)
    }

    pub fn run(&self) -> &str {
        run_of(&self.proposal.id)
    }

    /// How it stands, in words.
    pub fn standing(&self) -> &'static str {
        let ruling = self.decisions.last().map(|(_, decided)| decided.decision);
        let is_in_doubt =
            self.proposal.reason.as_ref().is_some_and(|reason| reason.starts_with("in-doubt"));
        match (self.proposal.outcome, ruling) {
            (Outcome::Applied, _) => "It has been done.",
            (Outcome::Held, _) => "It is still waiting.",
            (Outcome::Pending, _) if is_in_doubt => "Nobody knows yet whether the service acted.",
            (Outcome::Pending, _) => "The service has not confirmed it yet.",
            (Outcome::Rejected, Some(Ruling::Approved | Ruling::Confirmed)) => {
                "It was checked again, and refused. Nothing was done."
            }
            (Outcome::Rejected | Outcome::Duplicate, _) => "Nothing was done.",
            _ => "It failed.",
        }
    }

    pub fn has_decision_by(&self, name: &str, ruling: Ruling) -> bool {
        self.decisions
            .iter()
            .any(|(_, decided)| decided.decision == ruling && decided.by.as_deref() == Some(name))
    }
}

/// Each value that has no parts, by its path.
fn leaves(facts: &Value) -> BTreeMap<String, String> {
    fn add(path: String, value: &Value, found: &mut BTreeMap<String, String>) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(name, field)| {
                add(format!("{path} {}", text::label(name)), field, found)
            }),
            Value::Array(items) => (1..)
                .zip(items)
                .for_each(|(number, item)| add(format!("{path} {number}"), item, found)),
            Value::Null => {}
            leaf => drop(found.insert(path.trim_start().to_owned(), plain(leaf))),
        }
    }
    let mut found = BTreeMap::new();
    add(String::new(), facts, &mut found);
    found
}

fn changes(was: &BTreeMap<String, String>, now: &BTreeMap<String, String>) -> Vec<Change> {
    let names = std::collections::BTreeSet::from_iter(was.keys().chain(now.keys()));
    let shown = |value: Option<&String>| value.map_or("nothing", String::as_str).to_owned();
    let changed = names.into_iter().filter(|name| was.get(*name) != now.get(*name));
    changed
        .map(|name| Change {
            name: name.clone(),
            was: shown(was.get(name)),
            now: shown(now.get(name)),
        })
        .collect()
}

/// One statement or request.
pub(super) struct Statement {
    pub kind: &'static str,
    pub text: String,
    pub values: Vec<String>,
}

impl Statement {
    pub fn of_request(request: &Outgoing) -> Self {
        let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}"));
        let values =
            headers.chain(request.body.iter().map(|body| body.text().to_owned())).collect();
        Self {
            kind: if request.method == Outgoing::TOOL { "MCP" } else { "HTTP" },
            text: request.to_string(),
            values,
        }
    }

    pub fn of_effects(effects: &[Value]) -> Vec<Self> {
        let of_effect = |effect| match Preview::deserialize(effect) {
            Ok(preview) => Self::of_preview("SQL", &preview),
            Err(_) => vec![Self { kind: "Effect", text: plain(effect), values: Vec::new() }],
        };
        effects.iter().flat_map(of_effect).collect()
    }

    fn of_preview(kind: &'static str, effect: &Preview) -> Vec<Self> {
        match effect {
            Preview::Sql { sql, values } => vec![Self {
                kind,
                text: sql.clone(),
                values: values.iter().map(ToString::to_string).collect(),
            }],
            Preview::Http { request, on_success, on_failure } => {
                let done = on_success.iter().flat_map(|effect| Self::of_preview("If done", effect));
                let failed =
                    on_failure.iter().flat_map(|effect| Self::of_preview("If not", effect));
                [Self::of_request(request)].into_iter().chain(done).chain(failed).collect()
            }
        }
    }
}
