//! Long text is kept once, by its hash.
//!
//! A conversation's prompts each start with the one before. So it is the start of a text that
//! becomes a blob, and a blob keeps only what it adds to the longest that was there already.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use crate::connection::Arg;
use crate::tables;
use crate::turn::Format;
use crate::{Result, Snapshot, Transaction, damaged};

/// Stands before a blob's hash. No JSON starts like it.
pub(super) const PREFIX: &str = "sha256:";

/// A text is cut at multiples of the first near its end, and of the second before that.
const FINE: usize = 1 << 10;
const COARSE: usize = 32 << 10;

pub(super) struct Blob {
    text: String,
    /// The length and the hash of each start of it that may be stored, longest first. The first
    /// is the whole.
    cuts: Vec<(usize, String)>,
}

/// What an entry keeps of `text`: a long one's start goes to `blobs`, and its name stands in.
pub(super) fn shorten(mut text: String, blobs: &mut Vec<Blob>) -> String {
    let (mut hasher, mut cuts, mut hashed) = (Sha256::new(), Vec::new(), 0);
    let places =
        (FINE..text.len()).step_by(FINE).filter(|at| at % COARSE == 0 || at + COARSE >= text.len());
    for at in places.map(|at| text.floor_char_boundary(at)) {
        hasher.update(&text[hashed..at]);
        cuts.push((at, hex::encode(hasher.clone().finalize())));
        hashed = at;
    }
    cuts.reverse();
    let Some((_, hash)) = cuts.first() else { return text };
    let kept = format!("{PREFIX}{hash}{}", &text[hashed..]);
    text.truncate(hashed);
    blobs.push(Blob { text, cuts });
    kept
}

/// The hash of the blob that stored text starts with, and the rest of it.
pub(super) fn named(stored: &str) -> Option<(&str, &str)> {
    stored.strip_prefix(PREFIX)?.split_at_checked(64)
}

impl Blob {
    pub fn store(&self, tx: &mut Transaction<'_>, run: &str) -> Result<()> {
        let (hash, (from, base)) = (&self.cuts[0].1, self.longest_stored(tx)?);
        if base != hash {
            insert(tx, hash, base, &self.text[from..])?;
        }
        note_use(tx, run, hash)
    }

    fn longest_stored(&self, tx: &mut Transaction<'_>) -> Result<(usize, &str)> {
        for cuts in self.cuts.chunks(8) {
            let hashes =
                Vec::from_iter(cuts.iter().cycle().take(8).map(|(_, hash)| Arg::Text(hash)));
            let found = tx.own(
                "SELECT hash FROM proviso_blobs WHERE hash IN (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                &hashes,
            )?;
            if let Some((length, hash)) =
                cuts.iter().find(|(_, hash)| found.iter().any(|row| row.text(0) == hash))
            {
                return Ok((*length, hash));
            }
        }
        Ok((0, ""))
    }
}

pub(super) fn insert(tx: &mut Transaction<'_>, hash: &str, base: &str, body: &str) -> Result<()> {
    let insert =
        "INSERT INTO proviso_blobs (hash, base, body) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    tx.insert(insert, &[hash, base, body].map(Arg::Text))
}

pub(super) fn note_use(tx: &mut Transaction<'_>, run: &str, hash: &str) -> Result<()> {
    tx.insert(
        "INSERT INTO proviso_uses (run, blob) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
        &[run, hash].map(Arg::Text),
    )
}

/// Undoes [`shorten`].
pub(super) fn restore(db: &mut Snapshot<'_>, stored: &mut String) -> Result<()> {
    if let Some((hash, rest)) = named(stored) {
        *stored = load(db, hash)? + rest;
    }
    Ok(())
}

pub(super) fn load(db: &mut Snapshot<'_>, hash: &str) -> Result<String> {
    let select = match tables::format(db)? {
        Format::One => "SELECT body, '' FROM proviso_blobs WHERE hash = ?1",
        _ => "SELECT body, base FROM proviso_blobs WHERE hash = ?1",
    };
    let (mut next, mut seen, mut pieces) = (hash.to_owned(), HashSet::new(), Vec::new());
    while !next.is_empty() && seen.insert(next.clone()) {
        let piece = db.own(select, &[Arg::Text(&next)])?.pop();
        let piece = piece.ok_or_else(|| damaged(format_args!("blob {next} is missing")))?;
        next = piece.text(1).to_owned();
        pieces.push(piece);
    }
    Ok(pieces.iter().rev().map(|piece| piece.text(0)).collect())
}

/// Deletes the blobs that no run but this one needs.
pub(super) fn forget(tx: &mut Transaction<'_>, run: &str) -> Result<()> {
    let unused = "DELETE FROM proviso_blobs WHERE hash = ?1
        AND NOT EXISTS (SELECT 1 FROM proviso_uses WHERE blob = ?1)
        AND NOT EXISTS (SELECT 1 FROM proviso_blobs later WHERE later.base = ?1 AND later.base <> '')
        RETURNING base";
    let mut candidates =
        tx.own("DELETE FROM proviso_uses WHERE run = ?1 RETURNING blob", &[Arg::Text(run)])?;
    while let Some(blob) = candidates.pop() {
        candidates.extend(tx.own(unused, &[Arg::Text(blob.text(0))])?);
    }
    Ok(())
}
