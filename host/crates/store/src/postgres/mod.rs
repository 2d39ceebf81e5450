//! One PostgreSQL connection, and the running of statements on it.

mod audit;
mod catalog;
mod connect;
mod convert;
mod describe;
mod facts;
mod footprint;
mod location;
mod locks;
mod pipeline;
mod pooler;
mod script;
mod session;
mod statements;
mod tls;
mod url;
mod wire;
mod words;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use proviso_policy::Change;
use proviso_policy::value::{Access, Basis, Described, Draft, SqlProblem, Statement};
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type as Pg;

pub use self::location::Location;
use self::pipeline::{Failed, Pipeline, Whose};
use self::statements::Lock;
use self::wire::{Answer, Wire, is_class, message};
use crate::connection::{Arg, Cell, Changed, Read, Row, Sent, Write};
use crate::error::crashed;
use crate::turn::{Care, Manner, Turn};
use crate::{Result, StoreError};

pub(crate) struct Postgres {
    pipeline: Pipeline,
    /// A second connection, which reads the facts afresh once their rows are locked.
    witness: Option<Box<Self>>,
    /// After the connections, since it may keep a scratch database in being.
    location: Location,
    access: Access,
    /// The manifest's statements, by their text and then by the types of their values.
    manifest: HashMap<String, Vec<statements::Variant>>,
    catalog: Option<Arc<catalog::Catalog>>,
    turn: Turn,
    has_effects: bool,
    /// Of the effects that have been sent since deferred triggers last ran.
    may_have_deferred: Vec<Arc<Basis>>,
    /// The names of those that this transaction has set for a caller.
    settings: BTreeSet<String>,
    audit: audit::Audit,
    driver: pooler::Driver,
    is_open: bool,
}

impl Postgres {
    pub fn open(location: &Location, access: Access) -> Result<Self> {
        Ok(Self {
            pipeline: Pipeline::new(Wire::connect(location)?),
            witness: None,
            location: location.clone(),
            access,
            manifest: HashMap::new(),
            catalog: None,
            turn: Turn::new(Manner::default()),
            has_effects: false,
            may_have_deferred: Vec::new(),
            settings: BTreeSet::new(),
            audit: audit::Audit::default(),
            driver: pooler::Driver::default(),
            is_open: false,
        })
    }

    /// Sends what is queued.
    fn flush(&mut self) -> Result<()> {
        self.pipeline.flush().map_err(|failed| self.failure(failed))
    }

    /// Queues one of Proviso's own statements that returns columns, and gives its ticket.
    fn ask(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<usize> {
        self.pipeline.own(sql, args).map_err(|failed| self.failure(failed))?.ok_or_else(crashed)
    }

    fn rows(&mut self, ticket: usize) -> Result<Vec<Row>> {
        let cells = |row: &tokio_postgres::Row| {
            let cell = |at: usize| match *row.columns()[at].type_() {
                Pg::BYTEA => row
                    .try_get::<_, Option<_>>(at)
                    .map(|bytes| Cell::Bytes(bytes.unwrap_or_default())),
                _ => row.try_get(at).map(|convert::Cell(value)| Cell::Value(value)),
            };
            (0..row.len()).map(cell).collect::<std::result::Result<_, _>>().map(Row)
        };
        let rows =
            self.answer(ticket)?.rows.iter().map(cells).collect::<std::result::Result<_, _>>();
        rows.map_err(|error| self.failure(Failed(Whose::Own, error)))
    }

    fn answer(&mut self, ticket: usize) -> Result<Answer> {
        match self.pipeline.take(ticket) {
            Some(answer) => Ok(answer),
            None => self.flush().and_then(|()| self.pipeline.take(ticket).ok_or_else(crashed)),
        }
    }

    /// Runs `job` under a savepoint, so that the transaction outlives its failure.
    fn attempt<T>(
        &mut self,
        job: impl FnOnce(&Wire) -> std::result::Result<T, Error>,
    ) -> Result<std::result::Result<T, Error>> {
        self.pipeline.script("SAVEPOINT attempt");
        self.flush()?;
        let result = job(&self.pipeline.wire);
        self.pipeline.script(if result.is_ok() {
            "RELEASE attempt"
        } else {
            "ROLLBACK TO attempt; RELEASE attempt"
        });
        Ok(result)
    }

    fn failure(&mut self, Failed(whose, error): Failed) -> StoreError {
        if self.pipeline.wire.was_silent() && whose == Whose::Manifest && !self.turn.is_careful() {
            // The server times each statement, so those that are sent together may all be within it.
            return StoreError::NeedsCare;
        }
        if error.code() == Some(&SqlState::FEATURE_NOT_SUPPORTED) {
            // Its table may have changed under it.
            self.manifest.clear();
        }
        // Without a savepoint, a refusal has ended the transaction. One that only reads can start another.
        let can_go_on = self.turn.is_careful()
            || self.access == Access::Read && self.turn.manner.care == Care::Alone;
        match (self.error(&error), whose) {
            // One of Proviso's own statements breaks a unique key only when it loses a race.
            (_, Whose::Own) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                StoreError::Conflict
            }
            (StoreError::Refused(why), Whose::Own) => StoreError::Unavailable(format!(
                "the database refused Proviso's own statement: {why}"
            )),
            (StoreError::Refused(_), Whose::Manifest) if !can_go_on => StoreError::NeedsCare,
            (other, _) => other,
        }
    }

    fn error(&mut self, error: &Error) -> StoreError {
        let wire = &self.pipeline.wire;
        match error.code() {
            None if wire.was_silent() => StoreError::Unavailable(format!(
                "the database did not answer within {:?}",
                wire.patience
            )),
            Some(&SqlState::QUERY_CANCELED) => self.turn.too_slow(),
            Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                StoreError::Locked(session::lock_wait(&self.turn.manner))
            }
            Some(&SqlState::UNDEFINED_PSTATEMENT | &SqlState::DUPLICATE_PSTATEMENT) => {
                let hint = "if a pooler shares connections between transactions, add `pooler=transaction` to the URL";
                StoreError::Unavailable(format!("the database failed: {}: {hint}", message(error)))
            }
            Some(code) if is_class(code, &["40"]) => StoreError::Conflict,
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) if self.access == Access::Read => {
                StoreError::Refused(message(error))
            }
            Some(code) if !is_class(code, &["08", "25", "53", "57", "58", "XX"]) => {
                StoreError::Refused(message(error))
            }
            _ => StoreError::Unavailable(format!("the database failed: {}", message(error))),
        }
    }
}

impl Read for Postgres {
    fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let ticket = self.pipeline.own(sql, args).map_err(|failed| self.failure(failed))?;
        ticket.map_or(Ok(Vec::new()), |ticket| self.rows(ticket))
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let find = "SELECT 1 FROM pg_class WHERE relname = ?1::name AND pg_table_is_visible(oid)";
        Ok(!self.own(find, &[Arg::Text(name)])?.is_empty())
    }

    fn describe(&mut self, draft: &Draft) -> std::result::Result<Described, SqlProblem> {
        self.try_describe(draft).map_err(|error| SqlProblem::new(error.to_string()))?
    }

    fn confirm_schema(&mut self, statements: &[&Statement]) -> Result<()> {
        self.confirm_stamps(&Vec::from_iter(
            statements.iter().map(|statement| statement.basis.clone()),
        ))
    }

    fn lift_time_limit(&mut self) -> Result<()> {
        self.pipeline.script("SET LOCAL statement_timeout = 0");
        self.pipeline.wire.patience = Duration::MAX;
        Ok(())
    }

    fn turn(&mut self) -> &mut Turn {
        &mut self.turn
    }
}

impl Write for Postgres {
    fn insert(&mut self, sql: &'static str, row: &[Arg<'_>]) -> Result<()> {
        self.pipeline.insert(sql, row).map_err(|failed| self.failure(failed))
    }

    fn rest_on(&mut self, statement: &Statement) -> Result<()> {
        self.audit.note(&statement.basis);
        Ok(())
    }

    fn change(&mut self, change: &Change<'_>) -> Result<Sent> {
        self.turn.check_time()?;
        self.has_effects = true;
        self.may_have_deferred.push(change.statement.basis.clone());
        let ticket = self.queue(change.statement, &change.values, change.cap, Lock::No)?;
        match self.turn.is_careful() {
            true => self.changed(change, ticket).map(Sent::Done),
            false => Ok(Sent::Queued(ticket)),
        }
    }

    fn changed(&mut self, change: &Change<'_>, ticket: usize) -> Result<Changed> {
        self.receive(change.statement, change.cap, ticket)
    }

    fn is_postgres(&self) -> bool {
        true
    }
}
