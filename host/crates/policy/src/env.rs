//! The values of one proposal's names, and the evaluating of expressions on them.

use std::sync::Arc;

use jiff::Timestamp;

use crate::expr::{EvalError, Evaluator, Meter, Slot};
use crate::history::{Answers, Asking};
use crate::value::{Text, Type, Value, unseen};
use crate::{Part, Policy, Repeat, Rules, Template};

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

pub(crate) struct Env {
    pub slots: Vec<Slot>,
    pub meter: Meter,
    /// None where no expression reads it.
    pub history: Option<Arc<Asking>>,
}

impl Env {
    pub const ARGS: usize = 0;
    pub const CALLER: usize = 1;
    pub const NOW: usize = 2;
    pub const CONSTS: usize = 3;
    pub const PROPOSAL: usize = 5;
    pub const FIRST_FACT: usize = BUILT_IN.len();
    /// The slots that come from the policy, the clock and the ids.
    pub const AMBIENT: std::ops::Range<usize> = Self::NOW..Self::FIRST_FACT;

    pub fn new(policy: &Policy, context: &Context, args: Value) -> Self {
        let id = |id: &Text| Value::record([("id", Value::String(id.clone()))]);
        let values = [
            args,
            context.caller.clone(),
            Value::Timestamp(context.now.into()),
            policy.consts.clone(),
            id(&context.run),
            context.proposal.as_ref().map_or(Value::Null, id),
        ];
        Self {
            slots: values.into_iter().map(Ok).collect(),
            meter: Meter::new(policy.settings.limits.steps),
            history: None,
        }
    }

    pub fn with_history(self, rules: &Rules, answers: &Answers) -> Self {
        Self { history: rules.reads_history.then(|| Arc::new(Asking::new(answers))), ..self }
    }

    /// Makes room for the names of some rules, which start as null.
    pub fn declare(&mut self, rules: &Rules) {
        self.slots.resize(rules.slots.len(), Ok(Value::Null));
    }

    pub fn evaluator(&mut self, turn: &Turn) -> Evaluator<'_> {
        let mut evaluator = Evaluator::new(&self.slots, &mut self.meter);
        evaluator.history = self.history.as_deref();
        evaluator.bind(turn.as_ref().map(|(index, item)| (*index, item)));
        evaluator
    }

    pub fn turns(&mut self, repeat: &Repeat) -> Result<Vec<Turn>, EvalError> {
        let Some(each) = &repeat.each else { return Ok(vec![None]) };
        let Value::List(items) = self.evaluator(&None).required(each)? else {
            return Err(EvalError::Mistyped);
        };
        Ok(items.iter().cloned().enumerate().map(Some).collect())
    }

    pub fn applies(&mut self, repeat: &Repeat, turn: &Turn) -> Result<bool, EvalError> {
        repeat.when.as_ref().map_or(Ok(true), |when| self.evaluator(turn).test(when))
    }

    /// The value of a fact, from that of each turn in which it applies.
    pub fn over_turns(
        &mut self,
        repeat: &Repeat,
        mut value: impl FnMut(&Turn, &mut Self) -> Slot,
    ) -> Slot {
        let mut values = Vec::new();
        for turn in self.turns(repeat)? {
            values.push(if self.applies(repeat, &turn)? {
                value(&turn, self)?
            } else {
                Value::Null
            });
        }
        Ok(combine(repeat, values))
    }

    /// The turns in which an effect applies. Its `name`, at `slot`, starts as null in every turn.
    pub fn effect_turns(
        &mut self,
        repeat: &Repeat,
        slot: Option<usize>,
    ) -> Result<Vec<Turn>, EvalError> {
        let turns = self.turns(repeat)?;
        if let Some(slot) = slot {
            self.slots[slot] = Ok(combine(repeat, vec![Value::Null; turns.len()]));
        }
        let applying =
            turns.into_iter().map(|turn| Ok(self.applies(repeat, &turn)?.then_some(turn)));
        applying.filter_map(Result::transpose).collect()
    }

    /// Gives an effect's `name` its value for one turn.
    pub fn bind(&mut self, slot: usize, turn: &Turn, value: Value) {
        self.slots[slot] = Ok(match (turn, &self.slots[slot]) {
            (Some((index, _)), Ok(Value::List(all))) => {
                let all = all.iter().enumerate();
                all.map(|(at, old)| if at == *index { &value } else { old }).cloned().collect()
            }
            _ => value,
        });
    }

    /// A hole that has no value must not turn a plain failure into an error, so it shows as `?`.
    pub fn fill(&mut self, Template(parts): &Template, turn: &Turn) -> String {
        let mut evaluator = self.evaluator(turn);
        let parts = parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Hole(expr) => {
                evaluator.value(expr).map_or_else(|_| "?".to_owned(), |value| value.to_string())
            }
        });
        parts.collect()
    }

    /// For a person who is to answer for it. No value can add a line, or hide or reorder text.
    pub fn summarise(&mut self, Template(parts): &Template) -> Result<String, EvalError> {
        let mut evaluator = self.evaluator(&None);
        let parts = parts.iter().map(|part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Hole(expr) => {
                Ok(unseen::escaped(&evaluator.value(expr)?.to_string(), &[]).into_owned())
            }
        });
        parts.collect()
    }
}

/// The value of a name from the values of its turns: a list under `each`, else the only one.
pub(crate) fn combine(repeat: &Repeat, mut values: Vec<Value>) -> Value {
    if repeat.each.is_some() {
        Value::List(values.into())
    } else {
        values.pop().unwrap_or_default()
    }
}
