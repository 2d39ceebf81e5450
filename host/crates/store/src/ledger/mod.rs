//! The ledger: what happened, in one hash chain for each run. docs/ledger-format.md has the format.

mod blobs;
mod chain;
mod checkpoint;
mod dictionary;
mod entry;
mod event;
mod ids;
mod index;
mod journal;
mod line;
mod operation;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod read;
mod record;
mod remove;
mod rows;
mod scan;
mod search;
mod verify;
mod vocabulary;

pub use chain::append;
pub(crate) use checkpoint::{checkpoint, fold};
pub use entry::Entry;
pub use event::{
    AgentStarted, Decided, Ended, Event, Function, Logged, Migrated, Notified, Prompt, Read,
    Removed, Ruling, Sent, Started, Status, Step, Usage,
};
pub(crate) use ids::past;
pub use ids::{new_run_id, run_of, started_at};
pub(crate) use index::index_old;
pub use index::outcomes_between;
pub use index::{other_agent, runs_before};
pub use journal::{Journal, Observer};
pub use line::Line;
pub(crate) use line::{Head, digest};
pub use operation::{Operated, Operation, record_operation};
pub use read::{Link, about, find_run, lines, links, mentions, started};
pub(crate) use read::{line_at, state_at};
pub use record::RunRecord;
pub use remove::{Removal, removal, remove_run};
pub(crate) use rows::write_row;
pub use scan::{Scan, policy_text};
pub use search::{Among, Filter, Page, Search};
pub use verify::{Anchor, Verified, verify};
pub(crate) use vocabulary::Vocabulary;
