//! `pause`, `resume`, `deploy`, `rollback`, `erase` and `prune`.

use std::path::PathBuf;

use anyhow::anyhow;
use jiff::Timestamp;
use proviso_sandbox::Binary;
use proviso_store::agents::State;
use serde_json::json;

use super::args::By;
use super::output::{DIM, Output, PLAIN, WAITING, counted};
use super::{Finished, values};
use crate::operate::{self, Controls, Removed, Whose};
use crate::project::Source;
use crate::{Builder, files};

#[derive(clap::Args)]
pub(super) struct Deploy {
    /// The component
    #[arg(value_name = "FILE.wasm")]
    component: PathBuf,

    #[command(flatten)]
    by: By,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").required(true))]
pub(super) struct Erase {
    /// The runs of every agent in the database whose caller has this field; repeat it for each
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair, group = "whose")]
    caller: Vec<(String, String)>,

    /// One run
    #[arg(long, value_name = "ID", group = "whose")]
    run: Option<String>,

    /// Count the runs, and remove nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    by: By,
}

#[derive(clap::Args)]
pub(super) struct Prune {
    /// The runs that started before this: a timestamp, a date, or an age such as 90d
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    before: Timestamp,

    /// Of every agent in the database, and not only the manifest's
    #[arg(long)]
    all_agents: bool,

    /// Count the runs, and remove nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    by: By,
}

pub(super) async fn set_paused(
    source: Source,
    is_paused: bool,
    by: By,
    output: Output,
) -> Finished {
    let controls = Controls::open(source).await?;
    let State { paused, .. } = controls.set_paused(is_paused, by.operator()).await?;
    let (agent, state) = (controls.agent(), if is_paused { "paused" } else { "running" });
    output.object(&json!({"agent": agent, "state": state, "paused": paused}));
    output.text(&format!("`{agent}` is {state}"));
    Ok(true)
}

pub(super) async fn deploy(source: Source, args: Deploy, output: Output) -> Finished {
    let bytes =
        files::read_bytes(&args.component, Binary::MAX_BYTES).map_err(|why| anyhow!(why))?;
    let state = Builder(source).open().await?.deploy(bytes.into(), args.by.operator()).await?;
    Ok(live(&state, output))
}

pub(super) async fn rollback(source: Source, by: By, output: Output) -> Finished {
    Ok(live(&Controls::open(source).await?.roll_back(by.operator()).await?, output))
}

fn live(state: &State, output: Output) -> bool {
    output.object(&json!({"component": state.builds.last()}));
    match state.builds.last() {
        Some(hash) => output.text(&format!("the component {hash:.12} is live")),
        None => output.text("the manifest's component is live"),
    }
    true
}

pub(super) async fn erase(source: Source, args: Erase, output: Output) -> Finished {
    let controls = Controls::open(Source { dry_run: args.dry_run, ..source.clone() }).await?;
    let removed = controls
        .erase(args.run.map_or(Whose::Caller(args.caller), Whose::Run), args.by.operator())
        .await?;
    if removed.runs == 0 && removed.left.is_empty() {
        super::output::note(
            "warning: no run matches. If that is a surprise, check the spelling of the field and the value",
        );
    }
    // Even if nothing was left to remove, since an earlier try may have been killed before this.
    if !args.dry_run {
        operate::scrub(source).await?;
    }
    Ok(report(&removed, args.dry_run, output))
}

pub(super) async fn prune(source: Source, args: Prune, output: Output) -> Finished {
    let controls = Controls::open(Source { dry_run: args.dry_run, ..source }).await?;
    let removed = controls.prune(args.before, args.all_agents, args.by.operator()).await?;
    Ok(report(&removed, args.dry_run, output))
}

fn report(removed: &Removed, dry_run: bool, output: Output) -> bool {
    output.object(removed);
    let agents =
        Vec::from_iter(removed.agents.iter().map(|(agent, runs)| format!("{agent}: {runs}")));
    let verb = if dry_run { "would remove" } else { "removed" };
    output.line(&[
        (PLAIN, &format!("{verb} {}  ", counted(removed.runs, "run", "runs"))),
        (DIM, &agents.join(", ")),
    ]);
    for left in &removed.left {
        output.line(&[(WAITING, "left "), (PLAIN, &format!("{}, as {}", left.run, left.reason))]);
    }
    true
}
