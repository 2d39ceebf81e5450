//! Run keys. Whoever has a key's lease runs; the others wait, and get the same result.
//!
//! A lease that is not renewed passes to the next to ask. Its renewal may only have been waiting
//! for the database, so the asker first watches it stay as it is while writes go through. Every transaction of a keyed run checks
//! that it still has the lease, so a process that was only slow can do nothing more.

use std::time::Duration;

use proviso_policy::value::Text;

use crate::connection::Arg;
use crate::ledger::{self, Ended, Entry, Event, RunRecord, Status};
use crate::{Result, StoreError, Transaction, Writer, damaged, tables};

const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const ASK_EVERY: Duration = Duration::from_millis(100);

/// How many times in a row a lease has to be found run out. That takes longer than `RENEW_EVERY`.
const LOOKS: u32 = 25;

/// The lease of a key whose run has its result.
const CLOSED: i64 = 0;

#[derive(Clone)]
pub struct Key {
    pub key: String,
    /// A hash of the caller and the input.
    pub binding: String,
    /// The id that this try would give a new run.
    pub holder: Text,
    /// Whether a run that was cut off can go on: a file of proposals can, and an agent cannot.
    pub resumes: bool,
}

pub enum Claim {
    Fresh,
    /// With the run's id.
    Resume(String, Box<RunRecord>),
    Answered(String, Box<RunRecord>),
    /// The key has been used with another caller or input.
    Misused,
    /// Its run has been erased or pruned.
    Removed,
}

enum Found {
    Claim(Claim),
    Live,
    /// With the time at which the lease ran out.
    Lapsed(i64),
}

impl Key {
    /// Waits while another has the lease.
    pub async fn claim(&self, writer: &Writer) -> Result<Claim> {
        let (mut lapsed, mut looks) = (None, 0);
        loop {
            let (key, dead) = (self.clone(), lapsed.filter(|_| looks >= LOOKS));
            (lapsed, looks) = match writer.write(move |tx| key.try_claim(tx, dead)).await? {
                Found::Claim(claim) => return Ok(claim),
                Found::Live => (None, 0),
                Found::Lapsed(until) if lapsed == Some(until) => (lapsed, looks + 1),
                Found::Lapsed(until) => (Some(until), 1),
            };
            writer.clock().sleep(ASK_EVERY).await;
        }
    }

    /// Takes over only a lease that ran out at the time `dead`.
    fn try_claim(&self, tx: &mut Transaction<'_>, dead: Option<i64>) -> Result<Found> {
        let hashed = tables::hashed(&self.key);
        let [agent, key, holder] = [&*tx.tenant.agent, &hashed, &self.holder].map(Arg::Text);
        // Either way it takes the row's lock.
        let rows = tx.own(
            "INSERT INTO proviso_keys (agent, key, holder, lease, binding, run) VALUES (?1, ?2, ?3, ?4, ?5, ?3)
             ON CONFLICT (agent, key) DO UPDATE SET lease = proviso_keys.lease
             RETURNING binding, run, holder, lease",
            &[agent, key, holder, Arg::Int(lease(tx)), Arg::Text(&self.binding)],
        )?;
        let row = rows.first().ok_or_else(|| damaged("a key was not stored"))?;
        let (run, until) = (row.text(1).to_owned(), row.int(3)?);
        if row.text(0) != self.binding {
            return Ok(Found::Claim(Claim::Misused));
        } else if *row.text(2) == *self.holder {
            return Ok(Found::Claim(Claim::Fresh));
        } else if until > tx.now().as_microsecond() {
            return Ok(Found::Live);
        } else if until != CLOSED && dead != Some(until) {
            return Ok(Found::Lapsed(until));
        }
        let mut record = Box::new(RunRecord::load(&mut tx.read(), &run)?);
        if until == CLOSED && record.started.is_none() {
            return Ok(Found::Claim(Claim::Removed));
        } else if until == CLOSED {
            return Ok(Found::Claim(Claim::Answered(run, record)));
        }
        let (is_untouched, mut lease) = (record.proposals.is_empty(), lease(tx));
        if !is_untouched && !self.resumes {
            // Run again, a model would propose differently.
            let why = "the run was cut off after it had proposed, so it is not run again";
            let ended = Ended::failure(Status::Interrupted, why.to_owned());
            ledger::append(tx, &run, &[Entry::new(Event::End(ended.clone()))])?;
            (record.ended, lease) = (Some(ended), CLOSED);
        }
        tx.own(
            "UPDATE proviso_keys SET holder = ?3, lease = ?4, run = ?5 WHERE agent = ?1 AND key = ?2",
            &[agent, key, holder, Arg::Int(lease), if is_untouched { holder } else { Arg::Text(&run) }],
        )?;
        Ok(Found::Claim(match (is_untouched, self.resumes) {
            (true, _) => Claim::Fresh,
            (false, true) => Claim::Resume(run, record),
            (false, false) => Claim::Answered(run, record),
        }))
    }

    /// Renews the lease for as long as it is polled.
    pub async fn keep(&self, writer: &Writer) -> std::convert::Infallible {
        loop {
            writer.clock().sleep(RENEW_EVERY).await;
            let key = self.clone();
            // The run finds out at its next transaction.
            let _ = writer.write(move |tx| key.renew(tx)).await;
        }
    }

    /// Fails if the run may no longer write.
    pub(crate) fn renew(&self, tx: &mut Transaction<'_>) -> Result<()> {
        self.set_lease(tx, lease(tx))
    }

    pub fn close(&self, tx: &mut Transaction<'_>) -> Result<()> {
        self.set_lease(tx, CLOSED)
    }

    fn set_lease(&self, tx: &mut Transaction<'_>, until: i64) -> Result<()> {
        let hashed = tables::hashed(&self.key);
        let [agent, key, holder] = [&*tx.tenant.agent, &hashed, &self.holder].map(Arg::Text);
        let held = tx.own(
            "UPDATE proviso_keys SET lease = ?4 WHERE agent = ?1 AND key = ?2 AND holder = ?3 AND lease <> 0 RETURNING lease",
            &[agent, key, holder, Arg::Int(until)],
        )?;
        if held.is_empty() { Err(StoreError::KeyLost) } else { Ok(()) }
    }
}

/// So that a run which was cut off is not taken up again once it has been removed.
pub(crate) fn close_for_good(
    tx: &mut Transaction<'_>,
    agent: &str,
    key: &str,
    run: &str,
) -> Result<()> {
    let close = "UPDATE proviso_keys SET lease = 0 WHERE agent = ?1 AND key = ?2 AND run = ?3";
    tx.own(close, &[agent, &tables::hashed(key), run].map(Arg::Text)).map(drop)
}

fn lease(tx: &Transaction<'_>) -> i64 {
    tx.now().as_microsecond().saturating_add(LEASE.as_micros() as i64)
}
