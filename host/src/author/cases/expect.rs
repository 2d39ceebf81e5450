//! Comparing what a case expects with what happened.

use std::fmt::Display;

use proviso_policy::value::{Decimal, Value, to_json_text};
use serde_json::Value as Json;

use super::case::{AtGate, Query, RunAgent};
use crate::{Error, Proposal, Run, Status};

pub(super) fn proposal(step: &AtGate, found: &Proposal) -> Vec<String> {
    if Some(found.outcome) != step.expect {
        let expected = step.expect.map_or("a refusal".to_owned(), |outcome| outcome.to_string());
        let reason = found.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        return vec![format!("expected {expected}, but it was {}{reason}", found.outcome)];
    }
    let blocker = found.checks.iter().find(|check| check.status.blocks()).map(|check| &check.id);
    let failures = [
        differs("stage", step.stage.as_ref(), found.stage.as_ref(), PartialEq::eq),
        differs("awaits", step.awaits.as_ref(), found.awaits.as_ref(), PartialEq::eq),
        differs("summary", step.summary.as_ref(), found.summary.as_ref(), |part, whole| {
            whole.contains(part)
        }),
        differs("check", step.check.as_ref(), blocker, PartialEq::eq),
        differs("reason", step.reason.as_ref(), found.reason.as_ref(), |part, whole| {
            whole.contains(part)
        }),
        differs("result", step.result.as_ref(), found.result.as_ref(), PartialEq::eq),
    ];
    failures.into_iter().flatten().collect()
}

pub(super) fn refusal(part: &String, error: &Error) -> Vec<String> {
    let found = error.to_string();
    Vec::from_iter(differs("refusal", Some(part), Some(&found), |part, whole| whole.contains(part)))
}

pub(super) fn run(step: &RunAgent, run: &Run) -> Vec<String> {
    let status = step.status.unwrap_or(Status::Ok);
    if run.status != status {
        return vec![format!(
            "expected status {status}, but it was {} ({})",
            run.status,
            run.error.as_deref().unwrap_or("no error")
        )];
    }
    let outcomes: Vec<_> = run.proposals.iter().map(|proposal| proposal.outcome).collect();
    let failures = [
        differs(
            "outcomes",
            Some(&to_json_text(&step.expect)),
            Some(&to_json_text(&outcomes)),
            PartialEq::eq,
        ),
        differs(
            "output",
            step.output.as_ref(),
            run.output.as_ref().or(run.error.as_ref()),
            |part, whole| whole.contains(part),
        ),
    ];
    failures.into_iter().flatten().collect()
}

pub(super) fn read(step: &Query, run: &Run) -> Vec<String> {
    let failure = match (&step.refused, &run.error) {
        (None, Some(why)) => Some(format!("expected an answer, but it was refused: {why}")),
        (expected, found) => {
            differs("refusal", expected.as_ref(), found.as_ref(), |part, whole| {
                whole.contains(part)
            })
        }
    };
    failure.into_iter().collect()
}

pub(super) fn differs<T: Display>(
    what: &str,
    expected: Option<&T>,
    found: Option<&T>,
    agree: impl Fn(&T, &T) -> bool,
) -> Option<String> {
    match (expected?, found) {
        (expected, Some(found)) if agree(expected, found) => None,
        (expected, Some(found)) => {
            Some(format!("expected {what} `{expected}`, but it was `{found}`"))
        }
        (expected, None) => Some(format!("expected {what} `{expected}`, but there was none")),
    }
}

pub(super) fn rows(expected: &[Vec<Json>], found: &[Vec<Value>]) -> Option<String> {
    let same_row = |(expected, found): (&Vec<Json>, &Vec<Value>)| {
        expected.len() == found.len() && expected.iter().zip(found).all(same_cell)
    };
    let same = expected.len() == found.len() && expected.iter().zip(found).all(same_row);
    (!same)
        .then(|| format!("expected {}, but found {}", to_json_text(expected), to_json_text(found)))
}

/// Numbers compare by value, since SQLite keeps 50.00 as 50, and true as 1.
fn same_cell((expected, found): (&Json, &Value)) -> bool {
    match (expected, found.as_decimal()) {
        (Json::Bool(flag), Some(number)) => number == i64::from(*flag).into(),
        (Json::String(digits), Some(number)) => digits.parse::<Decimal>() == Ok(number),
        (Json::Number(digits), Some(number)) => digits.to_string().parse::<Decimal>() == Ok(number),
        _ => *expected == found.to_json(),
    }
}
