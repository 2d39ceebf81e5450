//! The handle that cannot write.

use std::cell::Cell;
use std::sync::Arc;

use proviso_policy::value::{Access, Described, Draft, SqlProblem};
use proviso_policy::{Lookup, Policy, Rows, Settings};

use crate::database::Door;
use crate::error::{Result, crashed};
use crate::job::{Company, Job, Question, Rest, plain};
use crate::tenant::Tenant;
use crate::{Database, Snapshot, SystemClock, Transaction, tables};

#[derive(Clone)]
pub struct Reader(Door);

impl Reader {
    /// Blocks.
    pub fn open(database: &Database, settings: &Settings) -> Result<Self> {
        let door =
            Door::new(database, Access::Read, Tenant::new(settings, None, Arc::new(SystemClock)));
        door.run_blocking(once(tables::format), Company::Alone)?;
        Ok(Self(door))
    }

    /// Runs `work` once, on one snapshot of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Snapshot<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.run(once(work), Company::Alone).await
    }

    /// Questions that are asked at the same time share a snapshot, which is no older than any of them.
    pub async fn ask<Q: Question>(&self, question: Q) -> Result<Q::Output> {
        self.0.run(Asking(question), Company::Any).await
    }

    /// Whether Proviso's tables are there. It is an error if they are not fit to read.
    pub async fn probe(&self) -> Result<bool> {
        let probe = |db: &mut Snapshot<'_>| {
            db.0.turn().format = None;
            tables::exist(db)
        };
        self.read(probe).await
    }

    /// Fails with [`SchemaChanged`](crate::StoreError::SchemaChanged) unless the schema is as it
    /// was when `policy` was checked.
    pub(crate) async fn confirm_schema(&self, policy: Arc<Policy>) -> Result<()> {
        self.read(move |db| {
            db.0.confirm_schema(&Vec::from_iter(policy.statements().map(|(_, sql)| &sql.statement)))
        })
        .await
    }

    /// Has every connection forget what it has learnt of the schema.
    pub(crate) fn forget_schema(&self) {
        self.0.reload();
    }

    /// Blocks.
    pub fn describe(&self, draft: &Draft) -> std::result::Result<Described, SqlProblem> {
        let draft = draft.clone();
        let describe = once(move |db| Ok(db.0.describe(&draft)));
        self.0
            .run_blocking(describe, Company::Alone)
            .map_err(|error| SqlProblem::new(error.to_string()))?
    }
}

fn once<T: Send + 'static>(
    work: impl FnOnce(&mut Snapshot<'_>) -> Result<T> + Send + 'static,
) -> impl Job<Output = T> {
    let work = Cell::new(Some(work));
    plain(move |tx| work.take().ok_or_else(crashed)?(&mut tx.read()))
}

struct Asking<Q>(Q);

impl<Q: Question> Job for Asking<Q> {
    type Output = Q::Output;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        self.0.lookups(rows)
    }

    fn begin<'a>(&'a self, tx: &mut Transaction<'_>, rows: &Rows) -> Result<Rest<'a, Q::Output>> {
        let output = self.0.answer(&mut tx.read(), rows)?;
        Ok(Box::new(|_| Ok(output)))
    }
}
