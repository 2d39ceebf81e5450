//! The parts of a manifest that configure the host, and that need no database to read.

use std::time::Duration;

use crate::value::{Text, Value};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub agent: Agent,
    pub database: Database,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub component: Option<String>,
    pub sha256: Option<String>,
    /// The menu, if it is narrower than all the actions.
    pub actions: Option<Vec<Text>>,
    /// Whether the inert WASI interfaces may be imported.
    pub wasi: bool,
    pub config: Value,
}

#[derive(Clone, Debug)]
pub(crate) struct Database {
    pub url: Url,
    pub read_url: Option<Url>,
    pub setup: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Url {
    Literal(String),
    /// The name of the environment variable that holds it.
    Env(String),
}

/// See `[limits]` in docs/manifest.md.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub fuel: u64,
    pub time: Duration,
    pub memory: usize,
    pub reads: usize,
    pub proposals: usize,
    pub log: usize,
    pub message: usize,
    pub rows: usize,
    pub sql_time: Duration,
    pub lock_time: Duration,
    pub steps: u64,
    pub concurrency: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 5_000_000_000,
            time: Duration::from_secs(60),
            memory: 128 << 20,
            reads: 1_000,
            proposals: 1_000,
            log: 256 << 10,
            message: 1 << 20,
            rows: 100_000,
            sql_time: Duration::from_secs(5),
            lock_time: Duration::from_secs(10),
            steps: 5_000_000,
            concurrency: 64,
        }
    }
}
