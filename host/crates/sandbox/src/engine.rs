//! The wasmtime engine that all of a process's sandboxes share: deterministic, metered and pooled.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use wasmtime::{Config, Engine, InstanceAllocationStrategy, WasmFeatures};

use super::pool::{self, Pool};

/// How long a guest computes before others get their turn and its time limit is looked at.
const TICK: Duration = Duration::from_millis(5);

/// Weak, so that the pool and the ticker end with the last sandbox.
static RUNNING: Mutex<Weak<Shared>> = Mutex::new(Weak::new());

pub(super) struct Shared {
    pub engine: Engine,
    /// There is none where address space is capped.
    pub pool: Option<Pool>,
    overflow: OnceLock<Engine>,
}

impl Shared {
    pub fn get() -> wasmtime::Result<Arc<Self>> {
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = running.upgrade() {
            return Ok(shared);
        }
        let shared = Self::start()?;
        *running = Arc::downgrade(&shared);
        Ok(shared)
    }

    fn start() -> wasmtime::Result<Arc<Self>> {
        let pooling = InstanceAllocationStrategy::Pooling(pool::config());
        let (engine, pool) = match Engine::new(config().allocation_strategy(pooling)) {
            Ok(engine) => (engine, Some(Pool::new())),
            // The pool reserves much address space. Where that is capped, each run maps its own.
            Err(_) => (Engine::new(&cramped())?, None),
        };
        let shared = Arc::new(Self { engine, pool, overflow: OnceLock::new() });

        let weak = Arc::downgrade(&shared);
        std::thread::Builder::new().name("proviso-epoch".into()).spawn(move || {
            while weak.upgrade().inspect(|shared| shared.tick()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(shared)
    }

    /// For runs that find no place in the pool, since wasmtime has one allocator to an engine.
    /// It runs the same machine code, and each run maps its own memory.
    pub fn overflow(&self) -> wasmtime::Result<&Engine> {
        if let Some(engine) = self.overflow.get() {
            return Ok(engine);
        }
        let engine = Engine::new(&config())?;
        Ok(self.overflow.get_or_init(|| engine))
    }

    fn tick(&self) {
        self.engine.increment_epoch();
        if let Some(overflow) = self.overflow.get() {
            overflow.increment_epoch();
        }
    }
}

pub(super) const UNWANTED: WasmFeatures = WasmFeatures::GC
    .union(WasmFeatures::THREADS)
    .union(WasmFeatures::MEMORY64)
    .union(WasmFeatures::CM_ASYNC);

/// Reserves no more address space than a guest uses.
pub(super) fn cramped() -> Config {
    let mut config = config();
    config.memory_reservation(0).memory_reservation_for_growth(16 << 20);
    config
}

/// No agent's limits are in here. They are set on each run's store.
pub(super) fn config() -> Config {
    let mut config = Config::new();
    config
        .wasm_features(UNWANTED, false)
        .consume_fuel(true)
        .epoch_interruption(true)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        // An interpreter starts with megabytes of data, which should be mapped and not copied.
        .memory_guaranteed_dense_image_size(128 << 20);
    config
}
