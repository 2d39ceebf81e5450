//! The commands that read the ledger: `log`, `show`, `verify` and `replay`.

use anyhow::bail;
use proviso_policy::value::to_json_text;
use proviso_store::ledger::{self, Event, Filter, RunRecord, Started, Verified};
use proviso_store::{Result, Snapshot};
use serde::Serialize;
use serde_json::value::RawValue;

use super::output::{BAD, DIM, GOOD, Output, PLAIN, counted};
use super::trace::{self, Trace};
use super::{Finished, args};
use crate::Run;
use crate::audit::{Summary, list_runs, open_ledger as open, replay};
use crate::project::{Project, Source};
use crate::run::Listing;

pub(super) async fn log(source: Source, args: args::Log, output: Output) -> Finished {
    let reader = open(source.clone()).await?;
    let filter = Filter { operations: args.operations, ..args.filter.into() };
    // An action and its args mean something only in their own manifest.
    let own = Project::with(source, |project| Ok(project.settings().agent.name.clone())).await?;
    let agent = (filter.on_proposals() > 0).then_some(own);
    let list = reader.read(move |db| {
        let (mut listing, mut listed) =
            (Listing { filter, cursor: args.before, ..Listing::default() }, 0);
        output.fragment("{\"runs\":[");
        while listed < args.limit as usize {
            listing.limit = (args.limit as usize - listed).min(256);
            let page = list_runs(db, agent.as_deref(), &listing)?;
            for summary in &page.items {
                output.fragment(&format!(
                    "{}{}",
                    if listed == 0 { "" } else { "," },
                    to_json_text(summary)
                ));
                log_line(summary, output);
                listed += 1;
            }
            let Some(next) = page.next else { break };
            listing.cursor = Some(next);
        }
        output.fragment("]}\n");
        Ok(listed)
    });
    if list.await? == 0 {
        output.text("no runs");
    }
    Ok(true)
}

fn log_line(summary: &Summary, output: Output) {
    let what = summary
        .operation
        .as_ref()
        .map_or_else(|| trace::tally(&summary.outcomes), ToString::to_string);
    output.line(&[
        (PLAIN, &format!("{}  ", summary.run)),
        (DIM, &format!("{}Z  ", summary.at.split('.').next().unwrap_or_default())),
        (trace::status_style(summary.status), &format!("{:<5}  ", summary.status.to_string())),
        (PLAIN, &format!("{what}  ")),
        (DIM, &trace::pairs(&summary.caller)),
    ]);
}

pub(super) async fn show(source: Source, args: args::Show, output: Output) -> Finished {
    let (reader, wanted) = (open(source).await?, args.run.clone());
    let shown = reader.read(move |db| {
        let run = ledger::find_run(db, &wanted)?;
        if ledger::started(db, &run)?.is_none() {
            return Ok(false);
        }
        show_run(db, &run, output).map(|()| true)
    });
    if !shown.await? {
        bail!("there is no run `{}` in the ledger: `proviso log` lists them", args.run);
    }
    Ok(true)
}

fn show_run(db: &mut Snapshot<'_>, run: &str, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Shown<'a> {
        at: &'a str,
        kind: &'a str,
        body: Option<&'a RawValue>,
        data: Option<&'a RawValue>,
    }

    let (mut record, mut trace, mut separator) = (RunRecord::default(), Trace::new(output), "");
    output.fragment(&format!("{{\"run\":{},\"entries\":[", to_json_text(run)));
    ledger::lines(db, run, true, |line| {
        let (body, data) = (
            serde_json::from_str(&line.body).ok(),
            line.data.as_ref().and_then(|data| serde_json::from_str(data).ok()),
        );
        output.fragment(&format!(
            "{separator}{}",
            to_json_text(&Shown { at: &line.at, kind: &line.kind, body, data })
        ));
        separator = ",";
        let entry = line.parse()?;
        if let Event::Start(Started { policy, agent, .. }) = &entry.event {
            let component = agent
                .as_ref()
                .map(|agent| format!("  component {:.12}", agent.component))
                .unwrap_or_default();
            output.line(&[
                (super::output::BOLD, "started  "),
                (PLAIN, &line.at),
                (DIM, &format!("  policy {policy:.12}{component}")),
            ]);
        }
        trace.entry(&entry);
        record.add(&line.at, entry.event);
        Ok(())
    })?;
    let run = Run::recorded(run, record);
    let rest = serde_json::json!({"status": run.status, "output": run.output, "error": run.error, "proposals": run.proposals});
    output.fragment(&format!("],{}\n", rest.to_string().trim_start_matches('{')));
    trace::end(output, &run);
    Ok(())
}

pub(super) async fn verify(source: Source, args: args::Verify, output: Output) -> Finished {
    let found = open(source)
        .await?
        .read(move |db| ledger::verify(db, args.anchor.as_ref(), args.strict))
        .await?;
    output.object(&found);
    let Verified {
        ok,
        runs,
        entries,
        checkpoints,
        removed,
        pruned_checkpoints,
        anchor_lapsed,
        unanchored,
        anchor,
        problems,
    } = found;
    problems.iter().for_each(|problem| output.line(&[(BAD, "FAIL  "), (PLAIN, problem)]));
    if ok {
        let counts = [
            counted(runs, "run", "runs"),
            counted(entries, "entry", "entries"),
            counted(checkpoints, "checkpoint", "checkpoints"),
        ];
        output.line(&[(GOOD, "ok"), (PLAIN, ": "), (PLAIN, &counts.join(", "))]);
        anchor.inspect(|anchor| output.text(&format!("anchor: {anchor}")));
        if removed > 0 {
            output.text(&format!("removed: {}", counted(removed, "run", "runs")));
        }
        if pruned_checkpoints > 0 {
            output.text(&format!("pruned: all up to checkpoint {pruned_checkpoints}"));
        }
        if anchor_lapsed {
            super::output::note(
                "warning: the anchor is among what was pruned, so it vouches for nothing: use a newer one",
            );
        }
        if unanchored > 0 {
            output.text(&format!(
                "not yet under a checkpoint: {}",
                counted(unanchored, "run", "runs")
            ));
        }
    }
    Ok(ok)
}

pub(super) async fn replay(source: Source, args: args::Replay, output: Output) -> Finished {
    let replayed = replay::replay(source, args.run).await?;
    output.object(&replayed);
    let same = [(replayed.calls, "call", "calls"), (replayed.decisions, "decision", "decisions")];
    let same = same.map(|(count, one, many)| counted(count, one, many)).join(", ");
    match &replayed.difference {
        None => output.line(&[(GOOD, "identical"), (PLAIN, &format!(": {same}"))]),
        Some(difference) => {
            output.line(&[(BAD, "different"), (PLAIN, &format!(" at {difference}"))])
        }
    }
    Ok(replayed.identical)
}
