//! A pending proposal in the outbox, and each step that it can take. Every step is one
//! transaction, and is safe to lose: a crash only ever leaves a request in doubt.
//!
//! ```text
//! queued ──claim──▶ sending ──conclude──▶ settled, and out of the outbox
//!    ▲                 │ │
//!    └── may be sent ──┘ └── may have happened, and may not be sent again ──▶ in-doubt
//! ```

use std::time::Duration;

use jiff::Timestamp;
use proviso_policy::value::{Response, Value, clip, to_json_text};
use proviso_policy::{Context, Outcome, Plan, Policy, Reading, Settlement};
use proviso_store::ledger::{Entry, Event, Sent, Step, run_of};
use proviso_store::notices::{self, About};
use proviso_store::outbox::{self, Delivery, Item, State, Tries};
use proviso_store::{Refusable, Result, Transaction, reservations};

use crate::services::Failure;

/// How long past its time-out a sender has to record what happened.
const GRACE: Duration = Duration::from_secs(2);

const GONE: &str = Settlement::GONE;

/// A row that a transaction has locked, and the entries that record what is done to it.
pub(crate) struct Locked<'a, 't> {
    pub tx: &'a mut Transaction<'t>,
    pub policy: &'a Policy,
    pub item: Item,
    pub entries: Vec<Entry>,
}

impl<'a> Locked<'a, '_> {
    /// Marks it as `sending`, if it may be sent. The caller has seen that it is due.
    pub fn claim(&mut self) -> Result<bool> {
        let (now, delivery) = (self.tx.now(), &mut self.item.delivery);
        if self.item.state == State::Sending {
            delivery.current.doubt = true;
            if delivery.current.header.is_none() {
                return self
                    .doubt("its sender stopped before it recorded an answer")
                    .map(|()| false);
            }
        }
        let service = self.policy.settings.services.get(&*delivery.request().service);
        let (Some(mut settlement), Some(service)) = (self.settlement(), service) else {
            return self.doubt(GONE).map(|()| false);
        };
        let (call, delivery) = (settlement.call, &mut self.item.delivery);
        match settlement.plan() {
            Ok(None) => {}
            Ok(Some(request)) => {
                let due = &mut delivery.requests[delivery.next];
                (due.request, due.late) = (request, None);
            }
            Err(why) => return self.give_up(&why).map(|()| false),
        }
        let tries = &mut self.item.delivery.current;
        match tries.until {
            Some(until) if now > until => {
                return self.give_up("`retry_for` has run out").map(|()| false);
            }
            Some(_) => {}
            None => {
                (tries.until, tries.header) =
                    (Some(after(now, call.retry_for)), call.idempotency_header.clone())
            }
        }
        (tries.count, tries.told_to_wait) = (tries.count + 1, false);
        self.item.delivery.attempts += 1;
        self.record(Step::Sending, None, Some(to_json_text(self.item.delivery.request())));
        self.put(State::Sending, after(now, service.timeout + GRACE)).map(|()| true)
    }

    /// Acts on the answer to the present try.
    pub fn conclude(&mut self, answer: &std::result::Result<Response, Failure>) -> Result<()> {
        let Some(mut settlement) = self.settlement() else { return self.doubt(GONE) };
        let (reading, why) = match answer {
            Err(failure @ Failure::NotSent(_)) => (Reading::NotYet, failure.to_string()),
            Err(failure) => (Reading::Unknown { again: true }, failure.to_string()),
            Ok(response) => self.read(&mut settlement, response),
        };
        let (tries, response) = (&mut self.item.delivery.current, answer.as_ref().ok());
        // Under a key, a 2xx repeats the first answer. A 4xx may be about this request alone.
        let is_first_answer =
            !tries.doubt || response.is_some_and(|response| response.status < 300);
        let settled = match reading {
            Reading::Done => {
                tries.confirmed = response.map(|response| response.body.clone());
                self.succeed(settlement)?
            }
            Reading::Refused if is_first_answer => self.fail(settlement, &why)?,
            Reading::Refused => {
                return self.doubt(&format!("{why}, but an earlier try may have succeeded"));
            }
            Reading::Unknown { again } if !again || tries.header.is_none() => {
                return self.doubt(&why);
            }
            Reading::Unknown { .. } | Reading::NotYet => {
                tries.doubt |= reading != Reading::NotYet;
                return self.retry(
                    &why,
                    response.and_then(|response| response.retry_after(self.tx.now())),
                );
            }
        };
        settled
            .or_else(|error| self.doubt(&format!("{why}, but that could not be recorded: {error}")))
    }

    /// Settles it on a person's word. The inner error says why it could not be.
    pub fn resolve(&mut self, done: bool, body: Option<&str>) -> Refusable<()> {
        let Some(mut settlement) = self.settlement() else {
            return Ok(Err(format!("{GONE}; use the manifest that had it")));
        };
        let confirmed = self.item.delivery.current.confirmed.as_deref();
        if !done && confirmed.is_some() {
            return Ok(Err("the service confirmed it, so it cannot have failed".to_owned()));
        }
        match body.and_then(|body| settlement.judge(body)) {
            Some(false) if done => {
                return Ok(Err(
                    "that answer fails `success_if`, so it says that the request failed".to_owned(),
                ));
            }
            Some(true) if !done => {
                return Ok(Err(
                    "that answer passes `success_if`, so it says that the request was applied"
                        .to_owned(),
                ));
            }
            _ => {}
        }
        match body.or(confirmed).filter(|body| *body != "{}") {
            None => settlement.receive_nothing(),
            Some(body) => {
                if let Err(why) =
                    settlement.receive(&Response { body: body.to_owned(), ..Response::default() })
                {
                    return Ok(Err(why));
                }
            }
        }
        if done {
            self.succeed(settlement)
        } else {
            self.fail(settlement, "a person found that it did not happen")
        }
    }

    pub fn doubt(&mut self, why: &str) -> Result<()> {
        self.record(Step::InDoubt, Some(why), None);
        self.item.delivery.proposal.set(Outcome::Pending, Some(format!("in-doubt: {why}")));
        let Delivery { proposal, next, .. } = &self.item.delivery;
        self.entries.push(Entry::of(proposal.clone()));
        if self.policy.settings.notify.is_some() {
            notices::queue(self.tx, About::InDoubt, proposal, *next as u32 + 1)?;
        }
        self.put(State::InDoubt, self.tx.now())
    }

    /// Records a response, and gives what it means with a sentence about it.
    fn read(&mut self, settlement: &mut Settlement<'_>, response: &Response) -> (Reading, String) {
        let request = self.item.delivery.request();
        let service = self.policy.settings.services.get(&*request.service);
        let why = response.sentence(request, service.is_some_and(|service| service.shows_errors));
        let body =
            serde_json::json!({"status": response.status, "body": clip(&response.body, 4096)});
        self.record(Step::Answered, Some(&why), Some(body.to_string()));
        let unread = settlement.receive(response).err().filter(|_| response.status < 300);
        match unread
            .map_or_else(|| settlement.reading(response).map_err(|error| error.to_string()), Err)
        {
            Ok(reading) => (reading, why),
            Err(error) => (Reading::Unknown { again: false }, format!("{why}, but {error}")),
        }
    }

    fn retry(&mut self, why: &str, asked: Option<Duration>) -> Result<()> {
        let tries = &mut self.item.delivery.current;
        let backoff =
            Duration::from_millis(100 << tries.count.min(12)).min(Duration::from_secs(300));
        let due = after(self.tx.now(), asked.unwrap_or_default().max(backoff));
        if tries.until.is_some_and(|until| due > until) {
            return self.give_up(&format!("{why}, and `retry_for` has run out"));
        }
        tries.told_to_wait = asked.is_some();
        self.record(Step::Queued, Some(why), None);
        self.item.delivery.proposal.reason = Some(format!("{why}; it will be tried again"));
        self.put(State::Queued, due)
    }

    fn give_up(&mut self, why: &str) -> Result<()> {
        let Some(mut settlement) = self.settlement().filter(|_| !self.item.delivery.current.doubt)
        else {
            return self.doubt(why);
        };
        settlement.receive_nothing();
        self.fail(settlement, why)?
            .or_else(|error| self.doubt(&format!("{why}, but that could not be recorded: {error}")))
    }

    /// Runs `on_success` for the next request, and goes on to the one after it.
    fn succeed(&mut self, settlement: Settlement<'a>) -> Refusable<()> {
        let mut plan = match self.perform(settlement.succeed(), Step::Done, None)? {
            Ok(plan) => plan,
            Err(why) => return Ok(Err(why)),
        };
        let (now, delivery) = (self.now(), &mut self.item.delivery);
        if delivery.next + 1 < delivery.requests.len() {
            (delivery.next, delivery.current, delivery.kept) =
                (delivery.next + 1, Tries::default(), plan.kept());
            return self.put(State::Queued, self.tx.now()).map(Ok);
        }
        // The effects have happened, so a `result` that fails cannot change the outcome.
        let result = plan.result();
        delivery.proposal.set(Outcome::Applied, result.clone().err());
        delivery.proposal.result = result.unwrap_or_default();
        reservations::confirm(self.tx, &delivery.reservation, &delivery.proposal.id, now)?;
        self.remove().map(Ok)
    }

    /// Runs `on_failure` for the next request and all that follow it.
    fn fail(&mut self, settlement: Settlement<'a>, why: &str) -> Refusable<()> {
        let frees = settlement.action.frees_on_failure;
        if let Err(why) = self.perform(settlement.fail(), Step::Failed, Some(why))? {
            return Ok(Err(why));
        }
        let (now, Delivery { proposal, reservation, next: done, requests, .. }) =
            (self.now(), &mut self.item.delivery);
        proposal.fail(match *done {
            0 => why.to_owned(),
            done => format!("{why}, after {done} of its {} requests had succeeded", requests.len()),
        });
        if *done == 0 && frees {
            reservations::release(self.tx, reservation, &proposal.id)?;
        } else {
            reservations::confirm(self.tx, reservation, &proposal.id, now)?;
        }
        self.remove().map(Ok)
    }

    /// A request is not sent while the statements that record its answer do not fit the schema.
    pub fn rest_on_effects(&mut self) -> Result<()> {
        let action = self.policy.actions.get(&*self.item.delivery.proposal.action);
        action.map_or(Ok(()), |action| self.tx.rest_on(action))
    }

    fn perform(
        &mut self,
        plan: std::result::Result<Plan<'a>, String>,
        step: Step,
        why: Option<&str>,
    ) -> Refusable<Plan<'a>> {
        self.rest_on_effects()?;
        let performing = plan.map_or_else(|why| Ok(Err(why)), |plan| self.tx.perform(plan))?;
        let done = performing
            .map_or_else(|why| Ok(Err(why)), |performing| self.tx.finish(performing, |_| Ok(())))?;
        Ok(done.map(|(plan, ())| {
            self.record(
                step,
                why,
                Some(format!(r#"{{"effects":{}}}"#, to_json_text(plan.performed()))),
            );
            plan
        }))
    }

    fn settlement(&self) -> Option<Settlement<'a>> {
        let Delivery { proposal, requests, next, kept, .. } = &self.item.delivery;
        let context = Context {
            caller: Value::Null,
            now: self.now(),
            run: run_of(&proposal.id).into(),
            proposal: Some(proposal.id.as_str().into()),
        };
        Settlement::resume(
            self.policy,
            &proposal.action,
            requests[*next..].to_vec(),
            &context,
            kept,
        )
    }

    /// The time as the policy sees it.
    fn now(&self) -> Timestamp {
        self.item.delivery.fixed_now.unwrap_or_else(|| self.tx.now())
    }

    /// The latest entry gets the hash of the row.
    fn put(&mut self, state: State, due: Timestamp) -> Result<()> {
        (self.item.state, self.item.due) = (state, due);
        let (digest, latest) = (outbox::put(self.tx, &self.item)?, self.entries.pop());
        self.entries.extend(latest.map(|entry| entry.with_state(digest)));
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        self.entries.push(Entry::of(self.item.delivery.proposal.clone()));
        outbox::remove(self.tx, &self.item.delivery.proposal.id)
    }

    fn record(&mut self, state: Step, reason: Option<&str>, data: Option<String>) {
        let delivery = &self.item.delivery;
        let sent = Sent {
            state,
            request: delivery.request().to_string(),
            attempt: delivery.current.count,
            reason: reason.map(str::to_owned),
        };
        self.entries.push(Entry::new(Event::Effect(sent)).about(&delivery.proposal.id).with(data));
    }
}

pub(crate) fn after(now: Timestamp, wait: Duration) -> Timestamp {
    now.checked_add(wait).unwrap_or(Timestamp::MAX)
}
