//! The commands that try a manifest out and change nothing: `check`, `query` and `test`.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde_json::json;

use super::output::{self, BAD, GOOD, Output, PLAIN, counted};
use super::{Finished, args};
use crate::host::cases::Suite;
use crate::host::{Project, Reads, Source};
use crate::sandbox::Read;
use crate::value::to_json_text;

pub(super) async fn check(source: Source, output: Output) -> Finished {
    let agent_was_named = source.agent.is_some();
    let (policy, agent) = Project::with(source, |project| {
        let (location, agent) = (project.readable()?, Arc::new(project.agent()));
        Ok((project.check(location)?.0, agent))
    })
    .await?;

    let mut warnings: Vec<_> = policy.warnings.iter().map(|warning| warning.as_warning()).collect();
    let component = match &agent.path {
        Some(path) if path.exists() || agent_was_named => {
            Some(agent.sandbox().await?.sha256.clone())
        }
        // A policy is often written before its agent is built.
        Some(path) => {
            warnings.push(format!(
                "warning: the agent {} does not exist, so it was not checked",
                path.display()
            ));
            None
        }
        None => None,
    };
    warnings.iter().for_each(|warning| output::note(warning));

    let (queries, actions): (Vec<&str>, Vec<&str>) = (
        policy.queries.keys().map(|name| &**name).collect(),
        policy.actions.keys().map(|name| &**name).collect(),
    );
    output.object(&json!({"ok": true, "policy": policy.hash, "component": component, "queries": queries, "actions": actions, "warnings": warnings}));
    let checks: usize = policy.actions.values().map(|action| action.rules.checks.len()).sum();
    let counts = [
        counted(queries.len(), "query", "queries"),
        counted(actions.len(), "action", "actions"),
        counted(checks, "check", "checks"),
    ];
    output.line(&[(GOOD, "ok"), (PLAIN, ": "), (PLAIN, &counts.join(", "))]);
    Ok(true)
}

pub(super) async fn query(source: Source, args: args::Read, output: Output) -> Finished {
    let (policy, reader) = Project::with(source, |project| {
        project.readable().and_then(|location| project.check(location))
    })
    .await?;
    let reads =
        Reads { identity: args.caller.request(String::new()).identity(&policy)?, policy, reader };
    let (_, query) = reads.find_query(&args.name).map_err(|refusal| anyhow!(refusal.message))?;
    let given = match args.args {
        Some(json) => json,
        None => {
            to_json_text(&query.args.read_pairs("args", &args.arg).map_err(|why| anyhow!(why))?)
        }
    };
    let answer = match reads.answer(&Read::Query { name: args.name.clone(), args: given }).await {
        Ok(answer) => answer,
        Err(refusal) => bail!(refusal.message),
    };
    output.fragment(&format!("{{\"query\":{},\"result\":{answer}}}\n", to_json_text(&args.name)));
    match serde_json::from_str::<Vec<&serde_json::value::RawValue>>(&answer) {
        Ok(rows) if !rows.is_empty() => rows.iter().for_each(|row| output.text(row.get())),
        _ => output.text(&answer),
    }
    Ok(true)
}

pub(super) async fn test(source: Source, args: args::Test, output: Output) -> Finished {
    if source.database.is_some() {
        bail!(
            "`test` makes a scratch database for each case from `setup`, so it takes no --database"
        );
    }
    let suite = Suite::load(source, args.cases).await?;
    let (mut cases, mut failed) = (Vec::new(), 0);
    for case in &suite.cases {
        let failures = suite.run(case).await;
        output.line(&[
            if failures.is_empty() { (GOOD, "ok    ") } else { (BAD, "FAIL  ") },
            (PLAIN, &case.name),
        ]);
        failures.iter().for_each(|failure| output.block("      ", failure));
        failed += usize::from(!failures.is_empty());
        cases.push(json!({"name": case.name, "ok": failures.is_empty(), "failures": failures}));
    }
    let passed = cases.len() - failed;
    output.object(&json!({"passed": passed, "failed": failed, "cases": cases}));
    output.text(&format!("{passed} passed, {failed} failed"));
    Ok(failed == 0)
}
