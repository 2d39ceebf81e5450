//! What clients, people and background work do on a node. Each gives the proposals as it was told of them.

use std::sync::Arc;

use anyhow::{Result, bail};
use proviso_gate::{Approver, Docket, Gate, Identity, Resolution};
use proviso_policy::value::Value;
use proviso_policy::{Proposal, Proposed};
use proviso_store::keys::{Claim, Key};
use proviso_store::ledger::{Ended, Entry, Event, Journal, Started};
use proviso_store::outbox::State;
use proviso_store::{holds, plain};

use crate::bank::Bank;

pub type Told = Result<Vec<Proposal>>;

/// Some proposals under one run key. A client may send it any number of times.
#[derive(Clone)]
pub struct Request {
    pub key: String,
    pub customer: String,
    /// Each action, and its args.
    pub lines: Vec<(&'static str, String)>,
}

/// As `proviso apply --key` does it. `run` is the id that a new run would get.
pub async fn apply(gate: Arc<Gate>, request: Request, run: String) -> Told {
    let writer = gate.writer()?.clone();
    let key = Key {
        key: request.key,
        binding: String::new(),
        holder: run.as_str().into(),
        resumes: true,
    };
    let (mut journal, run, earlier) = match key.claim(&writer).await? {
        Claim::Fresh => (Journal::starting(run.as_str().into(), Some(writer)), run, Vec::new()),
        Claim::Resume(run, record) => {
            (gate.journal(&run), run, record.proposals.into_values().collect())
        }
        Claim::Answered(_, record) => return Ok(record.proposals.into_values().collect()),
        Claim::Misused | Claim::Removed => bail!("every request has the same binding"),
    };
    let caller = Value::record([("customer", request.customer.into())]);
    journal.key = Some(key.clone());
    journal.push(&Entry::new(Event::Start(Started {
        session: None,
        agent: None,
        caller: caller.to_json(),
        now: gate.clock.now(),
        policy: gate.policy.hash.clone(),
        name: gate.policy.settings.agent.name.to_string(),
        started_by: None,
        key: Some(key.key.clone()),
    })));
    let mut docket = Docket::new(
        Identity { run: run.into(), caller, fixed_now: None, started_by: None },
        journal,
    );
    docket.proposals = earlier;
    for (action, args) in request.lines.into_iter().skip(docket.proposals.len()) {
        gate.submit(&mut docket, &Proposed::new(action.to_owned(), args)).await?;
    }
    let end = Entry::new(Event::End(Ended::ok(None)));
    docket.journal.commit(plain(move |tx| key.close(tx).map(|()| ((), vec![end.clone()])))).await?;
    Ok(docket.proposals)
}

/// Decides one of the oldest holds, so that approvers often meet.
pub async fn decide_hold(gate: Arc<Gate>, which: usize, approves: bool) -> Told {
    let (agent, now) = (gate.policy.settings.agent.name.clone(), gate.clock.now());
    let holds = gate.reader.read(move |db| holds::page(db, &agent, now, "", 3)).await?;
    let Some(hold) = holds.get(which).or(holds.first()) else { return Ok(Vec::new()) };
    let (id, approver) = (&hold.proposal.id, Approver::new("approver"));
    let decided = if approves {
        proviso_gate::approve(&gate, id, approver).await
    } else {
        proviso_gate::deny(&gate, id, approver).await
    };
    Ok(vec![decided?])
}

/// Sends what is due, and settles what is in doubt by the bank's own records.
pub async fn work_outbox(gate: Arc<Gate>, bank: Arc<Bank>) -> Told {
    let mut told = Vec::new();
    for row in proviso_gate::outbox(&gate, String::new(), 8).await? {
        if row.state == State::InDoubt {
            let (person, was_paid) = (Approver::new("operator"), bank.has_paid(&row.id));
            let resolution =
                Resolution { happened: was_paid, response: None, seen: Some(row.progress) };
            told.push(proviso_gate::resolve(&gate, &row.id, person, resolution).await?);
        } else if row.due.is_some_and(|due| due <= gate.clock.now()) {
            told.extend(proviso_gate::deliver(&gate, &mut gate.journal(&row.id), &row.id).await?);
        }
    }
    Ok(told)
}

pub async fn keep_house(gate: Arc<Gate>) -> Told {
    proviso_gate::expire(&gate, gate.clock.now()).await?;
    gate.writer()?.checkpoint().await?;
    Ok(Vec::new())
}

/// A write of the shop's own application.
pub async fn execute(gate: Arc<Gate>, sql: String) -> Told {
    gate.writer()?.write(move |tx| tx.test_step(&sql)).await?;
    Ok(Vec::new())
}
