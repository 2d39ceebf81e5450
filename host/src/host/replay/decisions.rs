//! Making each recorded decision again, from the facts that were recorded with it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use proviso_policy::value::sha256;
use proviso_policy::{Context, Env, Policy, Refusal};
use proviso_store::{Result, damaged};
use serde_json::json;

use super::playback::differ;
use crate::gate::holds::Decided;
use crate::gate::{Answer, Grounds, Outcome, Proposal, Review, Stage};
use crate::host::events::Started;
use crate::ledger::{Entry, Event};

/// The start of a run and an approval each bring the policy that is then in force.
pub(super) fn policy_text(entry: &Entry) -> Option<&Arc<str>> {
    let data =
        entry.data.as_ref().filter(|_| [Started::KIND, Decided::KIND].contains(&&*entry.kind));
    data.map(|data| &data.text)
}

/// How many decisions came out the same, and the first that did not.
pub(super) fn repeat(
    run: &str,
    started: &Started,
    entries: &[Entry],
    policies: &HashMap<String, Arc<Policy>>,
) -> Result<(usize, Option<String>)> {
    let (mut count, mut of_run, mut of_approval) = (0, None, None);
    let (mut seen, mut reviews) = (HashSet::new(), Vec::new());
    for entry in entries {
        if let Some(text) = policy_text(entry) {
            *(if entry.kind == Started::KIND { &mut of_run } else { &mut of_approval }) =
                policies.get(&sha256(&**text));
        }
        reviews.extend(entry.event::<Review>()?.map(|review| review.answer));
        let Some(proposal) = entry.event::<Proposal>()? else { continue };
        let (approved, reviews) = (of_approval.take(), std::mem::take(&mut reviews));
        let is_first = seen.insert(proposal.id.clone());
        // Later entries tell how a proposal was settled, and some never get as far as the checks.
        let was_decided = approved.is_some() || is_first && reached_checks(&proposal);
        let grounds = entry.data.as_ref().and_then(|data| serde_json::from_str(&data.text).ok());
        let policy = approved.or(of_run).ok_or_else(|| damaged("a decision has no policy"))?;
        let found = match grounds {
            Some(grounds) => {
                decide(policy, run, started, &proposal, &grounds, approved.is_some(), &reviews)
            }
            None if was_decided => Err("its facts: they are missing from the ledger".to_owned()),
            None => continue,
        };
        if let Err(difference) = found {
            return Ok((count, Some(format!("proposal {}, {difference}", proposal.id))));
        }
        count += 1;
    }
    Ok((count, None))
}

fn reached_checks(proposal: &Proposal) -> bool {
    proposal.outcome != Outcome::Failed
        && !matches!(proposal.stage, Some(Stage::Limit | Stage::Allowlist | Stage::Schema))
}

fn decide(
    policy: &Policy,
    run: &str,
    started: &Started,
    recorded: &Proposal,
    grounds: &Grounds,
    is_approved: bool,
    reviews: &[Answer],
) -> std::result::Result<(), String> {
    let action = policy.actions.get(&*recorded.action).ok_or("its action is not in its policy")?;
    let caller = policy.caller.read("caller", &started.caller.to_string())?;
    let context = Context {
        caller,
        now: grounds.now,
        run: run.into(),
        proposal: Some(recorded.id.as_str().into()),
    };
    let mut env = Env::new(policy, &context, action.args.read("args", &recorded.args.to_string())?);
    env.recall(&action.rules, &grounds.facts);
    let mut claims = env.claims(policy, action);
    claims
        .iter_mut()
        .flatten()
        .flatten()
        .zip(&grounds.used)
        .for_each(|(claim, used)| claim.used = *used);
    let is_repeat = env.once_key(policy, &recorded.action).map(|_| grounds.repeat);
    let mut decision = env.decide(action, claims, is_repeat);

    // The reviewers' verdicts follow these, and are taken as recorded.
    for (at, verdict) in decision.take_verdicts().iter().enumerate() {
        if recorded.checks.get(at) != Some(verdict) {
            return Err(differ(&verdict.id, &json!(recorded.checks.get(at)), &json!(verdict)));
        }
    }
    let Proposal { outcome, stage, reason, .. } = recorded;
    let (is_same, found) = match &decision.outcome {
        Err(Refusal::Check(why)) => {
            (*stage == Some(Stage::Check) && reason.as_ref() == Some(why), why.as_str())
        }
        Err(Refusal::Budget(why)) => {
            (*stage == Some(Stage::Budget) && reason.as_ref() == Some(why), why.as_str())
        }
        Err(Refusal::Repeat) => (*outcome == Outcome::Duplicate, "a duplicate"),
        Ok(_) if reviews.contains(&Answer::Reject) => {
            (*stage == Some(Stage::Review), "rejected by a reviewer")
        }
        Ok(passed)
            if !is_approved && (passed.hold.is_some() || reviews.contains(&Answer::Hold)) =>
        {
            (matches!(outcome, Outcome::Held | Outcome::Failed), "held")
        }
        // An approval is void if the effects are no longer those that were approved.
        Ok(_) => (
            matches!(outcome, Outcome::Applied | Outcome::Pending | Outcome::Failed)
                || is_approved && *stage == Some(Stage::Review),
            "a pass",
        ),
    };
    if is_same {
        Ok(())
    } else {
        Err(differ("its outcome", &json!([outcome.to_string(), reason]), &json!(found)))
    }
}
