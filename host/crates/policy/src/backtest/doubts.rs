//! The budgets and keys whose simulated use cannot be trusted.
//!
//! If a proposal took effect, and the ledger does not tell what it would have asked of a new or
//! changed budget, then nobody knows what is left of that budget until the window has passed.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::facts::spelt;
use crate::budget::Budget;
use crate::value::{Text, to_json_text};
use crate::{Action, Policy, Window};

#[derive(Default)]
pub(super) struct Doubts {
    /// By a budget's id: until when, and the run that caused it.
    budgets: HashMap<Text, (Timestamp, Text)>,
    /// The actions whose `once_per` keys are in doubt.
    keys: HashSet<Text>,
}

/// An action, and the policy that it is of.
pub(super) type Rules<'a> = (&'a Policy, &'a Action);

impl Doubts {
    pub fn add(
        &mut self,
        name: &str,
        old: Option<Rules<'_>>,
        new: Rules<'_>,
        run: &Text,
        now: Timestamp,
    ) {
        for budget in new.1.budgets.iter().filter(|budget| !has_alike(old, new.0, budget)) {
            let until = match budget.window {
                Window::Run => now,
                Window::Rolling(length) => now.checked_add(length).unwrap_or(Timestamp::MAX),
            };
            self.budgets.insert(budget.id.clone(), (until, run.clone()));
        }
        let key = |(policy, action): Rules<'_>| spelt(action.once_per.iter(), &policy.consts);
        if new.1.once_per.is_some() && old.map(key) != Some(key(new)) {
            self.keys.insert(name.into());
        }
    }

    /// The error is why this action's use is not known.
    pub fn check(
        &self,
        name: &str,
        action: &Action,
        run: &Text,
        now: Timestamp,
    ) -> Result<(), String> {
        let is_in_doubt = |budget: &&Budget| {
            self.budgets.get(&budget.id).is_some_and(|(until, cause)| now < *until || cause == run)
        };
        if let Some(Budget { id, .. }) = action.budgets.iter().find(is_in_doubt) {
            return Err(format!("what an earlier proposal would have taken from {id} is unknown"));
        }
        match self.keys.contains(name) {
            true => Err("the `once_per` key of an earlier proposal is unknown".to_owned()),
            false => Ok(()),
        }
    }
}

/// Whether the old action has a budget that counts what this one does, whatever its `max`.
pub(super) fn has_alike(old: Option<Rules<'_>>, policy: &Policy, budget: &Budget) -> bool {
    let terms = |policy: &Policy, budget: &Budget| {
        let exprs =
            [&budget.per, &budget.sum, &budget.when].map(|expr| spelt(expr.iter(), &policy.consts));
        to_json_text(&(&budget.id, &budget.owner, budget.shared, budget.window, exprs))
    };
    let wanted = terms(policy, budget);
    old.is_some_and(|(policy, action)| {
        action.budgets.iter().any(|old| terms(policy, old) == wanted)
    })
}
