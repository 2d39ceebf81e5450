//! Seals: showing that no action can write what a report, or a sealed check, reads.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Result;
use super::document::Node;
use crate::value::{Footprint, Text, Touch};
use crate::{Action, Fact, Report};

/// Every action counts, on the agent's menu or not.
pub(super) fn verify(
    root: &Node,
    reports: &IndexMap<Text, Arc<Report>>,
    actions: &IndexMap<Text, Action>,
) -> Result<()> {
    for (name, report) in reports {
        let facts = report.rules.facts.iter().collect();
        Seal { what: format!("report `{name}`"), at: root.need("reports")?.need(name)?, facts }
            .verify(root, actions)?;
    }
    for (name, action) in actions {
        for check in action.rules.checks.iter().filter(|check| check.sealed) {
            let (what, facts) = (
                format!("check `{}` of `{name}`", check.id),
                action.rules.facts_behind(check.exprs()),
            );
            Seal { what, at: root.need("actions")?.need(name)?, facts }.verify(root, actions)?;
        }
    }
    Ok(())
}

struct Seal<'a> {
    what: String,
    at: &'a Node,
    facts: Vec<&'a Fact>,
}

impl Seal<'_> {
    fn verify(&self, root: &Node, actions: &IndexMap<Text, Action>) -> Result<()> {
        let what = &self.what;
        let step =
            |touch: &Touch| touch.via.as_ref().map(|via| format!("{via} → ")).unwrap_or_default();
        for (fact, remote) in self
            .facts
            .iter()
            .flat_map(|fact| fact.remotes().into_iter().map(|remote| (&fact.name, remote)))
        {
            let service = &remote.request.service;
            let calls_it =
                |action: &Action| action.calls.iter().any(|call| call.request.service == *service);
            if let Some((name, _)) = actions.iter().find(|(_, action)| calls_it(action)) {
                let why = format!(
                    "{what} is sealed, but action `{name}` has an effect on service `{service}`, which it reads"
                );
                return Err(self
                    .at
                    .key_span
                    .error(why)
                    .note(format!("fact `{fact}` comes from that service")));
            }
        }
        for (fact, sql) in self.facts.iter().filter_map(|fact| Some((&fact.name, fact.sql()?))) {
            if sql.footprint.opaque {
                let error = self
                    .at
                    .key_span
                    .error(format!("{what} is sealed, but what it reads cannot be shown"));
                return Err(error.note(format!(
                    "fact `{fact}` reads a virtual table, a foreign table or dynamic SQL, whose rows may come from anywhere"
                )));
            }
            for (table, read) in &sql.footprint.reads {
                for (name, action) in actions {
                    let mut writes = action.statements().filter_map(|(at, effect)| {
                        let writes = &effect.sql.footprint.writes;
                        Some((at, writes.get(table).or(writes.get(Footprint::ANY_TABLE))?))
                    });
                    let Some((at, write)) = writes.next() else { continue };
                    let effect = &root.need("actions")?.need(name)?.list("effects")?[at];
                    return Err(effect
                        .get("sql")
                        .unwrap_or(effect)
                        .error(format!("{what} is sealed, but action `{name}` can write `{table}`, which it reads"))
                        .note(format!("action `{name}` → effect {} → {}table `{table}`", at + 1, step(write)))
                        .note(format!("{what} → fact `{fact}` → {}table `{table}`", step(read)))
                        .help("with that write, an agent could change the verdict; move the action out of this manifest".to_owned()));
                }
            }
        }
        Ok(())
    }
}
