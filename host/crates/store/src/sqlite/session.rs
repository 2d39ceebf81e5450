//! Transactions on SQLite. It has one writer at a time, so a batch is just its jobs in order.

use std::time::{Duration, Instant};

use proviso_policy::value::Access;
use proviso_policy::{Found, Lookup};
use rusqlite::ErrorCode;

use super::schema::Forms;
use super::{Sqlite, cannot_open};
use crate::Result;
use crate::batch::Session;
use crate::connection::Read;
use crate::error::refusable;
use crate::job::{Task, gather};
use crate::turn::{Care, Manner};

const WRITERS_SETTINGS: &str = "
    -- A longer log is folded in less often, and is no less durable.
    PRAGMA wal_autocheckpoint = 4000;
    -- In KiB. The indexes of callers and args grow at a page for each value that is in use.
    PRAGMA cache_size = -8192;
    -- A broken view of the user's should not stop a migration from renaming a table of ours.
    PRAGMA legacy_alter_table = ON;
    -- Otherwise the text of a hold that ended long ago could outlive an erasure.
    PRAGMA secure_delete = ON";

impl Session for Sqlite {
    fn begin(&mut self, mut manner: Manner) -> Result<()> {
        if manner.care == Care::Alone {
            // Here a savepoint costs less than running a job twice.
            manner.care = Care::Careful;
        }
        if manner.loads != self.turn.manner.loads {
            self.forms = Forms::default();
        }
        self.stamp_now = None;
        let patience = manner.lock_time.saturating_sub(manner.waited);
        let patience = patience.clamp(Duration::from_millis(20), Duration::from_secs(24 * 3600));
        self.turn.next(manner);
        self.set_up(patience).map_err(|error| cannot_open(&self.location, &error))?;
        if self.access == Access::Read {
            return self.own("BEGIN", &[]).map(drop);
        }
        self.place_undo_log()?;
        self.share.wait();
        // Taking the write lock first means that no fact can change between a check and its effect.
        self.own("BEGIN IMMEDIATE", &[])?;
        self.share.lock();
        Ok(())
    }

    fn run(&mut self, tasks: &[Task], until: Option<Instant>) -> Result<usize> {
        for (at, task) in tasks.iter().enumerate() {
            if at > 0 && until.is_some_and(|until| Instant::now() > until) {
                return Ok(at);
            }
            self.turn.restart_clock();
            for answers in gather(std::slice::from_ref(task), |lookups| self.select(lookups))? {
                task.begin(self, &answers.rows)?(self)?;
            }
        }
        Ok(tasks.len())
    }

    fn commit(&mut self) -> Result<()> {
        if self.access == Access::Write { self.own("COMMIT", &[]).map(drop) } else { Ok(()) }
    }

    fn end(&mut self) {
        self.roll_back();
        self.share.unlock();
    }
}

impl Sqlite {
    fn set_up(&mut self, patience: Duration) -> rusqlite::Result<()> {
        self.db.busy_timeout(patience)?;
        if self.is_set_up {
            return Ok(());
        }
        self.db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")?;
        if self.access == Access::Write {
            use_wal(&self.db, patience)?;
            self.db.execute_batch(WRITERS_SETTINGS)?;
        }
        self.is_set_up = true;
        Ok(())
    }

    /// SQLite copies each page that a statement or a savepoint may have to put back. Memory is faster,
    /// but one statement of housekeeping can change a whole table.
    fn place_undo_log(&mut self) -> Result<()> {
        let is_in_memory = !self.turn.manner.is_housekeeping;
        if self.undoes_in_memory != is_in_memory {
            let place = if is_in_memory { "MEMORY" } else { "FILE" };
            self.db.pragma_update(None, "temp_store", place).map_err(|error| self.error(&error))?;
            self.undoes_in_memory = is_in_memory;
        }
        Ok(())
    }

    /// Stops at the first that is refused.
    fn select(&mut self, lookups: &[&Lookup<'_>]) -> Result<Vec<Found>> {
        let mut all = Vec::new();
        for lookup in lookups {
            all.push(refusable(self.run(
                lookup.statement(),
                &lookup.values,
                lookup.cap,
                Access::Read,
            ))?);
            if all.last().is_some_and(Found::is_err) {
                break;
            }
        }
        Ok(all)
    }

    pub(super) fn roll_back(&mut self) {
        if !self.db.is_autocommit() {
            // If this fails too, the next BEGIN reports it.
            let _ = self.own("ROLLBACK", &[]);
        }
    }
}

/// SQLite's writers poll for the lock, so one that never rests would keep the application's out.
/// This leaves the lock free for a share of the time.
#[derive(Default)]
pub(super) struct Share {
    owed: Duration,
    locked: Option<Instant>,
    freed: Option<Instant>,
}

impl Share {
    const ONE_IN: u32 = 12;
    const LEAST: Duration = Duration::from_millis(5);
    /// Longer than SQLite's own handler sleeps between two tries.
    const MOST: Duration = Duration::from_millis(120);

    fn wait(&mut self) {
        self.owed = self
            .owed
            .saturating_sub(self.freed.take().map(|freed| freed.elapsed()).unwrap_or_default());
        if self.owed > Self::LEAST {
            std::thread::sleep(std::mem::take(&mut self.owed).min(Self::MOST));
        }
    }

    fn lock(&mut self) {
        self.locked = Some(Instant::now());
    }

    fn unlock(&mut self) {
        self.owed +=
            self.locked.take().map(|locked| locked.elapsed() / Self::ONE_IN).unwrap_or_default();
        self.freed = Some(Instant::now());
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
