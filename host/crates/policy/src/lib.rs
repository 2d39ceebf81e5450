//! Values, expressions, the manifest, deciding, planning and reach. Nothing here does I/O: files,
//! the database's schema, facts and the time all come in as data.
//!
//! This crate is internal to Proviso, and its API may change in any release. Use `proviso`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod admit;
pub mod backtest;
mod budget;
mod call;
mod catalog;
mod check_verdict;
mod checks;
mod clock;
mod consent;
mod decide;
mod env;
mod explain;
pub mod expr;
mod facts;
pub mod history;
mod keys;
mod load;
mod lookup;
mod pages;
mod plan;
mod policy;
mod preview;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod proposal;
pub mod reach;
mod reads;
mod request;
mod returns;
mod review;
mod schema;
mod settings;
mod settle;
pub mod sql;
pub mod value;

pub use admit::{Admitted, Proposed, admit};
pub use budget::{Budget, Claim, Reservation, Window};
pub use call::{Call, Due};
pub use check_verdict::{CheckStatus, CheckVerdict};
pub use checks::Reported;
pub use consent::{Approvers, Consent, Consents, Party, person};
pub use decide::{
    Case, Decision, Earlier, Grounds, Known, Needs, Oversight, Usage, Verdict, decide,
};
pub use env::Context;
pub use expr::{Expr, Form, Syntax};
pub use facts::{Bodies, Facts, Fetch, Gathered, Kept};
pub use load::{Diagnostic, Manifest, Shapes};
pub use lookup::{Cap, Found, Lookup, Rows};
pub use pages::{Pages, Turned, Unread, Wanted};
pub use plan::{Change, Performed, Plan};
pub use policy::{
    Action, Asks, Check, Effect, Fact, Param, Part, Policy, Query, Repeat, Report, Rules, Select,
    Source, Sql, Template,
};
pub use preview::Preview;
pub use proposal::{First, Outcome, Proposal, Stage};
pub use reads::{Fetched, Unanswered, query, report};
pub use request::{Encoding, Remote, Request, Shape};
pub use returns::{Path, Returns};
pub use review::{Answer, Review};
pub use schema::{Kind, Schema};
pub use settings::{Api, Limits, Model, ModelSource, Notify, Settings, Tools};
pub use settle::{Reading, Settlement};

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
