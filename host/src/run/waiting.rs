//! What is left waiting after a run: holds, and the outbox.

use std::time::Duration;

use proviso_gate::{Approver, Identity, Resolution, Undelivered};
use proviso_policy::Proposal;
use proviso_policy::value::Value;
use proviso_store::holds::{self, Hold};
use proviso_store::outbox::State;

use crate::{Error, Host, Request};

const PAGE: i64 = 256;

impl Host {
    /// The proposals that wait for a person, oldest first.
    pub async fn holds(&self) -> Result<Vec<Hold>, Error> {
        let (gate, agent) = (self.gate(), self.gate().policy.settings.agent.name.clone());
        let now = gate.clock.now();
        proviso_gate::expire(gate, now).await?;
        Ok(gate.reader.read(move |db| holds::page(db, &agent, now, "", i64::MAX)).await?)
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

    /// Passes on the caller's yes to a proposal that `confirm_if` has held. It is then decided again,
    /// as on [approval](Self::approve), and stays held if it needs an approver too.
    ///
    /// `caller` has the fields that its run had, and you vouch for them. Its input is not used.
    ///
    /// ```no_run
    /// # async fn example(host: proviso::Host, id: &str) -> Result<(), proviso::Error> {
    /// host.confirm(id, proviso::Request::default().caller("customer_id", "C-1")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn confirm(&self, id: &str, caller: Request) -> Result<Proposal, Error> {
        let (host, id, (caller, voucher)) = (self.clone(), id.to_owned(), self.vouched(&caller)?);
        detached(
            async move { Ok(proviso_gate::confirm(host.gate(), &id, &caller, voucher).await?) },
        )
        .await
    }

    /// Passes on the caller's no, which rejects the proposal.
    pub async fn decline(&self, id: &str, caller: Request) -> Result<Proposal, Error> {
        let (caller, voucher) = self.vouched(&caller)?;
        Ok(proviso_gate::decline(self.gate(), id, &caller, voucher).await?)
    }

    fn vouched(&self, request: &Request) -> Result<(Value, Approver), Error> {
        if request.dry_run {
            return Err(Error::input("a confirmation cannot be a dry run"));
        }
        let Identity { caller, fixed_now, started_by, .. } =
            request.identity(&self.gate().policy)?;
        let name = started_by
            .map_or("the caller".to_owned(), |name| format!("the caller, through {name}"));
        Ok((caller, Approver::with(name, None, fixed_now)))
    }

    /// Sends the HTTP effects and the notices that are due, and gives the proposals as they then stand. A service
    /// that embeds a host should call this every few seconds, each time in a task of its own: a call
    /// lasts as long as its slowest request, and the next takes up what has fallen due meanwhile.
    pub async fn deliver(&self) -> Result<Vec<Proposal>, Error> {
        let (delivered, notified) = tokio::join!(self.deliver_outbox(false), self.notify());
        notified.and(delivered)
    }

    /// Gives why a notice was not taken, if one was not. It will be tried again.
    pub(crate) async fn notify(&self) -> Result<Option<String>, Error> {
        Ok(proviso_gate::notify(self.gate()).await?)
    }

    /// With `eager`, does not wait for a retry to fall due unless the service asked for that, and
    /// waits out any sender that may have died.
    pub(crate) async fn deliver_outbox(&self, eager: bool) -> Result<Vec<Proposal>, Error> {
        if self.gate().state().await?.paused.is_some() {
            return Ok(Vec::new());
        }
        let (mut after, mut senders) = (String::new(), Vec::new());
        loop {
            let page = proviso_gate::outbox(self.gate(), after, PAGE).await?;
            let Some(last) = page.last() else { break };
            after = last.id.clone();
            senders.extend(
                page.into_iter().filter_map(|row| self.sender(row, eager)).map(tokio::spawn),
            );
        }
        let mut delivered = Vec::new();
        for sender in senders {
            delivered.push(sender.await.unwrap_or_else(|_| Err(Error::crashed())));
        }
        delivered.into_iter().filter_map(Result::transpose).collect()
    }

    /// None if the row is not to be tried now.
    fn sender(
        &self,
        row: Undelivered,
        eager: bool,
    ) -> Option<impl Future<Output = Result<Option<Proposal>, Error>> + use<>> {
        let overdue = self.0.gate.clock.now().duration_since(row.due?);
        let is_due =
            Duration::try_from(overdue).is_ok_and(|overdue| eager || overdue >= row.yields_for);
        if !is_due && (!eager || row.told_to_wait) {
            return None;
        }
        let (host, ticket) = (self.clone(), self.0.senders.take(row.id, row.services)?);
        Some(async move {
            let ticket = ticket;
            if row.state == State::Sending {
                tokio::time::sleep(Duration::try_from(-overdue).unwrap_or_default()).await;
            }
            let _place = ticket.places.acquire().await;
            let gate = host.gate();
            Ok(proviso_gate::deliver(gate, &mut gate.journal(&ticket.id), &ticket.id).await?)
        })
    }

    pub(crate) async fn resolve(
        &self,
        id: &str,
        approver: Approver,
        resolution: Resolution,
    ) -> Result<Proposal, Error> {
        let (host, id) = (self.clone(), id.to_owned());
        detached(
            async move { Ok(proviso_gate::resolve(host.gate(), &id, approver, resolution).await?) },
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
