//! Making each recorded decision again, from the facts that were recorded with it.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::playback::differ;
use crate::gate::holds::Decided;
use crate::gate::{Grounds, Outcome, Proposal, Stage};
use crate::host::events::Started;
use crate::ledger::{Entry, Event};
use crate::policy::{Context, Env, Policy, Refusal};
use crate::store::{Result, damaged};
use crate::value::sha256;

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
    for entry in entries {
        if let Some(text) = policy_text(entry) {
            *(if entry.kind == Started::KIND { &mut of_run } else { &mut of_approval }) =
                policies.get(&sha256(&**text));
        }
        let grounds = entry.data.as_ref().and_then(|data| serde_json::from_str(&data.text).ok());
        let (Some(proposal), Some(grounds)) = (entry.event::<Proposal>()?, grounds) else {
            continue;
        };
        let approved = of_approval.take();
        let policy = approved.or(of_run).ok_or_else(|| damaged("a decision has no policy"))?;
        let found = decide(policy, run, started, &proposal, &grounds, approved.is_some());
        if let Err(difference) = found {
            return Ok((count, Some(format!("proposal {}, {difference}", proposal.id))));
        }
        count += 1;
    }
    Ok((count, None))
}

fn decide(
    policy: &Policy,
    run: &str,
    started: &Started,
    recorded: &Proposal,
    grounds: &Grounds,
    is_approved: bool,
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
    let mut claims = env.claims(action);
    claims
        .iter_mut()
        .flatten()
        .flatten()
        .zip(&grounds.used)
        .for_each(|(claim, used)| claim.used = *used);
    let is_repeat = env.once_key(action).map(|_| grounds.repeat);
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
        Ok(passed) if passed.hold.is_some() && !is_approved => (
            matches!(outcome, Outcome::Held | Outcome::Failed) || *stage == Some(Stage::Review),
            "held",
        ),
        Ok(_) => (
            matches!(stage, None | Some(Stage::Review)) && *outcome != Outcome::Duplicate,
            "a pass",
        ),
    };
    if is_same {
        Ok(())
    } else {
        Err(differ("its outcome", &json!([outcome.to_string(), reason]), &json!(found)))
    }
}
