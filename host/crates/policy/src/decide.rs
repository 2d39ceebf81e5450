//! The decision: a synchronous function of values that are already in hand.

use serde::{Deserialize, Serialize};

use crate::env::Turn;
use crate::expr::{EvalError, Figures};
use crate::value::{Decimal, Text, Value};
use crate::{
    Action, Budget, Check, CheckStatus, Claim, Env, Part, Report, Rules, Source, Template, Verdict,
};

pub struct Decision<'p> {
    /// The verdicts of the reports that were facts.
    reported: Vec<Verdict>,
    checks: Vec<Checked<'p>>,
    pub outcome: Result<Passed<'p>, Refusal>,
}

/// The reason for the first failure.
pub enum Refusal {
    Check(String),
    /// Its `once_per` is taken.
    Repeat,
    Budget(String),
}

/// Proof that every check and budget of an action passed. Only [`Env::decide`] makes one, and
/// there is no way to an effect without it.
pub struct Passed<'p> {
    action: &'p Action,
    pub claims: Vec<Claim>,
    /// Why it has to wait for a person, if it has to.
    pub hold: Option<String>,
}

impl<'p> Passed<'p> {
    pub fn action(&self) -> &'p Action {
        self.action
    }
}

/// A report's verdicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reported {
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub checks: Vec<Verdict>,
}

/// A [`Verdict`] that still borrows from the policy.
struct Checked<'p> {
    id: &'p Text,
    rule: Option<&'p String>,
    status: CheckStatus,
    reason: Option<String>,
    figures: Figures,
}

impl Checked<'_> {
    fn into_verdict(self) -> Verdict {
        Verdict {
            id: self.id.to_string(),
            status: self.status,
            reason: self.reason,
            rule: self.rule.cloned(),
            figures: self
                .figures
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_json()))
                .collect(),
        }
    }
}

impl Decision<'_> {
    pub fn take_verdicts(&mut self) -> Vec<Verdict> {
        self.reported.drain(..).chain(self.checks.drain(..).map(Checked::into_verdict)).collect()
    }
}

impl Env {
    /// `claims` are those of [`Env::claims`], with what has been used filled in. `is_repeat` says
    /// whether the key of [`Env::once_key`] is taken.
    pub fn decide<'p>(
        &mut self,
        action: &'p Action,
        claims: Vec<Result<Option<Claim>, EvalError>>,
        is_repeat: Result<bool, EvalError>,
    ) -> Decision<'p> {
        let reports = std::mem::take(&mut self.reported);
        let blocked = reports.iter().find_map(|report| report.reason.clone());
        let reported = reports.into_iter().flat_map(|report| report.checks).collect();
        let (mut checks, blocked) = self.check_all(&action.rules, blocked);
        let hold = blocked.map_or(Ok(()), |reason| Err(Refusal::Check(reason))).and_then(|()| {
            let unsure =
                |key, error| Refusal::Check(format!("`{key}` could not be evaluated: {error}"));
            if is_repeat.map_err(|error| unsure("once_per", error))? {
                return Err(Refusal::Repeat);
            }
            let Some(test) = &action.hold_if else { return Ok(None) };
            let holds =
                self.evaluator(&None).test(test).map_err(|error| unsure("hold_if", error))?;
            Ok(holds.then(|| format!("it needs approval, since {}", test.syntax)))
        });
        let hold = match hold {
            Ok(hold) => hold,
            Err(refusal) => return Decision { reported, checks, outcome: Err(refusal) },
        };
        let first_budget = checks.len();
        checks.extend(
            action
                .budgets
                .iter()
                .zip(&claims)
                .map(|(budget, claim)| self.weigh_claim(budget, claim)),
        );
        let outcome = match checks[first_budget..].iter().find(|budget| budget.status.blocks()) {
            Some(budget) => Err(Refusal::Budget(budget.reason.clone().unwrap_or_default())),
            None => Ok(Passed {
                action,
                hold,
                claims: claims.into_iter().flatten().flatten().collect(),
            }),
        };
        Decision { reported, checks, outcome }
    }

    /// The value of `once_per`, in a form that equal values share.
    pub fn once_key(
        &mut self,
        policy: &crate::Policy,
        name: &str,
    ) -> Result<Option<String>, EvalError> {
        let action = &policy.actions[name];
        let key = action.once_per.as_ref().map(|expr| self.evaluator(&None).required(expr));
        Ok(key.transpose()?.map(|value| crate::keys::once(policy, name, &value)))
    }

    pub fn report(&mut self, report: &Report) -> Reported {
        let (checks, reason) = self.check_all(&report.rules, None);
        Reported {
            passed: reason.is_none(),
            reason,
            checks: checks.into_iter().map(Checked::into_verdict).collect(),
        }
    }

    fn weigh_claim<'p>(
        &mut self,
        budget: &'p Budget,
        claim: &Result<Option<Claim>, EvalError>,
    ) -> Checked<'p> {
        let Budget { id, max, window, .. } = budget;
        let (status, reason) = match claim {
            Ok(None) => (CheckStatus::Inapplicable, None),
            // It would hand budget back.
            Ok(Some(claim)) if claim.amount < Decimal::ZERO => {
                (CheckStatus::Fail, Some(format!("{id} cannot take a negative amount")))
            }
            Ok(Some(claim)) if claim.used.plus(claim.amount).is_ok_and(|total| total <= *max) => {
                (CheckStatus::Pass, None)
            }
            Ok(Some(_)) => {
                let reason = budget.reason.as_ref().map(|reason| self.fill(reason, &None));
                (
                    CheckStatus::Fail,
                    Some(reason.unwrap_or_else(|| {
                        format!("over budget: {id} allows at most {max} {window}")
                    })),
                )
            }
            Err(error) => {
                (CheckStatus::Error, Some(format!("{id} could not be evaluated: {error}")))
            }
        };
        let figures = claim
            .iter()
            .flatten()
            .flat_map(|claim| [("used", claim.used), ("amount", claim.amount), ("max", *max)]);
        Checked {
            id,
            rule: None,
            status,
            reason,
            figures: figures.map(|(name, number)| (name.into(), Value::Decimal(number))).collect(),
        }
    }

    /// Runs every check, and gives the first reason to block, if there is one.
    fn check_all<'p>(
        &mut self,
        rules: &'p Rules,
        mut blocked: Option<String>,
    ) -> (Vec<Checked<'p>>, Option<String>) {
        let mut checks = Vec::with_capacity(rules.checks.len());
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
            checks.push(Checked {
                id: &check.id,
                rule: check.rule.as_ref(),
                status,
                reason,
                figures,
            });
        }
        // A fact that went wrong blocks even if no check happened to read it. So does a report
        // that could not be computed.
        let spoiled = || {
            rules.facts.iter().find_map(|fact| match &self.slots[fact.slot] {
                Ok(_) => None,
                Err(EvalError::Null(_)) if !matches!(fact.source, Source::Report(..)) => None,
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
        let items = check.repeat.each.is_some().then(|| self.turns(&check.repeat)).transpose()?;
        let turns = items.as_deref().unwrap_or(&[None]);
        let mut tested = 0;
        for turn in turns {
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
                Some(false) => {
                    let reason = check.reason.as_ref().map_or_else(
                        || format!("{} failed", check.id),
                        |reason| self.fill(reason, turn),
                    );
                    return Ok((CheckStatus::Fail, Some(reason)));
                }
                None => {}
            }
        }
        if check.repeat.each.is_some() && turns.len() > 1 {
            *figures = vec![("items".into(), Value::Int(tested))];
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
    fn fill(&mut self, Template(parts): &Template, turn: &Turn) -> String {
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
