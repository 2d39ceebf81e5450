//! Holding the manifest's statements to what was said of them when it was loaded.
//!
//! The server is asked two things: whether the schema that they rest on is the same, and which tables
//! the transaction has touched. Its locks show those, whatever did the touching. They add up over a
//! transaction, so a statement that runs the schema's own code also goes between two *marks*, which
//! count the scans and the rows written of each table.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use proviso_policy::value::{Basis, to_json_text};

use super::Postgres;
use super::catalog::Oid;
use crate::connection::{Arg, Row};
use crate::{Result, StoreError};

/// A number that changes with the definition of the relation or function `id`. A snapshot may date
/// from before a change that the statement waited for, and then the change shows as an `xmax`.
pub(super) const STAMP: &str = "(SELECT coalesce(sum(hashtext(concat(xmin, ' ', xmax))), 0) + (pg_table_is_visible(id) IS TRUE)::int FROM (
    SELECT xmin, xmax FROM pg_class WHERE oid = id
    UNION ALL SELECT xmin, xmax FROM pg_attribute WHERE attrelid = id AND attnum > 0
    UNION ALL SELECT xmin, xmax FROM pg_trigger WHERE tgrelid = id
    UNION ALL SELECT xmin, xmax FROM pg_rewrite WHERE ev_class = id
    UNION ALL SELECT xmin, xmax FROM pg_policy WHERE polrelid = id
    UNION ALL SELECT xmin, xmax FROM pg_inherits WHERE inhparent = id
    UNION ALL SELECT xmin, xmax FROM pg_proc WHERE proname = (SELECT proname FROM pg_proc WHERE oid = id)) AS parts)";

/// One row for each relation that is locked: see [`Locked`]. An index stands for its table.
const MARK: &str = "SELECT relation::int8, owner::int8, owner::regclass::text,
        (SELECT CASE WHEN relkind NOT IN ('r', 'm', 'f') OR relpersistence = 't' OR oid < 16384 THEN 'other'
                     WHEN starts_with(relname, 'proviso_') THEN 'own' ELSE 'table' END FROM pg_class WHERE oid = owner),
        1 + pg_stat_get_xact_numscans(relation) + pg_stat_get_xact_tuples_fetched(relation),
        CASE WHEN writes = 0 THEN 0 ELSE writes + pg_stat_get_xact_tuples_inserted(relation)
            + pg_stat_get_xact_tuples_updated(relation) + pg_stat_get_xact_tuples_deleted(relation) END
    FROM (SELECT relation, coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = relation), relation) AS owner,
                 count(*) FILTER (WHERE mode NOT IN ('AccessShareLock', 'RowShareLock')) AS writes
          FROM pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode <> 'SIReadLock'
              AND (relation >= 16384 OR mode <> 'AccessShareLock')
          GROUP BY relation) AS locks
    ORDER BY 1";

/// What the manifest's statements have been up to in this transaction.
#[derive(Default)]
pub(super) struct Audit {
    /// Of all that have been prepared or sent.
    bases: Vec<Arc<Basis>>,
    /// Whether any has been since the last audit.
    is_due: bool,
    /// The marks around each request that is watched, by its ticket.
    watched: HashMap<usize, (usize, usize)>,
}

/// The tickets of an audit that has been queued.
pub(super) struct Asked {
    stamps: usize,
    mark: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// None of Proviso's own statements has written yet.
    Facts,
    Commit,
}

struct Locked {
    relation: Oid,
    table: Oid,
    name: String,
    class: Class,
    /// Each changes whenever the relation is read, or written.
    reads: i64,
    writes: i64,
}

#[derive(PartialEq)]
enum Class {
    Table,
    Own,
    /// A sequence, a view, a temporary table or the like, which `inspect` does not list.
    Other,
    /// It was made after this transaction's snapshot.
    New,
}

impl Audit {
    pub fn note(&mut self, basis: &Arc<Basis>) {
        if !self.bases.iter().any(|known| Arc::ptr_eq(known, basis)) {
            self.bases.push(basis.clone());
        }
        self.is_due = true;
    }
}

impl Postgres {
    /// Queues a request, between marks if it could stray from `bases`. Gives its ticket.
    pub(super) fn watching(
        &mut self,
        bases: &[Arc<Basis>],
        queue: impl FnOnce(&mut Self) -> usize,
    ) -> Result<usize> {
        if !self.turn.is_careful() && !bases.iter().any(|basis| basis.runs_code) {
            return Ok(queue(self));
        }
        // A worker's locks and counts are its own.
        self.pipeline.script("SET LOCAL max_parallel_workers = 0");
        let before = self.ask(MARK, &[])?;
        let ticket = queue(self);
        let after = self.ask(MARK, &[])?;
        self.audit.watched.insert(ticket, (before, after));
        Ok(ticket)
    }

    /// Preparing sends what is queued, so it is done ahead of statements that are to go together.
    pub(super) fn prepare_audit(&mut self) -> Result<()> {
        self.pipeline
            .prepare_own(MARK, &[])
            .and_then(|_| self.pipeline.prepare_own(&stamps(false), &[Arg::Text("")]))
            .map(drop)
            .map_err(|failed| self.failure(failed))
    }

    /// Refuses a watched request that has strayed. The caller has to undo it.
    pub(super) fn check_marks(&mut self, bases: &[Arc<Basis>], ticket: usize) -> Result<()> {
        let Some((before, after)) = self.audit.watched.remove(&ticket) else { return Ok(()) };
        let before = self.mark(before)?;
        let before: HashMap<_, _> =
            before.iter().map(|then| (then.relation, (then.reads, then.writes))).collect();
        for now in self.mark(after)? {
            let (reads, writes) = before.get(&now.relation).copied().unwrap_or_default();
            now.keeps_within(bases, now.reads != reads, now.writes != writes)?;
        }
        Ok(())
    }

    pub(super) fn queue_audit(&mut self) -> Result<Option<Asked>> {
        if !self.audit.is_due {
            return Ok(None);
        }
        let stamps = self.ask_stamps(&self.audit.bases.clone(), false)?;
        Ok(Some(Asked { stamps, mark: self.ask(MARK, &[])? }))
    }

    pub(super) fn settle(&mut self, asked: Option<Asked>, stage: Stage) -> Result<()> {
        let Some(Asked { stamps, mark }) = asked else { return Ok(()) };
        let bases = self.audit.bases.clone();
        self.audit.is_due = false;
        self.check_stamps(&bases, stamps)?;
        let locks = self.mark(mark)?;
        let strays = |lock: &Locked| match lock.class {
            Class::Own => stage == Stage::Facts && lock.writes != 0,
            Class::Other if stage == Stage::Commit => false,
            _ => lock.keeps_within(&bases, true, lock.writes != 0).is_err(),
        };
        // With care, every statement is watched, and the one that strays is refused.
        if !self.turn.is_careful() && locks.iter().any(strays) {
            Err(StoreError::NeedsCare)
        } else {
            Ok(())
        }
    }

    pub(super) fn audit(&mut self, stage: Stage) -> Result<()> {
        self.queue_audit().and_then(|asked| self.settle(asked, stage))
    }

    pub(super) fn confirm_stamps(&mut self, bases: &[Arc<Basis>]) -> Result<()> {
        self.ask_stamps(bases, true).and_then(|ticket| self.check_stamps(bases, ticket))
    }

    fn ask_stamps(&mut self, bases: &[Arc<Basis>], is_thorough: bool) -> Result<usize> {
        let oids = BTreeSet::from_iter(bases.iter().flat_map(|basis| basis.stamps.keys()));
        let array = to_json_text(&oids).replace('[', "{").replace(']', "}");
        self.ask(&stamps(is_thorough), &[Arg::Text(&array)])
    }

    fn check_stamps(&mut self, bases: &[Arc<Basis>], ticket: usize) -> Result<()> {
        for row in self.rows(ticket)? {
            let (oid, now) = (row.int(0)?, row.int(1)?);
            if bases.iter().any(|basis| basis.stamps.get(&oid).is_some_and(|then| *then != now)) {
                return Err(StoreError::SchemaChanged);
            }
        }
        Ok(())
    }

    fn mark(&mut self, ticket: usize) -> Result<Vec<Locked>> {
        self.rows(ticket)?.iter().map(Locked::read).collect()
    }
}

/// There may be thousands of partitions, so after a statement only those that it has locked are looked at.
fn stamps(is_thorough: bool) -> String {
    format!(
        "SELECT id::int8, {STAMP} FROM unnest((SELECT ?1::oid[])) AS id
         WHERE {is_thorough} OR (SELECT relispartition AND relkind <> 'p' FROM pg_class WHERE oid = id) IS NOT TRUE
            OR id IN (SELECT relation FROM pg_lock_status() WHERE pid = pg_backend_pid())"
    )
}

impl Locked {
    fn read(row: &Row) -> Result<Self> {
        let name = row.text(2).to_owned();
        let class = match row.optional(3) {
            Some("table") => Class::Table,
            Some("own") => Class::Own,
            Some(_) => Class::Other,
            // It has lost its name too, so this transaction has dropped it.
            None if name.parse::<Oid>().is_ok() => Class::Other,
            None => Class::New,
        };
        Ok(Self {
            relation: row.int(0)?,
            table: row.int(1)?,
            name,
            class,
            reads: row.int(4)?,
            writes: row.int(5)?,
        })
    }

    fn keeps_within(&self, bases: &[Arc<Basis>], was_read: bool, was_written: bool) -> Result<()> {
        let allows = |tables: &Option<BTreeSet<Oid>>| {
            tables.as_ref().is_none_or(|tables| tables.contains(&self.table))
        };
        let only_reads =
            bases.iter().all(|basis| basis.writes.as_ref().is_some_and(BTreeSet::is_empty));
        let verb = if was_written { "write" } else { "read" };
        let why = match self.class {
            _ if !was_read && !was_written => return Ok(()),
            Class::New => return Err(StoreError::SchemaChanged),
            _ if was_written && only_reads => "and a fact may only read",
            Class::Other => return Ok(()),
            Class::Own => "which is Proviso's own table",
            Class::Table
                if bases.iter().any(|basis| {
                    allows(if was_written { &basis.writes } else { &basis.reads })
                }) =>
            {
                return Ok(());
            }
            Class::Table => "which `proviso inspect` does not list for it",
        };
        Err(StoreError::Refused(format!("it would {verb} `{}`, {why}", self.name)))
    }
}
