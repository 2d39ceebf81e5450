//! The values of one proposal's names, and the gathering of its facts.

use jiff::Timestamp;

use super::{Fact, Policy, Query, Repeat, Rules, Select, Source};
use crate::expr::{EvalError, Evaluator, Meter, Slot};
use crate::value::{Text, Type, Value};

/// What the host, and never the agent, says about a proposal or a read.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub caller: Value,
    pub now: Timestamp,
    pub run: Text,
    /// The proposal's id. A read has none.
    pub proposal: Option<Text>,
}

/// The names that come before the facts, in the order that [`Env::new`] fills them.
pub(super) const BUILT_IN: [&str; 6] = ["args", "caller", "now", "consts", "run", "proposal"];

pub(super) fn built_in_types(args: Type, caller: Type, consts: Type) -> Vec<(Text, Type)> {
    let id = || Type::record([("id", Type::String)]);
    let types = [args, caller, Type::Timestamp, consts, id(), id()];
    BUILT_IN.into_iter().map(Text::from).zip(types).collect()
}

/// One turn of `each`, or the only turn where there is none.
pub(super) type Turn = Option<(usize, Value)>;

pub(crate) struct Env {
    pub(super) slots: Vec<Slot>,
    meter: Meter,
}

impl Env {
    pub fn new(policy: &Policy, context: &Context, args: Value) -> Self {
        let id = |id: &Text| Value::record([("id", Value::String(id.clone()))]);
        let values = [
            args,
            context.caller.clone(),
            Value::Timestamp(context.now),
            policy.consts.clone(),
            id(&context.run),
            context.proposal.as_ref().map_or(Value::Null, id),
        ];
        Self {
            slots: values.into_iter().map(Ok).collect(),
            meter: Meter::new(policy.settings.limits.steps),
        }
    }

    pub(super) fn evaluator(&mut self, turn: &Turn) -> Evaluator<'_> {
        let mut evaluator = Evaluator::new(&self.slots, &mut self.meter);
        evaluator.bind(turn.as_ref().map(|(index, item)| (*index, item)));
        evaluator
    }

    /// The values to bind to a query. Here null is a value: an optional arg that was left out.
    pub fn query_params(&mut self, query: &Query) -> Result<Vec<Value>, EvalError> {
        let mut evaluator = self.evaluator(&None);
        query.select.sql.params.iter().map(|param| evaluator.value(&param.expr)).collect()
    }

    /// Gives every fact its value, or its reason for having none. `fetch` runs one SELECT. Its
    /// outer error ends the gathering, and its inner one spoils only that fact.
    pub fn gather<E>(
        &mut self,
        rules: &Rules,
        mut fetch: impl FnMut(&Select, &[Value]) -> Result<Result<Value, String>, E>,
    ) -> Result<(), E> {
        self.slots.resize(rules.slots, Ok(Value::Null));
        for fact in &rules.facts {
            let mut fatal = None;
            let value = self.fact(fact, |select, params| match fetch(select, params) {
                Ok(rows) => rows
                    .map_err(|why| EvalError::Fault(format!("fact `{}`: {why}", fact.name).into())),
                Err(error) => {
                    fatal = Some(error);
                    Err(EvalError::Mistyped)
                }
            });
            fatal.map_or(Ok(()), Err)?;
            self.slots[fact.slot] = value;
        }
        Ok(())
    }

    fn fact(&mut self, fact: &Fact, mut fetch: impl FnMut(&Select, &[Value]) -> Slot) -> Slot {
        let values = self.turns(&fact.repeat)?.into_iter().map(|turn| {
            if !self.applies(&fact.repeat, &turn)? {
                return Ok(Value::Null);
            }
            let mut evaluator = self.evaluator(&turn);
            match &fact.source {
                Source::Value(expr) => evaluator.value(expr),
                Source::Select(select) => {
                    // A null here would match no row, and "no rows" passes many a check.
                    let params =
                        select.sql.params.iter().map(|param| evaluator.required(&param.expr));
                    let rows = fetch(select, &params.collect::<Result<Vec<_>, _>>()?)?;
                    self.meter.weigh(&rows).map(|()| rows)
                }
            }
        });
        Ok(fact.repeat.combine(values.collect::<Result<_, _>>()?))
    }

    pub(super) fn turns(&mut self, repeat: &Repeat) -> Result<Vec<Turn>, EvalError> {
        let Some(each) = &repeat.each else { return Ok(vec![None]) };
        let Value::List(items) = self.evaluator(&None).required(each)? else {
            return Err(EvalError::Mistyped);
        };
        Ok(items.iter().cloned().enumerate().map(Some).collect())
    }

    pub(super) fn applies(&mut self, repeat: &Repeat, turn: &Turn) -> Result<bool, EvalError> {
        repeat.when.as_ref().map_or(Ok(true), |when| self.evaluator(turn).test(when))
    }

    /// The facts that came from outside, which is all that it takes to repeat the decision.
    pub fn fetched<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = (&'a Text, &'a Slot)> {
        let fetched = rules.facts.iter().filter(|fact| !matches!(fact.source, Source::Value(_)));
        fetched.map(|fact| (&fact.name, &self.slots[fact.slot]))
    }
}

impl Repeat {
    /// The value of a name from the values of its turns: a list under `each`, else the only one.
    pub(super) fn combine(&self, mut values: Vec<Value>) -> Value {
        if self.each.is_some() {
            Value::List(values.into())
        } else {
            values.pop().unwrap_or_default()
        }
    }
}
