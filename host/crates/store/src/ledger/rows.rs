//! The rows of `proviso_ledger`. Each has the entries that one commit added to one run, compressed.

use std::cell::RefCell;
use std::sync::Arc;

use zstd::zstd_safe::{CCtx, DCtx, compress_bound, get_error_name, get_frame_content_size};

use super::{Head, Line};
use crate::connection::{Arg, Row};
use crate::turn::Format;
use crate::{Result, Snapshot, StoreError, Transaction, damaged, tables};

/// No row that Proviso wrote comes near this, since long text goes to blobs.
const MAX_BYTES: u64 = 256 << 20;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

/// `head` is where `lines` end. If the chain has their places filled already, that is a conflict.
pub(crate) fn write_row(
    tx: &mut Transaction<'_>,
    run: &str,
    head: &Head,
    lines: &[&Line],
) -> Result<()> {
    let vocabulary = &tx.tenant.vocabulary;
    vocabulary.store(tx)?;
    let mut text = String::with_capacity(lines.iter().map(|line| line.bytes() + 160).sum());
    lines.iter().for_each(|line| line.write(&mut text));
    let mut body = Vec::with_capacity(compress_bound(text.len()));
    COMPRESSOR
        .with_borrow_mut(|zstd| {
            zstd.compress_using_cdict(&mut body, text.as_bytes(), vocabulary.compressor())
        })
        .map_err(|code| {
            StoreError::Unavailable(format!("cannot compress an entry: {}", get_error_name(code)))
        })?;
    let (count, hash) = (lines.len() as i64, hex::decode(&head.hash).unwrap_or_default());
    tx.insert(
        "INSERT INTO proviso_ledger (run, seq, entries, dictionary, hash, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        &[Arg::Text(run), Arg::Int(head.entries - count + 1), Arg::Int(count), Arg::Int(vocabulary.id), Arg::Bytes(&hash), Arg::Bytes(&body)],
    )
}

/// A row, of either format. In format 1 it has one entry.
pub(super) struct Commit {
    /// The number of its first entry.
    pub seq: i64,
    /// Where it says that it ends.
    pub head: Head,
    row: Row,
    format: Format,
}

impl Commit {
    /// Visits the rows of a run that start after entry `after`, until `visit` gives false.
    pub fn each(
        db: &mut Snapshot<'_>,
        run: &str,
        mut after: i64,
        mut visit: impl FnMut(&mut Snapshot<'_>, Self) -> Result<bool>,
    ) -> Result<()> {
        loop {
            let page = Self::select(db, "seq > ?2 ORDER BY seq LIMIT 32", run, after)?;
            let is_last = page.len() < 32;
            for commit in page {
                after = commit.seq;
                if !visit(db, commit)? {
                    return Ok(());
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// The row that has entry `seq`, and the head that it follows.
    pub fn around(db: &mut Snapshot<'_>, run: &str, seq: i64) -> Result<Option<(Head, Self)>> {
        let mut rows =
            Self::select(db, "seq <= ?2 ORDER BY seq DESC LIMIT 2", run, seq)?.into_iter();
        let Some(commit) = rows.next().filter(|commit| seq <= commit.head.entries) else {
            return Ok(None);
        };
        let hash = rows.next().map(|before| before.head.hash).unwrap_or_default();
        Ok(Some((Head { entries: commit.seq - 1, hash }, commit)))
    }

    /// The next rows of an agent's runs, after row `seq` of `run`, each with its run.
    pub fn after(
        db: &mut Snapshot<'_>,
        agent: &str,
        run: &str,
        seq: i64,
    ) -> Result<Vec<(String, Self)>> {
        let args = [Arg::Text(run), Arg::Int(seq), Arg::Text(agent)];
        let (which, args) = match tables::format(db)? {
            Format::One => ("WHERE l.run >= ?1 AND (l.run > ?1 OR l.seq > ?2) ORDER BY l.run, l.seq LIMIT 512", &args[..2]),
            _ => (
                "JOIN proviso_runs r ON r.id = l.run WHERE r.agent = ?3 AND r.id >= ?1 AND l.run >= ?1
                 AND (l.run > ?1 OR l.seq > ?2) ORDER BY r.id, l.seq LIMIT 512",
                &args[..],
            ),
        };
        let with_run = |commit: Self| (commit.row.text(commit.row.0.len() - 1).to_owned(), commit);
        Ok(Self::read(db, which, args)?.into_iter().map(with_run).collect())
    }

    fn select(db: &mut Snapshot<'_>, which: &str, run: &str, seq: i64) -> Result<Vec<Self>> {
        Self::read(db, &format!("WHERE run = ?1 AND {which}"), &[Arg::Text(run), Arg::Int(seq)])
    }

    fn read(db: &mut Snapshot<'_>, which: &str, args: &[Arg<'_>]) -> Result<Vec<Self>> {
        if !tables::exist(db)? {
            return Ok(Vec::new());
        }
        let format = tables::format(db)?;
        let columns = if format == Format::One {
            "at, kind, subject, body, data"
        } else {
            "l.entries, dictionary, body"
        };
        let select = format!("SELECT seq, hash, {columns}, run FROM proviso_ledger l {which}");
        let commit = |row: Row| {
            let seq = row.int(0)?;
            let head = match format {
                Format::One => Head { entries: seq, hash: row.text(1).to_owned() },
                _ => Head {
                    entries: seq.saturating_add(row.int(2)?).saturating_sub(1),
                    hash: hex::encode(row.bytes(1)),
                },
            };
            Ok(Self { seq, head, row, format })
        };
        db.own(&select, args)?.into_iter().map(commit).collect()
    }

    /// Its entries as they are stored.
    pub fn lines(&self, db: &mut Snapshot<'_>) -> Result<Vec<Line>> {
        if self.format == Format::One {
            return Ok(vec![Line::of_format_1(&self.row)]);
        }
        let (dictionary, body) = (dictionary(db, self.row.int(3)?)?, self.row.bytes(4));
        let unpack = || {
            let size = get_frame_content_size(body).ok()?.filter(|size| *size <= MAX_BYTES)?;
            let mut text = Vec::with_capacity(size.try_into().ok()?);
            DECOMPRESSOR
                .with_borrow_mut(|zstd| zstd.decompress_using_dict(&mut text, body, &dictionary))
                .ok()?;
            Line::read_all(str::from_utf8(&text).ok()?)
        };
        unpack().ok_or_else(|| damaged("a row of the ledger is unreadable"))
    }
}

fn dictionary(db: &mut Snapshot<'_>, id: i64) -> Result<Arc<[u8]>> {
    if let Some(dictionary) = db.0.turn().dictionaries.get(&id) {
        return Ok(dictionary.clone());
    }
    let row = db.own("SELECT body FROM proviso_dictionaries WHERE id = ?1", &[Arg::Int(id)])?.pop();
    let dictionary: Arc<[u8]> =
        row.ok_or_else(|| damaged(format_args!("dictionary {id} is missing")))?.bytes(0).into();
    db.0.turn().dictionaries.insert(id, dictionary.clone());
    Ok(dictionary)
}
