//! The imports of proviso:agent. Each is counted, measured, and passed on to the host.

use async_trait::async_trait;
use wasmtime::Result;

use self::proviso::agent::{gate, log, model, records, verdicts};
use super::limiter::{Exceeded, Limiter};
use super::log::Log;
use super::wasi::Inert;
use super::{Limits, Start};

wasmtime::component::bindgen!({
    path: "wit",
    world: "agent",
    imports: { default: async | trappable },
    exports: { default: async },
});

/// JSON either way.
pub type Answer = std::result::Result<String, String>;

/// The host has ended the run.
#[derive(Debug, thiserror::Error)]
#[error("the host stopped the run")]
pub struct Stopped;

/// A call that changes nothing.
pub enum Read {
    Query { name: String, args: String },
    Report { name: String, args: String },
    Outcome { id: String },
    Catalog,
}

/// All that a guest can reach.
#[async_trait]
pub trait Imports: Send {
    async fn read(&mut self, read: Read) -> std::result::Result<Answer, Stopped>;
    async fn chat(&mut self, request: String) -> std::result::Result<Answer, Stopped>;
    async fn log(&mut self, level: &'static str, text: String) -> std::result::Result<(), Stopped>;
    async fn propose(
        &mut self,
        action: String,
        args: String,
    ) -> std::result::Result<String, Stopped>;
}

/// The host's side of one instance.
pub(super) struct State {
    imports: Box<dyn Imports>,
    reads_left: usize,
    max_message: usize,
    log: Log,
    pub limiter: Limiter,
    pub wasi: Inert,
}

impl State {
    pub fn new(start: &Start, imports: Box<dyn Imports>, limits: Limits) -> Self {
        let log = Log::new(limits.log);
        let (limiter, wasi) =
            (Limiter { memory_left: limits.memory }, Inert::new(start, log.clone()));
        Self { imports, reads_left: limits.reads, max_message: limits.message, log, limiter, wasi }
    }

    /// Goes before every other call, so that the ledger has things in the order they happened.
    pub async fn flush_log(&mut self) -> Result<()> {
        while let Some((level, text)) = self.log.next() {
            self.imports.log(level, text).await?;
        }
        Ok(())
    }

    /// Pays for a read that carries `bytes`.
    async fn begin_read(&mut self, bytes: usize) -> Result<()> {
        self.reads_left = self.reads_left.checked_sub(1).ok_or(Exceeded::Reads)?;
        if bytes > self.max_message {
            return Err(Exceeded::Message.into());
        }
        self.flush_log().await
    }
}

impl records::Host for State {
    async fn query(&mut self, name: String, args: String) -> Result<Answer> {
        self.begin_read(name.len() + args.len()).await?;
        Ok(self.imports.read(Read::Query { name, args }).await?)
    }

    async fn catalog(&mut self) -> Result<String> {
        self.begin_read(0).await?;
        self.imports.read(Read::Catalog).await?.map_err(wasmtime::Error::msg)
    }

    async fn outcome(&mut self, id: String) -> Result<Answer> {
        self.begin_read(id.len()).await?;
        Ok(self.imports.read(Read::Outcome { id }).await?)
    }
}

impl verdicts::Host for State {
    async fn report(&mut self, name: String, args: String) -> Result<Answer> {
        self.begin_read(name.len() + args.len()).await?;
        Ok(self.imports.read(Read::Report { name, args }).await?)
    }
}

impl model::Host for State {
    async fn chat(&mut self, request: String) -> Result<Answer> {
        self.begin_read(request.len()).await?;
        Ok(self.imports.chat(request).await?)
    }
}

impl log::Host for State {
    async fn write(&mut self, level: log::Level, text: String) -> Result<()> {
        let level = match level {
            log::Level::Debug => "debug",
            log::Level::Info => "info",
            log::Level::Warn => "warn",
            log::Level::Error => "error",
        };
        self.log.line(level, text.into_bytes())?;
        self.flush_log().await
    }
}

impl gate::Host for State {
    /// The gate has its own limits on the size and number of proposals, and records its refusals.
    async fn propose(&mut self, action: String, args: String) -> Result<String> {
        self.flush_log().await?;
        Ok(self.imports.propose(action, args).await?)
    }
}
