//! An agent's or a reviewer's component: finding it, vetting it and compiling it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proviso_policy::Settings;
use proviso_policy::value::sha256;
use proviso_sandbox::{Binary, CompileLimits, Limits, Sandbox, World};
use tokio::sync::OnceCell;

use super::thread::off_runtime;
use crate::{Error, ErrorKind, files};

/// Stands in the place of a path, for the agent that is part of the host.
pub(crate) const BUILTIN_CHAT: &str = "builtin:chat";

/// Each [`BUILTIN_CHAT`] that has been released, and the present one. Their runs have to replay,
/// and their users have no file to name.
const BUILTIN_CHATS: [&[u8]; 2] = [
    include_bytes!("../../builtin/released/chat-1.wasm"),
    include_bytes!("../../builtin/chat.wasm"),
];

/// It is compiled when it is first run, since `apply` needs no agent.
pub(crate) struct Component {
    pub path: Option<PathBuf>,
    pin: Option<String>,
    /// The hash that a run recorded, which chooses among the releases of a built-in agent.
    recorded: Option<String>,
    /// Its bytes, if it is not read from `path`.
    bytes: Option<Arc<[u8]>>,
    world: World,
    pub wasi: bool,
    limits: Limits,
    sandbox: OnceCell<Arc<Sandbox>>,
}

impl Component {
    pub fn new(
        world: World,
        path: Option<PathBuf>,
        pin: Option<String>,
        settings: &Settings,
    ) -> Self {
        let limits = &settings.limits;
        let limits = Limits {
            fuel: limits.fuel,
            time: limits.time,
            memory: limits.memory,
            reads: limits.reads,
            log: limits.log,
            message: limits.message,
            concurrency: limits.concurrency,
            compile: CompileLimits { time: limits.compile_time, memory: limits.compile_memory },
        };
        Self {
            path,
            pin,
            recorded: None,
            bytes: None,
            world,
            wasi: settings.agent.wasi,
            limits,
            sandbox: OnceCell::new(),
        }
    }

    /// An agent that was uploaded.
    pub fn of_bytes(bytes: Arc<[u8]>, settings: &Settings) -> Self {
        Self { bytes: Some(bytes), ..Self::new(World::Agent, None, None, settings) }
    }

    /// The same file, under the limits of a recorded manifest and with no pin.
    pub fn for_replay(self, settings: &Settings, sha256: String) -> Self {
        Self { recorded: Some(sha256), ..Self::new(self.world, self.path, None, settings) }
    }

    /// Whether there is something to load. A policy is often written before its agent is built.
    pub fn exists(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path == BUILTIN_CHAT || path.exists())
    }

    pub async fn sandbox(self: &Arc<Self>) -> Result<Arc<Sandbox>, Error> {
        let agent = self.clone();
        let load = move || {
            let sandbox = Sandbox::load(&agent.binary()?, agent.world, agent.wasi, agent.limits);
            sandbox.map(Arc::new).map_err(|why| agent.refusal(&why))
        };
        self.sandbox.get_or_try_init(|| off_runtime(load)).await.cloned()
    }

    /// As [`Self::binary`], with any reason that loading it would find to refuse it.
    pub fn inspected(&self) -> Result<Binary, Error> {
        Ok(inspected(self.binary()?, &[self.world], self.wasi, self.limits.compile))
    }

    pub fn binary(&self) -> Result<Binary, Error> {
        let binary = Binary::read(self.bytes()?).map_err(|why| self.refusal(&why))?;
        match &self.pin {
            Some(pin) if *pin != binary.sha256 => Err(self.refusal(&format!(
                "its SHA-256 is {}, and the manifest pins {pin}",
                binary.sha256
            ))),
            _ => Ok(binary),
        }
    }

    pub fn bytes(&self) -> Result<Vec<u8>, Error> {
        if let Some(bytes) = &self.bytes {
            return Ok(bytes.to_vec());
        }
        let Some(path) = &self.path else {
            return Err(Error::new(
                ErrorKind::Agent,
                "there is no agent to run: set `component` under [agent], or pass --agent",
            ));
        };
        read_bytes(path, self.recorded.as_deref())
    }

    pub(super) fn refusal(&self, why: &str) -> Error {
        refusal(self.path.as_deref().unwrap_or(Path::new("the component")), why)
    }
}

/// A component that no manifest names may be of either world.
pub(crate) fn inspect_binary(path: &Path) -> Result<Binary, Error> {
    Ok(inspected(
        Binary::read(read_bytes(path, None)?).map_err(|why| refusal(path, &why))?,
        &[World::Agent, World::Reviewer],
        true,
        CompileLimits::BY_SIZE,
    ))
}

fn inspected(mut binary: Binary, worlds: &[World], wasi: bool, limits: CompileLimits) -> Binary {
    if let Some(why) = Sandbox::refusal(&binary, worlds, wasi, limits) {
        binary.unbounded = Some(one_line(&why));
    }
    binary
}

fn read_bytes(path: &Path, recorded: Option<&str>) -> Result<Vec<u8>, Error> {
    let [.., present] = BUILTIN_CHATS;
    let then = || {
        BUILTIN_CHATS.into_iter().find(|bytes| recorded.is_some_and(|hash| hash == sha256(bytes)))
    };
    Ok(match path == BUILTIN_CHAT {
        true => then().unwrap_or(present).to_vec(),
        false => files::read_bytes(path, Binary::MAX_BYTES).map_err(|why| {
            let help = if path.exists() { "" } else { "; `proviso build` makes a component" };
            Error::new(ErrorKind::Agent, why + help)
        })?,
    })
}

fn refusal(path: &Path, why: &str) -> Error {
    Error::new(ErrorKind::Agent, format!("cannot use {}: {}", path.display(), one_line(why)))
}

/// Whatever the engine had to say.
fn one_line(why: &str) -> String {
    why.split_whitespace().collect::<Vec<_>>().join(" ")
}
