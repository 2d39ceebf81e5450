//! The values of one proposal's names, and the gathering of its facts.

use jiff::Timestamp;

use crate::expr::{EvalError, Evaluator, Meter, Slot};
use crate::value::{Outgoing, Text, Type, Value, to_json_text};
use crate::{Fact, Policy, Query, Repeat, Report, Reported, Rules, Select, Source};

/// What the host, and never the agent, says about a proposal or a read.
#[derive(Clone, Debug)]
pub struct Context {
    pub caller: Value,
    pub now: Timestamp,
    pub run: Text,
    /// The proposal's id. A read has none.
    pub proposal: Option<Text>,
}

/// The names that come before the facts, in the order that [`Env::new`] fills them.
pub(crate) const BUILT_IN: [&str; 6] = ["args", "caller", "now", "consts", "run", "proposal"];

pub(crate) fn built_in_types(args: Type, caller: Type, consts: Type) -> Vec<(Text, Type)> {
    let id = || Type::record([("id", Type::String)]);
    let types = [args, caller, Type::Timestamp, consts, id(), id()];
    BUILT_IN.into_iter().map(Text::from).zip(types).collect()
}

/// One turn of `each`, or the only turn where there is none.
pub(crate) type Turn = Option<(usize, Value)>;

pub struct Env {
    pub(crate) slots: Vec<Slot>,
    meter: Meter,
    pub(crate) run: Text,
    /// The reports that were computed as facts.
    pub(crate) reported: Vec<Reported>,
}

/// What a fact needs from outside.
pub enum Need<'a> {
    Rows(&'a Select, &'a [Value]),
    /// The body of a GET, as a value of this type.
    Body(Outgoing, &'a crate::Returns),
}

/// None means that the gathering has to end.
type Fetch<'a> = &'a mut dyn FnMut(Need<'_>) -> Option<Result<Value, String>>;

impl Env {
    pub(crate) const ARGS: usize = 0;
    pub(crate) const CALLER: usize = 1;
    pub(crate) const NOW: usize = 2;
    pub(crate) const CONSTS: usize = 3;
    pub(crate) const FIRST_FACT: usize = BUILT_IN.len();
    /// The slots that come from the policy, the clock and the ids.
    pub(crate) const AMBIENT: std::ops::Range<usize> = Self::NOW..Self::FIRST_FACT;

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
            run: context.run.clone(),
            reported: Vec::new(),
        }
    }

    pub(crate) fn evaluator(&mut self, turn: &Turn) -> Evaluator<'_> {
        let mut evaluator = Evaluator::new(&self.slots, &mut self.meter);
        evaluator.bind(turn.as_ref().map(|(index, item)| (*index, item)));
        evaluator
    }

    /// The values to bind to a query. Here null is a value: an optional arg that was left out.
    pub fn query_params(&mut self, query: &Query) -> Result<Vec<Value>, EvalError> {
        let mut evaluator = self.evaluator(&None);
        query.select.sql.params.iter().map(|param| evaluator.value(&param.expr)).collect()
    }

    /// Gives every fact its value, or its reason for having none. `fetch` meets one need. Its
    /// outer error ends the gathering, and its inner one spoils only that fact.
    pub fn gather<E>(
        &mut self,
        rules: &Rules,
        mut fetch: impl FnMut(Need<'_>) -> Result<Result<Value, String>, E>,
    ) -> Result<(), E> {
        let mut fatal = None;
        self.gather_with(rules, &mut |need| match fatal {
            None => fetch(need).map_err(|error| fatal = Some(error)).ok(),
            Some(_) => None,
        });
        fatal.map_or(Ok(()), Err)
    }

    fn gather_with(&mut self, rules: &Rules, fetch: Fetch<'_>) {
        self.slots.resize(rules.slots.len(), Ok(Value::Null));
        for fact in &rules.facts {
            self.slots[fact.slot] = self.fact(fact, fetch);
        }
    }

    pub(crate) fn fact(&mut self, fact: &Fact, fetch: Fetch<'_>) -> Slot {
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
                    let params = params.collect::<Result<Vec<_>, _>>()?;
                    self.fetched_for(fact, fetch(Need::Rows(select, &params)))
                }
                Source::Get(request, ty) => {
                    let request = request.build(&mut |expr| evaluator.value(expr))?;
                    self.fetched_for(fact, fetch(Need::Body(request, ty)))
                }
                Source::Report(_, report, args) => {
                    let args =
                        args.iter().map(|(name, expr)| Ok((name.clone(), evaluator.value(expr)?)));
                    let args = Value::Record(args.collect::<Result<_, EvalError>>()?);
                    self.report_as_fact(report, &args, fetch)
                }
            }
        });
        Ok(fact.repeat.combine(values.collect::<Result<_, _>>()?))
    }

    fn fetched_for(&mut self, fact: &Fact, answer: Option<Result<Value, String>>) -> Slot {
        let value = answer.ok_or(EvalError::Mistyped)?;
        let value =
            value.map_err(|why| EvalError::Fault(format!("fact `{}`: {why}", fact.name).into()))?;
        self.meter.weigh(&value).map(|()| value)
    }

    /// Computes a report for the same caller and time, and on the same meter.
    fn report_as_fact(&mut self, report: &Report, args: &Value, fetch: Fetch<'_>) -> Slot {
        let args = report
            .args
            .read("args", &to_json_text(args))
            .map_err(|why| EvalError::Fault(why.into()))?;
        let slots = [Ok(args)]
            .into_iter()
            .chain(self.slots[1..BUILT_IN.len() - 1].iter().cloned())
            .collect();
        let meter = std::mem::replace(&mut self.meter, Meter::new(0));
        let mut inner = Self { slots, meter, run: self.run.clone(), reported: Vec::new() };
        inner.gather_with(&report.rules, fetch);
        let reported = inner.report(report);
        let exports = report.exports().map(|(fact, _)| {
            (fact.name.clone(), inner.slots[fact.slot].clone().unwrap_or_default())
        });
        let value = Value::record(
            [("passed".into(), Value::Bool(reported.passed))].into_iter().chain(exports),
        );
        self.meter = inner.meter;
        self.reported.push(reported);
        Ok(value)
    }

    pub(crate) fn turns(&mut self, repeat: &Repeat) -> Result<Vec<Turn>, EvalError> {
        let Some(each) = &repeat.each else { return Ok(vec![None]) };
        let Value::List(items) = self.evaluator(&None).required(each)? else {
            return Err(EvalError::Mistyped);
        };
        Ok(items.iter().cloned().enumerate().map(Some).collect())
    }

    pub(crate) fn applies(&mut self, repeat: &Repeat, turn: &Turn) -> Result<bool, EvalError> {
        repeat.when.as_ref().map_or(Ok(true), |when| self.evaluator(turn).test(when))
    }
}

impl Repeat {
    /// The value of a name from the values of its turns: a list under `each`, else the only one.
    pub(crate) fn combine(&self, mut values: Vec<Value>) -> Value {
        if self.each.is_some() {
            Value::List(values.into())
        } else {
            values.pop().unwrap_or_default()
        }
    }
}
