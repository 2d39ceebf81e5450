//! Giving each fact its value, from answers that are in hand or from the ledger's record of them.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::checks::{self, Reported};
use crate::env::{Env, Turn};
use crate::expr::{EvalError, Meter, Slot};
use crate::history::Question;
use crate::lookup::{Cap, Key, Lookup, Rows};
use crate::value::{Value, to_json_text};
use crate::{Fact, Policy, Report, Rules, Source, Wanted};

/// For one proposal.
const MAX_REQUESTS: usize = 100;

/// What one proposal, query or report has read from services.
#[derive(Clone, Default)]
pub struct Bodies {
    /// The `now` that they are made with. The decision comes later.
    pub asked_at: Option<Timestamp>,
    /// The answer to each, or why there is none.
    pub answers: HashMap<Wanted, Result<Value, String>>,
}

/// Values as JSON, by name.
pub type Kept = BTreeMap<String, Box<RawValue>>;

/// Where the facts come from.
#[derive(Clone, Copy)]
pub enum Facts<'a> {
    Fetched(&'a Rows, &'a Bodies),
    Recorded(&'a Gathered),
}

/// What has to be fetched next. Its answers may lead to more.
#[derive(Debug)]
pub enum Fetch<'p> {
    Rows(Vec<Lookup<'p>>),
    Bodies(Vec<Wanted>),
    History(Vec<Question>),
}

/// The facts that came from outside, as the ledger keeps them. The others are computed from these.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gathered {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    values: Kept,
    /// The facts that have no value, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    missing: BTreeMap<String, EvalError>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) reports: Vec<Reported>,
}

impl Gathered {
    pub(crate) fn new(env: &Env, rules: &Rules, reports: Vec<Reported>) -> Self {
        let mut gathered = Self { reports, ..Self::default() };
        for fact in rules.facts.iter().filter(|fact| !matches!(fact.source, Source::Value(_))) {
            let name = fact.name.to_string();
            match &env.slots[fact.slot] {
                Ok(value) => gathered.values.extend(to_raw_value(value).map(|raw| (name, raw))),
                Err(why) => drop(gathered.missing.insert(name, why.clone())),
            }
        }
        gathered
    }

    fn recall(&self, rules: &Rules, fact: &Fact) -> Slot {
        let (name, ty) = &rules.slots[fact.slot];
        match (self.values.get(&**name), self.missing.get(&**name)) {
            (Some(raw), _) => ty.read(name, raw.get()).map_err(fault),
            (None, Some(why)) => Err(why.clone()),
            (None, None) => Err(fault(format!("fact `{name}` was not recorded"))),
        }
    }
}

/// Gives every fact its value, or its reason for having none, and gives the reports among them.
pub(crate) fn gather<'p>(
    policy: &Policy,
    rules: &'p Rules,
    env: &mut Env,
    facts: Facts<'_>,
) -> Result<Vec<Reported>, Fetch<'p>> {
    let mut pass = Pass {
        facts,
        cap: Cap::of(policy),
        lookups: IndexMap::new(),
        requests: IndexSet::new(),
        waits: 0,
        reports: Vec::new(),
        when_asked: None,
    };
    if let Facts::Fetched(_, Bodies { asked_at: Some(then), .. }) = facts
        && rules.clock.in_requests
    {
        let mut earlier = Env {
            slots: env.slots.clone(),
            meter: Meter::new(policy.settings.limits.steps),
            history: env.history.clone(),
        };
        earlier.slots[Env::NOW] = Ok(Value::Timestamp((*then).into()));
        pass.all(rules, &mut earlier);
        pass.reports.clear();
        pass.when_asked = Some(earlier.slots);
    }
    pass.all(rules, env);
    match facts {
        Facts::Recorded(gathered) => Ok(gathered.reports.clone()),
        _ if !pass.lookups.is_empty() => Err(Fetch::Rows(pass.lookups.into_values().collect())),
        _ if !pass.requests.is_empty() => Err(Fetch::Bodies(pass.requests.into_iter().collect())),
        _ => Ok(pass.reports),
    }
}

/// One pass over the facts. It goes on past an answer that is lacking, so that all that can be
/// fetched together is.
struct Pass<'p, 'a> {
    facts: Facts<'a>,
    cap: Cap,
    lookups: IndexMap<Key, Lookup<'p>>,
    requests: IndexSet<Wanted>,
    /// How many times an answer has been lacking.
    waits: usize,
    reports: Vec<Reported>,
    /// The slots as of the time when the requests were made, if a request follows from that time.
    when_asked: Option<Vec<Slot>>,
}

impl<'p> Pass<'p, '_> {
    fn all(&mut self, rules: &'p Rules, env: &mut Env) {
        env.declare(rules);
        for fact in &rules.facts {
            env.slots[fact.slot] = match (&fact.source, self.facts) {
                (Source::Remote(_), _) if let Some(slots) = &self.when_asked => {
                    slots[fact.slot].clone()
                }
                (Source::Value(_), _) | (_, Facts::Fetched(..)) => self.fact(fact, env),
                (_, Facts::Recorded(gathered)) => gathered.recall(rules, fact),
            };
        }
    }

    fn fact(&mut self, fact: &'p Fact, env: &mut Env) -> Slot {
        let waits = self.waits;
        let value = env.over_turns(&fact.repeat, |turn, env| self.turn(fact, turn, env))?;
        // An error keeps the facts that rest on this one from being fetched too early.
        if self.waits > waits { Err(fault("it is not fetched yet")) } else { Ok(value) }
    }

    fn turn(&mut self, fact: &'p Fact, turn: &Turn, env: &mut Env) -> Slot {
        let mut evaluator = env.evaluator(turn);
        let answer = match (&fact.source, self.facts) {
            (Source::Value(expr), _) => return evaluator.value(expr),
            (_, Facts::Recorded(_)) => return Err(EvalError::Mistyped),
            (Source::Select(select), Facts::Fetched(rows, _)) => {
                // A null here would match no row, and "no rows" passes many a check.
                let values = select.sql.params.iter().map(|param| evaluator.required(&param.expr));
                let lookup = Lookup::new(select, values.collect::<Result<_, _>>()?, self.cap);
                let answer = rows.get(&lookup).cloned();
                self.lookups.extend(answer.is_none().then(|| (lookup.key.clone(), lookup)));
                answer
            }
            (Source::Remote(remote), Facts::Fetched(_, bodies)) => {
                let request = remote.wanted(&mut |expr| evaluator.value(expr))?;
                match bodies.answers.get(&request) {
                    Some(answer) => Some(answer.clone()),
                    None if bodies.answers.len() + self.requests.len() >= MAX_REQUESTS => {
                        Some(Err(format!(
                            "a proposal may make at most {MAX_REQUESTS} requests for facts"
                        )))
                    }
                    None => {
                        self.requests.insert(request);
                        None
                    }
                }
            }
            (Source::Report(_, report, args), _) => {
                let args =
                    args.iter().map(|(name, expr)| Ok((name.clone(), evaluator.value(expr)?)));
                let args = Value::Record(args.collect::<Result<_, EvalError>>()?);
                return self.report(report, &args, env);
            }
        };
        self.waits += usize::from(answer.is_none());
        let value = answer.unwrap_or(Ok(Value::Null));
        let value = value.map_err(|why| fault(format!("fact `{}`: {why}", fact.name)))?;
        env.meter.weigh(&value).map(|()| value)
    }

    /// Computes a report for the same caller and time, and on the same meter.
    fn report(&mut self, report: &'p Report, args: &Value, env: &mut Env) -> Slot {
        let mut slots = env.slots[..Env::PROPOSAL].to_vec();
        slots[Env::ARGS] = Ok(report.args.read("args", &to_json_text(args)).map_err(fault)?);
        let mut inner =
            Env { slots, meter: std::mem::replace(&mut env.meter, Meter::new(0)), history: None };
        if let Facts::Fetched(_, Bodies { asked_at: Some(then), .. }) = self.facts
            && report.rules.clock.in_requests
        {
            inner.slots[Env::NOW] = Ok(Value::Timestamp((*then).into()));
        }
        let outer = self.when_asked.take();
        self.all(&report.rules, &mut inner);
        self.when_asked = outer;
        let reported = checks::report(&mut inner, report);
        let exports = report.exports().map(|(fact, _)| {
            (fact.name.clone(), inner.slots[fact.slot].clone().unwrap_or_default())
        });
        let value = Value::record(
            [("passed".into(), Value::Bool(reported.passed))].into_iter().chain(exports),
        );
        env.meter = inner.meter;
        self.reports.push(reported);
        Ok(value)
    }
}

fn fault(why: impl AsRef<str>) -> EvalError {
    EvalError::Fault(why.as_ref().into())
}
