//! How much money a proposal is about.

use indexmap::IndexMap;

use crate::env::Env;
use crate::history::Answers;
use crate::value::{Decimal, Type, Value};
use crate::{Case, Expr, Facts, Gathered, Repeat, facts};

/// By the expression that gives each.
pub type Amounts = IndexMap<String, Decimal>;

/// Each decimal arg, what each budget sums, and each decimal that an effect writes or sends.
pub(super) fn of(case: Case<'_, '_>, gathered: &Gathered, history: &Answers) -> Amounts {
    let (action, mut env, mut amounts) = (case.action(), case.env(history), Amounts::new());
    if let Value::Record(args) = &case.proposal.args {
        for (name, value) in args.iter() {
            if let Value::Decimal(amount) = value {
                amounts.insert(format!("args.{name}"), *amount);
            }
        }
    }
    // Recorded facts leave nothing to fetch.
    let _ = facts::gather(case.policy, &action.rules, &mut env, Facts::Recorded(gathered));
    let once = Repeat { each: None, when: None };
    let sums = action.budgets.iter().flat_map(|budget| &budget.sum).map(|sum| (&once, sum));
    let written = action
        .effects
        .iter()
        .flat_map(|effect| effect.sql.params.iter().map(|param| (&effect.repeat, &param.expr)));
    let sent = action
        .calls
        .iter()
        .flat_map(|call| call.request.exprs().into_iter().map(|expr| (&call.repeat, expr)));
    let decimals = written.chain(sent).filter(|(_, expr)| expr.ty == Type::Decimal);
    for (repeat, expr) in sums.chain(decimals) {
        if let Some(total) = total(&mut env, repeat, expr) {
            amounts.entry(expr.syntax.to_string()).or_insert(total);
        }
    }
    amounts
}

/// None if it has no value, as when a fact is missing.
fn total(env: &mut Env, repeat: &Repeat, expr: &Expr) -> Option<Decimal> {
    let turns = env.effect_turns(repeat, None).ok()?;
    turns.iter().try_fold(Decimal::ZERO, |total, turn| {
        total.plus(env.evaluator(turn).value(expr).ok()?.as_decimal()?).ok()
    })
}
