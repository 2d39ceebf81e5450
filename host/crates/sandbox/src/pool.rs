//! The places that are kept ready for runs. A place only makes a run start faster: a run that gets
//! none maps its own memory, under the same limits.

use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::{Enabled, PoolingAllocationConfig};

use super::limiter::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

/// Each reserves 16 GiB of address space, and adds a system call to the start of the process.
const PLACES: usize = 256;

/// The most that one sandbox holds, so that a crowded agent leaves places for the others.
const SHARE: usize = 64;

/// Wasmtime looks through the shards of its pool one by one, and could miss a last free slot that
/// moves between them meanwhile.
const SPARE: usize = 32;

/// Idle memories that are kept for the components that last used them, before one is given to
/// another. Each can keep [`kept_resident`] bytes, even when its component has been unloaded.
const WARM_PER_CORE: usize = 2;

/// Wasmtime has a shard for each core up to this, and divides the warm memories among them.
const MAX_SHARDS: usize = 16;

pub(super) struct Pool {
    free: Semaphore,
}

/// What one sandbox may still take of the pool.
pub(super) struct Share {
    left: Semaphore,
}

/// It must outlive the run's store, which has the slots that it stands for.
pub(super) struct Place<'a> {
    _of_share: SemaphorePermit<'a>,
    _of_pool: SemaphorePermit<'a>,
}

impl Share {
    pub fn new() -> Self {
        Self { left: Semaphore::new(SHARE) }
    }
}

impl Pool {
    pub fn new() -> Self {
        Self { free: Semaphore::new(PLACES) }
    }

    pub fn take<'a>(&'a self, share: &'a Share) -> Option<Place<'a>> {
        Some(Place {
            _of_share: share.left.try_acquire().ok()?,
            _of_pool: self.free.try_acquire().ok()?,
        })
    }
}

/// Sized so that every place has the most that a component is allowed.
pub(super) fn config() -> PoolingAllocationConfig {
    let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let runs = PLACES + SPARE;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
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
        .max_unused_warm_slots(count(cores.min(MAX_SHARDS) * WARM_PER_CORE))
        .linear_memory_keep_resident(kept_resident())
        .table_keep_resident(256 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}

/// How much of a memory is reset by copying when a run ends. The rest goes back to the kernel, and
/// costs the next run a page fault for each page that it touches.
fn kept_resident() -> usize {
    match PoolingAllocationConfig::is_pagemap_scan_available() {
        // Only pages that were written count, and an interpreter writes a megabyte or two.
        true => 3 << 20,
        // Every page up to this is copied, written or not.
        false => 256 << 10,
    }
}
