//! What a job is handed: a view that can only read, or a transaction that can write.

use std::collections::VecDeque;

use jiff::Timestamp;
use proviso_policy::value::Value;
use proviso_policy::{Action, Change, Plan};

use crate::connection::{Arg, Read, Row, Sent, Write};
use crate::error::{Refusable, Result, StoreError, refusable};
use crate::tenant::Tenant;

/// The database as it stands at one moment. Nothing that takes one can write.
pub struct Snapshot<'a>(pub(crate) &'a mut dyn Read);

impl Snapshot<'_> {
    pub(crate) fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        self.0.own(sql, args)
    }

    /// Runs the SQL of a policy test's `assert`.
    pub fn assertion(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        Ok(self.own(sql, &[])?.into_iter().map(Row::into_values).collect())
    }
}

pub struct Transaction<'a> {
    pub(crate) connection: &'a mut dyn Write,
    pub(crate) tenant: &'a Tenant,
}

/// A plan whose statements have been sent. [`Transaction::finish`] has to follow.
#[must_use]
pub struct Performing<'p> {
    plan: Plan<'p>,
    /// Those whose answers are still to come, with their tickets.
    queued: VecDeque<(Change<'p>, usize)>,
}

impl Transaction<'_> {
    pub fn read(&mut self) -> Snapshot<'_> {
        Snapshot(self.connection)
    }

    pub fn now(&self) -> Timestamp {
        self.tenant.clock.now()
    }

    /// Whether one of this job's facts or effects was refused for being slow.
    pub fn ran_out_of_time(&mut self) -> bool {
        self.connection.turn().ran_out_of_time
    }

    /// Runs the `sql` step of a policy test, on its scratch database.
    pub fn test_step(&mut self, sql: &str) -> Result<()> {
        self.own(sql, &[]).map(drop)
    }

    pub(crate) fn own(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
        self.connection.own(sql, args)
    }

    pub(crate) fn insert(&mut self, sql: &'static str, row: &[Arg<'_>]) -> Result<()> {
        self.connection.insert(sql, row)
    }

    /// The transaction commits only if the schema is as it was when these effects were checked.
    pub fn rest_on(&mut self, action: &Action) -> Result<()> {
        action
            .statements()
            .try_for_each(|(_, effect)| self.connection.rest_on(&effect.sql.statement))
    }

    /// Starts a plan's statements. This is the only way to run an effect.
    pub fn perform<'p>(&mut self, plan: Plan<'p>) -> Refusable<Performing<'p>> {
        if self.connection.turn().is_careful() {
            self.own("SAVEPOINT effects", &[])?;
        }
        let mut performing = Performing { plan, queued: VecDeque::new() };
        match refusable(self.send(&mut performing))? {
            Ok(()) => Ok(Ok(performing)),
            Err(why) => self.undo(why),
        }
    }

    /// Waits for the statements, and calls `then`. If either fails, all that has been written
    /// since [`Self::perform`] is undone.
    pub fn finish<'p, T>(
        &mut self,
        mut performing: Performing<'p>,
        then: impl FnOnce(&mut Plan<'p>) -> std::result::Result<T, String>,
    ) -> Refusable<(Plan<'p>, T)> {
        match refusable(self.receive(&mut performing))?.and_then(|()| then(&mut performing.plan)) {
            Ok(output) => {
                if self.connection.turn().is_careful() {
                    self.own("RELEASE effects", &[])?;
                }
                Ok(Ok((performing.plan, output)))
            }
            Err(why) => self.undo(why),
        }
    }

    fn send(&mut self, performing: &mut Performing<'_>) -> Result<()> {
        loop {
            if performing.plan.must_wait() {
                self.receive(performing)?;
            }
            let Some(change) = performing.plan.next_change().map_err(StoreError::Refused)? else {
                return Ok(());
            };
            let did = match refusable(self.connection.change(&change))? {
                Ok(Sent::Queued(ticket)) => {
                    performing.queued.push_back((change, ticket));
                    continue;
                }
                Ok(Sent::Done(changed)) => Ok(changed),
                Err(why) => Err(why),
            };
            performing.plan.record(did).map_err(StoreError::Refused)?;
        }
    }

    fn receive(&mut self, performing: &mut Performing<'_>) -> Result<()> {
        while let Some((change, ticket)) = performing.queued.pop_front() {
            let did = refusable(self.connection.changed(&change, ticket))?;
            performing.plan.record(did).map_err(StoreError::Refused)?;
        }
        Ok(())
    }

    fn undo<T>(&mut self, why: String) -> Refusable<T> {
        if !self.connection.turn().is_careful() {
            return Err(StoreError::NeedsCare);
        }
        self.own("ROLLBACK TO effects", &[])?;
        self.own("RELEASE effects", &[]).map(|_| Err(why))
    }
}
