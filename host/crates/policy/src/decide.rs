//! The decision: a function of values that are in hand. Where one is lacking, it says what it
//! needs, and is asked again. The gate, a dry run and a replay all call this same function.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::budget::Draw;
use crate::env::Env;
use crate::facts::{self, Facts, Fetch, Gathered};
use crate::review::{self, Answer, Review};
use crate::value::Decimal;
use crate::{
    Action, Admitted, CheckVerdict, Context, First, Plan, Policy, Reservation, Stage, checks, keys,
    preview,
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
    /// It was held, and a person said yes to this preview. They outrank the reviewers.
    Approved(&'a [serde_json::Value]),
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
    pub now: Timestamp,
    pub facts: Gathered,
    /// Of each budget that applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<Decimal>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
}

impl<'p> Case<'p, '_> {
    /// What [`decide`] would ask to have fetched, without the work of deciding.
    pub fn lacks(self, facts: Facts<'_>) -> Option<Fetch<'p>> {
        facts::gather(self.policy, &self.action().rules, &mut self.env(), facts).err()
    }

    fn action(self) -> &'p Action {
        &self.policy.actions[&self.proposal.action]
    }

    fn env(self) -> Env {
        Env::new(self.policy, self.context, self.proposal.args.clone())
    }
}

pub fn decide<'p>(case: Case<'p, '_>, known: Known<'_>) -> Result<Decision<'p>, Needs<'p>> {
    let (action, mut env) = (case.action(), case.env());
    let reports =
        facts::gather(case.policy, &action.rules, &mut env, known.facts).map_err(Needs::Facts)?;
    let wanted = Wanted::new(case, &mut env, known.usage).map_err(Needs::Usage)?;
    let grounds = Grounds {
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
    let verdict = match (hold, known.oversight) {
        (Err(refusal), _) => refusal,
        (Ok(_), Oversight::Nobody) if !action.review.is_empty() => return Err(Needs::Reviews),
        (Ok(hold), Oversight::Reviewed(reviews)) => {
            checks.extend(reviews.iter().map(Review::verdict));
            let hold = hold.or_else(|| review::first(reviews, Answer::Hold));
            match review::first(reviews, Answer::Reject) {
                Some(reason) => Verdict::Reject(Stage::Review, reason),
                None => pass(case, env, hold, wanted.reservation),
            }
        }
        (Ok(hold), Oversight::Nobody) => pass(case, env, hold, wanted.reservation),
        (Ok(_), Oversight::Approved(seen)) => match preview::is_as_seen(action, &mut env, seen) {
            Ok(true) => pass(case, env, None, wanted.reservation),
            Ok(false) => {
                let why = "what it would do has changed since it was held: propose it again";
                Verdict::Reject(Stage::Review, why.to_owned())
            }
            Err(why) => Verdict::Fail(why),
        },
    };
    Ok(Decision { checks, grounds, verdict })
}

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

/// `once_per`, `hold_if` and the budgets. Gives the reason to hold, or else the verdict that refuses.
#[expect(clippy::result_large_err, reason = "the caller returns it at once")]
fn weigh<'p>(
    action: &Action,
    env: &mut Env,
    wanted: &Wanted,
    checks: &mut Vec<CheckVerdict>,
) -> Result<Option<String>, Verdict<'p>> {
    if let Some(why) = &wanted.unsure {
        return Err(Verdict::Reject(Stage::Check, why.clone()));
    } else if let Some(earlier) = &wanted.earlier {
        return Err(Verdict::Duplicate(earlier.clone()));
    }
    let mut hold = None;
    if let Some(test) = &action.hold_if {
        let holds = env.evaluator(&None).test(test);
        let holds = holds.map_err(|error| {
            Verdict::Reject(Stage::Check, format!("`hold_if` could not be evaluated: {error}"))
        })?;
        hold = holds.then(|| format!("it needs approval, since {}", test.syntax));
    }
    let first = checks.len();
    checks.extend(
        action.budgets.iter().zip(&wanted.draws).map(|(budget, draw)| budget.weigh(env, draw)),
    );
    match checks[first..].iter().find(|budget| budget.status.blocks()) {
        Some(budget) => {
            Err(Verdict::Reject(Stage::Budget, budget.reason.clone().unwrap_or_default()))
        }
        None => Ok(hold),
    }
}

/// Nobody is asked to approve what cannot be planned.
fn pass<'p>(
    case: Case<'p, '_>,
    mut env: Env,
    hold: Option<String>,
    reservation: Reservation,
) -> Verdict<'p> {
    let verdict = || {
        let preview = hold.as_ref().map(|_| preview::of(case.action(), &mut env)).transpose()?;
        let plan = Plan::of_effects(case.policy, case.action(), env)?;
        Ok(match hold.zip(preview) {
            Some((reason, preview)) => Verdict::Hold { reason, preview, reservation },
            None => Verdict::Apply { plan, reservation },
        })
    };
    verdict().unwrap_or_else(Verdict::Fail)
}
