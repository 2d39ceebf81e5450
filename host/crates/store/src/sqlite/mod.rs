//! One SQLite connection, and the running of statements on it.

mod convert;
mod describe;
mod exact;
mod footprint;
mod functions;
mod guard;
mod location;
mod schema;
mod scrub;
mod session;
mod times;

use proviso_policy::value::{Access, Described, Draft, Record, SqlProblem, Statement, Value};
use proviso_policy::{Cap, Change};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, ffi};

use self::guard::Guard;
pub use self::location::Location;
use crate::connection::{Arg, Cell, Changed, Read, Row, Sent, Write};
use crate::turn::{Manner, Turn};
use crate::{Result, StoreError};

pub(crate) struct Sqlite {
    db: rusqlite::Connection,
    /// After the connection, since it may keep a scratch database in being.
    location: Location,
    guard: Guard,
    access: Access,
    turn: Turn,
    forms: schema::Forms,
    stamp: schema::Stamp,
    /// Once it has been read in this transaction.
    stamp_now: Option<i64>,
    is_set_up: bool,
    undoes_in_memory: bool,
    share: session::Share,
}

impl Sqlite {
    pub fn open(location: &Location, access: Access) -> Result<Self> {
        let open = || {
            let mode = match access {
                Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
                Access::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
            };
            let mut db = rusqlite::Connection::open_with_flags(
                location.path(),
                mode | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            )?;
            db.set_prepared_statement_cache_capacity(1024);
            // Otherwise a misspelt "column" is taken for a string.
            db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            functions::install(&db)?;
            Ok((Guard::install(&mut db)?, db))
        };
        let (guard, db) = open().map_err(|error| cannot_open(location, &error))?;
        let (location, turn) = (location.clone(), Turn::new(Manner::default()));
        Ok(Self {
            db,
            location,
            guard,
            access,
            turn,
            forms: Default::default(),
            stamp: Default::default(),
            stamp_now: None,
            is_set_up: false,
            undoes_in_memory: false,
            share: Default::default(),
        })
    }

    fn run(
        &mut self,
        statement: &Statement,
        values: &[Value],
        cap: Cap,
        access: Access,
    ) -> Result<Vec<Value>> {
        self.confirm_schema(&[statement])?;
        let Self { db, guard, turn, .. } = self;
        turn.check_time()?;
        let _confined = guard.confine(access, Some(turn.deadline));
        let prepared = db.prepare_cached(&statement.text);
        let failed = |turn: &mut Turn, error| classify(db, guard, turn, &error);
        let mut prepared = prepared.map_err(|error| failed(turn, error))?;
        for (index, value) in values.iter().enumerate() {
            let bound = convert::to_sql(value).map_err(StoreError::Refused)?;
            prepared.raw_bind_parameter(index + 1, bound).map_err(|error| failed(turn, error))?;
        }
        let (mut records, mut bytes) = (Vec::new(), 0);
        let mut rows = prepared.raw_query();
        while let Some(row) = rows.next().map_err(|error| failed(turn, error))? {
            let before = bytes;
            let values =
                statement.columns.iter().zip(statement.names.iter()).map(|((at, stored), name)| {
                    let cell = row.get_ref(*at).map_err(|error| failed(turn, error))?;
                    bytes += cell.as_bytes().map_or(8, <[u8]>::len);
                    convert::from_sql(cell, *stored)
                        .map_err(|why| StoreError::Refused(format!("column `{name}` {why}")))
                });
            records.push(Value::Record(Record::new(
                statement.names.clone(),
                values.collect::<Result<Vec<_>>>()?,
            )));
            turn.check_size(cap, records.len(), bytes, bytes - before)?;
        }
        Ok(records)
    }

    fn error(&mut self, error: &rusqlite::Error) -> StoreError {
        classify(&self.db, &self.guard, &mut self.turn, error)
    }
}

fn classify(
    db: &rusqlite::Connection,
    guard: &Guard,
    turn: &mut Turn,
    error: &rusqlite::Error,
) -> StoreError {
    use ErrorCode::*;
    let refusal = match error.sqlite_error_code() {
        Some(OperationInterrupted) => turn.too_slow(),
        Some(DatabaseBusy | DatabaseLocked) => StoreError::Locked(turn.manner.lock_time),
        Some(
            DiskFull
            | SystemIoFailure
            | DatabaseCorrupt
            | NotADatabase
            | CannotOpen
            | ReadOnly
            | OutOfMemory
            | FileLockingProtocolFailed,
        ) => StoreError::Unavailable(format!("the database failed: {}", message(error))),
        _ => StoreError::Refused(guard.take_denial().unwrap_or_else(|| message(error))),
    };
    match refusal {
        // ON CONFLICT ROLLBACK and the like end the transaction. Nothing may run after that.
        StoreError::Refused(why) if db.is_autocommit() => StoreError::Aborted(why),
        other => other,
    }
}

impl Read for Sqlite {
    fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let run = || {
            let mut prepared = self.db.prepare_cached(sql)?;
            let columns = prepared.column_count();
            let cells = |row: &rusqlite::Row<'_>| {
                (0..columns)
                    .map(|at| row.get_ref(at).map(own_cell))
                    .collect::<rusqlite::Result<_>>()
                    .map(Row)
            };
            prepared.query_map(own_args(args), cells)?.collect::<rusqlite::Result<_>>()
        };
        run().map_err(|error| self.error(&error))
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        Ok(!self.own("SELECT 1 FROM sqlite_schema WHERE name = ?1", &[Arg::Text(name)])?.is_empty())
    }

    fn describe(&mut self, draft: &Draft) -> std::result::Result<Described, SqlProblem> {
        // It needs a transaction of its own.
        self.roll_back();
        Self::describe(self, draft)
    }

    /// No other connection can change the schema within a transaction, and all else follows from it.
    fn confirm_schema(&mut self, statements: &[&Statement]) -> Result<()> {
        let now = match self.stamp_now {
            Some(known) => known,
            None => self.stamp.read(&self.db).map_err(|error| self.error(&error))?,
        };
        self.stamp_now = Some(now);
        let mut stamps = statements.iter().flat_map(|statement| statement.basis.stamps.values());
        if stamps.all(|then| *then == now) { Ok(()) } else { Err(StoreError::SchemaChanged) }
    }

    fn turn(&mut self) -> &mut Turn {
        &mut self.turn
    }
}

impl Write for Sqlite {
    fn insert(&mut self, sql: &'static str, row: &[Arg<'_>]) -> Result<()> {
        let inserted =
            self.db.prepare_cached(sql).and_then(|mut insert| insert.execute(own_args(row)));
        inserted.map(drop).map_err(|error| {
            match error.sqlite_error().map(|error| error.extended_code.get()) {
                Some(ffi::SQLITE_CONSTRAINT_PRIMARYKEY) => StoreError::Conflict,
                _ => self.error(&error),
            }
        })
    }

    fn change(&mut self, change: &Change<'_>) -> Result<Sent> {
        let returned = self.run(change.statement, &change.values, change.cap, Access::Write)?;
        let changed = self.db.changes().max(returned.len() as u64);
        Ok(Sent::Done((changed.try_into().unwrap_or(i64::MAX), returned)))
    }

    fn changed(&mut self, _: &Change<'_>, _: usize) -> Result<Changed> {
        Err(crate::error::crashed())
    }

    fn is_postgres(&self) -> bool {
        false
    }
}

fn own_args<'a>(args: &'a [Arg<'a>]) -> impl rusqlite::Params {
    rusqlite::params_from_iter(args.iter().map(|arg| match *arg {
        Arg::Int(int) => ValueRef::Integer(int),
        Arg::Text(text) => text.into(),
        Arg::Bytes(bytes) => ValueRef::Blob(bytes),
    }))
}

fn own_cell(cell: ValueRef<'_>) -> Cell {
    match cell {
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
        other => Cell::Value(convert::untyped(other)),
    }
}

fn cannot_open(location: &Location, error: &rusqlite::Error) -> StoreError {
    StoreError::Unavailable(format!("cannot open {location}: {}", message(error)))
}

/// SQLite's own words, without the statement that rusqlite appends.
fn message(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. }
        | rusqlite::Error::SqliteFailure(_, Some(msg)) => msg.clone(),
        other => other.to_string(),
    }
}
