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
pub use host::{Host, Level, Request, Turn};
pub use outcome::{Check, Outcome, Report};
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
