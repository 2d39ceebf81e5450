//! Running: a host, its runs, and what they leave waiting.

mod builder;
mod grants;
mod host;
mod lists;
mod outcome;
mod panel;
pub(crate) mod reads;
mod request;
mod run_loop;
mod senders;
mod waiting;

pub use builder::Builder;
pub(crate) use builder::Parts;
pub(crate) use grants::recorded;
pub use host::Host;
pub(crate) use lists::Listing;
pub use outcome::Run;
pub(crate) use outcome::ended;
pub use request::Request;
pub(crate) use request::guest_request;
#[cfg(feature = "server")]
pub(crate) use request::random;
