//! Queries and reports. They have a connection that cannot write, and the services' reads.

use std::sync::Arc;

use proviso_policy::value::{Text, Value};
use proviso_policy::{Bodies, Context, Fetch, Lookup, Policy, Reported, Rows, Unanswered, Wanted};
use proviso_store::{Clock, LivePolicy, Question, Result, Snapshot, StoreError};

use crate::fetch::Fetcher;
use crate::services::Transport;

/// All that a read can reach. Its fields are private, so whoever is handed one can send no effect.
#[derive(Clone)]
pub struct Sources {
    live: Arc<LivePolicy>,
    services: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
}

/// One of the policy's queries or reports, with args that fit it.
pub struct Asked {
    pub name: Text,
    pub args: Value,
    pub context: Context,
}

/// What the policy makes of a read, given what has been fetched.
type Evaluate<T> =
    for<'p> fn(&'p Policy, &Asked, (&Rows, &Bodies)) -> std::result::Result<T, Fetch<'p>>;

impl Sources {
    pub fn new(live: Arc<LivePolicy>, services: Arc<dyn Transport>, clock: Arc<dyn Clock>) -> Self {
        Self { live, services, clock }
    }

    pub fn live(&self) -> &LivePolicy {
        &self.live
    }

    /// One row or null, or a list of rows.
    pub async fn query(&self, asked: Asked) -> Result<std::result::Result<Value, Unanswered>> {
        self.read(asked, |policy, Asked { name, args, context }, fetched| {
            proviso_policy::query(policy, &policy.queries[name], context, args.clone(), fetched)
        })
        .await
    }

    pub async fn report(&self, asked: Asked) -> Result<Reported> {
        self.read(asked, |policy, Asked { name, args, context }, fetched| {
            proviso_policy::report(policy, &policy.reports[name], context, args.clone(), fetched)
        })
        .await
    }

    /// A read that has no SQL does not wait for the database.
    async fn read<T: Send + 'static>(&self, asked: Asked, evaluate: Evaluate<T>) -> Result<T> {
        let (policy, asked, mut bodies) =
            (&*self.live.loaded, Arc::new(asked), Arc::new(Bodies::default()));
        let deadline = self.clock.after(policy.settings.limits.time);
        loop {
            let reached = match evaluate(policy, &asked, (&Rows::default(), &bodies)) {
                Ok(answer) => Some(Ok(answer)),
                Err(Fetch::Bodies(reads)) => Some(Err(reads)),
                Err(Fetch::Rows(_)) => None,
            };
            let reading =
                |policy| Reading { policy, asked: asked.clone(), bodies: bodies.clone(), evaluate };
            let reached = match reached {
                Some(reached) => reached,
                None => self.live.with(|policy| self.live.reader.ask(reading(policy))).await?,
            };
            let reads = match reached {
                Ok(answer) => return Ok(answer),
                Err(reads) => reads,
            };
            let fetcher =
                Fetcher { policy, services: &*self.services, clock: &*self.clock, deadline };
            for (wanted, answer) in fetcher.all(reads).await {
                Arc::make_mut(&mut bodies)
                    .answers
                    .insert(wanted, answer.map_err(|unread| unread.why().to_owned()));
            }
        }
    }
}

/// A read in the store's hands.
struct Reading<T> {
    policy: Arc<Policy>,
    asked: Arc<Asked>,
    bodies: Arc<Bodies>,
    evaluate: Evaluate<T>,
}

impl<T: Send + 'static> Question for Reading<T> {
    type Output = std::result::Result<T, Vec<Wanted>>;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        match (self.evaluate)(&self.policy, &self.asked, (rows, &self.bodies)) {
            Err(Fetch::Rows(lookups)) => lookups,
            _ => Vec::new(),
        }
    }

    fn answer(&self, _: &mut Snapshot<'_>, rows: &Rows) -> Result<Self::Output> {
        match (self.evaluate)(&self.policy, &self.asked, (rows, &self.bodies)) {
            Ok(answer) => Ok(Ok(answer)),
            Err(Fetch::Bodies(reads)) => Ok(Err(reads)),
            Err(Fetch::Rows(_)) => Err(unfetched()),
        }
    }
}

pub(crate) fn unfetched() -> StoreError {
    StoreError::Unavailable("internal error: a statement was not run".into())
}
