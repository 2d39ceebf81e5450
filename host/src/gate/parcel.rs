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
use proviso_policy::value::{Outgoing, Response, Value, clip, time, to_json_text};
use proviso_policy::{Action, Call, Context, Due, Env, Kept, Policy, Reading};
use proviso_store::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::facts::cap;
use super::judge::Case;
use super::perform::perform;
use super::stake::Stake;
use super::{Outcome, Proposal};
use crate::http::Failure;
use crate::ledger::{self, Data, Entry, Event};
use crate::outbox::{self, Item, State};

/// How long past its time-out a sender has to record what happened.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub proposal: Proposal,
    /// Sent in order. Those before `next` are done.
    requests: Vec<Due>,
    next: usize,
    kept: Kept,
    stake: Stake,
    fixed_now: Option<Timestamp>,
    /// The number of times that anything has been sent, which names the present try.
    pub attempts: u32,
    current: Tries,
}

/// What has been tried with the next request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Tries {
    count: u32,
    /// These two are fixed at the first try. A header that is added later protects nothing.
    until: Option<Timestamp>,
    header: Option<String>,
    /// Whether one of them may have been acted on.
    doubt: bool,
    /// Whether the service has asked for the present wait.
    told_to_wait: bool,
    /// The body of a success that could not be recorded.
    confirmed: Option<String>,
}

/// One step of one request, for the ledger. Its data is the request, or the answer.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sent {
    /// `sending`, `answered`, `queued`, `in-doubt`, `done` or `failed`.
    pub state: String,
    pub request: String,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Event for Sent {
    const KIND: &str = "effect";
}

impl Parcel {
    pub(super) fn new(
        case: &Case,
        proposal: &Proposal,
        requests: Vec<Due>,
        kept: Kept,
        stake: &Stake,
    ) -> Self {
        Self {
            proposal: proposal.clone(),
            requests,
            next: 0,
            kept,
            stake: stake.clone(),
            fixed_now: case.identity.fixed_now,
            attempts: 0,
            current: Tries::default(),
        }
    }

    pub(super) fn queue(self, connection: &mut dyn Connection, policy: &Policy) -> Result<()> {
        let item = Item {
            id: self.proposal.id.clone(),
            state: State::Queued,
            due: time::now(),
            parcel: self,
        };
        outbox::put(connection, &policy.settings.agent.name, &item)
    }

    fn due(&self) -> &Due {
        &self.requests[self.next.min(self.requests.len() - 1)]
    }

    pub fn request(&self) -> &Outgoing {
        &self.due().request
    }

    /// The idempotency header of the next request, and its one key.
    pub fn key(&self) -> Option<(&str, String)> {
        Some((self.current.header.as_deref()?, format!("{}.{}", self.proposal.id, self.next + 1)))
    }

    /// Whether `attempt` is still the try that counts. A later try may have taken over, or a person
    /// may have settled its request, and its answer says nothing of the next one.
    pub fn awaits(&self, attempt: u32) -> bool {
        self.attempts == attempt && self.current.count > 0
    }

    pub fn told_to_wait(&self) -> bool {
        self.current.told_to_wait
    }
}

/// A row that a transaction has locked, and the entries that record what is done to it.
pub(super) struct Locked<'a> {
    pub connection: &'a mut dyn Connection,
    pub policy: &'a Policy,
    pub item: Item<Parcel>,
    pub entries: Vec<Entry>,
}

impl<'a> Locked<'a> {
    /// Marks it as `sending`, if it may be sent. The caller has seen that it is due.
    pub fn claim(&mut self) -> Result<bool> {
        let (now, parcel) = (time::now(), &mut self.item.parcel);
        if self.item.state == State::Sending {
            parcel.current.doubt = true;
            if parcel.current.header.is_none() {
                return self
                    .doubt("its sender stopped before it recorded an answer")
                    .map(|()| false);
            }
        }
        let service = self.policy.settings.services.get(&*parcel.request().service);
        let (Some((_, call)), Some(service)) = (self.call(), service) else {
            return self.doubt(GONE).map(|()| false);
        };
        let tries = &mut self.item.parcel.current;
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
        self.item.parcel.attempts += 1;
        let request = to_json_text(self.item.parcel.request());
        self.record("sending", None, Some(request));
        self.put(State::Sending, after(now, service.timeout + GRACE)).map(|()| true)
    }

    /// Acts on the answer to the present try.
    pub fn conclude(&mut self, answer: &std::result::Result<Response, Failure>) -> Result<()> {
        let Some((action, call)) = self.call() else { return self.doubt(GONE) };
        let (mut env, due) = (self.env(action), self.item.parcel.due().clone());
        let (reading, why) = match answer {
            Err(failure @ Failure::NotSent(_)) => (Reading::NotYet, failure.to_string()),
            Err(failure) => (Reading::Unknown { again: true }, failure.to_string()),
            Ok(response) => {
                let why = format!("service `{}` answered {}", due.request.service, response.status);
                let body = serde_json::json!({"status": response.status, "body": clip(&response.body, 4096)});
                self.record("answered", Some(&why), Some(body.to_string()));
                let unread = env.receive(call, response).err().filter(|_| response.status < 300);
                match (unread, env.reading(call, &due, response.status)) {
                    (None, Ok(reading)) => (reading, why),
                    (Some(error), _) => {
                        (Reading::Unknown { again: false }, format!("{why}, but {error}"))
                    }
                    (_, Err(error)) => {
                        (Reading::Unknown { again: false }, format!("{why}, but {error}"))
                    }
                }
            }
        };
        let (tries, response) = (&mut self.item.parcel.current, answer.as_ref().ok());
        // Under a key, a 2xx repeats the first answer. A 4xx may be about this request alone.
        let is_first_answer =
            !tries.doubt || response.is_some_and(|response| response.status < 300);
        let settled = match reading {
            Reading::Done => {
                tries.confirmed = response.map(|response| response.body.clone());
                self.settle(&mut env, Ok(()))?
            }
            Reading::Refused if is_first_answer => self.settle(&mut env, Err(&why))?,
            Reading::Refused => {
                return self.doubt(&format!("{why}, but an earlier try may have succeeded"));
            }
            Reading::Unknown { again } if !again || tries.header.is_none() => {
                return self.doubt(&why);
            }
            Reading::Unknown { .. } | Reading::NotYet => {
                tries.doubt |= reading != Reading::NotYet;
                return self.retry(&why, response.and_then(Response::retry_after));
            }
        };
        settled
            .or_else(|error| self.doubt(&format!("{why}, but that could not be recorded: {error}")))
    }

    /// Settles it on a person's word. The error says why it could not be.
    pub fn resolve(
        &mut self,
        done: bool,
        body: Option<&str>,
    ) -> Result<std::result::Result<(), String>> {
        let Some((action, call)) = self.call() else {
            return Ok(Err(format!("{GONE}; use the manifest that had it")));
        };
        if !done && self.item.parcel.current.confirmed.is_some() {
            return Ok(Err("the service confirmed it, so it cannot have failed".to_owned()));
        }
        let body =
            body.or(self.item.parcel.current.confirmed.as_deref()).unwrap_or("{}").to_owned();
        let (mut env, is_given) = (self.env(action), body != "{}");
        match env.receive(call, &Response { body, ..Response::default() }) {
            Err(why) if is_given => Ok(Err(why)),
            _ => self.settle(
                &mut env,
                if done { Ok(()) } else { Err("a person found that it did not happen") },
            ),
        }
    }

    pub fn doubt(&mut self, why: &str) -> Result<()> {
        self.record("in-doubt", Some(why), None);
        self.item.parcel.proposal.set(Outcome::Pending, Some(format!("in-doubt: {why}")));
        self.entries.push(self.item.parcel.proposal.entry());
        self.put(State::InDoubt, time::now())
    }

    fn retry(&mut self, why: &str, asked: Option<Duration>) -> Result<()> {
        let tries = &mut self.item.parcel.current;
        let backoff =
            Duration::from_millis(100 << tries.count.min(12)).min(Duration::from_secs(300));
        let due = after(time::now(), asked.unwrap_or_default().max(backoff));
        if tries.until.is_some_and(|until| due > until) {
            return self.give_up(&format!("{why}, and `retry_for` has run out"));
        }
        tries.told_to_wait = asked.is_some();
        self.record("queued", Some(why), None);
        self.item.parcel.proposal.reason = Some(format!("{why}; it will be tried again"));
        self.put(State::Queued, due)
    }

    fn give_up(&mut self, why: &str) -> Result<()> {
        let Some((action, call)) = self.call().filter(|_| !self.item.parcel.current.doubt) else {
            return self.doubt(why);
        };
        let mut env = self.env(action);
        // There is no answer, so every field of it is null.
        let _ = env.receive(call, &Response { body: "{}".to_owned(), ..Response::default() });
        self.settle(&mut env, Err(why))?
            .or_else(|error| self.doubt(&format!("{why}, but that could not be recorded: {error}")))
    }

    /// Runs `on_success` for the next request, or `on_failure` for it and all that follow it.
    fn settle(
        &mut self,
        env: &mut Env,
        end: std::result::Result<(), &str>,
    ) -> Result<std::result::Result<(), String>> {
        let Some((action, _)) = self.call() else { return Ok(Err(GONE.to_owned())) };
        let (parcel, mut steps) = (&self.item.parcel, Vec::new());
        let last = if end.is_ok() { parcel.next + 1 } else { parcel.requests.len() };
        for (at, due) in parcel.requests[parcel.next..last].iter().enumerate() {
            let Some(call) = action.call(due) else { return Ok(Err(GONE.to_owned())) };
            if at > 0 && due.effect != parcel.due().effect {
                let _ =
                    env.receive(call, &Response { body: "{}".to_owned(), ..Response::default() });
            }
            match env.settling(call, due, end.is_ok()) {
                Ok(more) => steps.extend(more),
                Err(error) => return Ok(Err(error.to_string())),
            }
        }
        let performed = match perform(self.connection, &steps, env, cap(self.policy), |_| Ok(()))? {
            Ok((performed, ())) => to_json_text(&serde_json::json!({"effects": performed})),
            Err(why) => return Ok(Err(why)),
        };
        self.record(if end.is_ok() { "done" } else { "failed" }, end.err(), Some(performed));

        let (now, Item { id, parcel, .. }) = (self.now(), &mut self.item);
        match (end, parcel.next) {
            (Ok(()), _) if last < parcel.requests.len() => {
                (parcel.next, parcel.current, parcel.kept) =
                    (last, Tries::default(), env.keep(action));
                return self.put(State::Queued, time::now()).map(Ok);
            }
            (Ok(()), _) => {
                // The effects have happened, so a `result` that fails cannot change the outcome.
                let result = env.result(action);
                parcel.proposal.set(
                    Outcome::Applied,
                    result.as_ref().err().map(|error| format!("`result`: {error}")),
                );
                parcel.proposal.result = result.ok().flatten().as_ref().map(Value::to_json);
                parcel.stake.confirm(self.connection, id, now)?;
            }
            (Err(why), 0) => {
                parcel.proposal.fail(why.to_owned());
                parcel.stake.release(self.connection, id)?;
            }
            (Err(why), done) => {
                parcel
                    .proposal
                    .fail(format!("{why}, after {done} of its {last} requests had succeeded"));
                parcel.stake.confirm(self.connection, id, now)?;
            }
        }
        self.entries.push(parcel.proposal.entry());
        outbox::remove(self.connection, id).map(Ok)
    }

    fn call(&self) -> Option<(&'a Action, &'a Call)> {
        let action = self.policy.actions.get(&*self.item.parcel.proposal.action)?;
        Some((action, action.call(self.item.parcel.due())?))
    }

    fn now(&self) -> Timestamp {
        self.item.parcel.fixed_now.unwrap_or_else(time::now)
    }

    fn env(&self, action: &Action) -> Env {
        let (run, proposal) =
            (ledger::run_of(&self.item.id).into(), Some(self.item.id.as_str().into()));
        let context = Context { caller: Value::Null, now: self.now(), run, proposal };
        Env::resume(self.policy, action, &context, &self.item.parcel.kept)
    }

    fn put(&mut self, state: State, due: Timestamp) -> Result<()> {
        (self.item.state, self.item.due) = (state, due);
        outbox::put(self.connection, &self.policy.settings.agent.name, &self.item)
    }

    fn record(&mut self, state: &str, reason: Option<&str>, data: Option<String>) {
        let parcel = &self.item.parcel;
        let sent = Sent {
            state: state.to_owned(),
            request: parcel.request().to_string(),
            attempt: parcel.current.count,
            reason: reason.map(str::to_owned),
        };
        self.entries
            .push(Entry::new(&sent).about(&self.item.id).with(data.as_deref().map(Data::new)));
    }
}

const GONE: &str = "the manifest no longer has the effect that made this request";

fn after(now: Timestamp, wait: Duration) -> Timestamp {
    now.checked_add(wait).unwrap_or(Timestamp::MAX)
}
