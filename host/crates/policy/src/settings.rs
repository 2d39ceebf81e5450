//! The parts of a manifest that configure the host, and that need no database to read.

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::tz::TimeZone;

use crate::value::{Service, Setting, Text, Value};

#[derive(Clone, Debug)]
pub struct Settings {
    pub agent: Agent,
    pub database: Database,
    pub limits: Limits,
    pub services: IndexMap<Text, Service>,
    pub model: Option<Model>,
    pub reviewers: IndexMap<Text, Reviewer>,
    pub notify: Option<Notify>,
}

impl Settings {
    /// Says where the relative paths of its services and its model start.
    pub fn set_folder(&mut self, folder: &Path) {
        let model = self.model.iter_mut().filter_map(|model| match &mut model.source {
            ModelSource::Endpoint(service) => Some(&mut **service),
            ModelSource::Script(_) => None,
        });
        self.services
            .values_mut()
            .chain(model)
            .chain(self.notify.iter_mut().map(|notify| &mut notify.service))
            .for_each(|service| service.folder = folder.to_owned());
    }
}

#[derive(Clone, Debug)]
pub struct Agent {
    /// Tells apart the holds, outbox, keys and sessions of manifests that share a database.
    pub name: Text,
    pub component: Option<String>,
    pub sha256: Option<String>,
    /// Whether an uploaded component may take the place of `component`.
    pub deploy: bool,
    /// The menu, if it is narrower than all the actions.
    pub actions: Option<Vec<Text>>,
    /// Whether it may use `[model]`.
    pub model: bool,
    /// Whether the inert WASI interfaces may be imported.
    pub wasi: bool,
    pub config: Value,
}

#[derive(Clone, Debug)]
pub struct Database {
    pub url: Setting,
    pub read_url: Option<Setting>,
    pub setup: Vec<String>,
    /// In which PostgreSQL's `timestamp` columns are kept.
    pub time_zone: Option<TimeZone>,
    /// False if the manifest names none, and it is only for Proviso's own tables.
    pub is_users: bool,
}

impl Database {
    pub(crate) fn own() -> Self {
        let url = Setting::Literal("sqlite:proviso.db".to_owned());
        Self { url, read_url: None, setup: Vec::new(), time_zone: None, is_users: false }
    }
}

#[derive(Clone, Debug)]
pub struct Reviewer {
    pub component: String,
    pub sha256: Option<String>,
    /// Whether it may use `[model]`.
    pub model: bool,
    /// For one review. `limits.time` binds it too.
    pub time: Option<Duration>,
    pub config: Value,
}

/// The webhook that is told when something waits for a person.
#[derive(Clone, Debug)]
pub struct Notify {
    pub service: Service,
    pub secret: Setting,
    /// Where people reach the server, with no slash at its end.
    pub console: String,
}

/// See `[model]` in docs/manifest.md.
#[derive(Clone, Debug)]
pub struct Model {
    pub source: ModelSource,
    pub api: Api,
    pub name: String,
    pub tools: Tools,
    /// For one reply.
    pub max_tokens: u64,
    /// Fields of the request that the author sets, such as `temperature`.
    pub params: Value,
    /// For one run.
    pub calls: u64,
    pub tokens: u64,
    pub retries: u32,
}

#[derive(Clone, Debug)]
pub enum ModelSource {
    Endpoint(Box<Service>),
    /// A file of recorded replies.
    Script(String),
}

/// What an endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Completions,
    Responses,
    Messages,
}

/// How a model is made to call tools.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tools {
    Native,
    JsonSchema,
}

/// See `[limits]` in docs/manifest.md.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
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
    /// With none, they grow with the component.
    pub compile_time: Option<Duration>,
    pub compile_memory: Option<usize>,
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
            compile_time: None,
            compile_memory: None,
            concurrency: 64,
        }
    }
}
