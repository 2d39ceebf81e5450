//! Write transactions, each on a connection of its own, and run again when they conflict.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use proviso_policy::value::Access;
use tokio_postgres::error::Severity;

use super::wire::{Failed, message};
use super::{Location, NO_CAP, Postgres};
use crate::pool::Pool;
use crate::writer::Isolation;
use crate::{Connection, Result, StoreError, Timeouts, tables};

const CONNECTIONS: usize = 16;

#[derive(Clone)]
pub struct Transactions {
    pool: Arc<Pool<Postgres>>,
    /// Jobs that keep conflicting take turns, so that a hot key makes a queue and not a storm.
    queue: Arc<Mutex<()>>,
}

impl Transactions {
    /// Blocks.
    pub fn open(location: Location, timeouts: Timeouts, sealed: BTreeSet<String>) -> Result<Self> {
        let sealed = Arc::new(sealed);
        let pool = Pool::new(CONNECTIONS, move || {
            Ok(Postgres {
                sealed: sealed.clone(),
                ..Postgres::open(&location, Access::Write, timeouts)?
            })
        });
        pool.with(|postgres| match postgres.snapshot(|postgres| tables::format(postgres))? {
            tables::FORMAT => Ok(()),
            _ => postgres.transaction(Isolation::Housekeeping, false, &mut tables::migrate),
        })??;
        Ok(Self { pool, queue: Arc::default() })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        isolation: Isolation,
        mut job: impl FnMut(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let queue = self.queue.clone();
        let run = self.pool.run(move |postgres| {
            let (mut tries, mut careful, mut since) = (0, false, None::<Instant>);
            loop {
                let turn =
                    (tries >= 2).then(|| queue.lock().unwrap_or_else(PoisonError::into_inner));
                let result = postgres.transaction(isolation, careful, &mut job);
                drop(turn);
                let has_time =
                    since.get_or_insert_with(Instant::now).elapsed() < postgres.timeouts.lock;
                // Turning careful is no conflict, and happens once.
                if result.is_ok()
                    || !postgres.job.again
                    || !has_time && careful == postgres.job.careful
                {
                    return result;
                }
                (tries, careful) = (tries + 1, postgres.job.careful);
                let most = 250 << tries.min(7);
                std::thread::sleep(Duration::from_micros(getrandom::u64().unwrap_or(most) % most));
            }
        });
        run.await
    }
}

impl Postgres {
    fn transaction<T>(
        &mut self,
        isolation: Isolation,
        careful: bool,
        job: &mut impl FnMut(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        self.job.again = false;
        let begun = match isolation {
            Isolation::Serializable => self.begin("BEGIN ISOLATION LEVEL SERIALIZABLE", careful),
            Isolation::Housekeeping => {
                self.begin("BEGIN ISOLATION LEVEL READ COMMITTED", careful).and_then(|()| {
                    self.own("SELECT 1 FROM pg_advisory_xact_lock(hashtext('proviso'))", &[])
                        .map(drop)
                })
            }
        };
        let result =
            begun.and_then(|()| job(self)).and_then(|output| self.commit().map(|()| output));
        if result.is_err() {
            self.roll_back();
        }
        result.map_err(|error| match error {
            StoreError::Refused(why) => StoreError::Aborted(why),
            other => other,
        })
    }

    fn commit(&mut self) -> Result<()> {
        self.run_deferred()?;
        if self.job.careful {
            // Only here does a job go on after an error. Committing a transaction that has failed
            // would roll it back and report success, where any other statement fails.
            self.own("SET CONSTRAINTS ALL DEFERRED", &[])?;
        }
        let commit = match self.own.get("COMMIT") {
            Some(commit) => Ok(commit.clone()),
            None => self.wire.prepare("COMMIT", &[]),
        };
        let commit = commit
            .map_err(|(Failed::Queued(error) | Failed::This(error))| self.own_error(&error))?;
        let commit = self.own.entry("COMMIT".to_owned()).or_insert(commit).clone();
        match self.wire.query(&commit, &[], NO_CAP) {
            Ok(_) => Ok(()),
            Err(Failed::Queued(error) | Failed::This(error))
                if error
                    .as_db_error()
                    .is_none_or(|db| db.parsed_severity() != Some(Severity::Error)) =>
            {
                Err(StoreError::InDoubt(format!(
                    "the database went away during a commit ({}); `proviso show` will say whether it took place",
                    message(&error)
                )))
            }
            Err(Failed::Queued(error)) => Err(self.own_error(&error)),
            Err(Failed::This(error)) => Err(self.error(&error)),
        }
    }
}
