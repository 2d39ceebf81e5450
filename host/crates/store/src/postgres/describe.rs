//! What PostgreSQL can say about a statement before it runs.
//!
//! Parsing a statement locks each relation that it reads or writes, through views and rules too,
//! and needs no privilege. So the locks say what it touches, even to a role that can only read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proviso_policy::value::{Access, Column, Described, Footprint, SqlProblem, Type, suggest};
use tokio_postgres::Error;
use tokio_postgres::error::{ErrorPosition, SqlState};

use super::catalog::{Catalog, UPDATE};
use super::footprint::{Tracer, events, words};
use super::wire::message;
use super::{Postgres, convert};
use crate::connection::Read;
use crate::{Result, wanted};

/// Each of these runs text as SQL, or leaves something behind that a rollback does not undo.
const FORBIDDEN: [&str; 9] = [
    "query_to_xml",
    "table_to_xml",
    "schema_to_xml",
    "database_to_xml",
    "ts_stat",
    "dblink",
    "set_config",
    "pg_advisory_lock",
    "pg_try_advisory_lock",
];

type Found<T> = Result<std::result::Result<T, SqlProblem>>;

impl Postgres {
    /// Runs `job` in a transaction of its own, which holds no locks from earlier ones.
    fn snapshot<T>(&mut self, job: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.start_afresh();
        job(self)
    }

    pub(super) fn try_describe(
        &mut self,
        sql: &str,
        params: &[Type],
        access: Access,
    ) -> Found<Described> {
        let catalog = match self.catalog.clone() {
            Some(catalog) => catalog,
            None => Arc::new(self.snapshot(Catalog::read)?),
        };
        self.catalog = Some(catalog.clone());
        let words = words(sql);
        let refuse = |why: String| Ok(Err(SqlProblem::new(why)));
        let verbs = ["select", "with", "values", "table", "insert", "update", "delete", "merge"];
        if !words
            .iter()
            .find(|word| word.starts_with(char::is_alphabetic))
            .is_some_and(|word| verbs.contains(&word.as_str()))
            && !sql.trim_start().starts_with("/*")
        {
            return refuse(wanted(access).to_owned());
        } else if let Some(call) = words
            .windows(2)
            .find(|call| call[1] == "(" && FORBIDDEN.iter().any(|name| call[0].starts_with(name)))
        {
            return refuse(format!("a manifest may not call `{}`", call[0]));
        }

        // The first time, the driver looks its types up in the catalog, and takes locks of its own.
        let prepared = match self.snapshot(|postgres| postgres.prepare(sql, params))? {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Err(problem(sql, &error, access, &catalog))),
        };
        let locks = self.snapshot(|postgres| {
            drop(postgres.prepare(sql, params)?);
            let locks =
                "SELECT relation::int8, mode, relation::regclass::text FROM pg_lock_status()
                         WHERE pid = pg_backend_pid() AND locktype = 'relation' ORDER BY 3";
            postgres.own(locks, &[])
        })?;

        let (mut tracer, mut tables, set) =
            (Tracer::new(&catalog), BTreeMap::new(), assigned(&words));
        let (named, mut writes_itself) = (tracer.named(&words), false);
        // Those that it names come first, so that the rest are found by the way that leads to them.
        let (direct, others): (Vec<_>, Vec<_>) =
            locks.iter().partition(|lock| lock.int(0).is_ok_and(|oid| named.contains(&oid)));
        for lock in direct.into_iter().chain(others) {
            let (oid, name) = (lock.int(0)?, lock.text(2));
            let Some(relation) = catalog.relations.get(&oid) else {
                if name.starts_with("pg_") || name.starts_with("information_schema.") {
                    return refuse(format!(
                        "`{name}` is PostgreSQL's own table, which a manifest may not touch"
                    ));
                }
                continue;
            };
            match lock.text(1) {
                "AccessShareLock" => tracer.read(oid, &[]),
                "RowShareLock" => return refuse("leave out `FOR UPDATE` and `FOR SHARE`: the gate locks the rows of facts itself".to_owned()),
                _ => {
                    tracer.write(oid, events(&words), Some(&set).filter(|set| !set.is_empty()), &[]);
                    writes_itself = true;
                }
            }
            tables.insert(
                relation.bare_name.clone(),
                self.snapshot(|postgres| postgres.columns_of(name))?,
            );
        }
        tracer.text(&words, &[], false);

        let mut footprint = tracer.footprint;
        let mut touched = footprint.reads.keys().chain(footprint.writes.keys());
        if let Some(own) = touched
            .find(|table| table.rsplit('.').next().is_some_and(|name| name.starts_with("proviso_")))
        {
            return refuse(format!(
                "`{own}` is Proviso's own table, which a manifest may not touch"
            ));
        }
        let is_right_kind = match access {
            Access::Read => {
                // What cannot be shown is left to the READ ONLY transaction, and to the seals.
                footprint.writes.remove(Footprint::ANY_TABLE);
                !writes_itself && footprint.writes.is_empty() && !prepared.columns().is_empty()
            }
            Access::Write => writes_itself,
        };
        if !is_right_kind {
            return refuse(wanted(access).to_owned());
        }
        name_columns(&mut footprint, &tables, &words, &set);
        Ok(Ok(Described {
            columns: columns(&prepared),
            parameters: prepared.params().len(),
            footprint,
            has_decimals: true,
            tables,
        }))
    }

    /// `table` is as the server quotes it.
    fn columns_of(&mut self, table: &str) -> Result<Vec<Column>> {
        Ok(self
            .prepare(&format!("SELECT * FROM {table}"), &[])?
            .map(|all| columns(&all))
            .unwrap_or_default())
    }
}

fn columns(prepared: &tokio_postgres::Statement) -> Vec<Column> {
    let column = |column: &tokio_postgres::Column| Column {
        name: column.name().to_owned(),
        stored: convert::stored(column.type_(), column.type_modifier()),
    };
    prepared.columns().iter().map(column).collect()
}

/// Every word between a SET and its WHERE that could be a column being set.
fn assigned(words: &[String]) -> BTreeSet<String> {
    let clause: Vec<_> = words.iter().skip_while(|word| *word != "set").collect();
    let is_target = |three: &&[&String]| {
        ["set", ",", "("].contains(&three[0].as_str())
            && ["=", ",", ")"].contains(&three[2].as_str())
    };
    clause.windows(3).filter(is_target).map(|three| three[1].clone()).collect()
}

/// The server does not say which columns are used, so these are the ones that the text names.
fn name_columns(
    footprint: &mut Footprint,
    tables: &BTreeMap<String, Vec<Column>>,
    words: &[String],
    set: &BTreeSet<String>,
) {
    let names = |table: &str| {
        tables.get(table).into_iter().flatten().map(|column| column.name.to_lowercase())
    };
    let has_star = words.windows(2).any(|pair| pair[1] == "*" && pair[0] != "(");
    for (table, touch) in &mut footprint.reads {
        touch.columns = names(table)
            .filter(|name| has_star || touch.via.is_some() || words.contains(name))
            .collect();
    }
    for (table, touch) in footprint
        .writes
        .iter_mut()
        .filter(|(_, touch)| touch.via.is_none() && events(words) == UPDATE)
    {
        touch.columns = names(table).filter(|name| set.contains(name)).collect();
    }
}

fn problem(sql: &str, error: &Error, access: Access, catalog: &Catalog) -> SqlProblem {
    let Some(db) = error.as_db_error() else { return SqlProblem::new(message(error)) };
    if db.message().contains("multiple commands") {
        return SqlProblem::new(wanted(access));
    }
    let offset = match db.position() {
        Some(ErrorPosition::Original(at)) => {
            sql.char_indices().nth((*at as usize).saturating_sub(1)).map(|(offset, _)| offset)
        }
        _ => None,
    };
    let tables = catalog
        .relations
        .values()
        .map(|relation| &relation.name)
        .filter(|name| !name.starts_with("proviso_"));
    let help = match *db.code() == SqlState::UNDEFINED_TABLE {
        true => db.message().split('"').nth(1).map(|table| suggest(table, tables)),
        false => db.hint().map(str::to_owned),
    };
    SqlProblem { message: db.message().to_owned(), offset, help }
}
