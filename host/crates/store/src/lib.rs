//! Typed state and the ledger, on SQLite and PostgreSQL. All of Proviso's own SQL is here.
//!
//! A [`Reader`] hands its work a [`Snapshot`], which cannot write. A [`Writer`] hands its jobs a
//! [`Transaction`], and runs many of them in one commit.
//!
//! This crate is internal to Proviso, and its API may change in any release. Use `proviso`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod batch;
mod clock;
mod connection;
mod database;
mod error;
mod job;
mod lanes;
pub mod ledger;
mod live;
mod location;
mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
mod reader;
mod sqlite;
mod state;
mod tables;
mod tenant;
mod transaction;
mod turn;
mod writer;

pub use self::batch::Fault;
pub use self::clock::{Clock, SystemClock};
pub use self::database::Database;
pub use self::error::{Refusable, Result, StoreError, damaged};
pub use self::job::{Job, Question, Rest, plain};
pub use self::live::LivePolicy;
pub use self::location::Location;
pub use self::migrate::Progress;
pub use self::reader::Reader;
pub use self::state::{
    agents, components, history, holds, keys, notices, outbox, proposals, reservations, sessions,
    sign_ins, tokens,
};
pub use self::transaction::{Performing, Snapshot, Transaction};
pub use self::writer::Writer;

use proviso_policy::value::Access;

/// What a statement of the manifest has to be.
fn wanted(access: Access) -> &'static str {
    match access {
        Access::Read => "a query or a fact must be one SELECT",
        Access::Write => {
            "an effect must be one INSERT, UPDATE or DELETE, or on PostgreSQL call a function or a procedure that writes"
        }
    }
}
