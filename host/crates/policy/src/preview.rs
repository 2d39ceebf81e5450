//! What a passed proposal would do, for an approver or a reviewer to see. An approval applies
//! only if this comes out the same again.

use serde::{Deserialize, Serialize};

use crate::env::{Env, Turn};
use crate::expr::EvalError;
use crate::value::{Outgoing, Type, Value, document, to_json_text};
use crate::{Action, Effect, Expr, Rules};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Preview {
    /// A statement, and a value for each of its `${…}`.
    Sql {
        sql: String,
        #[serde(deserialize_with = "document::list")]
        values: Vec<serde_json::Value>,
    },
    Http {
        #[serde(flatten)]
        request: Outgoing,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        on_success: Vec<Preview>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        on_failure: Vec<Preview>,
    },
}

/// Each of the action's effects as the JSON of a [`Preview`].
pub(crate) fn of(action: &Action, env: &mut Env) -> Result<Vec<serde_json::Value>, String> {
    let all = effects(action, env)
        .map_err(|error| format!("its effects cannot be worked out: {error}"))?;
    Ok(all.iter().map(|effect| serde_json::json!(effect)).collect())
}

fn effects(action: &Action, env: &mut Env) -> Result<Vec<Preview>, EvalError> {
    let (rules, mut all) = (&action.rules, Vec::new());
    for effect in &action.effects {
        for turn in env.effect_turns(&effect.repeat, None)? {
            all.push(sql(env, rules, effect, &turn)?);
        }
    }
    for call in &action.calls {
        for turn in env.effect_turns(&call.repeat, None)? {
            let request = call.request.build(&mut |expr| value(env, rules, expr, &turn))?;
            let mut settling = |effects: &[Effect]| -> Result<_, EvalError> {
                effects.iter().map(|effect| sql(env, rules, effect, &turn)).collect()
            };
            let (on_success, on_failure) =
                (settling(&call.on_success)?, settling(&call.on_failure)?);
            all.push(Preview::Http { request, on_success, on_failure });
        }
    }
    Ok(all)
}

fn sql(env: &mut Env, rules: &Rules, effect: &Effect, turn: &Turn) -> Result<Preview, EvalError> {
    let values =
        effect.sql.params.iter().map(|param| Ok(value(env, rules, &param.expr, turn)?.to_json()));
    Ok(Preview::Sql {
        sql: effect.sql.canonical.clone(),
        values: values.collect::<Result<_, EvalError>>()?,
    })
}

/// What cannot be known yet stays as its expression, with every other input beside it. That
/// is whatever an effect returns, and a time that is counted from `now`.
fn value(env: &mut Env, rules: &Rules, expr: &Expr, turn: &Turn) -> Result<Value, EvalError> {
    let is_fact = |slot: &usize| rules.facts.iter().any(|fact| fact.slot == *slot);
    let is_late = expr.reads.iter().any(|slot| *slot >= Env::FIRST_FACT && !is_fact(slot));
    let is_clock =
        matches!(expr.ty, Type::Timestamp | Type::Date) && expr.reads.contains(&Env::NOW);
    if !is_late && !is_clock {
        return env.evaluator(turn).value(expr);
    }
    let inputs = expr.reads.iter().filter(|slot| is_fact(slot) || **slot == Env::CONSTS);
    let inputs = inputs.map(|slot| (&*rules.slots[*slot].0, env.slots[*slot].as_ref().ok()));
    let item = turn.iter().map(|(_, item)| ("item", Some(item)));
    let inputs =
        inputs.chain(item).map(|(name, value)| format!(" {name}={}", to_json_text(&value)));
    Ok(format!("${{{}}}{}", expr.syntax, inputs.collect::<String>()).into())
}
