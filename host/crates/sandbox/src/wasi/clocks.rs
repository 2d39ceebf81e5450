//! The run's own clock. It starts at `now` and moves only when the guest reads it or sleeps, so a
//! sleep takes no time and the guest can measure nothing.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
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

#[derive(Clone)]
pub(super) struct Clock {
    /// Since the Unix epoch.
    start: Duration,
    hands: Arc<Mutex<Hands>>,
}

#[derive(Default)]
struct Hands {
    elapsed: u64,
    /// The earliest end of the sleeps that the guest is waiting for.
    alarm: Option<u64>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { start: now.as_duration().try_into().unwrap_or_default(), hands: Arc::default() }
    }

    fn read(&self) -> u64 {
        let mut hands = self.hands();
        let elapsed = hands.elapsed;
        hands.elapsed = elapsed.saturating_add(TICK);
        elapsed
    }

    fn hands(&self) -> MutexGuard<'_, Hands> {
        self.hands.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps the alarm set for as long as one call of the guest's waits.
struct Alarm<'a>(&'a Clock);

impl<'a> Alarm<'a> {
    fn set(clock: &'a Clock, until: u64) -> Self {
        let mut hands = clock.hands();
        hands.alarm = Some(hands.alarm.map_or(until, |other| other.min(until)));
        Self(clock)
    }

    /// Whether `until` has come, once the clock is moved there if no other sleep ends sooner.
    fn rings(&self, until: u64) -> bool {
        let mut hands = self.0.hands();
        if hands.alarm == Some(until) {
            hands.elapsed = hands.elapsed.max(until);
        }
        hands.elapsed >= until
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.hands().alarm = None;
    }
}

struct Sleep {
    clock: Clock,
    until: u64,
}

#[async_trait]
impl Pollable for Sleep {
    async fn ready(&mut self) {
        if self.clock.read() >= self.until {
            return;
        }
        let alarm = Alarm::set(&self.clock, self.until);
        // This is as far as it gets if the guest only asks, or if something else that it waits for
        // is ready. Otherwise all its other sleeps have set the alarm by the time this resumes.
        tokio::task::yield_now().await;
        if !alarm.rings(self.until) {
            std::future::pending::<()>().await;
        }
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
        let sleep = self.table.push(Sleep { clock: self.clock.clone(), until })?;
        subscribe(&mut self.table, sleep)
    }

    fn subscribe_duration(&mut self, length: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.read().saturating_add(length))
    }
}
