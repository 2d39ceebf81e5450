//! The sandbox: a fresh instance for each run, inside fixed limits. It does not know that
//! databases or effects exist. Its guest can reach whatever [`Imports`] it is handed, and no more.
//!
//! This crate is internal to Proviso, and its API may change in any release. Use `proviso`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod allowlist;
mod binary;
mod cache;
mod compiler;
mod engine;
mod functions;
mod imports;
mod limiter;
mod log;
mod pool;
mod program;
mod wasi;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use proviso_policy::reach::ImportClass;
use proviso_policy::value::clip;
use tokio::sync::Semaphore;
use wasmparser::{Validator, WasmFeatures};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};

pub use self::binary::Binary;
pub use self::compiler::{CompileLimits, isolate_compiler, while_compiling};
use self::imports::State;
pub use self::imports::{Answer, Imports, Read, Stopped};
use self::limiter::Exceeded;
use self::program::Program;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub fuel: u64,
    pub time: Duration,
    pub memory: usize,
    pub reads: usize,
    pub log: usize,
    pub message: usize,
    pub concurrency: usize,
    pub compile: CompileLimits,
}

/// Which world of the WIT a component is of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum World {
    Agent,
    Reviewer,
}

/// All that a guest can learn of the outside, other than through its imports.
pub struct Start {
    pub request: String,
    pub now: Timestamp,
    pub seed: [u8; 32],
}

/// How a guest ended.
#[derive(Debug)]
pub enum Ending {
    Output(String),
    Error(String),
    Trap(String),
    Limit(String),
}

/// What a guest used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Used {
    pub fuel: u64,
    /// In bytes, at its most.
    pub memory: usize,
}

/// A compiled and linked component.
pub struct Sandbox {
    program: Program,
    limits: Limits,
    /// One permit for each run of `limits.concurrency`.
    turns: Semaphore,
    pub sha256: String,
}

fn vetted(
    binary: &Binary,
    world: World,
    wasi: bool,
    limits: CompileLimits,
) -> Result<Program, String> {
    binary.admit(wasi)?;
    let proposes =
        binary.imports.iter().any(|import| import.class(wasi) == Ok(ImportClass::Propose));
    if proposes && world == World::Reviewer {
        return Err("it imports proviso:agent/gate, and a reviewer may not propose".to_owned());
    }
    Program::load(binary, world, limits)
}

impl Sandbox {
    /// Why a component whose imports are allowed would be refused in each of `worlds`. It is compiled
    /// only where that is under limits, and otherwise just validated. Blocks.
    pub fn refusal(
        binary: &Binary,
        worlds: &[World],
        wasi: bool,
        limits: CompileLimits,
    ) -> Option<String> {
        binary.admit(wasi).ok()?;
        if !compiler::is_isolated() {
            let mut validator =
                Validator::new_with_features(WasmFeatures::default() - engine::UNWANTED);
            return validator
                .validate_all(&binary.component)
                .err()
                .map(|error| format!("{}: {error}", program::UNCOMPILED));
        }
        let mut first = None;
        for world in worlds {
            let why = vetted(binary, *world, wasi, limits).err()?;
            if why.starts_with(program::UNCOMPILED) {
                return Some(why);
            }
            first = first.or(Some(why));
        }
        first
    }

    /// Blocks while it compiles. The error is a sentence about the component.
    pub fn load(binary: &Binary, world: World, wasi: bool, limits: Limits) -> Result<Self, String> {
        Ok(Self {
            program: vetted(binary, world, wasi, limits.compile)?,
            limits,
            turns: Semaphore::new(limits.concurrency),
            sha256: binary.sha256.clone(),
        })
    }

    pub async fn run(&self, start: Start, imports: Box<dyn Imports>) -> (Ending, Used) {
        let _turn = self.turns.acquire().await;
        let (linked, _place) = match self.program.place().await {
            Ok(placed) => placed,
            Err(error) => return (self.explain(&error), Used::default()),
        };
        let mut store =
            Store::new(linked.instance.engine(), State::new(&start, imports, self.limits));
        let call = async {
            self.confine(&mut store)?;
            let instance = linked.instance.instantiate_async(&mut store).await?;
            let entry = instance.get_typed_func::<(&str,), (Answer,)>(&mut store, linked.entry)?;
            Ok(entry.call_async(&mut store, (&start.request,)).await?.0)
        };
        // The epoch callback stops a guest that computes, and this stops one that waits.
        let result = tokio::time::timeout(self.limits.time, call)
            .await
            .unwrap_or_else(|_| Err(Exceeded::Time.into()));
        // If the host has stopped listening, it knows why.
        let _ = store.data_mut().flush_log().await;
        let used = Used {
            fuel: self.limits.fuel.saturating_sub(store.get_fuel().unwrap_or(0)),
            memory: self.limits.memory - store.data().limiter.memory_left,
        };
        let ending = match result {
            Ok(Ok(text) | Err(text)) if text.len() > self.limits.message => {
                Ending::Limit(Exceeded::Message.explain(&self.limits))
            }
            Ok(Ok(output)) => Ending::Output(output),
            Ok(Err(error)) => Ending::Error(error),
            Err(error) => self.explain(&error),
        };
        (ending, used)
    }

    fn confine(&self, store: &mut Store<State>) -> wasmtime::Result<()> {
        let deadline = Instant::now() + self.limits.time;
        store.limiter(|state| &mut state.limiter);
        // Room to copy a message that is somewhat too large, so that the guest can be told so.
        store.set_hostcall_fuel(self.limits.message.saturating_mul(4).max(64 << 10));
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| match Instant::now() < deadline {
            true => Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))),
            false => Err(Exceeded::Time.into()),
        });
        store.set_fuel(self.limits.fuel)
    }

    fn explain(&self, error: &wasmtime::Error) -> Ending {
        let cause = error.root_cause().to_string();
        let exceeded = match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => Some(Exceeded::Fuel),
            Some(Trap::StackOverflow) => Some(Exceeded::Stack),
            // Wasmtime's error for this has no public type.
            None if cause.contains("fuel allocated for hostcalls") => Some(Exceeded::Message),
            None if error.is::<wasmtime::component::ResourceTableError>()
                && cause.contains("no free keys") =>
            {
                Some(Exceeded::Handles)
            }
            _ => error.downcast_ref::<Exceeded>().copied(),
        };
        if let Some(exceeded) = exceeded {
            return Ending::Limit(exceeded.explain(&self.limits));
        }
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let names = frames.iter().filter_map(|frame| {
            Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?)))
        });
        let frames = names.map(|name| format!("\n  in {}", clip(&name, 200)));
        Ending::Trap(format!("{}{}", clip(&cause, 1024), frames.collect::<String>()))
    }
}
