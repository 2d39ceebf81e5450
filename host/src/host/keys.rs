//! Run keys. Whoever has a key's lease runs; the others wait, and get the same result.
//!
//! A lease that is not renewed passes to the next to ask. Every transaction of a keyed run checks
//! that it still has the lease, so a process that was only slow can do nothing more.

use std::sync::Arc;
use std::time::Duration;

use proviso_policy::value::{Text, time};
use proviso_store::{Arg, Connection, Result, StoreError, Writer};

use super::events::Ended;
use super::story::Story;
use super::{Error, ErrorKind, Status};
use crate::ledger::{self, Entry, Fence};

const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const ASK_EVERY: Duration = Duration::from_millis(100);

/// The lease of a key whose run has its result.
const CLOSED: i64 = 0;

#[derive(Clone)]
pub(super) struct Key {
    pub agent: Text,
    pub key: String,
    /// A hash of the caller and the input.
    pub binding: String,
    /// The id that this try would give a new run.
    pub holder: Text,
    /// Whether a run that was cut off can go on: a file of proposals can, and an agent cannot.
    pub resumes: bool,
}

pub(super) enum Claim {
    Fresh,
    /// With the run's id.
    Resume(String, Story),
    Answered(String, Story),
}

enum Found {
    Claim(Box<Claim>),
    Running,
    Misused,
}

impl Key {
    pub async fn claim(&self, writer: &Writer) -> std::result::Result<Claim, Error> {
        loop {
            let key = self.clone();
            match writer.write(move |connection| key.try_claim(connection)).await? {
                Found::Claim(claim) => return Ok(*claim),
                Found::Running => tokio::time::sleep(ASK_EVERY).await,
                Found::Misused => {
                    let why = format!(
                        "the key `{}` has been used with another caller or input",
                        self.key
                    );
                    return Err(Error::new(ErrorKind::Conflict, why));
                }
            }
        }
    }

    fn try_claim(&self, connection: &mut dyn Connection) -> Result<Found> {
        let [agent, key, holder] = self.args();
        // Either way it takes the row's lock.
        let rows = connection.own(
            "INSERT INTO proviso_keys (agent, key, holder, lease, binding, run) VALUES (?1, ?2, ?3, ?4, ?5, ?3)
             ON CONFLICT (agent, key) DO UPDATE SET lease = proviso_keys.lease
             RETURNING binding, run, holder, lease",
            &[agent, key, holder, Arg::Int(lease()), Arg::Text(&self.binding)],
        )?;
        let row = rows.first().ok_or_else(|| proviso_store::damaged("a key was not stored"))?;
        let (run, until) = (row.text(1), row.int(3)?);
        if row.text(0) != self.binding {
            return Ok(Found::Misused);
        } else if row.text(2) == *self.holder {
            return Ok(Found::Claim(Box::new(Claim::Fresh)));
        } else if until > time::now().as_microsecond() {
            return Ok(Found::Running);
        }
        let mut story = Story::load(connection, &run)?;
        if until == CLOSED {
            return Ok(Found::Claim(Box::new(Claim::Answered(run, story))));
        }
        let (is_untouched, mut lease) = (story.proposals.is_empty(), lease());
        if !is_untouched && !self.resumes {
            // Run again, a model would propose differently.
            let why = "the run was cut off after it had proposed, so it is not run again";
            let entry = Entry::new(&Ended::failure(Status::Interrupted, why.to_owned()));
            ledger::append(connection, &run, [&entry])?;
            story.add(&entry)?;
            lease = CLOSED;
        }
        connection.own(
            "UPDATE proviso_keys SET holder = ?3, lease = ?4, run = ?5 WHERE agent = ?1 AND key = ?2",
            &[agent, key, holder, Arg::Int(lease), if is_untouched { holder } else { Arg::Text(&run) }],
        )?;
        Ok(Found::Claim(Box::new(match (is_untouched, self.resumes) {
            (true, _) => Claim::Fresh,
            (false, true) => Claim::Resume(run, story),
            (false, false) => Claim::Answered(run, story),
        })))
    }

    pub fn fence(&self) -> Fence {
        let key = self.clone();
        Arc::new(move |connection| key.set_lease(connection, lease()))
    }

    /// Renews the lease for as long as it is polled.
    pub async fn keep(&self, writer: &Writer) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let fence = self.fence();
            // The run finds out at its next transaction.
            let _ = writer.write(move |connection| fence(connection)).await;
        }
    }

    pub fn close(&self, connection: &mut dyn Connection) -> Result<()> {
        self.set_lease(connection, CLOSED)
    }

    fn set_lease(&self, connection: &mut dyn Connection, until: i64) -> Result<()> {
        let [agent, key, holder] = self.args();
        let held = connection.own(
            "UPDATE proviso_keys SET lease = ?4 WHERE agent = ?1 AND key = ?2 AND holder = ?3 AND lease <> 0 RETURNING lease",
            &[agent, key, holder, Arg::Int(until)],
        )?;
        match held.is_empty() {
            true => {
                Err(StoreError::Unavailable("another process has taken over this run's key".into()))
            }
            false => Ok(()),
        }
    }

    fn args(&self) -> [Arg<'_>; 3] {
        [&*self.agent, &self.key, &self.holder].map(Arg::Text)
    }
}

fn lease() -> i64 {
    time::now().as_microsecond().saturating_add(LEASE.as_micros() as i64)
}
