//! Hostile guests. Each test asserts the exact result, and that the user's tables are unchanged.
//! docs/security.md says which promise rests on which.

mod after_a_proposal;
#[cfg(target_os = "linux")]
mod alone;
mod bombs;
#[cfg(target_os = "linux")]
mod endurance;
mod forgery;
pub mod guest;
mod imports;
mod inspect;
#[cfg(target_os = "linux")]
mod neighbours;
mod promises;
mod wasi;
