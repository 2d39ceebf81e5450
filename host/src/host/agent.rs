//! The agent's component: finding it, vetting it and compiling it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::project::off_runtime;
use super::{Error, ErrorKind, files};
use crate::policy::Settings;
use crate::sandbox::{self, Binary, Sandbox};

/// The manifest's agent. It is compiled when it is first run, since `apply` needs none.
pub(crate) struct Agent {
    pub path: Option<PathBuf>,
    pin: Option<String>,
    pub wasi: bool,
    limits: sandbox::Limits,
    sandbox: OnceCell<Arc<Sandbox>>,
}

impl Agent {
    pub fn new(path: Option<PathBuf>, Settings { agent, limits, .. }: &Settings) -> Self {
        let limits = sandbox::Limits {
            fuel: limits.fuel,
            time: limits.time,
            memory: limits.memory,
            reads: limits.reads,
            log: limits.log,
            message: limits.message,
            concurrency: limits.concurrency,
        };
        Self { path, pin: agent.sha256.clone(), wasi: agent.wasi, limits, sandbox: OnceCell::new() }
    }

    pub async fn sandbox(self: &Arc<Self>) -> Result<Arc<Sandbox>, Error> {
        let agent = self.clone();
        let load = move || {
            let sandbox = Sandbox::load(&agent.binary()?, agent.wasi, agent.limits);
            sandbox.map(Arc::new).map_err(|why| agent.refusal(&why))
        };
        self.sandbox.get_or_try_init(|| off_runtime(load)).await.cloned()
    }

    pub fn binary(&self) -> Result<Binary, Error> {
        let Some(path) = &self.path else {
            return Err(Error::new(
                ErrorKind::Agent,
                "there is no agent to run: set `component` under [agent], or pass --agent",
            ));
        };
        let binary = read_binary(path)?;
        match &self.pin {
            Some(pin) if *pin != binary.sha256 => Err(self.refusal(&format!(
                "its SHA-256 is {}, and the manifest pins {pin}",
                binary.sha256
            ))),
            _ => Ok(binary),
        }
    }

    fn refusal(&self, why: &str) -> Error {
        refusal(self.path.as_deref().unwrap_or(Path::new("the agent")), why)
    }
}

pub(super) fn read_binary(path: &Path) -> Result<Binary, Error> {
    let bytes = files::read_bytes(path, Binary::MAX_BYTES)
        .map_err(|why| Error::new(ErrorKind::Agent, why))?;
    Binary::read(bytes).map_err(|why| refusal(path, &why))
}

/// In one line, whatever the engine had to say.
fn refusal(path: &Path, why: &str) -> Error {
    Error::new(
        ErrorKind::Agent,
        format!(
            "cannot use {}: {}",
            path.display(),
            why.split_whitespace().collect::<Vec<_>>().join(" ")
        ),
    )
}
