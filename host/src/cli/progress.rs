//! Showing a person that a long wait is getting somewhere.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Also how long it waits to appear, so that quick work shows nothing.
const TICK: Duration = Duration::from_secs(1);

/// A line that counts the seconds at a terminal. It is shown until it is dropped, and then erased.
pub(super) struct Progress(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Progress {
    /// `doing` is printed as it is, so it must be our own text.
    pub fn start(doing: String) -> Self {
        if !std::io::stderr().is_terminal() {
            return Self(None);
        }
        let (stop, stopped) = mpsc::channel();
        let count = move || {
            let (start, mut width) = (Instant::now(), 0);
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let line = format!("{doing}: {}s", start.elapsed().as_secs());
                width = line.len();
                let _ = write!(std::io::stderr(), "\r{line}");
            }
            if width > 0 {
                let _ = write!(std::io::stderr(), "\r{:width$}\r", "");
            }
        };
        Self(std::thread::Builder::new().spawn(count).ok().map(|thread| (stop, thread)))
    }

    /// For the host's compile of a component of this many bytes.
    pub fn compiling(bytes: usize) -> Box<dyn std::any::Any> {
        Box::new(Self::start(format!("compiling a component of {} MiB", bytes.div_ceil(1 << 20))))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A line on standard error for each hundredth of a migration.
pub(super) fn migrating(proviso_store::Progress { done, runs }: proviso_store::Progress) {
    static SHOWN: AtomicI64 = AtomicI64::new(-1);
    let percent = 100 * done / runs.max(1);
    if SHOWN.swap(percent, Ordering::Relaxed) != percent {
        super::output::note(&format!("migrating the ledger: {done} of {runs} runs"));
    }
}
