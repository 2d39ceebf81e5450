//! What a passed proposal would do, for an approver or a reviewer to see. An approval applies
//! only if this comes out the same again.

use serde::{Deserialize, Serialize};

use crate::env::Turn;
use crate::expr::EvalError;
use crate::value::{Outgoing, Type, Value, to_json_text};
use crate::{Effect, Env, Expr, Passed, Rules};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Preview {
    /// A statement, and a value for each of its `${…}`.
    Sql { sql: String, values: Vec<serde_json::Value> },
    Http {
        #[serde(flatten)]
        request: Outgoing,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        on_success: Vec<Preview>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        on_failure: Vec<Preview>,
    },
}

impl Env {
    pub fn preview(&mut self, passed: &Passed<'_>) -> Result<Vec<Preview>, EvalError> {
        let (action, mut all) = (passed.action(), Vec::new());
        let rules = &action.rules;
        for effect in &action.effects {
            for turn in self.plan_turns(&effect.repeat, None)? {
                all.push(self.preview_sql(rules, effect, &turn)?);
            }
        }
        for call in &action.calls {
            for turn in self.plan_turns(&call.repeat, None)? {
                let request =
                    call.request.build(&mut |expr| self.preview_value(rules, expr, &turn));
                let [on_success, on_failure] =
                    [&call.on_success, &call.on_failure].map(|effects| {
                        effects
                            .iter()
                            .map(|effect| self.preview_sql(rules, effect, &turn))
                            .collect()
                    });
                let (on_success, on_failure): (Result<_, _>, Result<_, _>) =
                    (on_success, on_failure);
                all.push(Preview::Http {
                    request: request?,
                    on_success: on_success?,
                    on_failure: on_failure?,
                });
            }
        }
        Ok(all)
    }

    fn preview_sql(
        &mut self,
        rules: &Rules,
        effect: &Effect,
        turn: &Turn,
    ) -> Result<Preview, EvalError> {
        let values =
            effect.sql.params.iter().map(|param| {
                self.preview_value(rules, &param.expr, turn).map(|value| value.to_json())
            });
        Ok(Preview::Sql {
            sql: effect.sql.canonical.clone(),
            values: values.collect::<Result<_, _>>()?,
        })
    }

    /// What cannot be known yet stays as its expression, with every other input beside it. That
    /// is whatever an effect returns, and a time that is counted from `now`.
    fn preview_value(
        &mut self,
        rules: &Rules,
        expr: &Expr,
        turn: &Turn,
    ) -> Result<Value, EvalError> {
        let is_fact = |slot: &usize| rules.facts.iter().any(|fact| fact.slot == *slot);
        let is_late = expr.reads.iter().any(|slot| *slot >= Self::FIRST_FACT && !is_fact(slot));
        let is_clock =
            matches!(expr.ty, Type::Timestamp | Type::Date) && expr.reads.contains(&Self::NOW);
        if !is_late && !is_clock {
            return self.evaluator(turn).value(expr);
        }
        let inputs = expr.reads.iter().filter(|slot| is_fact(slot) || **slot == Self::CONSTS);
        let inputs = inputs.map(|slot| (&*rules.slots[*slot].0, self.slots[*slot].as_ref().ok()));
        let item = turn.iter().map(|(_, item)| ("item", Some(item)));
        let inputs =
            inputs.chain(item).map(|(name, value)| format!(" {name}={}", to_json_text(&value)));
        Ok(format!("${{{}}}{}", expr.syntax, inputs.collect::<String>()).into())
    }
}
