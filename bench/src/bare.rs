//! The floor: wasmtime on the settings that are fastest for it, with nothing that bounds a guest.
//! It has no fuel, epochs, limiter or time-out, and is called synchronously.

use std::path::Path;

use anyhow::{Result, anyhow};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker, ResourceTable};
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store,
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::guests::{ORDER, OUTCOME, REQUEST};

type Answer = std::result::Result<String, String>;

/// Made only if the guest calls WASI, so that one that does not pays nothing for it.
#[derive(Default)]
struct Wasi(Option<(WasiCtx, ResourceTable)>);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = self.0.get_or_insert_with(Default::default);
        WasiCtxView { ctx, table }
    }
}

pub struct Bare {
    linked: InstancePre<Wasi>,
    entry: ComponentExportIndex,
}

impl Bare {
    pub fn new(component: &Path) -> Result<Self> {
        // Where the kernel tells which pages were written, it pays to keep them all.
        let kept = match PoolingAllocationConfig::is_pagemap_scan_available() {
            true => 64 << 20,
            false => 0,
        };
        let mut pool = PoolingAllocationConfig::new();
        pool.linear_memory_keep_resident(kept)
            .table_keep_resident(1 << 20)
            .pagemap_scan(Enabled::Auto);
        pool.table_elements(100_000)
            .max_component_instance_size(8 << 20)
            .max_core_instance_size(2 << 20);
        let mut config = Config::new();
        config.memory_guaranteed_dense_image_size(64 << 20);
        let engine =
            Engine::new(config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool)))?;
        let component = Component::from_file(&engine, component)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        let answer = |text: &str| Ok((Answer::Ok(text.to_owned()),));
        let mut records = linker.instance("proviso:agent/records@0.1.0")?;
        records.func_wrap("query", move |_, _: (String, String)| answer(ORDER))?;
        records.func_wrap("outcome", move |_, _: (String,)| answer(OUTCOME))?;
        records.func_wrap("catalog", |_, ()| Ok((String::new(),)))?;
        let mut gate = linker.instance("proviso:agent/gate@0.1.0")?;
        gate.func_wrap("propose", |_, _: (String, String)| Ok((OUTCOME.to_owned(),)))?;
        for (interface, function) in [("verdicts", "report"), ("model", "chat"), ("log", "write")] {
            let mut unused = linker.instance(&format!("proviso:agent/{interface}@0.1.0"))?;
            unused
                .func_new(function, |_, _, _, _| Err(wasmtime::Error::msg("it is not canned")))?;
        }
        let entry = component.get_export_index(None, "run").ok_or(anyhow!("it is no agent"))?;
        Ok(Self { linked: linker.instantiate_pre(&component)?, entry })
    }

    pub fn run(&self) -> Result<String> {
        let mut store = Store::new(self.linked.engine(), Wasi::default());
        let run = self
            .linked
            .instantiate(&mut store)?
            .get_typed_func::<(&str,), (Answer,)>(&mut store, self.entry)?;
        run.call(&mut store, (REQUEST,))?.0.map_err(|error| anyhow!(error))
    }
}
