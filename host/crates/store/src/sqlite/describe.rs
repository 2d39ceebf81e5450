//! What SQLite can say about a statement before it runs: its columns, and the tables it touches.

use std::collections::{BTreeMap, BTreeSet};

use proviso_policy::sql::Dialect;
use proviso_policy::value::{
    Access, Basis, Column, Declared, Described, Draft, Purpose, SqlProblem, Stored, Type, suggest,
};

use super::exact::{self, Stop};
use super::schema::{self, Forms};
use super::{Sqlite, convert, guard, message};
use crate::wanted;

pub(super) type Result<T> = std::result::Result<T, Problem>;

/// A [`SqlProblem`] that SQLite's errors turn into.
pub(super) struct Problem(SqlProblem);

impl From<SqlProblem> for Problem {
    fn from(problem: SqlProblem) -> Self {
        Self(problem)
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self(SqlProblem::new(message(&error)))
    }
}

impl Sqlite {
    pub fn describe(&mut self, draft: &Draft) -> std::result::Result<Described, SqlProblem> {
        let mut forms = std::mem::take(&mut self.forms);
        let stamp = self.stamp.read(&self.db);
        let mut describe = || {
            let mut described = self.describe_as_written(draft)?;
            self.make_exact(draft, &mut forms, &mut described)?;
            Ok(described)
        };
        let described = stamp.map_err(Problem::from).and_then(|stamp| {
            let described = match draft.access() {
                Access::Read => describe(),
                Access::Write => self.with_triggers(describe),
            };
            let basis = Basis { stamps: [(0, stamp)].into(), ..Basis::default() };
            Ok(Described { basis, ..described? })
        });
        self.forms = forms;
        described.map_err(|Problem(problem)| problem)
    }

    fn make_exact(
        &self,
        draft: &Draft,
        forms: &mut Forms,
        described: &mut Described,
    ) -> Result<()> {
        if let Purpose::Declaration(key @ (table, column)) = &draft.purpose {
            if schema::view(&self.db, table)?.is_some() {
                let why = format!("`{table}` is a view");
                return Err(SqlProblem::new(why)
                    .help("declare the column of the table behind it")
                    .into());
            }
            return draft
                .declared
                .get(key)
                .map_or(Ok(()), |stored| schema::verify(&self.db, table, column, *stored));
        }
        let rewritten =
            exact::rewrite(&self.db, forms, draft, &mut described.columns).and_then(|text| {
                let prepared = text.as_deref().map(|text| self.db.prepare(text)).transpose();
                prepared.map_err(|error| Stop::Unreadable(message(&error))).map(|_| text)
            });
        described.rewritten = match rewritten {
            Ok(text) => text,
            Err(Stop::Refused(problem)) => return Err(problem),
            Err(Stop::Unreadable(_)) if !has_times_or_decimals(draft, described) => None,
            Err(Stop::Unreadable(why)) => {
                let why = format!(
                    "Proviso cannot make this statement exact for its times and decimals: {why}"
                );
                return Err(SqlProblem::new(why)
                    .help("write it more plainly, with brackets around each comparison")
                    .into());
            }
        };
        // SQLite counts no row of a view as changed, but it does return them.
        if draft.access() == Access::Write
            && described.columns.is_empty()
            && self.writes_view(&draft.text)?
        {
            let text = described.rewritten.as_deref().unwrap_or(&draft.text);
            let text = Dialect::Sqlite.trimmed(text).map_err(SqlProblem::new)?;
            described.rewritten = Some(format!("{text} RETURNING 1"));
        }
        Ok(())
    }

    fn writes_view(&self, sql: &str) -> Result<bool> {
        let confined = self.guard.confine(Access::Write, None);
        self.db.prepare(sql)?;
        let (written, relations) = (confined.seen().writes, self.relations()?);
        let is_view = |name| relations.get(name).is_some_and(|kind| kind == "view");
        Ok(written.iter().any(|(name, touch)| touch.via.is_none() && is_view(name)))
    }

    fn describe_as_written(&self, draft: &Draft) -> Result<Described> {
        let (sql, access) = (&*draft.text, draft.access());
        let confined = self.guard.confine(access, None);
        let prepared = match self.db.prepare(sql) {
            Ok(prepared) => prepared,
            Err(error) => {
                let denial = self.guard.take_denial();
                drop(confined);
                return Err(self.explain_refusal(sql, &error, denial, access).into());
            }
        };
        let mut seen = confined.seen();
        let is_right_kind = match access {
            Access::Read => {
                prepared.readonly()
                    && prepared.column_count() > 0
                    && !sql.trim_start().to_lowercase().starts_with("pragma")
            }
            Access::Write => !seen.writes.is_empty(),
        };
        if !is_right_kind || prepared.is_explain() != 0 {
            return Err(SqlProblem::new(wanted(access)).into());
        }
        let relations = self.relations()?;
        self.complete(sql, &mut seen, &relations)?;
        let mut tables = BTreeMap::new();
        for name in
            seen.reads.keys().chain(seen.writes.keys()).filter(|name| relations.contains_key(*name))
        {
            tables.insert(name.clone(), self.columns_of(name, &draft.declared)?);
        }
        for touched in [&mut seen.reads, &mut seen.writes] {
            touched.retain(|name, _| relations.get(name).is_some_and(|kind| kind == "table"));
        }
        Ok(Described {
            columns: prepared
                .columns()
                .map(|column| column_of(column.name(), column.decl_type()))
                .collect(),
            parameters: prepared.parameter_count(),
            footprint: seen,
            tables,
            ..Described::default()
        })
    }

    /// Whether each relation is a `table` or a `view`, by lower-case name.
    fn relations(&self) -> rusqlite::Result<BTreeMap<String, String>> {
        let mut select = self.db.prepare_cached(
            "SELECT name, type FROM sqlite_schema WHERE type IN ('table', 'view')
             AND name NOT GLOB 'proviso_*' AND name NOT GLOB 'sqlite_*'",
        )?;
        select
            .query_map([], |row| Ok((row.get::<_, String>(0)?.to_lowercase(), row.get(1)?)))?
            .collect()
    }

    fn columns_of(&self, table: &str, declared: &Declared) -> rusqlite::Result<Vec<Column>> {
        let columns = schema::columns(&self.db, table, declared)?.into_iter();
        // In the order of an INSERT that names none.
        let (computed, given): (Vec<_>, Vec<_>) =
            columns.partition(|column| column.is_generated || column.is_hidden);
        Ok(given
            .into_iter()
            .chain(computed)
            .map(|column| Column { name: column.name, stored: column.stored })
            .collect())
    }

    fn explain_refusal(
        &self,
        sql: &str,
        error: &rusqlite::Error,
        denial: Option<String>,
        access: Access,
    ) -> SqlProblem {
        let (message, mut offset) = match error {
            rusqlite::Error::MultipleStatement => (wanted(access).to_owned(), None),
            rusqlite::Error::SqlInputError { msg, offset, .. } => {
                (msg.clone(), usize::try_from(*offset).ok())
            }
            other => (message(other), None),
        };
        if let Some(denial) = denial {
            return SqlProblem { offset, ..SqlProblem::new(denial) };
        }
        let relations = self.relations().unwrap_or_default();
        let after = |marker: &str| {
            message
                .split_once(marker)
                .and_then(|(_, name)| name.split(" - ").next()?.rsplit('.').next())
        };
        let mut help = None;
        if let Some(table) = after("no such table: ") {
            offset = offset.or_else(|| sql.find(table));
            help = Some(
                guard::touch(&mut BTreeMap::new(), table, "", None)
                    .err()
                    .unwrap_or_else(|| suggest(table, relations.keys())),
            );
        } else if let Some(column) = after("no such column: ").or(after("has no column named ")) {
            offset = offset.or_else(|| sql.find(column));
            let named = relations.keys().filter(|table| sql.to_lowercase().contains(*table));
            let columns = named
                .flat_map(|table| self.columns_of(table, &Declared::new()).unwrap_or_default())
                .map(|column| column.name);
            help = Some(suggest(column.trim_matches('"'), columns.collect::<BTreeSet<_>>()));
        }
        SqlProblem { message, offset, help }
    }
}

fn column_of(name: &str, declared: Option<&str>) -> Column {
    Column { name: name.to_owned(), stored: declared.and_then(convert::stored) }
}

/// By SQLite's own account of the columns that it uses, and by the types of its values.
fn has_times_or_decimals(draft: &Draft, described: &Described) -> bool {
    let Described { footprint, tables, .. } = described;
    let used = tables.iter().flat_map(|(table, columns)| {
        let is_read = |column: &Column| {
            footprint
                .reads
                .get(table)
                .is_some_and(|read| read.columns.contains(&column.name.to_lowercase()))
        };
        columns.iter().filter(move |column| is_read(column) || footprint.writes.contains_key(table))
    });
    let stored = used.filter_map(|column| column.stored).chain(draft.types.values().copied());
    let types = stored.filter(|stored| *stored != Stored::Float).map(Stored::ty);
    let mut types = types.chain(draft.params.iter().cloned());
    types
        .any(|ty| [Type::Decimal, Type::Date, Type::Timestamp].iter().any(|part| ty.contains(part)))
}
