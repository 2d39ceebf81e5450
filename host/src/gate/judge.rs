//! Inside the transaction: fetch the facts, decide purely, then act.

use std::sync::Arc;

use jiff::Timestamp;
use proviso_policy::value::{Decimal, Outgoing, Text, Value, to_json_text};
use proviso_policy::{Env, Gathered, Passed, Policy, Refusal};
use proviso_store::{Connection, Result, StoreError, TOO_SLOW};
use serde::{Deserialize, Serialize};

use super::facts::{Bodies, cap};
use super::holds::{self, Approval};
use super::parcel::Parcel;
use super::perform::{Performed, perform};
use super::review::Review;
use super::stake::{Staged, Stake};
use super::{Identity, Outcome, Proposal, Stage};
use crate::ledger::{Data, Entry};

/// A proposal that has been admitted, and what has been found out about it so far.
#[derive(Clone)]
pub(super) struct Case {
    pub policy: Arc<Policy>,
    pub identity: Identity,
    pub now: Timestamp,
    pub action: Text,
    pub args: Value,
    pub proposal: Proposal,
    pub bodies: Bodies,
    /// None until the reviewers have been asked.
    pub reviews: Option<Vec<Review>>,
    pub staged: Arc<Staged>,
    /// Set if the proposal was held, and a person has said yes.
    pub approval: Option<Approval>,
    /// Why its effects cannot be made, whatever is decided.
    pub cannot: Option<String>,
}

/// How far one look at a case got.
pub(super) enum Judged {
    /// These have to be fetched first.
    NeedsBodies(Vec<Outgoing>),
    /// It passes, and the reviewers have not seen it.
    NeedsReview(Proposal),
    /// Someone else has decided its hold.
    Gone,
    Decided(Proposal, Stake),
}

/// What it takes to repeat a decision.
#[derive(Serialize, Deserialize)]
pub(crate) struct Grounds {
    pub now: Timestamp,
    pub facts: Gathered,
    /// Of each budget that applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<Decimal>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
}

/// The data of a proposal's ledger entry.
#[derive(Serialize)]
struct Evidence {
    #[serde(flatten)]
    grounds: Grounds,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    effects: Vec<Performed>,
}

impl Case {
    /// Also gives the entries that record it. With `dry`, the connection is only read.
    pub fn judge(
        &self,
        connection: &mut dyn Connection,
        dry: bool,
    ) -> Result<(Judged, Vec<Entry>)> {
        let action = &self.policy.actions[&self.action];
        let context = self.identity.context_at(self.now, Some(&self.proposal.id));
        let mut env = Env::new(&self.policy, &context, self.args.clone());
        let wanted = self.bodies.gather(connection, &self.policy, &action.rules, &mut env)?;
        if !wanted.is_empty() {
            return Ok((Judged::NeedsBodies(wanted), Vec::new()));
        }
        let mut entries = Vec::new();
        if let Some(approval) = self.approval.as_ref().filter(|_| !dry) {
            match approval.take(connection, &self.policy, self.now)? {
                Some(entry) => entries.push(entry),
                None => return Ok((Judged::Gone, entries)),
            }
        }
        let (facts, mut claims, mut used) =
            (env.gathered(&action.rules), env.claims(&self.policy, action), Vec::new());
        for claim in claims.iter_mut().flatten().flatten() {
            claim.used = self.staged.used(connection, claim, self.now)?;
            used.push(claim.used);
        }
        let once = env.once_key(&self.policy, &self.action);
        let first = match &once {
            Ok(Some(key)) => self.staged.first(connection, key, &self.identity.caller)?,
            _ => None,
        };
        let grounds = Grounds { now: self.now, facts, used, repeat: first.is_some() };

        let mut decision = env.decide(action, claims, once.clone().map(|_| grounds.repeat));

        let mut proposal = Proposal { checks: decision.take_verdicts(), ..self.proposal.clone() };
        let (mut stake, mut effects) = (Stake::default(), Vec::new());
        match (decision.outcome, &self.reviews) {
            (Err(Refusal::Check(reason)), _) => proposal.reject(Stage::Check, reason),
            (Err(Refusal::Budget(reason)), _) => proposal.reject(Stage::Budget, reason),
            (Err(Refusal::Repeat), _) => {
                let (first, result) = first.unzip();
                let reason = first
                    .as_ref()
                    .map(|first| format!("it was proposed before, and is {}", first.outcome));
                proposal.set(Outcome::Duplicate, reason);
                (proposal.first, proposal.result) = (first, result.flatten());
            }
            (Ok(_), None) => return Ok((Judged::NeedsReview(proposal), entries)),
            (Ok(passed), Some(reviews)) => {
                stake = Stake { claims: passed.claims.clone(), once: once.unwrap_or_default() };
                proposal.checks.extend(reviews.iter().map(Review::verdict));
                let hold = passed.hold.clone().or_else(|| reviews.iter().find_map(Review::hold));
                let hold = hold.filter(|_| self.approval.is_none());
                match reviews.iter().find_map(Review::rejection) {
                    Some(reason) => proposal.reject(Stage::Review, reason),
                    None if dry => rehearse(&mut env, &passed, hold, &mut proposal),
                    None => {
                        effects =
                            self.act(connection, &mut env, &passed, hold, &stake, &mut proposal)?
                    }
                }
            }
        }
        // A slow moment is no reason to throw a person's approval away.
        if self.approval.is_some()
            && proposal.reason.as_ref().is_some_and(|why| why.ends_with(TOO_SLOW))
        {
            return Err(StoreError::Unavailable(format!(
                "{} is still held: {TOO_SLOW}",
                proposal.id
            )));
        }
        entries
            .push(proposal.entry().with(Data::new(&to_json_text(&Evidence { grounds, effects }))));
        Ok((Judged::Decided(proposal, stake), entries))
    }

    /// Holds a passed proposal, or makes its SQL effects and queues its requests.
    fn act(
        &self,
        connection: &mut dyn Connection,
        env: &mut Env,
        passed: &Passed<'_>,
        hold: Option<String>,
        stake: &Stake,
        proposal: &mut Proposal,
    ) -> Result<Vec<Performed>> {
        let (action, caller) = (passed.action(), &self.identity.caller);
        if hold.is_some() || self.approval.is_some() {
            match (env.preview(passed), &self.approval) {
                (Ok(effects), Some(approval)) if approval.covers(&effects) => {}
                (Ok(_), Some(_)) => {
                    let why = "what it would do has changed since it was held: propose it again";
                    proposal.reject(Stage::Review, why.to_owned());
                    return Ok(Vec::new());
                }
                (Ok(effects), None) => {
                    proposal.set(Outcome::Held, hold);
                    stake.take(connection, &proposal.id, caller, self.now, false)?;
                    return holds::place(connection, self, proposal, &effects, stake)
                        .map(|()| Vec::new());
                }
                (Err(error), _) => {
                    proposal.fail(format!("its effects cannot be worked out: {error}"));
                    return Ok(Vec::new());
                }
            }
        }
        let finish = |env: &mut Env| match env.requests(passed)? {
            none if none.is_empty() => {
                Ok((none, env.result(action).map_err(|error| format!("`result`: {error}"))?))
            }
            requests => Ok((requests, None)),
        };
        let done = match self.cannot.clone().map_or_else(|| env.plan(passed), Err) {
            Ok(steps) => perform(connection, &steps, env, cap(&self.policy), finish)?,
            Err(why) => Err(why),
        };
        let Ok((performed, (requests, result))) = done.map_err(|why| proposal.fail(why)) else {
            return Ok(Vec::new());
        };
        stake.take(connection, &proposal.id, caller, self.now, requests.is_empty())?;
        if requests.is_empty() {
            proposal.set(Outcome::Applied, None);
            proposal.result = result.as_ref().map(Value::to_json);
        } else {
            proposal.set(Outcome::Pending, None);
            Parcel::new(self, proposal, requests, env.keep(action), stake)
                .queue(connection, &self.policy)?;
        }
        Ok(performed)
    }
}

/// The end of a passed proposal in a dry run.
fn rehearse(env: &mut Env, passed: &Passed<'_>, hold: Option<String>, proposal: &mut Proposal) {
    let foreseen = env.preview(passed).map_err(|error| error.to_string());
    match foreseen.and_then(|_| env.plan(passed)) {
        Ok(_) => proposal.set(Outcome::Staged, hold),
        Err(why) => proposal.fail(why),
    }
}
