//! The time, for all that is stored or waited for. A simulation brings its own.

use std::pin::Pin;
use std::time::Duration;

use jiff::Timestamp;

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    fn sleep(&self, length: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>>;

    fn after(&self, length: Duration) -> Timestamp {
        self.now().checked_add(length).unwrap_or(Timestamp::MAX)
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    /// Cut to the microseconds that databases keep.
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
    }

    fn sleep(&self, length: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep(length))
    }
}
