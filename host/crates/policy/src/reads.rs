//! The answer to a query and the verdicts of a report, or what has to be fetched for them first.

use crate::env::Env;
use crate::facts::gather;
use crate::value::Value;
use crate::{
    Asks, Bodies, Cap, Context, Facts, Fetch, Lookup, Policy, Query, Report, Reported, Rows, checks,
};

/// Why a query has no answer.
#[derive(Debug)]
pub enum Unanswered {
    /// By one of its checks.
    Rejected(String),
    Failed(String),
}

pub fn report<'p>(
    policy: &Policy,
    report: &'p Report,
    context: &Context,
    args: Value,
    (rows, bodies): (&Rows, &Bodies),
) -> Result<Reported, Fetch<'p>> {
    let mut env = Env::new(policy, context, args);
    gather(policy, &report.rules, &mut env, Facts::Fetched(rows, bodies))?;
    Ok(checks::report(&mut env, report))
}

/// Nothing is asked until its checks have passed.
pub fn query<'p>(
    policy: &Policy,
    query: &'p Query,
    context: &Context,
    args: Value,
    (rows, bodies): (&Rows, &Bodies),
) -> Result<Result<Value, Unanswered>, Fetch<'p>> {
    let mut env = Env::new(policy, context, args);
    gather(policy, &query.rules, &mut env, Facts::Fetched(rows, bodies))?;
    if let (_, Some(why)) = checks::run(&mut env, &query.rules, None) {
        return Ok(Err(Unanswered::Rejected(why)));
    }
    let mut evaluator = env.evaluator(&None);
    let answer = match &query.asks {
        // Here null is a value: an optional arg that was left out.
        Asks::Database(select) => {
            match select.sql.params.iter().map(|param| evaluator.value(&param.expr)).collect() {
                Ok(values) => {
                    let lookup = Lookup::new(
                        select,
                        values,
                        Cap { bytes: policy.settings.limits.message, ..Cap::of(policy) },
                    );
                    rows.get(&lookup).cloned().ok_or(Fetch::Rows(vec![lookup]))?
                }
                Err(error) => Err(error.to_string()),
            }
        }
        Asks::Service(remote) => match remote.wanted(&mut |expr| evaluator.value(expr)) {
            Ok(wanted) => {
                bodies.answers.get(&wanted).cloned().ok_or(Fetch::Bodies(vec![wanted]))?
            }
            Err(error) => Err(error.to_string()),
        },
    };
    Ok(answer.map_err(Unanswered::Failed))
}
