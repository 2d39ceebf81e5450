//! What a call leaves behind for later rules.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::words::{self, Ground};
use super::{List, Trusted, trust};
use crate::value::{Type, Value, document, sha256, to_json_text};
use crate::{Outcome, Policy, Proposal, Unanswered};

/// Of each input, only so much can ground a value.
const MAX_WORDS_BYTES: usize = 64 << 10;

/// Of one answer, only so many values can.
const MAX_TRUSTED: usize = 10_000;

/// Args with more text are taken to have supplied any value.
const MAX_ARGS_BYTES: usize = 64 << 10;

/// A shorter value turns up inside unrelated args by chance.
const MIN_PART: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub flags: Flags,
    pub items: Vec<(List, Item)>,
    pub marks: BTreeSet<Mark>,
}

/// Once set for a session, a flag stays.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flags(pub i64);

impl Flags {
    /// The start of a run was noted.
    pub const BEGUN: Self = Self(1);
    pub const EXPOSED: Self = Self(2);
    /// Some part of the session was not noted, or has been removed.
    pub const CUT: Self = Self(4);
    /// Its proposals came with no agent, so the host has not seen what their author read.
    pub const BLIND: Self = Self(8);

    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn set(&mut self, flags: Self) {
        self.0 |= flags.0;
    }
}

/// One of a list.
#[derive(Clone, Debug)]
pub struct Item {
    pub json: String,
    /// The id of a proposal that has not been settled, so that `json` will go out of date.
    pub open: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Call {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    args: Box<RawValue>,
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    result: Option<Box<RawValue>>,
}

impl Item {
    /// The JSON of a proposal's item, as that now stands.
    pub fn updated(json: &str, proposal: &Proposal) -> serde_json::Result<String> {
        let (outcome, result) = (Some(proposal.outcome), Some(to_raw_value(&proposal.result)?));
        Ok(to_json_text(&Call { outcome, result, ..document::record(json)? }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// A token of the caller's.
    Said(Ground),
    Trusted(Ground),
    /// The agent has passed this in its args, as [`Ground::folded`] has it.
    Supplied(String),
    SuppliedAnything,
}

impl Notes {
    /// For the start of a run whose reads the host sees.
    pub fn of_input(policy: &Policy, input: &str) -> Self {
        let item = Item { json: to_json_text(input), open: None };
        let mut notes =
            Self { flags: Flags::BEGUN, items: vec![(List::Inputs, item)], ..Self::default() };
        if policy.history.grounded {
            // A token that is cut in two was not said.
            let start = &input[..input.floor_char_boundary(MAX_WORDS_BYTES)];
            let start = if start.len() < input.len() {
                start.rsplit_once([' ', '\n']).unwrap_or_default().0
            } else {
                start
            };
            notes.marks.extend(Ground::all_in(start).map(Mark::Said));
        }
        notes
    }

    pub fn of_flags(flags: &[Flags]) -> Self {
        Self { flags: Flags(flags.iter().fold(0, |all, flag| all | flag.0)), ..Self::default() }
    }

    pub fn of_query(
        policy: &Policy,
        name: &str,
        args: &Value,
        answer: Result<&Value, &Unanswered>,
        at: Timestamp,
    ) -> Self {
        let (query, mut notes) = (&policy.queries[name], Self::default());
        match answer {
            Ok(result) => {
                notes.given(policy, result, &query.ty, &query.trusted, &args.to_json());
                notes.call(policy, List::Reads(name.into()), Call::of_read(args, result, at));
            }
            Err(Unanswered::Rejected { is_plain, .. }) => {
                return Self::exposed_if(!is_plain || trust::query_quotes(query));
            }
            Err(Unanswered::Failed(_)) => notes.failed(),
        }
        notes.supplied(policy, &args.to_json());
        notes
    }

    pub fn of_report(
        policy: &Policy,
        name: &str,
        args: &Value,
        reported: &crate::Reported,
        at: Timestamp,
    ) -> Self {
        let has_error = reported.reason.is_some() && !crate::checks::is_plain(&reported.checks);
        let mut notes = Self::exposed_if(has_error || trust::report_exposes(&policy.reports[name]));
        if !policy.queries.contains_key(name) {
            let result = Value::record([("passed", Value::Bool(reported.passed))]);
            notes.call(policy, List::Reads(name.into()), Call::of_read(args, &result, at));
        }
        notes.supplied(policy, &args.to_json());
        notes
    }

    /// For the first decision on a proposal that was admitted. To a dry run's later rules, it is
    /// what it would have been.
    pub fn of_proposal(policy: &Policy, proposal: &Proposal, at: Timestamp) -> Self {
        let mut notes = Self::of_outcome(policy, proposal);
        let outcome = match proposal.outcome {
            Outcome::Staged if proposal.reason.is_some() => Outcome::Held,
            Outcome::Staged => Outcome::Applied,
            other => other,
        };
        let call = Call {
            id: Some(proposal.id.clone()),
            args: to_raw_value(&proposal.args).unwrap_or_default(),
            at,
            outcome: Some(outcome),
            result: to_raw_value(&proposal.result).ok(),
        };
        notes.call(policy, List::Proposals(proposal.action.as_str().into()), call);
        // What was refused has been written nowhere, so it cannot come back.
        let has_sent = policy
            .actions
            .get(&*proposal.action)
            .is_none_or(|action| !action.rules.remotes().is_empty());
        if has_sent || proposal.outcome != Outcome::Rejected {
            notes.supplied(policy, &proposal.args);
        }
        notes
    }

    /// For telling the agent how a proposal stands.
    pub fn of_outcome(policy: &Policy, proposal: &Proposal) -> Self {
        let Some(action) = policy.actions.get(&*proposal.action) else {
            return Self::exposed_if(proposal.stage != Some(crate::Stage::Allowlist));
        };
        let mut notes = Self::exposed_if(trust::reasons_expose(action, proposal));
        let Some(result) = &proposal.result else { return notes };
        let ty = action.result.as_ref().map_or(&Type::Json, |result| &result.ty);
        match ty.read("result", &result.to_string()) {
            Ok(_)
                if *ty != Type::Json
                    && !trust::has_fetched_result(action)
                    && action.trusted.paths.is_empty() => {}
            Ok(result) => notes.given(policy, &result, ty, &action.trusted, &proposal.args),
            Err(_) => notes.flags.set(Flags::EXPOSED),
        }
        notes
    }

    pub fn exposed_if(is_exposed: bool) -> Self {
        Self::of_flags(if is_exposed { &[Flags::EXPOSED] } else { &[] })
    }

    /// The agent is given an error in the place of its answer. That may quote a database or a service.
    pub fn failed(&mut self) {
        self.flags.set(Flags::EXPOSED);
        self.items.clear();
        self.marks.retain(|mark| !matches!(mark, Mark::Trusted(_)));
    }

    /// What the agent supplied in `self` is not trusted in what follows it.
    pub fn add(&mut self, later: &Self) {
        self.flags.set(later.flags);
        self.items.extend(later.items.iter().cloned());
        let is_sound =
            |mark: &&Mark| !matches!(mark, Mark::Trusted(ground) if self.has_supplied(ground));
        let marks = Vec::from_iter(later.marks.iter().filter(is_sound).cloned());
        self.marks.extend(marks);
    }

    fn has_supplied(&self, ground: &Ground) -> bool {
        self.marks.contains(&Mark::SuppliedAnything)
            || self.marks.contains(&Mark::Supplied(ground.folded()))
    }

    fn call(&mut self, policy: &Policy, list: List, call: Call) {
        if policy.history.lists.contains(&list) {
            let is_open = matches!(call.outcome, Some(Outcome::Held | Outcome::Pending));
            let item = Item { json: to_json_text(&call), open: call.id.filter(|_| is_open) };
            self.items.push((list, item));
        }
    }

    /// The agent is given `value`, in answer to `args`.
    fn given(
        &mut self,
        policy: &Policy,
        value: &Value,
        ty: &Type,
        trusted: &Trusted,
        args: &serde_json::Value,
    ) {
        let mut own = Self::default();
        own.supplied(policy, args);
        let all_args = String::from_iter(leaves(args).iter().map(|leaf| words::fold(leaf)));
        let is_echo = |ground: &Ground| {
            let folded = ground.folded();
            own.has_supplied(ground) || folded.len() >= MIN_PART && all_args.contains(&folded)
        };
        let mut marks = BTreeSet::new();
        let mut keep = |value: &Value| {
            if policy.history.grounded && marks.len() < MAX_TRUSTED {
                marks
                    .extend(Ground::of(value).filter(|ground| !is_echo(ground)).map(Mark::Trusted));
            }
        };
        if trusted.sift(value, ty, &mut Vec::new(), &mut keep) {
            self.flags.set(Flags::EXPOSED);
        }
        self.marks.extend(marks);
    }

    fn supplied(&mut self, policy: &Policy, args: &serde_json::Value) {
        if !policy.history.grounded || policy.trusted().next().is_none() {
            return;
        }
        let leaves = leaves(args);
        if leaves.iter().map(String::len).sum::<usize>() > MAX_ARGS_BYTES {
            self.marks.insert(Mark::SuppliedAnything);
        } else {
            self.marks.extend(
                leaves.iter().flat_map(|leaf| words::folded_parts(leaf)).map(Mark::Supplied),
            );
        }
    }
}

impl Call {
    fn of_read(args: &Value, result: &Value, at: Timestamp) -> Self {
        Self {
            id: None,
            args: to_raw_value(args).unwrap_or_default(),
            at,
            outcome: None,
            result: to_raw_value(result).ok(),
        }
    }
}

fn leaves(json: &serde_json::Value) -> Vec<String> {
    match json {
        serde_json::Value::String(text) => vec![text.clone()],
        serde_json::Value::Number(number) => vec![number.to_string()],
        serde_json::Value::Array(items) => items.iter().flat_map(leaves).collect(),
        serde_json::Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        _ => Vec::new(),
    }
}

impl Policy {
    /// Each query and action that trusts something.
    fn trusted(&self) -> impl Iterator<Item = (&'static str, &str, &Trusted)> {
        let queries = self.queries.iter().map(|(name, query)| ("query", &**name, &query.trusted));
        let actions =
            self.actions.iter().map(|(name, action)| ("action", &**name, &action.trusted));
        queries.chain(actions).filter(|(.., trusted)| !trusted.paths.is_empty())
    }

    /// A hash of all that decides what is noted. Notes that were made on other terms are incomplete.
    pub fn history_terms(&self) -> String {
        let trusted = BTreeSet::from_iter(
            self.trusted()
                .map(|(kind, name, trusted)| (kind, name, BTreeSet::from_iter(trusted.names()))),
        );
        let lists = Vec::from_iter(
            self.history.lists.iter().filter(|list| **list != List::Inputs).map(List::to_string),
        );
        sha256(to_json_text(&(trusted, lists, self.history.grounded)))
    }
}
