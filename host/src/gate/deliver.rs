//! Sending what is in the outbox, between the transactions that record it.

use std::time::Duration;

use proviso_policy::value::{Outgoing, clip, time};
use proviso_store::{Result, StoreError};
use serde::Serialize;

use super::parcel::{Locked, Parcel};
use super::{Approver, Gate, GateError, Outcome, Proposal};
use crate::ledger::Journal;
use crate::outbox::{self, Item, State};

/// How long one delivery spends waiting between tries, before it leaves the rest to a later one.
const PATIENCE: Duration = Duration::from_secs(2);

/// A row of the outbox, as a person sees it.
#[derive(Debug, Serialize)]
pub(crate) struct Undelivered {
    pub id: String,
    pub state: State,
    pub action: String,
    pub args: serde_json::Value,
    pub request: Outgoing,
    /// To look it up by at the service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    pub attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it is next to be tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<jiff::Timestamp>,
    #[serde(skip)]
    pub told_to_wait: bool,
}

impl From<Item<Parcel>> for Undelivered {
    fn from(Item { id, state, due, parcel }: Item<Parcel>) -> Self {
        Self {
            id,
            state,
            request: parcel.request().clone(),
            idempotency_key: parcel.key().map(|(_, key)| key),
            attempts: parcel.attempts,
            due: (state != State::InDoubt).then_some(due),
            told_to_wait: parcel.told_to_wait(),
            action: parcel.proposal.action,
            args: parcel.proposal.args,
            reason: parcel.proposal.reason,
        }
    }
}

impl Gate {
    /// Sends a pending proposal's requests as far as they will go now. None if it has been settled
    /// by someone else. A wait that the service did not ask for is cut short.
    pub async fn deliver(&self, journal: &mut Journal, id: &str) -> Result<Option<Proposal>> {
        let mut patience = PATIENCE;
        loop {
            let services = self.services.clone();
            let claimed = self.change(journal, id, move |row| {
                let is_early = time::now() < row.item.due;
                match (row.item.state, services.ready(&row.item.parcel.request().service)) {
                    (State::InDoubt, _) => Ok(false),
                    (State::Sending, _) if is_early => Ok(false),
                    (State::Queued, _) if is_early && row.item.parcel.told_to_wait() => Ok(false),
                    (_, Err(why)) => {
                        row.item.parcel.proposal.reason = Some(why);
                        Ok(false)
                    }
                    (_, Ok(())) => row.claim(),
                }
            });
            let parcel = match claimed.await? {
                Some((true, item)) => item.parcel,
                other => return Ok(other.map(|(_, item)| item.parcel.proposal)),
            };
            let key = parcel.key();
            let header = key.as_ref().map(|(name, key)| (*name, key.as_str()));
            let answer = self.services.send(parcel.request(), header).await;

            let attempt = parcel.attempts;
            let mut concluded = self
                .change(journal, id, move |row| match row.item.parcel.awaits(attempt) {
                    true => row.conclude(&answer),
                    false => Ok(()),
                })
                .await;
            if let Err(StoreError::Aborted(why)) = concluded {
                let why = format!("its answer could not be recorded: {why}");
                let doubt = move |row: &mut Locked<'_>| match row.item.parcel.awaits(attempt) {
                    true => row.doubt(&why),
                    false => Ok(()),
                };
                concluded = self.change(journal, id, doubt).await;
            }
            let Some(((), Item { state, due, parcel, .. })) = concluded? else { return Ok(None) };
            let wait = Duration::try_from(due.duration_since(time::now())).unwrap_or_default();
            match patience.checked_sub(wait) {
                Some(left)
                    if state == State::Queued && parcel.proposal.outcome == Outcome::Pending =>
                {
                    patience = left;
                    tokio::time::sleep(wait).await;
                }
                _ => return Ok(Some(parcel.proposal)),
            }
        }
    }

    /// Settles the next request of a pending proposal on a person's word. `body` is the answer
    /// that the service gave or would have given.
    pub async fn resolve(
        &self,
        id: &str,
        approver: Approver,
        done: bool,
        body: Option<String>,
    ) -> std::result::Result<Proposal, GateError> {
        if approver.name.trim().is_empty() {
            return Err(GateError::Forbidden("whoever resolves it needs a name".to_owned()));
        }
        let mut journal = self.journal(id);
        let resolved = self.change(&mut journal, id, move |row| {
            if row.item.state == State::Sending && time::now() < row.item.due {
                return Ok(Err("its request is on its way".to_owned()));
            }
            let resolved = row.resolve(done, body.as_deref())?;
            if resolved.is_ok() {
                let decision = if done { "resolved as applied" } else { "resolved as failed" };
                row.entries.insert(0, approver.entry(decision, row.policy, &row.item.id));
            }
            Ok(resolved)
        });
        match resolved.await? {
            None => Err(GateError::NotFound(format!(
                "`{}` is not in this agent's outbox",
                clip(id, 64)
            ))),
            Some((Err(why), _)) => {
                Err(GateError::Conflict(format!("{id} cannot be resolved: {why}")))
            }
            Some((Ok(()), item)) => {
                Ok(self.deliver(&mut journal, id).await?.unwrap_or(item.parcel.proposal))
            }
        }
    }

    /// Up to `limit` rows, oldest first, whose ids come after `after`.
    pub async fn outbox(&self, after: String, limit: i64) -> Result<Vec<Undelivered>> {
        let agent = self.policy.settings.agent.name.clone();
        let page =
            self.reader.read(move |connection| outbox::page(connection, &agent, &after, limit));
        Ok(page.await?.into_iter().map(Undelivered::from).collect())
    }

    /// One transaction on one row, if it is still there.
    async fn change<T: Send + 'static>(
        &self,
        journal: &mut Journal,
        id: &str,
        step: impl Fn(&mut Locked<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Option<(T, Item<Parcel>)>> {
        let (policy, id) = (self.policy.clone(), id.to_owned());
        let change = journal.commit(move |connection| {
            let Some(item) = outbox::lock(connection, &policy.settings.agent.name, &id)? else {
                return Ok((None, Vec::new()));
            };
            let mut row = Locked { connection, policy: &policy, item, entries: Vec::new() };
            let output = step(&mut row)?;
            Ok((Some((output, row.item)), row.entries))
        });
        change.await
    }
}
