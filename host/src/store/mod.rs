//! The database: read-only connections for anyone, and one road for writes.

mod sqlite;
mod tables;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

pub(crate) use self::sqlite::Location;
use self::sqlite::Sqlite;
use crate::value::{Access, Described, SqlProblem, Statement, Value};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// One statement was refused. Its transaction goes on.
    #[error("{0}")]
    Refused(String),
    /// A statement or the commit was refused, and the whole transaction is undone.
    #[error("{0}")]
    Aborted(String),
    /// The database cannot be used: it is locked, full, damaged or not there.
    #[error("{0}")]
    Unavailable(String),
}

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    /// For the manifest's statements in one transaction, together.
    pub sql: Duration,
    /// For waiting on another writer.
    pub lock: Duration,
}

/// The most that one statement may return. More is an error, never a shorter answer.
#[derive(Clone, Copy)]
pub(crate) struct Cap {
    pub rows: usize,
    pub bytes: usize,
}

/// A value for one of Proviso's own statements.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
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
pub(crate) struct Row(pub Vec<Value>);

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

pub(crate) fn damaged(what: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("Proviso's tables are damaged: {what}"))
}

/// A connection inside a transaction.
pub(crate) trait Connection {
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
}

/// Connections that cannot write.
#[derive(Clone)]
pub(crate) struct Reader(Arc<Pool>);

struct Pool {
    location: Location,
    timeouts: Timeouts,
    idle: Mutex<Vec<Sqlite>>,
    slots: Arc<Semaphore>,
}

impl Reader {
    const CONNECTIONS: usize = 8;

    pub fn open(location: Location, timeouts: Timeouts) -> Result<Self> {
        let mut first = Sqlite::open(&location, Access::Read, timeouts)?;
        tables::format(&mut first)?;
        let slots = Arc::new(Semaphore::new(Self::CONNECTIONS));
        Ok(Self(Arc::new(Pool { location, timeouts, idle: Mutex::new(vec![first]), slots })))
    }

    /// Runs `job` on one snapshot of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reader, slot) = (self.clone(), self.0.slots.clone().acquire_owned().await);
        let task = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            reader.with(|sqlite| sqlite.snapshot(job))?
        });
        task.await.map_err(|_| crashed())?
    }

    /// Blocks.
    pub fn describe(
        &self,
        sql: &str,
        access: Access,
    ) -> std::result::Result<Described, SqlProblem> {
        self.with(|sqlite| sqlite.describe(sql, access))
            .map_err(|error| SqlProblem::new(error.to_string()))?
    }

    fn with<T>(&self, job: impl FnOnce(&mut Sqlite) -> T) -> Result<T> {
        let idle = || self.0.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut sqlite = reused
            .map_or_else(|| Sqlite::open(&self.0.location, Access::Read, self.0.timeouts), Ok)?;
        let result = job(&mut sqlite);
        idle().push(sqlite);
        Ok(result)
    }
}

/// The only handle that can change the database.
#[derive(Clone)]
pub(crate) struct Writer(Arc<sqlite::Committer>);

impl Writer {
    /// Creates Proviso's tables if they are not there. Blocks. No effect will write a `sealed`
    /// table, even by a trigger that is added later.
    pub fn open(location: Location, timeouts: Timeouts, sealed: BTreeSet<String>) -> Result<Self> {
        let mut sqlite = Sqlite::open(&location, Access::Write, timeouts)?;
        sqlite.seal(sealed);
        if tables::format(&mut sqlite)? < tables::FORMAT {
            sqlite.transaction(|sqlite| tables::migrate(sqlite))?;
        }
        sqlite::Committer::start(sqlite, location).map(Arc::new).map(Self)
    }

    /// Runs `job` in a transaction, and answers once that is durable. The job may be run again
    /// after a rollback, and it runs to its end even if this future is dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnMut(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.0.submit(Box::new(Pending { job, output: None, reply }));
        answer.await.map_err(|_| crashed())?
    }
}

fn crashed() -> StoreError {
    StoreError::Unavailable("internal error: a database task ended without an answer".into())
}

/// A write with its type erased, so that many can share a commit.
trait Job: Send {
    fn run(&mut self, connection: &mut dyn Connection) -> Result<()>;
    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Pending<F, T> {
    job: F,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: FnMut(&mut dyn Connection) -> Result<T> + Send, T: Send> Job for Pending<F, T> {
    fn run(&mut self, connection: &mut dyn Connection) -> Result<()> {
        (self.job)(connection).map(|output| self.output = Some(output))
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        // Nobody may be waiting any more. The ledger has the answer all the same.
        let _ = self.reply.send(committed.and(self.output.ok_or_else(crashed)));
    }
}
