//! What the kernel has counted against this process, or against its children.

pub fn of(whom: libc::c_int) -> libc::rusage {
    #[expect(unsafe_code)]
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to that.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(whom, &mut usage);
        usage
    }
}

/// Of all threads, in user code and in the kernel.
pub fn cpu_seconds() -> f64 {
    let usage = of(libc::RUSAGE_SELF);
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

pub fn page_faults() -> f64 {
    let usage = of(libc::RUSAGE_SELF);
    (usage.ru_minflt + usage.ru_majflt) as f64
}
