//! Sending what is in the outbox, between the transactions that record it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use proviso_policy::value::{Outgoing, clip};
use proviso_policy::{Call, Outcome, Policy, Proposal, Returns, Settlement};
use proviso_store::ledger::{Journal, Ruling};
use proviso_store::outbox::{self as rows, Delivery, Item, State};
use proviso_store::{Result, StoreError, agents, plain};
use serde::Serialize;

use crate::delivery::{Locked, after};
use crate::services::Failure;
use crate::{Approver, Gate, GateError};

/// How long one delivery spends waiting between tries, before it leaves the rest to a later one.
const PATIENCE: Duration = Duration::from_secs(2);

/// During a deploy, nodes have different manifests. One that did not make a request leaves it this
/// long to a node that did.
const HEAD_START: Duration = Duration::from_secs(10);

/// How long a request waits for a node whose manifest has its effect, before a person is asked.
const ORPHANED_AFTER: Duration = Duration::from_secs(3600);

const UNKNOWN: &str =
    "this manifest does not have the effect that made it, so it waits for one that does";

const OFF_THE_MENU: &str = "its action is not on the menu, so it is not sent";

/// A row of the outbox, as a person sees it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Undelivered {
    /// The proposal's id.
    pub id: String,
    pub state: State,
    pub action: String,
    pub args: serde_json::Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Whom it was proposed for.
    pub caller: serde_json::Value,
    pub request: Outgoing,
    /// To look it up by at the service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    pub attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it is next to be tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub due: Option<jiff::Timestamp>,
    #[serde(skip)]
    pub progress: Progress,
    /// What a person has to say of the answer, if they find that it happened.
    #[serde(skip)]
    pub returns: Option<Returns>,
    #[serde(skip)]
    pub told_to_wait: bool,
    /// How long past `due` this node leaves it to others.
    #[serde(skip)]
    pub yields_for: Duration,
    /// Those that it has yet to call.
    #[serde(skip)]
    pub services: BTreeSet<String>,
}

/// How far a proposal's requests have got.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Progress {
    /// How many of them are settled.
    position: usize,
    /// Whether a try of the next one may have been acted on.
    pub may_have_happened: bool,
}

impl Progress {
    fn of(state: State, delivery: &Delivery) -> Self {
        let may_have_happened = state != State::Queued || delivery.current.doubt;
        Self { position: delivery.next, may_have_happened }
    }
}

/// A person's word on a request.
#[derive(Clone, Debug)]
pub struct Resolution {
    pub happened: bool,
    /// The answer that the service gave, or would have given.
    pub response: Option<String>,
    /// What the person was shown. Their word does not count if the row has moved on since.
    pub seen: Option<Progress>,
}

impl Locked<'_, '_> {
    /// Why an operator has stopped it, if one has.
    fn why_stopped(&mut self) -> Result<Option<String>> {
        if !self.policy.is_on_the_menu(&self.item.delivery.proposal.action) {
            return Ok(Some(OFF_THE_MENU.to_owned()));
        }
        match agents::ensure_running(self.tx) {
            Err(paused @ StoreError::Paused(_)) => Ok(Some(paused.to_string())),
            other => other.map(|()| None),
        }
    }
}

fn effect_of<'p>(policy: &'p Policy, delivery: &Delivery) -> Option<&'p Call> {
    Settlement::effect_of(policy, &delivery.proposal.action, &delivery.requests[delivery.next])
}

impl Undelivered {
    pub fn new(
        policy: &Policy,
        Item { state, due, mut delivery }: Item,
        caller: serde_json::Value,
    ) -> Self {
        let yields_for = if state != State::InDoubt && effect_of(policy, &delivery).is_none() {
            delivery.proposal.reason = Some(UNKNOWN.to_owned());
            ORPHANED_AFTER
        } else if state != State::InDoubt && !policy.is_on_the_menu(&delivery.proposal.action) {
            delivery.proposal.reason = Some(OFF_THE_MENU.to_owned());
            Duration::MAX
        } else if delivery.policy.as_ref().is_some_and(|made_by| *made_by != policy.hash) {
            HEAD_START
        } else {
            Duration::ZERO
        };
        let left = delivery.requests[delivery.next..].iter();
        Self {
            yields_for,
            caller,
            progress: Progress::of(state, &delivery),
            returns: effect_of(policy, &delivery)
                .filter(|_| delivery.current.confirmed.is_none())
                .map(|call| call.returns.clone()),
            services: left.map(|due| due.request.service.clone()).collect(),
            state,
            request: delivery.request().clone(),
            idempotency_key: delivery.key().map(|(_, key)| key),
            attempts: delivery.attempts,
            due: (state != State::InDoubt).then_some(due),
            told_to_wait: delivery.current.told_to_wait,
            id: delivery.proposal.id,
            action: delivery.proposal.action,
            args: delivery.proposal.args,
            summary: delivery.proposal.summary,
            reason: delivery.proposal.reason,
        }
    }
}

/// Sends a pending proposal's requests as far as they will go now. None if it has been settled
/// by someone else. A wait that the service did not ask for is cut short.
pub async fn deliver(gate: &Gate, journal: &mut Journal, id: &str) -> Result<Option<Proposal>> {
    let mut patience = PATIENCE;
    loop {
        let services = gate.services.clone();
        let claimed = change(gate, journal, id, move |row| {
            let is_early = row.tx.now() < row.item.due;
            let Outgoing { service, account, .. } = row.item.delivery.request();
            match (row.item.state, services.ready(service, account.as_deref())) {
                (State::InDoubt, _) => Ok(false),
                (State::Sending, _) if is_early => Ok(false),
                (State::Queued, _) if is_early && row.item.delivery.current.told_to_wait => {
                    Ok(false)
                }
                _ if effect_of(row.policy, &row.item.delivery).is_none() => {
                    if row.tx.now() < after(row.item.due, ORPHANED_AFTER) {
                        row.item.delivery.proposal.reason = Some(UNKNOWN.to_owned());
                    } else {
                        row.doubt(Settlement::GONE)?;
                    }
                    Ok(false)
                }
                _ if let Some(why) = row.why_stopped()? => {
                    row.item.delivery.proposal.reason = Some(why);
                    Ok(false)
                }
                (_, Err(why)) => {
                    row.item.delivery.proposal.reason = Some(why);
                    Ok(false)
                }
                (_, Ok(())) => row.rest_on_effects().and_then(|()| row.claim()),
            }
        });
        let Item { delivery, due, .. } = match claimed.await? {
            Some((true, item)) => item,
            other => return Ok(other.map(|(_, item)| item.delivery.proposal)),
        };

        let key = delivery.key();
        let header = key.as_ref().map(|(name, key)| (*name, key.as_str()));
        let timeout = gate.policy.settings.services[&*delivery.request().service].timeout;
        let answer = match due
            .duration_since(gate.clock.now())
            .try_into()
            .is_ok_and(|left: Duration| left >= timeout)
        {
            true => gate.services.send(delivery.request(), header).await,
            // Once it is due, someone may find that it was not sent, and act on that.
            false => Err(Failure::NotSent("its sender was held up for too long".to_owned())),
        };

        let attempt = delivery.attempts;
        let conclude = move |row: &mut Locked<'_, '_>| {
            if row.item.delivery.awaits(attempt) { row.conclude(&answer) } else { Ok(()) }
        };
        let mut concluded = change(gate, journal, id, conclude).await;
        if let Err(StoreError::Aborted(why)) = concluded {
            let why = format!("its answer could not be recorded: {why}");
            let doubt = move |row: &mut Locked<'_, '_>| {
                if row.item.delivery.awaits(attempt) { row.doubt(&why) } else { Ok(()) }
            };
            concluded = change(gate, journal, id, doubt).await;
        }
        let Some(((), Item { state, due, delivery })) = concluded? else { return Ok(None) };
        let wait = Duration::try_from(due.duration_since(gate.clock.now())).unwrap_or_default();
        match patience.checked_sub(wait) {
            Some(left)
                if state == State::Queued && delivery.proposal.outcome == Outcome::Pending =>
            {
                patience = left;
                gate.clock.sleep(wait).await;
            }
            _ => return Ok(Some(delivery.proposal)),
        }
    }
}

/// Settles the next request of a pending proposal on a person's word.
pub async fn resolve(
    gate: &Gate,
    id: &str,
    approver: Approver,
    Resolution { happened, response, seen }: Resolution,
) -> std::result::Result<Proposal, GateError> {
    if approver.name.trim().is_empty() {
        return Err(GateError::Forbidden("whoever resolves it needs a name".to_owned()));
    }
    let ruling = if happened { Ruling::ResolvedAsApplied } else { Ruling::ResolvedAsFailed };
    let (mut journal, ruling) = (gate.journal(id), approver.entry(ruling, &gate.policy, id));
    let resolved = change(gate, &mut journal, id, move |row| {
        if row.item.state == State::Sending && row.tx.now() < row.item.due {
            return Ok(Err("its request is on its way".to_owned()));
        }
        if seen.is_some_and(|seen| seen != Progress::of(row.item.state, &row.item.delivery)) {
            return Ok(Err("its request has moved on: look at it again".to_owned()));
        }
        Ok(row
            .resolve(happened, response.as_deref())?
            .map(|()| row.entries.insert(0, ruling.clone())))
    });
    match resolved.await? {
        None => {
            Err(GateError::NotFound(format!("`{}` is not in this agent's outbox", clip(id, 64))))
        }
        Some((Err(why), _)) => Err(GateError::Conflict(format!("{id} cannot be resolved: {why}"))),
        Some((Ok(()), item)) => {
            Ok(deliver(gate, &mut journal, id).await?.unwrap_or(item.delivery.proposal))
        }
    }
}

/// For senders: up to `limit` rows, oldest first, whose ids come after `after`. They have no `caller`.
pub async fn outbox(gate: &Gate, after: String, limit: i64) -> Result<Vec<Undelivered>> {
    let agent = gate.policy.settings.agent.name.clone();
    let page = gate.reader.read(move |db| rows::page(db, &agent, &after, limit));
    Ok(page
        .await?
        .into_iter()
        .map(|item| Undelivered::new(&gate.policy, item, serde_json::Value::Null))
        .collect())
}

/// One transaction on one row, if it is still there.
async fn change<T: Send + 'static>(
    gate: &Gate,
    journal: &mut Journal,
    id: &str,
    step: impl Fn(&mut Locked<'_, '_>) -> Result<T> + Send + Sync + 'static,
) -> Result<Option<(T, Item)>> {
    let (step, mut renewals) = (Arc::new(step), 0);
    loop {
        let current = gate.live.current();
        let (policy, id, step) = (current.clone(), id.to_owned(), step.clone());
        let change = plain(move |tx| {
            let Some(item) = rows::lock(tx, &id)? else { return Ok((None, Vec::new())) };
            let mut row = Locked { tx, policy: &policy, item, entries: Vec::new() };
            let output = step(&mut row)?;
            Ok((Some((output, row.item)), row.entries))
        });
        match journal.commit(change).await {
            Err(StoreError::SchemaChanged) => gate.live.renew(&current, &mut renewals).await?,
            other => return other,
        }
    }
}
