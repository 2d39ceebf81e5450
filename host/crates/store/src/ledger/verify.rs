//! Checking every hash in the ledger, in constant memory.

use std::fmt;
use std::str::FromStr;

use proviso_policy::value::sha256;
use serde::Serialize;

use super::checkpoint::{self, Folded, Seen};
use super::remove::{head_at_removal, head_before};
use super::rows::Commit;
use super::{Head, Line, blobs, index};
use crate::connection::{Arg, Row};
use crate::{Result, Snapshot, StoreError, tables};

/// A checkpoint's number and hash. Kept outside the database, it shows a rewritten history.
#[derive(Clone, Debug, PartialEq)]
pub struct Anchor {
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
pub struct Verified {
    pub ok: bool,
    /// Without those that were removed.
    pub runs: u64,
    pub entries: u64,
    pub checkpoints: i64,
    /// The runs that were erased or pruned.
    #[serde(skip_serializing_if = "is_zero")]
    pub removed: u64,
    /// The checkpoints that went with the last of their runs. An anchor among them vouches for nothing that is left.
    #[serde(skip_serializing_if = "is_zero")]
    pub pruned_checkpoints: u64,
    /// Whether the anchor that was given is among those.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub anchor_lapsed: bool,
    /// The runs that have grown since the last checkpoint, which an anchor does not yet cover.
    pub unanchored: u64,
    /// The last checkpoint, to keep elsewhere.
    pub anchor: Option<String>,
    /// The first few, each with its place.
    pub problems: Vec<String>,
}

/// How many rows of each table have been checked.
#[derive(Default)]
struct Checked {
    runs: i64,
    ledger: i64,
    blobs: i64,
    checkpoints: i64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// If it is `strict`, an anchor that has lapsed is a problem.
pub fn verify(db: &mut Snapshot<'_>, anchor: Option<&Anchor>, strict: bool) -> Result<Verified> {
    let mut found = Verified::default();
    let mut anchored = false;
    db.0.lift_time_limit()?;
    if tables::exist(db)? {
        let mut checked = Checked::default();
        anchored = found.check_checkpoints(db, anchor, &mut checked)?;
        let runs = format!(
            "SELECT id, entries, head, checkpoint, CASE WHEN {} THEN 1 ELSE 0 END
             FROM proviso_runs WHERE id > ?1 ORDER BY id LIMIT 256",
            index::is_present(db)?
        );
        each(db, &runs, |db, run| found.check_run(db, run, &mut checked))?;
        let strays = "SELECT DISTINCT run FROM proviso_ledger WHERE NOT EXISTS (SELECT 1 FROM proviso_runs WHERE id = run) LIMIT 20";
        for stray in db.own(strays, &[])? {
            found.problem(format!(
                "run {}: it has entries, but its row in proviso_runs is missing",
                stray.text(0)
            ));
        }
        each(
            db,
            "SELECT hash FROM proviso_blobs WHERE hash > ?1 ORDER BY hash LIMIT 256",
            |db, blob| {
                let hash = blob.text(0);
                checked.blobs += 1;
                if unless_damaged(blobs::load(db, hash))?.is_none_or(|text| sha256(text) != hash) {
                    found.problem(format!("blob {hash}: it has been changed"));
                }
                Ok(())
            },
        )?;
        found.check_nothing_is_left(db, &checked)?;
    }
    if found.runs + found.removed == 0 && found.problems.is_empty() {
        found.problem("there is no run to verify: the ledger is new, has been wiped, or is in another database".to_owned());
    }
    if let Some(Anchor { number, .. }) = anchor.filter(|_| !anchored) {
        found.problem(format!("checkpoint {number}: it is missing or differs from the anchor, so the ledger was rewritten"));
    }
    if strict && found.anchor_lapsed {
        let number = found.pruned_checkpoints;
        found.problem(format!(
            "the anchor vouches for nothing: all up to checkpoint {number} has been pruned"
        ));
    }
    found.ok = found.problems.is_empty();
    Ok(found)
}

/// Pages through `select`, whose first column is the key that `?1` bounds.
fn each(
    db: &mut Snapshot<'_>,
    select: &str,
    mut visit: impl FnMut(&mut Snapshot<'_>, &Row) -> Result<()>,
) -> Result<()> {
    let mut after = String::new();
    loop {
        let page = db.own(select, &[Arg::Text(&after)])?;
        page.iter().try_for_each(|row| visit(db, row))?;
        match page.last().map(|last| last.text(0)) {
            Some(last) if last != after => after = last.to_owned(),
            _ => return Ok(()),
        }
    }
}

/// Here damage is a finding, and no reason to stop.
fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(StoreError::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl Verified {
    fn problem(&mut self, problem: String) {
        if self.problems.len() < 20 {
            self.problems.push(problem);
        }
    }

    /// A row whose key Proviso would never write is not reached by following the keys.
    fn check_nothing_is_left(&mut self, db: &mut Snapshot<'_>, checked: &Checked) -> Result<()> {
        for (table, checked) in [
            ("proviso_runs", checked.runs),
            ("proviso_ledger", checked.ledger),
            ("proviso_blobs", checked.blobs),
            ("proviso_checkpoints", checked.checkpoints),
        ] {
            let count = db.own(&format!("SELECT count(*) FROM {table}"), &[])?;
            let count = count.first().map_or(Ok(0), |row| row.int(0))?;
            if count != checked && self.problems.is_empty() {
                self.problem(format!(
                    "{table}: it has {count} rows, of which the ledger accounts for {checked}"
                ));
            }
        }
        Ok(())
    }

    /// Reports a run's first fault only: every entry after it would be suspect too.
    fn check_run(&mut self, db: &mut Snapshot<'_>, run: &Row, checked: &mut Checked) -> Result<()> {
        let id = run.text(0);
        let (mut head, mut fault, mut removed_at) = (Head::default(), None, None);
        Commit::each(db, id, i64::MIN, |db, commit| {
            let lines = unless_damaged(commit.lines(db))?.unwrap_or_default();
            if let Some(removed) = head_before(&commit, &lines).filter(|_| head.entries == 0) {
                (head, removed_at) = (removed, Some(commit.seq));
                self.removed += 1;
            }
            if fault.is_none() {
                fault = check_commit(db, id, &head, &commit, &lines)?;
            }
            checked.ledger += 1;
            self.entries += lines.len() as u64;
            head = commit.head;
            Ok(true)
        })?;
        if let Some(last) = removed_at.filter(|last| head.entries > *last) {
            fault.get_or_insert(format!("entry {}: it was added to a removed run", last + 1));
        }
        if run.int(4)? == 0 && removed_at.is_none() {
            fault.get_or_insert(
                "entry 1: its run is hidden from every list, but was not removed".to_owned(),
            );
        }
        let expected = run.int(1).unwrap_or(0);
        let fault = fault.or_else(|| match head.entries.cmp(&expected) {
            std::cmp::Ordering::Less => Some(format!("entry {}: it is missing", head.entries + 1)),
            std::cmp::Ordering::Greater => {
                Some(format!("entry {}: it was added after the run's head", expected + 1))
            }
            std::cmp::Ordering::Equal => (head.hash != run.text(2))
                .then(|| format!("entry {expected}: it is not the run's head")),
        });
        fault.into_iter().for_each(|fault| self.problem(format!("run {id}, {fault}")));
        match run.int(3) {
            Ok(number) if number > self.checkpoints => {
                self.problem(format!("checkpoint {number}: it is missing, and run {id} was in it"))
            }
            Ok(number) if number.unsigned_abs() <= self.pruned_checkpoints => self.problem(
                format!("checkpoint {number}: it is passed off as pruned, but run {id} was in it"),
            ),
            Ok(_) => {}
            Err(_) => self.unanchored += 1,
        }
        checked.runs += 1;
        self.runs += u64::from(removed_at.is_none());
        Ok(())
    }

    /// Whether one of them is `anchor`.
    fn check_checkpoints(
        &mut self,
        db: &mut Snapshot<'_>,
        anchor: Option<&Anchor>,
        checked: &mut Checked,
    ) -> Result<bool> {
        let next = "SELECT number, runs, hash FROM proviso_checkpoints WHERE number > ?1 ORDER BY number LIMIT 1";
        let (mut previous, mut anchored) = (String::new(), false);
        while let Some(row) = db.own(next, &[Arg::Int(self.checkpoints)])?.pop() {
            let (this, runs) =
                (Anchor { number: row.int(0)?, hash: row.text(2).to_owned() }, row.text(1));
            let number = this.number;
            if let Some(folded) = Folded::read(runs).filter(|_| checked.checkpoints == 0) {
                (self.removed, self.pruned_checkpoints) = (folded.removed, number.unsigned_abs());
                anchored = anchor.is_some_and(|anchor| anchor.number < number);
                self.anchor_lapsed = anchored || anchor == Some(&this);
            } else if number != self.checkpoints + 1 {
                self.problem(format!("checkpoint {}: it is missing", self.checkpoints + 1));
            } else if checkpoint::hash(&previous, number, runs) != this.hash {
                self.problem(format!("checkpoint {number}: it has been changed or moved"));
            }
            for (run, entries, hash) in
                serde_json::from_str::<Vec<Seen<'_>>>(runs).unwrap_or_default()
            {
                if unless_damaged(had_head(db, run, &Head { entries, hash: hash.to_owned() }))?
                    != Some(true)
                {
                    self.problem(format!("run {run}, entry {entries}: it is missing or differs from what checkpoint {number} recorded"));
                }
            }
            checked.checkpoints += 1;
            anchored |= anchor == Some(&this);
            (self.checkpoints, self.anchor, previous) = (number, Some(this.to_string()), this.hash);
        }
        Ok(anchored)
    }
}

/// What is wrong with a row that should follow `head`. Its entries have one stored hash between
/// them, so a change is found in the row, and not in one entry.
fn check_commit(
    db: &mut Snapshot<'_>,
    run: &str,
    head: &Head,
    commit: &Commit,
    lines: &[Line],
) -> Result<Option<String>> {
    let (first, last) = (head.entries.saturating_add(1), commit.head.entries);
    if commit.seq != first {
        return Ok(Some(format!("entry {first}: it is missing")));
    } else if lines.is_empty()
        || lines.iter().fold(head.clone(), |head, line| head.then(run, line)) != commit.head
    {
        let which =
            if last > first { format!("it, or one up to entry {last},") } else { "it".to_owned() };
        return Ok(Some(format!("entry {first}: {which} has been changed or moved")));
    }
    for (seq, line) in (first..).zip(lines) {
        for (hash, _) in line.data.iter().chain([&line.body]).filter_map(|text| blobs::named(text))
        {
            if db.own("SELECT 1 FROM proviso_blobs WHERE hash = ?1", &[Arg::Text(hash)])?.is_empty()
            {
                return Ok(Some(format!("entry {seq}: its data is missing from proviso_blobs")));
            }
        }
    }
    Ok(None)
}

/// Whether a run's chain passes through `seen`. Of a run that was removed, only its last head is known.
fn had_head(db: &mut Snapshot<'_>, run: &str, seen: &Head) -> Result<bool> {
    match Commit::around(db, run, seen.entries)? {
        Some((_, commit)) if commit.head.entries == seen.entries => Ok(commit.head == *seen),
        Some((before, commit)) => {
            let lines = (commit.seq..=seen.entries).zip(commit.lines(db)?);
            Ok(lines.fold(before, |head, (_, line)| head.then(run, &line)) == *seen)
        }
        None => {
            let last = head_at_removal(db, run)?;
            Ok(last.is_some_and(|last| last.entries > seen.entries || last == *seen))
        }
    }
}
