//! Answering a new policy's facts from those that an old one recorded. A fact is known by what it
//! asks, which is its statement and its values. Its name says nothing.

use std::collections::HashMap;

use crate::env::{Env, Turn};
use crate::expr::{EvalError, Slot};
use crate::history::Answers;
use crate::value::{Type, Value, to_json_text};
use crate::{
    Case, Expr, Fact, Facts, Gathered, Grounds, Manifest, Report, Reported, Rules, Select, Source,
    Syntax, facts,
};

struct Answer {
    value: Slot,
    ty: Type,
    /// If the fact is a report.
    verdicts: Option<Reported>,
}

/// The facts of `now`, as if they had been fetched then. The error names one that was not.
pub(super) fn rematch(
    then: Option<(Case<'_, '_>, &Grounds)>,
    now: Case<'_, '_>,
    history: &Answers,
) -> Result<Gathered, String> {
    let answers = then.map(|(case, grounds)| recorded(case, grounds)).unwrap_or_default();
    let (rules, mut env, mut reports) = (&now.action().rules, now.env(history), Vec::new());
    env.declare(rules);
    for fact in &rules.facts {
        let (ty, mut is_known) = (type_of_a_turn(rules, fact), true);
        env.slots[fact.slot] = env.over_turns(&fact.repeat, |turn, env| {
            if let Source::Value(expr) = &fact.source {
                return env.evaluator(turn).value(expr);
            }
            let answer = answers.get(&question(fact, turn, env, &now.policy.consts)?);
            reports.extend(answer.and_then(|answer| answer.verdicts.clone()));
            let value = answer.and_then(|answer| answer.as_type(ty, &now.policy.manifest));
            is_known &= value.is_some();
            value.unwrap_or(Ok(Value::Null))
        });
        if !is_known {
            return Err(format!("fact `{}` was not recorded", fact.name));
        }
    }
    Ok(Gathered::new(&env, rules, reports))
}

/// By question.
fn recorded(case: Case<'_, '_>, grounds: &Grounds) -> HashMap<String, Answer> {
    let (rules, mut env, mut answers) =
        (&case.action().rules, case.env(&grounds.history), HashMap::new());
    let reports = facts::gather(case.policy, rules, &mut env, Facts::Recorded(&grounds.facts));
    // They are in the order of their facts, which is lost once one of those has gone wrong.
    let is_sound =
        |fact: &Fact| !matches!(fact.source, Source::Report(..)) || env.slots[fact.slot].is_ok();
    let mut reports =
        reports.ok().filter(|_| rules.facts.iter().all(is_sound)).unwrap_or_default().into_iter();
    for fact in rules.facts.iter().filter(|fact| !matches!(fact.source, Source::Value(_))) {
        let whole = env.slots[fact.slot].clone();
        let _ = env.over_turns(&fact.repeat, |turn, env| {
            let value = match (turn, &whole) {
                (None, whole) => whole.clone(),
                (Some((index, _)), Ok(Value::List(all))) => {
                    Ok(all.get(*index).ok_or(EvalError::Mistyped)?.clone())
                }
                // Which of its turns went wrong is not recorded.
                (Some(_), _) => return Err(EvalError::Mistyped),
            };
            let verdicts = match fact.source {
                Source::Report(..) => Some(reports.next().ok_or(EvalError::Mistyped)?),
                _ => None,
            };
            let answer = Answer { value, ty: type_of_a_turn(rules, fact).clone(), verdicts };
            answers.insert(question(fact, turn, env, &case.policy.consts)?, answer);
            Ok(Value::Null)
        });
    }
    answers
}

fn question(fact: &Fact, turn: &Turn, env: &mut Env, consts: &Value) -> Result<String, EvalError> {
    let mut evaluator = env.evaluator(turn);
    let (asked, values): (_, Result<Vec<_>, _>) = match &fact.source {
        Source::Select(select) => (
            statement(select),
            select.sql.params.iter().map(|param| evaluator.required(&param.expr)).collect(),
        ),
        Source::Report(_, report, args) => {
            let values = args
                .iter()
                .map(|(name, expr)| Ok(Value::record([(name.clone(), evaluator.value(expr)?)])));
            (report_terms(report, consts), values.collect())
        }
        Source::Remote(remote) => {
            return Ok(remote.wanted(&mut |expr| evaluator.value(expr))?.key());
        }
        Source::Value(_) => return Err(EvalError::Mistyped),
    };
    Ok(to_json_text(&(asked, Vec::from_iter(values?.iter().map(Value::key)))))
}

/// With the scale of minor units, since that changes what a number means.
fn statement(Select { sql, many, .. }: &Select) -> String {
    let scaled =
        sql.statement.names.iter().zip(&sql.statement.columns).filter_map(|(name, (_, stored))| {
            match stored {
                crate::value::Stored::MinorUnits { scale } => Some((name, scale)),
                _ => None,
            }
        });
    to_json_text(&(&sql.shape, many, &sql.statement.settings, Vec::from_iter(scaled)))
}

fn type_of_a_turn<'a>(rules: &'a Rules, fact: &Fact) -> &'a Type {
    match (&rules.slots[fact.slot].1, &fact.repeat.each) {
        (Type::List(item), Some(_)) => item,
        (whole, _) => whole,
    }
}

impl Answer {
    /// None if the manifest may read something of `ty` that was not recorded.
    fn as_type(&self, ty: &Type, manifest: &Manifest) -> Option<Slot> {
        match &self.value {
            Ok(value) if *ty != self.ty => covers(&self.ty, ty, manifest)
                .then(|| ty.read("", &to_json_text(value)).ok().map(Ok))?,
            as_it_is => Some(as_it_is.clone()),
        }
    }
}

/// A `SELECT *` gains columns with its table, and those do no harm unless they are used.
fn covers(recorded: &Type, wanted: &Type, manifest: &Manifest) -> bool {
    match (recorded, wanted) {
        (Type::List(recorded), Type::List(wanted)) => covers(recorded, wanted, manifest),
        (Type::Record(_), Type::Record(wanted)) => {
            wanted.iter().all(|(name, wanted)| match recorded.field(name) {
                Some(recorded) => covers(recorded, wanted, manifest),
                None => !manifest.mentions(name),
            })
        }
        _ => recorded == wanted || recorded.is_string() && wanted.is_string(),
    }
}

/// The same for rules whose facts ask the same, under the same names.
pub(super) fn terms(rules: &Rules, consts: &Value) -> String {
    let facts = rules.facts.iter().map(|fact| {
        let asked = match &fact.source {
            Source::Select(select) => statement(select),
            Source::Value(_) => String::new(),
            Source::Remote(remote) => remote.to_string(),
            Source::Report(_, report, args) => to_json_text(&(
                report_terms(report, consts),
                Vec::from_iter(args.iter().map(|(name, _)| name)),
            )),
        };
        let ty = format!("{:?}", rules.slots[fact.slot].1);
        (&fact.name, ty, asked, fact.repeat.each.is_some(), spelt(fact.exprs(), consts))
    });
    to_json_text(&Vec::from_iter(facts))
}

/// Only a report's verdicts are recorded, so it is the same report only if nothing in it has changed.
fn report_terms(report: &Report, consts: &Value) -> String {
    let checks = report
        .rules
        .checks
        .iter()
        .map(|check| (check.repeat.each.is_some(), spelt(check.exprs(), consts)));
    to_json_text(&(terms(&report.rules, consts), Vec::from_iter(checks)))
}

/// Each expression's text, and the constants that it reads.
pub(super) fn spelt<'a>(
    exprs: impl Iterator<Item = &'a Expr>,
    consts: &Value,
) -> Vec<(String, Vec<String>)> {
    fn constants(syntax: &Syntax, consts: &Value) -> Vec<String> {
        match syntax.constant(consts) {
            Some(value) => vec![to_json_text(value)],
            None => {
                syntax.children().into_iter().flat_map(|child| constants(child, consts)).collect()
            }
        }
    }
    exprs.map(|expr| (expr.syntax.to_string(), constants(&expr.syntax, consts))).collect()
}
