//! The answer to a query and the verdicts of a report, or what has to be fetched for them first.

use crate::env::Env;
use crate::facts::gather;
use crate::history::Answers;
use crate::value::Value;
use crate::{
    Asks, Bodies, Cap, Context, Facts, Fetch, Lookup, Policy, Query, Report, Reported, Rows, checks,
};

/// What has been found out for a read.
#[derive(Clone, Copy)]
pub struct Fetched<'a> {
    pub rows: &'a Rows,
    pub bodies: &'a Bodies,
    pub history: &'a Answers,
}

/// Why a query has no answer.
#[derive(Debug)]
pub enum Unanswered {
    /// By one of its checks.
    Rejected {
        reason: String,
        /// Whether that is the check's own, and no error.
        is_plain: bool,
    },
    Failed(String),
}

pub fn report<'p>(
    policy: &Policy,
    report: &'p Report,
    context: &Context,
    args: Value,
    Fetched { rows, bodies, .. }: Fetched<'_>,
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
    Fetched { rows, bodies, history }: Fetched<'_>,
) -> Result<Result<Value, Unanswered>, Fetch<'p>> {
    let mut env = Env::new(policy, context, args).with_history(&query.rules, history);
    gather(policy, &query.rules, &mut env, Facts::Fetched(rows, bodies))?;
    let (verdicts, blocked) = checks::run(&mut env, &query.rules, None);
    if let Some(questions) = env.history.as_ref().and_then(|history| history.lacking()) {
        return Err(Fetch::History(questions));
    } else if let Some(reason) = blocked {
        return Ok(Err(Unanswered::Rejected { reason, is_plain: checks::is_plain(&verdicts) }));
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
