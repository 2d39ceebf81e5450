//! Which columns of a SELECT may be made of its parameters. One that is only in a filter chooses
//! rows, and adds nothing to them.

use std::ops::ControlFlow;

use sqlparser::ast::{SelectItem, SetExpr, Statement, Visit, visit_expressions};

use super::parameter;

/// In lower case. None stands for all of them, and for a statement that this cannot see through.
pub(crate) fn of(statement: &Statement, counts: &dyn Fn(usize) -> bool) -> Option<Vec<String>> {
    let Statement::Query(query) = statement else { return None };
    let mut names = Vec::new();
    (!has(&query.with, counts)).then_some(())?;
    of_body(&query.body, counts, &mut names).map(|()| names)
}

fn of_body(body: &SetExpr, counts: &dyn Fn(usize) -> bool, names: &mut Vec<String>) -> Option<()> {
    let select = match body {
        SetExpr::Select(select) => select,
        // The first side names the columns of both.
        SetExpr::SetOperation { left, right, .. } => {
            let mut of_right = Vec::new();
            of_body(right, counts, &mut of_right).filter(|()| of_right.is_empty())?;
            return of_body(left, counts, names);
        }
        other => return (!has(other, counts)).then_some(()),
    };
    let joined = select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation));
    let mut tables = select.from.iter().map(|from| &from.relation).chain(joined);
    (!tables.any(|table| has(table, counts))).then_some(())?;
    for item in select.projection.iter().filter(|item| has(*item, counts)) {
        let SelectItem::ExprWithAlias { alias, .. } = item else { return None };
        names.push(alias.value.to_lowercase());
    }
    Some(())
}

fn has(part: &impl Visit, counts: &dyn Fn(usize) -> bool) -> bool {
    let found = visit_expressions(part, |expr| match parameter(expr).is_some_and(counts) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    found.is_break()
}
