//! A run for a person to read. It is drawn from ledger entries, so `run` and `show` agree.

use std::collections::{BTreeMap, HashMap};

use anstyle::Style;
use proviso_policy::value::{clip, document};
use proviso_store::ledger::{Decided, Entry, Event, Function, Logged, Read, Sent, Started, Step};
use serde_json::Value as Json;

use super::output::{BAD, BOLD, DIM, GOOD, Output, PLAIN, WAITING, counted};
use crate::{CheckStatus, Outcome, Proposal, Run, Status, Usage, Verdict};

/// Where the text of a line starts, after its label.
pub(super) const MARGIN: &str = "         ";

pub(super) struct Trace {
    output: Output,
    /// How each proposal stood at its last entry.
    seen: HashMap<String, Outcome>,
}

impl Trace {
    pub fn new(output: Output) -> Self {
        Self { output, seen: HashMap::new() }
    }

    pub fn entry(&mut self, entry: &Entry) {
        let output = self.output;
        let by = |reviewer: &Option<String>| {
            reviewer.as_ref().map(|name| format!("({name}) ")).unwrap_or_default()
        };
        let data = entry.data.as_deref().unwrap_or_default();
        match &entry.event {
            Event::Start(Started { caller, agent, .. }) => {
                if caller.as_object().is_some_and(|fields| !fields.is_empty()) {
                    label(output, "caller", &pairs(caller));
                }
                let input =
                    agent.as_ref().map(|agent| &agent.input).filter(|input| !input.is_empty());
                input.inspect(|input| label(output, "input", &clip(input, 400)));
            }
            Event::Read(Read { function: Function::Catalog, ok: true, .. }) => {}
            Event::Read(Read { function: Function::Chat, ok: true, reviewer, .. }) => {
                label(output, "model", &format!("{}{}", by(reviewer), said(data)))
            }
            Event::Read(Read { function, name, args, ok, reviewer }) => {
                let verb = if *function == Function::Query {
                    "read".to_owned()
                } else {
                    function.to_string()
                };
                label(output, &verb, format!("{}{name} {}", by(reviewer), pairs(args)).trim());
                output.line(&[(PLAIN, MARGIN), (if *ok { DIM } else { BAD }, &clip(data, 400))]);
            }
            Event::Log(Logged { level, text, reviewer }) => {
                output.block(&format!("{:<9}{}{level}: ", "log", by(reviewer)), text)
            }
            Event::Decision(Decided { decision, by, note, .. }) => {
                let id = entry.subject.as_deref().unwrap_or_default();
                let by = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
                let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
                label(output, "decision", &format!("{id} {decision}{by}{note}"));
            }
            Event::Operation(operated) => label(output, "operator", &operated.to_string()),
            Event::Notice(notified) => {
                label(output, "notice", notified.reason.as_deref().unwrap_or("sent"))
            }
            Event::Effect(Sent { state, request, reason, .. }) => match (state, reason) {
                (Step::Sending, _) => label(output, "send", request),
                (Step::Answered, Some(why)) => {
                    let said = refusal(data)
                        .filter(|said| !why.ends_with(said))
                        .map(|said| format!(": {said}"));
                    output.line(&[(PLAIN, MARGIN), (DIM, why), (DIM, &said.unwrap_or_default())]);
                }
                (Step::Queued, Some(why)) => {
                    output.line(&[(PLAIN, MARGIN), (DIM, &format!("to be tried again: {why}"))])
                }
                _ => {}
            },
            Event::Proposal(found) => match self.seen.insert(found.id.clone(), found.outcome) {
                None => proposal(output, found),
                Some(Outcome::Held) if entry.data.is_some() => proposal(output, found),
                Some(_) => outcome(output, found),
            },
            _ => {}
        }
    }
}

pub(super) fn label(output: Output, label: &str, text: &str) {
    output.line(&[(BOLD, &format!("{label:<9}")), (PLAIN, text)]);
}

/// A model's reply: the tools that it calls, or else its words.
fn said(reply: &str) -> String {
    let reply: Json = document::parse(reply).unwrap_or_default();
    let calls = reply["tool_calls"].as_array().into_iter().flatten();
    let calls: Vec<_> = calls.filter_map(|call| call["name"].as_str()).collect();
    match calls.is_empty() {
        true => clip(reply["content"].as_str().unwrap_or_default(), 200).into_owned(),
        false => format!("calls {}", clip(&calls.join(", "), 200)),
    }
}

pub(super) fn proposal(output: Output, proposal: &Proposal) {
    let mut given = proposal.args.clone();
    given.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
    label(output, "propose", format!("{} {}", proposal.action, pairs(&given)).trim());
    proposal.summary.iter().for_each(|summary| output.line(&[(PLAIN, MARGIN), (BOLD, summary)]));
    verdicts(output, MARGIN, &proposal.checks);
    outcome(output, proposal);
}

pub(super) fn verdicts(output: Output, margin: &str, checks: &[Verdict]) {
    let width = checks.iter().map(|check| check.id.len()).max().unwrap_or(0);
    for Verdict { id, status, figures, .. } in checks {
        let (style, word) = match status {
            CheckStatus::Pass => (GOOD, "pass"),
            CheckStatus::Fail => (BAD, "FAIL"),
            CheckStatus::Skipped => (DIM, "skip"),
            CheckStatus::Inapplicable => (DIM, "n/a"),
            _ => (BAD, "ERR"),
        };
        let figures = pairs(&figures.clone().into());
        output.line(&[
            (PLAIN, margin),
            (style, &format!("{word:<5}")),
            (PLAIN, &format!("{id:<width$}  ")),
            (DIM, &figures),
        ]);
    }
}

pub(super) fn outcome(output: Output, proposal: &Proposal) {
    let stage = match (proposal.stage, proposal.outcome) {
        (Some(stage), _) => format!(" ({stage})"),
        (None, Outcome::Held) => format!(" as {}", proposal.id),
        (None, _) => String::new(),
    };
    let detail = proposal.reason.clone().or(proposal.result.as_ref().map(pairs));
    let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    output.line(&[
        (PLAIN, MARGIN),
        (style(proposal.outcome).bold(), &format!("→ {}", proposal.outcome)),
        (PLAIN, &stage),
        (PLAIN, &detail),
    ]);
}

fn style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Applied => GOOD,
        Outcome::Rejected | Outcome::Failed => BAD,
        _ => WAITING,
    }
}

/// The last lines: what the agent said, and then what really happened.
pub(super) fn end(output: Output, run: &Run) {
    for (label, text) in [("output", &run.output), ("error", &run.error)] {
        for (number, line) in text.iter().flat_map(|text| text.lines()).enumerate() {
            output.line(&[
                (BOLD, &format!("{:<9}", if number == 0 { label } else { "" })),
                (DIM, "│ "),
                (PLAIN, line),
            ]);
        }
    }
    if let Some(Usage { fuel, memory, model_calls, input_tokens, output_tokens, .. }) = run.usage {
        let mut used =
            format!("{fuel} fuel, {:.1} MiB of memory", memory as f64 / f64::from(1 << 20));
        if model_calls > 0 {
            let calls = counted(model_calls, "model call", "model calls");
            used += &format!(", {calls} with {input_tokens} tokens in and {output_tokens} out");
        }
        output.line(&[(BOLD, "used     "), (DIM, &used)]);
    }
    let status = (status_style(run.status).bold(), &*format!("{:<8} ", run.status.to_string()));
    output.line(&[status, (PLAIN, &tally(&run.outcomes())), (DIM, &format!("  run {}", run.id))]);
}

pub(super) fn status_style(status: Status) -> Style {
    match status {
        Status::Ok => GOOD,
        Status::Interrupted => WAITING,
        _ => BAD,
    }
}

pub(super) fn tally(counts: &BTreeMap<Outcome, usize>) -> String {
    let parts: Vec<_> =
        counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
    if parts.is_empty() { "no proposals".to_owned() } else { parts.join(", ") }
}

/// An object as `key=value` pairs. A string has quotes unless it is one plain word.
pub(super) fn pairs(value: &Json) -> String {
    let show = |value: &Json| match value.as_str() {
        Some(word)
            if !word.is_empty()
                && word.chars().all(|c| c.is_ascii_graphic() && !matches!(c, '"' | '=')) =>
        {
            clip(word, 200).into_owned()
        }
        _ => clip(&value.to_string(), 200).into_owned(),
    };
    match value {
        Json::Null => String::new(),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}={}", show(value)))
            .collect::<Vec<_>>()
            .join(" "),
        other => show(other),
    }
}

/// The body of an answer that is no success.
fn refusal(answer: &str) -> Option<String> {
    let answer: serde_json::Value = serde_json::from_str(answer).ok()?;
    let body = answer["body"].as_str().map(str::trim).filter(|body| !body.is_empty());
    body.filter(|_| answer["status"].as_u64() >= Some(300)).map(|body| clip(body, 500).into_owned())
}
