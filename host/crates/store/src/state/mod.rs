//! Working state: what a decision reads and changes, besides the user's own records.

pub mod agents;
pub(crate) mod budgets;
pub mod components;
pub mod history;
pub mod holds;
pub mod keys;
pub mod notices;
pub mod outbox;
pub mod proposals;
pub mod reservations;
pub mod sessions;
pub mod sign_ins;
pub mod tokens;
