//! The decision: a function of values that are in hand. Where one is lacking, it says what it
//! needs, and is asked again. The gate, a dry run and a replay all call this same function.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::budget::Draw;
use crate::env::Env;
use crate::facts::{self, Facts, Fetch, Gathered};
use crate::history::Answers;
use crate::review::{self, Answer, Review};
use crate::value::{Decimal, unseen};
use crate::{
    Action, Admitted, Approvers, CheckVerdict, Consents, Context, Expr, First, Party, Plan, Policy,
    Reservation, Stage, checks, explain, keys, preview,
};

/// What is to be decided.
#[derive(Clone, Copy)]
pub struct Case<'p, 'c> {
    pub policy: &'p Policy,
    pub proposal: &'p Admitted,
    pub context: &'c Context,
}

/// What has been found out about it.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub facts: Facts<'a>,
    pub usage: &'a Usage,
    pub history: &'a Answers,
    pub oversight: Oversight<'a>,
}

/// How much of each budget is taken, and who has each `once_per` key. One that is not here has
/// not been looked up, and is never taken to be free.
#[derive(Default)]
pub struct Usage {
    pub used: HashMap<String, Decimal>,
    pub once: HashMap<String, Option<Earlier>>,
}

/// The proposal that has a `once_per` key.
#[derive(Clone, Debug)]
pub struct Earlier {
    pub first: First,
    pub result: Option<serde_json::Value>,
}

/// Who has seen the proposal.
#[derive(Clone, Copy)]
pub enum Oversight<'a> {
    Nobody,
    Reviewed(&'a [Review]),
    /// It was held, and a person has said yes. They outrank the reviewers.
    Agreed {
        /// The preview that they were shown. A replay does not have it.
        seen: Option<&'a [serde_json::Value]>,
        consents: &'a Consents,
    },
}

#[derive(Debug)]
pub enum Needs<'p> {
    Facts(Fetch<'p>),
    /// The [`Usage`] of all that the proposal would reserve.
    Usage(Reservation),
    /// It passes, and its reviewers have not seen it.
    Reviews,
}

pub struct Decision<'p> {
    pub checks: Vec<CheckVerdict>,
    pub summary: Option<String>,
    pub grounds: Grounds,
    pub verdict: Verdict<'p>,
}

pub enum Verdict<'p> {
    Reject(Stage, String),
    Duplicate(Earlier),
    /// It passed, but its effects cannot be worked out.
    Fail(String),
    Hold {
        reason: String,
        /// The same with its values, which the agent may not be told.
        explained: Vec<String>,
        /// Who has still to say yes.
        needs: Vec<Party>,
        preview: Vec<serde_json::Value>,
        reservation: Reservation,
    },
    /// The only verdict with a [`Plan`], and so the only one that can be performed.
    Apply {
        plan: Plan<'p>,
        reservation: Reservation,
    },
}

/// What it takes to repeat a decision.
#[derive(Serialize, Deserialize)]
pub struct Grounds {
    /// It comes first, so that what the decisions of a session share is kept once.
    #[serde(default, skip_serializing_if = "Answers::is_empty")]
    pub history: Answers,
    pub now: Timestamp,
    pub facts: Gathered,
    /// Of each budget that applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<Decimal>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    /// If it had been held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consents: Option<Consents>,
}

impl<'p> Case<'p, '_> {
    /// What [`decide`] would ask to have fetched, without the work of deciding.
    pub fn lacks(self, facts: Facts<'_>) -> Option<Fetch<'p>> {
        facts::gather(self.policy, &self.action().rules, &mut self.env(&Answers::default()), facts)
            .err()
    }

    pub(crate) fn action(self) -> &'p Action {
        &self.policy.actions[&self.proposal.action]
    }

    pub(crate) fn env(self, history: &Answers) -> Env {
        Env::new(self.policy, self.context, self.proposal.args.clone())
            .with_history(&self.action().rules, history)
    }
}

pub fn decide<'p>(case: Case<'p, '_>, known: Known<'_>) -> Result<Decision<'p>, Needs<'p>> {
    let env = case.env(known.history);
    let history = env.history.clone();
    let decided = decide_in(env, case, known);
    match history.and_then(|history| history.lacking()) {
        Some(questions) => Err(Needs::Facts(Fetch::History(questions))),
        None => decided,
    }
}

fn decide_in<'p>(
    mut env: Env,
    case: Case<'p, '_>,
    known: Known<'_>,
) -> Result<Decision<'p>, Needs<'p>> {
    let action = case.action();
    let reports =
        facts::gather(case.policy, &action.rules, &mut env, known.facts).map_err(Needs::Facts)?;
    let wanted = Wanted::new(case, &mut env, known.usage).map_err(Needs::Usage)?;
    let consents = if let Oversight::Agreed { consents, .. } = known.oversight {
        Some(consents)
    } else {
        None
    };
    let grounds = Grounds {
        history: known.history.clone(),
        consents: consents.cloned(),
        now: case.context.now,
        facts: Gathered::new(&env, &action.rules, reports),
        used: wanted.reservation.claims.iter().map(|claim| claim.used).collect(),
        repeat: wanted.earlier.is_some(),
    };

    let reports = &grounds.facts.reports;
    let (own, blocked) = checks::run(
        &mut env,
        &action.rules,
        reports.iter().find_map(|report| report.reason.clone()),
    );
    let mut checks =
        Vec::from_iter(reports.iter().flat_map(|report| report.checks.clone()).chain(own));
    let hold = match blocked {
        Some(reason) => Err(Verdict::Reject(Stage::Check, reason)),
        None => weigh(action, &mut env, &wanted, &mut checks),
    };
    let summary = action.summary.as_ref().map(|summary| env.summarise(summary)).transpose();
    let mut waits = match (hold, known.oversight) {
        (Ok(_), Oversight::Nobody) if !action.review.is_empty() => return Err(Needs::Reviews),
        (Ok(waits), Oversight::Nobody) => Ok(waits),
        (Ok(waits), Oversight::Reviewed(reviews)) => {
            checks.extend(reviews.iter().map(Review::verdict));
            waits.after_reviews(reviews)
        }
        (Ok(waits), Oversight::Agreed { seen, consents }) => as_seen(action, &mut env, seen)
            .map(|()| waits.after_consents(consents, &action.approvers)),
        (Err(refusal), _) => Err(refusal),
    };
    // Nobody is asked to agree to a sentence with a gap in it.
    if let (Ok(Waits { caller: Some(_), .. } | Waits { approver: Some(_), .. }), Err(error)) =
        (&waits, &summary)
    {
        waits = Err(Verdict::Fail(format!("`summary`: {error}")));
    }
    let asks_caller = consents.is_some_and(|all| all.has(Party::Caller))
        || matches!(waits, Ok(Waits { caller: Some(_), .. }));
    let summary =
        summary.ok().flatten().or_else(|| asks_caller.then(|| plain_summary(case.proposal)));
    let verdict =
        waits.map_or_else(|refusal| refusal, |waits| pass(case, env, waits, wanted.reservation));
    Ok(Decision { checks, summary, grounds, verdict })
}

/// For an action with no `summary`, since a caller has to be shown something.
fn plain_summary(Admitted { action, args }: &Admitted) -> String {
    unseen::escaped(&format!("{action} {args}"), &[]).into_owned()
}

#[expect(clippy::result_large_err, reason = "the caller returns it at once")]
fn as_seen<'p>(
    action: &Action,
    env: &mut Env,
    seen: Option<&[serde_json::Value]>,
) -> Result<(), Verdict<'p>> {
    match seen.map_or(Ok(true), |seen| preview::is_as_seen(action, env, seen)) {
        Ok(true) => Ok(()),
        Ok(false) => {
            let why = "what it would do has changed since it was held: propose it again";
            Err(Verdict::Reject(Stage::Review, why.to_owned()))
        }
        Err(why) => Err(Verdict::Fail(why)),
    }
}

/// Why a proposal that has passed has to wait for each party.
struct Waits {
    caller: Option<String>,
    approver: Option<String>,
    /// How many approvers, if any.
    approvals: usize,
}

impl Waits {
    #[expect(clippy::result_large_err, reason = "the caller returns it at once")]
    fn after_reviews<'p>(self, reviews: &[Review]) -> Result<Self, Verdict<'p>> {
        match review::first(reviews, Answer::Reject) {
            Some(reason) => Err(Verdict::Reject(Stage::Review, reason)),
            None => Ok(Self {
                approver: self.approver.or_else(|| review::first(reviews, Answer::Hold)),
                ..self
            }),
        }
    }

    /// Whoever was needed when it was held, or is now, has to have said yes.
    fn after_consents(self, consents: &Consents, approvers: &Approvers) -> Self {
        let still = |party, now: Option<String>, what: &str| {
            now.or_else(|| {
                consents.needed.contains(&party).then(|| format!("it still needs {what}"))
            })
        };
        let caller = still(Party::Caller, self.caller, CONFIRMATION)
            .filter(|_| !consents.has(Party::Caller));
        let approver = still(Party::Approver, self.approver, APPROVAL);
        let approvals = consents.approvals_lacking(approver.as_ref().map(|_| approvers));
        Self { caller, approver: approver.filter(|_| approvals > 0), approvals }
    }
}

const CONFIRMATION: &str = "the caller's confirmation";
const APPROVAL: &str = "approval";

/// What a proposal would reserve, beside what is taken already.
struct Wanted {
    /// One for each of the action's budgets.
    draws: Vec<Draw>,
    reservation: Reservation,
    earlier: Option<Earlier>,
    /// Why its `once_per` has no value.
    unsure: Option<String>,
}

impl Wanted {
    /// The error is what has to be looked up.
    fn new(case: Case<'_, '_>, env: &mut Env, usage: &Usage) -> Result<Self, Reservation> {
        let (Case { policy, proposal, context }, action) = (case, case.action());
        let mut draws = Vec::from_iter(
            action.budgets.iter().map(|budget| budget.draw(policy, env, &context.run)),
        );
        let (mut reservation, mut unsure, mut is_known) = (Reservation::default(), None, true);
        for draw in &mut draws {
            if let Draw::Claim(claim) = draw {
                match usage.used.get(&claim.key) {
                    Some(used) => claim.used = *used,
                    None => is_known = false,
                }
                reservation.claims.push(claim.clone());
            }
        }
        match action.once_per.as_ref().map(|key| env.evaluator(&None).required(key)) {
            Some(Ok(value)) => {
                reservation.once = Some(keys::once(policy, &proposal.action, &value))
            }
            Some(Err(error)) => {
                unsure = Some(format!("`once_per` could not be evaluated: {error}"))
            }
            None => {}
        }
        match reservation.once.as_ref().map_or(Some(&None), |key| usage.once.get(key)) {
            Some(earlier) if is_known => {
                Ok(Self { draws, reservation, earlier: earlier.clone(), unsure })
            }
            _ => Err(reservation),
        }
    }
}

/// `once_per`, `hold_if`, `confirm_if` and the budgets. The error is the verdict that refuses.
#[expect(clippy::result_large_err, reason = "the caller returns it at once")]
fn weigh<'p>(
    action: &Action,
    env: &mut Env,
    wanted: &Wanted,
    checks: &mut Vec<CheckVerdict>,
) -> Result<Waits, Verdict<'p>> {
    if let Some(why) = &wanted.unsure {
        return Err(Verdict::Reject(Stage::Check, why.clone()));
    } else if let Some(earlier) = &wanted.earlier {
        return Err(Verdict::Duplicate(earlier.clone()));
    }
    let mut needs = |key: &str, test: &Option<Expr>, what: &str| -> Result<_, String> {
        let Some(test) = test else { return Ok(None) };
        let holds = env
            .evaluator(&None)
            .test(test)
            .map_err(|error| format!("`{key}` could not be evaluated: {error}"))?;
        Ok(holds.then(|| format!("it needs {what}, since {}", test.syntax)))
    };
    let unsure = |why| Verdict::Reject(Stage::Check, why);
    let approver = needs("hold_if", &action.hold_if, APPROVAL).map_err(unsure)?;
    let caller = needs("confirm_if", &action.confirm_if, CONFIRMATION).map_err(unsure)?;
    let first = checks.len();
    checks.extend(
        action.budgets.iter().zip(&wanted.draws).map(|(budget, draw)| budget.weigh(env, draw)),
    );
    match checks[first..].iter().find(|budget| budget.status.blocks()) {
        Some(budget) => {
            Err(Verdict::Reject(Stage::Budget, budget.reason.clone().unwrap_or_default()))
        }
        None => Ok(Waits { caller, approver, approvals: action.approvers.count }),
    }
}

/// Nobody is asked to approve what cannot be planned.
fn pass<'p>(
    case: Case<'p, '_>,
    mut env: Env,
    Waits { caller, approver, approvals }: Waits,
    reservation: Reservation,
) -> Verdict<'p> {
    let needs = caller.iter().map(|_| Party::Caller);
    let needs =
        Vec::from_iter(needs.chain(approver.iter().flat_map(|_| vec![Party::Approver; approvals])));
    let hold = (!needs.is_empty())
        .then(|| Vec::from_iter(caller.into_iter().chain(approver)).join("; and "));
    let verdict = || {
        let preview = hold.as_ref().map(|_| preview::of(case.action(), &mut env)).transpose()?;
        let tests = case
            .action()
            .hold_if
            .iter()
            .chain(&case.action().confirm_if)
            .filter(|_| hold.is_some());
        let explained = tests.filter_map(|test| explain::why_true(test, &mut env)).collect();
        let plan = Plan::of_effects(case.policy, case.action(), env)?;
        Ok(match hold.zip(preview) {
            Some((reason, preview)) => {
                Verdict::Hold { reason, explained, needs, preview, reservation }
            }
            None => Verdict::Apply { plan, reservation },
        })
    };
    verdict().unwrap_or_else(Verdict::Fail)
}
