//! What each kind of database provides. Reading and writing are separate traits.

use proviso_policy::Change;
use proviso_policy::value::{Described, Draft, SqlProblem, Statement, Value};

use crate::error::{Result, damaged};
use crate::turn::Turn;

pub(crate) trait Read {
    /// Runs one of Proviso's own statements, whose values are `?1`, `?2` and so on. One that
    /// returns no columns may only be queued, so that its error comes from a later call.
    fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>>;

    fn has_table(&mut self, name: &str) -> Result<bool>;

    fn describe(&mut self, draft: &Draft) -> std::result::Result<Described, SqlProblem>;

    /// Fails with `SchemaChanged` unless the schema is as it was when these were described.
    fn confirm_schema(&mut self, statements: &[&Statement]) -> Result<()>;

    /// For a job whose own statements take as long as the ledger is large.
    fn lift_time_limit(&mut self) -> Result<()> {
        Ok(())
    }

    fn turn(&mut self) -> &mut Turn;
}

pub(crate) trait Write: Read {
    /// As [`Read::own`], for an `INSERT … VALUES (?1, …)` with no null. The rows of a batch may go
    /// together in one statement. A key that is taken is a conflict.
    fn insert(&mut self, sql: &'static str, row: &[Arg<'_>]) -> Result<()>;

    /// What is decided depends on the columns of this statement, even if it is not run. If they have
    /// changed, this or the commit fails with `SchemaChanged`.
    fn rest_on(&mut self, statement: &Statement) -> Result<()> {
        self.confirm_schema(&[statement])
    }

    /// Runs an effect, or sends it on its way.
    fn change(&mut self, change: &Change<'_>) -> Result<Sent>;

    /// Waits for what a queued effect did.
    fn changed(&mut self, change: &Change<'_>, ticket: usize) -> Result<Changed>;

    fn is_postgres(&self) -> bool;
}

/// How many rows an effect changed, and those that it returned.
pub(crate) type Changed = (i64, Vec<Value>);

pub(crate) enum Sent {
    Done(Changed),
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    Queued(usize),
}

/// A value for one of Proviso's own statements.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// A row from one of Proviso's own statements.
pub(crate) struct Row(pub Vec<Cell>);

pub(crate) enum Cell {
    Value(Value),
    Bytes(Vec<u8>),
}

impl Row {
    pub fn optional(&self, column: usize) -> Option<&str> {
        if let Some(Cell::Value(Value::String(text))) = self.0.get(column) {
            Some(text)
        } else {
            None
        }
    }

    pub fn text(&self, column: usize) -> &str {
        self.optional(column).unwrap_or_default()
    }

    pub fn bytes(&self, column: usize) -> &[u8] {
        if let Some(Cell::Bytes(bytes)) = self.0.get(column) {
            bytes
        } else {
            self.text(column).as_bytes()
        }
    }

    #[cfg(feature = "postgres")]
    pub fn flag(&self, column: usize) -> bool {
        matches!(self.0.get(column), Some(Cell::Value(Value::Bool(true))))
    }

    pub fn int(&self, column: usize) -> Result<i64> {
        match self.0.get(column) {
            Some(Cell::Value(Value::Int(int))) => Ok(*int),
            _ => Err(damaged("a column that should hold an integer does not")),
        }
    }

    pub fn into_values(self) -> Vec<Value> {
        let value = |cell| match cell {
            Cell::Value(value) => value,
            Cell::Bytes(bytes) => String::from_utf8_lossy(&bytes).as_ref().into(),
        };
        self.0.into_iter().map(value).collect()
    }
}
