//! What is left waiting after a run: holds, and the outbox.

use std::time::Duration;

use jiff::Timestamp;
use proviso_gate::{Approver, Undelivered};
use proviso_policy::Proposal;
use proviso_store::holds::{self, Hold};
use proviso_store::outbox::State;
use tokio::task::JoinSet;

use crate::{Error, Host};

const PAGE: i64 = 256;

/// How many proposals are delivered at once.
const SENDERS: usize = 16;

impl Host {
    /// The proposals that wait for a person, oldest first.
    pub async fn holds(&self) -> Result<Vec<Hold>, Error> {
        self.holds_at(self.0.gate.clock.now(), String::new(), i64::MAX).await
    }

    pub(crate) async fn holds_at(
        &self,
        now: Timestamp,
        after: String,
        limit: i64,
    ) -> Result<Vec<Hold>, Error> {
        let (gate, agent) = (&self.0.gate, self.0.gate.policy.settings.agent.name.clone());
        // To look ahead must not end a hold early.
        proviso_gate::expire(gate, now.min(self.0.gate.clock.now())).await?;
        Ok(gate.reader.read(move |db| holds::page(db, &agent, now, &after, limit)).await?)
    }

    /// Reads the facts again, runs every check again, and applies the held proposal if it would do
    /// just what its [`Hold`] showed. Otherwise it is rejected. An error leaves it as it was.
    pub async fn approve(&self, id: &str, approver: Approver) -> Result<Proposal, Error> {
        let (host, id) = (self.clone(), id.to_owned());
        detached(async move { Ok(proviso_gate::approve(host.gate(), &id, approver).await?) }).await
    }

    /// Rejects a held proposal.
    pub async fn deny(&self, id: &str, approver: Approver) -> Result<Proposal, Error> {
        Ok(proviso_gate::deny(self.gate(), id, approver).await?)
    }

    /// Sends the HTTP effects that are due, and gives their proposals as they then stand. A service
    /// that embeds a host should call this every few seconds.
    pub async fn deliver(&self) -> Result<Vec<Proposal>, Error> {
        self.deliver_outbox(false).await
    }

    /// With `eager`, does not wait for a retry to fall due unless the service asked for that, and
    /// waits out any sender that may have died.
    pub(crate) async fn deliver_outbox(&self, eager: bool) -> Result<Vec<Proposal>, Error> {
        let (mut after, mut senders, mut delivered) = (String::new(), JoinSet::new(), Vec::new());
        loop {
            let page = self.outbox(after, PAGE).await?;
            let Some(last) = page.last() else { break };
            after = last.id.clone();
            for Undelivered { id, state, due, told_to_wait, .. } in page {
                let Some(due) =
                    due.filter(|due| *due <= self.0.gate.clock.now() || eager && !told_to_wait)
                else {
                    continue;
                };
                if senders.len() == SENDERS {
                    delivered.extend(senders.join_next().await);
                }
                let host = self.clone();
                senders.spawn(detached(async move {
                    if state == State::Sending {
                        let left = Duration::try_from(due.duration_since(host.0.gate.clock.now()));
                        tokio::time::sleep(left.unwrap_or_default()).await;
                    }
                    Ok(proviso_gate::deliver(host.gate(), &mut host.0.gate.journal(&id), &id)
                        .await?)
                }));
            }
        }
        while let Some(one) = senders.join_next().await {
            delivered.push(one);
        }
        let delivered = delivered.into_iter().map(|one| one.map_err(|_| Error::crashed())?);
        let mut delivered: Vec<Proposal> =
            delivered.filter_map(Result::transpose).collect::<Result<_, _>>()?;
        delivered.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(delivered)
    }

    pub(crate) async fn outbox(
        &self,
        after: String,
        limit: i64,
    ) -> Result<Vec<Undelivered>, Error> {
        Ok(proviso_gate::outbox(self.gate(), after, limit).await?)
    }

    pub(crate) async fn resolve(
        &self,
        id: &str,
        approver: Approver,
        done: bool,
        body: Option<String>,
    ) -> Result<Proposal, Error> {
        let (host, id) = (self.clone(), id.to_owned());
        detached(
            async move { Ok(proviso_gate::resolve(host.gate(), &id, approver, done, body).await?) },
        )
        .await
    }
}

/// Dropped halfway, a delivery would leave its request in doubt.
async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(work).await.map_err(|_| Error::crashed())?
}
