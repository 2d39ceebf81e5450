//! End-to-end tests: the real binary, real components in wasmtime, and real databases.
//!
//! They are one program, since each program has to link wasmtime. `cargo xtask test` builds the
//! guests first.

mod authoring;
mod awkward_json;
mod bad_input;
mod batches;
mod budgets;
mod cases;
mod clock;
mod commands;
mod compatibility;
mod compiling;
mod crash;
mod crates;
mod dry_run;
mod edited_rows;
mod exact;
mod filing;
#[cfg(all(feature = "server", unix))]
mod fleet;
mod formats;
mod gate;
mod history;
mod holds;
mod hostile;
mod inspect;
mod keys;
mod ledger;
mod manifest_errors;
mod migrations;
mod model;
mod neighbours;
mod outages;
mod postgres;
mod races;
#[cfg(all(feature = "server", unix))]
mod records;
mod refund;
mod replay;
mod reports;
mod reviewers;
#[cfg(all(feature = "server", unix))]
mod server;
mod services;
mod spellings;
mod support;
mod triage;
