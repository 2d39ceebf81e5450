//! Write a Proviso agent in Rust.
//!
//! An agent is one function. It reads through a [`Host`], proposes, and answers in text. The same
//! function runs natively under `cargo test`, against a [`testing::FakeHost`].
//!
//! ```
//! use proviso_guest::{Decimal, Host, Outcome, Request, Result, json};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     total: Decimal,
//! }
//!
//! fn run(host: &Host, request: &Request) -> Result<String> {
//!     let order: Option<Order> = host.query("order", json!({"order_id": request.input}))?;
//!     let total = order.ok_or("there is no such order")?.total;
//!     Ok(match host.propose("refund", json!({"order_id": request.input, "amount": total}))? {
//!         Outcome::Applied { .. } => format!("Refunded {total}."),
//!         other => format!("Not refunded: {other}."),
//!     })
//! }
//!
//! proviso_guest::agent!(run);
//! # fn main() {}
//! ```

#![deny(missing_docs)]

mod decimal;
mod error;
mod host;
mod outcome;
pub mod testing;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wasm;

pub use decimal::Decimal;
pub use error::{Error, Result};
pub use host::{Host, Level, Proposal, Proposed, Request, Turn};
pub use outcome::{Check, Outcome, Report, Review};
pub use serde_json::{Value, json};

/// Makes a `fn(&Host, &Request) -> Result<String>` the component's agent.
#[macro_export]
macro_rules! agent {
    ($run:path) => {
        const _: fn(&$crate::Host, &$crate::Request) -> $crate::Result<String> = $run;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Agent;

            impl $crate::wasm::Guest for Agent {
                fn run(request: String) -> ::core::result::Result<String, String> {
                    $crate::wasm::serve($run, &request)
                }
            }

    $crate::wasm::export!(Agent with_types_in $crate::wasm);
        };
    };
}

/// Makes a `fn(&Host, &Request, &Proposal) -> Result<Review>` the component's reviewer.
///
/// The component does not import `gate`, so [`Host::propose`] only ever gives a rejection. An error
/// or a panic rejects the proposal under review.
///
/// ```
/// use proviso_guest::{Host, Proposal, Request, Result, Review};
///
/// fn review(_: &Host, request: &Request, proposal: &Proposal) -> Result<Review> {
///     let order = proposal.args["order_id"].as_str().ok_or("it names no order")?;
///     Ok(match request.input.contains(order) {
///         true => Review::Pass,
///         false => Review::Hold(format!("the user did not mention {order}")),
///     })
/// }
///
/// proviso_guest::reviewer!(review);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! reviewer {
    ($review:path) => {
        const _: fn(
            &$crate::Host,
            &$crate::Request,
            &$crate::Proposal,
        ) -> $crate::Result<$crate::Review> = $review;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Reviewer;

            impl $crate::wasm::reviewer::Guest for Reviewer {
                fn review(request: String) -> ::core::result::Result<String, String> {
                    $crate::wasm::serve_review($review, &request)
                }
            }

    $crate::wasm::reviewer::export_reviewer!(Reviewer with_types_in $crate::wasm::reviewer);
        };
    };
}
