//! Checking every hash in the ledger, in constant memory.

use std::fmt;
use std::str::FromStr;

use proviso_policy::value::sha256;
use proviso_store::{Arg, Connection, Result, Row};
use serde::Serialize;

use super::checkpoint::{self, Head};
use super::{BLOB, has_blob, link, read};

/// A checkpoint's number and hash. Kept outside the database, it shows a rewritten history.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Anchor {
    number: i64,
    hash: String,
}

impl FromStr for Anchor {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let parts = text.trim().split_once(':').filter(|(_, hash)| hash.len() == 64);
        let anchor = parts.and_then(|(number, hash)| {
            Some(Self { number: number.parse().ok()?, hash: hash.to_owned() })
        });
        anchor.ok_or("an anchor is NUMBER:HASH, as `proviso verify` prints it")
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.number, self.hash)
    }
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Verified {
    pub ok: bool,
    pub runs: u64,
    pub entries: u64,
    pub checkpoints: i64,
    /// The runs that have grown since the last checkpoint, which an anchor does not yet cover.
    pub unanchored: u64,
    /// The last checkpoint, to keep elsewhere.
    pub anchor: Option<String>,
    /// The first few, each with its place.
    pub problems: Vec<String>,
}

pub(crate) fn verify(connection: &mut dyn Connection, anchor: Option<&Anchor>) -> Result<Verified> {
    let mut found = Verified::default();
    let mut anchored = false;
    connection.lift_time_limit()?;
    if connection.has_tables()? {
        anchored = found.check_checkpoints(connection, anchor)?;
        let runs = "SELECT id, entries, head, checkpoint FROM proviso_runs WHERE id > ?1 ORDER BY id LIMIT 256";
        each(connection, runs, |connection, run| found.check_run(connection, run))?;
        let strays = "SELECT DISTINCT run FROM proviso_ledger WHERE NOT EXISTS (SELECT 1 FROM proviso_runs WHERE id = run) LIMIT 20";
        for stray in connection.own(strays, &[])? {
            found.problem(format!(
                "run {}: it has entries, but its row in proviso_runs is missing",
                stray.text(0)
            ));
        }
        each(
            connection,
            "SELECT hash, body FROM proviso_blobs WHERE hash > ?1 ORDER BY hash LIMIT 4",
            |_, blob| {
                if sha256(blob.text(1)) != blob.text(0) {
                    found.problem(format!("blob {}: it has been changed", blob.text(0)));
                }
                Ok(())
            },
        )?;
    }
    if let Some(Anchor { number, .. }) = anchor.filter(|_| !anchored) {
        found.problem(format!("checkpoint {number}: it is missing or differs from the anchor, so the ledger was rewritten"));
    }
    found.ok = found.problems.is_empty();
    Ok(found)
}

/// Pages through `select`, whose first column is the key that `?1` bounds.
fn each(
    connection: &mut dyn Connection,
    select: &str,
    mut visit: impl FnMut(&mut dyn Connection, &Row) -> Result<()>,
) -> Result<()> {
    let mut after = String::new();
    loop {
        let page = connection.own(select, &[Arg::Text(&after)])?;
        page.iter().try_for_each(|row| visit(connection, row))?;
        match page.last().map(|last| last.text(0)) {
            Some(last) if last != after => after = last,
            _ => return Ok(()),
        }
    }
}

impl Verified {
    fn problem(&mut self, problem: String) {
        if self.problems.len() < 20 {
            self.problems.push(problem);
        }
    }

    /// Reports a run's first fault only: every entry after it would be suspect too.
    fn check_run(&mut self, connection: &mut dyn Connection, run: &Row) -> Result<()> {
        let id = run.text(0);
        let (mut count, mut head, mut fault) = (0, String::new(), None);
        read::each_row(connection, &id, |connection, row| {
            count += 1;
            let columns = [0, 1, 2, 3, 4].map(|column| row.optional(column));
            let blob = columns[4].as_deref().and_then(|data| data.strip_prefix(BLOB));
            let what = if row.int(5).ok() != Some(count) {
                Some("it is missing")
            } else if link(&head, &id, count, columns.each_ref().map(Option::as_deref))
                != row.text(6)
            {
                Some("it has been changed or moved")
            } else if blob.map(|hash| has_blob(connection, hash)).transpose()? == Some(false) {
                Some("its data is missing from proviso_blobs")
            } else {
                None
            };
            fault = fault.or(what.map(|what| (count, what)));
            head = row.text(6);
            Ok(())
        })?;
        let expected = run.int(1).unwrap_or(0);
        let fault = fault.or(match count.cmp(&expected) {
            std::cmp::Ordering::Less => Some((count + 1, "it is missing")),
            std::cmp::Ordering::Greater => {
                Some((expected + 1, "it was added after the run's head"))
            }
            std::cmp::Ordering::Equal => {
                (head != run.text(2)).then_some((count, "it is not the run's head"))
            }
        });
        if let Some((seq, what)) = fault {
            self.problem(format!("run {id}, entry {seq}: {what}"));
        }
        match run.int(3) {
            Ok(number) if number > self.checkpoints => {
                self.problem(format!("checkpoint {number}: it is missing, and run {id} was in it"))
            }
            Ok(_) => {}
            Err(_) => self.unanchored += 1,
        }
        self.runs += 1;
        self.entries += count.unsigned_abs();
        Ok(())
    }

    /// Whether one of them is `anchor`.
    fn check_checkpoints(
        &mut self,
        connection: &mut dyn Connection,
        anchor: Option<&Anchor>,
    ) -> Result<bool> {
        let next = "SELECT number, runs, hash FROM proviso_checkpoints WHERE number > ?1 ORDER BY number LIMIT 1";
        let (mut previous, mut anchored) = (String::new(), false);
        while let Some(row) = connection.own(next, &[Arg::Int(self.checkpoints)])?.pop() {
            let (this, runs) = (Anchor { number: row.int(0)?, hash: row.text(2) }, row.text(1));
            let number = this.number;
            if number != self.checkpoints + 1 {
                self.problem(format!("checkpoint {}: it is missing", self.checkpoints + 1));
            } else if checkpoint::hash(&previous, number, &runs) != this.hash {
                self.problem(format!("checkpoint {number}: it has been changed or moved"));
            }
            for (run, seq, head) in serde_json::from_str::<Vec<Head>>(&runs).unwrap_or_default() {
                let entry = connection.own(
                    "SELECT hash FROM proviso_ledger WHERE run = ?1 AND seq = ?2",
                    &[Arg::Text(&run), Arg::Int(seq)],
                )?;
                if entry.first().is_none_or(|entry| entry.text(0) != head) {
                    self.problem(format!("run {run}, entry {seq}: it is missing or differs from what checkpoint {number} recorded"));
                }
            }
            anchored |= anchor == Some(&this);
            (self.checkpoints, self.anchor, previous) = (number, Some(this.to_string()), this.hash);
        }
        Ok(anchored)
    }
}
