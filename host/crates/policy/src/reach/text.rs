//! A reach for a person to read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::exits::Exit;
use super::influence::Influence;
use super::steering::{Steering, TrustedWrite};
use super::worst_case::{Bound, PROPOSALS, PerWindow, WorstCase};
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
        if !grants.trusted_writes.is_empty() {
            writeln!(f, "\nTrusted fields that a proposal may write")?;
        }
        for TrustedWrite { writer, query, fields, through } in &grants.trusted_writes {
            writeln!(f, "  {} of query {query}: by {writer}, through {through}", list(fields))?;
        }
        writeln!(f, "\nData can leave")?;
        writeln!(
            f,
            "  to the caller, in the agent's answer{}",
            if grants.exits.is_empty() { ", and nowhere else" } else { "" }
        )?;
        grants.exits.iter().try_for_each(|Exit { to, url, by, request, data, terms, checked }| {
            let when = if *checked { "once the checks pass" } else { "with NO check first" };
            writeln!(f, "  to {to} ({url}), by {by}, {when}")?;
            request.iter().try_for_each(|request| writeln!(f, "    request   {request}"))?;
            field(f, "    data      ", data)?;
            terms.iter().try_for_each(|term| writeln!(f, "    with      {term}"))
        })
    }
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

/// A list after its label, broken between items so that it fits a terminal.
fn field(
    f: &mut Formatter<'_>,
    label: &str,
    items: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    const WIDTH: usize = 100;
    let mut items = items.into_iter();
    let mut line = format!("{label}{}", list(items.next()));
    for item in items {
        line.push(',');
        if line.chars().count() + item.as_ref().chars().count() + 2 > WIDTH {
            writeln!(f, "{line}")?;
            line = " ".repeat(label.chars().count() - 1);
        }
        line = format!("{line} {}", item.as_ref());
    }
    writeln!(f, "{line}")
}

fn imports(f: &mut Formatter<'_>, component: &Component) -> fmt::Result {
    writeln!(f, "Imports of component {:.12}", component.sha256)?;
    for import in &component.imports {
        // The names are the agent's, and a core module's can be any text.
        write!(f, "  {:<11} {}", import.class.to_string(), import.name.escape_debug())?;
        match &import.reason {
            Some(why) => writeln!(f, ": {}", why.replace('\n', "\\n"))?,
            None if import.class == super::ImportClass::Inert => writeln!(f)?,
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
    let scope = |scope: Scope, filter: Option<&str>| match scope {
        Scope::Caller => filter.map_or("scoped to the caller".to_owned(), |filter| {
            format!("scoped to the caller ({filter})")
        }),
        Scope::Unproven => "uses the caller, but is NOT SHOWN to be scoped to it".to_owned(),
        Scope::Unscoped => "NOT scoped to the caller".to_owned(),
    };
    for query in &grants.queries {
        writeln!(f, "  query {}: {}", query.name, scope(query.scope, query.filter.as_deref()))?;
        match &query.service {
            Some(service) => writeln!(f, "    service   {service}")?,
            None => field(f, "    tables    ", &query.tables)?,
        }
        if !query.checks.is_empty() {
            field(f, "    checks    ", &query.checks)?;
        }
        field(f, "    columns   ", &query.columns)?;
        if !query.trusted.is_empty() {
            field(f, "    trusted   ", &query.trusted)?;
        }
    }
    for report in &grants.reports {
        writeln!(f, "  report {}: {}", report.name, scope(report.scope, None))?;
        field(f, "    tables    ", &report.tables)?;
        field(f, "    checks    ", &report.checks)?;
        writeln!(f, "    sealed    no action can write these tables")?;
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
        writeln!(f, "  {}", action.name)?;
        field(f, "    checks    ", &action.checks)?;
        for (number, locks) in action.locks.iter().enumerate() {
            writeln!(f, "    {:<10}{locks}", if number == 0 { "locks" } else { "" })?;
        }
        action.once_per.iter().try_for_each(|key| writeln!(f, "    once per  {key}"))?;
        if !action.shared.is_empty() {
            writeln!(f, "    shares    {} with other agents", list(&action.shared))?;
        }
        if !action.reviewers.is_empty() {
            field(f, "    reviewers ", &action.reviewers)?;
        }
        action.hold_if.iter().try_for_each(|test| writeln!(f, "    held if   {test}"))?;
        if action.approvers.is_some() || action.approver_group.is_some() {
            let group =
                action.approver_group.as_ref().map(|group| format!(" of the group {group}"));
            writeln!(
                f,
                "    approvers {}{}",
                action.approvers.unwrap_or(1),
                group.unwrap_or_default()
            )?;
        }
        action.confirm_if.iter().try_for_each(|test| writeln!(f, "    confirm   if {test}"))?;
        let Steering { steerable, grounded } = &action.steering;
        let steering = match steerable {
            true => "untrusted text CAN steer it with no person asked",
            false => "untrusted text cannot steer it, unless a person says yes",
        };
        writeln!(f, "    steering  {steering}")?;
        if !grounded.is_empty() {
            field(f, "    grounded  ", grounded)?;
        }
        field(f, "    writes    ", writes.chain(services))?;
        for (number, line) in action.worst_case.lines().iter().enumerate() {
            writeln!(f, "    {:<10}{line}", if number == 0 { "at most" } else { "" })?;
        }
    }
    if grants.actions.is_empty() { writeln!(f, "  nothing") } else { Ok(()) }
}

impl WorstCase {
    /// A line for the number of proposals, and one for each amount.
    pub(super) fn lines(&self) -> Vec<String> {
        let count = self.line(PROPOSALS, None, Some(self.run.proposals));
        let amounts = self.proposal.iter().map(|(name, bound)| {
            self.line(name, Some(*bound), self.run.amounts.get(name).copied())
        });
        [count].into_iter().chain(amounts).collect()
    }

    fn line(&self, what: &str, proposal: Option<Bound>, run: Option<Bound>) -> String {
        let windows: Vec<_> = self.windows.iter().filter(|window| window.of == what).collect();
        let Some(run) = run else {
            return format!("{what}: {}", proposal.unwrap_or(Bound::Unbounded));
        };
        let unapproved = self.without_approval.get(what);
        if run == Bound::Unbounded
            && windows.is_empty()
            && proposal == Some(Bound::Unbounded)
            && unapproved.is_none()
        {
            return format!("{what}: unbounded");
        }
        let within = |bound: Bound, span: &str| match bound {
            Bound::AtMost(most) => format!("{most} {span}"),
            Bound::Unbounded => format!("unbounded in {span}"),
        };
        let mut parts = Vec::from_iter(proposal.map(|bound| within(bound, "a proposal")));
        parts.extend(unapproved.map(|bound| within(*bound, "a proposal without approval")));
        parts.push(within(run, "a run"));
        for PerWindow { budget, max, window, per, when, agent_chooses, .. } in windows {
            let per = per.as_ref().map_or(" in all".to_owned(), |per| format!(" per {per}"));
            let chosen = if *agent_chooses { ", which the agent can vary" } else { "" };
            let when = when.as_ref().map(|when| format!(", when {when}")).unwrap_or_default();
            parts.push(format!("{max} {window}{per}{chosen}{when} ({budget})"));
        }
        if self.unbounded_over_time.iter().any(|name| name == what) {
            parts.push("unbounded over time".to_owned());
        }
        format!("{what}: {}", parts.join("; "))
    }
}

/// The columns that an action sets and a check names come first. The rest follow by table.
fn influence(f: &mut Formatter<'_>, all: &[Influence]) -> fmt::Result {
    #[derive(Default)]
    struct Group<'a> {
        writers: BTreeSet<&'a str>,
        checks: BTreeMap<&'a str, BTreeSet<&'a str>>,
    }

    writeln!(f, "\nChecks that a proposal can affect")?;
    let mut groups = BTreeMap::<(bool, String), Group<'_>>::new();
    for Influence { writer, table, action, check, columns } in all {
        let places = columns.iter().map(|column| (false, format!("{table}.{column}")));
        for place in places.chain(columns.is_empty().then(|| (true, format!("rows of {table}")))) {
            let group = groups.entry(place).or_default();
            group.writers.insert(writer);
            group.checks.entry(action).or_default().insert(check);
        }
    }
    for ((whole_table, place), Group { writers, checks }) in groups {
        writeln!(f, "  {place}")?;
        field(f, if whole_table { "    written by  " } else { "    set by      " }, writers)?;
        for (number, (action, checks)) in checks.into_iter().enumerate() {
            field(
                f,
                &format!("    {:<12}{action}: ", if number == 0 { "read by" } else { "" }),
                checks,
            )?;
        }
    }
    if all.is_empty() { writeln!(f, "  none") } else { Ok(()) }
}
