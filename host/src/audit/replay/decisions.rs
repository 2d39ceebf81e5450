//! Making each recorded decision again, from the facts that were recorded with it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use proviso_policy::value::{document, sha256};
use proviso_policy::{
    Admitted, Case, Consents, Context, Decision, Earlier, Facts, First, Grounds, Known, Needs,
    Outcome, Oversight, Party, Policy, Proposal, Stage, Usage, Verdict, decide,
};
use proviso_store::damaged;
use proviso_store::ledger::{Entry, Event, Started};
use serde_json::json;

use super::playback::differ;

/// The start of a run and an approval each bring the policy that is then in force.
pub(super) fn policy_text(entry: &Entry) -> Option<&str> {
    entry.data.as_deref().filter(|_| entry.event.brings_policy())
}

/// How many decisions came out the same, and the first that did not.
pub(super) fn repeat(
    run: &str,
    started: &Started,
    entries: &[Entry],
    policies: &HashMap<String, Arc<Policy>>,
) -> proviso_store::Result<(usize, Option<String>)> {
    let (mut count, mut of_run, mut of_approval) = (0, None, None);
    let (mut seen, mut reviews) = (HashSet::new(), Vec::new());
    for entry in entries {
        let brought = || policies.get(&sha256(policy_text(entry)?));
        match &entry.event {
            Event::Start(_) => of_run = brought(),
            Event::Decision(_) => of_approval = brought(),
            Event::Review(review) => reviews.push(review.clone()),
            _ => {}
        }
        let Event::Proposal(proposal) = &entry.event else { continue };
        let (approved, reviews) = (of_approval.take(), std::mem::take(&mut reviews));
        let is_first = seen.insert(&proposal.id);
        let policy = approved.or(of_run).ok_or_else(|| damaged("a decision has no policy"))?;
        let found =
            match entry.data.as_deref().and_then(|data| document::record::<Grounds>(data).ok()) {
                Some(grounds) => {
                    let consents =
                        grounds.consents.clone().unwrap_or_else(Consents::of_one_approver);
                    let oversight = match approved {
                        Some(_) => Oversight::Agreed { seen: None, consents: &consents },
                        None => Oversight::Reviewed(&reviews),
                    };
                    compare(policy, run, started, proposal, &grounds, oversight)
                }
                None if is_first && reached_checks(proposal)
                    || approved.is_some() && proposal.stage != Some(Stage::Review) =>
                {
                    Err("its facts: they are missing from the ledger".to_owned())
                }
                // Later entries tell how a proposal was settled, and some never get as far as the checks.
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

fn compare(
    policy: &Policy,
    run: &str,
    started: &Started,
    recorded: &Proposal,
    grounds: &Grounds,
    oversight: Oversight<'_>,
) -> Result<(), String> {
    let (name, action) =
        policy.actions.get_key_value(&*recorded.action).ok_or("its action is not in its policy")?;
    let proposal = Admitted {
        action: name.clone(),
        args: action.args.read("args", &recorded.args.to_string())?,
    };
    let caller = policy.caller.read("caller", &started.caller.to_string())?;
    let context = Context {
        caller,
        now: grounds.now,
        run: run.into(),
        proposal: Some(recorded.id.as_str().into()),
    };
    let Decision { checks, verdict, .. } =
        decide_again(Case { policy, proposal: &proposal, context: &context }, grounds, oversight)?;
    for (at, check) in checks.iter().enumerate() {
        if recorded.checks.get(at) != Some(check) {
            return Err(differ(&check.id, &json!(recorded.checks.get(at)), &json!(check)));
        }
    }

    let Proposal { outcome, stage, reason, .. } = recorded;
    let has_passed = matches!(outcome, Outcome::Applied | Outcome::Pending | Outcome::Failed);
    let (is_same, found) = match (&verdict, oversight) {
        // An approval is void if the effects are no longer those that were approved.
        (
            Verdict::Apply { .. } | Verdict::Hold { .. } | Verdict::Fail(_),
            Oversight::Agreed { .. },
        ) if *stage == Some(Stage::Review) => (true, "a pass"),
        (Verdict::Reject(at, why), _) => {
            (*stage == Some(*at) && reason.as_ref() == Some(why), why.as_str())
        }
        (Verdict::Duplicate(_), _) => (*outcome == Outcome::Duplicate, "a duplicate"),
        // Format 1 held a proposal without planning it.
        (Verdict::Fail(why), _) => {
            (matches!(outcome, Outcome::Failed | Outcome::Held), why.as_str())
        }
        (Verdict::Hold { needs, .. }, _) => {
            let awaits = recorded.awaits.unwrap_or(Party::Approver);
            (*outcome == Outcome::Held && needs.first() == Some(&awaits), "held")
        }
        (Verdict::Apply { .. }, _) => (has_passed, "a pass"),
    };
    if is_same {
        Ok(())
    } else {
        Err(differ("its outcome", &json!([outcome.to_string(), reason]), &json!(found)))
    }
}

fn decide_again<'p>(
    case: Case<'p, '_>,
    grounds: &Grounds,
    oversight: Oversight<'_>,
) -> Result<Decision<'p>, String> {
    let (facts, mut usage) = (Facts::Recorded(&grounds.facts), Usage::default());
    if let Err(Needs::Usage(wanted)) =
        decide(case, Known { facts, usage: &usage, history: &grounds.history, oversight })
    {
        usage.used.extend(
            wanted.claims.into_iter().map(|claim| claim.key).zip(grounds.used.iter().copied()),
        );
        let earlier = Earlier { first: First::new(None, Outcome::Applied), result: None };
        usage.once.extend(wanted.once.map(|key| (key, grounds.repeat.then_some(earlier))));
    }
    decide(case, Known { facts, usage: &usage, history: &grounds.history, oversight }).map_err(
        |_| "its grounds: its history or its budgets' use is missing from the ledger".to_owned(),
    )
}
