//! Whether a SELECT is scoped to the caller. Mentioning the caller is not enough: `OR` undoes it.

use sqlparser::ast::{
    BinaryOperator, Expr, InTarget, JoinConstraint, JoinOperator, Query, SetExpr, Statement,
};

use super::parameter;

/// Gives the text of a parameter that is a field of the caller.
type CallerField<'a> = &'a dyn Fn(usize) -> Option<String>;

/// A filter `column = ${caller.field}` that every row must pass. None also stands for a filter
/// that this cannot see.
pub(crate) fn of(statement: &Statement, field: CallerField<'_>) -> Option<String> {
    if let Statement::Query(query) = statement { of_query(query, field) } else { None }
}

fn of_query(query: &Query, field: CallerField<'_>) -> Option<String> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let joins =
        || select.from.iter().flat_map(|table| &table.joins).map(|join| &join.join_operator);
    // These bring back rows that an earlier ON has left out.
    let restores = joins().any(|join| {
        matches!(
            join,
            JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
        )
    });
    let inner = joins().filter(|_| !restores).filter_map(|join| match join {
        JoinOperator::Join(JoinConstraint::On(test))
        | JoinOperator::Inner(JoinConstraint::On(test)) => Some(test),
        _ => None,
    });
    inner.chain(&select.selection).find_map(|test| of_test(test, field))
}

fn of_test(test: &Expr, field: CallerField<'_>) -> Option<String> {
    let among = |name: &Expr, query: &Query| {
        Some(format!("{} among those with {}", column(name)?, of_query(query, field)?))
    };
    match test {
        Expr::Nested(inner) => of_test(inner, field),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            of_test(left, field).or_else(|| of_test(right, field))
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
            [(left, right), (right, left)].into_iter().find_map(|(name, value)| match &**value {
                Expr::Subquery(query) => among(name, query),
                _ => Some(format!("{} = {}", column(name)?, field(parameter(value)?)?)),
            })
        }
        Expr::In { expr, target: InTarget::Subquery(query), negated: false, .. } => {
            among(expr, query)
        }
        _ => None,
    }
}

fn column(expr: &Expr) -> Option<&Expr> {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)).then_some(expr)
}
