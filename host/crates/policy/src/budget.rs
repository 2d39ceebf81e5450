//! Budgets: how much an action may count or sum to in a rolling window.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::expr::EvalError;
use crate::value::{Decimal, Text, Value};
use crate::{CheckStatus, CheckVerdict, Expr, Policy, Template, keys};

#[derive(Debug)]
pub struct Budget {
    pub id: Text,
    /// The action that it belongs to. A shared budget has none: every action that uses it draws on it.
    pub owner: Option<Text>,
    /// Whether other agents on the database draw on it too.
    pub shared: bool,
    pub per: Option<Expr>,
    /// None counts proposals.
    pub sum: Option<Expr>,
    pub when: Option<Expr>,
    pub max: Decimal,
    pub window: Window,
    pub reason: Option<Template>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Window {
    Run,
    Rolling(Duration),
}

/// Completes "at most 300.00 …".
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run => f.write_str("a run"),
            Self::Rolling(length) => match (length.as_secs(), length.subsec_nanos()) {
                (3600, 0) => f.write_str("an hour"),
                (86_400, 0) => f.write_str("a day"),
                (seconds, 0) if seconds % 86_400 == 0 => write!(f, "in {} days", seconds / 86_400),
                _ => write!(
                    f,
                    "in {:#}",
                    jiff::SignedDuration::try_from(*length).unwrap_or_default()
                ),
            },
        }
    }
}

/// What one proposal would take from one budget.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// Names the budget, and whose it is.
    pub key: String,
    pub amount: Decimal,
    pub window: Window,
    /// What had been taken when it was decided.
    pub used: Decimal,
}

/// What a proposal takes so that no other can: its shares of budgets, and its `once_per` key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reservation {
    pub claims: Vec<Claim>,
    pub once: Option<String>,
}

/// What a proposal asks of one budget.
pub(crate) enum Draw {
    /// The budget's `when` is false.
    Nothing,
    Claim(Claim),
    Unknown(EvalError),
}

impl Budget {
    pub(crate) fn draw(&self, policy: &Policy, env: &mut Env, run: &str) -> Draw {
        self.claim(policy, env, run).unwrap_or_else(Draw::Unknown)
    }

    fn claim(&self, policy: &Policy, env: &mut Env, run: &str) -> Result<Draw, EvalError> {
        let mut evaluator = env.evaluator(&None);
        if !self.when.as_ref().map_or(Ok(true), |when| evaluator.test(when))? {
            return Ok(Draw::Nothing);
        }
        let per = self.per.as_ref().map(|per| evaluator.required(per)).transpose()?;
        let amount = self.sum.as_ref().map_or(Ok(Value::Int(1)), |sum| evaluator.required(sum))?;
        let amount = amount.as_decimal().ok_or(EvalError::Mistyped)?;
        let key =
            keys::budget(policy, self, per.as_ref(), (self.window == Window::Run).then_some(run));
        Ok(Draw::Claim(Claim { key, amount, window: self.window, used: Decimal::ZERO }))
    }

    pub(crate) fn weigh(&self, env: &mut Env, draw: &Draw) -> CheckVerdict {
        let Self { id, max, window, .. } = self;
        let Claim { used, amount, .. } = match draw {
            Draw::Claim(claim) => claim,
            Draw::Nothing => return CheckVerdict::new(id, CheckStatus::Inapplicable, Vec::new()),
            Draw::Unknown(error) => {
                let reason = Some(format!("{id} could not be evaluated: {error}"));
                return CheckVerdict {
                    reason,
                    ..CheckVerdict::new(id, CheckStatus::Error, Vec::new())
                };
            }
        };
        let reason = if *amount < Decimal::ZERO {
            // It would hand budget back.
            Some(format!("{id} cannot take a negative amount"))
        } else if used.plus(*amount).is_ok_and(|total| total <= *max) {
            None
        } else {
            let reason = self.reason.as_ref().map(|reason| env.fill(reason, &None));
            Some(
                reason
                    .unwrap_or_else(|| format!("over budget: {id} allows at most {max} {window}")),
            )
        };
        let status = if reason.is_some() { CheckStatus::Fail } else { CheckStatus::Pass };
        let figures = [("used", used), ("amount", amount), ("max", max)];
        let figures = figures.map(|(name, number)| (name.into(), Value::Decimal(*number)));
        CheckVerdict { reason, ..CheckVerdict::new(id, status, figures.into()) }
    }
}
