//! The parts of PostgreSQL's catalog that say what else a statement can set off.

use std::collections::{BTreeMap, HashMap};

use super::Postgres;
use crate::Result;
use crate::connection::{Read, Row};

pub(super) const INSERT: i64 = 4;
pub(super) const DELETE: i64 = 8;
pub(super) const UPDATE: i64 = 16;

#[derive(Default)]
pub(super) struct Catalog {
    /// Everything outside the system's schemas that has rows, by oid.
    pub relations: BTreeMap<i64, Relation>,
    /// The bodies of the user's functions, by name. One that is not in SQL or PL/pgSQL has none.
    pub functions: HashMap<String, Vec<Option<String>>>,
}

#[derive(Default)]
pub(super) struct Relation {
    /// With its schema if it is not on the search path.
    pub name: String,
    pub bare_name: String,
    pub is_foreign: bool,
    /// The query of a view.
    pub view: Option<String>,
    /// Its partitions, and the tables that inherit from it.
    pub children: Vec<i64>,
    pub triggers: Vec<Trigger>,
    pub cascades: Vec<Cascade>,
}

pub(super) struct Trigger {
    pub name: String,
    /// Some of [`INSERT`], [`DELETE`] and [`UPDATE`].
    pub events: i64,
    pub body: Option<String>,
}

/// A foreign key to this table that writes to its own.
pub(super) struct Cascade {
    pub table: i64,
    /// What a delete here does there, and what an update of `columns` does, or 0.
    pub on_delete: i64,
    pub on_update: i64,
    pub columns: Vec<String>,
}

const IS_USERS: &str = "NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_' OR nspname = 'information_schema')";

/// A function in C comes with the server or an extension, and is taken to touch no table.
const BODY: &str = "CASE WHEN lanname IN ('c', 'internal') THEN ''
                         WHEN lanname IN ('sql', 'plpgsql') THEN prosrc || coalesce(pg_get_function_sqlbody(p.oid), '') END";

impl Catalog {
    pub fn read(postgres: &mut Postgres) -> Result<Self> {
        let (mut catalog, mut rows) = (Self::default(), |sql: &str| postgres.own(sql, &[]));
        for row in rows(&format!(
            "SELECT oid::int8, lower(replace(oid::regclass::text, '\"', '')), lower(relname), relkind::text,
                    CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END
             FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relnamespace {IS_USERS}"
        ))? {
            let (name, bare_name, is_foreign, view) = (row.text(1).into(), row.text(2).into(), row.text(3) == "f", owned(&row, 4));
            catalog.relations.insert(row.int(0)?, Relation { name, bare_name, is_foreign, view, ..Relation::default() });
        }
        for row in rows(&format!(
            "SELECT lower(proname), {BODY} FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE pronamespace {IS_USERS}"
        ))? {
            catalog.functions.entry(row.text(0).into()).or_default().push(owned(&row, 1));
        }
        catalog.attach(
            rows("SELECT inhparent::int8, inhrelid::int8 FROM pg_inherits")?,
            |parent, row| row.int(1).map(|child| parent.children.push(child)),
        )?;
        let triggers = format!(
            "SELECT tgrelid::int8, tgname, tgtype, {BODY} FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
             JOIN pg_language l ON l.oid = prolang WHERE NOT tgisinternal ORDER BY tgname"
        );
        catalog.attach(rows(&triggers)?, |table, row| {
            row.int(2).map(|events| {
                table.triggers.push(Trigger {
                    name: row.text(1).into(),
                    events,
                    body: owned(row, 3),
                })
            })
        })?;
        let cascades = format!(
            "SELECT confrelid::int8, conrelid::int8,
                    CASE WHEN confdeltype = 'c' THEN {DELETE} WHEN confdeltype IN ('n', 'd') THEN {UPDATE} ELSE 0 END,
                    CASE WHEN confupdtype IN ('c', 'n', 'd') THEN {UPDATE} ELSE 0 END,
                    (SELECT string_agg(lower(attname), ',') FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey))
             FROM pg_constraint WHERE contype = 'f' ORDER BY conname"
        );
        catalog.attach(rows(&cascades)?, |table, row| {
            let columns = row.text(4).split(',').map(str::to_owned).collect();
            table.cascades.push(Cascade {
                table: row.int(1)?,
                on_delete: row.int(2)?,
                on_update: row.int(3)?,
                columns,
            });
            Ok(())
        })?;
        Ok(catalog)
    }

    /// Hands each row to the relation that its first column names.
    fn attach(
        &mut self,
        rows: Vec<Row>,
        add: impl Fn(&mut Relation, &Row) -> Result<()>,
    ) -> Result<()> {
        rows.iter().try_for_each(|row| {
            self.relations.get_mut(&row.int(0)?).map_or(Ok(()), |relation| add(relation, row))
        })
    }
}

fn owned(row: &Row, column: usize) -> Option<String> {
    row.optional(column).map(str::to_owned)
}
