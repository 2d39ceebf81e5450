//! The names under which budgets and `once_per` are counted. They are stored, so a manifest that
//! has not changed has to give the same ones in every release.

use crate::value::{Value, sha256, to_json_text};
use crate::{Budget, Policy};

/// `run` is given if the budget's window is one run.
pub(crate) fn budget(
    _policy: &Policy,
    budget: &Budget,
    per: Option<&Value>,
    run: Option<&str>,
) -> String {
    to_json_text(&(budget.owner.as_deref(), &*budget.id, per.map(Value::key), run))
}

/// `value` is that of the action's `once_per`.
pub(crate) fn once(_policy: &Policy, action: &str, value: &Value) -> String {
    format!("{action} {}", sha256(value.key()))
}
