//! Leaving no prepared statement on a connection that a pooler will hand to someone else.
//!
//! Ours are closed before each transaction ends. The driver has a few of its own, for looking up a
//! type that it has not met, and believes that they last. So they are removed as soon as it has used
//! them, and put back when it next misses them.

use std::collections::{BTreeMap, HashSet};

use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Oid, Type as Pg};
use tokio_postgres::{Error, Statement};

use super::Postgres;
use crate::Result;
use crate::connection::{Arg, Read};

const LOOKUPS: &str = "SELECT name, statement, from_sql FROM pg_prepared_statements
    WHERE name ~ '^s[0-9]+$' AND parameter_types = '{oid}' AND statement ~ 'pg_catalog[.]' AND prepare_time >= now()";

/// The driver forgets a statement whose types it fails to look up.
const ORPHAN: &str = "SELECT name FROM pg_prepared_statements WHERE statement = ?1 ORDER BY prepare_time DESC LIMIT 1";

/// What the driver believes.
#[derive(Default)]
pub(super) struct Driver {
    /// The text of each of its statements, by name.
    lookups: BTreeMap<String, String>,
    types: HashSet<Oid>,
}

impl Postgres {
    pub(super) fn prepare_typed(
        &mut self,
        sql: &str,
        types: &[Pg],
    ) -> Result<std::result::Result<Statement, Error>> {
        let mut prepared = self.attempt(|wire| wire.prepare(sql, types))?;
        if !self.pipeline.wire.is_pooled {
            return Ok(prepared);
        }
        let was_missed = prepared
            .as_ref()
            .is_err_and(|error| error.code() == Some(&SqlState::UNDEFINED_PSTATEMENT));
        if was_missed {
            for row in self.own(ORPHAN, &[Arg::Text(sql)])? {
                self.pipeline.script(format!("DEALLOCATE {}", row.text(0)));
            }
            for (name, lookup) in &self.driver.lookups {
                self.pipeline.script(format!("PREPARE {name} (oid) AS {lookup}"));
            }
            prepared = self.attempt(|wire| wire.prepare(sql, types))?;
        }
        let known = self.driver.types.len();
        let met = prepared.iter().flat_map(|it| {
            it.params().iter().chain(it.columns().iter().map(|column| column.type_()))
        });
        self.driver.types.extend(met.map(Pg::oid).filter(|oid| Pg::from_oid(*oid).is_none()));
        if was_missed || self.driver.types.len() > known {
            for row in self.own(LOOKUPS, &[])? {
                self.pipeline.script(format!("DEALLOCATE {}", row.text(0)));
                if !row.flag(2) {
                    self.driver.lookups.insert(row.text(0).into(), row.text(1).into());
                }
            }
            self.flush()?;
        }
        Ok(prepared)
    }

    /// For when nothing is queued, and the transaction is about to end.
    pub(super) fn close_statements(&mut self) {
        if self.pipeline.wire.is_pooled {
            self.manifest.clear();
            self.pipeline.close_statements();
        }
    }
}
