//! A compiled component, linked to the host's imports, and the choice of where a run of it goes.

use std::sync::Arc;

use tokio::sync::OnceCell;
use wasmtime::component::{Component, ComponentExportIndex, HasSelf, InstancePre, Linker};

use super::binary::Import;
use super::engine::Shared;
use super::imports::{Agent, State};
use super::pool::{Place, Share};
use super::{Binary, CompileLimits, World, cache, wasi};

pub(super) const UNCOMPILED: &str = "it cannot be compiled";

pub(super) struct Program {
    linked: Linked,
    /// Made for the first run that finds no place in the pool.
    overflow: OnceCell<Linked>,
    imports: Arc<[Import]>,
    export: &'static str,
    share: Share,
    shared: Arc<Shared>,
}

/// Ready to instantiate, in one engine.
pub(super) struct Linked {
    pub instance: InstancePre<State>,
    pub entry: ComponentExportIndex,
}

impl Program {
    /// Blocks while it compiles. The error is a sentence about the component.
    pub fn load(binary: &Binary, world: World, limits: CompileLimits) -> Result<Self, String> {
        let (name, export) = match world {
            World::Agent => ("agent", "run"),
            World::Reviewer => ("reviewer", "review"),
        };
        let shared =
            Shared::get().map_err(|error| format!("the Wasm engine did not start: {error:#}"))?;
        let component = cache::compile(&shared, binary, limits)
            .map_err(|error| format!("{UNCOMPILED}: {error:#}"))?;
        let linked = link(&component, &binary.imports, export).map_err(|error| {
            format!("it does not fit the world proviso:agent/{name}: {error:#}")
        })?;
        Ok(Self {
            linked,
            overflow: OnceCell::new(),
            imports: binary.imports.as_slice().into(),
            export,
            share: Share::new(),
            shared,
        })
    }

    /// Never waits for another run to end. An agent keeps its place while its reviewer runs, so
    /// agents that filled the pool would wait for ever.
    pub async fn place(&self) -> wasmtime::Result<(&Linked, Option<Place<'_>>)> {
        let Some(pool) = &self.shared.pool else { return Ok((&self.linked, None)) };
        match pool.take(&self.share) {
            Some(place) => Ok((&self.linked, Some(place))),
            None => Ok((self.overflow.get_or_try_init(|| self.link_overflow()).await?, None)),
        }
    }

    async fn link_overflow(&self) -> wasmtime::Result<Linked> {
        let engine = self.shared.overflow()?.clone();
        let original = self.linked.instance.component().clone();
        let (imports, export) = (self.imports.clone(), self.export);
        // An interpreter's machine code is tens of megabytes.
        let copy = tokio::task::spawn_blocking(move || {
            let code = original.serialize()?;
            #[expect(unsafe_code)]
            // SAFETY: the bytes are the whole output of `serialize`, and never left this process.
            let component = unsafe { Component::deserialize(&engine, code) }?;
            link(&component, &imports, export)
        });
        copy.await?
    }
}

fn link(component: &Component, imports: &[Import], export: &str) -> wasmtime::Result<Linked> {
    let mut linker = Linker::new(component.engine());
    Agent::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    wasi::link(&mut linker, imports)?;
    let entry = component.get_export_index(None, export);
    let entry = entry.ok_or_else(|| wasmtime::format_err!("it does not export `{export}`"))?;
    Ok(Linked { instance: linker.instantiate_pre(component)?, entry })
}
