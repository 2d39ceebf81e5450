//! Where a PostgreSQL database is, and the making of scratch ones.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use proviso_policy::value::{Access, sha256};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::Trust;
use super::wire::{Wire, message};
use crate::location::Script;
use crate::{Result, StoreError};

#[derive(Clone, Debug)]
pub struct Location {
    /// Its `Debug` leaves the password out.
    pub(super) config: Arc<Config>,
    pub(super) trust: Trust,
    /// The most that a process opens to it.
    connections: usize,
    scratch: Option<Arc<Scratch>>,
}

const CONNECTIONS: usize = 24;

/// One that reads, one that writes, and its witness.
const LEAST_CONNECTIONS: usize = 3;

/// Drops a scratch database when its last user goes.
#[derive(Debug)]
struct Scratch {
    server: Location,
    name: String,
}

impl Location {
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        let invalid =
            |why: &str| StoreError::Unavailable(format!("the PostgreSQL URL is not valid: {why}"));
        // The driver knows neither the modes that verify, nor where the roots are, nor our pool.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let is_ours = |pair: &&str| {
            ["sslmode=", "sslrootcert=", "connections="].iter().any(|key| pair.starts_with(key))
        };
        let (ours, others): (Vec<_>, Vec<_>) = query.split('&').partition(is_ours);
        let ours = ours.join("&");
        let option = |name| {
            form_urlencoded::parse(ours.as_bytes())
                .find(|(key, _)| key == name)
                .map(|(_, value)| value)
        };
        let mut config: Config = format!("{address}?{}", others.join("&"))
            .parse()
            .map_err(|error| invalid(&message(&error)))?;

        let (mode, verifies) = match option("sslmode").as_deref() {
            Some("disable") => (SslMode::Disable, false),
            None | Some("prefer") => (SslMode::Prefer, false),
            Some("require") => (SslMode::Require, false),
            Some("verify-full" | "verify-ca") => (SslMode::Require, true),
            Some(_) => {
                return Err(invalid("`sslmode` must be disable, prefer, require or verify-full"));
            }
        };
        let trust = match option("sslrootcert").as_deref() {
            None if !verifies => Trust::Anyone,
            None | Some("system") => Trust::System,
            Some(file) => Trust::Roots(base.join(file)),
        };
        let connections =
            option("connections").map_or(Some(CONNECTIONS), |count| count.parse().ok());
        let connections = connections.filter(|count| *count >= LEAST_CONNECTIONS);
        let connections = connections.ok_or_else(|| {
            invalid(&format!("`connections` must be a number, and at least {LEAST_CONNECTIONS}"))
        })?;
        let is_checked = !matches!(trust, Trust::Anyone) && mode == SslMode::Prefer;
        config.ssl_mode(if is_checked { SslMode::Require } else { mode });
        if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD")) {
            config.password(password.as_encoded_bytes());
        }
        if config.get_application_name().is_none() {
            config.application_name("proviso");
        }
        // So that a server that has vanished is noticed.
        config.keepalives_idle(Duration::from_secs(10)).tcp_user_timeout(Duration::from_secs(30));
        Ok(Self { config: Arc::new(config), trust, connections, scratch: None })
    }

    pub fn identity(&self) -> String {
        sha256(format!(
            "{:?}",
            (&self.config, self.config.get_password(), &self.trust, self.connections)
        ))
    }

    /// A lane that writes has two connections, and one that reads has one.
    pub fn lanes(&self, access: Access) -> usize {
        let writing = self.connections / LEAST_CONNECTIONS;
        if access == Access::Write { writing } else { self.connections - 2 * writing }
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

        let mut config = Config::clone(&server.config);
        config.dbname(&name);
        let trust = server.trust.clone();
        let made = Self {
            config: Arc::new(config),
            trust,
            connections: server.connections,
            scratch: Some(Arc::new(Scratch { server, name })),
        };
        let wire = Wire::connect(&made)?;
        for (name, sql) in scripts {
            wire.script(sql)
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
        let name = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "PostgreSQL database `{name}` on {host}"),
            _ => write!(f, "PostgreSQL database `{name}`"),
        }
    }
}
