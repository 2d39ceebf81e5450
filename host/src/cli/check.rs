//! The commands that try a manifest out and change nothing: `check` and `test`.

use std::collections::BTreeMap;

use proviso_policy::reach::RowLocks;
use proviso_store::Reader;
use serde_json::json;

use super::output::{self, BAD, GOOD, Output, PLAIN, counted};
use super::{Finished, args};
use crate::author::cases::Suite;
use crate::project::{Project, Source};

pub(super) async fn check(source: Source, output: Output) -> Finished {
    let agent_was_named = source.agent.is_some();
    let (live, guests) = Project::with(source, |project| {
        let (location, guests) = (project.readable()?, project.guests()?);
        Ok((project.check(location)?, guests))
    })
    .await?;
    let policy = live.current();

    guests.load_reviewers().await?;
    let agent = guests.agent;
    let mut warnings: Vec<_> = policy.warnings.iter().map(|warning| warning.as_warning()).collect();
    let locks = policy.actions.iter().map(|(name, action)| (&**name, RowLocks::of(action)));
    let locks: BTreeMap<_, _> = locks.filter(|(_, locks)| !locks.is_empty()).collect();
    let is_unguarded = |locks: &[RowLocks]| locks.iter().all(|fact| fact.locked.is_empty());
    warnings.extend(locks.iter().filter(|(_, locks)| is_unguarded(locks)).map(|(action, _)| {
        format!(
            "warning: no fact of `{action}` locks a row, so the application may change what its checks have read before it commits: \
             add a fact that selects the row which the application locks or updates"
        )
    }));
    warnings.extend(if_renamed(&live.reader, policy.settings.agent.name.to_string()).await);
    let component = match &agent.path {
        Some(_) if agent.exists() || agent_was_named => Some(agent.sandbox().await?.sha256.clone()),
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

    let (queries, reports, actions) =
        (names(&policy.queries), names(&policy.reports), names(&policy.actions));
    output.object(&json!({
        "ok": true, "policy": policy.hash, "component": component,
        "queries": queries, "reports": reports, "actions": actions, "locks": locks, "warnings": warnings,
    }));
    for (action, locks) in &locks {
        locks.iter().for_each(|fact| output.text(&format!("{action} locks, for {fact}")));
    }
    let rules = policy
        .actions
        .values()
        .map(|action| &action.rules)
        .chain(policy.reports.values().map(|report| &report.rules));
    let checks = rules.map(|rules| rules.checks.len()).sum();
    let counts = [
        (queries.len(), "query", "queries"),
        (reports.len(), "report", "reports"),
        (actions.len(), "action", "actions"),
        (checks, "check", "checks"),
    ];
    let counts: Vec<_> = counts
        .into_iter()
        .filter(|(count, one, _)| *count > 0 || *one == "action")
        .map(|(count, one, many)| counted(count, one, many))
        .collect();
    output.line(&[(GOOD, "ok"), (PLAIN, ": "), (PLAIN, &counts.join(", "))]);
    Ok(true)
}

/// A ledger that cannot be read is no fault of the manifest's, so it gives no warning.
async fn if_renamed(ledger: &Reader, name: String) -> Option<String> {
    let own = name.clone();
    let other =
        ledger.read(move |db| proviso_store::ledger::other_agent(db, &own)).await.ok()??;
    Some(format!(
        "warning: `{name}` has no runs in this database, and `{other}` has. If the agent has been renamed, \
         its holds, outbox, budgets, keys, tokens and pause stay under the old name"
    ))
}

fn names<T>(table: &indexmap::IndexMap<proviso_policy::value::Text, T>) -> Vec<&str> {
    table.keys().map(|name| &**name).collect()
}

pub(super) async fn test(source: Source, args: args::Test, output: Output) -> Finished {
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
