//! The ledger: what happened, in one hash chain for each run. It does not know what its entries
//! mean. docs/ledger.md has the format.

mod chain;
mod checkpoint;
mod journal;
mod read;
#[cfg(feature = "server")]
pub(crate) mod search;
mod verify;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use proviso_policy::value::{sha256, time, to_json_text};
use proviso_store::{Arg, Connection, Result, damaged};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub(crate) use chain::append;
pub(crate) use checkpoint::checkpoint;
pub(crate) use journal::{Fence, Journal, Observer};
pub(crate) use read::{entries, find_run, latest, runs_before};
pub(crate) use verify::{Anchor, Verified, verify};

/// Data above this size is kept once, by its hash.
const MAX_INLINE: usize = 1024;

/// What stands in the `data` column for such data, before the hash. No JSON starts like it.
const BLOB: &str = "sha256:";

/// The body of one kind of entry.
pub(crate) trait Event: Serialize + DeserializeOwned {
    const KIND: &str;
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub at: String,
    pub kind: String,
    /// The proposal that it is about.
    pub subject: Option<String>,
    /// JSON.
    pub body: String,
    /// JSON that may be large: a policy, the answer to a read, or a proposal's facts.
    pub data: Option<Data>,
}

#[derive(Clone, Debug)]
pub(crate) struct Data {
    pub text: Arc<str>,
    /// Set if it is to be kept by hash.
    blob: Option<Arc<Blob>>,
}

#[derive(Debug)]
struct Blob {
    hash: String,
    /// Whether a commit has had it. A policy's text is in every run, and is sent only once.
    is_stored: AtomicBool,
}

impl Data {
    pub fn new(text: &str) -> Self {
        if text.len() > MAX_INLINE {
            Self::by_hash(text)
        } else {
            Self { text: text.into(), blob: None }
        }
    }

    pub fn by_hash(text: &str) -> Self {
        let blob = Blob { hash: sha256(text), is_stored: AtomicBool::new(false) };
        Self { text: text.into(), blob: Some(Arc::new(blob)) }
    }

    /// What goes in the `data` column.
    fn column(&self) -> Cow<'_, str> {
        self.blob
            .as_ref()
            .map_or(Cow::Borrowed(&self.text), |blob| format!("{BLOB}{}", blob.hash).into())
    }

    fn committed(&self) {
        self.blob.iter().for_each(|blob| blob.is_stored.store(true, Ordering::Relaxed));
    }
}

impl Entry {
    pub fn new<E: Event>(event: &E) -> Self {
        Self {
            at: format!("{:.6}", time::now()),
            kind: E::KIND.to_owned(),
            subject: None,
            body: to_json_text(event),
            data: None,
        }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..self }
    }

    pub fn with(self, data: impl Into<Option<Data>>) -> Self {
        Self { data: data.into(), ..self }
    }

    /// Its body, if it is of that kind.
    pub fn event<E: Event>(&self) -> Result<Option<E>> {
        let body = (self.kind == E::KIND).then(|| serde_json::from_str(&self.body));
        body.transpose()
            .map_err(|error| damaged(format_args!("a `{}` entry is unreadable: {error}", E::KIND)))
    }
}

/// The run that a proposal belongs to. A run's own id gives itself.
pub(crate) fn run_of(id: &str) -> &str {
    id.split('.').next().unwrap_or_default()
}

fn has_blob(connection: &mut dyn Connection, hash: &str) -> Result<bool> {
    Ok(!connection
        .own("SELECT 1 FROM proviso_blobs WHERE hash = ?1", &[Arg::Text(hash)])?
        .is_empty())
}

/// The hash of an entry, from that of the one before it and every other column.
fn link(previous: &str, run: &str, seq: i64, columns: [Option<&str>; 5]) -> String {
    digest([Some(previous), Some(run), Some(&seq.to_string())].into_iter().chain(columns))
}

/// Each field goes in after its length, so no two lists of fields give the same bytes.
fn digest<'a>(fields: impl IntoIterator<Item = Option<&'a str>>) -> String {
    let mut hasher = Sha256::new();
    for field in fields {
        hasher.update(field.map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
        hasher.update(field.unwrap_or_default());
    }
    hex::encode(hasher.finalize())
}
