//! The end of a hold: a person's decision, or the lack of one.

use jiff::Timestamp;
use proviso_policy::value::{Value, clip};
use proviso_policy::{Outcome, Party, Proposal, Proposed, Stage, admit};
use proviso_store::history::Past;
use proviso_store::holds::{self, Hold};
use proviso_store::ledger::{self, Decided, Entry, Event, Ruling, Started, run_of};
use proviso_store::{StoreError, Transaction, proposals};

use crate::{Approver, Docket, Gate, GateError, Identity, asked_for, cannot_approve, deliver};

/// Decides the proposal again, on today's facts and under today's policy. Whatever might pass
/// later, such as a service being down, is an error and leaves it held.
pub async fn approve(gate: &Gate, id: &str, approver: Approver) -> Result<Proposal, GateError> {
    let hold = for_approver(gate, id, &approver).await?;
    if let Some(why) = cannot_approve(&approver, &gate.policy, &hold) {
        return Err(GateError::Forbidden(why));
    }
    let session = match gate.policy.history.any() {
        true => started(gate, id).await?.and_then(|started| started.session),
        false => None,
    };
    agree(gate, hold, session, approver).await
}

pub async fn deny(gate: &Gate, id: &str, approver: Approver) -> Result<Proposal, GateError> {
    for_approver(gate, id, &approver).await?;
    let ruling = approver.entry(Ruling::Denied, &gate.policy, id);
    refuse(gate, id, now(gate, &approver), ruling, "an approver denied it".to_owned()).await
}

/// As [`approve`], by the caller. `voucher` is whoever passes their word on.
pub async fn confirm(
    gate: &Gate,
    id: &str,
    caller: &Value,
    voucher: Approver,
) -> Result<Proposal, GateError> {
    let session = callers_run(gate, id, caller).await?.session;
    let hold = open_hold(gate, id, now(gate, &voucher)).await?;
    agree(gate, hold, session, Approver { party: Party::Caller, ..voucher }).await
}

/// A caller may take their yes back for as long as an approver has not given theirs.
pub async fn decline(
    gate: &Gate,
    id: &str,
    caller: &Value,
    voucher: Approver,
) -> Result<Proposal, GateError> {
    callers_run(gate, id, caller).await?;
    let hold = open_hold(gate, id, now(gate, &voucher)).await?;
    if !hold.consents.iter().any(|consent| consent.party == Party::Caller) {
        needs(&hold, Party::Caller)?;
    }
    let ruling = voucher.entry(Ruling::Declined, &gate.policy, id);
    refuse(gate, id, now(gate, &voucher), ruling, "the caller declined it".to_owned()).await
}

fn now(gate: &Gate, approver: &Approver) -> Timestamp {
    approver.now.unwrap_or_else(|| gate.clock.now())
}

fn needs(hold: &Hold, party: Party) -> Result<(), GateError> {
    let waits_for = if party == Party::Caller { "an approver" } else { "its caller" };
    match hold.needs.contains(&party) {
        true => Ok(()),
        false => {
            Err(GateError::Conflict(format!("{} waits only for {waits_for}", hold.proposal.id)))
        }
    }
}

async fn agree(
    gate: &Gate,
    hold: Hold,
    session: Option<String>,
    approver: Approver,
) -> Result<Proposal, GateError> {
    needs(&hold, approver.party)?;
    gate.ensure_running().await?;
    let id = &hold.proposal.id.clone();
    let proposed = Proposed::new(hold.proposal.action.clone(), hold.proposal.args.to_string());
    let caller = gate.policy.caller.read("caller", &hold.caller.to_string());
    let admitted = admit(&gate.policy, &proposed, 0).map_err(|(_, why)| why);
    let (caller, admitted) = match caller.and_then(|caller| Ok((caller, admitted?))) {
        Ok(found) => found,
        Err(why) => {
            let ruling = approver.yes(&gate.policy, id);
            return refuse(
                gate,
                id,
                now(gate, &approver),
                ruling,
                format!("the policy has changed: {why}"),
            )
            .await;
        }
    };
    let identity =
        Identity { run: run_of(id).into(), caller, fixed_now: approver.now, started_by: None };
    let mut docket = Docket::new(identity, gate.journal(id));
    docket.journal.past = Past::new(&gate.policy, session.as_deref().unwrap_or(run_of(id)));
    let mut attempt = gate.attempt(&docket, admitted, hold.proposal.clone());
    if let Some(why) = attempt.cannot {
        return Err(GateError::Service(format!("{id} is still held: {why}")));
    }
    attempt.approval = Some((hold, approver));
    match gate.decide(&mut docket, attempt).await? {
        Some(pending) if pending.outcome == Outcome::Pending => {
            Ok(deliver(gate, &mut docket.journal, id).await?.unwrap_or(pending))
        }
        Some(proposal) => Ok(proposal),
        None => Err(not_held(gate, id).await?),
    }
}

/// Rejects the holds that have run out, which frees what they had reserved.
pub async fn expire(gate: &Gate, now: Timestamp) -> Result<(), StoreError> {
    let Some(writer) = &gate.writer else { return Ok(()) };
    loop {
        let (agent, clock) = (gate.policy.settings.agent.name.clone(), gate.clock.now());
        let overdue = gate.reader.read(move |db| holds::overdue(db, &agent, now, clock)).await?;
        if overdue.is_empty() {
            return Ok(());
        }
        let expired = Decided {
            decision: Ruling::Expired,
            by: None,
            note: None,
            policy: gate.policy.hash.clone(),
        };
        let expire = move |tx: &mut Transaction<'_>| {
            overdue.iter().try_for_each(|id| {
                let ruling = Entry::new(Event::Decision(expired.clone())).about(id);
                reject(tx, id, Timestamp::MIN, ruling, "the hold expired before anyone decided it")
                    .map(drop)
            })
        };
        writer.write(expire).await?;
    }
}

async fn started(gate: &Gate, id: &str) -> Result<Option<Started>, StoreError> {
    let run = run_of(id).to_owned();
    gate.reader.read(move |db| ledger::started(db, &run)).await
}

async fn open_hold(gate: &Gate, id: &str, now: Timestamp) -> Result<Hold, GateError> {
    gate.writer()?;
    expire(gate, now).await?;
    let (agent, wanted) = (gate.policy.settings.agent.name.clone(), id.to_owned());
    match gate.reader.read(move |db| holds::find(db, &agent, &wanted)).await? {
        Some(hold) => Ok(hold),
        None => Err(not_held(gate, id).await?),
    }
}

/// Another caller's proposal is as unknown as one that does not exist.
async fn callers_run(gate: &Gate, id: &str, caller: &Value) -> Result<Started, GateError> {
    let is_theirs = |started: &Started| {
        started.caller == caller.to_json() && started.name == *gate.policy.settings.agent.name
    };
    started(gate, id).await?.filter(is_theirs).ok_or_else(|| {
        GateError::NotFound(format!("there is no proposal `{}` for this caller", clip(id, 64)))
    })
}

async fn for_approver(gate: &Gate, id: &str, approver: &Approver) -> Result<Hold, GateError> {
    let hold = open_hold(gate, id, now(gate, approver)).await?;
    if approver.name.trim().is_empty() {
        Err(GateError::Forbidden("the approver needs a name".to_owned()))
    } else if asked_for(approver, &hold) {
        let why = format!("`{}` asked for {id}, so someone else has to decide it", approver.name);
        Err(GateError::Forbidden(why))
    } else {
        Ok(hold)
    }
}

async fn refuse(
    gate: &Gate,
    id: &str,
    now: Timestamp,
    ruling: Entry,
    reason: String,
) -> Result<Proposal, GateError> {
    let wanted = id.to_owned();
    match gate.writer()?.write(move |tx| reject(tx, &wanted, now, ruling.clone(), &reason)).await? {
        Some(proposal) => Ok(proposal),
        None => Err(not_held(gate, id).await?),
    }
}

/// Ends a hold that lasts beyond `after` as rejected, unless it has ended already.
fn reject(
    tx: &mut Transaction<'_>,
    id: &str,
    after: Timestamp,
    ruling: Entry,
    reason: &str,
) -> Result<Option<Proposal>, StoreError> {
    let Some(mut proposal) = holds::take_refused(tx, id, after)? else { return Ok(None) };
    proposal.reject(Stage::Review, reason.to_owned());
    ledger::append(tx, run_of(id), &[ruling, Entry::of(proposal.clone())])?;
    Ok(Some(proposal))
}

async fn not_held(gate: &Gate, id: &str) -> Result<GateError, StoreError> {
    let id = clip(id, 64).into_owned();
    let wanted = id.clone();
    Ok(match gate.reader.read(move |db| proposals::latest(db, &wanted)).await? {
        Some(Proposal { outcome: Outcome::Held, .. }) | None => {
            GateError::NotFound(format!("this agent has no hold `{id}`"))
        }
        Some(Proposal { outcome, stage: Some(Stage::Review), reason: Some(reason), .. }) => {
            GateError::Conflict(format!("{id} is not held: it is {outcome}, as {reason}"))
        }
        Some(Proposal { outcome, .. }) => {
            GateError::Conflict(format!("{id} is not held: it is {outcome}"))
        }
    })
}
