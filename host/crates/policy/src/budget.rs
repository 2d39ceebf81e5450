//! Budgets: how much an action may count or sum to in a rolling window.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::expr::EvalError;
use crate::value::{Decimal, Text, Value};
use crate::{Action, Env, Expr, Policy, Template};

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
    /// What has been taken already. The gate looks this up.
    pub used: Decimal,
}

impl Env {
    /// One for each of the action's budgets, or None where its `when` is false.
    pub fn claims(
        &mut self,
        policy: &Policy,
        action: &Action,
    ) -> Vec<Result<Option<Claim>, EvalError>> {
        action.budgets.iter().map(|budget| self.claim(policy, budget)).collect()
    }

    fn claim(&mut self, policy: &Policy, budget: &Budget) -> Result<Option<Claim>, EvalError> {
        let run = (budget.window == Window::Run).then(|| self.run.clone());
        let mut evaluator = self.evaluator(&None);
        if !budget.when.as_ref().map_or(Ok(true), |when| evaluator.test(when))? {
            return Ok(None);
        }
        let per = budget.per.as_ref().map(|per| evaluator.required(per)).transpose()?;
        let amount =
            budget.sum.as_ref().map_or(Ok(Value::Int(1)), |sum| evaluator.required(sum))?;
        let key = crate::keys::budget(policy, budget, per.as_ref(), run.as_deref());
        let amount = amount.as_decimal().ok_or(EvalError::Mistyped)?;
        Ok(Some(Claim { key, amount, window: budget.window, used: Decimal::ZERO }))
    }
}
