//! The most that an action can do, whatever the agent and whatever the data. A bound that cannot
//! be shown from the manifest alone is no bound.

use std::fmt;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::value::{Decimal, Type, Value};
use crate::{Action, Budget, Expr, Form, Kind, Policy, Repeat, Syntax, Window};

#[derive(Debug, Serialize)]
pub(super) struct WorstCase {
    /// For each amount: a numeric arg, what a budget sums, or a decimal that an effect writes or sends.
    pub proposal: IndexMap<String, Bound>,
    /// For the amounts of which `hold_if` lets less pass by itself.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub without_approval: IndexMap<String, Bound>,
    pub run: PerRun,
    pub windows: Vec<PerWindow>,
    /// What no budget holds down however many runs there are: `proposals`, and amounts.
    pub unbounded_over_time: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct PerRun {
    pub proposals: Bound,
    /// An int arg may be an id or a year, so it is totalled only if a budget sums it.
    pub amounts: IndexMap<String, Bound>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct PerWindow {
    pub budget: String,
    pub max: Bound,
    /// What it sums, or `proposals`.
    pub of: String,
    pub window: String,
    pub per: Option<String>,
    pub when: Option<String>,
    /// Whether `per` depends on more than the caller, so that an agent can draw on many such budgets.
    pub agent_chooses: bool,
    /// Whether every proposal of a caller, in whichever run, draws on this one budget.
    #[serde(skip)]
    binds: bool,
}

pub(super) const PROPOSALS: &str = "proposals";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bound {
    AtMost(Decimal),
    Unbounded,
}

impl Bound {
    fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::AtMost(a), Self::AtMost(b)) => {
                a.max(Decimal::ZERO).times(b).map_or(Self::Unbounded, Self::AtMost)
            }
            _ => Self::Unbounded,
        }
    }

    fn count(count: impl TryInto<i64>) -> Self {
        count.try_into().map_or(Self::Unbounded, |count: i64| Self::AtMost(count.into()))
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(most) => most.fmt(f),
            Self::Unbounded => f.write_str("unbounded"),
        }
    }
}

impl Serialize for Bound {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl WorstCase {
    pub fn new(action: &Action, policy: &Policy) -> Self {
        let proposal = per_proposal(action, &policy.consts);
        let limits = &policy.settings.limits;
        // The least that the budgets on `amount` allow in one run.
        let budgeted = |amount: Option<&String>| {
            let binding = action.budgets.iter().filter(|budget| {
                budget.when.is_none() && !agent_chooses(budget) && summed(budget).as_ref() == amount
            });
            let bounds = binding.map(|budget| match budget.window {
                Window::Run => Bound::AtMost(budget.max),
                // A run can outlast a short window. Its last proposal may also wait for reviewers and the lock.
                Window::Rolling(length) => {
                    let reviewing = limits.time.saturating_mul(action.review.len() as u32);
                    let windows = (limits.time + reviewing + limits.lock_time).as_nanos()
                        / length.as_nanos().max(1)
                        + 1;
                    Bound::AtMost(budget.max).times(Bound::count(windows))
                }
            });
            bounds.min().unwrap_or(Bound::Unbounded)
        };
        let is_once = action.once_per.as_ref().is_some_and(|key| reads_only(key, FIXED_IN_A_RUN));
        let most = if is_once { limits.proposals.min(1) } else { limits.proposals };
        let proposals = Bound::count(most).min(budgeted(None));
        let is_total = |amount: &String| {
            !int_args(action).any(|arg| arg == *amount)
                || action.budgets.iter().any(|budget| summed(budget).as_ref() == Some(amount))
        };
        let totalled: IndexMap<_, _> =
            proposal.iter().filter(|(amount, _)| is_total(amount)).collect();
        let amounts = totalled.iter().map(|(&amount, bound)| {
            (amount.clone(), bound.times(proposals).min(budgeted(Some(amount))))
        });

        let mut windows = Vec::new();
        for budget in action.budgets.iter().filter(|budget| budget.window != Window::Run) {
            let window = PerWindow::new(budget);
            windows.push(window.clone());
            // So many proposals of at most so much each bound the amount too.
            if budget.sum.is_none() {
                let implied = totalled.iter().map(|(&amount, bound)| PerWindow {
                    of: amount.clone(),
                    max: bound.times(window.max),
                    ..window.clone()
                });
                windows.extend(implied.filter(|window| window.max != Bound::Unbounded));
            }
        }
        let unbounded_over_time = [PROPOSALS]
            .into_iter()
            .chain(totalled.keys().map(|amount| amount.as_str()))
            .filter(|what| !windows.iter().any(|window| window.binds && window.of == *what));
        Self {
            run: PerRun { proposals, amounts: amounts.collect() },
            unbounded_over_time: unbounded_over_time.map(str::to_owned).collect(),
            without_approval: without_approval(action, &proposal, &policy.consts),
            windows,
            proposal,
        }
    }
}

impl PerWindow {
    fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.id.to_string(),
            max: Bound::AtMost(budget.max),
            of: summed(budget).unwrap_or_else(|| PROPOSALS.to_owned()),
            window: budget.window.to_string(),
            per: budget.per.as_ref().map(|per| per.syntax.to_string()),
            when: budget.when.as_ref().map(|when| when.syntax.to_string()),
            agent_chooses: agent_chooses(budget),
            binds: budget.when.is_none() && per_reads_only(budget, &["caller", "consts"]),
        }
    }
}

fn summed(budget: &Budget) -> Option<String> {
    budget.sum.as_ref().map(|sum| sum.syntax.to_string())
}

const FIXED_IN_A_RUN: &[&str] = &["caller", "consts", "run"];

fn agent_chooses(budget: &Budget) -> bool {
    !per_reads_only(budget, FIXED_IN_A_RUN)
}

fn per_reads_only(budget: &Budget, names: &[&str]) -> bool {
    budget.per.iter().all(|per| reads_only(per, names))
}

fn reads_only(expr: &Expr, names: &[&str]) -> bool {
    expr.syntax.free_names().into_iter().all(|(name, _)| names.contains(&&**name))
}

fn int_args(action: &Action) -> impl Iterator<Item = String> {
    let fields = if let Kind::Object(fields) = &action.args.kind { Some(fields) } else { None };
    let ints = fields.into_iter().flatten().filter(|(_, field)| field.ty() == Type::Int);
    ints.map(|(name, _)| format!("args.{name}"))
}

fn per_proposal(action: &Action, consts: &Value) -> IndexMap<String, Bound> {
    let at_most = |value: Option<&Value>| {
        value.and_then(Value::as_decimal).map_or(Bound::Unbounded, Bound::AtMost)
    };
    let mut amounts = IndexMap::new();
    if let Kind::Object(fields) = &action.args.kind {
        let numeric = fields.iter().filter(|(_, field)| field.ty().is_number());
        amounts.extend(
            numeric.map(|(name, field)| (format!("args.{name}"), at_most(field.max.as_ref()))),
        );
    }
    for (repeat, amount) in written(action) {
        // Under `each`, one proposal writes it any number of times.
        let (name, bound) = match &repeat.each {
            Some(each) => (format!("{amount} for each of {}", each.syntax), Bound::Unbounded),
            None => (amount.to_string(), at_most(amount.constant(consts))),
        };
        amounts.entry(name).or_insert(bound);
    }
    for (amount, budget) in
        action.budgets.iter().filter_map(|budget| Some((summed(budget)?, budget)))
    {
        let bound = amounts.entry(amount).or_insert(Bound::Unbounded);
        if budget.when.is_none() {
            *bound = Bound::AtMost(budget.max).min(*bound);
        }
    }
    let unconditional = action
        .rules
        .checks
        .iter()
        .filter(|check| check.repeat.each.is_none() && check.repeat.when.is_none());
    for (amount, limit) in unconditional.flat_map(|check| upper_limits(&check.require.syntax)) {
        amounts
            .entry(amount.to_string())
            .and_modify(|bound| *bound = at_most(limit.constant(consts)).min(*bound));
    }
    amounts
}

/// Each amount that an effect writes or sends, with that effect's `each`.
fn written(action: &Action) -> Vec<(&Repeat, &Syntax)> {
    let mut values = Vec::new();
    for effect in &action.effects {
        values.extend(effect.sql.params.iter().map(|param| (&effect.repeat, &param.expr)));
    }
    for call in &action.calls {
        let settling = call.on_success.iter().chain(&call.on_failure);
        let settling = settling.flat_map(|effect| &effect.sql.params).map(|param| &param.expr);
        let exprs = call.request.exprs().into_iter().chain(settling);
        values.extend(exprs.map(|expr| (&call.repeat, expr)));
    }
    values.into_iter().filter_map(|(repeat, expr)| Some((repeat, amount_in(expr)?))).collect()
}

/// A decimal, or the `x` of `int(x * 100)`, which is how minor units are written.
fn amount_in(expr: &Expr) -> Option<&Syntax> {
    match (&expr.syntax.form, &expr.syntax.children()[..]) {
        _ if expr.ty == Type::Decimal => Some(&expr.syntax),
        (Form::Call { name, .. }, &[product]) if &**name == "int" => {
            let Form::Operator("*", factors) = &product.form else { return None };
            match &factors[..] {
                [amount, Syntax { form: Form::Literal(_), .. }] => Some(amount),
                _ => Some(product),
            }
        }
        _ => None,
    }
}

fn without_approval(
    action: &Action,
    proposal: &IndexMap<String, Bound>,
    consts: &Value,
) -> IndexMap<String, Bound> {
    let mut bounds = IndexMap::new();
    for (amount, limit) in action.hold_if.iter().flat_map(|test| thresholds(&test.syntax)) {
        let (amount, limit) = (amount.to_string(), limit.constant(consts));
        let limit = limit.and_then(Value::as_decimal).map_or(Bound::Unbounded, Bound::AtMost);
        if bounds.get(&amount).or(proposal.get(&amount)).is_some_and(|known| limit < *known) {
            bounds.insert(amount, limit);
        }
    }
    bounds
}

/// The pairs `(a, b)` for which `test` holds whenever `a > b`.
fn thresholds(test: &Syntax) -> Vec<(&Syntax, &Syntax)> {
    match (&test.form, &test.children()[..]) {
        (Form::Operator("||", _), &[a, b]) => [thresholds(a), thresholds(b)].concat(),
        (Form::Operator(">" | ">=", _), &[a, b]) | (Form::Operator("<" | "<=", _), &[b, a]) => {
            vec![(a, b)]
        }
        _ => Vec::new(),
    }
}

/// The pairs `(a, b)` for which `test` cannot hold unless `a <= b`.
fn upper_limits(test: &Syntax) -> Vec<(&Syntax, &Syntax)> {
    match (&test.form, &test.children()[..]) {
        (Form::Operator("&&", _), &[a, b]) => [upper_limits(a), upper_limits(b)].concat(),
        (Form::Operator("<" | "<=", _), &[a, b]) | (Form::Operator(">" | ">=", _), &[b, a]) => {
            vec![(a, b)]
        }
        (Form::Operator("==", _), &[a, b]) => vec![(a, b), (b, a)],
        _ => Vec::new(),
    }
}
