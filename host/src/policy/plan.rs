//! Turning a passed decision into the exact statements to run, before any of them runs.

use super::env::Turn;
use super::{Effect, Env, Param, Passed};
use crate::expr::EvalError;
use crate::value::{Column, Statement, Stored, Value};

/// One run of one effect's statement.
pub(crate) struct Step<'p> {
    effect: &'p Effect,
    /// The effect's position in its action, from one.
    pub number: usize,
    turn: Turn,
    /// None for a value that waits for an earlier step's row.
    params: Vec<Option<Value>>,
    /// How many rows it must change.
    pub rows: Option<i64>,
}

impl Step<'_> {
    pub fn statement(&self) -> &Statement {
        &self.effect.sql.statement
    }
}

impl Env {
    pub fn plan<'p>(&mut self, passed: &Passed<'p>) -> Result<Vec<Step<'p>>, String> {
        let mut steps = Vec::new();
        for (effect, number) in passed.action().effects.iter().zip(1..) {
            self.plan_effect(effect, number, &mut steps)
                .map_err(|error| format!("effect {number}: {error}"))?;
        }
        Ok(steps)
    }

    fn plan_effect<'p>(
        &mut self,
        effect: &'p Effect,
        number: usize,
        steps: &mut Vec<Step<'p>>,
    ) -> Result<(), EvalError> {
        let turns = self.turns(&effect.repeat)?;
        if let Some(slot) = effect.slot {
            self.slots[slot] = Ok(effect.repeat.combine(vec![Value::Null; turns.len()]));
        }
        for turn in turns {
            if !self.applies(&effect.repeat, &turn)? {
                continue;
            }
            let params = effect
                .sql
                .params
                .iter()
                .map(|param| (!param.late).then(|| self.param(param, &turn)).transpose());
            let params = params.collect::<Result<_, _>>()?;
            let rows = match effect
                .rows
                .as_ref()
                .map(|rows| self.evaluator(&turn).required(rows))
                .transpose()?
            {
                Some(Value::Int(rows)) => Some(rows),
                Some(_) => return Err(EvalError::Mistyped),
                None => None,
            };
            steps.push(Step { effect, number, turn, params, rows });
        }
        Ok(())
    }

    /// All of a step's values, once the steps before it have run.
    pub fn step_params(&mut self, step: &Step<'_>) -> Result<Vec<Value>, EvalError> {
        let params = step.effect.sql.params.iter().zip(&step.params);
        params
            .map(|(param, planned)| {
                planned.clone().map_or_else(|| self.param(param, &step.turn), Ok)
            })
            .collect()
    }

    /// Binds the rows that a step returned to its effect's name.
    pub fn step_returned(&mut self, step: &Step<'_>, mut rows: Vec<Value>) -> Result<(), String> {
        let Some(slot) = step.effect.slot else { return Ok(()) };
        if rows.len() > 1 {
            return Err(format!(
                "it has a `name`, which binds one row, but it returned {}",
                rows.len()
            ));
        }
        let row = rows.pop().unwrap_or_default();
        self.slots[slot] = Ok(match (&step.turn, &self.slots[slot]) {
            (Some((index, _)), Ok(Value::List(all))) => all
                .iter()
                .enumerate()
                .map(|(at, old)| if at == *index { &row } else { old })
                .cloned()
                .collect(),
            _ => row,
        });
        Ok(())
    }

    /// The action's `result`, once every step has run.
    pub fn result(&mut self, passed: &Passed<'_>) -> Result<Option<Value>, EvalError> {
        passed
            .action()
            .result
            .as_ref()
            .map(|result| self.evaluator(&None).value(result))
            .transpose()
    }

    fn param(&mut self, param: &Param, turn: &Turn) -> Result<Value, EvalError> {
        let value = self.evaluator(turn).value(&param.expr)?;
        let (Value::Decimal(number), Some(Column { name, stored: Some(stored) })) =
            (&value, &param.target)
        else {
            return Ok(value);
        };
        match stored {
            // A database would round the extra places away, or keep what it cannot read back.
            Stored::Decimal { scale: Some(scale) } => {
                number.rescaled(*scale).map(Value::Decimal).map_err(|_| {
                    let text = &param.expr.syntax;
                    EvalError::Fault(
                        format!(
                            "`{text}` does not fit the {scale} decimal places of column `{name}`"
                        )
                        .into(),
                    )
                })
            }
            Stored::String => Ok(number.to_string().into()),
            _ => Ok(value),
        }
    }
}
