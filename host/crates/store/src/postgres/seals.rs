//! Keeping a trigger that was added after load from writing a sealed table.

use proviso_policy::value::{Value, to_json_text};

use super::Postgres;
use crate::connection::{Arg, Read, Row};
use crate::{Result, StoreError};

impl Postgres {
    /// Refuses `job` if a sealed table was written during it. The caller has to undo it.
    pub(super) fn keeping_seals<T>(
        &mut self,
        job: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.turn.manner.sealed.is_empty() {
            return job(self);
        }
        let (before, output) = (self.sealed_writes()?, job(self)?);
        match self.sealed_writes()?.into_iter().find(|table| !before.contains(table)) {
            Some(table) => {
                Err(StoreError::Refused(format!("it would write `{}`, which is sealed", table[0])))
            }
            None => Ok(output),
        }
    }

    /// Deferred triggers would otherwise run in the commit, where nothing could undo them.
    pub(super) fn run_deferred(&mut self) -> Result<()> {
        if self.turn.manner.sealed.is_empty() || !self.may_have_deferred {
            return Ok(());
        }
        self.keeping_seals(|postgres| {
            postgres
                .pipeline
                .wire
                .script("SET CONSTRAINTS ALL IMMEDIATE")
                .map_err(|error| postgres.error(&error))
        })
    }

    /// For each sealed table, its name and how many of its rows this connection has written lately.
    fn sealed_writes(&mut self) -> Result<Vec<Vec<Value>>> {
        let count = "SELECT name, pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
                         + pg_stat_get_xact_tuples_deleted(oid)
                     FROM json_array_elements_text(?1::json) AS name
                     JOIN pg_class ON lower(relname) = regexp_replace(name, '^.*[.]', '') ORDER BY oid";
        let rows = self.own(count, &[Arg::Text(&to_json_text(&*self.turn.manner.sealed))])?;
        Ok(rows.into_iter().map(Row::into_values).collect())
    }
}
