//! Finding the clause that locks as many of a fact's rows as the server will.

use std::collections::BTreeSet;

use proviso_policy::sql::Dialect;
use proviso_policy::value::{Type, Value};
use sqlparser::ast::{SetExpr, Statement, TableFactor, TableWithJoins};

use super::Postgres;
use super::catalog::Catalog;
use super::pipeline::NO_CAP;
use super::statements::request;
use super::wire::is_class;
use crate::Result;
use crate::connection::Read;

/// A fact's statement with its locking clause, and the tables whose rows that locks.
pub(super) type Locking = (String, BTreeSet<String>);

/// Under row-level security, a lock would hide the rows that the role may not update. Through a view
/// it is the owner's rights that count, which the server does not tell.
const LOCKED: &str = "WITH locked AS (SELECT pg_class.* FROM pg_lock_status() JOIN pg_class ON oid = relation
                      WHERE pid = pg_backend_pid() AND mode = 'RowShareLock')
    SELECT oid::int8, relrowsecurity AND (row_security_active(oid) OR EXISTS (SELECT FROM locked WHERE relkind = 'v'))
    FROM locked";

impl Postgres {
    pub(super) fn locking(
        &mut self,
        sql: &str,
        params: &[Type],
        catalog: &Catalog,
    ) -> Result<Option<Locking>> {
        let whole = format!("{}\nFOR NO KEY UPDATE", Dialect::Postgres.trimmed(sql).unwrap_or(sql));
        if let Some(locking) = self.try_lock(whole.clone(), params, catalog)? {
            return Ok(Some(locking));
        }
        let mut lockable = Vec::new();
        for source in sources(sql) {
            if self.try_lock(format!("{whole} OF {source}"), params, catalog)?.is_some() {
                lockable.push(source);
            }
        }
        match lockable.is_empty() {
            true => Ok(None),
            false => self.try_lock(format!("{whole} OF {}", lockable.join(", ")), params, catalog),
        }
    }

    /// Only planning finds an outer join, or a missing privilege.
    fn try_lock(
        &mut self,
        sql: String,
        params: &[Type],
        catalog: &Catalog,
    ) -> Result<Option<Locking>> {
        self.start_afresh();
        let refusal = match self.prepare(&format!("EXPLAIN {sql}"), params)? {
            Ok(explain) => {
                let explain = [request(explain, &vec![Value::Null; params.len()], NO_CAP)];
                let send = |wire: &super::Wire| {
                    wire.send(explain.iter()).into_iter().try_for_each(|answer| answer.map(drop))
                };
                self.attempt(send)?.err()
            }
            Err(error) => Some(error),
        };
        match refusal.as_ref().map(|error| (error, error.code())) {
            Some((_, Some(code))) if is_class(code, &["0A", "42"]) => return Ok(None),
            // A domain or a function that will not have a null says nothing of the statement's form.
            Some((_, Some(code))) if is_class(code, &["22", "23", "P0"]) => {}
            Some((error, _)) => return Err(self.error(error)),
            None => {}
        }
        let mut tables = BTreeSet::new();
        for row in self.own(LOCKED, &[])? {
            if row.flag(1) {
                return Ok(None);
            }
            let table = catalog.relations.get(&row.int(0)?).filter(|relation| !relation.is_view);
            tables.extend(table.map(|table| table.name.clone()));
        }
        Ok((!tables.is_empty()).then_some((sql, tables)))
    }
}

/// What the statement calls each thing in its FROM.
fn sources(sql: &str) -> Vec<String> {
    fn of(from: &TableWithJoins) -> Vec<String> {
        let factors =
            [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
        let names = factors.flat_map(|factor| match factor {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. } => vec![alias.name.to_string()],
            TableFactor::Table { name, .. } => {
                Vec::from_iter(name.0.last().map(ToString::to_string))
            }
            TableFactor::NestedJoin { table_with_joins, .. } => of(table_with_joins),
            _ => Vec::new(),
        });
        names.collect()
    }
    match Dialect::Postgres.parse(sql) {
        Ok(Statement::Query(query)) => match &*query.body {
            SetExpr::Select(select) => select.from.iter().flat_map(of).collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}
