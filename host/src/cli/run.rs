//! `run` and `apply`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow};
use tempfile::NamedTempFile;

use super::Finished;
use super::args::{self, Gating};
use super::output::{DIM, Output, counted};
use super::trace::{self, Trace};
use crate::project::Source;
use crate::{Builder, Request, Run, Status, files};

pub(super) async fn run(source: Source, mut args: args::Run, output: Output) -> Finished {
    let input = match args.input.unwrap_or_default() {
        dash if dash == "-" => files::read_text(Path::new("-")).map_err(|why| anyhow!(why))?,
        text => text,
    };
    // Made first, so that a path that cannot be written costs no run. It appears whole or not at all.
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    let draft = args.stage.as_deref().map(|path| {
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        NamedTempFile::new_in(folder).with_context(|| cannot_write(path))
    });
    let draft = draft.transpose()?;
    args.gating.dry_run |= draft.is_some();

    let host = Builder(Source { dry_run: args.gating.dry_run, ..source }).open().await?;
    let request = request(&args.gating, input, output);
    let run = host.run(args.session.into_iter().fold(request, Request::session)).await?;
    super::waiting::notify(&host).await;
    if let Some((mut draft, path)) = draft.zip(args.stage.as_deref()) {
        let written = draft.write_all(run.staged().as_bytes());
        written.and_then(|()| Ok(draft.persist(path)?)).with_context(|| cannot_write(path))?;
    }
    let went_well = finish(&run, &args.gating, output);
    if let Some(path) = args.stage {
        let staged = counted(run.staged().lines().count(), "proposal", "proposals");
        output.line(&[(DIM, &format!("{} has {staged} for `proviso apply`", path.display()))]);
    }
    Ok(went_well)
}

pub(super) async fn apply(source: Source, args: args::Apply, output: Output) -> Finished {
    let lines = files::read_text(&args.file).map_err(|why| anyhow!(why))?;
    let host = Builder(Source { dry_run: args.gating.dry_run, ..source }).open().await?;
    let run = host.apply(request(&args.gating, String::new(), output), &lines).await?;
    super::waiting::notify(&host).await;
    Ok(finish(&run, &args.gating, output))
}

fn request(gating: &Gating, input: String, output: Output) -> Request {
    let mut request = gating.key.iter().fold(gating.caller.request(input), Request::key);
    if !output.json {
        let mut trace = Trace::new(output);
        request.observer = Some(Box::new(move |entry| trace.entry(entry)));
    }
    request
}

fn finish(run: &Run, gating: &Gating, output: Output) -> bool {
    output.object(run);
    if run.repeated {
        output.line(&[(DIM, "this key has run before, so nothing was proposed again")]);
        run.proposals.iter().for_each(|proposal| trace::proposal(output, proposal));
    }
    trace::end(output, run);
    if gating.dry_run {
        output.line(&[(DIM, "a dry run: nothing was done or recorded")]);
    }
    run.status == Status::Ok && gating.fail_on.allows(&run.proposals)
}
