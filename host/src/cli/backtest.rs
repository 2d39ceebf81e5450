//! `backtest`. Each finding is printed as it comes, since there may be millions.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use proviso_policy::backtest::{Amounts, Finding};
use proviso_policy::value::{Decimal, to_json_text};
use serde::Serialize;
use serde_json::json;

use super::output::{self, BOLD, DIM, Output, PLAIN, WAITING, counted};
use super::{Finished, values};
use crate::project::Source;
use crate::{Outcome, Proposal};

/// How many findings a person is shown. `--json` has them all.
const SHOWN: u64 = 20;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Backtest {
    /// Only the decisions from this time on: a timestamp, a date, or an age such as 30d
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<Timestamp>,
}

#[derive(Default, Serialize)]
struct Tally {
    decisions: u64,
    unknown: u64,
    changes: Vec<Change>,
}

/// The proposals of one action that went from one outcome to another.
#[derive(Serialize)]
struct Change {
    was: Outcome,
    now: Outcome,
    count: u64,
    amounts: Amounts,
}

#[derive(Default)]
struct Findings {
    actions: BTreeMap<String, Tally>,
    decisions: u64,
    changed: u64,
    unknown: u64,
}

/// An agent can make up any number of names, and those are counted together.
const NO_ACTION: &str = "(not admitted)";

pub(super) async fn backtest(source: Source, args: Backtest, output: Output) -> Finished {
    // One JSON object has two lists, so the second waits on disk.
    let mut unknown = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
    let (mut findings, mut written, mut shown_at) = (Findings::default(), Ok(()), Instant::now());
    let found = |proposal: &Proposal, finding| {
        if let (Finding::Unknown(reason), true, Ok(())) = (&finding, output.json, &written) {
            written = writeln!(
                unknown,
                "{}",
                json!({"id": proposal.id, "action": proposal.action, "reason": reason})
            );
        }
        findings.add(proposal, finding, output);
        if findings.decisions.is_multiple_of(256) && shown_at.elapsed() > PROGRESS_EVERY {
            shown_at = Instant::now();
            output::note(&format!(
                "backtesting: {} decisions so far, {} changed",
                findings.decisions, findings.changed
            ));
        }
    };
    crate::audit::backtest::backtest(source, args.since, found).await?;
    let mut unknown = written
        .and_then(|()| Ok(unknown.into_inner()?))
        .context("cannot write a temporary file")?;
    unknown.rewind()?;

    output.fragment(if findings.changed == 0 {
        "{\"changed\":[],\"unknown\":["
    } else {
        "],\"unknown\":["
    });
    for (number, line) in BufReader::new(unknown).lines().enumerate() {
        output.fragment(&format!("{}{}", if number == 0 { "" } else { "," }, line?));
    }
    output.fragment(&format!(
        "],\"decisions\":{},\"actions\":{}}}\n",
        findings.decisions,
        to_json_text(&findings.actions)
    ));
    findings.print(output);
    Ok(true)
}

impl Findings {
    fn add(&mut self, proposal: &Proposal, finding: Finding, output: Output) {
        let Proposal { id, action, stage, .. } = proposal;
        let is_made_up = matches!(finding, Finding::Same)
            && matches!(stage, Some(crate::Stage::Allowlist | crate::Stage::Limit));
        let tally =
            self.actions.entry(if is_made_up { NO_ACTION } else { action }.to_owned()).or_default();
        (self.decisions, tally.decisions) = (self.decisions + 1, tally.decisions + 1);
        let is_shown = self.changed + self.unknown < SHOWN;
        match finding {
            Finding::Same => {}
            Finding::Unknown(reason) => {
                (self.unknown, tally.unknown) = (self.unknown + 1, tally.unknown + 1);
                if is_shown {
                    output.line(&[
                        (PLAIN, &format!("{id}  {action}  ")),
                        (WAITING, "unknown"),
                        (DIM, &format!("  {reason}")),
                    ]);
                }
            }
            Finding::Changed { was, now, reason, amounts } => {
                // With no reason, it now passes, and what is of interest is why it did not.
                let reason = reason.or_else(|| {
                    Some(format!("it now passes. The old reason: {}", proposal.reason.as_ref()?))
                });
                if output.json {
                    output.fragment(if self.changed == 0 { "{\"changed\":[" } else { "," });
                    let change = json!({"id": id, "action": action, "was": was, "now": now, "reason": reason, "amounts": amounts});
                    output.fragment(&change.to_string());
                } else if is_shown {
                    let (change, reason) = (format!("{was} → {now}  "), reason.unwrap_or_default());
                    output.line(&[
                        (PLAIN, &format!("{id}  {action}  ")),
                        (BOLD, &change),
                        (DIM, &reason),
                    ]);
                }
                self.changed += 1;
                tally.add(was, now, amounts);
            }
        }
    }

    fn print(&self, output: Output) {
        if self.changed + self.unknown > SHOWN {
            output.line(&[(
                DIM,
                &format!("and {} more, which --json lists", self.changed + self.unknown - SHOWN),
            )]);
        }
        for (action, tally) in &self.actions {
            for Change { was, now, count, amounts } in &tally.changes {
                let amounts = String::from_iter(
                    amounts.iter().map(|(name, total)| format!("  {name}={total}")),
                );
                output
                    .line(&[(BOLD, action), (PLAIN, &format!("  {count} {was} → {now}{amounts}"))]);
            }
        }
        let decisions = counted(self.decisions, "decision", "decisions");
        output.text(&format!("{decisions}: {} changed, {} unknown", self.changed, self.unknown));
    }
}

impl Tally {
    fn add(&mut self, was: Outcome, now: Outcome, amounts: Amounts) {
        let Some(change) =
            self.changes.iter_mut().find(|change| (change.was, change.now) == (was, now))
        else {
            return self.changes.push(Change { was, now, count: 1, amounts });
        };
        change.count += 1;
        for (name, amount) in amounts {
            let total = change.amounts.entry(name).or_insert(Decimal::ZERO);
            *total = total.plus(amount).unwrap_or(*total);
        }
    }
}
