//! The ledger's rows, unpacked as docs/ledger-format.md says and with no code of Proviso's, into a table
//! `entries` that a test can query or edit.

use rusqlite::Connection;
use serde_json::Value;

use super::{Project, rows_of};

struct Row {
    run: String,
    seq: i64,
    dictionary: Vec<u8>,
    /// The fields of each entry, as they are stored.
    entries: Vec<Vec<String>>,
}

impl Project {
    /// Runs a query on `entries`, whose bodies and data are in full.
    #[track_caller]
    pub fn ledger(&self, sql: &str) -> Value {
        rows_of(&self.entries(&self.ledger_rows()), sql)
    }

    /// Changes or deletes `entries`, and packs them again under the hashes that they had.
    #[track_caller]
    pub fn edit_ledger(&self, sql: &str) {
        let rows = self.ledger_rows();
        let (before, after) = (self.entries(&rows), self.entries(&rows));
        after.execute_batch(sql).unwrap();
        let mut is_changed = false;
        for Row { run, seq, dictionary, entries } in rows {
            let fields = |db: &Connection, seq: i64| {
                let columns = "at, kind, coalesce(subject, ''), body, coalesce(data, '')";
                let found = rows_of(
                    db,
                    &format!("SELECT {columns} FROM entries WHERE run = '{run}' AND seq = {seq}"),
                );
                serde_json::from_value::<Vec<Vec<String>>>(found).unwrap().pop()
            };
            let edited = (seq..).zip(&entries).filter_map(|(seq, stored)| {
                let (old, new) = (fields(&before, seq)?, fields(&after, seq)?);
                let mut stored = stored.clone();
                (0..5)
                    .filter(|at| old[*at] != new[*at])
                    .for_each(|at| stored[at] = new[at].clone());
                Some(stored)
            });
            let edited = Vec::from_iter(edited);
            if edited == entries {
                continue;
            }
            is_changed = true;
            let text = String::from_iter(edited.iter().map(|fields| fields.join("\x1f") + "\x1e"));
            let body = zstd::bulk::Compressor::with_dictionary(1, &dictionary)
                .unwrap()
                .compress(text.as_bytes())
                .unwrap();
            let body = match self.postgres {
                Some(_) => format!("'\\x{}'", hex::encode(body)),
                None => format!("x'{}'", hex::encode(body)),
            };
            let change = match edited.len() {
                0 => "DELETE FROM proviso_ledger".to_owned(),
                count => format!("UPDATE proviso_ledger SET body = {body}, entries = {count}"),
            };
            self.execute(&format!("{change} WHERE run = '{run}' AND seq = {seq}"));
        }
        assert!(is_changed, "this changed no entry: {sql}");
    }

    fn ledger_rows(&self) -> Vec<Row> {
        let rows = self.rows(
            "SELECT run, seq, l.body AS packed, d.body FROM proviso_ledger l JOIN proviso_dictionaries d ON d.id = dictionary",
        );
        let rows: Vec<(String, i64, Value, Value)> = serde_json::from_value(rows).unwrap();
        let rows = rows.into_iter().map(|(run, seq, body, dictionary)| {
            let dictionary = bytes(dictionary);
            let text = zstd::bulk::Decompressor::with_dictionary(&dictionary)
                .unwrap()
                .decompress(&bytes(body), 4 << 20);
            let text = String::from_utf8(text.unwrap()).unwrap();
            let entries = text
                .split_terminator('\x1e')
                .map(|entry| entry.split('\x1f').map(str::to_owned).collect());
            Row { run, seq, dictionary, entries: entries.collect() }
        });
        rows.collect()
    }

    fn entries(&self, rows: &[Row]) -> Connection {
        let blobs: Vec<[String; 3]> =
            serde_json::from_value(self.rows("SELECT hash, base, body FROM proviso_blobs"))
                .unwrap();
        let in_full = |stored: &str| {
            let Some(named) = stored.strip_prefix("sha256:") else { return stored.to_owned() };
            let (mut hash, mut text) = (&named[..64], named[64..].to_owned());
            while let Some([_, base, body]) = blobs.iter().find(|blob| blob[0] == hash) {
                (hash, text) = (base, format!("{body}{text}"));
            }
            text
        };
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE entries (run, seq, at, kind, subject, body, data, PRIMARY KEY (run, seq))").unwrap();
        for Row { run, seq, entries, .. } in rows {
            for (seq, fields) in (*seq..).zip(entries) {
                let insert =
                    "INSERT INTO entries VALUES (?, ?, ?, ?, nullif(?, ''), ?, nullif(?, ''))";
                let row = (
                    run,
                    seq,
                    &fields[0],
                    &fields[1],
                    &fields[2],
                    in_full(&fields[3]),
                    in_full(&fields[4]),
                );
                db.execute(insert, row).unwrap();
            }
        }
        db
    }
}

/// SQLite's come as a list of numbers, and PostgreSQL's in hex.
fn bytes(cell: Value) -> Vec<u8> {
    match cell.as_str() {
        Some(digits) => hex::decode(&digits[2..]).unwrap(),
        None => serde_json::from_value(cell).unwrap(),
    }
}
