//! The ledger: what happened, in one hash chain for each run. It does not know what its entries
//! mean. docs/ledger.md has the format.

mod checkpoint;
mod journal;
mod read;
#[cfg(feature = "server")]
pub(crate) mod search;
mod verify;

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub(crate) use checkpoint::checkpoint;
pub(crate) use journal::{Fence, Journal, Observer};
pub(crate) use read::{entries, find_run, latest, runs_before};
pub(crate) use verify::{Anchor, Verified, verify};

use crate::store::{Arg, Connection, Result, damaged};
use crate::value::{sha256, time, to_json_text};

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
    hash: Option<Arc<str>>,
}

impl Data {
    pub fn new(text: &str) -> Self {
        if text.len() > MAX_INLINE {
            Self::by_hash(text)
        } else {
            Self { text: text.into(), hash: None }
        }
    }

    pub fn by_hash(text: &str) -> Self {
        Self { text: text.into(), hash: Some(sha256(text).into()) }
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

/// Adds entries to a run's chain. It reads that run's head and no other, so runs do not contend.
pub(crate) fn append<'e>(
    connection: &mut dyn Connection,
    run: &str,
    entries: impl IntoIterator<Item = &'e Entry>,
) -> Result<()> {
    let known = connection
        .own("SELECT entries, head FROM proviso_runs WHERE id = ?1", &[Arg::Text(run)])?;
    let (mut seq, mut head) = match known.first() {
        Some(row) => (row.int(0)?, row.text(1)),
        None => (0, String::new()),
    };
    for entry in entries {
        seq += 1;
        let data = entry.data.as_ref().map(|data| keep(connection, data)).transpose()?;
        let (subject, data) = (entry.subject.as_deref(), data.as_deref());
        let columns = [Some(&*entry.at), Some(&*entry.kind), subject, Some(&*entry.body), data];
        head = link(&head, run, seq, columns);
        let [at, kind, subject, body, data] = columns.map(Arg::from);
        connection.own(
            "INSERT INTO proviso_ledger (run, seq, at, kind, subject, body, data, hash) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            &[Arg::Text(run), Arg::Int(seq), at, kind, subject, body, data, Arg::Text(&head)],
        )?;
    }
    connection.own(
        "INSERT INTO proviso_runs (id, entries, head) VALUES (?1, ?2, ?3)
         ON CONFLICT (id) DO UPDATE SET entries = excluded.entries, head = excluded.head, checkpoint = NULL",
        &[Arg::Text(run), Arg::Int(seq), Arg::Text(&head)],
    )?;
    Ok(())
}

/// What goes in the `data` column.
fn keep(connection: &mut dyn Connection, data: &Data) -> Result<String> {
    let Some(hash) = &data.hash else { return Ok(data.text.to_string()) };
    if !has_blob(connection, hash)? {
        let insert =
            "INSERT INTO proviso_blobs (hash, body) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        connection.own(insert, &[Arg::Text(hash), Arg::Text(&data.text)])?;
    }
    Ok(format!("{BLOB}{hash}"))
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
