//! What a service's answer means for an HTTP effect, and the statements that record it.

use crate::env::{Env, Turn};
use crate::expr::EvalError;
use crate::plan::Step;
use crate::value::{Outgoing, Response, Value};
use crate::{Action, Call, Context, Due, Kept, Plan, Policy};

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

/// A pending proposal, taken up again at its next request.
pub struct Settlement<'p> {
    policy: &'p Policy,
    pub action: &'p Action,
    pub call: &'p Call,
    /// The next request, and all that follow it.
    requests: Vec<Due>,
    env: Env,
}

impl<'p> Settlement<'p> {
    pub const GONE: &'static str = "the manifest no longer has the effect that made this request";

    /// The effect that made a request, if this policy has it.
    pub fn effect_of(policy: &'p Policy, action: &str, due: &Due) -> Option<&'p Call> {
        policy.actions.get(action).and_then(|action| call_of(action, due))
    }

    /// None if this policy does not have the effect that made the first of `requests`.
    pub fn resume(
        policy: &'p Policy,
        action: &str,
        requests: Vec<Due>,
        context: &Context,
        kept: &Kept,
    ) -> Option<Self> {
        let action = policy.actions.get(action)?;
        let mut env = Env::new(policy, context, Value::Null);
        env.declare(&action.rules);
        for (slot, (name, ty)) in action.rules.slots.iter().enumerate() {
            if !Env::AMBIENT.contains(&slot) {
                env.slots[slot] = match kept.get(&**name) {
                    Some(raw) => {
                        ty.read(name, raw.get()).map_err(|why| EvalError::Fault(why.into()))
                    }
                    None => Err(EvalError::Null(format!("`{name}` was not recorded").into())),
                };
            }
        }
        Some(Self { policy, action, call: call_of(action, requests.first()?)?, requests, env })
    }

    /// The next request, if it is a sketch, now that the answers that it reads have come.
    pub fn plan(&mut self) -> Result<Option<Outgoing>, String> {
        let due = &self.requests[0];
        if due.late.is_none() {
            return Ok(None);
        }
        let planned = turn_of(&mut self.env, self.call, due).and_then(|turn| {
            let mut evaluator = self.env.evaluator(&turn);
            self.call.request.build(&mut |expr| evaluator.value(expr))
        });
        planned.map(Some).map_err(|error| format!("effect {}: {error}", due.effect))
    }

    /// Binds `response`. A status of 0 stands for none. The error is why its body is null.
    pub fn receive(&mut self, response: &Response) -> Result<(), String> {
        // A refusal need not have the fields that a success must.
        let returns = &self.call.returns;
        let body = if response.status < 300 {
            returns.read(response)
        } else {
            returns.read_leniently(response)
        };
        self.bind_response(self.call, response, body.clone().unwrap_or_default());
        body.map(drop)
    }

    /// For a request that has no answer: every field of `response` is null.
    pub fn receive_nothing(&mut self) {
        self.bind_blank(self.call);
    }

    /// Reads the response that was last received. Only a 2xx or a 4xx can be definite.
    pub fn reading(&mut self, response: &Response) -> Result<Reading, EvalError> {
        let (call, status) = (self.call, response.status);
        let turn = turn_of(&mut self.env, call, &self.requests[0])?;
        let mut evaluator = self.env.evaluator(&turn);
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
            // A secret may be in the middle of being replaced.
            None if status == 401 || response.is_throttled() => true,
            None => call.idempotency_header.is_some() && matches!(status, 408 | 409 | 500..),
        };
        // A conflict under an idempotency key means that an earlier request is being served.
        let is_busy = status == 409 && call.idempotency_header.is_some();
        Ok(match again {
            false if is_ok || is_refusal && !is_busy => Reading::Refused,
            true if is_refusal && !is_busy => Reading::NotYet,
            again => Reading::Unknown { again },
        })
    }

    /// What `success_if` makes of a body that a person has given, if the body alone settles that.
    pub fn judge(&mut self, body: &str) -> Option<bool> {
        let call = self.call;
        let test = call.success_if.as_ref().filter(|_| !call.judges_headers)?;
        let turn = turn_of(&mut self.env, call, &self.requests[0]).ok()?;
        let body =
            call.returns.read(&Response { body: body.to_owned(), ..Response::default() }).ok()?;
        let statuses = if call.judges_status { 200..300 } else { 200..201 };
        let refusals = (400..500).filter(|_| call.judges_status);
        let mut judge = |status| {
            self.bind_response(call, &Response { status, ..Response::default() }, body.clone());
            self.env.evaluator(&turn).test(test).ok()
        };
        let first = judge(200)?;
        statuses.chain(refusals).all(|status| judge(status) == Some(first)).then_some(first)
    }

    /// `on_success` for the next request. It also binds the effect's `name`.
    pub fn succeed(mut self) -> Result<Plan<'p>, String> {
        let (call, due) = (self.call, &self.requests[0]);
        let turn = turn_of(&mut self.env, call, due).map_err(|error| error.to_string())?;
        if let (Some(slot), Ok(Value::Record(response))) =
            (call.slot, &self.env.slots[call.response])
        {
            self.env.bind(slot, &turn, response.get("body").cloned().unwrap_or_default());
        }
        let steps = call
            .on_success
            .iter()
            .map(|effect| Step::new(&mut self.env, effect, due.effect, turn.clone()));
        let steps = steps.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        Ok(Plan::new(self.policy, self.action, self.env, steps))
    }

    /// `on_failure` for the next request, and for all that follow it.
    pub fn fail(mut self) -> Result<Plan<'p>, String> {
        let mut steps = Vec::new();
        let requests = std::mem::take(&mut self.requests);
        for due in &requests {
            let call = call_of(self.action, due).ok_or(Self::GONE)?;
            if due.effect != requests[0].effect {
                self.bind_blank(call);
            }
            let turn = turn_of(&mut self.env, call, due).map_err(|error| error.to_string())?;
            for effect in &call.on_failure {
                let step = Step::new(&mut self.env, effect, due.effect, turn.clone());
                steps.push(step.map_err(|error| error.to_string())?);
            }
        }
        Ok(Plan::new(self.policy, self.action, self.env, steps))
    }

    fn bind_blank(&mut self, call: &Call) {
        let body = call.returns.ty().read("the body", "{}").unwrap_or_default();
        self.bind_response(call, &Response::default(), body);
    }

    fn bind_response(&mut self, call: &Call, response: &Response, body: Value) {
        let headers = call.headers.iter().map(|name| {
            let header = response.headers.get(&name.to_lowercase().replace('_', "-"));
            (name.clone(), header.map_or(Value::Null, |text| text.as_str().into()))
        });
        let status =
            if response.status == 0 { Value::Null } else { Value::Int(response.status.into()) };
        let fields = [("status", status), ("headers", Value::record(headers)), ("body", body)];
        self.env.slots[call.response] = Ok(Value::record(fields));
    }
}

fn turn_of(env: &mut Env, call: &Call, due: &Due) -> Result<Turn, EvalError> {
    let turn = env.turns(&call.repeat)?.into_iter().nth(due.index.unwrap_or(0));
    turn.ok_or_else(|| EvalError::Fault("the effect's `each` has changed".into()))
}

/// The effect that made `due`, if the action still has it.
fn call_of<'p>(action: &'p Action, due: &Due) -> Option<&'p Call> {
    let (route, earlier) = &due.route;
    let call = action.calls.iter().filter(|call| call.request.route() == *route).nth(*earlier)?;
    (due.late.is_none() || due.late == call.late).then_some(call)
}
