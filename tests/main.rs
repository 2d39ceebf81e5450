//! End-to-end tests: the real binary, real components in wasmtime, and real databases.
//!
//! They are one program, since each program has to link wasmtime. `cargo xtask test` builds the
//! guests first.

mod bad_input;
mod cases;
mod commands;
mod gate;
mod hostile;
mod layering;
mod ledger;
mod manifest_errors;
mod refund;
mod support;
