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
mod operate;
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
pub use proviso_policy::{
    CheckStatus, CheckVerdict as Verdict, Consent, First, Outcome, Party, Proposal, Stage,
};
pub use proviso_store::holds::Hold;
pub use proviso_store::ledger::{Status, Usage};
pub use run::{Builder, Host, Request, Run};

/// Has components compiled in a child process, under `limits.compile_time` and
/// `limits.compile_memory`. Without it, a hostile component can take this process's memory.
///
/// Call it first in `main`. The child is this same program, and in the child this call compiles and
/// exits.
///
/// ```no_run
/// # async fn serve() {}
/// proviso::isolate_compiler();
/// tokio::runtime::Runtime::new().unwrap().block_on(serve());
/// ```
pub fn isolate_compiler() {
    proviso_sandbox::isolate_compiler();
}
