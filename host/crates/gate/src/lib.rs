//! The gate: the one road from a proposal to an effect. It fetches what the policy needs, has the
//! policy decide, and has the store perform the verdict.
//!
//! This crate is internal to Proviso, and its API may change in any release. Use `proviso`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod approve;
mod approver;
mod attempt;
mod deliver;
mod delivery;
mod docket;
mod error;
mod fetch;
mod gate;
#[cfg(doctest)]
mod misuse;
mod notify;
pub mod reads;
pub mod services;
mod staged;

pub use approve::{approve, confirm, decline, deny, expire};
pub use approver::{Approver, asked_for, cannot_approve};
pub use deliver::{Progress, Resolution, Undelivered, deliver, outbox, resolve};
pub use docket::{Docket, Identity, Reviewers};
pub use error::GateError;
pub use gate::Gate;
pub use notify::notify;
