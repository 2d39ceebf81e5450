//! Following a SELECT: its columns, and what groups, orders or tells apart its rows.

use proviso_policy::sql::{bare, quoted};
use proviso_policy::value::{Column, Stored, TimeForm};
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, LimitClause, NamedWindowExpr, OrderByExpr, OrderByKind, Query,
    Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier,
    Value,
};

use super::kind::{Kind, Known, Part, int, literal, take};
use super::scope::{Field, Scope};
use super::{Result, Rewriter, unreadable};

/// The expressions of each SELECT of a compound, or of each row of a VALUES.
pub(super) type Rows<'q> = Vec<Vec<&'q mut Expr>>;

impl Rewriter<'_> {
    pub fn query(&mut self, query: &mut Query, outer: &Scope<'_>) -> Result<Vec<Field>> {
        let depth = self.named.len();
        let fields =
            self.with(query.with.as_mut(), outer).and_then(|()| self.ordered(query, outer));
        self.named.truncate(depth);
        fields
    }

    fn ordered(&mut self, query: &mut Query, outer: &Scope<'_>) -> Result<Vec<Field>> {
        let limits = match &mut query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                [limit.as_mut(), offset.as_mut().map(|offset| &mut offset.value)]
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => [Some(limit), Some(offset)],
            None => [None, None],
        };
        limits.into_iter().flatten().try_for_each(|limit| self.test(limit, outer))?;
        let order = match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(terms)) => &mut terms[..],
            Some(_) => return unreadable("ORDER BY ALL"),
            None => &mut [],
        };
        if let SetExpr::Select(select) = &mut *query.body {
            return self.select(select, order, outer);
        }
        let written = Vec::from_iter(
            rows(&mut query.body)
                .into_iter()
                .map(|row| Vec::from_iter(row.into_iter().map(|expr| expr.clone()))),
        );
        let arms = self.arms(&mut query.body, outer)?;
        let mut settled = vec![tells_apart(&query.body); arms[0].len()];
        // A compound is ordered by its own columns only.
        for term in order {
            let key = uncollated(&mut term.expr);
            let as_written =
                || written.iter().find_map(|row| row.iter().position(|expr| expr == key));
            let at = arms.iter().find_map(|fields| position(key, fields)).or_else(as_written);
            let Some(at) = at else { return unreadable(key) };
            (*key, settled[at]) = (int(at + 1), true);
        }
        let mut fields = arms[0].clone();
        for (at, mut column) in columns(rows(&mut query.body)).into_iter().enumerate() {
            let knowns = arms.iter().map(|arm| arm[at].known.clone());
            let either =
                self.either(column.iter_mut().map(|expr| &mut **expr).zip(knowns).collect())?;
            fields[at].known = either.clone();
            for expr in column.into_iter().filter(|_| settled[at]) {
                fields[at].known = self.settle(expr, either.clone());
            }
        }
        Ok(fields)
    }

    /// The fields of each of [`rows`].
    pub fn arms(&mut self, body: &mut SetExpr, outer: &Scope<'_>) -> Result<Vec<Vec<Field>>> {
        match body {
            SetExpr::Select(select) => Ok(vec![self.select(select, &mut [], outer)?]),
            SetExpr::SetOperation { left, right, .. } => {
                Ok([self.arms(left, outer)?, self.arms(right, outer)?].concat())
            }
            SetExpr::Values(values) => {
                let mut field = |(expr, number)| {
                    Ok(Field::new(format!("column{number}"), self.expr(expr, outer)?))
                };
                values
                    .rows
                    .iter_mut()
                    .map(|row| row.content.iter_mut().zip(1..).map(&mut field).collect())
                    .collect()
            }
            other => unreadable(other),
        }
    }

    fn select(
        &mut self,
        select: &mut Select,
        order: &mut [OrderByExpr],
        outer: &Scope<'_>,
    ) -> Result<Vec<Field>> {
        let mut scope = Scope::inside(outer);
        self.from(&mut select.from, &mut scope)?;
        let mut fields = self.projection(&mut select.projection, &mut scope)?;
        for test in select.selection.iter_mut().chain(&mut select.having) {
            self.test(test, &scope)?;
        }
        for window in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(spec) = &mut window.1 {
                self.window(spec, &scope)?;
            }
        }
        let mut exprs = expressions(&mut select.projection);
        let GroupByExpr::Expressions(groups, _) = &mut select.group_by else {
            return unreadable("GROUP BY ALL");
        };
        let groups = groups.iter_mut().map(|key| (key, false));
        for (key, is_order) in groups.chain(order.iter_mut().map(|term| (&mut term.expr, true))) {
            let key = uncollated(key);
            // In ORDER BY, a name that was given with AS comes before a column's.
            let alias = scope.aliases.iter().find(|(_, field)| {
                is_order && matches!(&*key, Expr::Identifier(name) if field.is(&name.value))
            });
            let column =
                position(key, &[]).and_then(|at| Some((&**exprs.get(at)?, fields.get(at)?)));
            let known = match alias.map(|(expr, field)| (expr, field)).or(column) {
                // A number alone would be taken for a position.
                Some((expr, _)) if literal(expr).is_some() => continue,
                Some((expr, field)) => {
                    *key = expr.clone();
                    field.known.clone()
                }
                None => self.expr(key, &scope)?,
            };
            self.settle(key, known);
        }
        if select.distinct == Some(Distinct::Distinct) {
            for (expr, field) in exprs.iter_mut().zip(&mut fields) {
                field.known = self.settle(expr, field.known.clone());
            }
        }
        Ok(fields)
    }

    /// Spells out each `*`, and names every column, so that any of them can be rewritten.
    pub fn projection(
        &mut self,
        items: &mut Vec<SelectItem>,
        scope: &mut Scope<'_>,
    ) -> Result<Vec<Field>> {
        let (mut columns, mut aliases) = (Vec::<(Expr, Field)>::new(), Vec::new());
        for item in std::mem::take(items) {
            let (mut expr, name, is_alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr.clone(), own_name(&expr), false),
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value, true),
                SelectItem::Wildcard(_) => {
                    columns.extend(every_column(scope, None));
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    _,
                ) => {
                    columns.extend(every_column(scope, Some(&bare(&table))));
                    continue;
                }
                other => return unreadable(other),
            };
            let field = Field::new(name, self.expr(&mut expr, scope)?);
            aliases.extend(is_alias.then(|| (expr.clone(), field.clone())));
            columns.push((expr, field));
        }
        scope.aliases = aliases;
        let mut fields = Vec::<Field>::new();
        for (expr, mut field) in columns {
            // As SQLite names the second of two.
            let (name, mut count) = (field.name.clone(), 0);
            while fields.iter().any(|earlier| earlier.is(&field.name)) {
                count += 1;
                field.name = format!("{name}:{count}");
            }
            items.push(SelectItem::ExprWithAlias { expr, alias: quoted(&field.name) });
            fields.push(field);
        }
        Ok(fields)
    }

    /// A subquery that gives one row's values, or a column for IN.
    pub fn subquery<'q>(
        &mut self,
        query: &'q mut Query,
        outer: &Scope<'_>,
    ) -> Result<Vec<Vec<Part<'q>>>> {
        let fields = self.query(query, outer)?;
        let with_known = |(column, field): (Vec<_>, Field)| {
            column.into_iter().map(|expr| (expr, field.known.clone())).collect()
        };
        Ok(columns(rows(&mut query.body)).into_iter().zip(fields).map(with_known).collect())
    }

    /// Leaves each column of the result in a form that its type can be read from.
    pub fn hand_back(
        &mut self,
        rows: Rows<'_>,
        fields: &[Field],
        returned: &mut [Column],
    ) -> Result<()> {
        if fields.len() != returned.len() {
            return unreadable("the list of columns");
        }
        for ((exprs, Field { known, .. }), column) in
            columns(rows).into_iter().zip(fields).zip(returned)
        {
            let declared = known.origins.first().and_then(|origin| self.draft.declared.get(origin));
            if known.affinity.is_some() || column.stored.is_some() {
                column.stored = declared.copied().or(column.stored);
            }
            let given = self.draft.types.get(&column.name).copied();
            if let Some(
                stored @ (Stored::Decimal { .. }
                | Stored::MinorUnits { .. }
                | Stored::Timestamp
                | Stored::Time(_)),
            ) = given
            {
                self.take_as(known, stored);
            }
            for expr in exprs {
                self.hand_back_one(expr, known.clone(), given.or(column.stored));
            }
        }
        Ok(())
    }

    fn hand_back_one(&mut self, expr: &mut Expr, known: Known, wanted: Option<Stored>) {
        match (&known.kind, wanted) {
            (Kind::Time(time), Some(Stored::Timestamp)) if time.unit().is_empty() => known,
            (Kind::Time(_), Some(Stored::Timestamp)) | (Kind::Generated, _) => {
                self.settle(expr, known)
            }
            (Kind::Time(_), Some(Stored::Time(_))) => known,
            (Kind::Time(time), Some(Stored::Date)) => {
                let kind = Kind::Time(super::kind::Time { form: Some(TimeForm::Date), ..*time });
                self.restore(expr, Known { kind, ..known })
            }
            (Kind::Decimal { scale: Some(own), .. }, Some(Stored::Decimal { scale }))
                if scale != Some(*own) =>
            {
                self.settle(expr, known)
            }
            _ => self.restore(expr, known),
        };
    }
}

fn every_column(scope: &Scope<'_>, table: Option<&str>) -> Vec<(Expr, Field)> {
    let mut all = Vec::new();
    let is_joined = |name: &str| {
        scope
            .sources
            .iter()
            .flat_map(|source| &source.fields)
            .any(|field| field.is_joined && field.is(name))
    };
    for source in scope
        .sources
        .iter()
        .filter(|source| table.is_none_or(|table| source.name.eq_ignore_ascii_case(table)))
    {
        for field in source
            .fields
            .iter()
            .filter(|field| !field.is_hidden && (table.is_some() || !field.is_joined))
        {
            let is_either = scope.has_either && table.is_none() && is_joined(&field.name);
            let expr = if is_either {
                Expr::Identifier(quoted(&field.name))
            } else {
                source.column(field)
            };
            all.push((expr, Field::new(field.name.clone(), field.known.clone())));
        }
    }
    all
}

fn own_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(names) => {
            names.last().map(|name| name.value.clone()).unwrap_or_default()
        }
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => own_name(inner),
        other => other.to_string().replace('"', ""),
    }
}

/// Which column a number, or the name of one of `fields`, stands for.
fn position(key: &Expr, fields: &[Field]) -> Option<usize> {
    match (key, literal(key)) {
        (_, Some(Value::Number(digits, _))) => digits.parse::<usize>().ok()?.checked_sub(1),
        (Expr::Identifier(name), _) => fields.iter().position(|field| field.is(&name.value)),
        _ => None,
    }
}

fn uncollated(key: &mut Expr) -> &mut Expr {
    match key {
        Expr::Collate { expr, .. } | Expr::Nested(expr) => uncollated(expr),
        other => other,
    }
}

fn tells_apart(body: &SetExpr) -> bool {
    match body {
        SetExpr::SetOperation {
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            left,
            right,
        } => tells_apart(left) || tells_apart(right),
        other => matches!(other, SetExpr::SetOperation { .. }),
    }
}

pub(super) fn expressions(items: &mut [SelectItem]) -> Vec<&mut Expr> {
    let exprs = items.iter_mut().filter_map(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    exprs.collect()
}

pub(super) fn rows(body: &mut SetExpr) -> Rows<'_> {
    match body {
        SetExpr::Select(select) => vec![expressions(&mut select.projection)],
        SetExpr::SetOperation { left, right, .. } => {
            rows(left).into_iter().chain(rows(right)).collect()
        }
        SetExpr::Values(values) => {
            values.rows.iter_mut().map(|row| row.content.iter_mut().collect()).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn columns(rows: Rows<'_>) -> Rows<'_> {
    let mut columns = Rows::new();
    for row in rows {
        columns.resize_with(row.len(), Vec::new);
        columns.iter_mut().zip(row).for_each(|(column, expr)| column.push(expr));
    }
    columns
}

/// Gives the result the names that a view has for it.
pub(super) fn name_columns(body: &mut SetExpr, fields: &[Field]) {
    match body {
        SetExpr::SetOperation { left, .. } => name_columns(left, fields),
        SetExpr::Select(select) => {
            let exprs = Vec::from_iter(expressions(&mut select.projection).into_iter().map(take));
            let named = exprs.into_iter().zip(fields);
            select.projection = named
                .map(|(expr, field)| SelectItem::ExprWithAlias { expr, alias: quoted(&field.name) })
                .collect();
        }
        _ => {}
    }
}
