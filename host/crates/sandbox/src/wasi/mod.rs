//! Inert WASI. Stock toolchains import it unasked, so it links, but nothing is behind it.
//!
//! Only the bindings and the stream and poll plumbing come from wasmtime-wasi. Its file system
//! and sockets are never linked.

mod absent;
mod clocks;
mod random;
mod stdio;

use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::p2::bindings::{cli, clocks as time, io, random as entropy};

use super::Start;
use super::binary::Import;
use super::imports::State;
use super::limiter::MAX_HANDLES;
use super::log::Log;

pub(super) struct Inert {
    table: ResourceTable,
    clock: clocks::Clock,
    random: random::Seeded,
    log: Log,
}

impl Inert {
    pub fn new(start: &Start, log: Log) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self {
            table,
            clock: clocks::Clock::new(start.now),
            random: random::Seeded::new(start.seed),
            log,
        }
    }
}

pub(super) fn link(linker: &mut Linker<State>, imports: &[Import]) -> wasmtime::Result<()> {
    if !imports.iter().any(|import| import.name.starts_with("wasi:")) {
        return Ok(());
    }
    io::error::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi.table)?;
    io::poll::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi.table)?;
    io::streams::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi.table)?;
    cli::stdin::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi)?;
    cli::stdout::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi)?;
    cli::stderr::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi)?;
    time::wall_clock::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi)?;
    time::monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi)?;
    entropy::random::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi.random)?;
    entropy::insecure::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi.random)?;
    entropy::insecure_seed::add_to_linker::<_, HasSelf<_>>(linker, |state| &mut state.wasi.random)?;
    imports.iter().try_for_each(|import| absent::link(linker, import))
}
