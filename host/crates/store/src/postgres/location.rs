//! Where a PostgreSQL database is, and the making of scratch ones.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use jiff::tz::TimeZone;
use proviso_policy::value::{Access, sha256};
use tokio_postgres::config::Host;

use super::script;
use super::url::{LEAST_CONNECTIONS, Url};
use super::wire::{Wire, message};
use crate::location::Script;
use crate::{Result, StoreError};

#[derive(Clone, Debug)]
pub struct Location {
    pub(super) url: Arc<Url>,
    /// Which of its hosts answered last.
    pub(super) last_host: Arc<AtomicUsize>,
    /// Where the clock was that a `timestamp` column was written by, if the manifest says.
    pub zone: Option<TimeZone>,
    scratch: Option<Arc<Scratch>>,
}

/// Drops a scratch database when its last user goes.
#[derive(Debug)]
struct Scratch {
    server: Location,
    name: String,
}

impl Location {
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        let url = Url::parse(url, base).map_err(|why| {
            StoreError::Unavailable(format!("the PostgreSQL URL is not valid: {why}"))
        })?;
        Ok(Self { url: Arc::new(url), last_host: Arc::default(), zone: None, scratch: None })
    }

    pub fn is_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    pub fn identity(&self) -> String {
        sha256(format!("{:?}", (&self.url, self.url.hosts[0].get_password(), &self.zone)))
    }

    /// A lane that writes has two connections, and one that reads has one.
    pub fn lanes(&self, access: Access) -> usize {
        let writing = self.url.connections / LEAST_CONNECTIONS;
        if access == Access::Write { writing } else { self.url.connections - 2 * writing }
    }

    /// A new database on the same server: empty, or a copy of this one.
    pub fn scratch(&self, copy: bool, scripts: &[Script]) -> Result<Self> {
        let server = self.scratch.as_ref().map_or(self, |scratch| &scratch.server).clone();
        let template =
            self.scratch.as_ref().filter(|_| copy).map_or("template0", |scratch| &scratch.name);
        let random =
            getrandom::u64().map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let name = format!("proviso_scratch_{random:016x}");
        Wire::connect(&server)?
            .script(&format!("CREATE DATABASE {name} TEMPLATE {template}"))
            .map_err(|error| {
                StoreError::Unavailable(format!(
                    "cannot make a scratch database beside {server}: {}",
                    message(&error)
                ))
            })?;

        let mut url = Url::clone(&server.url);
        for config in &mut url.hosts {
            config.dbname(&name);
        }
        let scratch = Some(Arc::new(Scratch { server, name }));
        let made = Self { url: Arc::new(url), scratch, ..self.clone() };
        for (name, sql) in scripts {
            // Each on a connection of its own, since a dump empties the search path.
            script::run(&Wire::connect(&made)?, sql)
                .map_err(|error| StoreError::Refused(format!("{name}: {}", message(&error))))?;
        }
        Ok(made)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let sql = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        // On a thread of its own, since this one may belong to a runtime.
        std::thread::scope(|scope| {
            drop(scope.spawn(|| Wire::connect(&self.server).map(|wire| wire.script(&sql).is_ok())))
        });
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.url.hosts[0];
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        match config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "PostgreSQL database `{name}` on {host}"),
            _ => write!(f, "PostgreSQL database `{name}`"),
        }
    }
}
