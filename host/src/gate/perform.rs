//! Running statements that a decision has called for: all of them or none.

use proviso_policy::value::Value;
use proviso_policy::{Env, Step};
use proviso_store::{Cap, Connection, Result, StoreError};
use serde::Serialize;

/// One statement that ran, for the ledger. Its text is in the policy.
#[derive(Serialize)]
pub(super) struct Performed {
    effect: usize,
    values: Vec<Value>,
    rows: i64,
}

/// What was done, or why nothing was.
type Done<T> = std::result::Result<(Vec<Performed>, T), String>;

/// Runs the steps, and then `finish`, whose failure undoes them too.
pub(super) fn perform<T>(
    connection: &mut dyn Connection,
    steps: &[Step<'_>],
    env: &mut Env,
    cap: Cap,
    finish: impl FnOnce(&mut Env) -> std::result::Result<T, String>,
) -> Result<Done<T>> {
    connection.begin_effects()?;
    let performed = steps.iter().map(|step| {
        run(connection, step, env, cap).map_err(|error| match error {
            StoreError::Refused(why) => {
                StoreError::Refused(format!("effect {}: {why}", step.number))
            }
            other => other,
        })
    });
    let done = match performed.collect::<Result<Vec<_>>>() {
        Ok(performed) => finish(env).map(|finished| (performed, finished)),
        Err(StoreError::Refused(why)) => Err(why),
        Err(error) => return Err(error),
    };
    connection.end_effects(done.is_ok()).map(|()| done)
}

fn run(
    connection: &mut dyn Connection,
    step: &Step<'_>,
    env: &mut Env,
    cap: Cap,
) -> Result<Performed> {
    let values = env.step_params(step).map_err(|error| StoreError::Refused(error.to_string()))?;
    let (rows, returned) = connection.change(step.statement(), &values, cap)?;
    if let Some(expected) = step.rows.filter(|expected| *expected != rows) {
        return Err(StoreError::Refused(format!(
            "it changed {rows} rows, and `rows` says {expected}"
        )));
    }
    env.step_returned(step, returned).map_err(StoreError::Refused)?;
    Ok(Performed { effect: step.number, values, rows })
}
