//! The wasmtime engine: deterministic, metered and pooled.

use std::time::Duration;

use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, WasmFeatures,
};

use super::limiter::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

/// How long a guest computes before others get their turn and its time limit is looked at.
const TICK: Duration = Duration::from_millis(5);

pub(super) fn start(concurrency: usize) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    let unwanted =
        WasmFeatures::GC | WasmFeatures::THREADS | WasmFeatures::MEMORY64 | WasmFeatures::CM_ASYNC;
    config
        .wasm_features(unwanted, false)
        .consume_fuel(true)
        .epoch_interruption(true)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        // An interpreter starts with megabytes of data, which should be mapped and not copied.
        .memory_guaranteed_dense_image_size(64 << 20);
    let pooled = Engine::new(
        config.clone().allocation_strategy(InstanceAllocationStrategy::Pooling(pool(concurrency))),
    );
    // The pool reserves much address space. Where that is capped, each run maps its own.
    let engine = pooled.or_else(|_| {
        Engine::new(config.memory_reservation(0).memory_reservation_for_growth(16 << 20))
    })?;

    let weak = engine.weak();
    std::thread::Builder::new().name("proviso-epoch".into()).spawn(move || {
        while weak.upgrade().inspect(Engine::increment_epoch).is_some() {
            std::thread::sleep(TICK);
        }
    })?;
    Ok(engine)
}

/// Sized so that every run can have the most that a component is allowed.
fn pool(runs: usize) -> PoolingAllocationConfig {
    let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(count(runs))
        .total_stacks(count(runs))
        .total_core_instances(count(runs * MAX_INSTANCES))
        .total_memories(count(runs * MAX_MEMORIES))
        .total_tables(count(runs * MAX_TABLES))
        .max_core_instances_per_component(count(MAX_INSTANCES))
        .max_memories_per_component(count(MAX_MEMORIES))
        .max_memories_per_module(count(MAX_MEMORIES))
        .max_tables_per_component(count(MAX_TABLES))
        .max_tables_per_module(count(MAX_TABLES))
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(8 << 20)
        .max_core_instance_size(2 << 20)
        .linear_memory_keep_resident(256 << 10)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
