//! The database: read-only connections for anyone, and one road for writes.
//!
//! This crate is internal to Proviso, and its API may change in any release. Use `proviso`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod location;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod reader;
mod sqlite;
mod tables;
mod writer;

use std::time::Duration;

use proviso_policy::value::{Access, Statement, Value};

pub use self::location::Location;
pub use self::reader::Reader;
pub use self::writer::Writer;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// One statement was refused. Its transaction goes on.
    #[error("{0}")]
    Refused(String),
    /// A statement or the commit was refused, and the whole transaction is undone.
    #[error("{0}")]
    Aborted(String),
    /// The database cannot be used: it is locked, full, damaged or not there.
    #[error("{0}")]
    Unavailable(String),
    /// The commit was sent, and no answer came.
    #[error("{0}")]
    InDoubt(String),
}

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For the manifest's statements in one transaction, together.
    pub sql: Duration,
    /// For waiting on another writer.
    pub lock: Duration,
}

/// The most that one statement may return. More is an error, never a shorter answer.
#[derive(Clone, Copy)]
pub struct Cap {
    pub rows: usize,
    pub bytes: usize,
}

/// A value for one of Proviso's own statements.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Null,
    Int(i64),
    Text(&'a str),
}

impl<'a> From<Option<&'a str>> for Arg<'a> {
    fn from(text: Option<&'a str>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

/// A row from one of Proviso's own statements.
pub struct Row(pub Vec<Value>);

impl Row {
    pub fn optional(&self, column: usize) -> Option<String> {
        self.0.get(column).filter(|value| !value.is_null()).map(Value::to_string)
    }

    pub fn text(&self, column: usize) -> String {
        self.optional(column).unwrap_or_default()
    }

    pub fn int(&self, column: usize) -> Result<i64> {
        match self.0.get(column) {
            Some(Value::Int(int)) => Ok(*int),
            _ => Err(damaged("a column that should hold an integer does not")),
        }
    }
}

pub fn damaged(what: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("Proviso's tables are damaged: {what}"))
}

/// A connection inside a transaction.
pub trait Connection {
    /// Runs a SELECT of the manifest, and gives its rows as records.
    fn select(&mut self, statement: &Statement, params: &[Value], cap: Cap) -> Result<Vec<Value>>;

    /// Runs an effect, and gives the number of rows that it changed and those that it returned.
    fn change(
        &mut self,
        statement: &Statement,
        params: &[Value],
        cap: Cap,
    ) -> Result<(i64, Vec<Value>)>;

    /// Runs one of Proviso's own statements, whose values are `?1`, `?2` and so on.
    fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>>;

    /// Whether Proviso's tables are there. They are not until something has been written.
    fn has_tables(&mut self) -> Result<bool>;

    /// Marks the place that [`Self::end_effects`] can go back to.
    fn begin_effects(&mut self) -> Result<()>;

    fn end_effects(&mut self, keep: bool) -> Result<()>;

    /// For a job whose own statements take as long as the ledger is large.
    fn lift_time_limit(&mut self) -> Result<()> {
        Ok(())
    }
}

pub const TOO_SLOW: &str = "it took longer than `limits.sql_time` allows";

/// `SELECT *` follows the table, and the checked types do not.
const COLUMNS_CHANGED: &str = "the statement's columns have changed since the manifest was loaded";

impl Cap {
    fn allows(self, rows: usize, bytes: usize) -> Result<()> {
        let limit = match self.rows {
            1 if rows > 1 => "one row".to_owned(),
            most if rows > most => format!("{most} rows (`limits.rows`)"),
            _ if bytes > self.bytes => format!("{} bytes", self.bytes),
            _ => return Ok(()),
        };
        Err(StoreError::Refused(format!("it returned more than {limit}")))
    }
}

fn release_effects(connection: &mut dyn Connection, keep: bool) -> Result<()> {
    if !keep {
        connection.own("ROLLBACK TO effects", &[])?;
    }
    connection.own("RELEASE effects", &[]).map(drop)
}

fn wanted(access: Access) -> &'static str {
    match access {
        Access::Read => "a query or a fact must be one SELECT",
        Access::Write => "an effect must be one INSERT, UPDATE or DELETE",
    }
}

fn locked(waited: Duration) -> StoreError {
    StoreError::Unavailable(format!(
        "the database is locked: another writer held it for over {waited:?}"
    ))
}

fn crashed() -> StoreError {
    StoreError::Unavailable("internal error: a database task ended without an answer".into())
}
