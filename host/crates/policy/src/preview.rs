//! What a passed proposal would do, for an approver or a reviewer to see. An approval applies
//! only if this comes out the same again.

use serde::{Deserialize, Serialize};

use crate::env::{Env, Turn};
use crate::expr::EvalError;
use crate::value::{Outgoing, Type, Value, document, to_json_text};
use crate::{Action, Effect, Expr, Fact, Form, Rules, Source, Syntax};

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
    Showing { action, env, is_clock: is_a_time_from_now }.json()
}

/// Whether the action would still do what `seen` showed.
pub(crate) fn is_as_seen(
    action: &Action,
    env: &mut Env,
    seen: &[serde_json::Value],
) -> Result<bool, String> {
    // A hold of format 1 shows the value of a time unless it reads `now` itself.
    let in_format_1 = |_: &Rules, expr: &Expr| is_time(&expr.ty) && expr.reads.contains(&Env::NOW);
    Ok(of(action, env)? == seen || Showing { action, env, is_clock: in_format_1 }.json()? == seen)
}

fn is_time(ty: &Type) -> bool {
    matches!(ty, Type::Timestamp | Type::Date)
}

/// A time that is counted from `now`, or a name for one as `string(…)` or `int(…)` writes it.
fn is_a_time_from_now(rules: &Rules, expr: &Expr) -> bool {
    let is_written_time = || match (&expr.syntax.form, &expr.syntax.children()[..]) {
        (Form::Call { name, .. }, [Syntax { form: Form::Name(_), .. }]) => {
            matches!(&**name, "string" | "int")
                && expr.reads.iter().all(|slot| is_time(&rules.slots[*slot].1))
        }
        _ => false,
    };
    expr.reads.iter().any(|slot| rules.clock.computed.contains(slot))
        && (is_time(&expr.ty) || is_written_time())
}

struct Showing<'a> {
    action: &'a Action,
    env: &'a mut Env,
    /// Whether a value may move with the clock between a hold and its approval.
    is_clock: fn(&Rules, &Expr) -> bool,
}

impl Showing<'_> {
    fn json(mut self) -> Result<Vec<serde_json::Value>, String> {
        let all =
            self.effects().map_err(|error| format!("its effects cannot be worked out: {error}"))?;
        Ok(all.iter().map(|effect| serde_json::json!(effect)).collect())
    }

    fn effects(&mut self) -> Result<Vec<Preview>, EvalError> {
        let mut all = Vec::new();
        for effect in &self.action.effects {
            for turn in self.env.effect_turns(&effect.repeat, None)? {
                all.push(self.sql(effect, &turn)?);
            }
        }
        for call in &self.action.calls {
            for turn in self.env.effect_turns(&call.repeat, None)? {
                let fill = &mut |expr: &Expr| self.value(expr, &turn);
                let request = if call.late.is_some() {
                    call.request.sketch(fill)
                } else {
                    call.request.build(fill)
                }?;
                let mut settling = |effects: &[Effect]| -> Result<_, EvalError> {
                    effects.iter().map(|effect| self.sql(effect, &turn)).collect()
                };
                let (on_success, on_failure) =
                    (settling(&call.on_success)?, settling(&call.on_failure)?);
                all.push(Preview::Http { request, on_success, on_failure });
            }
        }
        Ok(all)
    }

    fn sql(&mut self, effect: &Effect, turn: &Turn) -> Result<Preview, EvalError> {
        let values =
            effect.sql.params.iter().map(|param| Ok(self.value(&param.expr, turn)?.to_json()));
        Ok(Preview::Sql {
            sql: effect.sql.canonical.clone(),
            values: values.collect::<Result<_, EvalError>>()?,
        })
    }

    /// What cannot be known yet stays as its expression, with every other input beside it. That
    /// is whatever an effect returns, and a time that is counted from `now`.
    fn value(&mut self, expr: &Expr, turn: &Turn) -> Result<Value, EvalError> {
        let rules = &self.action.rules;
        let is_fact = |slot: &usize| rules.facts.iter().any(|fact| fact.slot == *slot);
        let is_late = expr.reads.iter().any(|slot| *slot >= Env::FIRST_FACT && !is_fact(slot));
        if !is_late && !(self.is_clock)(rules, expr) {
            return self.env.evaluator(turn).value(expr);
        }
        let mut text = format!("${{{}}}", expr.syntax);
        self.add_inputs(expr, &mut Vec::new(), &mut text);
        text.extend(turn.iter().map(|(_, item)| format!(" item={}", to_json_text(item))));
        Ok(text.into())
    }

    /// A fact that is a time from `now` is shown as its own expression, followed by its inputs.
    fn add_inputs(&self, expr: &Expr, shown: &mut Vec<usize>, text: &mut String) {
        let rules = &self.action.rules;
        for slot in &expr.reads {
            let fact = rules.facts.iter().find(|fact| fact.slot == *slot);
            if shown.contains(slot) || fact.is_none() && *slot != Env::CONSTS {
                continue;
            }
            shown.push(*slot);
            let name = &rules.slots[*slot].0;
            match fact {
                Some(Fact { source: Source::Value(own), .. })
                    if (self.is_clock)(rules, own)
                        && self.env.slots[*slot]
                            .as_ref()
                            .is_ok_and(|value| *value != Value::Null) =>
                {
                    *text += &format!(" {name}=${{{}}}", own.syntax);
                    self.add_inputs(own, shown, text);
                }
                _ => {
                    *text +=
                        &format!(" {name}={}", to_json_text(&self.env.slots[*slot].as_ref().ok()))
                }
            }
        }
    }
}
