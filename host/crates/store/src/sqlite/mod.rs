//! One SQLite connection, and the running of statements on it.

mod committer;
mod convert;
mod describe;
mod footprint;
mod guard;
mod location;

use std::time::{Duration, Instant};

use proviso_policy::value::{Access, Record, Statement, Value};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

pub(super) use self::committer::Committer;
use self::guard::Guard;
pub use self::location::Location;
use super::{
    Arg, COLUMNS_CHANGED, Cap, Connection, Result, Row, StoreError, TOO_SLOW, Timeouts, locked,
};

pub(super) struct Sqlite {
    db: rusqlite::Connection,
    guard: Guard,
    timeouts: Timeouts,
    /// When the manifest's statements of the present job must have finished.
    deadline: Instant,
    has_tables: bool,
}

impl Sqlite {
    pub fn open(location: &Location, access: Access, timeouts: Timeouts) -> Result<Self> {
        let open = || {
            let mode = match access {
                Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
                Access::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
            };
            let mut db = rusqlite::Connection::open_with_flags(
                location.path(),
                mode | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            )?;
            db.busy_timeout(timeouts.lock.min(Duration::from_secs(24 * 3600)))?;
            db.set_prepared_statement_cache_capacity(256);
            // Otherwise a misspelt "column" is taken for a string.
            db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")?;
            if access == Access::Write {
                use_wal(&db, timeouts.lock)?;
                // A savepoint's copies of pages would otherwise go to a file. A longer log is folded
                // in less often, and is no less durable.
                db.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000")?;
            }
            Ok((Guard::install(&mut db)?, db))
        };
        let (guard, db) = open().map_err(|error| {
            StoreError::Unavailable(format!("cannot open {location}: {}", message(&error)))
        })?;
        Ok(Self { db, guard, timeouts, deadline: Instant::now() + timeouts.sql, has_tables: false })
    }

    pub fn seal(&self, tables: std::collections::BTreeSet<String>) {
        self.guard.seal(tables);
    }

    fn restart_clock(&mut self) {
        self.deadline = Instant::now() + self.timeouts.sql;
    }

    pub fn snapshot<T>(&mut self, job: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        self.restart_clock();
        self.own("BEGIN", &[])?;
        let result = job(self);
        self.roll_back();
        result
    }

    pub fn transaction(&mut self, job: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // Taking the write lock first means that no fact can change between a check and its effect.
        self.own("BEGIN IMMEDIATE", &[])?;
        let result = job(self).and_then(|()| self.own("COMMIT", &[]).map(drop));
        self.roll_back();
        result.map_err(|error| match error {
            StoreError::Refused(why) => StoreError::Aborted(why),
            other => other,
        })
    }

    fn roll_back(&mut self) {
        if !self.db.is_autocommit() {
            // If this fails too, the next BEGIN reports it.
            let _ = self.own("ROLLBACK", &[]);
        }
    }

    fn run(
        &mut self,
        statement: &Statement,
        params: &[Value],
        cap: Cap,
        access: Access,
    ) -> Result<Vec<Value>> {
        if Instant::now() > self.deadline {
            return Err(StoreError::Refused(TOO_SLOW.into()));
        }
        let _confined = self.guard.confine(access, Some(self.deadline));
        let mut prepared =
            self.db.prepare_cached(&statement.text).map_err(|error| self.error(&error))?;
        for (index, param) in params.iter().enumerate() {
            let bound = convert::to_sql(param).map_err(StoreError::Refused)?;
            prepared.raw_bind_parameter(index + 1, bound).map_err(|error| self.error(&error))?;
        }
        let (mut records, mut bytes) = (Vec::new(), 0);
        let mut rows = prepared.raw_query();
        while let Some(row) = rows.next().map_err(|error| self.error(&error))? {
            if records.is_empty()
                && !row.as_ref().column_names().eq(statement.names.iter().map(|name| &**name))
            {
                return Err(StoreError::Refused(COLUMNS_CHANGED.into()));
            }
            let values = statement.columns.iter().zip(statement.names.iter()).enumerate().map(
                |(at, (stored, name))| {
                    let cell = row.get_ref(at).map_err(|error| self.error(&error))?;
                    bytes += cell.as_bytes().map_or(8, <[u8]>::len);
                    convert::from_sql(cell, *stored)
                        .map_err(|why| StoreError::Refused(format!("column `{name}` {why}")))
                },
            );
            records.push(Value::Record(Record::new(
                statement.names.clone(),
                values.collect::<Result<Vec<_>>>()?,
            )));
            cap.allows(records.len(), bytes)?;
        }
        Ok(records)
    }

    fn error(&self, error: &rusqlite::Error) -> StoreError {
        use ErrorCode::*;
        let why = match error.sqlite_error_code() {
            Some(OperationInterrupted) => TOO_SLOW.to_owned(),
            Some(DatabaseBusy | DatabaseLocked) => return locked(self.timeouts.lock),
            Some(
                DiskFull
                | SystemIoFailure
                | DatabaseCorrupt
                | NotADatabase
                | CannotOpen
                | ReadOnly
                | OutOfMemory
                | FileLockingProtocolFailed,
            ) => {
                return StoreError::Unavailable(format!("the database failed: {}", message(error)));
            }
            _ => self.guard.take_denial().unwrap_or_else(|| message(error)),
        };
        // ON CONFLICT ROLLBACK and the like end the transaction. Nothing may run after that.
        if self.db.is_autocommit() { StoreError::Aborted(why) } else { StoreError::Refused(why) }
    }
}

impl Connection for Sqlite {
    fn select(&mut self, statement: &Statement, params: &[Value], cap: Cap) -> Result<Vec<Value>> {
        self.run(statement, params, cap, Access::Read)
    }

    fn change(
        &mut self,
        statement: &Statement,
        params: &[Value],
        cap: Cap,
    ) -> Result<(i64, Vec<Value>)> {
        let returned = self.run(statement, params, cap, Access::Write)?;
        Ok((self.db.changes().try_into().unwrap_or(i64::MAX), returned))
    }

    fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let run = || {
            let mut prepared = self.db.prepare_cached(sql)?;
            let columns = prepared.column_count();
            let rows = prepared.query_map(
                rusqlite::params_from_iter(args.iter().map(own_arg)),
                |row| {
                    (0..columns)
                        .map(|at| row.get_ref(at).map(convert::untyped))
                        .collect::<rusqlite::Result<_>>()
                        .map(Row)
                },
            )?;
            rows.collect::<rusqlite::Result<_>>()
        };
        run().map_err(|error| self.error(&error))
    }

    fn begin_effects(&mut self) -> Result<()> {
        self.own("SAVEPOINT effects", &[]).map(drop)
    }

    fn end_effects(&mut self, keep: bool) -> Result<()> {
        super::release_effects(self, keep)
    }

    fn has_tables(&mut self) -> Result<bool> {
        let find = "SELECT 1 FROM sqlite_schema WHERE name = 'proviso_meta'";
        self.has_tables = self.has_tables || !self.own(find, &[])?.is_empty();
        Ok(self.has_tables)
    }
}

/// In WAL mode, reads do not wait for the writer. SQLite does not wait for the lock that the
/// switch needs, so processes that start together have to try again.
fn use_wal(db: &rusqlite::Connection, patience: Duration) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        match db.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < patience =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

/// SQLite's own words, without the statement that rusqlite appends.
fn message(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. }
        | rusqlite::Error::SqliteFailure(_, Some(msg)) => msg.clone(),
        other => other.to_string(),
    }
}

fn own_arg<'a>(arg: &Arg<'a>) -> ValueRef<'a> {
    match *arg {
        Arg::Null => ValueRef::Null,
        Arg::Int(int) => ValueRef::Integer(int),
        Arg::Text(text) => text.into(),
    }
}
