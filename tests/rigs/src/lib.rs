//! What the tests, the benchmarks and xtask set up alike.

pub mod cluster;
pub mod fake_model;
pub mod format_1;
pub mod measure;
