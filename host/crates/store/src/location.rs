//! Which database, of either kind.

use std::fmt;
use std::path::Path;

use jiff::tz::TimeZone;
use proviso_policy::value::Access;

use crate::batch::Session;
#[cfg(feature = "postgres")]
use crate::postgres;
use crate::{Result, StoreError, sqlite};

#[derive(Clone, Debug)]
pub enum Location {
    Sqlite(sqlite::Location),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Location),
}

/// SQL to run on a new database, and what to call it in an error.
pub type Script = (String, String);

impl Location {
    /// A relative path in `url` starts at `base`. No error quotes the URL, which may hold a password.
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        let why = match url.split_once(':') {
            Some(("sqlite", path)) => return sqlite::Location::parse(path, base).map(Self::Sqlite),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                return postgres::Location::parse(url, base).map(Self::Postgres);
            }
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => {
                "this build of Proviso lacks the feature `postgres`"
            }
            _ => {
                "a database URL has to start with `sqlite:`, as in `sqlite:shop.db`, or with `postgres://`"
            }
        };
        Err(StoreError::Unavailable(why.into()))
    }

    /// Says where the clock was that wrote its times that have no zone.
    pub fn in_zone(self, zone: Option<TimeZone>) -> Result<Self> {
        match (self, zone) {
            (location, None) => Ok(location),
            #[cfg(feature = "postgres")]
            (Self::Postgres(mut server), zone) => {
                server.zone = zone;
                Ok(Self::Postgres(server))
            }
            (Self::Sqlite(_), Some(_)) => Err(StoreError::Unavailable(
                "`database.time_zone` is for PostgreSQL: in SQLite, a time with no offset is in UTC".into(),
            )),
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

    /// Whether it is a scratch database on a server.
    pub fn is_scratch(&self) -> bool {
        match self {
            Self::Sqlite(_) => false,
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.is_scratch(),
        }
    }

    /// Only a SQLite file can be found to be missing without opening it, and only one is ever made.
    pub fn exists(&self) -> bool {
        self.file().is_none_or(sqlite::Location::exists)
    }

    pub fn create(&self, scripts: &[Script]) -> Result<()> {
        self.file().map_or(Ok(()), |file| file.create(scripts))
    }

    /// Whether [`Self::create`] made it, and from other scripts than these. Blocks.
    pub fn was_made_otherwise(&self, scripts: &[Script]) -> bool {
        self.file().is_some_and(|file| file.was_made_otherwise(scripts))
    }

    /// Overwrites what is left of deleted rows in a SQLite file. Blocks.
    pub fn scrub(&self, patience: std::time::Duration) -> Result<()> {
        self.file().map_or(Ok(()), |file| file.scrub(patience))
    }

    /// Two locations with the same one can share their connections.
    pub(crate) fn identity(&self) -> String {
        match self {
            Self::Sqlite(file) => file.identity(),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.identity(),
        }
    }

    /// How many batches can run at once.
    pub(crate) fn lanes(&self, access: Access) -> usize {
        match (self, access) {
            (Self::Sqlite(_), Access::Read) => 8,
            (Self::Sqlite(_), Access::Write) => 1,
            #[cfg(feature = "postgres")]
            (Self::Postgres(server), _) => server.lanes(access),
        }
    }

    pub(crate) fn connect(&self, access: Access) -> Result<Box<dyn Session>> {
        Ok(match self {
            Self::Sqlite(file) => Box::new(sqlite::Sqlite::open(file, access)?),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => Box::new(postgres::Postgres::open(server, access)?),
        })
    }

    fn file(&self) -> Option<&sqlite::Location> {
        match self {
            Self::Sqlite(file) => Some(file),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        }
    }

    /// A new database after `scripts`, which goes when its last user does. It is on the same
    /// server as `beside`, if that is on one, and has nothing of that database in it. Blocks.
    pub fn scratch(beside: Option<&Self>, scripts: &[Script]) -> Result<Self> {
        match beside {
            #[cfg(feature = "postgres")]
            Some(Self::Postgres(server)) => server.scratch(false, scripts).map(Self::Postgres),
            _ => sqlite::Location::scratch(None, scripts).map(Self::Sqlite),
        }
    }

    /// A scratch copy of a scratch database, after `scripts`. Blocks.
    pub fn copy(&self, scripts: &[Script]) -> Result<Self> {
        match self {
            Self::Sqlite(file) => sqlite::Location::scratch(Some(file), scripts).map(Self::Sqlite),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.scratch(true, scripts).map(Self::Postgres),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => file.fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.fmt(f),
        }
    }
}
