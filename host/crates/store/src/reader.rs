//! Connections that cannot write.

use std::sync::Arc;

use proviso_policy::value::{Access, Described, SqlProblem, Type};

use super::pool::Pool;
#[cfg(feature = "postgres")]
use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::{Connection, Location, Result, Timeouts, tables};

#[derive(Clone)]
pub struct Reader(Arc<Pool<Either>>);

enum Either {
    Sqlite(Box<Sqlite>),
    #[cfg(feature = "postgres")]
    Postgres(Box<Postgres>),
}

impl Either {
    fn snapshot<T>(&mut self, job: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.snapshot(job),
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => postgres.snapshot(|postgres| job(postgres)),
        }
    }
}

impl Reader {
    const CONNECTIONS: usize = 8;

    /// Blocks.
    pub fn open(location: Location, timeouts: Timeouts) -> Result<Self> {
        let pool = Pool::new(Self::CONNECTIONS, move || match &location {
            Location::Sqlite(file) => {
                Ok(Either::Sqlite(Box::new(Sqlite::open(file, Access::Read, timeouts)?)))
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(server) => {
                Ok(Either::Postgres(Box::new(Postgres::open(server, Access::Read, timeouts)?)))
            }
        });
        pool.with(|first| first.snapshot(tables::format))??;
        Ok(Self(pool))
    }

    /// Runs `job` on one snapshot of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.run(|connection| connection.snapshot(job)).await
    }

    /// Blocks.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub fn describe(
        &self,
        sql: &str,
        params: &[Type],
        access: Access,
    ) -> std::result::Result<Described, SqlProblem> {
        let described = self.0.with(|connection| match connection {
            Either::Sqlite(sqlite) => sqlite.describe(sql, access),
            #[cfg(feature = "postgres")]
            Either::Postgres(postgres) => postgres.describe(sql, params, access),
        });
        described.map_err(|error| SqlProblem::new(error.to_string()))?
    }
}
