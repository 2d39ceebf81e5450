//! Proviso runs untrusted agents as WebAssembly components. An agent can read what its manifest
//! grants, and can propose. A deterministic gate checks each proposal against your own database,
//! records it, and alone performs the effect.
//!
//! ```no_run
//! use proviso::{Host, Outcome, Request};
//!
//! # async fn example() -> Result<(), proviso::Error> {
//! let host = Host::open("examples/refund").await?;
//! let run = host.run(Request::new("Please refund order A-1001").caller("customer_id", "C-1")).await?;
//! assert_eq!(run.proposals[0].outcome, Outcome::Applied);
//! host.close().await
//! # }
//! ```

#![deny(missing_docs)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod audit;
mod author;
mod cli;
mod error;
mod files;
mod model;
mod project;
mod run;
#[cfg(feature = "server")]
mod server;

pub use audit::Reach;
/// The body of the `proviso` binary. It is no part of the library's API.
#[doc(hidden)]
pub use cli::main as __main;
pub use error::{Error, ErrorKind};
pub use proviso_gate::Approver;
pub use proviso_policy::reach::ImportClass;
pub use proviso_policy::{CheckStatus, CheckVerdict as Verdict, First, Outcome, Proposal, Stage};
pub use proviso_store::holds::Hold;
pub use proviso_store::ledger::Status;
pub use run::{Builder, Host, Request, Run};
