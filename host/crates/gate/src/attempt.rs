//! One attempt at deciding a proposal, as a job for the store.
//!
//! The store fetches the facts, the policy decides, and the verdict is performed. A [`Look`] is
//! the first two steps alone, on a connection that cannot write.

use std::cell::Cell;
use std::sync::Arc;

use jiff::Timestamp;
use proviso_policy::history::{Answers, Notes};
use proviso_policy::value::to_json_text;
use proviso_policy::{
    Admitted, Bodies, Case, Consents, Context, Decision, Facts, Fetch, Grounds, Known, Lookup,
    Needs, Outcome, Oversight, Party, Performed, Plan, Policy, Proposal, Reservation, Review, Rows,
    Stage, Usage, Verdict, Wanted, decide,
};
use proviso_store::history::Past;
use proviso_store::holds::{self, Hold};
use proviso_store::ledger::{Entry, Journal};
use proviso_store::notices::{self, About};
use proviso_store::outbox::{self, Delivery, Item, State, Tries};
use proviso_store::{
    Clock, Job, Performing, Question, Rest, Result, Snapshot, StoreError, Transaction, agents,
    reservations,
};
use serde::Serialize;

use crate::reads::unfetched;
use crate::staged::Staged;
use crate::{Approver, Identity};

/// A proposal that has been admitted, and what has been found out about it so far.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub policy: Arc<Policy>,
    pub identity: Identity,
    pub clock: Arc<dyn Clock>,
    /// By when its HTTP facts must have been answered.
    pub deadline: Timestamp,
    pub admitted: Admitted,
    pub proposal: Proposal,
    pub bodies: Bodies,
    /// None until the reviewers have been asked.
    pub reviews: Option<Vec<Review>>,
    pub staged: Arc<Staged>,
    /// If the proposal was held: the hold as it was shown, and who has said yes to it.
    pub approval: Option<(Hold, Approver)>,
    /// Why its effects cannot be made, whatever is decided.
    pub cannot: Option<String>,
}

/// Slow work, which is done between transactions.
pub(crate) enum Slow {
    Bodies(Vec<Wanted>),
    Reviews,
}

/// How far an attempt got.
pub(crate) type Reached<T> = std::result::Result<T, Slow>;

/// An attempt in the store's hands. It may wait there and be tried again, so `now` is read late.
pub(crate) struct Try {
    attempt: Arc<Attempt>,
    past: Option<Past>,
    fetched_at: Cell<Timestamp>,
}

impl Try {
    pub fn new(attempt: &Arc<Attempt>, journal: &Journal) -> Self {
        Self {
            attempt: attempt.clone(),
            past: journal.past.clone(),
            fetched_at: Cell::new(Timestamp::MIN),
        }
    }

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        let attempt = &*self.attempt;
        if rows.is_empty() {
            self.fetched_at.set(attempt.now());
        }
        match attempt.case(&attempt.context(self.fetched_at.get())).lacks(attempt.facts(rows)) {
            Some(Fetch::Rows(lookups)) => lookups,
            _ => Vec::new(),
        }
    }

    /// For the decision. Its facts may have waited for a lock, but one that was fetched with a time
    /// has to be judged at that time.
    fn context(&self) -> Context {
        let attempt = &*self.attempt;
        let is_fixed = attempt.policy.actions[&attempt.admitted.action].rules.clock.in_statements;
        attempt.context(if is_fixed { self.fetched_at.get() } else { attempt.now() })
    }

    /// `hold` has the yes that is being given.
    fn decide(
        &self,
        db: &mut Snapshot<'_>,
        rows: &Rows,
        context: &Context,
        hold: Option<&Hold>,
    ) -> Result<Reached<Decision<'_>>> {
        let attempt = &*self.attempt;
        let consents =
            hold.map(|hold| Consents { needed: hold.needs.clone(), given: hold.consents.clone() });
        let oversight = match (hold.zip(consents.as_ref()), &attempt.reviews) {
            (Some((hold, consents)), _) => {
                Oversight::Agreed { seen: Some(&hold.effects), consents }
            }
            (None, Some(reviews)) => Oversight::Reviewed(reviews),
            (None, None) => Oversight::Nobody,
        };
        let (mut usage, mut history) = (Usage::default(), Answers::default());
        loop {
            let known =
                Known { facts: attempt.facts(rows), usage: &usage, history: &history, oversight };
            match decide(attempt.case(context), known) {
                Ok(decision) => return Ok(Ok(decision)),
                Err(Needs::Usage(wanted)) => {
                    let agent = &attempt.policy.settings.agent.name;
                    let stored =
                        reservations::usage(db, wanted, agent, &context.caller, context.now)?;
                    usage = attempt.staged.over(stored)?;
                }
                Err(Needs::Facts(Fetch::History(questions))) => {
                    let past = self.past.as_ref().ok_or_else(unfetched)?;
                    past.answer(db, &questions, Some(&attempt.proposal.id), &mut history)?;
                }
                Err(Needs::Reviews) => return Ok(Err(Slow::Reviews)),
                Err(Needs::Facts(Fetch::Bodies(requests))) => {
                    return Ok(Err(Slow::Bodies(requests)));
                }
                Err(Needs::Facts(Fetch::Rows(_))) => return Err(unfetched()),
            }
        }
    }

    /// A held proposal was noted when it was first decided.
    fn notes(&self, proposal: &Proposal, grounds: &Grounds) -> Option<Notes> {
        let is_first = self.past.is_some() && self.attempt.approval.is_none();
        is_first.then(|| Notes::of_proposal(&self.attempt.policy, proposal, grounds.now))
    }
}

/// Decides, and performs nothing.
pub(crate) struct Look(pub Try);

/// What a dry run makes of a proposal.
pub(crate) struct Rehearsed {
    pub proposal: Proposal,
    pub entry: Entry,
    pub reservation: Reservation,
}

impl Question for Look {
    type Output = Reached<Rehearsed>;

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        self.0.lookups(rows)
    }

    fn answer(&self, db: &mut Snapshot<'_>, rows: &Rows) -> Result<Self::Output> {
        let (attempt, context) = (&*self.0.attempt, self.0.context());
        let hold = attempt
            .approval
            .as_ref()
            .map(|(seen, approver)| attempt.with_yes(seen.clone(), approver));
        Ok(self.0.decide(db, rows, &context, hold.as_ref())?.map(
            |Decision { checks, summary, grounds, verdict }| {
                let mut proposal = attempt.proposal.clone();
                (proposal.checks, proposal.summary) = (checks, summary);
                let staged = match verdict {
                    Verdict::Hold { reason, reservation, .. } => Ok((Some(reason), reservation)),
                    Verdict::Apply { plan, reservation } => {
                        plan.rehearse().map(|()| (None, reservation)).map_err(Verdict::Fail)
                    }
                    refusal => Err(refusal),
                };
                let reservation = match staged {
                    Ok((hold, reservation)) => {
                        proposal.set(Outcome::Staged, hold);
                        reservation
                    }
                    Err(refusal) => {
                        refuse(&mut proposal, refusal);
                        Reservation::default()
                    }
                };
                Rehearsed {
                    entry: Entry::of(proposal.clone())
                        .with(evidence(&grounds, &[]))
                        .noting(self.0.notes(&proposal, &grounds)),
                    proposal,
                    reservation,
                }
            },
        ))
    }
}

/// Decides, performs and records, in one transaction.
pub(crate) struct Commit(pub Try);

impl Job for Commit {
    /// There is no proposal if someone else has decided its hold.
    type Output = (Reached<Option<Arc<Proposal>>>, Vec<Entry>);

    fn lookups(&self, rows: &Rows) -> Vec<Lookup<'_>> {
        self.0.lookups(rows)
    }

    fn begin<'a>(
        &'a self,
        tx: &mut Transaction<'_>,
        rows: &Rows,
    ) -> Result<Rest<'a, Self::Output>> {
        let (attempt, context) = (&*self.0.attempt, self.0.context());
        let unfinished = |reached| -> Result<Rest<'a, Self::Output>> {
            Ok(Box::new(|_| Ok((reached, Vec::new()))))
        };
        agents::ensure_running(tx)?;
        let mut hold = None;
        if let Some((seen, approver)) = &attempt.approval {
            // Taking the hold frees its reservation, so the decision has to follow in this transaction.
            if let Some(Fetch::Bodies(requests)) = attempt.case(&context).lacks(attempt.facts(rows))
            {
                return unfinished(Err(Slow::Bodies(requests)));
            }
            match holds::take_approved(tx, &attempt.proposal.id, seen, context.now)? {
                Some(taken) => hold = Some(attempt.with_yes(taken, approver)),
                None => return unfinished(Ok(None)),
            }
        }
        let Decision { checks, summary, grounds, verdict } =
            match self.0.decide(&mut tx.read(), rows, &context, hold.as_ref())? {
                Ok(decision) => decision,
                Err(slow) => return unfinished(Err(slow)),
            };
        if !matches!(
            verdict,
            Verdict::Reject(Stage::Check | Stage::Budget, _) | Verdict::Duplicate(_)
        ) {
            tx.rest_on(&attempt.policy.actions[&attempt.admitted.action])?;
        }
        let mut proposal = attempt.proposal.clone();
        (proposal.checks, proposal.summary) = (checks, summary);
        let started = attempt.start(tx, &context, verdict, hold.as_ref(), &mut proposal)?;
        Ok(Box::new(move |tx| {
            let (evidence, state) = match started {
                Started::Nothing(state) => (evidence(&grounds, &[]), state),
                Started::Effects(effects) => {
                    attempt.finish(tx, *effects, &mut proposal, &grounds)?
                }
            };
            let proposal = Arc::new(proposal);
            let entry = Entry::of(proposal.clone())
                .with(evidence)
                .with_state(state)
                .noting(self.0.notes(&proposal, &grounds));
            let approval = attempt.approval.as_ref();
            // A slow moment is no reason to throw a person's approval away.
            if let Some(why) =
                proposal.reason.as_ref().filter(|_| approval.is_some() && tx.ran_out_of_time())
            {
                return Err(StoreError::Unavailable(format!(
                    "{} is still held: {why}",
                    proposal.id
                )));
            }
            let approved =
                approval.map(|(_, approver)| approver.yes(&attempt.policy, &proposal.id));
            Ok((Ok(Some(proposal)), approved.into_iter().chain([entry]).collect()))
        }))
    }
}

/// What performing a verdict has left to be done.
enum Started<'p> {
    /// With the hash of its hold, if it was held.
    Nothing(Option<String>),
    Effects(Box<(Performing<'p>, Reservation)>),
}

impl Attempt {
    fn now(&self) -> Timestamp {
        self.identity.now(&*self.clock)
    }

    fn with_yes(&self, mut hold: Hold, approver: &Approver) -> Hold {
        hold.consents.push(approver.consent(&self.policy, &self.admitted.action));
        hold
    }

    fn context(&self, now: Timestamp) -> Context {
        self.identity.context(now, Some(&self.proposal.id))
    }

    fn case<'c>(&self, context: &'c Context) -> Case<'_, 'c> {
        Case { policy: &self.policy, proposal: &self.admitted, context }
    }

    fn facts<'a>(&'a self, rows: &'a Rows) -> Facts<'a> {
        Facts::Fetched(rows, &self.bodies)
    }

    /// Writes all that the next decision of the batch has to see.
    fn start<'p>(
        &self,
        tx: &mut Transaction<'_>,
        Context { caller, now, .. }: &Context,
        verdict: Verdict<'p>,
        earlier: Option<&Hold>,
        proposal: &mut Proposal,
    ) -> Result<Started<'p>> {
        match (verdict, &self.cannot) {
            (Verdict::Hold { reason, explained, needs, preview, reservation }, _) => {
                proposal.set(Outcome::Held, Some(reason));
                proposal.awaits = needs.first().copied();
                let was_told = earlier.is_some_and(|hold| hold.needs.contains(&Party::Approver));
                if self.policy.settings.notify.is_some()
                    && needs.contains(&Party::Approver)
                    && !was_told
                {
                    notices::queue(tx, About::Hold, proposal, 0)?;
                }
                let (started_by, lasts) = (
                    self.identity.started_by.as_deref(),
                    self.policy.actions[&self.admitted.action].hold_for,
                );
                let new = holds::New {
                    proposal,
                    caller,
                    started_by,
                    now: *now,
                    lasts,
                    needs,
                    earlier,
                    explained,
                    preview,
                    reservation,
                };
                return Ok(Started::Nothing(Some(holds::place(tx, new)?)));
            }
            (Verdict::Apply { .. }, Some(why)) => proposal.fail(why.clone()),
            (Verdict::Apply { mut plan, reservation }, None) => {
                let is_settled = !plan.has_requests();
                match tx.perform(plan)? {
                    Ok(performing) => {
                        reservations::take(
                            tx,
                            &reservation,
                            &proposal.id,
                            caller,
                            *now,
                            is_settled,
                        )?;
                        return Ok(Started::Effects(Box::new((performing, reservation))));
                    }
                    Err(why) => proposal.fail(why),
                }
            }
            (refusal, _) => refuse(proposal, refusal),
        }
        Ok(Started::Nothing(None))
    }

    /// Once the SQL effects have run, the proposal is applied, or its requests are queued. Gives the
    /// data of its entry, and the hash of its row in the outbox if it has one.
    fn finish(
        &self,
        tx: &mut Transaction<'_>,
        (performing, reservation): (Performing<'_>, Reservation),
        proposal: &mut Proposal,
        grounds: &Grounds,
    ) -> Result<(String, Option<String>)> {
        let then = |plan: &mut Plan<'_>| match plan.requests()? {
            none if none.is_empty() => Ok((none, plan.result()?)),
            requests => Ok((requests, None)),
        };
        let (plan, (requests, result)) = match tx.finish(performing, then)? {
            Ok(done) => done,
            Err(why) => {
                proposal.fail(why);
                return Ok((evidence(grounds, &[]), None));
            }
        };
        if requests.is_empty() {
            proposal.set(Outcome::Applied, None);
            proposal.result = result;
            return Ok((evidence(grounds, plan.performed()), None));
        }
        proposal.set(Outcome::Pending, None);
        let delivery = Delivery {
            proposal: proposal.clone(),
            requests,
            next: 0,
            policy: Some(self.policy.hash.clone()),
            kept: plan.kept(),
            reservation,
            fixed_now: self.identity.fixed_now,
            attempts: 0,
            current: Tries::default(),
        };
        let state = outbox::put(tx, &Item { state: State::Queued, due: tx.now(), delivery })?;
        Ok((evidence(grounds, plan.performed()), Some(state)))
    }
}

/// For a verdict that neither holds nor applies.
fn refuse(proposal: &mut Proposal, verdict: Verdict<'_>) {
    match verdict {
        Verdict::Reject(stage, reason) => proposal.reject(stage, reason),
        Verdict::Duplicate(earlier) => {
            proposal.set(
                Outcome::Duplicate,
                Some(format!("it was proposed before, and is {}", earlier.first.outcome)),
            );
            (proposal.first, proposal.result) = (Some(earlier.first), earlier.result);
        }
        Verdict::Fail(why) => proposal.fail(why),
        Verdict::Hold { .. } | Verdict::Apply { .. } => {
            proposal.fail("internal error: a pass was taken for a refusal".into())
        }
    }
}

/// The data of a decision's entry.
fn evidence(grounds: &Grounds, effects: &[Performed]) -> String {
    #[derive(Serialize)]
    struct Evidence<'a> {
        #[serde(flatten)]
        grounds: &'a Grounds,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        effects: &'a [Performed],
    }
    to_json_text(&Evidence { grounds, effects })
}
