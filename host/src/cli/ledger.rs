//! The commands that read the ledger: `log`, `show`, `verify` and `replay`.

use anyhow::bail;
use proviso_policy::value::to_json_text;
use proviso_store::{Connection, Result};
use serde::Serialize;
use serde_json::value::RawValue;

use super::output::{BAD, DIM, GOOD, Output, PLAIN, counted};
use super::trace::{self, Trace};
use super::{Finished, args};
use crate::host::events::Started;
use crate::host::project::ledger as open;
use crate::host::story::Story;
use crate::host::{Source, replay};
use crate::ledger::{self, Verified};

pub(super) async fn log(source: Source, args: args::Log, output: Output) -> Finished {
    let reader = open(source).await?;
    let list = reader.read(move |connection| {
        let (mut before, mut listed) = (args.before, 0);
        output.fragment("{\"runs\":[");
        while let page @ [_, ..] = &ledger::runs_before(
            connection,
            before.as_deref(),
            (i64::from(args.limit) - listed).min(256),
        )?[..]
        {
            for run in page {
                let summary = Story::load(connection, run)?.into_summary(run);
                output.fragment(&format!(
                    "{}{}",
                    if listed == 0 { "" } else { "," },
                    to_json_text(&summary)
                ));
                output.line(&[
                    (PLAIN, &format!("{run}  ")),
                    (DIM, &format!("{}Z  ", summary.at.split('.').next().unwrap_or_default())),
                    (
                        trace::status_style(summary.status),
                        &format!("{:<5}  ", summary.status.to_string()),
                    ),
                    (PLAIN, &format!("{}  ", trace::tally(&summary.outcomes))),
                    (DIM, &trace::pairs(&summary.caller)),
                ]);
                listed += 1;
            }
            before = page.last().cloned();
        }
        output.fragment("]}\n");
        Ok(listed)
    });
    if list.await? == 0 {
        output.text("no runs");
    }
    Ok(true)
}

pub(super) async fn show(source: Source, args: args::Show, output: Output) -> Finished {
    let (reader, wanted) = (open(source).await?, args.run.clone());
    let shown = reader.read(move |connection| {
        let run = ledger::find_run(connection, &wanted)?;
        if Started::of(connection, &run)?.is_none() {
            return Ok(false);
        }
        show_run(connection, &run, output).map(|()| true)
    });
    if !shown.await? {
        bail!("there is no run `{}` in the ledger: `proviso log` lists them", args.run);
    }
    Ok(true)
}

fn show_run(connection: &mut dyn Connection, run: &str, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Shown<'a> {
        at: &'a str,
        kind: &'a str,
        body: Option<&'a RawValue>,
        data: Option<&'a RawValue>,
    }

    let (mut story, mut trace, mut separator) = (Story::default(), Trace::new(output), "");
    output.fragment(&format!("{{\"run\":{},\"entries\":[", to_json_text(run)));
    ledger::entries(connection, run, true, |entry| {
        let (body, data) = (
            serde_json::from_str(&entry.body).ok(),
            entry.data.as_ref().and_then(|data| serde_json::from_str(&data.text).ok()),
        );
        output.fragment(&format!(
            "{separator}{}",
            to_json_text(&Shown { at: &entry.at, kind: &entry.kind, body, data })
        ));
        separator = ",";
        story.add(&entry)?;
        if let Some(Started { policy, agent, .. }) = entry.event()? {
            let component = agent
                .map(|agent| format!("  component {:.12}", agent.component))
                .unwrap_or_default();
            output.line(&[
                (super::output::BOLD, "started  "),
                (PLAIN, &entry.at),
                (DIM, &format!("  policy {policy:.12}{component}")),
            ]);
        }
        trace.entry(&entry)
    })?;
    let run = story.into_run(run);
    let rest = serde_json::json!({"status": run.status, "output": run.output, "error": run.error, "proposals": run.proposals});
    output.fragment(&format!("],{}\n", rest.to_string().trim_start_matches('{')));
    trace::end(output, &run);
    Ok(())
}

pub(super) async fn verify(source: Source, args: args::Verify, output: Output) -> Finished {
    let found = open(source)
        .await?
        .read(move |connection| ledger::verify(connection, args.anchor.as_ref()))
        .await?;
    output.object(&found);
    let Verified { ok, runs, entries, checkpoints, unanchored, anchor, problems } = found;
    problems.iter().for_each(|problem| output.line(&[(BAD, "FAIL  "), (PLAIN, problem)]));
    if ok {
        let counts = [
            counted(runs, "run", "runs"),
            counted(entries, "entry", "entries"),
            counted(checkpoints, "checkpoint", "checkpoints"),
        ];
        output.line(&[(GOOD, "ok"), (PLAIN, ": "), (PLAIN, &counts.join(", "))]);
        anchor.inspect(|anchor| output.text(&format!("anchor: {anchor}")));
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
