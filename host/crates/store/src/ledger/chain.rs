//! Adding to a run's chain. It touches that run's head and no other, so runs do not contend.

use super::blobs::{self, Blob};
use super::index::Indexed;
use super::{Entry, Head, Line, write_row};
use crate::connection::Arg;
use crate::tenant::Tenant;
use crate::{Result, StoreError, Transaction, damaged};

/// An entry that is ready to be appended. Making it so needs no transaction.
pub(super) struct Prepared {
    line: Line,
    blobs: Vec<Blob>,
    indexed: Indexed,
    /// Of its body and its data, in full.
    pub bytes: usize,
}

impl Prepared {
    pub fn new(entry: &Entry, tenant: &Tenant) -> Self {
        let ((kind, body), mut blobs) = (entry.event.write(), Vec::new());
        let bytes = body.len() + entry.data.as_ref().map_or(0, String::len);
        let line = Line {
            at: format!("{:.6}", tenant.clock.now()),
            kind: kind.to_owned(),
            subject: entry.subject.clone(),
            body: blobs::shorten(body, &mut blobs),
            data: match entry.event.brings_policy() {
                true => tenant.vocabulary.policy(),
                false => entry.data.clone().map(|data| blobs::shorten(data, &mut blobs)),
            },
            state: entry.state.clone(),
        };
        Self { line, blobs, indexed: Indexed::of(entry), bytes }
    }
}

pub fn append(tx: &mut Transaction<'_>, run: &str, entries: &[Entry]) -> Result<()> {
    let prepared = Vec::from_iter(entries.iter().map(|entry| Prepared::new(entry, tx.tenant)));
    let head = head(tx, run)?;
    append_after(tx, run, head, &Vec::from_iter(&prepared)).map(drop)
}

/// Locks it too. It is a write, since under SERIALIZABLE a read would conflict with the runs that
/// sort beside this one.
pub(super) fn head(tx: &mut Transaction<'_>, run: &str) -> Result<Head> {
    let lock = "INSERT INTO proviso_runs (id, entries, head, agent) VALUES (?1, 0, '', ?2)
        ON CONFLICT (id) DO UPDATE SET checkpoint = NULL RETURNING entries, head, agent";
    let found = tx.own(lock, &[Arg::Text(run), Arg::Text(&tx.tenant.agent)])?.pop();
    let found = found.ok_or_else(|| damaged("a run's head was not stored"))?;
    if found.optional(2) == Some("") {
        return Err(StoreError::Unavailable(format!("run {run} has been removed from the ledger")));
    }
    Ok(Head { entries: found.int(0)?, hash: found.text(1).to_owned() })
}

/// If the chain has grown past `head`, the ledger's key makes this a conflict.
pub(super) fn append_after(
    tx: &mut Transaction<'_>,
    run: &str,
    mut head: Head,
    entries: &[&Prepared],
) -> Result<Head> {
    let agent = &tx.tenant.agent;
    for Prepared { line, blobs, indexed, .. } in entries {
        head = head.then(run, line);
        blobs.iter().try_for_each(|blob| blob.store(tx, run))?;
        indexed.write(tx, run, agent, head.entries)?;
    }
    write_row(tx, run, &head, &Vec::from_iter(entries.iter().map(|entry| &entry.line)))?;
    tx.insert(
        "INSERT INTO proviso_runs (id, entries, head, agent) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (id) DO UPDATE SET entries = excluded.entries, head = excluded.head, checkpoint = NULL",
        &[Arg::Text(run), Arg::Int(head.entries), Arg::Text(&head.hash), Arg::Text(agent)],
    )?;
    Ok(head)
}
