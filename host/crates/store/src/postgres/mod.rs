//! One PostgreSQL connection, and the running of statements on it.

mod catalog;
mod convert;
mod describe;
mod footprint;
mod location;
mod seals;
mod tls;
mod transactions;
mod wire;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use proviso_policy::value::{Access, Record, Statement, Type, Value};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type as Pg;
use tokio_postgres::{Error, Statement as Prepared};

use self::convert::{Cell, Param};
pub use self::location::Location;
pub(super) use self::transactions::Transactions;
use self::wire::{Answer, Failed, Wire, is_class, message};
use super::{
    Arg, COLUMNS_CHANGED, Cap, Connection, Result, Row, StoreError, TOO_SLOW, Timeouts, locked,
};

const NO_CAP: Cap = Cap { rows: usize::MAX, bytes: usize::MAX };
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

pub(super) struct Postgres {
    wire: Wire,
    /// After the connection, since it may keep a scratch database in being.
    location: Location,
    access: Access,
    timeouts: Timeouts,
    own: HashMap<String, Prepared>,
    /// The manifest's statements, by their text and the types of their values.
    manifest: HashMap<(String, Vec<Pg>), Prepared>,
    catalog: Option<Arc<catalog::Catalog>>,
    sealed: Arc<BTreeSet<String>>,
    has_tables: bool,
    job: Job,
}

/// What is known of the job in hand.
struct Job {
    deadline: Instant,
    /// Whether facts and effects get savepoints. Most jobs never need one, and one that turns out
    /// to is run again in this way.
    careful: bool,
    /// Whether it failed in a way that running it again may mend.
    again: bool,
    has_effects: bool,
}

impl Postgres {
    pub fn open(location: &Location, access: Access, timeouts: Timeouts) -> Result<Self> {
        let wire = Wire::connect(location)?;
        let millis = |length: Duration| length.as_millis().clamp(1, i32::MAX as u128);
        let mut settings = format!(
            "SET TimeZone = 'UTC'; SET jit = off; SET statement_timeout = {}; SET lock_timeout = {};",
            millis(timeouts.sql),
            millis(lock_wait(timeouts)),
        );
        settings.push_str(match access {
            Access::Read => "SET default_transaction_read_only = on",
            // A scan of a small table would conflict with every write to it, where an index would not.
            // A node that freezes must not keep its locks, and a commit has to be durable.
            Access::Write => {
                "SET enable_seqscan = off; SET idle_in_transaction_session_timeout = '60s';
                 SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
            }
        });
        wire.script(&settings).map_err(|error| {
            StoreError::Unavailable(format!("cannot open {location}: {}", message(&error)))
        })?;
        Ok(Self {
            wire,
            location: location.clone(),
            access,
            timeouts,
            own: HashMap::new(),
            manifest: HashMap::new(),
            catalog: None,
            sealed: Arc::default(),
            has_tables: false,
            job: Job { deadline: Instant::now(), careful: false, again: false, has_effects: false },
        })
    }

    fn begin(&mut self, begin: &str, careful: bool) -> Result<()> {
        if self.wire.is_closed() {
            *self = Self {
                sealed: self.sealed.clone(),
                ..Self::open(&self.location, self.access, self.timeouts)?
            };
        }
        self.job = Job {
            deadline: Instant::now() + self.timeouts.sql,
            careful,
            again: false,
            has_effects: false,
        };
        self.own(begin, &[]).map(drop)
    }

    fn roll_back(&mut self) {
        self.wire.forget_queued();
        // If this fails, the connection has gone, and its transaction with it.
        let _ = self.wire.script("ROLLBACK");
    }

    /// Runs `job` in a READ ONLY transaction that is always rolled back.
    pub fn snapshot<T>(&mut self, job: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = self.begin(BEGIN_READ, false).and_then(|()| job(self));
        self.roll_back();
        result
    }

    /// Runs `job` under a savepoint, so that the transaction outlives its failure.
    fn attempt<T>(
        &mut self,
        job: impl FnOnce(&mut Wire) -> std::result::Result<T, Failed>,
    ) -> Result<std::result::Result<T, Error>> {
        self.own("SAVEPOINT attempt", &[])?;
        let result = match job(&mut self.wire) {
            Err(Failed::Queued(error)) => return Err(self.own_error(&error)),
            Err(Failed::This(error)) => self.own("ROLLBACK TO attempt", &[]).map(|_| Err(error))?,
            Ok(output) => Ok(output),
        };
        self.own("RELEASE attempt", &[]).map(|_| result)
    }

    /// A value whose place gives it no type, as in `${…} IS NULL`, is taken as text.
    fn prepare(
        &mut self,
        sql: &str,
        params: &[Type],
    ) -> Result<std::result::Result<Prepared, Error>> {
        let mut types: Vec<_> = params.iter().map(convert::param_type).collect();
        loop {
            let prepared = self.attempt(|wire| wire.prepare(sql, &types))?;
            let untyped = prepared
                .as_ref()
                .err()
                .filter(|error| error.code() == Some(&SqlState::INDETERMINATE_DATATYPE));
            let number =
                untyped.and_then(|error| message(error).rsplit('$').next()?.parse::<usize>().ok());
            match number.and_then(|number| types.get_mut(number.checked_sub(1)?)) {
                Some(ty) if *ty == Pg::UNKNOWN => *ty = Pg::TEXT,
                _ => return Ok(prepared),
            }
        }
    }

    /// In a deciding transaction, a SELECT locks its rows if its form and the role allow that.
    fn prepared(
        &mut self,
        statement: &Statement,
        values: &[Value],
        lock: bool,
    ) -> Result<Prepared> {
        let key =
            (statement.text.clone(), statement.params.iter().map(convert::param_type).collect());
        if let Some(prepared) = self.manifest.get(&key) {
            return Ok(prepared.clone());
        }
        let locking =
            format!("{}\nFOR NO KEY UPDATE", statement.text.trim_end().trim_end_matches(';'));
        let can_lock = lock && self.can_lock(&locking, statement, values)?;
        let prepared =
            self.prepare(if can_lock { &locking } else { &statement.text }, &statement.params)?;
        let prepared = prepared.map_err(|error| self.error(&error))?;
        if !prepared
            .columns()
            .iter()
            .map(|column| column.name())
            .eq(statement.names.iter().map(|name| &**name))
        {
            return Err(StoreError::Refused(COLUMNS_CHANGED.into()));
        }
        self.manifest.insert(key, prepared.clone());
        Ok(prepared)
    }

    /// Only planning finds an outer join, or a missing privilege. Under row-level security a lock
    /// would hide the rows that the role may not update, so that is made an error too.
    fn can_lock(&mut self, locking: &str, statement: &Statement, values: &[Value]) -> Result<bool> {
        self.own("SET LOCAL row_security = off", &[])?;
        let refusal = match self.prepare(&format!("EXPLAIN {locking}"), &statement.params)? {
            Ok(explain) => {
                self.attempt(|wire| wire.query(&explain, &params(&explain, values), NO_CAP))?.err()
            }
            Err(error) => Some(error),
        };
        self.own("SET LOCAL row_security TO DEFAULT", &[])?;
        match refusal {
            Some(error) if error.code().is_some_and(|code| is_class(code, &["0A", "42"])) => {
                Ok(false)
            }
            // It says nothing of the statement's form, so nothing may be remembered from it.
            Some(error) => Err(self.error(&error)),
            None => Ok(true),
        }
    }

    fn run(
        &mut self,
        statement: &Statement,
        values: &[Value],
        cap: Cap,
        access: Access,
    ) -> Result<(i64, Vec<Value>)> {
        if Instant::now() > self.job.deadline {
            return Err(StoreError::Refused(TOO_SLOW.into()));
        }
        let is_fact = access == Access::Read && self.access == Access::Write;
        let prepared = self.prepared(statement, values, is_fact)?;
        let query = |wire: &mut Wire| wire.query(&prepared, &params(&prepared, values), cap);
        let answer = match is_fact && self.job.careful {
            true => self.attempt(query)?.map_err(Failed::This),
            false => query(&mut self.wire),
        };
        let Answer { rows, bytes, changed } = match answer {
            Ok(answer) => answer,
            Err(Failed::Queued(error)) => return Err(self.own_error(&error)),
            Err(Failed::This(error)) => return Err(self.recover(&error)),
        };
        cap.allows(rows.len(), bytes)?;
        let records = rows.iter().map(|row| {
            let values = statement.columns.iter().zip(statement.names.iter()).enumerate().map(
                |(at, (stored, name))| {
                    convert::typed(row.try_get(at).ok(), *stored)
                        .map_err(|why| StoreError::Refused(format!("column `{name}` {why}")))
                },
            );
            Ok(Value::Record(Record::new(
                statement.names.clone(),
                values.collect::<Result<Vec<_>>>()?,
            )))
        });
        Ok((changed.try_into().unwrap_or(i64::MAX), records.collect::<Result<_>>()?))
    }

    /// A refusal promises that the transaction goes on, which takes a savepoint.
    fn recover(&mut self, error: &Error) -> StoreError {
        if error.code() == Some(&SqlState::FEATURE_NOT_SUPPORTED) {
            // Its table may have changed under it.
            self.manifest.clear();
        }
        match self.error(error) {
            StoreError::Refused(_) if self.access == Access::Write && !self.job.careful => {
                self.start_again()
            }
            refusal @ StoreError::Refused(_) if self.access == Access::Read => {
                // A fact that is refused blocks, so nothing rests on the snapshot any more.
                self.roll_back();
                self.own(BEGIN_READ, &[]).err().unwrap_or(refusal)
            }
            other => other,
        }
    }

    fn start_again(&mut self) -> StoreError {
        (self.job.careful, self.job.again) = (true, true);
        StoreError::Unavailable("internal error: a refused statement was not tried again".into())
    }

    fn error(&mut self, error: &Error) -> StoreError {
        match error.code() {
            Some(&SqlState::QUERY_CANCELED) => StoreError::Refused(TOO_SLOW.into()),
            Some(&SqlState::LOCK_NOT_AVAILABLE) => locked(lock_wait(self.timeouts)),
            Some(code) if is_class(code, &["40"]) => {
                self.job.again = true;
                StoreError::Unavailable(
                    "the database is busy: the transaction conflicted with others every time"
                        .into(),
                )
            }
            Some(code) if !is_class(code, &["08", "25", "53", "57", "58", "XX"]) => {
                StoreError::Refused(message(error))
            }
            _ => StoreError::Unavailable(format!("the database failed: {}", message(error))),
        }
    }

    /// One of Proviso's own statements breaks a unique key only when it loses a race.
    fn own_error(&mut self, error: &Error) -> StoreError {
        self.job.again |= error.code() == Some(&SqlState::UNIQUE_VIOLATION);
        match self.error(error) {
            StoreError::Refused(why) => StoreError::Unavailable(format!(
                "the database refused Proviso's own statement: {why}"
            )),
            other => other,
        }
    }
}

/// Short of a statement's own time limit, so that waiting is not taken for a slow statement.
fn lock_wait(timeouts: Timeouts) -> Duration {
    timeouts.lock.min(timeouts.sql * 4 / 5)
}

fn params(prepared: &Prepared, values: &[Value]) -> Vec<Param> {
    values.iter().zip(prepared.params()).map(|(value, ty)| Param::new(value, ty)).collect()
}

/// Proviso's own SQL is written for SQLite.
fn translate(sql: &str) -> String {
    match sql.starts_with("CREATE TABLE proviso_") {
        true => sql.replace(" WITHOUT ROWID", "").replace(" TEXT", " TEXT COLLATE \"C\""),
        false => {
            (1..=9).fold(sql.to_owned(), |sql, n| sql.replace(&format!("?{n}"), &format!("${n}")))
        }
    }
}

impl Connection for Postgres {
    fn select(&mut self, statement: &Statement, params: &[Value], cap: Cap) -> Result<Vec<Value>> {
        Ok(self.run(statement, params, cap, Access::Read)?.1)
    }

    fn change(
        &mut self,
        statement: &Statement,
        params: &[Value],
        cap: Cap,
    ) -> Result<(i64, Vec<Value>)> {
        self.job.has_effects = true;
        self.keeping_seals(|postgres| postgres.run(statement, params, cap, Access::Write))
    }

    /// A statement that returns no columns is only queued. Its error comes from a later call.
    fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        let mut run = || {
            let prepared = match self.own.get(sql) {
                Some(prepared) => prepared.clone(),
                None => {
                    let types = args
                        .iter()
                        .map(|arg| if let Arg::Int(_) = arg { Pg::INT8 } else { Pg::TEXT });
                    let prepared =
                        self.wire.prepare(&translate(sql), &types.collect::<Vec<_>>())?;
                    self.own.entry(sql.to_owned()).or_insert(prepared).clone()
                }
            };
            let params: Vec<_> = args.iter().map(Param::own).collect();
            if prepared.columns().is_empty() {
                self.wire.queue(prepared, params);
                return Ok(Vec::new());
            }
            let rows = self.wire.query(&prepared, &params, NO_CAP)?.rows;
            let cells = |row: &tokio_postgres::Row| {
                (0..row.len())
                    .map(|at| row.try_get(at).map(|Cell(value)| value))
                    .collect::<std::result::Result<_, _>>()
            };
            rows.iter().map(|row| cells(row).map(Row).map_err(Failed::This)).collect()
        };
        run().map_err(|(Failed::Queued(error) | Failed::This(error))| self.own_error(&error))
    }

    fn has_tables(&mut self) -> Result<bool> {
        let find =
            "SELECT 1 FROM pg_class WHERE relname = 'proviso_meta' AND pg_table_is_visible(oid)";
        self.has_tables = self.has_tables || !self.own(find, &[])?.is_empty();
        Ok(self.has_tables)
    }

    fn begin_effects(&mut self) -> Result<()> {
        if self.job.careful { self.own("SAVEPOINT effects", &[]).map(drop) } else { Ok(()) }
    }

    fn end_effects(&mut self, keep: bool) -> Result<()> {
        match (self.job.careful, keep) {
            (true, _) => super::release_effects(self, keep),
            (false, true) => Ok(()),
            (false, false) => Err(self.start_again()),
        }
    }

    fn lift_time_limit(&mut self) -> Result<()> {
        self.own("SET LOCAL statement_timeout = 0", &[]).map(drop)
    }
}
