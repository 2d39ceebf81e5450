//! Taking a proposal through the gate.

use std::sync::Arc;

use proviso_policy::history::Notes;
use proviso_policy::value::Value;
use proviso_policy::{
    Admitted, Answer, Bodies, Outcome, Policy, Proposal, Proposed, Review, Unread, Wanted, admit,
};
use proviso_store::agents::{State, Watch};
use proviso_store::ledger::{Entry, Event, Journal, run_of};
use proviso_store::{Clock, LivePolicy, Reader, StoreError, Writer};

use crate::attempt::{Attempt, Commit, Look, Rehearsed, Slow, Try};
use crate::fetch::Fetcher;
use crate::reads::Sources;
use crate::services::Transport;
use crate::{Docket, GateError, deliver};

pub struct Gate {
    /// As it was loaded. Whatever runs a statement takes the policy from `live`.
    pub policy: Arc<Policy>,
    pub live: Arc<LivePolicy>,
    pub services: Arc<dyn Transport>,
    pub clock: Arc<dyn Clock>,
    pub reader: Reader,
    /// A host that was opened for dry runs has none.
    pub writer: Option<Writer>,
    watch: Watch,
}

impl Gate {
    pub fn new(
        live: Arc<LivePolicy>,
        services: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
        writer: Option<Writer>,
    ) -> Self {
        Self {
            policy: live.loaded.clone(),
            reader: live.reader.clone(),
            live,
            services,
            clock,
            writer,
            watch: Watch::default(),
        }
    }

    /// Decides one proposal, performs it if it passes, and adds it to the docket. An error means
    /// that the database is unusable, and the run must stop.
    pub async fn submit(&self, docket: &mut Docket, proposed: &Proposed) -> Result<(), GateError> {
        let number = docket.proposals.len() + 1;
        let id = format!("{}.{number}", docket.identity.run);
        let admitted = match admit(&self.policy, proposed, number) {
            Ok(admitted) => admitted,
            Err((stage, reason)) => {
                let (action, args) = proposed.echo();
                let mut proposal = Proposal::undecided(id, action, args);
                proposal.reject(stage, reason);
                docket.journal.push(&Entry::of(proposal.clone()).with(proposed.as_sent()));
                docket.proposals.push(proposal);
                return Ok(docket.journal.flush().await?);
            }
        };
        let undecided =
            Proposal::undecided(id, admitted.action.to_string(), admitted.args.to_json());
        let attempt = self.attempt(docket, admitted, undecided.clone());
        let (mut proposal, mut result) = match self.decide(docket, attempt).await {
            Ok(decided) => (decided.unwrap_or(undecided), Ok(())),
            Err(error) => (undecided, Err(error)),
        };
        match &result {
            // If it was committed, so was its entry. A second one could contradict that.
            Err(error @ GateError::Store(StoreError::InDoubt(_))) => {
                proposal.set(Outcome::Pending, Some(format!("in-doubt: {error}")))
            }
            Err(error) => {
                proposal.fail(format!("nothing was done: {error}"));
                docket.journal.push(&Entry::of(proposal.clone()));
            }
            Ok(()) if proposal.outcome == Outcome::Pending => {
                match deliver(self, &mut docket.journal, &proposal.id).await {
                    Ok(delivered) => proposal = delivered.unwrap_or(proposal),
                    Err(error) => result = Err(error.into()),
                }
                let notes = docket
                    .journal
                    .past
                    .as_ref()
                    .map(|_| Notes::of_outcome(&self.policy, &proposal));
                docket.journal.push(
                    &Entry::new(Event::Told(proposal.clone())).about(&proposal.id).noting(notes),
                );
            }
            Ok(()) => {}
        }
        docket.proposals.push(proposal);
        result
    }

    /// What an operator has set for the agent, as of a moment ago.
    pub async fn state(&self) -> Result<Arc<State>, StoreError> {
        let now = self.clock.now();
        if let Some(state) = self.watch.recent(now) {
            return Ok(state);
        }
        let agent = self.policy.settings.agent.name.clone();
        Ok(self.watch.saw(now, self.reader.read(move |db| State::read(db, &agent)).await?))
    }

    /// Spares the work that would be refused later. It is each transaction that enforces a pause,
    /// and that reports a database which cannot be reached.
    pub async fn ensure_running(&self) -> Result<(), StoreError> {
        match self.state().await {
            Ok(state) => state.ensure_running(&self.policy.settings.agent.name),
            Err(_) => Ok(()),
        }
    }

    pub fn sources(&self) -> Sources {
        Sources::new(self.live.clone(), self.services.clone(), self.clock.clone())
    }

    /// For adding to the run of an earlier proposal.
    pub fn journal(&self, id: &str) -> Journal {
        Journal::new(run_of(id).into(), self.writer.clone())
    }

    pub fn writer(&self) -> Result<&Writer, GateError> {
        let why = "this host was opened for dry runs, and cannot write";
        self.writer.as_ref().ok_or_else(|| GateError::Forbidden(why.to_owned()))
    }

    pub(crate) fn attempt(
        &self,
        docket: &Docket,
        admitted: Admitted,
        proposal: Proposal,
    ) -> Attempt {
        let mut calls =
            self.policy.actions[&admitted.action].calls.iter().filter(|_| !docket.journal.is_dry());
        Attempt {
            policy: self.live.current(),
            identity: docket.identity.clone(),
            clock: self.clock.clone(),
            deadline: docket
                .deadline
                .unwrap_or_else(|| self.clock.after(self.policy.settings.limits.time)),
            cannot: calls
                .find_map(|call| self.ready(&call.request.service, &docket.identity.caller).err()),
            admitted,
            proposal,
            bodies: Bodies {
                asked_at: Some(docket.identity.now(&*self.clock)),
                ..Bodies::default()
            },
            reviews: None,
            staged: docket.staged.clone(),
            approval: None,
        }
    }

    fn ready(&self, service: &str, caller: &Value) -> Result<(), String> {
        let account = match (&self.policy.settings.services[service].account, caller) {
            (Some(field), Value::Record(caller)) => {
                caller.get(field).filter(|value| !value.is_null()).map(Value::to_string)
            }
            _ => None,
        };
        self.services.ready(service, account.as_deref())
    }

    /// None if the proposal was held, and someone else has decided it.
    pub(crate) async fn decide(
        &self,
        docket: &mut Docket,
        attempt: Attempt,
    ) -> Result<Option<Proposal>, GateError> {
        let (mut attempt, mut renewals) = (Arc::new(attempt), 0);
        loop {
            match self.try_to_decide(docket, &mut attempt).await {
                Err(GateError::Store(StoreError::SchemaChanged)) => {
                    self.live.renew(&attempt.policy, &mut renewals).await?;
                    Arc::make_mut(&mut attempt).policy = self.live.current();
                }
                other => return other,
            }
        }
    }

    /// HTTP facts and reviewers are slow, so they run before the transaction opens. That
    /// transaction reads the facts again, and decides again. A dry run stops before it.
    async fn try_to_decide(
        &self,
        docket: &mut Docket,
        attempt: &mut Arc<Attempt>,
    ) -> Result<Option<Proposal>, GateError> {
        let is_dry = docket.journal.is_dry();
        if is_dry || self.policy.actions[&attempt.admitted.action].is_slow() {
            let Rehearsed { proposal, entry, reservation } = loop {
                match self.reader.ask(Look(Try::new(attempt, &docket.journal))).await? {
                    Ok(rehearsed) => break rehearsed,
                    Err(slow) => self.do_slow(docket, Arc::make_mut(attempt), slow).await?,
                }
            };
            if is_dry {
                docket.journal.push(&entry);
                Arc::make_mut(&mut docket.staged).add(&proposal.id, reservation);
                return Ok(Some(proposal));
            }
        }
        loop {
            let commit = Commit(Try::new(attempt, &docket.journal));
            match docket.journal.commit(commit).await {
                Ok(Ok(decided)) => return Ok(decided.map(Arc::unwrap_or_clone)),
                Ok(Err(slow)) => self.do_slow(docket, Arc::make_mut(attempt), slow).await?,
                // The effects took their ledger entry down with them. Record that they cannot be made.
                Err(StoreError::Aborted(why)) if attempt.cannot.is_none() => {
                    Arc::make_mut(attempt).cannot =
                        Some(format!("the database refused the effects: {why}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn do_slow(
        &self,
        docket: &mut Docket,
        attempt: &mut Attempt,
        slow: Slow,
    ) -> Result<(), GateError> {
        match slow {
            Slow::Bodies(requests) => self.fetch(attempt, requests).await?,
            Slow::Reviews => attempt.reviews = Some(self.review(docket, attempt).await),
        }
        Ok(())
    }

    /// A service that is down leaves a hold as it is.
    async fn fetch(&self, attempt: &mut Attempt, reads: Vec<Wanted>) -> Result<(), GateError> {
        let fetcher = Fetcher {
            policy: &self.policy,
            services: &*self.services,
            clock: &*self.clock,
            deadline: attempt.deadline,
        };
        for (wanted, answer) in fetcher.all(reads).await {
            if let (Err(Unread::Down(why)), Some(_)) = (&answer, &attempt.approval) {
                return Err(GateError::Service(format!(
                    "{} is still held: {why}",
                    attempt.proposal.id
                )));
            }
            attempt.bodies.answers.insert(wanted, answer.map_err(|unread| unread.why().to_owned()));
        }
        Ok(())
    }

    /// Asks each reviewer in turn, until one rejects.
    async fn review(&self, docket: &mut Docket, attempt: &Attempt) -> Vec<Review> {
        let mut reviews = Vec::new();
        for name in &self.policy.actions[&attempt.admitted.action].review {
            let review = match docket.reviewers.clone() {
                Some(reviewers) => reviewers.ask(name, docket, &attempt.proposal).await,
                None => Review {
                    reviewer: name.to_string(),
                    answer: Answer::Reject,
                    reason: "it is not loaded".to_owned(),
                },
            };
            docket
                .journal
                .push(&Entry::new(Event::Review(review.clone())).about(&attempt.proposal.id));
            let is_final = review.answer == Answer::Reject;
            reviews.push(review);
            if is_final {
                break;
            }
        }
        reviews
    }
}
