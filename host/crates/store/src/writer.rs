//! The only handle that can change the database.

use std::sync::Arc;

use proviso_policy::value::Access;
use proviso_policy::{Policy, Settings};

use crate::database::Door;
use crate::job::{Company, Job, plain};
use crate::lanes::RunsInHand;
use crate::tenant::Tenant;
use crate::turn::Format;
use crate::{Clock, Database, Progress, Result, Transaction, ledger, migrate, tables};

#[derive(Clone)]
pub struct Writer(Door);

impl Writer {
    /// Creates or migrates Proviso's tables if they need it. Blocks.
    pub fn open(
        database: &Database,
        settings: &Settings,
        policy: Option<&Policy>,
        clock: Arc<dyn Clock>,
        show: fn(Progress),
    ) -> Result<Self> {
        let tenant = Tenant::new(settings, policy, clock);
        let format = Door::new(database, Access::Read, tenant.clone())
            .run_blocking(plain(|tx| tables::format(&mut tx.read())), Company::Alone)?;
        let door = Door::new(database, Access::Write, tenant);
        if format != Format::Current {
            let mut before = None;
            while let Some(progress) = door
                .run_blocking(plain(move |tx| migrate::step(tx, before)), Company::Housekeeping)?
            {
                show(progress);
                before = Some(progress);
            }
            before.into_iter().for_each(|last| show(Progress { done: last.runs, ..last }));
        }
        Ok(Self(door))
    }

    /// One that records the runs of the component with this hash in fewer bytes.
    pub fn for_component(&self, sha256: &str) -> Self {
        let (mut door, tenant) = (self.0.clone(), self.tenant());
        door.tenant = Arc::new(Tenant {
            vocabulary: tenant.vocabulary.with_component(sha256),
            agent: tenant.agent.clone(),
            clock: tenant.clock.clone(),
            watch: tenant.watch.clone(),
            ..*tenant
        });
        Self(door)
    }

    /// Runs `job` in a serializable transaction, and answers once that is durable.
    pub async fn run<J: Job>(&self, job: J) -> Result<J::Output> {
        self.0.run(job, Company::Any).await
    }

    /// As [`Self::run`], for a job with no facts.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(plain(work)).await
    }

    /// Records the heads of the runs that have grown since the last checkpoint.
    pub async fn checkpoint(&self) -> Result<()> {
        while self.0.run(plain(ledger::checkpoint), Company::Housekeeping).await? {}
        Ok(())
    }

    /// Drops what is only there for runs that have been removed: their checkpoints, their last
    /// entries, and those of their shares of budgets, from before this time, that no longer count.
    pub async fn sweep(&self, before: jiff::Timestamp) -> Result<()> {
        while self.0.run(plain(ledger::fold), Company::Housekeeping).await? {}
        self.0
            .run(plain(move |tx| crate::state::budgets::sweep(tx, before)), Company::Housekeeping)
            .await
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.0.tenant.clock
    }

    /// While the answer lives, batches expect a run to be sending jobs.
    pub(crate) fn attend(&self) -> RunsInHand {
        self.0.attend()
    }

    pub(crate) fn tenant(&self) -> &Tenant {
        &self.0.tenant
    }
}
