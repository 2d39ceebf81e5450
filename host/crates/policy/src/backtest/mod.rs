//! Deciding past proposals again under another policy, on nothing but what was recorded.
//!
//! Two sets of [`Books`] are kept: one of what happened, and one of what would have. A budget's use
//! is what was recorded, plus the difference between the two. So whatever the ledger does not show,
//! such as another agent's share, stays as it was.

mod amounts;
mod books;
mod doubts;
mod facts;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::amounts::Amounts;
use self::books::Books;
use self::doubts::Doubts;
use crate::history::Answers;
use crate::value::{Decimal, Text};
use crate::{
    Admitted, Case, Context, Earlier, Facts, First, Gathered, Grounds, Known, Needs, Outcome,
    Oversight, Policy, Proposal, Proposed, Reservation, Review, Usage, Verdict, admit, decide,
};

/// A run, as far as its decisions depend on it.
pub struct PastRun {
    pub id: Text,
    /// The policy that it ran under, or why that cannot be loaded.
    pub policy: Result<Arc<Policy>, String>,
    /// As JSON.
    pub caller: String,
    pub now: Timestamp,
}

/// A proposal as it was first decided.
pub struct PastDecision<'a> {
    pub run: &'a PastRun,
    pub proposal: &'a Proposal,
    /// None if it did not get as far as its checks.
    pub grounds: Option<Grounds>,
    pub sent: Option<Proposed>,
    pub reviews: &'a [Review],
}

pub enum Finding {
    Same,
    Changed {
        was: Outcome,
        now: Outcome,
        reason: Option<String>,
        amounts: Amounts,
    },
    /// With what is missing.
    Unknown(String),
}

pub struct Backtest {
    policy: Arc<Policy>,
    then: Books,
    now: Books,
    doubts: Doubts,
    /// By the old policy's place in memory, and the action. The caller keeps each policy to the end.
    likeness: HashMap<(usize, Text), Likeness>,
}

/// What an action has in common under two policies.
#[derive(Clone, Copy)]
struct Likeness {
    facts: bool,
    history: bool,
    reviewers: bool,
    /// Whether each new budget that has an old one's id counts the same things, in the same window.
    budgets: bool,
}

/// Why a decision is unknown.
struct Gap {
    why: String,
    /// What the proposal asks for under the new policy, if that much is known.
    wanted: Option<Reservation>,
}

impl From<String> for Gap {
    fn from(why: String) -> Self {
        Self { why, wanted: None }
    }
}

/// A proposal, read under one policy.
struct Reading<'a> {
    policy: &'a Policy,
    proposal: Admitted,
    context: Context,
}

/// What the new policy makes of a proposal.
struct Trial {
    outcome: Outcome,
    reason: Option<String>,
    /// What it asks for, whether or not it passes.
    wanted: Reservation,
    /// Only if the outcome has changed.
    amounts: Amounts,
}

impl Backtest {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            then: Books::default(),
            now: Books::default(),
            doubts: Doubts::default(),
            likeness: HashMap::new(),
        }
    }

    /// Proposals have to come in the order in which they were decided.
    pub fn decide(&mut self, past: &PastDecision<'_>) -> Finding {
        let (id, was, now) = (&past.proposal.id, past.proposal.outcome, past.now());
        let (reserved, trial) = self.try_again(past);
        let (finding, wanted, outcome) = match trial {
            Err(Gap { why, wanted }) => {
                (Finding::Unknown(why), wanted.unwrap_or_else(|| self.assume(past, &reserved)), was)
            }
            Ok(trial) if is_same(was, trial.outcome) => (Finding::Same, trial.wanted, was),
            Ok(Trial { outcome, reason, wanted, amounts }) => {
                let was = if was == Outcome::Pending { Outcome::Applied } else { was };
                // Nobody was asked, so a new hold is taken to be approved.
                let booked = if outcome == Outcome::Held { Outcome::Applied } else { outcome };
                (Finding::Changed { was, now: outcome, reason, amounts }, wanted, booked)
            }
        };
        self.then.enter(&past.run.id, id, reserved, was, now);
        self.now.enter(&past.run.id, id, wanted, outcome, now);
        finding
    }

    /// For a proposal from before the time in question. It counts as it really ended.
    pub fn take_as_it_was(&mut self, past: &PastDecision<'_>) {
        let (reserved, trial) = self.try_again(past);
        let wanted = trial.map_or_else(|gap| gap.wanted, |trial| Some(trial.wanted));
        let wanted = wanted.unwrap_or_else(|| self.assume(past, &reserved));
        for (books, reservation) in [(&mut self.then, reserved), (&mut self.now, wanted)] {
            books.enter(
                &past.run.id,
                &past.proposal.id,
                reservation,
                past.proposal.outcome,
                past.now(),
            );
        }
    }

    /// A proposal that was held or pending has moved on.
    pub fn settle(&mut self, run: &PastRun, proposal: &Proposal, at: Timestamp) {
        let action =
            run.policy.as_ref().ok().and_then(|policy| policy.actions.get(&*proposal.action));
        let frees = action.is_none_or(|action| action.frees_on_failure);
        for books in [&mut self.then, &mut self.now] {
            books.settle(&run.id, proposal, frees, at);
        }
    }

    /// Nothing more will come of this run.
    pub fn end_run(&mut self, run: &str) {
        [&mut self.then, &mut self.now].into_iter().for_each(|books| books.forget_run(run));
    }

    /// Takes a proposal to ask for what it asked for then. That says nothing of a new budget or key.
    fn assume(&mut self, past: &PastDecision<'_>, reserved: &Reservation) -> Reservation {
        let (name, outcome) = (&*past.proposal.action, past.proposal.outcome);
        let old = past.run.policy.as_deref().ok();
        let old = old.and_then(|policy| Some((policy, policy.actions.get(name)?)));
        let took_effect = !matches!(outcome, Outcome::Rejected | Outcome::Duplicate);
        if let Some(action) = self.policy.actions.get(name).filter(|_| took_effect) {
            self.doubts.add(name, old, (&self.policy, action), &past.run.id, past.now());
        }
        reserved.clone()
    }

    /// Gives what it asked for then, with the use that was recorded, and what would come of it now.
    fn try_again(&mut self, past: &PastDecision<'_>) -> (Reservation, Result<Trial, Gap>) {
        let proposal = past.proposal;
        let admitted = Proposed::new(proposal.action.clone(), proposal.args.to_string());
        let proposed = past.sent.as_ref().unwrap_or(&admitted);
        let old = past.run.policy.as_ref().ok().filter(|_| past.grounds.is_some());
        let old = old.and_then(|policy| past.read(policy, proposed).ok());
        let old = old.as_ref().zip(past.grounds.as_ref());
        let reserved = old.map(|(old, grounds)| old.reserved(grounds)).unwrap_or_default();
        let policy = self.policy.clone();
        let trial = match (past.read(&policy, proposed), &past.run.policy) {
            (Err(why), _) => {
                let amounts = old.map(|(old, grounds)| {
                    amounts::of(old.case(), &grounds.facts, &grounds.history)
                });
                let (wanted, amounts) = (Reservation::default(), amounts.unwrap_or_default());
                Ok(Trial { outcome: Outcome::Rejected, reason: Some(why), wanted, amounts })
            }
            (_, Err(why)) => Err(format!("its policy cannot be loaded: {why}").into()),
            (Ok(new), _) => self.trial(past, &new, old, &reserved),
        };
        (reserved, trial)
    }

    fn trial(
        &mut self,
        past: &PastDecision<'_>,
        new: &Reading<'_>,
        old: Option<(&Reading<'_>, &Grounds)>,
        reserved: &Reservation,
    ) -> Result<Trial, Gap> {
        let likeness = old.map(|(old, _)| self.likeness(old, new));
        let (matched, no_history) = (&mut Gathered::default(), Answers::default());
        let grounds = old.map(|(_, grounds)| grounds);
        let history = grounds.filter(|_| likeness.is_some_and(|alike| alike.history));
        let history = history.map_or(&no_history, |grounds| &grounds.history);
        let gathered = match grounds.filter(|_| likeness.is_some_and(|alike| alike.facts)) {
            Some(grounds) => &grounds.facts,
            None => {
                *matched = facts::rematch(
                    old.map(|(old, grounds)| (old.case(), grounds)),
                    new.case(),
                    history,
                )?;
                matched
            }
        };
        let has_reviews = !past.reviews.is_empty() && likeness.is_some_and(|alike| alike.reviewers);
        let oversight =
            if has_reviews { Oversight::Reviewed(past.reviews) } else { Oversight::Nobody };
        let wanted = new.wanted(gathered, history);
        let are_alike = likeness.is_some_and(|alike| alike.budgets);
        let usage = self.usage(past, new, &wanted, reserved, are_alike);
        let usage = usage.map_err(|why| Gap { why, wanted: Some(wanted.clone()) })?;
        let known = Known { facts: Facts::Recorded(gathered), usage: &usage, history, oversight };
        let decision = decide(new.case(), known).map_err(|needs| match needs {
            Needs::Reviews => Gap {
                why: "these reviewers were not asked".to_owned(),
                wanted: Some(wanted.clone()),
            },
            Needs::Facts(_) | Needs::Usage(_) => {
                "what it asks of the history was not recorded".to_owned().into()
            }
        })?;
        let (outcome, reason) = match decision.verdict {
            Verdict::Apply { .. } => (Outcome::Applied, None),
            Verdict::Hold { reason, .. } => (Outcome::Held, Some(reason)),
            Verdict::Reject(_, reason) => (Outcome::Rejected, Some(reason)),
            Verdict::Duplicate(_) => {
                (Outcome::Duplicate, Some("it was proposed before".to_owned()))
            }
            Verdict::Fail(reason) => (Outcome::Failed, Some(reason)),
        };
        let amounts = match is_same(past.proposal.outcome, outcome) {
            true => Amounts::new(),
            false => amounts::of(new.case(), gathered, history),
        };
        Ok(Trial { outcome, reason, wanted, amounts })
    }

    fn likeness(&mut self, old: &Reading<'_>, new: &Reading<'_>) -> Likeness {
        let (then, now) = (old.case().action(), new.case().action());
        let key = (std::ptr::from_ref(old.policy).addr(), new.proposal.action.clone());
        *self.likeness.entry(key).or_insert_with(|| Likeness {
            facts: facts::terms(&then.rules, &old.policy.consts)
                == facts::terms(&now.rules, &new.policy.consts),
            history: old.policy.history_terms() == new.policy.history_terms(),
            reviewers: then.review == now.review,
            budgets: now.budgets.iter().all(|budget| {
                then.budgets.iter().all(|earlier| earlier.id != budget.id)
                    || doubts::has_alike(Some((old.policy, then)), new.policy, budget)
            }),
        })
    }

    fn usage(
        &mut self,
        past: &PastDecision<'_>,
        new: &Reading<'_>,
        wanted: &Reservation,
        reserved: &Reservation,
        budgets_are_alike: bool,
    ) -> Result<Usage, String> {
        let (run, now, mut usage) = (&past.run.id, past.now(), Usage::default());
        if !wanted.claims.is_empty() || wanted.once.is_some() {
            self.doubts.check(&past.proposal.action, new.case().action(), run, now)?;
        }
        for claim in &wanted.claims {
            let recorded = reserved.claims.iter().find(|old| old.key == claim.key);
            let unexplained =
                recorded.and_then(|old| old.used.minus(self.then.used(run, old, now)).ok());
            if !budgets_are_alike && unexplained.is_some_and(|more| more != Decimal::ZERO) {
                return Err(
                    "a budget now counts otherwise, and part of its use is not in the ledger"
                        .to_owned(),
                );
            }
            let simulated = self.now.used(run, claim, now);
            let used = unexplained.and_then(|more| simulated.plus(more).ok()).unwrap_or(simulated);
            usage.used.insert(claim.key.clone(), used.max(Decimal::ZERO));
        }
        if let Some(key) = &wanted.once {
            let is_as_then =
                reserved.once == wanted.once && self.now.has(key) == self.then.has(key);
            let was_repeat = past.grounds.as_ref().is_some_and(|grounds| grounds.repeat);
            let is_taken = if is_as_then { was_repeat } else { self.now.has(key) };
            let earlier = Earlier { first: First::new(None, Outcome::Applied), result: None };
            usage.once.insert(key.clone(), is_taken.then_some(earlier));
        }
        Ok(usage)
    }
}

/// What became of the effects is not the policy's doing.
fn is_same(was: Outcome, now: Outcome) -> bool {
    was == now || now == Outcome::Applied && matches!(was, Outcome::Pending | Outcome::Failed)
}

impl PastDecision<'_> {
    fn now(&self) -> Timestamp {
        self.grounds.as_ref().map_or(self.run.now, |grounds| grounds.now)
    }

    /// The error is why the policy does not admit it.
    fn read<'p>(&self, policy: &'p Policy, proposed: &Proposed) -> Result<Reading<'p>, String> {
        let id = &self.proposal.id;
        let number = id.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(1);
        let proposal = admit(policy, proposed, number).map_err(|(_, why)| why)?;
        let caller = policy.caller.read("caller", &self.run.caller)?;
        let context = Context {
            caller,
            now: self.now(),
            run: self.run.id.clone(),
            proposal: Some(id.as_str().into()),
        };
        Ok(Reading { policy, proposal, context })
    }
}

impl Reading<'_> {
    fn case(&self) -> Case<'_, '_> {
        Case { policy: self.policy, proposal: &self.proposal, context: &self.context }
    }

    fn wanted(&self, facts: &Gathered, history: &Answers) -> Reservation {
        let action = self.case().action();
        if action.budgets.is_empty() && action.once_per.is_none() {
            return Reservation::default();
        }
        let (facts, usage) = (Facts::Recorded(facts), &Usage::default());
        match decide(self.case(), Known { facts, usage, history, oversight: Oversight::Nobody }) {
            Err(Needs::Usage(wanted)) => wanted,
            _ => Reservation::default(),
        }
    }

    fn reserved(&self, grounds: &Grounds) -> Reservation {
        let mut reserved = self.wanted(&grounds.facts, &grounds.history);
        reserved.claims.iter_mut().zip(&grounds.used).for_each(|(claim, used)| claim.used = *used);
        reserved
    }
}
