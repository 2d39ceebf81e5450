//! `log`, `show` and `verify`. They need only the manifest's database, so they still work when
//! its rules no longer check.

use std::collections::BTreeMap;

use anyhow::bail;
use serde::Serialize;
use serde_json::value::RawValue;

use super::output::{BAD, DIM, GOOD, Output, PLAIN, counted};
use super::{Finished, args, trace};
use crate::gate::{Outcome, Proposal};
use crate::host::events::{Ended, Started};
use crate::host::{Error, ErrorKind, Project, Source, Status};
use crate::ledger::{self, Entry, Event, Verified};
use crate::store::{Connection, Reader, Result};
use crate::value::{Access, to_json_text};

async fn open(source: Source) -> std::result::Result<Reader, Error> {
    Project::with(source, |project| match project.location(Access::Read)? {
        location if location.exists() => Ok(Reader::open(location, project.timeouts())?),
        location => Err(Error::new(
            ErrorKind::Database,
            format!("there is no database at {location}, so nothing has run yet"),
        )),
    })
    .await
}

/// A run as its entries tell it.
#[derive(Default)]
struct Story {
    started: Option<(String, Started)>,
    /// Each proposal's latest entry, by its id.
    proposals: indexmap::IndexMap<String, Proposal>,
    ended: Option<Ended>,
}

impl Story {
    fn add(&mut self, entry: &Entry) -> Result<()> {
        if let Some(started) = entry.event()? {
            self.started = Some((entry.at.clone(), started));
        } else if let Some(proposal) = entry.event::<Proposal>()? {
            self.proposals.insert(proposal.id.clone(), proposal);
        } else if let Some(ended) = entry.event()? {
            self.ended = Some(ended);
        }
        Ok(())
    }

    fn take_end(&mut self) -> Ended {
        let unfinished = || {
            Ended::failure(
                Status::Interrupted,
                "the run has no end in the ledger: it was cut off, or is still going".into(),
            )
        };
        self.ended.take().unwrap_or_else(unfinished)
    }

    fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.proposals.values().map(|proposal| proposal.outcome)
    }
}

#[derive(Serialize)]
struct Summary {
    run: String,
    at: String,
    status: Status,
    caller: serde_json::Value,
    outcomes: BTreeMap<Outcome, usize>,
}

fn summary(connection: &mut dyn Connection, run: String) -> Result<Summary> {
    let mut story = Story::default();
    ledger::entries(connection, &run, false, |entry| story.add(&entry))?;
    let (status, outcomes) = (story.take_end().status, trace::count(story.outcomes()));
    let (at, caller) = story.started.map(|(at, started)| (at, started.caller)).unwrap_or_default();
    Ok(Summary { run, at, status, caller, outcomes })
}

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
                let summary = summary(connection, run.clone())?;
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
        let run = match wanted.as_str() {
            "last" => ledger::runs_before(connection, None, 1)?.pop().unwrap_or_default(),
            // A proposal's id starts with its run's.
            id => id.split('.').next().unwrap_or_default().to_owned(),
        };
        if ledger::latest(connection, &run, Started::KIND, None)?.is_none() {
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

    let (mut story, mut separator) = (Story::default(), "");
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
        trace::entry(output, &entry)
    })?;
    let ended = story.take_end();
    let proposals: Vec<_> = story.proposals.values().collect();
    let rest = serde_json::json!({"status": ended.status, "output": ended.output, "error": ended.error, "proposals": proposals});
    output.fragment(&format!("],{}\n", rest.to_string().trim_start_matches('{')));
    trace::end(output, run, &ended, story.outcomes());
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
