//! For tests that measure or fill the whole process, where other tests would count too.

use std::process::Command;

use crate::support::{Ran, target};

/// Set for the process that does the work.
const ALONE: &str = "PROVISO_TEST_ALONE";

/// Runs the calling test again in a process of its own, and there does `work`.
pub fn alone(work: impl Future<Output = ()>) {
    if std::env::var_os(ALONE).is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(work);
    }
    // An empty cache, so that the memory for compiling is counted.
    let cache = tempfile::tempdir_in(target()).unwrap();
    let test = std::thread::current();
    let mut alone = Command::new(std::env::current_exe().unwrap());
    alone.args(["--exact", test.name().unwrap(), "--nocapture"]);
    alone.env(ALONE, "1").env("PROVISO_CACHE", cache.path());
    // The allocator keeps freed memory for each thread, so figures would vary with the machine.
    alone.envs([("RAYON_NUM_THREADS", "2"), ("TOKIO_WORKER_THREADS", "2")]);
    // It also deals its heaps out to threads by chance, which moves a peak by some 15 MiB.
    alone.env("MALLOC_ARENA_MAX", "2");
    print!("{}", Ran::of(&mut alone).exits(0).says("1 passed").out);
}

/// A size from /proc/self/status, such as `VmRSS`.
pub fn kib(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}
