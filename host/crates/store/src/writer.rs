//! The only handle that can change the database.

use std::collections::BTreeSet;
use std::sync::Arc;

use proviso_policy::value::Access;

#[cfg(feature = "postgres")]
use super::postgres::Transactions;
use super::sqlite::{Committer, Sqlite};
use super::{Connection, Location, Result, Timeouts, tables};

#[derive(Clone)]
pub struct Writer(Either);

#[derive(Clone, Copy)]
pub(super) enum Isolation {
    Serializable,
    Housekeeping,
}

#[derive(Clone)]
enum Either {
    Sqlite(Arc<Committer>),
    #[cfg(feature = "postgres")]
    Postgres(Transactions),
}

impl Writer {
    /// Creates Proviso's tables if they are not there. Blocks. No effect will write a `sealed`
    /// table, even by a trigger that is added later.
    pub fn open(location: Location, timeouts: Timeouts, sealed: BTreeSet<String>) -> Result<Self> {
        Ok(Self(match location {
            Location::Sqlite(file) => {
                let mut sqlite = Sqlite::open(&file, Access::Write, timeouts)?;
                sqlite.seal(sealed);
                if tables::format(&mut sqlite)? < tables::FORMAT {
                    sqlite.transaction(|sqlite| tables::migrate(sqlite))?;
                }
                Either::Sqlite(Arc::new(Committer::start(sqlite, file)?))
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(server) => {
                Either::Postgres(Transactions::open(server, timeouts, sealed)?)
            }
        }))
    }

    /// Runs `job` in a serializable transaction, and answers once that is durable. The job may be
    /// run again after a rollback. Once it has begun, it runs to its end even if this future is
    /// dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnMut(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Isolation::Serializable, job).await
    }

    /// As [`Self::write`], for a job that looks across all runs and so would conflict with each.
    /// It excludes others of its kind, but it may see writes that commit while it runs.
    pub async fn housekeep<T: Send + 'static>(
        &self,
        job: impl FnMut(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Isolation::Housekeeping, job).await
    }

    /// SQLite has one writer at a time, which is stricter than either isolation.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    async fn run<T: Send + 'static>(
        &self,
        isolation: Isolation,
        job: impl FnMut(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.0 {
            Either::Sqlite(committer) => committer.write(job).await,
            #[cfg(feature = "postgres")]
            Either::Postgres(transactions) => transactions.run(isolation, job).await,
        }
    }
}
