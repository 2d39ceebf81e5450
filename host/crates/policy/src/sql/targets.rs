//! Which column each `${…}` of an effect is written to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, Insert, Merge, MergeAction, MergeInsertKind,
    MergeUpdateKind, ObjectName, OnConflictAction, OnInsert, SelectItem, SetExpr, Statement,
    TableFactor, TableObject, Visit, Visitor,
};

use super::{bare, parameter};
use crate::value::Column;

/// A parameter that goes into a column's new value.
pub(crate) struct Target<'t> {
    pub param: usize,
    pub column: &'t Column,
    /// Whether it is all of that value, and not a term of it.
    pub is_whole: bool,
}

#[derive(Default)]
pub(crate) struct Targets<'t> {
    pub known: Vec<Target<'t>>,
    /// The parameters that may be written somewhere that the statement does not show, as through a
    /// function or a WITH.
    pub unknown: BTreeSet<usize>,
}

/// Inside one of these, a number is rounded because the author asked for that.
const ROUNDING: [&str; 5] = ["round", "trunc", "floor", "ceil", "ceiling"];

/// These hand an argument on with all its places.
const PASSING: [&str; 9] =
    ["coalesce", "nullif", "greatest", "least", "abs", "sum", "min", "max", "unnest"];

pub(crate) fn of<'t>(
    statement: &Statement,
    tables: &'t BTreeMap<String, Vec<Column>>,
) -> Targets<'t> {
    let mut finder = Finder { tables, known: Vec::new() };
    let _ = statement.visit(&mut finder);
    let mut unknown = terms(statement, is_shield);
    unknown.retain(|param| finder.known.iter().all(|target| target.param != *param));
    Targets { known: finder.known, unknown }
}

/// Visits each statement that writes, in a WITH too.
struct Finder<'t> {
    tables: &'t BTreeMap<String, Vec<Column>>,
    known: Vec<Target<'t>>,
}

impl Visitor for Finder<'_> {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        match statement {
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => {
                if let TableFactor::Table { name, .. } = &update.table.relation {
                    self.assign(name, &update.assignments);
                }
            }
            Statement::Merge(merge) => self.merge(merge),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Finder<'_> {
    fn insert(&mut self, insert: &Insert) {
        let TableObject::TableName(table) = &insert.table else { return };
        for row in insert.source.iter().flat_map(|source| rows(&source.body)) {
            self.row(table, &insert.columns, row);
        }
        if let Some(OnInsert::OnConflict(conflict)) = &insert.on
            && let OnConflictAction::DoUpdate(update) = &conflict.action
        {
            self.assign(table, &update.assignments);
        }
    }

    fn merge(&mut self, merge: &Merge) {
        let TableFactor::Table { name: table, .. } = &merge.table else { return };
        for clause in &merge.clauses {
            match &clause.action {
                MergeAction::Insert(insert) => {
                    let MergeInsertKind::Values(values) = &insert.kind else { continue };
                    for row in &values.rows {
                        self.row(table, &insert.columns, row.content.iter().collect());
                    }
                }
                MergeAction::Update(update) => {
                    if let MergeUpdateKind::Set(assignments) = &update.kind {
                        self.assign(table, assignments);
                    }
                }
                _ => {}
            }
        }
    }

    fn assign(&mut self, table: &ObjectName, assignments: &[Assignment]) {
        for Assignment { target, value } in assignments {
            match (target, value) {
                (AssignmentTarget::ColumnName(name), _) => {
                    self.row(table, std::slice::from_ref(name), vec![value])
                }
                (AssignmentTarget::Tuple(names), Expr::Tuple(values)) => {
                    self.row(table, names, values.iter().collect())
                }
                (AssignmentTarget::Tuple(names), Expr::Subquery(query)) => {
                    rows(&query.body).into_iter().for_each(|row| self.row(table, names, row));
                }
                (AssignmentTarget::Tuple(_), _) => {}
            }
        }
    }

    /// With no `names`, the values go to the table's columns in order.
    fn row(&mut self, table: &ObjectName, names: &[ObjectName], values: Vec<&Expr>) {
        let Some(columns) = self.tables.get(&bare(table)) else { return };
        for (at, value) in values.into_iter().enumerate() {
            let column = match names.get(at).map(bare) {
                Some(name) => columns.iter().find(|column| column.name.to_lowercase() == name),
                None => columns.get(at),
            };
            let Some(column) = column else { continue };
            let is_whole = parameter(value).is_some();
            self.known.extend(
                terms(value, |expr| is_shield(expr) || is_opaque(expr))
                    .into_iter()
                    .map(|param| Target { param, column, is_whole }),
            );
        }
    }
}

/// The values of each row, as far as the first `*`.
fn rows(body: &SetExpr) -> Vec<Vec<&Expr>> {
    match body {
        SetExpr::Values(values) => {
            values.rows.iter().map(|row| row.content.iter().collect()).collect()
        }
        SetExpr::Select(select) => {
            let values = select.projection.iter().map_while(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    Some(expr)
                }
                _ => None,
            });
            vec![values.collect()]
        }
        SetExpr::Query(query) => rows(&query.body),
        SetExpr::SetOperation { left, right, .. } => [rows(left), rows(right)].concat(),
        _ => Vec::new(),
    }
}

/// The parameters that are not inside a shield.
fn terms(node: &impl Visit, is_shield: fn(&Expr) -> bool) -> BTreeSet<usize> {
    struct Terms {
        is_shield: fn(&Expr) -> bool,
        found: BTreeSet<usize>,
        /// How many there are around this expression.
        shields: usize,
    }

    impl Visitor for Terms {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            self.shields += usize::from((self.is_shield)(expr));
            self.found.extend(parameter(expr).filter(|_| self.shields == 0));
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            self.shields -= usize::from((self.is_shield)(expr));
            ControlFlow::Continue(())
        }
    }

    let mut terms = Terms { is_shield, found: BTreeSet::new(), shields: 0 };
    let _ = node.visit(&mut terms);
    terms.found
}

/// It rounds a number, or only tests it.
fn is_shield(expr: &Expr) -> bool {
    use sqlparser::ast::BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    match expr {
        Expr::Function(call) => ROUNDING.contains(&&*bare(&call.name)),
        Expr::BinaryOp { op, .. } => {
            matches!(op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
        }
        Expr::Ceil { .. }
        | Expr::Floor { .. }
        | Expr::Between { .. }
        | Expr::In { .. }
        | Expr::AnyOp { .. }
        | Expr::AllOp { .. }
        | Expr::Exists { .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..) => true,
        _ => false,
    }
}

/// What a function does with its arguments is not to be seen from its result.
fn is_opaque(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if !PASSING.contains(&&*bare(&call.name)))
}
