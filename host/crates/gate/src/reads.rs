//! Queries and reports. They have a connection that cannot write, and the services' reads.

use std::sync::Arc;

use proviso_policy::history::Answers;
use proviso_policy::value::{Text, Value};
use proviso_policy::{
    Bodies, Context, Fetch, Fetched, Lookup, Policy, Reported, Rows, Unanswered, Wanted,
};
use proviso_store::history::Past;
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
    /// None unless its checks read the history.
    pub past: Option<Past>,
}

/// What the policy makes of a read, given what has been fetched.
type Evaluate<T> = for<'p> fn(&'p Policy, &Asked, Fetched<'_>) -> std::result::Result<T, Fetch<'p>>;

impl Sources {
    pub fn new(live: Arc<LivePolicy>, services: Arc<dyn Transport>, clock: Arc<dyn Clock>) -> Self {
        Self { live, services, clock }
    }

    pub fn live(&self) -> &LivePolicy {
        &self.live
    }

    /// One row or null, or a list of rows.
    pub async fn query(&self, asked: Asked) -> Result<std::result::Result<Value, Unanswered>> {
        self.read(asked, |policy, Asked { name, args, context, .. }, fetched| {
            proviso_policy::query(policy, &policy.queries[name], context, args.clone(), fetched)
        })
        .await
    }

    pub async fn report(&self, asked: Asked) -> Result<Reported> {
        self.read(asked, |policy, Asked { name, args, context, .. }, fetched| {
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
            let nothing =
                Fetched { rows: &Rows::default(), bodies: &bodies, history: &Answers::default() };
            let reached = match evaluate(policy, &asked, nothing) {
                Ok(answer) => Ok(answer),
                Err(Fetch::Bodies(reads)) => Err(reads),
                Err(Fetch::Rows(_) | Fetch::History(_)) => {
                    self.in_database(&asked, &bodies, evaluate).await?
                }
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

    /// The answer, or else the requests that it waits for.
    async fn in_database<T: Send + 'static>(
        &self,
        asked: &Arc<Asked>,
        bodies: &Arc<Bodies>,
        evaluate: Evaluate<T>,
    ) -> Result<std::result::Result<T, Vec<Wanted>>> {
        let mut history = Answers::default();
        loop {
            let reading = |policy| Reading {
                policy,
                asked: asked.clone(),
                bodies: bodies.clone(),
                history: history.clone(),
                evaluate,
            };
            match self.live.with(|policy| self.live.reader.ask(reading(policy))).await? {
                Step::Done(answer) => return Ok(Ok(answer)),
                Step::Requests(reads) => return Ok(Err(reads)),
                Step::Recalled(more) => history = more,
            }
        }
    }
}

enum Step<T> {
    Done(T),
    Requests(Vec<Wanted>),
    /// Its statement is not run until its checks have passed on these.
    Recalled(Answers),
}

/// A read in the store's hands.
struct Reading<T> {
    policy: Arc<Policy>,
    asked: Arc<Asked>,
    bodies: Arc<Bodies>,
    history: Answers,
    evaluate: Evaluate<T>,
}

impl<T> Reading<T> {
    fn evaluate(&self, rows: &Rows) -> std::result::Result<T, Fetch<'_>> {
        (self.evaluate)(
            &self.policy,
            &self.asked,
            Fetched { rows, bodies: &self.bodies, history: &self.history },
        )
    }
}

impl<T: Send + 'static> Question for Reading<T> {
    type Output = Step<T>;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        match self.evaluate(rows) {
            Err(Fetch::Rows(lookups)) => lookups,
            _ => Vec::new(),
        }
    }

    fn answer(&self, db: &mut Snapshot<'_>, rows: &Rows) -> Result<Step<T>> {
        match self.evaluate(rows) {
            Ok(answer) => Ok(Step::Done(answer)),
            Err(Fetch::Bodies(reads)) => Ok(Step::Requests(reads)),
            Err(Fetch::History(questions)) => {
                let (past, mut history) =
                    (self.asked.past.as_ref().ok_or_else(unfetched)?, self.history.clone());
                past.answer(db, &questions, None, &mut history).map(|()| Step::Recalled(history))
            }
            Err(Fetch::Rows(_)) => Err(unfetched()),
        }
    }
}

pub(crate) fn unfetched() -> StoreError {
    StoreError::Unavailable("internal error: a statement was not run".into())
}
