//! `query` and `report`: seeing what the agent would see.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use proviso_gate::reads::Sources;
use proviso_policy::history::Notes;
use proviso_policy::value::{document, to_json_text};
use proviso_policy::{CheckVerdict as Verdict, Policy, Schema};
use proviso_sandbox::Read;
use proviso_store::SystemClock;
use proviso_store::history::Past;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::output::{BAD, DIM, GOOD, Output, PLAIN};
use super::{Finished, args, trace};
use crate::project::{Project, Source};
use crate::run::reads::Reads;
use crate::run::reads::{Refusal, find};

/// `declared` finds the schema of the args, and `read` makes the call from the name and the args.
async fn answer(
    source: Source,
    args: &args::Read,
    declared: for<'p> fn(&'p Policy, &str) -> Result<&'p Schema, Refusal>,
    read: fn(String, String) -> Read,
) -> Result<String> {
    let (live, services) = Project::with(source, |project| {
        Ok((project.check(project.readable()?)?, project.services()?))
    })
    .await?;
    let schema = declared(&live.loaded, &args.name).map_err(|refusal| anyhow!(refusal.message))?;
    let given = match &args.args {
        Some(json) => json.clone(),
        None => to_json_text(&schema.read_pairs("args", &args.arg).map_err(|why| anyhow!(why))?),
    };
    let identity = args.caller.request(String::new()).identity(&live.loaded)?;
    // It is asked as the first call of a run with no input.
    let mut past = Past::new(&live.loaded, &identity.run);
    past.iter_mut().for_each(|past| past.note(&Notes::of_input(&live.loaded, "")));
    let reads =
        Reads { identity, sources: Sources::new(live, Arc::new(services), Arc::new(SystemClock)) };
    let (answer, _) = reads.answer(&read(args.name.clone(), given), past).await;
    answer.map_err(|refusal| anyhow!(refusal.message))
}

pub(super) async fn query(source: Source, args: args::Read, output: Output) -> Finished {
    let answer = answer(
        source,
        &args,
        |policy, name| Ok(&find("query", &policy.queries, name)?.1.args),
        |name, args| Read::Query { name, args },
    )
    .await?;
    output.fragment(&format!("{{\"query\":{},\"result\":{answer}}}\n", to_json_text(&args.name)));
    match serde_json::from_str::<Vec<&RawValue>>(&answer) {
        Ok(rows) if !rows.is_empty() => rows.iter().for_each(|row| output.text(row.get())),
        _ => output.text(&answer),
    }
    Ok(true)
}

pub(super) async fn report(source: Source, args: args::Read, output: Output) -> Finished {
    #[derive(Deserialize)]
    struct Answer {
        reason: Option<String>,
        checks: Vec<Verdict>,
    }

    let answer = answer(
        source,
        &args,
        |policy, name| Ok(&find("report", &policy.reports, name)?.1.args),
        |name, args| Read::Report { name, args },
    )
    .await?;
    output.fragment(&format!("{answer}\n"));
    let Answer { reason, checks } = document::record(&answer)?;
    for check in &checks {
        let Verdict { figures, reason, rule, .. } = check;
        let figures = (!figures.is_empty()).then(|| trace::pairs(&figures.clone().into()));
        let mut heading = check.clone();
        heading.figures.clear();
        trace::verdicts(output, "", &[heading]);
        for (label, text) in
            [("     reason   ", reason), ("     rule     ", rule), ("     figures  ", &figures)]
        {
            text.iter().for_each(|text| output.line(&[(DIM, label), (PLAIN, text)]));
        }
    }
    let blocking: Vec<_> =
        checks.iter().filter(|check| check.status.blocks()).map(|check| &*check.id).collect();
    match reason {
        None => output.line(&[(GOOD, "passed")]),
        // A fact that went wrong blocks even if no check reads it.
        Some(reason) if blocking.is_empty() => {
            output.line(&[(BAD, "not passed: "), (PLAIN, &reason)])
        }
        Some(_) => output.line(&[(BAD, "not passed: "), (PLAIN, &blocking.join(", "))]),
    }
    Ok(true)
}
