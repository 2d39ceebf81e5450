//! The ledger: what happened, in one hash chain for each run. docs/ledger.md has the format.

mod blobs;
mod chain;
mod checkpoint;
mod entry;
mod event;
mod index;
mod journal;
mod line;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod read;
mod record;
mod remove;
mod rows;
mod verify;
mod vocabulary;

pub use chain::append;
pub(crate) use checkpoint::checkpoint;
pub use entry::Entry;
pub use event::{
    AgentStarted, Decided, Ended, Event, Function, Logged, Migrated, Prompt, Read, Removed, Ruling,
    Sent, Started, Status, Step, Usage,
};
pub(crate) use index::index_old;
pub use index::{runs_before, runs_for, runs_of};
pub use journal::{Journal, Observer};
pub use line::Line;
pub(crate) use line::{Head, digest};
pub use read::{Link, find_run, lines, links, mentions, started};
pub(crate) use read::{line_at, state_at};
pub use record::RunRecord;
pub use remove::remove_run;
pub(crate) use rows::write_row;
pub use verify::{Anchor, Verified, verify};
pub(crate) use vocabulary::Vocabulary;

/// The run that a proposal belongs to. A run's own id gives itself.
pub fn run_of(id: &str) -> &str {
    id.split('.').next().unwrap_or_default()
}
