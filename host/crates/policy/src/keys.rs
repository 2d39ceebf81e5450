//! The names under which budgets and `once_per` are counted. They are stored, so a manifest that
//! has not changed has to give the same ones in every release.

use crate::value::{Value, sha256, to_json_text};
use crate::{Budget, Policy, Window};

/// `run` is given if the budget's window is one run.
pub(crate) fn budget(
    policy: &Policy,
    budget: &Budget,
    per: Option<&Value>,
    run: Option<&str>,
) -> String {
    let (owner, id, per) = (budget.owner.as_deref(), &*budget.id, per.map(Value::key));
    match budget_agent(policy, budget) {
        Some(agent) => to_json_text(&(owner, id, per, run, agent)),
        None => to_json_text(&(owner, id, per, run)),
    }
}

/// The agent whose name is in the budget's keys. A run is one agent's already.
pub(crate) fn budget_agent<'p>(policy: &'p Policy, budget: &Budget) -> Option<&'p str> {
    (!budget.shared && budget.window != Window::Run).then_some(&policy.settings.agent.name)
}

/// `value` is that of the action's `once_per`.
pub(crate) fn once(policy: &Policy, action: &str, value: &Value) -> String {
    let key = format!("{action} {}", sha256(value.key()));
    match policy.actions.get(action).is_some_and(|action| action.shares_once) {
        true => key,
        false => format!("{}/{key}", policy.settings.agent.name),
    }
}
