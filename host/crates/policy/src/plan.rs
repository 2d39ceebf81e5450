//! The writes of a verdict, as data: the exact statements, worked out before any of them runs.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::value::to_raw_value;

use crate::env::{Env, Turn};
use crate::expr::EvalError;
use crate::value::{Column, Statement, Stored, Value};
use crate::{Action, Call, Cap, Due, Effect, Expr, Kept, Param, Policy, preview};

/// Statements to run in order, all or none. It hands them out, and is told what each did.
pub struct Plan<'p> {
    action: &'p Action,
    env: Env,
    cap: Cap,
    steps: Vec<Step<'p>>,
    /// One for each step that has been handed out.
    performed: Vec<Performed>,
    /// How many of those have come back.
    recorded: usize,
}

/// One run of one effect's statement.
pub(crate) struct Step<'p> {
    effect: &'p Effect,
    /// The effect's position in its action, from one.
    number: usize,
    turn: Turn,
    /// None for a value that waits for an earlier step's row.
    params: Vec<Option<Value>>,
    /// How many rows it must change.
    rows: Option<i64>,
}

/// An effect's statement, with its values.
pub struct Change<'p> {
    pub statement: &'p Statement,
    pub values: Vec<Value>,
    pub cap: Cap,
}

/// One statement that ran, for the ledger. Its text is in the policy.
#[derive(Serialize)]
pub struct Performed {
    effect: usize,
    values: Vec<Value>,
    rows: i64,
}

impl<'p> Plan<'p> {
    pub(crate) fn new(policy: &Policy, action: &'p Action, env: Env, steps: Vec<Step<'p>>) -> Self {
        Self { action, env, cap: Cap::of(policy), steps, performed: Vec::new(), recorded: 0 }
    }

    pub(crate) fn of_effects(
        policy: &Policy,
        action: &'p Action,
        mut env: Env,
    ) -> Result<Self, String> {
        let mut steps = Vec::new();
        for (effect, number) in action.effects.iter().zip(1..) {
            let failed = |error| format!("effect {number}: {error}");
            for turn in env.effect_turns(&effect.repeat, effect.slot).map_err(failed)? {
                steps.push(Step::new(&mut env, effect, number, turn).map_err(failed)?);
            }
        }
        Ok(Self::new(policy, action, env, steps))
    }

    /// Whether the next statement reads a row that an earlier one has yet to return.
    pub fn must_wait(&self) -> bool {
        let next = self.steps.get(self.performed.len());
        self.recorded < self.performed.len() && next.is_some_and(|step| step.params.contains(&None))
    }

    pub fn next_change(&mut self) -> Result<Option<Change<'p>>, String> {
        let Some(step) = self.steps.get(self.performed.len()) else { return Ok(None) };
        let values = step.effect.sql.params.iter().zip(&step.params).map(|(declared, planned)| {
            planned.clone().map_or_else(|| param(&mut self.env, declared, &step.turn), Ok)
        });
        let values = values.collect::<Result<Vec<_>, _>>();
        let values = values.map_err(|error| format!("effect {}: {error}", step.number))?;
        self.performed.push(Performed { effect: step.number, values: values.clone(), rows: 0 });
        Ok(Some(Change { statement: &step.effect.sql.statement, values, cap: self.cap }))
    }

    /// Takes what the oldest outstanding statement did: how many rows it changed and those that it
    /// returned, or why it was refused.
    pub fn record(&mut self, did: Result<(i64, Vec<Value>), String>) -> Result<(), String> {
        let step = &self.steps[self.recorded];
        let failed = |why| format!("effect {}: {why}", step.number);
        let (rows, mut returned) = did.map_err(failed)?;
        if let Some(expected) = step.rows.filter(|expected| *expected != rows) {
            return Err(failed(format!("it changed {rows} rows, and `rows` says {expected}")));
        }
        if let Some(slot) = step.effect.slot {
            if returned.len() > 1 {
                let count = returned.len();
                return Err(failed(format!(
                    "it has a `name`, which binds one row, but it returned {count}"
                )));
            }
            self.env.bind(slot, &step.turn, returned.pop().unwrap_or_default());
        }
        self.performed[self.recorded].rows = rows;
        self.recorded += 1;
        Ok(())
    }

    pub fn performed(&self) -> &[Performed] {
        &self.performed
    }

    /// Whether it will leave requests to be made. That is known before the statements run.
    pub fn has_requests(&mut self) -> bool {
        let mut applies = |call: &Call| {
            !self.env.effect_turns(&call.repeat, None).is_ok_and(|turns| turns.is_empty())
        };
        self.action.calls.iter().any(&mut applies)
    }

    /// The requests to make, once the statements have run.
    pub fn requests(&mut self) -> Result<Vec<Due>, String> {
        let (action, mut due) = (self.action, Vec::new());
        for (at, call) in action.calls.iter().enumerate() {
            let (effect, route) = (action.effects.len() + at + 1, call.request.route());
            let earlier =
                action.calls[..at].iter().filter(|call| call.request.route() == route).count();
            let failed = |error| format!("effect {effect}: {error}");
            for turn in self.env.effect_turns(&call.repeat, call.slot).map_err(failed)? {
                let mut evaluator = self.env.evaluator(&turn);
                let mut fill = |expr: &Expr| match action.reads_an_answer(expr) {
                    true => Ok(format!("${{{}}}", expr.syntax).into()),
                    false => evaluator.value(expr),
                };
                let request = if call.late.is_some() {
                    call.request.sketch(&mut fill)
                } else {
                    call.request.build(&mut fill)
                };
                let (request, late) = (request.map_err(failed)?, call.late.clone());
                let index = turn.map(|(index, _)| index);
                due.push(Due { effect, route: (route.clone(), earlier), index, request, late });
            }
        }
        Ok(due)
    }

    /// What settling its requests will read, perhaps in another process and under another policy.
    pub fn kept(&self) -> Kept {
        let exprs = self.action.calls.iter().flat_map(Call::later_exprs).chain(&self.action.result);
        let read = exprs.flat_map(|expr| expr.reads.iter().copied());
        let slots: BTreeSet<_> = read.chain([Env::ARGS, Env::CALLER]).collect();
        let kept =
            slots.into_iter().filter(|slot| !Env::AMBIENT.contains(slot)).filter_map(|slot| {
                let value = to_raw_value(self.env.slots[slot].as_ref().ok()?).ok()?;
                Some((self.action.rules.slots[slot].0.to_string(), value))
            });
        kept.collect()
    }

    /// The action's `result`, once every effect has been made.
    pub fn result(&mut self) -> Result<Option<serde_json::Value>, String> {
        let result =
            self.action.result.as_ref().map(|result| self.env.evaluator(&None).value(result));
        let result = result.transpose().map_err(|error| format!("`result`: {error}"))?;
        Ok(result.as_ref().map(Value::to_json))
    }

    /// For a dry run: whether its requests can be worked out too.
    pub fn rehearse(mut self) -> Result<(), String> {
        preview::of(self.action, &mut self.env).map(drop)
    }
}

impl<'p> Step<'p> {
    pub fn new(
        env: &mut Env,
        effect: &'p Effect,
        number: usize,
        turn: Turn,
    ) -> Result<Self, EvalError> {
        let params = effect.sql.params.iter();
        let params = params
            .map(|declared| (!declared.late).then(|| param(env, declared, &turn)).transpose());
        let params = params.collect::<Result<_, _>>()?;
        let rows = effect.rows.as_ref().map(|rows| env.evaluator(&turn).required(rows));
        let rows = match rows.transpose()? {
            Some(Value::Int(rows)) => Some(rows),
            Some(_) => return Err(EvalError::Mistyped),
            None => None,
        };
        Ok(Self { effect, number, turn, params, rows })
    }
}

fn param(env: &mut Env, param: &Param, turn: &Turn) -> Result<Value, EvalError> {
    let value = env.evaluator(turn).value(&param.expr)?;
    let Some(Column { name, stored: Some(stored) }) = &param.target else { return Ok(value) };
    fit(&value, *stored).map_err(|room| {
        let text = &param.expr.syntax;
        EvalError::Fault(format!("`{text}` does not fit the {room} of column `{name}`").into())
    })
}

/// A database would round extra places away, or keep what it cannot read back. The error is what
/// there is room for.
fn fit(value: &Value, stored: Stored) -> Result<Value, String> {
    let survives = |float: Option<String>| match float.and_then(|digits| digits.parse().ok()) {
        kept if kept == value.as_decimal() => Ok(value.clone()),
        _ => Err("binary float".to_owned()),
    };
    match (value, stored) {
        (Value::Decimal(number), Stored::Decimal { scale: Some(scale) }) => {
            number.padded(scale).map(Value::Decimal).map_err(|_| format!("{scale} decimal places"))
        }
        (Value::Decimal(_) | Value::Int(_), Stored::Float) => {
            survives(value.to_string().parse::<f64>().ok().map(|float| float.to_string()))
        }
        (Value::Decimal(_) | Value::Int(_), Stored::ShortFloat) => {
            survives(value.to_string().parse::<f32>().ok().map(|float| float.to_string()))
        }
        (Value::Decimal(number), Stored::String) => Ok(number.to_string().into()),
        (Value::List(items), Stored::List(&of) | of)
            if stored != Stored::Json && stored != Stored::String =>
        {
            items.iter().map(|item| fit(item, of)).collect()
        }
        (Value::Record(fields), Stored::Decimal { .. }) => {
            fields.iter().try_for_each(|(_, field)| fit(field, stored).map(drop))?;
            Ok(value.clone())
        }
        _ => Ok(value.clone()),
    }
}
