//! Following an INSERT, an UPDATE or a DELETE, and writing each value in its column's form.

use proviso_policy::sql::{bare, parameter};
use proviso_policy::value::{Column, Stored, TimeForm};
use sqlparser::ast::{
    Assignment, AssignmentTarget, Delete, Expr, FromTable, Insert, OnConflictAction, OnInsert,
    SelectItem, SetExpr, Statement, TableFactor, TableObject, Update, UpdateTableFromKind,
};

use super::super::convert::Affinity;
use super::super::schema;
use super::kind::{Kind, Known, Time, int, is_text_but_no_time, string};
use super::query::{expressions, rows};
use super::scope::{Field, Scope, Source};
use super::sources::known_as;
use super::{Result, Rewriter, unreadable};

pub(super) fn after_with(body: &mut SetExpr) -> Option<&mut Statement> {
    match body {
        SetExpr::Insert(it) | SetExpr::Update(it) | SetExpr::Delete(it) => Some(it),
        _ => None,
    }
}

impl Rewriter<'_> {
    pub fn write(&mut self, statement: &mut Statement, returned: &mut [Column]) -> Result<()> {
        let (table, returning) = match statement {
            Statement::Insert(insert) => (self.insert(insert)?, &mut insert.returning),
            Statement::Update(update) => (self.update(update)?, &mut update.returning),
            Statement::Delete(delete) => (self.delete(delete)?, &mut delete.returning),
            other => return unreadable(other),
        };
        returning.as_mut().map_or(Ok(()), |items| self.returning(&table, items, returned))
    }

    /// Here the table goes by its own name, whatever its alias.
    fn returning(
        &mut self,
        table: &str,
        items: &mut Vec<SelectItem>,
        returned: &mut [Column],
    ) -> Result<()> {
        let mut scope = self.scope_of(table, table.to_owned())?;
        let fields = self.projection(items, &mut scope)?;
        self.hand_back(vec![expressions(items)], &fields, returned)
    }

    fn scope_of(&mut self, table: &str, name: String) -> Result<Scope<'static>> {
        Ok(Scope {
            sources: vec![Source { name, fields: self.fields(table)? }],
            ..Scope::default()
        })
    }

    fn target(&mut self, factor: &TableFactor) -> Result<(String, Scope<'static>)> {
        let TableFactor::Table { name, alias, .. } = factor else { return unreadable(factor) };
        Ok((bare(name), self.scope_of(&bare(name), known_as(name, alias))?))
    }

    fn insert(&mut self, insert: &mut Insert) -> Result<String> {
        let TableObject::TableName(table) = &insert.table else { return unreadable(&insert.table) };
        let (table, alias) =
            (bare(table), insert.table_alias.as_ref().map(|it| it.alias.value.clone()));
        let mut scope = self.scope_of(&table, alias.unwrap_or_else(|| table.clone()))?;
        let mut names = Vec::from_iter(insert.columns.iter().map(bare));
        if names.is_empty() {
            let all = schema::columns(self.db, &table, &self.draft.declared)?.into_iter();
            names.extend(
                all.filter(|column| !column.is_hidden && !column.is_generated)
                    .map(|column| column.name),
            );
        }
        if let Some(source) = &mut insert.source {
            // Each row of a VALUES goes to the table as it is, and need not be like the others.
            let arms = match (&source.with, &mut *source.body) {
                (None, values @ SetExpr::Values(_)) => self.arms(values, &Scope::default())?,
                _ => vec![self.query(source, &Scope::default())?],
            };
            for (row, fields) in rows(&mut source.body).into_iter().zip(arms.iter().cycle()) {
                for ((value, field), name) in row.into_iter().zip(fields).zip(&names) {
                    self.store(value, field.known.clone(), &scope.sources[0], name)?;
                }
            }
        }
        if let Some(OnInsert::OnConflict(conflict)) = &mut insert.on
            && let OnConflictAction::DoUpdate(update) = &mut conflict.action
        {
            scope
                .sources
                .push(Source { name: "excluded".to_owned(), fields: self.fields(&table)? });
            self.assign(&mut update.assignments, &scope)?;
            update.selection.iter_mut().try_for_each(|test| self.test(test, &scope))?;
        }
        Ok(table)
    }

    fn update(&mut self, update: &mut Update) -> Result<String> {
        let (table, mut scope) = self.target(&update.table.relation)?;
        if let Some(UpdateTableFromKind::AfterSet(from) | UpdateTableFromKind::BeforeSet(from)) =
            &mut update.from
        {
            self.from(from, &mut scope)?;
        }
        self.assign(&mut update.assignments, &scope)?;
        update.selection.iter_mut().try_for_each(|test| self.test(test, &scope))?;
        Ok(table)
    }

    fn delete(&mut self, delete: &mut Delete) -> Result<String> {
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        let [only] = &from[..] else { return unreadable(&*delete) };
        let (table, scope) = self.target(&only.relation)?;
        delete.selection.iter_mut().try_for_each(|test| self.test(test, &scope))?;
        Ok(table)
    }

    /// The first source of `scope` is the table.
    fn assign(&mut self, assignments: &mut [Assignment], scope: &Scope<'_>) -> Result<()> {
        for Assignment { target, value } in assignments {
            let names = match target {
                AssignmentTarget::ColumnName(name) => std::slice::from_ref(name),
                AssignmentTarget::Tuple(names) => names,
            };
            for (parts, name) in self.row(value, scope)?.into_iter().zip(names) {
                for (value, known) in parts {
                    self.store(value, known, &scope.sources[0], &bare(name))?;
                }
            }
        }
        Ok(())
    }

    fn store(
        &mut self,
        value: &mut Expr,
        known: Known,
        table: &Source,
        column: &str,
    ) -> Result<()> {
        let Some(Field { name, known: column, .. }) =
            table.fields.iter().find(|field| field.is(column))
        else {
            return Ok(());
        };
        let is_text = column.affinity == Some(Affinity::Text);
        let is_bound = parameter(value).is_some();
        match (&column.kind, &known.kind) {
            (_, Kind::Null) => {}
            (Kind::Time(time), _) => self.store_time(value, known, *time, name),
            (Kind::Decimal { scale, .. }, _) => {
                self.as_decimal(value, known)?;
                self.wrap(
                    value,
                    if is_text { "proviso_decimal_as_text" } else { "proviso_decimal_to_fit" },
                    name,
                    scale.map(int),
                );
            }
            // It keeps its own digits.
            (Kind::Other, Kind::Decimal { .. })
                if is_text && (is_bound || known.affinity == column.affinity) => {}
            (Kind::Int | Kind::MinorUnits, Kind::Decimal { .. } | Kind::Float) => {
                self.settle(value, known);
                self.wrap(value, "proviso_decimal_to_fit", name, [int(0)]);
            }
            (_, Kind::Decimal { .. }) => {
                self.settle(value, known);
                self.wrap(
                    value,
                    if is_text { "proviso_decimal_as_text" } else { "proviso_decimal_to_fit" },
                    name,
                    [],
                );
            }
            // Integers that are given a time hold times, and so does text that has some already.
            (_, Kind::Time(_)) => {
                self.restore(value, known);
                self.take_as(column, Stored::Timestamp);
            }
            (Kind::Other, Kind::Other)
                if column.affinity == Some(Affinity::Number) && self.holds_strings(column)? =>
            {
                self.wrap(value, "proviso_string", name, []);
            }
            _ => drop(self.settle(value, known)),
        }
        Ok(())
    }

    fn holds_strings(&self, column: &Known) -> Result<bool> {
        let Some((table, name)) = column.origins.first() else { return Ok(false) };
        let columns = schema::columns(self.db, table, &self.draft.declared)?;
        Ok(columns.iter().any(|column| {
            column.name.eq_ignore_ascii_case(name) && column.stored == Some(Stored::String)
        }))
    }

    /// Unless the form is declared, what is not known to be a time is written as its author made it.
    fn store_time(&mut self, value: &mut Expr, known: Known, column: Time, name: &str) {
        let Kind::Time(time) = known.kind else {
            if column.is_declared && !is_text_but_no_time(value) {
                let kind = Kind::Time(Time { is_settled: false, ..column });
                self.store_time(
                    value,
                    Known { kind, ..known },
                    Time { is_declared: false, ..column },
                    name,
                );
            }
            return;
        };
        let form = match column.form {
            // Rows that happen to be dates do not make it a column of them.
            Some(TimeForm::Date) if !column.is_declared && time.form != column.form => {
                TimeForm::Sqlite
            }
            Some(form) => form,
            None if time.is_settled => time.form.unwrap_or(TimeForm::Sqlite),
            None => return,
        };
        if !(time.is_settled && form == TimeForm::Sqlite) {
            self.settle(value, known);
            self.wrap(value, "proviso_time_in_form", name, [string(form.name())]);
        }
    }
}
