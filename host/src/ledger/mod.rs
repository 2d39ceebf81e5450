//! The ledger: what happened, in one hash chain for each run. It does not know what its entries
//! mean. docs/ledger.md has the format.

mod checkpoint;
mod journal;
mod read;
#[cfg(feature = "server")]
pub(crate) mod search;
mod verify;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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

/// The end of a run's chain: its number of entries, and the hash of the last.
#[derive(Clone, Default)]
struct Head(i64, String);

/// Adds entries to a run's chain. It touches that run's head and no other, so runs do not contend.
pub(crate) fn append<'e>(
    connection: &mut dyn Connection,
    run: &str,
    entries: impl IntoIterator<Item = &'e Entry>,
) -> Result<()> {
    append_after(connection, run, &Head::default(), &Vec::from_iter(entries)).map(drop)
}

/// `guess` is where the chain is thought to end. Someone else may have added to it since.
fn append_after(
    connection: &mut dyn Connection,
    run: &str,
    guess: &Head,
    entries: &[&Entry],
) -> Result<Head> {
    let data: Vec<_> = entries.iter().map(|entry| entry.data.as_ref().map(Data::column)).collect();
    let rows = entries.iter().zip(&data).map(|(entry, data)| {
        [
            Some(&*entry.at),
            Some(&*entry.kind),
            entry.subject.as_deref(),
            Some(&*entry.body),
            data.as_deref(),
        ]
    });
    let (rows, mut hashes) = (Vec::from_iter(rows), Vec::<String>::new());
    for (columns, seq) in rows.iter().zip(guess.0 + 1..) {
        hashes.push(link(hashes.last().unwrap_or(&guess.1), run, seq, *columns));
    }
    let head = Head(guess.0 + hashes.len() as i64, hashes.last().unwrap_or(&guess.1).clone());
    // A write, since under SERIALIZABLE a read would conflict with the runs that sort beside it.
    let moved = connection.own(
        "INSERT INTO proviso_runs (id, entries, head) VALUES (?1, ?2, ?3)
         ON CONFLICT (id) DO UPDATE SET entries = excluded.entries, head = excluded.head, checkpoint = NULL
         WHERE proviso_runs.head = ?4 RETURNING entries",
        &[Arg::Text(run), Arg::Int(head.0), Arg::Text(&head.1), Arg::Text(&guess.1)],
    )?;
    if moved.is_empty() {
        let found = connection
            .own("SELECT entries, head FROM proviso_runs WHERE id = ?1", &[Arg::Text(run)])?;
        let found = found.first().filter(|found| found.text(1) != guess.1);
        let found = found.ok_or_else(|| damaged("a run's head cannot be moved"))?;
        return append_after(connection, run, &Head(found.int(0)?, found.text(1)), entries);
    }
    entries
        .iter()
        .filter_map(|entry| entry.data.as_ref())
        .try_for_each(|data| keep(connection, data))?;
    for ((columns, hash), seq) in rows.into_iter().zip(&hashes).zip(guess.0 + 1..) {
        let [at, kind, subject, body, data] = columns.map(Arg::from);
        connection.own(
            "INSERT INTO proviso_ledger (run, seq, at, kind, subject, body, data, hash) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            &[Arg::Text(run), Arg::Int(seq), at, kind, subject, body, data, Arg::Text(hash)],
        )?;
    }
    Ok(head)
}

fn keep(connection: &mut dyn Connection, data: &Data) -> Result<()> {
    let Some(blob) = data.blob.as_ref().filter(|blob| !blob.is_stored.load(Ordering::Relaxed))
    else {
        return Ok(());
    };
    let insert = "INSERT INTO proviso_blobs (hash, body) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    connection.own(insert, &[Arg::Text(&blob.hash), Arg::Text(&data.text)]).map(drop)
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
