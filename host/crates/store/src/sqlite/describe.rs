//! What SQLite can say about a statement before it runs: its columns, and the tables it touches.

use std::collections::{BTreeMap, BTreeSet};

use proviso_policy::value::{Access, Column, Described, SqlProblem, suggest};

use super::guard;
use super::{Sqlite, convert, message};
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
    pub fn describe(
        &mut self,
        sql: &str,
        access: Access,
    ) -> std::result::Result<Described, SqlProblem> {
        let described = match access {
            Access::Read => self.describe_here(sql, access),
            Access::Write => self.with_triggers(|| self.describe_here(sql, access)),
        };
        described.map_err(|Problem(problem)| problem)
    }

    fn describe_here(&self, sql: &str, access: Access) -> Result<Described> {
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
            tables.insert(name.clone(), self.columns_of(name)?);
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
            has_decimals: false,
            tables,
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

    fn columns_of(&self, table: &str) -> rusqlite::Result<Vec<Column>> {
        let mut select = self.db.prepare_cached("SELECT name, type FROM pragma_table_info(?1)")?;
        select
            .query_map([table], |row| {
                Ok(column_of(row.get_ref(0)?.as_str()?, Some(row.get_ref(1)?.as_str()?)))
            })?
            .collect()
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
                .flat_map(|table| self.columns_of(table).unwrap_or_default())
                .map(|column| column.name);
            help = Some(suggest(column.trim_matches('"'), columns.collect::<BTreeSet<_>>()));
        }
        SqlProblem { message, offset, help }
    }
}

fn column_of(name: &str, declared: Option<&str>) -> Column {
    Column { name: name.to_owned(), stored: declared.and_then(convert::stored) }
}
