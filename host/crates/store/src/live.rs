//! A policy that follows the schema. When the schema changes, the manifest is checked again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use proviso_policy::value::{Footprint, Purpose, Text};
use proviso_policy::{Diagnostic, Manifest, Policy};

use crate::error::crashed;
use crate::{Reader, Result, StoreError};

/// A migration is many changes, and each may come between a check and its use.
const RENEWALS: usize = 4;

pub struct LivePolicy {
    pub reader: Reader,
    /// It has the gate's role, if `reader` has not. Which rows a fact can lock depends on that.
    as_gate: Option<Reader>,
    /// As it was loaded. Its statements may be out of date, and all else is as it is now.
    pub loaded: Arc<Policy>,
    current: Mutex<Arc<Policy>>,
    /// Held while the manifest is checked. It has when that last failed, and why.
    failure: tokio::sync::Mutex<Option<(Instant, StoreError)>>,
}

impl LivePolicy {
    /// Blocks, and needs a stack of [`Manifest::STACK`].
    pub fn check(
        manifest: &Manifest,
        reader: Reader,
        as_gate: Option<Reader>,
    ) -> std::result::Result<Arc<Self>, Vec<Diagnostic>> {
        let policy = check(manifest, &reader, as_gate.as_ref())?;
        Ok(Arc::new(Self { as_gate, ..Self::new(Arc::new(policy), reader) }))
    }

    /// `policy` has been checked against this database, or one like it.
    pub fn new(policy: Arc<Policy>, reader: Reader) -> Self {
        let current = Mutex::new(policy.clone());
        Self {
            reader,
            as_gate: None,
            loaded: policy,
            current,
            failure: tokio::sync::Mutex::default(),
        }
    }

    pub fn current(&self) -> Arc<Policy> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Runs `job` under the current policy, and again if that turns out to be behind the schema.
    pub async fn with<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        mut job: impl FnMut(Arc<Policy>) -> F,
    ) -> Result<T> {
        let mut renewals = 0;
        loop {
            let policy = self.current();
            match job(policy.clone()).await {
                Err(StoreError::SchemaChanged) => self.renew(&policy, &mut renewals).await?,
                other => return other,
            }
        }
    }

    /// Fails if the manifest does not fit the schema as it is now.
    pub async fn confirm(self: &Arc<Self>) -> Result<()> {
        self.with(|policy| self.reader.confirm_schema(policy)).await
    }

    /// Replaces `stale`, unless someone else has. `renewals` counts those of one job.
    pub async fn renew(self: &Arc<Self>, stale: &Arc<Policy>, renewals: &mut usize) -> Result<()> {
        *renewals += 1;
        if *renewals > RENEWALS {
            return Err(StoreError::SchemaChanged);
        }
        let asked = Instant::now();
        let mut failure = self.failure.lock().await;
        if !Arc::ptr_eq(stale, &self.current()) {
            return Ok(());
        } else if let Some((_, error)) = failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        let (live, (reply, answer)) = (self.clone(), tokio::sync::oneshot::channel());
        let thread =
            std::thread::Builder::new().name("proviso-load".into()).stack_size(Manifest::STACK);
        thread.spawn(move || drop(reply.send(live.check_again()))).map_err(|_| crashed())?;
        let checked = answer.await.map_err(|_| crashed())?;
        *failure = checked.clone().err().map(|error| (Instant::now(), error));
        checked
    }

    fn check_again(&self) -> Result<()> {
        let unfit = |why: String| {
            StoreError::Unavailable(format!("the database's schema has changed, and {why}"))
        };
        [&self.reader].into_iter().chain(&self.as_gate).for_each(Reader::forget_schema);
        let policy = check(&self.loaded.manifest, &self.reader, self.as_gate.as_ref()).map_err(
            |errors| {
                let first = errors.first().map(Diagnostic::message).unwrap_or_default();
                unfit(format!("the manifest does not fit it: {first}"))
            },
        )?;
        if let Some((owner, verb, table)) = reach(&policy).difference(&reach(&self.loaded)).next() {
            return Err(unfit(format!(
                "`{owner}` could now {verb} `{table}`: see `proviso inspect`, and load the manifest again to allow that"
            )));
        }
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(policy);
        Ok(())
    }
}

fn check(
    manifest: &Manifest,
    reader: &Reader,
    as_gate: Option<&Reader>,
) -> std::result::Result<Policy, Vec<Diagnostic>> {
    manifest.check(&mut |draft| {
        as_gate.filter(|_| draft.purpose == Purpose::Fact).unwrap_or(reader).describe(draft)
    })
}

/// What each query, report and action can do to which table. A new partition is nothing new.
fn reach(policy: &Policy) -> BTreeSet<(&Text, &'static str, &str)> {
    let mut reach = BTreeSet::new();
    for (owner, sql) in policy.statements() {
        let Footprint { reads, writes, opaque } = &sql.footprint;
        for (verb, touched) in [("read", reads), ("write", writes)] {
            let tables = touched.iter().filter(|(_, touch)| !touch.is_partition);
            reach.extend(tables.map(|(table, _)| (owner, verb, table.as_str())));
        }
        reach.extend(opaque.then_some((owner, "read", Footprint::ANY_TABLE)));
    }
    reach
}
