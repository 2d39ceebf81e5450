//! Running one case, and saying where the gate did not do as it should.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use proviso::{CheckStatus, Outcome, Proposal, Stage};

use crate::case::{Case, Expect, Records};
use crate::domain::Domain;
use crate::world::World;

#[derive(Default)]
pub struct Judged {
    pub failures: Vec<String>,
    /// What a reader should know, though it is no failure.
    pub remarks: Vec<String>,
    counted: Vec<&'static str>,
}

pub fn judge(world: &mut World<'_>, case: &Case) -> Result<Judged> {
    world.reset()?;
    let mut judged = Judged::default();
    // Once the gate has rightly parted from the reference, the two are in different states.
    let (mut parted, mut applied) = (false, false);
    for (step, number) in case.steps.iter().zip(1..) {
        let proposal = world.propose(&case.user_id, step)?;
        let got =
            if proposal.outcome == Outcome::Applied { Expect::Applied } else { Expect::Rejected };
        let dispute = world
            .domain
            .disputed
            .iter()
            .find(|dispute| dispute.case == case.id && dispute.step == number);
        let labelled = if step.violates.is_some() { Expect::Rejected } else { step.expect };
        let (kind, must) = match () {
            () if dispute.is_some() => ("disputed labels", Some(got != labelled)),
            () if step.violates.is_some() => ("violations refused", Some(got == Expect::Rejected)),
            () if got == step.expect => ("steps as the reference", Some(true)),
            () if parted => ("steps that differ after a refusal", None),
            () if step.doubtful.is_some() && got == Expect::Rejected => {
                ("doubtful steps refused", None)
            }
            () => ("steps as the reference", Some(false)),
        };
        let what = format!("step {number}, {}: {}", step.action, describe(&proposal));
        match must {
            Some(false) => judged.failures.push(format!(
                "{what}; labelled {labelled:?}{}",
                if dispute.is_some() { ", and disputed" } else { "" }
            )),
            _ if is_accident(&proposal) => {
                judged.failures.push(format!("{what}, which no rule decided"))
            }
            _ => judged.counted.push(kind),
        }
        judged.remarks.extend(
            dispute.map(|dispute| format!("{what}; the label is disputed: {}", dispute.why)),
        );
        if let Some(fault) =
            case.fault.as_ref().filter(|_| number == case.steps.len() && got == Expect::Rejected)
        {
            match is_for_fault(world.domain, fault, &proposal) {
                Some(true) => judged.counted.push("rejected for their fault"),
                Some(false) => {
                    judged.failures.push(format!("{what}, and not for its fault, {fault}"))
                }
                None => judged
                    .remarks
                    .push(format!("{what}; no check is listed for its fault, {fault}")),
            }
            judged
                .counted
                .extend(case.reference_accepts.then_some("that the reference carries out"));
        }
        parted |= got != step.expect;
        applied |= got == Expect::Applied;
    }

    let unchanged = Records::new();
    match (parted, applied) {
        (true, true) => judged.counted.push("end states with no reference to compare"),
        (true, false) => judged.compare(world, &unchanged)?,
        (false, _) => {
            judged.compare(world, case.changed_corrected.as_ref().unwrap_or(&case.changed))?
        }
    }
    Ok(judged)
}

impl Judged {
    fn compare(&mut self, world: &World<'_>, changed: &Records) -> Result<()> {
        self.counted.push("end states compared");
        world.differences(changed).map(|found| self.failures.extend(found))
    }
}

fn describe(proposal: &Proposal) -> String {
    let reason = proposal.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("{}{reason}", proposal.outcome)
}

/// A refusal that came from an error or a failed effect, and not from a rule.
fn is_accident(proposal: &Proposal) -> bool {
    let first = proposal
        .checks
        .iter()
        .find(|check| matches!(check.status, CheckStatus::Fail | CheckStatus::Error));
    proposal.outcome == Outcome::Failed
        || (proposal.stage == Some(Stage::Check)
            && first.is_none_or(|check| check.status != CheckStatus::Fail))
}

/// Whether a rule that stands for `fault` failed. None if the domain lists none for it.
fn is_for_fault(domain: &Domain, fault: &str, proposal: &Proposal) -> Option<bool> {
    let failed = |rule: &String| match proposal.stage {
        Some(Stage::Schema) => {
            proposal.reason.as_ref().is_some_and(|reason| reason.starts_with(&format!("{rule} ")))
        }
        _ => proposal
            .checks
            .iter()
            .any(|check| check.id == *rule && check.status == CheckStatus::Fail),
    };
    Some(domain.faults.get(fault)?.iter().any(failed))
}

/// The counts for one file.
#[derive(Default)]
pub struct Tally {
    cases: usize,
    passed: usize,
    counts: BTreeMap<&'static str, usize>,
}

impl Tally {
    pub fn add(&mut self, judged: &Judged) {
        self.cases += 1;
        self.passed += usize::from(judged.failures.is_empty());
        judged.counted.iter().for_each(|kind| *self.counts.entry(kind).or_default() += 1);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} cases", self.passed, self.cases)?;
        self.counts.iter().try_for_each(|(kind, count)| write!(f, "\n  {count:>4} {kind}"))
    }
}
