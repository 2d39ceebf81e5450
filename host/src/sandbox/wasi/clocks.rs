//! The run's own clock. It starts at `now` and moves only when the guest reads it or sleeps, so a
//! sleep takes no time and the guest can measure nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::Inert;

/// Nanoseconds for each reading, so that a loop that waits for the time to change ends.
const TICK: u64 = 1_000;

pub(super) struct Clock {
    /// Since the Unix epoch.
    start: Duration,
    elapsed: Arc<AtomicU64>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { start: now.as_duration().try_into().unwrap_or_default(), elapsed: Arc::default() }
    }

    fn read(&self) -> u64 {
        let elapsed = self.elapsed.load(Relaxed);
        self.elapsed.store(elapsed.saturating_add(TICK), Relaxed);
        elapsed
    }
}

struct Sleep {
    elapsed: Arc<AtomicU64>,
    until: u64,
}

#[async_trait]
impl Pollable for Sleep {
    async fn ready(&mut self) {
        self.elapsed.fetch_max(self.until, Relaxed);
    }
}

fn datetime(since_epoch: Duration) -> wall_clock::Datetime {
    wall_clock::Datetime { seconds: since_epoch.as_secs(), nanoseconds: since_epoch.subsec_nanos() }
}

impl wall_clock::Host for Inert {
    fn now(&mut self) -> Result<wall_clock::Datetime> {
        Ok(datetime(self.clock.start + Duration::from_nanos(self.clock.read())))
    }

    fn resolution(&mut self) -> Result<wall_clock::Datetime> {
        Ok(datetime(Duration::from_nanos(TICK)))
    }
}

impl monotonic_clock::Host for Inert {
    fn now(&mut self) -> Result<u64> {
        Ok(self.clock.read())
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(TICK)
    }

    fn subscribe_instant(&mut self, until: u64) -> Result<Resource<DynPollable>> {
        let sleep = self.table.push(Sleep { elapsed: self.clock.elapsed.clone(), until })?;
        subscribe(&mut self.table, sleep)
    }

    fn subscribe_duration(&mut self, length: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.read().saturating_add(length))
    }
}
