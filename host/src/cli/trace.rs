//! A run for a person to read. It is drawn from ledger entries, so `run` and `show` agree.

use std::collections::BTreeMap;

use anstyle::Style;
use serde_json::Value as Json;

use super::output::{BAD, BOLD, DIM, GOOD, Output, PLAIN, WAITING};
use crate::gate::{Outcome, Proposal};
use crate::host::Status;
use crate::host::events::{Ended, Logged, Read, Started};
use crate::ledger::Entry;
use crate::policy::{CheckStatus, Verdict};
use crate::store::Result;
use crate::value::clip;

/// Where the text of a line starts, after its label.
const MARGIN: &str = "         ";

pub(super) fn entry(output: Output, entry: &Entry) -> Result<()> {
    let label =
        |label: &str, text: &str| output.line(&[(BOLD, &format!("{label:<9}")), (PLAIN, text)]);
    if let Some(Started { caller, agent, .. }) = entry.event()? {
        if caller.as_object().is_some_and(|fields| !fields.is_empty()) {
            label("caller", &pairs(&caller));
        }
        agent
            .into_iter()
            .filter(|agent| !agent.input.is_empty())
            .for_each(|agent| label("input", &clip(&agent.input, 400)));
    } else if let Some(Read { function, name, args, ok }) = entry.event()? {
        label(
            if function == "query" { "read" } else { &function },
            format!("{name} {}", pairs(&args)).trim(),
        );
        let answer = entry.data.as_ref().map_or("", |data| &data.text);
        output.line(&[(PLAIN, MARGIN), (if ok { DIM } else { BAD }, &clip(answer, 400))]);
    } else if let Some(Logged { level, text }) = entry.event()? {
        output.block(&format!("{:<9}{level}: ", "log"), &text);
    } else if let Some(proposal) = entry.event::<Proposal>()? {
        let mut given = proposal.args.clone();
        given.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
        label("propose", format!("{} {}", proposal.action, pairs(&given)).trim());
        verdicts(output, MARGIN, &proposal.checks);
        outcome(output, &proposal);
    }
    Ok(())
}

pub(super) fn verdicts(output: Output, margin: &str, checks: &[Verdict]) {
    let width = checks.iter().map(|check| check.id.len()).max().unwrap_or(0);
    for Verdict { id, status, figures, .. } in checks {
        let (style, word) = match status {
            CheckStatus::Pass => (GOOD, "pass"),
            CheckStatus::Fail => (BAD, "FAIL"),
            CheckStatus::Error => (BAD, "ERR"),
            CheckStatus::Skipped => (DIM, "skip"),
            CheckStatus::Inapplicable => (DIM, "n/a"),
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

fn outcome(output: Output, proposal: &Proposal) {
    let stage = proposal.stage.map(|stage| format!(" ({stage})")).unwrap_or_default();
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
    }
}

/// The last lines: what the agent said, and then what really happened.
pub(super) fn end(
    output: Output,
    run: &str,
    ended: &Ended,
    outcomes: impl IntoIterator<Item = Outcome>,
) {
    for (label, text) in [("output", &ended.output), ("error", &ended.error)] {
        for (number, line) in text.iter().flat_map(|text| text.lines()).enumerate() {
            output.line(&[
                (BOLD, &format!("{:<9}", if number == 0 { label } else { "" })),
                (DIM, "│ "),
                (PLAIN, line),
            ]);
        }
    }
    let status = (status_style(ended.status).bold(), &*format!("{:<8} ", ended.status.to_string()));
    output.line(&[status, (PLAIN, &tally(&count(outcomes))), (DIM, &format!("  run {run}"))]);
}

pub(super) fn status_style(status: Status) -> Style {
    match status {
        Status::Ok => GOOD,
        Status::Interrupted => WAITING,
        _ => BAD,
    }
}

pub(super) fn count(outcomes: impl IntoIterator<Item = Outcome>) -> BTreeMap<Outcome, usize> {
    let mut counts = BTreeMap::new();
    outcomes.into_iter().for_each(|outcome| *counts.entry(outcome).or_default() += 1);
    counts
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
