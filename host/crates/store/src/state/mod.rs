//! Working state: what a decision reads and changes, besides the user's own records.

mod budgets;
pub mod history;
pub mod holds;
pub mod keys;
pub mod outbox;
pub mod proposals;
pub mod reservations;
pub mod sessions;
pub mod tokens;
