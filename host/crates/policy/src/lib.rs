//! Values, expressions, the manifest, deciding, planning and reach. Nothing here does I/O: files,
//! the database's schema, facts and the time all come in as data.
//!
//! This crate is internal to Proviso, and its API may change in any release. Use `proviso`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod budget;
mod call;
mod catalog;
mod decide;
mod env;
pub mod expr;
mod keys;
mod load;
mod plan;
mod policy;
mod preview;
#[cfg(any(test, fuzzing))]
pub mod properties;
pub mod reach;
mod record;
mod request;
mod returns;
mod schema;
mod settings;
pub mod value;
mod verdict;

pub use budget::{Budget, Claim, Window};
pub use call::{Call, Due, Kept, Reading};
pub use decide::{Passed, Refusal, Reported};
pub use env::{Context, Env, Need};
pub use expr::{Expr, Form, Syntax};
pub use load::{Diagnostic, Manifest};
pub use plan::Step;
pub use policy::{
    Action, Check, Effect, Fact, Param, Part, Policy, Query, Repeat, Report, Rules, Select, Source,
    Sql, Template,
};
pub use preview::Preview;
pub use record::Gathered;
pub use request::{Encoding, Request, Shape};
pub use returns::Returns;
pub use schema::{Kind, Schema};
pub use settings::{Limits, Model, ModelSource, Settings, Tools};
pub use verdict::{CheckStatus, Verdict};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2026);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
