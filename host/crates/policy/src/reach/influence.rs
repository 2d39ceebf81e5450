//! Which checks read a table that an action writes, so that one proposal can change the verdict
//! on a later one.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::ANY_TABLE;
use crate::{Action, Expr, Form, Policy, Source, Sql, Syntax};

#[derive(Debug, Serialize)]
pub(super) struct Influence {
    pub writer: String,
    pub table: String,
    /// The action whose check it is.
    pub action: String,
    /// The id of a check or a budget, `hold_if`, `confirm_if`, `once_per`, or `report NAME` for the args and the
    /// `when` of a report.
    pub check: String,
    /// The columns that the writer sets and that the check's expressions name or its facts choose
    /// rows by. With none, the check may still be affected, as by a new or deleted row.
    pub columns: BTreeSet<String>,
}

type Columns = BTreeMap<String, BTreeSet<String>>;

pub(super) fn all(policy: &Policy) -> Vec<Influence> {
    let mut checks = Vec::new();
    // The checks that read each table, by their place in `checks`.
    let mut readers = BTreeMap::<String, Vec<usize>>::new();
    for (name, action) in policy.menu() {
        for (check, exprs) in deciders(action) {
            let (reads, opaque) = read(action, &exprs);
            for table in reads.keys().cloned().chain(opaque.then(|| ANY_TABLE.to_owned())) {
                readers.entry(table).or_default().push(checks.len());
            }
            checks.push((name, check, reads));
        }
    }
    let mut found = Vec::new();
    for (writer, writes) in policy.menu().map(|(name, action)| (name, written(action))) {
        let mut meetings = BTreeSet::new();
        for table in writes.keys() {
            let lists = match table == ANY_TABLE {
                true => Vec::from_iter(readers.values()),
                false => {
                    [table, ANY_TABLE].into_iter().filter_map(|table| readers.get(table)).collect()
                }
            };
            meetings.extend(lists.into_iter().flatten().map(|at| (*at, table)));
        }
        found.extend(meetings.into_iter().map(|(at, table)| {
            let (action, check, reads) = &checks[at];
            Influence {
                writer: writer.to_string(),
                table: table.clone(),
                action: action.to_string(),
                check: check.clone(),
                columns: reads.get(table).map(|named| named & &writes[table]).unwrap_or_default(),
            }
        }));
    }
    found
}

/// Whatever can block a proposal, with the expressions that decide it. A report's own tables are
/// sealed, but which report is computed, and whether, is up to the action.
fn deciders(action: &Action) -> impl Iterator<Item = (String, Vec<&Expr>)> {
    let reports = action.rules.facts.iter().filter_map(|fact| match &fact.source {
        Source::Report(name, ..) => Some((format!("report {name}"), fact.exprs().collect())),
        _ => None,
    });
    let checks =
        action.rules.checks.iter().map(|check| (check.id.to_string(), check.exprs().collect()));
    let budgets = action.budgets.iter().map(|budget| {
        (
            budget.id.to_string(),
            [&budget.per, &budget.sum, &budget.when].into_iter().flatten().collect(),
        )
    });
    let keys = [
        ("once_per", &action.once_per),
        ("hold_if", &action.hold_if),
        ("confirm_if", &action.confirm_if),
    ]
    .into_iter();
    let keys = keys.filter_map(|(key, expr)| Some((key.to_owned(), vec![expr.as_ref()?])));
    reports.chain(checks).chain(budgets).chain(keys)
}

fn written(action: &Action) -> Columns {
    let mut tables = Columns::new();
    for (table, touch) in action.statements().flat_map(|(_, effect)| &effect.sql.footprint.writes) {
        tables.entry(table.clone()).or_default().extend(touch.columns.iter().cloned());
    }
    tables
}

/// The tables behind a check with the columns that it names, and whether there may be others.
fn read(action: &Action, exprs: &[&Expr]) -> (Columns, bool) {
    let facts = action.rules.facts_behind(exprs.iter().copied());
    let mut fields = BTreeSet::new();
    for expr in exprs.iter().copied().chain(facts.iter().flat_map(|fact| fact.exprs())) {
        collect_fields(&expr.syntax, &mut fields);
    }
    let (mut tables, mut opaque) = (Columns::new(), false);
    for sql in facts.iter().filter_map(|fact| fact.sql()) {
        opaque |= sql.footprint.opaque;
        let named = &fields | &words_after_from(sql);
        for (table, touch) in &sql.footprint.reads {
            tables.entry(table.clone()).or_default().extend(&touch.columns & &named);
        }
    }
    (tables, opaque)
}

/// Among these are the columns that decide which rows a SELECT gives.
fn words_after_from(sql: &Sql) -> BTreeSet<String> {
    let text = sql.canonical.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.skip_while(|word| *word != "from").map(str::to_owned).collect()
}

fn collect_fields(syntax: &Syntax, fields: &mut BTreeSet<String>) {
    if let Form::Field(of, name) = &syntax.form
        && !matches!(&of.form, Form::Name(owner) if ["args", "caller", "consts"].contains(&&**owner))
    {
        fields.insert(name.to_lowercase());
    }
    syntax.children().into_iter().for_each(|child| collect_fields(child, fields));
}
