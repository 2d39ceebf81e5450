//! Adding to a run's chain. It touches that run's head and no other, so runs do not contend.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use proviso_store::{Arg, Connection, Result, damaged};

use super::{Data, Entry, link};

/// The end of a run's chain: its number of entries, and the hash of the last.
#[derive(Clone, Default)]
pub(super) struct Head(i64, String);

/// The statements that insert one entry, two entries, and so on.
static INSERTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let row = |row: usize| {
        Vec::from_iter((1..=8).map(|column| format!("?{}", row * 8 + column))).join(", ")
    };
    let insert = |rows| {
        let rows = Vec::from_iter((0..rows).map(row)).join("), (");
        format!(
            "INSERT INTO proviso_ledger (run, seq, at, kind, subject, body, data, hash) VALUES ({rows})"
        )
    };
    (1..=8).map(insert).collect()
});

pub(crate) fn append<'e>(
    connection: &mut dyn Connection,
    run: &str,
    entries: impl IntoIterator<Item = &'e Entry>,
) -> Result<()> {
    let head = head(connection, run)?;
    append_after(connection, run, head, &Vec::from_iter(entries)).map(drop)
}

/// Locks it too. It is a write, since under SERIALIZABLE a read would conflict with the runs that
/// sort beside this one.
pub(super) fn head(connection: &mut dyn Connection, run: &str) -> Result<Head> {
    let found = connection.own(
        "INSERT INTO proviso_runs (id, entries, head) VALUES (?1, 0, '')
         ON CONFLICT (id) DO UPDATE SET checkpoint = NULL RETURNING entries, head",
        &[Arg::Text(run)],
    )?;
    let found = found.first().ok_or_else(|| damaged("a run's head was not stored"))?;
    Ok(Head(found.int(0)?, found.text(1)))
}

/// If the chain has grown past `head`, the ledger's key refuses the first entry.
pub(super) fn append_after(
    connection: &mut dyn Connection,
    run: &str,
    mut head: Head,
    entries: &[&Entry],
) -> Result<Head> {
    for entries in entries.chunks(INSERTS.len()) {
        let data: Vec<_> =
            entries.iter().map(|entry| entry.data.as_ref().map(Data::column)).collect();
        let rows = entries.iter().zip(&data).map(|(entry, data)| {
            let columns = [
                Some(&*entry.at),
                Some(&*entry.kind),
                entry.subject.as_deref(),
                Some(&*entry.body),
                data.as_deref(),
            ];
            head = Head(head.0 + 1, link(&head.1, run, head.0 + 1, columns));
            (columns, head.clone())
        });
        let rows = Vec::from_iter(rows);
        let args = rows.iter().flat_map(|(columns, Head(seq, hash))| {
            let [at, kind, subject, body, data] = columns.map(Arg::from);
            [Arg::Text(run), Arg::Int(*seq), at, kind, subject, body, data, Arg::Text(hash)]
        });
        connection.own(&INSERTS[rows.len() - 1], &Vec::from_iter(args))?;
    }
    for Data { text, blob } in entries.iter().filter_map(|entry| entry.data.as_ref()) {
        if let Some(blob) = blob.as_ref().filter(|blob| !blob.is_stored.load(Ordering::Relaxed)) {
            let insert =
                "INSERT INTO proviso_blobs (hash, body) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            connection.own(insert, &[Arg::Text(&blob.hash), Arg::Text(text)])?;
        }
    }
    connection.own(
        "INSERT INTO proviso_runs (id, entries, head) VALUES (?1, ?2, ?3)
         ON CONFLICT (id) DO UPDATE SET entries = excluded.entries, head = excluded.head, checkpoint = NULL",
        &[Arg::Text(run), Arg::Int(head.0), Arg::Text(&head.1)],
    )?;
    Ok(head)
}
