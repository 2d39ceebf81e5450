//! Reading facts so that a decision can rest on them.
//!
//! A fact is read in the deciding transaction, which locks its rows. Three things are then made sure of:
//!
//! - It wrote nothing, whatever function it called. The audit says so.
//! - It is not stale. A snapshot dates from before the wait for a lock, so a second connection
//!   reads it afresh.
//! - No earlier job of its batch has changed it. It is read again in its turn.

use std::time::Duration;

use proviso_policy::value::Access;
use proviso_policy::{Found, Lookup};

use super::Postgres;
use super::audit::Stage;
use super::statements::Lock;
use crate::batch::Session;
use crate::error::refusable;
use crate::job::{Answers, Task, gather};
use crate::turn::Manner;
use crate::{Result, StoreError};

/// How many statements are sent between two looks at the clock.
const AT_ONCE: usize = 128;

/// If the witness has to wait, it is behind someone who waits for our locks.
const WITNESS_LOCK_TIME: Duration = Duration::from_millis(100);

const NO_WITNESS: &str = "the database did not answer a second connection, which a decision needs once it has locked a row: if there is a pooler, give it more connections";

/// A look-up that has been sent again, to be compared with its first answer.
pub(super) type Recheck<'a> = (&'a Answers<'a>, &'a Lookup<'a>, usize);

impl Postgres {
    pub(super) fn gather<'t>(&mut self, tasks: &'t [Task]) -> Result<Vec<Answers<'t>>> {
        if self.access == Access::Read {
            return gather(tasks, |lookups| {
                self.select_audited(lookups, Lock::No).map(|(found, _)| found)
            });
        }
        let mut has_locks = false;
        let all = gather(tasks, |lookups| {
            let (found, locked) = self.select_facts(lookups)?;
            has_locks |= locked;
            Ok(found)
        })?;
        if !has_locks || self.is_fresh(&all)? {
            return Ok(all);
        } else if !self.turn.is_careful() {
            return Err(StoreError::NeedsCare);
        }
        // A fact that reads the clock differs every time. So the last resort is to believe the witness.
        gather(tasks, |lookups| {
            let (own, _) = self.select_facts(lookups)?;
            let fresh = self.witnessed(&lookups[..own.len()])?;
            Ok(own.into_iter().zip(fresh).map(|(own, fresh)| own.and(fresh)).collect())
        })
    }

    /// Queues a job's look-ups again, where they cannot write.
    pub(super) fn recheck<'a>(
        &mut self,
        answers: &'a Answers<'a>,
        rechecks: &mut Vec<Recheck<'a>>,
    ) -> Result<()> {
        if answers.asked.is_empty() {
            return Ok(());
        }
        self.pipeline.script("SAVEPOINT facts; SET LOCAL transaction_read_only = on");
        for lookup in &answers.asked {
            let ticket = self.queue(lookup.statement(), &lookup.values, lookup.cap, Lock::No)?;
            rechecks.push((answers, lookup, ticket));
        }
        self.pipeline.script("ROLLBACK TO facts; RELEASE facts");
        Ok(())
    }

    pub(super) fn confirm(&mut self, rechecks: Vec<Recheck<'_>>) -> Result<()> {
        for (answers, lookup, ticket) in rechecks {
            if !answers.rows.agrees(lookup, self.found(lookup, ticket)?) {
                return Err(StoreError::NeedsCare);
            }
        }
        Ok(())
    }

    fn select_audited(
        &mut self,
        lookups: &[&Lookup<'_>],
        lock: Lock,
    ) -> Result<(Vec<Found>, bool)> {
        let mut asked = None;
        let selected =
            self.select(lookups, lock, |postgres| postgres.queue_audit().map(|it| asked = it))?;
        // One that is refused takes those behind it down.
        match asked.filter(|_| selected.0.iter().all(Found::is_ok)) {
            None => self.audit(Stage::Facts)?,
            asked => self.settle(asked, Stage::Facts)?,
        }
        Ok(selected)
    }

    /// As [`Self::select`], in a transaction that can write. A fact that does is undone and refused.
    fn select_facts(&mut self, lookups: &[&Lookup<'_>]) -> Result<(Vec<Found>, bool)> {
        if !self.turn.is_careful() {
            return self.select_audited(lookups, Lock::Rows);
        }
        let (mut all, mut has_locks) = (Vec::new(), false);
        for lookup in lookups {
            self.pipeline.script("SAVEPOINT fact");
            let (found, locked) = self.select(&[lookup], Lock::Rows, |_| Ok(()))?;
            let is_refused = found.iter().any(Found::is_err);
            self.pipeline.script(if is_refused {
                "ROLLBACK TO fact; RELEASE fact"
            } else {
                "RELEASE fact"
            });
            all.extend(found);
            has_locks |= locked;
            if is_refused {
                break;
            }
        }
        self.audit(Stage::Facts)?;
        Ok((all, has_locks))
    }

    /// Sends them together, and stops at the first that is refused. Also says whether a row was locked.
    /// `then` queues what is to travel behind the last of them.
    fn select(
        &mut self,
        lookups: &[&Lookup<'_>],
        lock: Lock,
        mut then: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<(Vec<Found>, bool)> {
        let (mut all, mut has_locks) = (Vec::new(), false);
        let mut chunks = lookups.chunks(if self.turn.is_careful() { 1 } else { AT_ONCE });
        while let Some(lookups) = chunks.next() {
            // Preparing would send what is queued, and so must come first.
            self.prepare_audit()?;
            let mut unsent = None;
            let mut ready = lookups;
            for (at, lookup) in lookups.iter().enumerate() {
                let prepared =
                    self.turn.check_time().and_then(|()| self.prepared(lookup.statement(), lock));
                if let Err(why) = refusable(prepared)? {
                    (ready, unsent) = (&lookups[..at], Some(why));
                    break;
                }
            }
            let mut tickets = Vec::new();
            for lookup in ready {
                tickets.push(self.queue(lookup.statement(), &lookup.values, lookup.cap, lock)?);
            }
            if chunks.len() == 0 {
                then(self)?;
            }
            let mut refusal = refusable(self.flush())?.err();
            for (lookup, ticket) in ready.iter().zip(tickets) {
                if !self.pipeline.has(ticket)
                    && let Some(why) = refusal.take()
                {
                    all.push(Err(why));
                    if self.access == Access::Read {
                        // A fact that is refused blocks, so nothing rests on the snapshot any more.
                        self.start_afresh();
                    }
                    return Ok((all, has_locks));
                }
                let found = self.found(lookup, ticket)?;
                let is_locking = lock == Lock::Rows && lookup.statement().locking.is_some();
                has_locks |= is_locking && !found.as_ref().is_ok_and(Vec::is_empty);
                all.push(found);
            }
            if let Some(why) = unsent {
                all.push(Err(why));
                break;
            }
        }
        Ok((all, has_locks))
    }

    fn found(&mut self, lookup: &Lookup<'_>, ticket: usize) -> Result<Found> {
        refusable(self.receive(lookup.statement(), lookup.cap, ticket).map(|(_, rows)| rows))
    }

    /// Whether the witness finds just what the transaction did. One that was refused blocks anyway.
    fn is_fresh(&mut self, all: &[Answers<'_>]) -> Result<bool> {
        let asked = all
            .iter()
            .flat_map(|answers| answers.asked.iter().map(|lookup| (&answers.rows, lookup)));
        let asked = Vec::from_iter(
            asked.filter(|(rows, lookup)| rows.get(lookup).is_some_and(|found| found.is_ok())),
        );
        let fresh = self.witnessed(&Vec::from_iter(asked.iter().map(|(_, lookup)| *lookup)))?;
        Ok(fresh.len() == asked.len()
            && asked.iter().zip(fresh).all(|((rows, lookup), fresh)| rows.agrees(lookup, fresh)))
    }

    fn witnessed(&mut self, lookups: &[&Lookup<'_>]) -> Result<Vec<Found>> {
        let mut witness = match self.witness.take() {
            Some(witness) => witness,
            None => Box::new(
                Self::open(&self.location, Access::Read)
                    .map_err(|error| StoreError::Unavailable(format!("{NO_WITNESS} ({error})")))?,
            ),
        };
        let manner = Manner { lock_time: WITNESS_LOCK_TIME, ..self.turn.manner.clone() };
        let begun = witness.begin(manner);
        let end = |witness: &mut Self| {
            witness.queue_end();
            Ok(())
        };
        let found = begun.and_then(|()| witness.select(lookups, Lock::No, end));
        witness.end();
        self.turn.ran_out_of_time |= witness.turn.ran_out_of_time;
        if witness.pipeline.wire.was_silent() && matches!(found, Err(StoreError::Unavailable(_))) {
            // Behind a pooler, it may have been waiting for the very connection that waits for it.
            return Err(StoreError::Unavailable(NO_WITNESS.into()));
        }
        self.witness = (!matches!(found, Err(StoreError::Unavailable(_)))).then_some(witness);
        match found {
            Err(StoreError::Locked(_)) => Err(StoreError::Conflict),
            other => other.map(|(found, _)| found),
        }
    }
}
