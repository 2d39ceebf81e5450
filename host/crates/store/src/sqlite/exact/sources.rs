//! Following FROM and WITH: tables, views, subqueries and joins.

use proviso_policy::sql::{bare, quoted};
use proviso_policy::value::{Stored, TimeForm, Type};
use sqlparser::ast::{
    BinaryOperator, Cte, Expr, FunctionArg, FunctionArgExpr, Ident, JoinConstraint, JoinOperator,
    ObjectName, Query, SetExpr, Statement, TableAlias, TableFactor, TableWithJoins, With,
};

use super::super::schema;
use super::kind::{Kind, Known, Time};
use super::scope::{Field, Scope, Source};
use super::{Result, Rewriter, Stop, parse, query, refuse, unreadable};

impl Rewriter<'_> {
    /// The caller takes them out of `named` again.
    pub fn with(&mut self, with: Option<&mut With>, outer: &Scope<'_>) -> Result<()> {
        let tables = with.map(|with| &mut with.cte_tables[..]).unwrap_or_default();
        let first = self.named.len();
        self.named.extend(tables.iter().map(|table| (table.alias.name.value.to_lowercase(), None)));
        tables
            .iter_mut()
            .zip(first..)
            .try_for_each(|(table, at)| self.named_query(table, at, outer))
    }

    /// One that reads itself starts from its first SELECT, and is read again until nothing changes.
    fn named_query(&mut self, table: &mut Cte, at: usize, outer: &Scope<'_>) -> Result<()> {
        const ROUNDS: usize = 6;
        let names = Vec::from_iter(table.alias.columns.iter().map(|column| column.name.clone()));
        let mut start = Query { order_by: None, ..(*table.query).clone() };
        let is_compound = matches!(*start.body, SetExpr::SetOperation { .. });
        while let SetExpr::SetOperation { left, .. } = *start.body {
            start.body = left;
        }
        if is_compound {
            self.named[at].1 = Some(renamed(self.query(&mut start, outer)?, &names));
        }
        for _ in 0..ROUNDS {
            let mut query = table.query.clone();
            let fields = renamed(self.query(&mut query, outer)?, &names);
            let before = self.named[at].1.replace(fields.clone());
            let is_same = |before: Vec<Field>| {
                before.iter().zip(&fields).all(|(a, b)| a.known.kind == b.known.kind)
            };
            if before.is_none_or(is_same) {
                table.query = query;
                return Ok(());
            }
        }
        unreadable(&table.alias.name)
    }

    pub fn from(&mut self, tables: &mut [TableWithJoins], scope: &mut Scope<'_>) -> Result<()> {
        // An ON may name any table of the FROM, so those come after.
        let mut tests = Vec::new();
        for table in tables {
            self.joined(table, scope, &mut tests)?;
        }
        tests.into_iter().try_for_each(|test| self.test(test, scope))
    }

    fn joined<'t>(
        &mut self,
        table: &'t mut TableWithJoins,
        scope: &mut Scope<'_>,
        tests: &mut Vec<&'t mut Expr>,
    ) -> Result<()> {
        self.source(&mut table.relation, scope, tests)?;
        for join in &mut table.joins {
            let first = scope.sources.len();
            self.source(&mut join.relation, scope, tests)?;
            let (constraint, is_right) = match &mut join.join_operator {
                JoinOperator::Join(it)
                | JoinOperator::Inner(it)
                | JoinOperator::Left(it)
                | JoinOperator::LeftOuter(it)
                | JoinOperator::CrossJoin(it) => (it, false),
                JoinOperator::Right(it)
                | JoinOperator::RightOuter(it)
                | JoinOperator::FullOuter(it) => (it, true),
                _ => return unreadable("this kind of join"),
            };
            if let Some(test) = using(constraint, scope, first, is_right)? {
                *constraint = JoinConstraint::On(test);
            }
            if let JoinConstraint::On(test) = constraint {
                tests.push(test);
            }
        }
        Ok(())
    }

    fn source<'t>(
        &mut self,
        factor: &'t mut TableFactor,
        scope: &mut Scope<'_>,
        tests: &mut Vec<&'t mut Expr>,
    ) -> Result<()> {
        let source = match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins, scope, tests);
            }
            TableFactor::Derived { subquery, alias, .. } => {
                self.subqueries += 1;
                let alias =
                    alias.get_or_insert_with(|| aliased(&format!("proviso_{}", self.subqueries)));
                let fields = self.query(subquery, scope.outer.unwrap_or(&Scope::default()))?;
                Source { name: alias.name.value.clone(), fields }
            }
            TableFactor::Table { name, alias, args: Some(args), .. } => Source {
                name: known_as(name, alias),
                fields: self.function_rows(&bare(name), &mut args.args, scope)?,
            },
            TableFactor::Table { .. } => self.relation(factor)?,
            other => return unreadable(other),
        };
        scope.sources.push(source);
        Ok(())
    }

    /// A WITH, a view or a table. A view that is not exact as it stands is written out in its place.
    fn relation(&mut self, factor: &mut TableFactor) -> Result<Source> {
        let TableFactor::Table { name: written, alias, .. } = factor else {
            return unreadable(factor);
        };
        let (table, name) = (bare(written), known_as(written, alias));
        if let Some((_, fields)) =
            self.named.iter().rfind(|(named, _)| written.0.len() == 1 && *named == table)
        {
            return fields
                .clone()
                .map_or_else(|| unreadable(&table), |fields| Ok(Source { name, fields }));
        }
        // Inside a view that is written out, a WITH of the statement must not take its place.
        *written = ObjectName::from(vec![Ident::new("main"), quoted(&table)]);
        let Some(sql) = schema::view(self.db, &table)? else {
            return Ok(Source { name, fields: self.fields(&table)? });
        };
        let in_view = |stop| match stop {
            Stop::Unreadable(why) => Stop::Unreadable(format!("in view `{table}`, {why}")),
            other => other,
        };
        let Statement::CreateView(mut view) = parse(self.db, &sql).map_err(in_view)? else {
            return unreadable(&table);
        };
        let (named, changes) = (std::mem::take(&mut self.named), self.changes);
        let fields = self.query(&mut view.query, &Scope::default());
        self.named = named;
        let names = schema::columns(self.db, &table, &self.draft.declared)?;
        let names = Vec::from_iter(names.iter().map(|column| quoted(&column.name)));
        let fields = renamed(fields.map_err(in_view)?, &names);
        if self.changes > changes {
            query::name_columns(&mut view.query.body, &fields);
            *factor = TableFactor::Derived {
                lateral: false,
                subquery: view.query,
                alias: Some(aliased(&name)),
                sample: None,
            };
        }
        Ok(Source { name, fields })
    }

    /// The items of a list that was bound are of its type.
    fn function_rows(
        &mut self,
        function: &str,
        args: &mut [FunctionArg],
        scope: &Scope<'_>,
    ) -> Result<Vec<Field>> {
        let mut given = Vec::new();
        for arg in args {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) = arg else {
                return unreadable(arg);
            };
            given.push(self.expr(arg, scope)?.kind);
        }
        let mut fields = self.fields(function)?;
        for field in &mut fields {
            field.known = match (function, &given[..]) {
                ("json_each", [Kind::Json(Type::List(item))]) if field.is("value") => {
                    Kind::of(item).into()
                }
                _ => Kind::Other.into(),
            };
        }
        Ok(fields)
    }

    pub fn fields(&mut self, table: &str) -> Result<Vec<Field>> {
        let columns = schema::columns(self.db, table, &self.draft.declared)?;
        let has_decimals =
            columns.iter().any(|column| matches!(column.stored, Some(Stored::Decimal { .. })));
        let mut fields = Vec::new();
        for column in columns {
            let origin = (table.to_owned(), column.name.to_lowercase());
            let stored = match (column.stored, self.taken_as.get(&origin).copied()) {
                (Some(Stored::Timestamp), Some(taken @ Stored::Time(_)))
                | (Some(Stored::Decimal { scale: None }), Some(taken @ Stored::Decimal { .. }))
                | (None | Some(Stored::String | Stored::Int | Stored::Float), Some(taken)) => {
                    Some(taken)
                }
                (own, _) => own,
            };
            let kind = match stored {
                None | Some(Stored::Float | Stored::Decimal { scale: None })
                    if column.is_generated && has_decimals =>
                {
                    Kind::Generated
                }
                Some(Stored::Int | Stored::Bool) => Kind::Int,
                Some(Stored::MinorUnits { .. }) => Kind::MinorUnits,
                Some(Stored::Float) => Kind::Float,
                Some(Stored::Decimal { scale }) => Kind::Decimal { scale, is_settled: false },
                Some(Stored::Time(form)) => {
                    Kind::Time(Time { form: Some(form), is_declared: true, is_settled: false })
                }
                Some(Stored::Date) => Kind::Time(Time {
                    form: Some(TimeForm::Date),
                    is_declared: true,
                    is_settled: false,
                }),
                Some(Stored::Timestamp) => Kind::Time(Time {
                    form: self.forms.of(self.db, table, &column.name)?,
                    ..Time::ANY
                }),
                _ => Kind::Other,
            };
            let known = Known { kind, origins: vec![origin], affinity: Some(column.affinity) };
            fields.push(Field { is_hidden: column.is_hidden, ..Field::new(column.name, known) });
        }
        Ok(fields)
    }
}

/// Marks the columns that USING or NATURAL joins. Gives the ON that has to stand in for it, if one
/// of them is a time or a decimal. The sources from `first` on are the right side.
fn using(
    constraint: &JoinConstraint,
    scope: &mut Scope<'_>,
    first: usize,
    is_right: bool,
) -> Result<Option<Expr>> {
    let (left, right) = scope.sources.split_at_mut(first);
    let (mut tests, mut needs_on) = (Vec::new(), false);
    for source in right {
        for at in 0..source.fields.len() {
            let field = &source.fields[at];
            let is_used = match constraint {
                JoinConstraint::Using(names) => names.iter().any(|name| field.is(&bare(name))),
                JoinConstraint::Natural => !field.is_hidden,
                _ => false,
            };
            let mut earlier = left
                .iter()
                .flat_map(|source| source.fields.iter().map(move |field| (source, field)));
            let Some((other_source, other)) =
                earlier.find(|(_, other)| is_used && other.is(&field.name))
            else {
                continue;
            };
            needs_on |= [field, other]
                .iter()
                .any(|it| it.known.kind.is_time() || it.known.kind.is_decimal());
            tests.push((other_source.column(other), source.column(field)));
            source.fields[at].is_joined = true;
            scope.has_either |= is_right;
        }
    }
    if needs_on && scope.has_either {
        return refuse(
            "a RIGHT or FULL join cannot have USING on a time or a decimal".to_owned(),
            "write it with ON",
        );
    }
    let both = |op: BinaryOperator| {
        move |(a, b): (Expr, Expr)| Expr::BinaryOp {
            left: Box::new(a),
            op: op.clone(),
            right: Box::new(b),
        }
    };
    let tests = tests.into_iter().map(both(BinaryOperator::Eq));
    Ok(tests.reduce(|a, b| both(BinaryOperator::And)((a, b))).filter(|_| needs_on))
}

pub(super) fn known_as(name: &ObjectName, alias: &Option<TableAlias>) -> String {
    alias.as_ref().map_or_else(|| bare(name), |alias| alias.name.value.clone())
}

fn aliased(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: quoted(name), columns: Vec::new(), at: None }
}

fn renamed(mut fields: Vec<Field>, names: &[Ident]) -> Vec<Field> {
    fields.iter_mut().zip(names).for_each(|(field, name)| field.name = name.value.clone());
    fields
}
