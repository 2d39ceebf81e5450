//! HTTP effects: which requests are due, what a response means, and what settles the record.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::env::Turn;
use crate::expr::EvalError;
use crate::value::{Outgoing, Response, Text, Value};
use crate::{Action, Context, Effect, Env, Expr, Passed, Policy, Repeat, Request, Step};

#[derive(Debug)]
pub struct Call {
    pub repeat: Repeat,
    pub request: Request,
    pub idempotency_header: Option<String>,
    pub retry_for: Duration,
    /// The slot of `response`.
    pub response: usize,
    /// The type of its body, and the headers that are read, with `_` for `-`.
    pub returns: crate::Returns,
    pub headers: Vec<Text>,
    /// Where the body goes, if the effect has a `name`.
    pub slot: Option<usize>,
    pub success_if: Option<Expr>,
    /// Whether `success_if` reads the status. If it does not, success needs a 2xx as well.
    pub judges_status: bool,
    pub retry_if: Option<Expr>,
    pub on_success: Vec<Effect>,
    pub on_failure: Vec<Effect>,
}

/// One request that a passed proposal has to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Due {
    /// The effect's position in its action, from one.
    pub effect: usize,
    /// The effect's route, and how many effects with that route come before it. These find it
    /// again after other effects have been added or moved.
    pub route: (String, usize),
    /// Its turn under `each`.
    pub index: Option<usize>,
    pub request: Outgoing,
}

/// What a response says of the effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Done,
    /// This request did nothing, and the service will not do it.
    Refused,
    /// This request did nothing, and a later one may.
    NotYet,
    /// The effect may have happened. `again` says whether asking again could tell.
    Unknown {
        again: bool,
    },
}

/// The values that settling will read, by name.
pub type Kept = BTreeMap<String, Box<RawValue>>;

impl Call {
    fn later_exprs(&self) -> impl Iterator<Item = &Expr> {
        let settling = self.on_success.iter().chain(&self.on_failure).flat_map(Effect::exprs);
        self.repeat.each.iter().chain(&self.success_if).chain(&self.retry_if).chain(settling)
    }
}

impl Action {
    /// The effect that made `due`, if this policy still has it.
    pub fn call(&self, due: &Due) -> Option<&Call> {
        let (route, earlier) = &due.route;
        self.calls.iter().filter(|call| call.request.route() == *route).nth(*earlier)
    }
}

impl Env {
    /// The requests to make, once the SQL effects have run.
    pub fn requests(&mut self, passed: &Passed<'_>) -> Result<Vec<Due>, String> {
        let (action, mut due) = (passed.action(), Vec::new());
        for (at, call) in action.calls.iter().enumerate() {
            let (effect, route) = (action.effects.len() + at + 1, call.request.route());
            let earlier = action.calls[..at].iter().filter(|call| call.request.route() == route);
            let earlier = earlier.count();
            let mut plan = || {
                for turn in self.plan_turns(&call.repeat, call.slot)? {
                    let mut evaluator = self.evaluator(&turn);
                    let request = call.request.build(&mut |expr| evaluator.value(expr))?;
                    let index = turn.map(|(index, _)| index);
                    due.push(Due { effect, route: (route.clone(), earlier), index, request });
                }
                Ok(())
            };
            plan().map_err(|error: EvalError| format!("effect {effect}: {error}"))?;
        }
        Ok(due)
    }

    /// What [`Env::resume`] needs, perhaps in another process and after a change of policy.
    pub fn keep(&self, action: &Action) -> Kept {
        let exprs = action.calls.iter().flat_map(Call::later_exprs).chain(&action.result);
        let read = exprs.flat_map(|expr| expr.reads.iter().copied());
        let slots: BTreeSet<_> = read.chain([Self::ARGS, Self::CALLER]).collect();
        let kept =
            slots.into_iter().filter(|slot| !Self::AMBIENT.contains(slot)).filter_map(|slot| {
                let value = to_raw_value(self.slots[slot].as_ref().ok()?).ok()?;
                Some((action.rules.slots[slot].0.to_string(), value))
            });
        kept.collect()
    }

    pub fn resume(policy: &Policy, action: &Action, context: &Context, kept: &Kept) -> Self {
        let mut env = Self::new(policy, context, Value::Null);
        env.slots.resize(action.rules.slots.len(), Ok(Value::Null));
        for (slot, (name, ty)) in action.rules.slots.iter().enumerate() {
            if !Self::AMBIENT.contains(&slot) {
                env.slots[slot] = match kept.get(&**name) {
                    Some(raw) => {
                        ty.read(name, raw.get()).map_err(|why| EvalError::Fault(why.into()))
                    }
                    None => Err(EvalError::Null(format!("`{name}` was not recorded").into())),
                };
            }
        }
        env
    }

    /// Binds `response`. A status of 0 stands for none. The error is why its body is null.
    pub fn receive(&mut self, call: &Call, response: &Response) -> Result<(), String> {
        let body = call.returns.read(&response.body);
        let headers = call.headers.iter().map(|name| {
            let header = response.headers.get(&name.to_lowercase().replace('_', "-"));
            (name.clone(), header.map_or(Value::Null, |text| text.as_str().into()))
        });
        let status = Some(response.status.into()).filter(|status| *status != 0);
        self.slots[call.response] = Ok(Value::record([
            ("status", status.map_or(Value::Null, Value::Int)),
            ("headers", Value::record(headers)),
            ("body", body.clone().unwrap_or_default()),
        ]));
        body.map(drop)
    }

    /// Reads the response that was last received. Only a 2xx or a 4xx can be definite.
    pub fn reading(&mut self, call: &Call, due: &Due, status: u16) -> Result<Reading, EvalError> {
        let turn = self.turn_of(call, due)?;
        let mut evaluator = self.evaluator(&turn);
        let (is_ok, is_refusal) = ((200..300).contains(&status), (400..500).contains(&status));
        let succeeded = match &call.success_if {
            Some(test) if is_ok || is_refusal && call.judges_status => evaluator.test(test)?,
            _ => is_ok,
        };
        if succeeded {
            return Ok(Reading::Done);
        }
        let again = match &call.retry_if {
            Some(test) => evaluator.test(test)?,
            None if call.idempotency_header.is_some() => matches!(status, 408 | 409 | 429 | 500..),
            None => status == 429,
        };
        // A conflict under an idempotency key means that an earlier request is being served.
        let is_busy = status == 409 && call.idempotency_header.is_some();
        Ok(match again {
            false if is_ok || is_refusal && !is_busy => Reading::Refused,
            true if is_refusal && !is_busy => Reading::NotYet,
            again => Reading::Unknown { again },
        })
    }

    /// The statements that record how `due` ended. Success also binds the effect's `name`.
    pub fn settling<'p>(
        &mut self,
        call: &'p Call,
        due: &Due,
        succeeded: bool,
    ) -> Result<Vec<Step<'p>>, EvalError> {
        let turn = self.turn_of(call, due)?;
        if let (true, Some(slot), Ok(Value::Record(response))) =
            (succeeded, call.slot, &self.slots[call.response])
        {
            self.bind(slot, &turn, response.get("body").cloned().unwrap_or_default());
        }
        let effects = if succeeded { &call.on_success } else { &call.on_failure };
        effects.iter().map(|effect| self.plan_step(effect, due.effect, turn.clone())).collect()
    }

    fn turn_of(&mut self, call: &Call, due: &Due) -> Result<Turn, EvalError> {
        let turn = self.turns(&call.repeat)?.into_iter().nth(due.index.unwrap_or(0));
        turn.ok_or_else(|| EvalError::Fault("the effect's `each` has changed".into()))
    }
}
