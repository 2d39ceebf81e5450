//! `run` and `apply`.

use std::path::Path;

use anyhow::anyhow;

use super::args::{self, Gating};
use super::output::Output;
use super::{Finished, trace};
use crate::host::events::Ended;
use crate::host::{Builder, Request, Run, Source, Status, files};

pub(super) async fn run(source: Source, args: args::Run, output: Output) -> Finished {
    let input = match args.input.unwrap_or_default() {
        dash if dash == "-" => files::read_text(Path::new("-")).map_err(|why| anyhow!(why))?,
        text => text,
    };
    let host = Builder(source).open().await?;
    let run = host.run(request(&args.gating, input, output)).await?;
    Ok(finish(run, &args.gating, output))
}

pub(super) async fn apply(source: Source, args: args::Apply, output: Output) -> Finished {
    let lines = files::read_text(&args.file).map_err(|why| anyhow!(why))?;
    let host = Builder(source).open().await?;
    let run = host.apply(request(&args.gating, String::new(), output), &lines).await?;
    Ok(finish(run, &args.gating, output))
}

fn request(gating: &Gating, input: String, output: Output) -> Request {
    let mut request = gating.caller.request(input);
    if !output.json {
        // An entry that was made a moment ago is readable.
        request.observer = Some(Box::new(move |entry| drop(trace::entry(output, entry))));
    }
    request
}

fn finish(run: Run, gating: &Gating, output: Output) -> bool {
    output.object(&run);
    let outcomes: Vec<_> = run.proposals.iter().map(|proposal| proposal.outcome).collect();
    let went_well = run.status == Status::Ok
        && !outcomes.iter().any(|outcome| gating.fail_on.contains(outcome));
    trace::end(
        output,
        &run.id,
        &Ended { status: run.status, output: run.output, error: run.error },
        outcomes,
    );
    went_well
}
