//! What the schema and the rows say about columns.

use std::collections::HashMap;

use proviso_policy::sql::quoted;
use proviso_policy::value::{Declared, SqlProblem, Stored, TimeForm, sha256};
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, OptionalExtension};

use super::convert::{self, Affinity};
use super::describe::Result;
use super::times;

/// How many rows at each end of a table show the form of its times.
const SAMPLE: usize = 200;

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// By the manifest if it says, and else by the schema.
    pub stored: Option<Stored>,
    pub affinity: Affinity,
    /// `*` leaves it out.
    pub is_hidden: bool,
    pub is_generated: bool,
}

pub(super) fn columns(
    db: &Connection,
    table: &str,
    declared: &Declared,
) -> rusqlite::Result<Vec<Column>> {
    let mut select = db.prepare_cached("SELECT name, type, hidden FROM pragma_table_xinfo(?1)")?;
    let column = |row: &rusqlite::Row<'_>| {
        let (name, ty, hidden): (String, String, i64) = row.try_into()?;
        let by_manifest = declared.get(&(table.to_lowercase(), name.to_lowercase())).copied();
        Ok(Column {
            stored: by_manifest.or_else(|| convert::stored(&ty)),
            affinity: Affinity::of(&ty),
            is_hidden: hidden == 1,
            is_generated: hidden > 1,
            name,
        })
    };
    select.query_map([table], column)?.collect()
}

/// The statement that made it.
pub(super) fn view(db: &Connection, name: &str) -> rusqlite::Result<Option<String>> {
    let find = "SELECT sql FROM sqlite_schema WHERE type = 'view' AND name = ?1 COLLATE NOCASE";
    db.prepare_cached(find)?.query_row([name], |row| row.get(0)).optional()
}

/// A number that changes whenever the user's part of the schema does.
#[derive(Default)]
pub(super) struct Stamp {
    /// With SQLite's count of all changes, as it was then.
    known: Option<(i64, i64)>,
}

impl Stamp {
    pub fn read(&mut self, db: &Connection) -> rusqlite::Result<i64> {
        let version =
            db.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0))?;
        if let Some((_, stamp)) = self.known.filter(|(then, _)| *then == version) {
            return Ok(stamp);
        }
        let all = "SELECT coalesce(group_concat(sql, ';' ORDER BY name), '') FROM sqlite_schema
                   WHERE name NOT GLOB 'proviso_*' AND name NOT GLOB 'sqlite_*'";
        let hash = sha256(db.query_row(all, [], |row| row.get::<_, String>(0))?);
        let stamp = i64::from_str_radix(&hash[..15], 16).unwrap_or_default();
        self.known = Some((version, stamp));
        Ok(stamp)
    }
}

/// Refuses a declaration that any row of the column belies.
pub(super) fn verify(db: &Connection, table: &str, column: &str, stored: Stored) -> Result<()> {
    let mut select = db.prepare(&format!(
        "SELECT {0} FROM {1} WHERE {0} IS NOT NULL",
        quoted(column),
        quoted(table)
    ))?;
    let (mut rows, mut seeming) = (select.raw_query(), Vec::new());
    let belied = |why: String| Err(SqlProblem::new(format!("`{table}.{column}` {why}")).into());
    while let Some(row) = rows.next()? {
        let cell = row.get_ref(0)?;
        match stored {
            Stored::Time(form) if !times::has_form(cell, form) => {
                return belied(format!(
                    "has a row that is not in the form `{}`{}",
                    form.name(),
                    resembling(cell)
                ));
            }
            Stored::Time(form) if form.is_number() && cell != ValueRef::Integer(0) => {
                seeming.extend(times::unit(cell).filter(|unit| !seeming.contains(unit)));
            }
            _ => {
                if let Err(why) = convert::from_sql(cell, stored) {
                    return belied(why);
                }
            }
        }
    }
    match (stored, &seeming[..]) {
        // Seconds can be read as milliseconds, all in January 1970.
        (Stored::Time(form), [only]) if *only != form && form != TimeForm::Julian => {
            belied(format!(
                "is declared as `{}`, but all its rows look like `{}`",
                form.name(),
                only.name()
            ))
        }
        _ => Ok(()),
    }
}

fn resembling(cell: ValueRef<'_>) -> String {
    let form = TimeForm::NAMED.into_iter().find(|(_, form)| times::is_written_as(cell, *form));
    form.map(|(name, _)| format!(", but in `{name}`")).unwrap_or_default()
}

/// The forms of the columns whose form is not declared, as their rows show them.
#[derive(Default)]
pub(super) struct Forms(HashMap<(String, String), Vec<Cell>>);

impl Forms {
    /// None if its rows have no one form. A column with no times yet is taken to be like the others.
    pub fn of(&mut self, db: &Connection, table: &str, column: &str) -> Result<Option<TimeForm>> {
        let mut cells = self.sample(db, table, column).to_vec();
        let units = Vec::from_iter(cells.iter().filter_map(|cell| times::unit(cell.into())));
        if units.contains(&TimeForm::Julian) {
            // Noon is a whole number.
            return Ok(Some(TimeForm::Julian));
        } else if units.iter().any(|unit| *unit != units[0]) {
            let why =
                format!("the times in `{table}.{column}` could be in seconds or in milliseconds");
            let help = format!(
                "under [database.columns], write `{table}.{column}.form = \"unix_ms\"` or `\"unix\"`"
            );
            return Err(SqlProblem::new(why).help(help).into());
        }
        let is_declared_time = |it: &Column| {
            it.name.eq_ignore_ascii_case(column) && it.stored == Some(Stored::Timestamp)
        };
        if cells.is_empty() && columns(db, table, &Declared::new())?.iter().any(is_declared_time) {
            cells = self.all(db)?;
        }
        let is_form = |form: &TimeForm| {
            !cells.is_empty() && cells.iter().all(|cell| times::is_written_as(cell.into(), *form))
        };
        Ok(TimeForm::NAMED.into_iter().map(|(_, form)| form).find(is_form))
    }

    fn all(&mut self, db: &Connection) -> rusqlite::Result<Vec<Cell>> {
        let tables = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB '_*migrations'";
        let tables: Vec<String> = db
            .prepare(tables)?
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        let mut cells = Vec::new();
        for table in tables {
            for column in columns(db, &table, &Declared::new())? {
                if column.stored == Some(Stored::Timestamp) {
                    cells.extend_from_slice(self.sample(db, &table, &column.name));
                }
            }
        }
        Ok(cells)
    }

    fn sample(&mut self, db: &Connection, table: &str, column: &str) -> &[Cell] {
        self.0.entry((table.to_lowercase(), column.to_lowercase())).or_insert_with(|| {
            let rows = |order: &str| {
                let sql = format!(
                    "SELECT {} FROM {} {order} LIMIT {SAMPLE}",
                    quoted(column),
                    quoted(table)
                );
                db.prepare(&sql)?
                    .query_map([], |row| row.get(0))?
                    .collect::<rusqlite::Result<Vec<Cell>>>()
            };
            // Not every table has a rowid, and a function has no rows of its own.
            let both = ["", "ORDER BY rowid DESC"]
                .into_iter()
                .flat_map(|order| rows(order).unwrap_or_default());
            both.filter(|cell| !matches!(cell, Cell::Null | Cell::Integer(0))).collect()
        })
    }
}
