//! Running the checks of an action or a report, on facts that have been gathered.

use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::expr::{EvalError, Figures};
use crate::value::Value;
use crate::{Check, CheckStatus, CheckVerdict, Report, Rules, Source};

/// A report's verdicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reported {
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub checks: Vec<CheckVerdict>,
}

pub(crate) fn report(env: &mut Env, report: &Report) -> Reported {
    let (checks, reason) = run(env, &report.rules, None);
    Reported { passed: reason.is_none(), reason, checks }
}

/// Runs every check, and gives the first reason to block, if there is one.
pub(crate) fn run(
    env: &mut Env,
    rules: &Rules,
    mut blocked: Option<String>,
) -> (Vec<CheckVerdict>, Option<String>) {
    let mut verdicts = Vec::with_capacity(rules.checks.len());
    for check in &rules.checks {
        let mut figures = Figures::new();
        let (status, reason) = match one(env, check, &mut figures) {
            Ok(found) => found,
            Err(EvalError::Null(_)) if blocked.is_some() => (CheckStatus::Skipped, None),
            Err(error) => {
                (CheckStatus::Error, Some(format!("{} could not be evaluated: {error}", check.id)))
            }
        };
        if status.blocks() && blocked.is_none() {
            blocked = Some(reason.clone().unwrap_or_default());
        }
        verdicts.push(CheckVerdict {
            reason,
            rule: check.rule.clone(),
            ..CheckVerdict::new(&check.id, status, figures)
        });
    }
    // A fact that went wrong blocks even if no check happened to read it. So does a report
    // that could not be computed.
    let spoiled = || {
        rules.facts.iter().find_map(|fact| match &env.slots[fact.slot] {
            Ok(_) => None,
            Err(EvalError::Null(_)) if !matches!(fact.source, Source::Report(..)) => None,
            Err(error) => Some(format!("`{}` could not be established: {error}", fact.name)),
        })
    };
    (verdicts, blocked.or_else(spoiled))
}

/// Whether it was a check's own reason that blocked. An error's can quote a database or a service.
pub(crate) fn is_plain(verdicts: &[CheckVerdict]) -> bool {
    let has = |status| verdicts.iter().any(|verdict| verdict.status == status);
    has(CheckStatus::Fail) && !has(CheckStatus::Error)
}

/// Under `each`, stops at the first item that fails, and leaves that item's figures.
fn one(
    env: &mut Env,
    check: &Check,
    figures: &mut Figures,
) -> Result<(CheckStatus, Option<String>), EvalError> {
    let items = check.repeat.each.is_some().then(|| env.turns(&check.repeat)).transpose()?;
    let turns = items.as_deref().unwrap_or(&[None]);
    let mut tested = 0;
    for turn in turns {
        let mut evaluator = env.evaluator(turn);
        evaluator.record_figures();
        let holds = match check.repeat.when.as_ref().map_or(Ok(true), |when| evaluator.test(when)) {
            Ok(true) => evaluator.test(&check.require).map(Some),
            other => other.map(|_| None),
        };
        *figures = evaluator.take_figures();
        match holds? {
            Some(true) => tested += 1,
            Some(false) => {
                let reason = check.reason.as_ref().map(|reason| env.fill(reason, turn));
                let reason = reason.unwrap_or_else(|| format!("{} failed", check.id));
                return Ok((CheckStatus::Fail, Some(reason)));
            }
            None => {}
        }
    }
    if check.repeat.each.is_some() && turns.len() > 1 {
        *figures = vec![("items".into(), Value::Int(tested))];
    }
    let is_inapplicable = tested == 0 && !turns.is_empty();
    Ok((if is_inapplicable { CheckStatus::Inapplicable } else { CheckStatus::Pass }, None))
}
