//! What PostgreSQL can say about a statement before it runs.
//!
//! Parsing a statement locks each relation that it reads or writes, through views and rules too,
//! and needs no privilege. So the locks say what it touches, even to a role that can only read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proviso_policy::sql::{Dialect, bare};
use proviso_policy::value::{
    Access, Column, Described, Draft, Footprint, Purpose, SqlProblem, suggest,
};
use sqlparser::ast::{AssignmentTarget, OnConflictAction, OnInsert, Statement};
use tokio_postgres::Error;
use tokio_postgres::error::{ErrorPosition, SqlState};

use super::catalog::{Catalog, RUN_TEXT, Relation, UPDATE};
use super::footprint::{Set, Tracer, Way};
use super::wire::message;
use super::words::Words;
use super::{Postgres, convert};
use crate::connection::{Read, Row};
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

const VERBS: [&str; 9] =
    ["select", "with", "values", "table", "insert", "update", "delete", "merge", "call"];

const LOCKS: &str = "SELECT relation::int8, mode, relation::regclass::text FROM pg_lock_status()
    WHERE pid = pg_backend_pid() AND locktype = 'relation' ORDER BY 3";

type Found<T> = Result<std::result::Result<T, SqlProblem>>;

impl Postgres {
    /// Runs `job` in a transaction of its own, which holds no locks from earlier ones.
    fn snapshot<T>(&mut self, job: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.start_afresh();
        job(self)
    }

    pub(super) fn try_describe(&mut self, draft: &Draft) -> Found<Described> {
        let (sql, params, access) = (&draft.text, &draft.params, draft.access());
        let refuse = |why: String| Ok(Err(SqlProblem::new(why)));
        if let Purpose::Declaration(_) = draft.purpose {
            return refuse("`database.columns` is for SQLite: on PostgreSQL, a column's type says how it is stored".to_owned());
        }
        let catalog = match self.catalog.clone() {
            Some(catalog) => catalog,
            None => Arc::new(self.snapshot(Catalog::read)?),
        };
        self.catalog = Some(catalog.clone());
        let words = Words::of(sql);
        if words.as_ref().is_some_and(|words| {
            !words.iter().find(|word| *word != "(").is_some_and(|word| VERBS.contains(&word))
        }) {
            return refuse(wanted(access).to_owned());
        } else if let Some(call) = words.as_ref().and_then(|words| words.call_of(&FORBIDDEN)) {
            return refuse(format!("a manifest may not call `{call}`"));
        }
        // The first time, the driver looks its types up in the catalog, and takes locks of its own.
        let shape = self.snapshot(|postgres| postgres.prepare(sql, params))?;
        let (columns, parameters) =
            match shape.map(|prepared| (columns(&prepared), prepared.params().len())) {
                Ok(shape) => shape,
                Err(error) => return Ok(Err(problem(sql, &error, access, &catalog))),
            };
        let Some(words) = words else { return refuse("cannot read the statement".to_owned()) };
        let locks = self.snapshot(|postgres| {
            drop(postgres.prepare(sql, params)?);
            postgres.own(LOCKS, &[])
        })?;
        let set = assigned(sql).filter(|_| !words.has("default"));
        let Tracer { mut footprint, basis, .. } =
            match trace(&catalog, &locks, &words, &set, access)? {
                Ok(tracer) => tracer,
                Err(problem) => return Ok(Err(problem)),
            };
        if access == Access::Read && (columns.is_empty() || words.beside(0, 0) == "call") {
            return refuse(wanted(access).to_owned());
        }
        let mut tables = BTreeMap::new();
        let is_whole = |table: &Relation| {
            footprint.writes.get(&table.name).is_some_and(|touch| !touch.is_partition)
        };
        for (oid, relation) in
            basis.stamps.keys().filter_map(|oid| catalog.relations.get_key_value(oid))
        {
            if is_whole(relation)
                || locks.iter().any(|lock| lock.int(0).is_ok_and(|locked| locked == *oid))
            {
                let columns = self.snapshot(|postgres| postgres.columns_of(&relation.quoted))?;
                tables.insert(relation.bare_name.clone(), columns);
            }
        }
        name_columns(&mut footprint, &tables, &words, &set);
        let is_fact = draft.purpose == Purpose::Fact && parameters == params.len();
        let (locking, locked) =
            if is_fact { self.locking(sql, params, &catalog)?.unzip() } else { (None, None) };
        let doubt = self.doubt(&catalog, basis.stamps.keys(), basis.runs_code);
        let locked = is_fact.then(|| locked.unwrap_or_default());
        let dialect = Dialect::Postgres;
        Ok(Ok(Described {
            rewritten: None,
            columns,
            parameters,
            footprint,
            dialect,
            tables,
            basis,
            locked,
            locking,
            doubt,
        }))
    }

    fn doubt<'a>(
        &self,
        catalog: &Catalog,
        touched: impl Iterator<Item = &'a i64>,
        runs_code: bool,
    ) -> Option<SqlProblem> {
        if runs_code && !catalog.counts_rows {
            let why = "`track_counts` is off, so the server cannot say all that this statement's functions and triggers touch";
            return Some(SqlProblem::new(why).help("turn it on, as it is by default"));
        }
        let zone = &catalog.zone;
        let is_utc =
            ["UTC", "GMT", "UCT"].contains(&zone.to_uppercase().trim_start_matches("ETC/"));
        let mut tables = touched.filter_map(|oid| catalog.relations.get(oid));
        let table = tables
            .find(|table| table.has_zoneless_times)
            .filter(|_| !is_utc && self.location.zone.is_none())?;
        let why = format!(
            "`{}` has a `timestamp` column with no zone, which is taken to be in UTC, but the server's zone is {zone}",
            table.name
        );
        Some(SqlProblem::new(why).help(format!(
            "say which the application writes: `database.time_zone = \"{zone}\"`, or `\"UTC\"`"
        )))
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

/// All that follows from the relations that parsing has locked.
fn trace<'c>(
    catalog: &'c Catalog,
    locks: &[Row],
    words: &Words,
    set: &Set,
    access: Access,
) -> Found<Tracer<'c>> {
    let refuse = |why: String| Ok(Err(SqlProblem::new(why)));
    let (mut tracer, start, mut writes_itself) = (Tracer::new(catalog), &Way::default(), false);
    let named = BTreeSet::from_iter(words.iter().flat_map(|word| catalog.relations_named(word)));
    // Those that it names come first, so that the rest are found by the way that leads to them.
    let (direct, others): (Vec<_>, Vec<_>) =
        locks.iter().partition(|lock| lock.int(0).is_ok_and(|oid| named.contains(&oid)));
    for lock in direct.into_iter().chain(others) {
        let (oid, name) = (lock.int(0)?, lock.text(2));
        if !catalog.relations.contains_key(&oid) {
            if name.starts_with("pg_") || name.starts_with("information_schema.") {
                return refuse(format!(
                    "`{name}` is PostgreSQL's own table, which a manifest may not touch"
                ));
            }
            continue;
        }
        match lock.text(1) {
            "AccessShareLock" => tracer.read(oid, start),
            "RowShareLock" => return refuse(
                "leave out `FOR UPDATE` and `FOR SHARE`: the gate locks the rows of facts itself"
                    .to_owned(),
            ),
            _ => {
                tracer.write(oid, words.events(), set, start);
                writes_itself = true;
            }
        }
    }
    tracer.calls(words, start);
    if words.call_of(&RUN_TEXT).is_some() {
        tracer.lose_sight(start);
    }

    let Tracer { footprint, basis, .. } = &mut tracer;
    let mut touched = footprint.reads.keys().chain(footprint.writes.keys());
    if let Some(own) = touched
        .find(|table| table.rsplit('.').next().is_some_and(|name| name.starts_with("proviso_")))
    {
        return refuse(format!("`{own}` is Proviso's own table, which a manifest may not touch"));
    }
    let is_right_kind = match access {
        Access::Read => {
            // What cannot be shown is left to the audit, which lets it write nothing.
            footprint.writes.remove(Footprint::ANY_TABLE);
            basis.writes = Some(BTreeSet::new());
            !writes_itself && footprint.writes.is_empty()
        }
        Access::Write => {
            // It reads what it writes, and the other end of each foreign key that it checks.
            let written = Vec::from_iter(basis.writes.iter().flatten().copied());
            let ends = written
                .iter()
                .filter_map(|oid| catalog.relations.get(oid))
                .flat_map(|table| &table.linked);
            basis
                .reads
                .iter_mut()
                .for_each(|reads| reads.extend(written.iter().chain(ends.clone())));
            writes_itself || !footprint.writes.is_empty()
        }
    };
    if is_right_kind { Ok(Ok(tracer)) } else { refuse(wanted(access).to_owned()) }
}

/// The columns that the statement sets, if its form shows them.
fn assigned(sql: &str) -> Set {
    let assignments = match Dialect::Postgres.parse(sql).ok()? {
        Statement::Update(update) => update.assignments,
        Statement::Insert(insert) => match insert.on? {
            OnInsert::OnConflict(conflict) => match conflict.action {
                OnConflictAction::DoUpdate(update) => update.assignments,
                OnConflictAction::DoNothing => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    let names = assignments.into_iter().flat_map(|assignment| match assignment.target {
        AssignmentTarget::ColumnName(name) => vec![name],
        AssignmentTarget::Tuple(names) => names,
    });
    Some(names.map(|name| bare(&name)).collect())
}

/// The server does not say which columns are used, so these are the ones that the text names.
fn name_columns(
    footprint: &mut Footprint,
    tables: &BTreeMap<String, Vec<Column>>,
    words: &Words,
    set: &Set,
) {
    let names = |table: &str| {
        tables.get(table).into_iter().flatten().map(|column| column.name.to_lowercase())
    };
    let has_star =
        words.iter().enumerate().any(|(at, word)| word == "*" && words.beside(at, -1) != "(");
    for (table, touch) in &mut footprint.reads {
        touch.columns = names(table)
            .filter(|name| has_star || touch.via.is_some() || words.has(name))
            .collect();
    }
    for (table, touch) in footprint
        .writes
        .iter_mut()
        .filter(|(_, touch)| touch.via.is_none() && words.events() == UPDATE)
    {
        touch.columns = names(table)
            .filter(|name| set.as_ref().map_or(words.has(name), |set| set.contains(name)))
            .collect();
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
