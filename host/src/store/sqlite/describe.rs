//! What SQLite can say about a statement before it runs: its columns, and the tables it touches.

use std::collections::{BTreeMap, BTreeSet};

use super::guard::{self, Seen};
use super::{Sqlite, convert, message};
use crate::value::{Access, Column, Described, Footprint, SqlProblem, suggest};

type Result<T> = std::result::Result<T, SqlProblem>;

impl From<rusqlite::Error> for SqlProblem {
    fn from(error: rusqlite::Error) -> Self {
        Self::new(message(&error))
    }
}

impl Sqlite {
    pub fn describe(&mut self, sql: &str, access: Access) -> Result<Described> {
        let confined = self.guard.confine(access, None);
        let prepared = match self.db.prepare(sql) {
            Ok(prepared) => prepared,
            Err(error) => {
                let denial = self.guard.take_denial();
                drop(confined);
                return Err(self.explain_refusal(sql, &error, denial, access));
            }
        };
        let mut seen = confined.seen();
        let is_right_kind = match access {
            Access::Read => {
                prepared.readonly()
                    && prepared.column_count() > 0
                    && !sql.trim_start().to_lowercase().starts_with("pragma")
            }
            Access::Write => !seen.written.is_empty(),
        };
        if !is_right_kind || prepared.is_explain() != 0 {
            return Err(SqlProblem::new(guard::wanted(access)));
        }
        self.add_opened_tables(sql, &mut seen)?;

        let relations = self.relations()?;
        let mut tables = BTreeMap::new();
        for name in seen.read.union(&seen.written).filter(|name| relations.contains_key(*name)) {
            tables.insert(name.clone(), self.columns_of(name)?);
        }
        let only_tables = |names: BTreeSet<String>| {
            names
                .into_iter()
                .filter(|name| relations.get(name).is_some_and(|kind| kind == "table"))
                .collect()
        };
        Ok(Described {
            columns: prepared
                .columns()
                .map(|column| column_of(column.name(), column.decl_type()))
                .collect(),
            parameters: prepared.parameter_count(),
            footprint: Footprint {
                reads: only_tables(seen.read),
                writes: only_tables(seen.written),
            },
            tables,
        })
    }

    /// The authorizer is not asked about a table that is only joined by USING or NATURAL. The
    /// compiled program, triggers and cascades included, has to open every table that it uses.
    fn add_opened_tables(&self, sql: &str, seen: &mut Seen) -> Result<()> {
        let mut owner =
            self.db.prepare_cached("SELECT tbl_name FROM sqlite_schema WHERE rootpage = ?1")?;
        let mut program = self.db.prepare(&format!("EXPLAIN {sql}"))?;
        let mut instructions = program.raw_query();
        while let Some(instruction) = instructions.next()? {
            let (tables, page, database) = match &*instruction.get::<_, String>("opcode")? {
                "OpenRead" | "ReopenIdx" => (&mut seen.read, "p2", "p3"),
                "OpenWrite" => (&mut seen.written, "p2", "p3"),
                "Clear" => (&mut seen.written, "p1", "p2"),
                _ => continue,
            };
            let table =
                match (instruction.get::<_, i64>(database)?, instruction.get::<_, i64>(page)?) {
                    (0, page @ 2..) => owner.query_row([page], |row| row.get(0))?,
                    _ => "sqlite_schema".to_owned(),
                };
            // SQLite keeps AUTOINCREMENT's counters there.
            if table != "sqlite_sequence" {
                guard::touch(tables, &table).map_err(SqlProblem::new)?;
            }
        }
        Ok(())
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
            rusqlite::Error::MultipleStatement => (guard::wanted(access).to_owned(), None),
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
                guard::touch(&mut BTreeSet::new(), table)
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
