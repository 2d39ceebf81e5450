//! A reach for a person to read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::influence::Influence;
use super::worst_case::{Bound, PerWindow, WorstCase};
use super::{Component, Grants, Reach, Scope};

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.component.iter().try_for_each(|component| imports(f, component))?;
        let Some(grants) = &self.grants else { return Ok(()) };
        if self.component.is_some() {
            writeln!(f)?;
        }
        reads(f, grants)?;
        actions(f, grants)?;
        influence(f, &grants.influence)?;
        writeln!(f, "\nData can leave")?;
        writeln!(
            f,
            "  to the caller, in the agent's answer{}",
            if grants.exits.is_empty() { ", and nowhere else" } else { "" }
        )?;
        grants.exits.iter().try_for_each(|exit| {
            writeln!(f, "  to {}, by {}: {}", exit.to, exit.by, list(&exit.data))
        })
    }
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

fn imports(f: &mut Formatter<'_>, component: &Component) -> fmt::Result {
    writeln!(f, "Imports of component {:.12}", component.sha256)?;
    for import in &component.imports {
        // The names are the agent's, and a core module's can be any text.
        write!(f, "  {:<11} {}", import.class.to_string(), import.name.escape_debug())?;
        match &import.reason {
            Some(why) => writeln!(f, ": {}", why.replace('\n', "\\n"))?,
            None if import.class == crate::sandbox::ImportClass::Inert => writeln!(f)?,
            None => writeln!(f, " ({})", list(&import.functions))?,
        }
    }
    if component.imports.is_empty() {
        writeln!(f, "  none")?;
    }
    component
        .unbounded
        .iter()
        .try_for_each(|why| writeln!(f, "  refused     the component: {why}"))?;
    match component.nested.len() {
        0 => Ok(()),
        count => writeln!(
            f,
            "  Its nested modules and components have {count} imports, each served by those or by its own code."
        ),
    }
}

fn reads(f: &mut Formatter<'_>, grants: &Grants) -> fmt::Result {
    writeln!(f, "Can read")?;
    for query in &grants.queries {
        let scope = match query.scope {
            Scope::Caller => {
                format!("the caller's rows ({})", query.filter.as_deref().unwrap_or_default())
            }
            Scope::Unproven => "uses the caller, but is NOT SHOWN to be scoped by it".to_owned(),
            Scope::Unscoped => "NOT scoped to the caller".to_owned(),
        };
        writeln!(f, "  query {}: {scope}", query.name)?;
        writeln!(f, "    tables   {}\n    columns  {}", list(&query.tables), list(&query.columns))?;
    }
    for report in &grants.reports {
        writeln!(f, "  report {}: sealed, so no action can change its verdicts", report.name)?;
        writeln!(
            f,
            "    tables   {}\n    checks   {}",
            list(&report.tables),
            list(&report.checks)
        )?;
    }
    if grants.queries.is_empty() && grants.reports.is_empty() {
        writeln!(f, "  nothing")
    } else {
        Ok(())
    }
}

fn actions(f: &mut Formatter<'_>, grants: &Grants) -> fmt::Result {
    writeln!(f, "\nCan propose")?;
    for action in &grants.actions {
        let writes = action.writes.iter().map(|(table, via)| {
            via.as_ref().map_or(table.clone(), |via| format!("{table} (by {via})"))
        });
        let services = action.services.iter().map(|service| format!("service {service}"));
        writeln!(f, "  {}\n    checks   {}", action.name, list(&action.checks))?;
        writeln!(f, "    writes   {}", list(writes.chain(services)))?;
        for (number, line) in action.worst_case.lines().iter().enumerate() {
            writeln!(f, "    {:<9}{line}", if number == 0 { "at worst" } else { "" })?;
        }
    }
    if grants.actions.is_empty() { writeln!(f, "  nothing") } else { Ok(()) }
}

impl WorstCase {
    pub(super) fn lines(&self) -> Vec<String> {
        let amount = |(name, bound): (&String, &Bound)| match bound {
            Bound::AtMost(most) => format!("at most {most} of {name}"),
            Bound::Unbounded => format!("unbounded {name}"),
        };
        let mut lines = Vec::new();
        if !self.proposal.is_empty() {
            lines.push(format!("a proposal: {}", list(self.proposal.iter().map(amount))));
        }
        let count = format!(
            "at most {} {}",
            self.run.proposals,
            if self.run.proposals == Bound::AtMost(1.into()) { "proposal" } else { "proposals" }
        );
        lines.push(format!(
            "a run: {}",
            list([count].into_iter().chain(self.run.amounts.iter().map(amount)))
        ));
        for PerWindow { budget, max, of, window, per, when, agent_chooses } in &self.windows {
            let of = if of == "proposals" { of.clone() } else { format!("of {of}") };
            let per = per.as_ref().map_or(" in all".to_owned(), |per| format!(" per {per}"));
            let when = when.as_ref().map(|when| format!(", when {when}")).unwrap_or_default();
            let chosen = if *agent_chooses { ", which the agent can vary" } else { "" };
            lines.push(format!("at most {max} {of} {window}{per}{chosen}{when} ({budget})"));
        }
        if self.windows.iter().all(|window| window.agent_chooses || window.when.is_some()) {
            lines.push("over time: unbounded".to_owned());
        }
        lines
    }
}

/// For each writer, the checks that name a column that it sets come first.
fn influence(f: &mut Formatter<'_>, all: &[Influence]) -> fmt::Result {
    writeln!(f, "\nChecks that a proposal can affect")?;
    for of_writer in all.chunk_by(|a, b| a.writer == b.writer) {
        writeln!(f, "  {}", of_writer[0].writer)?;
        let mut groups = BTreeMap::<(bool, String), BTreeMap<&str, BTreeSet<&str>>>::new();
        for Influence { table, action, check, columns, .. } in of_writer {
            let what = match columns.is_empty() {
                true => format!("writes {table}, behind"),
                false => format!(
                    "sets {}, read by",
                    list(columns.iter().map(|column| format!("{table}.{column}")))
                ),
            };
            groups
                .entry((columns.is_empty(), what))
                .or_default()
                .entry(action)
                .or_default()
                .insert(check);
        }
        for ((_, what), actions) in groups {
            writeln!(f, "    {what}")?;
            actions
                .into_iter()
                .try_for_each(|(action, checks)| writeln!(f, "      {action}: {}", list(checks)))?;
        }
    }
    if all.is_empty() { writeln!(f, "  none") } else { Ok(()) }
}
