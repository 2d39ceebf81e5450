//! `inspect`.

use anyhow::Context;
use serde_json::json;

use super::output::{BAD, GOOD, Output, PLAIN};
use super::{Finished, args};
use crate::Builder;
use crate::Reach;
use crate::project::Source;

pub(super) async fn inspect(
    source: Source,
    names_manifest: bool,
    args: &args::Inspect,
    output: Output,
) -> Finished {
    let lock = source.lock_file();
    let reach = match &args.component {
        Some(component) if !names_manifest && !args.lock && !args.locked => {
            Reach::of_component(component)?
        }
        _ if args.lock || args.locked => Builder(source).inspect_tools(&args.caller).await?,
        _ => Builder(source).inspect()?,
    };
    let refusals = reach.refusals();
    let changes = if args.locked { reach.beyond_lock(&lock)? } else { Vec::new() };
    let ok = refusals.is_empty() && changes.is_empty();

    let mut object = json!(reach);
    object["ok"] = ok.into();
    if args.locked {
        object["changes"] = json!(changes);
    }
    if args.lock && ok {
        std::fs::write(&lock, reach.0.lock())
            .with_context(|| format!("cannot write {}", lock.display()))?;
    }
    output.object(&object);

    if args.mermaid {
        output.block("", &reach.0.mermaid());
    } else if !args.lock && !args.locked {
        output.block("", &reach.to_string());
    } else if ok {
        let done = if args.lock { "wrote" } else { "no wider than" };
        output.line(&[(GOOD, "ok"), (PLAIN, &format!(": {done} {}", lock.display()))]);
        // What has been tightened could be loosened again unnoticed.
        if std::fs::read_to_string(&lock).is_ok_and(|text| text.lines().ne(reach.0.lock().lines()))
        {
            output.text(
                "The file is out of date. `proviso inspect --lock` holds to the narrower reach.",
            );
        }
    } else {
        refusals
            .iter()
            .chain(&changes)
            .for_each(|problem| output.line(&[(BAD, "FAIL  "), (PLAIN, problem)]));
        if refusals.is_empty() {
            output.text("If that is intended, run `proviso inspect --lock`, and have the difference reviewed.");
        }
    }
    Ok(ok)
}
