//! Turning a passed decision into the exact statements to run, before any of them runs.

use crate::env::Turn;
use crate::expr::EvalError;
use crate::value::{Column, Statement, Stored, Value};
use crate::{Action, Effect, Env, Param, Passed, Repeat};

/// One run of one effect's statement.
pub struct Step<'p> {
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
            let mut plan = || {
                for turn in self.plan_turns(&effect.repeat, effect.slot)? {
                    steps.push(self.plan_step(effect, number, turn)?);
                }
                Ok(())
            };
            plan().map_err(|error: EvalError| format!("effect {number}: {error}"))?;
        }
        Ok(steps)
    }

    /// The turns in which an effect applies. Its `name`, at `slot`, starts as null in every turn.
    pub(crate) fn plan_turns(
        &mut self,
        repeat: &Repeat,
        slot: Option<usize>,
    ) -> Result<Vec<Turn>, EvalError> {
        let turns = self.turns(repeat)?;
        if let Some(slot) = slot {
            self.slots[slot] = Ok(repeat.combine(vec![Value::Null; turns.len()]));
        }
        let applying =
            turns.into_iter().map(|turn| Ok(self.applies(repeat, &turn)?.then_some(turn)));
        applying.filter_map(Result::transpose).collect()
    }

    pub(crate) fn plan_step<'p>(
        &mut self,
        effect: &'p Effect,
        number: usize,
        turn: Turn,
    ) -> Result<Step<'p>, EvalError> {
        let params = effect.sql.params.iter();
        let params =
            params.map(|param| (!param.late).then(|| self.param(param, &turn)).transpose());
        let params = params.collect::<Result<_, _>>()?;
        let rows = effect.rows.as_ref().map(|rows| self.evaluator(&turn).required(rows));
        let rows = match rows.transpose()? {
            Some(Value::Int(rows)) => Some(rows),
            Some(_) => return Err(EvalError::Mistyped),
            None => None,
        };
        Ok(Step { effect, number, turn, params, rows })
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
        self.bind(slot, &step.turn, rows.pop().unwrap_or_default());
        Ok(())
    }

    pub(crate) fn bind(&mut self, slot: usize, turn: &Turn, row: Value) {
        self.slots[slot] = Ok(match (turn, &self.slots[slot]) {
            (Some((index, _)), Ok(Value::List(all))) => all
                .iter()
                .enumerate()
                .map(|(at, old)| if at == *index { &row } else { old })
                .cloned()
                .collect(),
            _ => row,
        });
    }

    /// The action's `result`, once every effect has been made.
    pub fn result(&mut self, action: &Action) -> Result<Option<Value>, EvalError> {
        action.result.as_ref().map(|result| self.evaluator(&None).value(result)).transpose()
    }

    fn param(&mut self, param: &Param, turn: &Turn) -> Result<Value, EvalError> {
        let value = self.evaluator(turn).value(&param.expr)?;
        let Some(Column { name, stored: Some(stored) }) = &param.target else { return Ok(value) };
        fit(&value, *stored).map_err(|scale| {
            let text = &param.expr.syntax;
            EvalError::Fault(
                format!("`{text}` does not fit the {scale} decimal places of column `{name}`")
                    .into(),
            )
        })
    }
}

/// A database would round extra places away, or keep what it cannot read back. The error is the
/// number of places that there is room for.
fn fit(value: &Value, stored: Stored) -> Result<Value, u32> {
    match (value, stored) {
        (Value::Decimal(number), Stored::Decimal { scale: Some(scale) }) => {
            number.rescaled(scale).map(Value::Decimal).map_err(|_| scale)
        }
        (Value::Decimal(number), Stored::String) => Ok(number.to_string().into()),
        (Value::List(items), Stored::List(of)) => items.iter().map(|item| fit(item, *of)).collect(),
        _ => Ok(value.clone()),
    }
}
