//! The decision: a synchronous function of values that are already in hand.

use super::env::Turn;
use super::{Action, Check, CheckStatus, Env, Part, Rules, Template, Verdict};
use crate::expr::{EvalError, Figures};

pub(crate) struct Decision<'p> {
    pub checks: Vec<Checked<'p>>,
    /// The pass, or the reason for the first failure.
    pub outcome: Result<Passed<'p>, String>,
}

/// Proof that every check of an action passed. Only [`Env::decide`] makes one, and there is no
/// way to an effect without it.
pub(crate) struct Passed<'p> {
    action: &'p Action,
}

impl<'p> Passed<'p> {
    pub fn action(&self) -> &'p Action {
        self.action
    }
}

/// A [`Verdict`] that still borrows from the policy.
pub(crate) struct Checked<'p> {
    check: &'p Check,
    status: CheckStatus,
    reason: Option<String>,
    figures: Figures,
}

impl Checked<'_> {
    pub fn into_verdict(self) -> Verdict {
        Verdict {
            id: self.check.id.to_string(),
            status: self.status,
            reason: self.reason,
            rule: self.check.rule.clone(),
            figures: self
                .figures
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_json()))
                .collect(),
        }
    }
}

impl Env {
    pub fn decide<'p>(&mut self, action: &'p Action) -> Decision<'p> {
        let (checks, blocked) = self.check_all(&action.rules);
        Decision { checks, outcome: blocked.map_or(Ok(Passed { action }), Err) }
    }

    /// Runs every check, and gives the first reason to block, if there is one.
    fn check_all<'p>(&mut self, rules: &'p Rules) -> (Vec<Checked<'p>>, Option<String>) {
        let mut checks = Vec::with_capacity(rules.checks.len());
        let mut blocked = None;
        for check in &rules.checks {
            let mut figures = Figures::new();
            let (status, reason) = match self.check(check, &mut figures) {
                Ok(found) => found,
                Err(EvalError::Null(_)) if blocked.is_some() => (CheckStatus::Skipped, None),
                Err(error) => (
                    CheckStatus::Error,
                    Some(format!("{} could not be evaluated: {error}", check.id)),
                ),
            };
            if status.blocks() && blocked.is_none() {
                blocked = Some(reason.clone().unwrap_or_default());
            }
            checks.push(Checked { check, status, reason, figures });
        }
        // A fact that went wrong blocks even if no check happened to read it.
        let spoiled = || {
            rules.facts.iter().find_map(|fact| match &self.slots[fact.slot] {
                Ok(_) | Err(EvalError::Null(_)) => None,
                Err(error) => Some(format!("`{}` could not be established: {error}", fact.name)),
            })
        };
        (checks, blocked.or_else(spoiled))
    }

    /// Under `each`, stops at the first item that fails, and leaves that item's figures.
    fn check(
        &mut self,
        check: &Check,
        figures: &mut Figures,
    ) -> Result<(CheckStatus, Option<String>), EvalError> {
        let turns = self.turns(&check.repeat)?;
        let mut tested = 0;
        for turn in &turns {
            let mut evaluator = self.evaluator(turn);
            evaluator.record_figures();
            let holds =
                match check.repeat.when.as_ref().map_or(Ok(true), |when| evaluator.test(when)) {
                    Ok(true) => evaluator.test(&check.require).map(Some),
                    other => other.map(|_| None),
                };
            *figures = evaluator.take_figures();
            match holds? {
                Some(true) => tested += 1,
                Some(false) => return Ok((CheckStatus::Fail, Some(self.reason(check, turn)))),
                None => {}
            }
        }
        if check.repeat.each.is_some() && turns.len() > 1 {
            *figures = vec![("items".into(), crate::value::Value::Int(tested))];
        }
        Ok((
            if tested == 0 && !turns.is_empty() {
                CheckStatus::Inapplicable
            } else {
                CheckStatus::Pass
            },
            None,
        ))
    }

    /// A hole that has no value must not turn a plain failure into an error, so it shows as `?`.
    fn reason(&mut self, check: &Check, turn: &Turn) -> String {
        let Some(Template(parts)) = &check.reason else { return format!("{} failed", check.id) };
        let mut evaluator = self.evaluator(turn);
        let parts = parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Hole(expr) => {
                evaluator.value(expr).map_or_else(|_| "?".to_owned(), |value| value.to_string())
            }
        });
        parts.collect()
    }
}
