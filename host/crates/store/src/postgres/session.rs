//! Transactions on PostgreSQL. A batch sends all its facts, decides, sends all its effects, and
//! commits once.
//!
//! Every setting is `LOCAL`, so a pooler can hand the connection to someone else afterwards.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use proviso_policy::value::{Access, Basis};
use tokio_postgres::error::Severity;

use super::Postgres;
use super::audit::{Audit, Stage};
use super::pipeline::{Failed, Whose};
use super::wire::{Request, message};
use crate::batch::Session;
use crate::job::Task;
use crate::turn::{Care, Manner};
use crate::{Result, StoreError};

/// Batches that lock rows in different orders would otherwise wait for the server to find the deadlock.
const SHARED_LOCK_TIME: Duration = Duration::from_millis(50);

/// How long a batch goes on deciding, once it has its facts. The jobs that are left wait for the next.
const DECIDING_TIME: Duration = Duration::from_millis(250);

/// Beyond the time that statements may take, how long the server may be silent.
const GRACE: Duration = Duration::from_secs(3);

/// Giving up on a commit leaves it in doubt, so it gets at least this long.
const COMMIT_PATIENCE: Duration = Duration::from_secs(30);

/// A scan of a small table would conflict with every write to it, where an index would not.
/// A node that freezes must not keep its locks, and a commit has to be durable.
const FOR_WRITES: &str = "SET LOCAL enable_seqscan = off; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';";

impl Session for Postgres {
    fn begin(&mut self, manner: Manner) -> Result<()> {
        if self.pipeline.wire.is_closed() {
            *self = Self::open(&self.location, self.access)?;
        }
        if manner.loads != self.turn.manner.loads {
            self.manifest.clear();
            self.catalog = None;
        }
        self.turn.next(manner);
        self.audit = Audit::default();
        self.queue_begin();
        Ok(())
    }

    fn run(&mut self, tasks: &[Task], until: Option<Instant>) -> Result<usize> {
        if self.access == Access::Write {
            // Were BEGIN to fail, whatever was sent with it would be committed by itself.
            self.flush()?;
        }
        let all = self.gather(tasks)?;
        let (mut rests, mut rechecks) = (Vec::new(), Vec::new());
        let until = until.map(|_| Instant::now() + DECIDING_TIME);
        for (task, answers) in tasks.iter().zip(&all) {
            if !rests.is_empty() && until.is_some_and(|until| Instant::now() > until) {
                break;
            }
            if self.turn.manner.care == Care::Shared {
                self.turn.restart_clock();
            }
            if self.has_effects {
                self.end_job()?;
                self.recheck(answers, &mut rechecks)?;
            }
            rests.push(task.begin(self, &answers.rows)?);
        }
        self.confirm(rechecks)?;
        let ran = rests.len();
        for rest in rests {
            if tasks.len() > 1 {
                self.end_job()?;
            }
            rest(self)?;
        }
        Ok(ran)
    }

    fn commit(&mut self) -> Result<()> {
        if self.access == Access::Read {
            return Ok(());
        }
        let deferred = self.queue_deferred()?;
        self.audit(Stage::Commit)?;
        deferred.map_or(Ok(()), |(bases, ticket)| self.check_marks(&bases, ticket))?;
        self.pipeline.queue_inserts().map_err(|failed| self.failure(failed))?;
        if self.turn.is_careful() {
            // Only here does a job go on after an error. Committing a transaction that has failed
            // would roll it back and report success, where any other statement fails.
            self.pipeline.script("SET CONSTRAINTS ALL DEFERRED");
        }
        if self.pipeline.wire.is_pooled {
            self.flush()?;
            self.close_statements();
        }
        self.pipeline.query(Request::Script("COMMIT".into()), Whose::Manifest);
        self.is_open = false;
        self.pipeline.wire.patience = self.pipeline.wire.patience.max(COMMIT_PATIENCE);
        match self.pipeline.flush() {
            Ok(()) => Ok(()),
            Err(Failed(_, error))
                if error
                    .as_db_error()
                    .is_none_or(|db| db.parsed_severity() != Some(Severity::Error)) =>
            {
                Err(StoreError::InDoubt(format!(
                    "the database went away during a commit ({}); `proviso show` will say whether it took place",
                    message(&error)
                )))
            }
            // What a deferred constraint refuses, no savepoint could have saved.
            Err(Failed(Whose::Manifest, error)) => Err(self.error(&error)),
            Err(failed) => Err(self.failure(failed)),
        }
    }

    fn end(&mut self) {
        self.pipeline.clear();
        self.close_statements();
        if std::mem::take(&mut self.is_open) {
            // If this fails, the connection has gone, and its transaction with it.
            let _ = self.pipeline.wire.script("ROLLBACK");
        }
    }
}

impl Postgres {
    /// Runs what the last job's own commit would have run, so that the next job sees it.
    fn end_job(&mut self) -> Result<()> {
        if let Some((bases, ticket)) = self.queue_deferred()? {
            self.pipeline.script("SET CONSTRAINTS ALL DEFERRED");
            self.check_marks(&bases, ticket)?;
        }
        Ok(())
    }

    /// Deferred triggers would otherwise run in the commit, where nothing could undo them. Gives
    /// what they may reach, and the ticket.
    fn queue_deferred(&mut self) -> Result<Option<(Vec<Arc<Basis>>, usize)>> {
        let bases = std::mem::take(&mut self.may_have_deferred);
        if bases.is_empty() {
            return Ok(None);
        }
        let run = Request::Script("SET CONSTRAINTS ALL IMMEDIATE".into());
        let ticket =
            self.watching(&bases, |postgres| postgres.pipeline.query(run, Whose::Manifest))?;
        Ok(Some((bases, ticket)))
    }

    /// Ends a transaction that only reads, and starts another like it.
    pub(super) fn start_afresh(&mut self) {
        self.end();
        self.queue_begin();
    }

    /// Has the transaction end behind what is queued, which saves a trip.
    pub(super) fn queue_end(&mut self) {
        if !self.pipeline.wire.is_pooled {
            self.pipeline.script("ROLLBACK");
            self.is_open = false;
        }
    }

    fn queue_begin(&mut self) {
        let manner = &self.turn.manner;
        let (mode, more) = match (self.access, manner.is_housekeeping) {
            (Access::Read, _) => ("REPEATABLE READ READ ONLY", ["", ""]),
            (Access::Write, false) => ("SERIALIZABLE", [FOR_WRITES, ""]),
            (Access::Write, true) => (
                "READ COMMITTED",
                [FOR_WRITES, "SELECT pg_advisory_xact_lock(hashtext('proviso'))"],
            ),
        };
        let [sql_time, lock_time] = [manner.sql_time, lock_wait(manner)]
            .map(|length| length.as_millis().clamp(1, i32::MAX as u128));
        let zone = self.location.zone.as_ref().and_then(TimeZone::iana_name).unwrap_or("UTC");
        self.pipeline.script(format!(
            "BEGIN ISOLATION LEVEL {mode}; SET LOCAL TimeZone = '{zone}'; SET LOCAL jit = off;
             SET LOCAL statement_timeout = {sql_time}; SET LOCAL lock_timeout = {lock_time}; {}",
            more.concat()
        ));
        self.pipeline.wire.patience = manner.sql_time.saturating_add(GRACE);
        self.has_effects = false;
        self.may_have_deferred.clear();
        self.settings.clear();
        self.is_open = true;
    }
}

/// Short of a statement's own time limit, so that waiting is not taken for a slow statement.
pub(super) fn lock_wait(manner: &Manner) -> Duration {
    let most = if manner.care == Care::Shared { SHARED_LOCK_TIME } else { Duration::MAX };
    manner.lock_time.min(manner.sql_time * 4 / 5).min(most)
}
