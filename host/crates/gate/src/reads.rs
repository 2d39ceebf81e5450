//! Queries and reports. They are asked of a [`Reader`](proviso_store::Reader), so they cannot write.

use std::sync::Arc;

use proviso_policy::value::{Text, Value};
use proviso_policy::{Context, Fetch, Lookup, Policy, Reported, Rows};
use proviso_store::{LivePolicy, Question, Refusable, Result, Snapshot, StoreError};

/// One of the policy's queries or reports, with args that fit it.
#[derive(Clone)]
pub struct Asked {
    pub name: Text,
    pub args: Value,
    pub context: Context,
}

/// One row or null, or a list of rows.
pub async fn query(live: &Arc<LivePolicy>, asked: Asked) -> Refusable<Value> {
    live.with(|policy| live.reader.ask(Query(policy, asked.clone()))).await
}

pub async fn report(live: &Arc<LivePolicy>, asked: Asked) -> Result<Reported> {
    live.with(|policy| live.reader.ask(Report(policy, asked.clone()))).await
}

struct Query(Arc<Policy>, Asked);

impl Query {
    fn lookup(&self) -> std::result::Result<Lookup<'_>, String> {
        let Self(policy, Asked { name, args, context }) = self;
        Lookup::of_query(policy, &policy.queries[name], context, args.clone())
    }
}

impl Question for Query {
    type Output = std::result::Result<Value, String>;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        if rows.is_empty() { self.lookup().into_iter().collect() } else { Vec::new() }
    }

    fn answer(&self, _: &mut Snapshot<'_>, rows: &Rows) -> Result<Self::Output> {
        self.lookup().map_or_else(
            |why| Ok(Err(why)),
            |lookup| rows.get(&lookup).cloned().ok_or_else(unfetched),
        )
    }
}

struct Report(Arc<Policy>, Asked);

impl Report {
    fn run(&self, rows: &Rows) -> std::result::Result<Reported, Fetch<'_>> {
        let Self(policy, Asked { name, args, context }) = self;
        proviso_policy::report(policy, &policy.reports[name], context, args.clone(), rows)
    }
}

impl Question for Report {
    type Output = Reported;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        if let Err(Fetch::Rows(lookups)) = self.run(rows) { lookups } else { Vec::new() }
    }

    fn answer(&self, _: &mut Snapshot<'_>, rows: &Rows) -> Result<Reported> {
        self.run(rows).map_err(|_| unfetched())
    }
}

pub(crate) fn unfetched() -> StoreError {
    StoreError::Unavailable("internal error: a statement was not run".into())
}
