//! The manifest, checked and ready to decide with.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use crate::clock::ClockUse;
use crate::expr::Expr;
use crate::history::{Trusted, Uses};
use crate::value::{Column, Footprint, Statement, Text, Type, Value};
use crate::{Approvers, Budget, Call, Diagnostic, Manifest, Remote, Request, Schema, Settings};

#[derive(Debug)]
pub struct Policy {
    /// What the ledger keeps: the manifest's files and its [`Shapes`](crate::Shapes), as one JSON object.
    pub record: String,
    /// Of the files alone.
    pub hash: String,
    pub settings: Settings,
    /// For checking it again when the schema has changed.
    pub manifest: Manifest,
    pub caller: Schema,
    pub consts: Value,
    pub queries: IndexMap<Text, Query>,
    pub reports: IndexMap<Text, Arc<Report>>,
    pub actions: IndexMap<Text, Action>,
    /// What its rules ask of the history. If nothing, none is kept.
    pub history: Uses,
    pub warnings: Vec<Diagnostic>,
}

impl Policy {
    pub fn can_hold(&self) -> bool {
        self.actions.values().any(|action| {
            action.hold_if.is_some() || action.confirm_if.is_some() || !action.review.is_empty()
        })
    }

    /// Every statement, behind the name of the query, report or action that has it.
    pub fn statements(&self) -> impl Iterator<Item = (&Text, &Sql)> {
        let queries = self
            .queries
            .iter()
            .flat_map(|(name, query)| query.statements().map(move |sql| (name, sql)));
        let reports = self.reports.iter().map(|(name, report)| (name, &report.rules));
        let rules = reports.chain(self.actions.iter().map(|(name, action)| (name, &action.rules)));
        let facts = rules.flat_map(|(name, rules)| {
            rules.facts.iter().filter_map(move |fact| Some((name, fact.sql()?)))
        });
        let effects = self.actions.iter().flat_map(|(name, action)| {
            action.statements().map(move |(_, effect)| (name, &effect.sql))
        });
        queries.chain(facts).chain(effects)
    }

    /// Of its queries and reports, and of the actions on the menu.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let queries = self
            .queries
            .values()
            .flat_map(|query| query.rules.remotes().into_iter().chain(query.remote()));
        let reports = self.reports.values().flat_map(|report| report.rules.remotes());
        let reads = queries.chain(reports).map(|remote| &remote.request);
        reads.chain(self.menu().flat_map(|(_, action)| action.requests()))
    }

    pub fn is_on_the_menu(&self, action: &str) -> bool {
        self.menu().any(|(name, _)| **name == *action)
    }

    /// The actions that the agent may propose.
    pub fn menu(&self) -> impl Iterator<Item = (&Text, &Action)> {
        let only = self.settings.agent.actions.as_ref();
        self.actions.iter().filter(move |(name, _)| only.is_none_or(|only| only.contains(name)))
    }
}

#[derive(Debug)]
pub struct Query {
    pub about: Option<String>,
    pub args: Schema,
    /// They have to pass before it is asked.
    pub rules: Rules,
    pub asks: Asks,
    /// Of its answer.
    pub ty: Type,
    pub trusted: Trusted,
}

#[derive(Debug)]
pub enum Asks {
    Database(Box<Select>),
    Service(Box<Remote>),
}

impl Query {
    /// Those of its facts, and then its own.
    pub fn statements(&self) -> impl Iterator<Item = &Sql> {
        let own = if let Asks::Database(select) = &self.asks { Some(&select.sql) } else { None };
        self.rules.facts.iter().filter_map(Fact::sql).chain(own)
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Asks::Service(remote) = &self.asks { Some(remote) } else { None }
    }
}

#[derive(Debug)]
pub struct Report {
    pub about: Option<String>,
    pub args: Schema,
    pub rules: Rules,
}

impl Report {
    /// The facts that an action can read from it: its single computed values.
    pub fn exports(&self) -> impl Iterator<Item = (&Fact, &Expr)> {
        self.rules.facts.iter().filter_map(|fact| match &fact.source {
            Source::Value(expr) if fact.repeat.each.is_none() && expr.ty.is_ordered() => {
                Some((fact, expr))
            }
            _ => None,
        })
    }
}

#[derive(Debug)]
pub struct Action {
    pub about: Option<String>,
    pub args: Schema,
    pub rules: Rules,
    pub budgets: Vec<Budget>,
    /// A business key: two proposals with the same value are one.
    pub once_per: Option<Expr>,
    /// Whether the proposals of other agents on the database count for `once_per`.
    pub shares_once: bool,
    pub hold_if: Option<Expr>,
    pub confirm_if: Option<Expr>,
    pub summary: Option<Template>,
    /// How long a hold waits for a person.
    pub hold_for: Duration,
    pub approvers: Approvers,
    /// The names of its reviewers, in order.
    pub review: Vec<Text>,
    /// The SQL effects, which come first in the manifest's list.
    pub effects: Vec<Effect>,
    /// The HTTP effects, which follow them.
    pub calls: Vec<Call>,
    /// Whether a proposal whose first request fails gives back its reservation.
    pub frees_on_failure: bool,
    pub result: Option<Expr>,
    /// Of its result.
    pub trusted: Trusted,
}

impl Action {
    /// Every statement that it can run, with the position of the effect that has it.
    pub fn statements(&self) -> impl Iterator<Item = (usize, &Effect)> {
        let settling = self.calls.iter().zip(self.effects.len()..).flat_map(|(call, at)| {
            call.on_success.iter().chain(&call.on_failure).map(move |effect| (at, effect))
        });
        self.effects.iter().enumerate().chain(settling)
    }

    pub fn has_on_failure(&self) -> bool {
        self.calls.iter().any(|call| !call.on_failure.is_empty())
    }

    /// Those of its facts, then those of its effects.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let reads = self.rules.remotes().into_iter().map(|remote| &remote.request);
        reads.chain(self.calls.iter().map(|call| &call.request))
    }

    /// Whether deciding waits for something outside the database.
    pub fn is_slow(&self) -> bool {
        !self.review.is_empty() || !self.rules.remotes().is_empty()
    }

    /// Whether an expression reads the answer to one of its requests.
    pub(crate) fn reads_an_answer(&self, expr: &Expr) -> bool {
        self.calls.iter().filter_map(|call| call.slot).any(|slot| expr.reads.contains(&slot))
    }
}

/// Facts, each after those that it reads, and the checks on them.
#[derive(Debug, Default)]
pub struct Rules {
    pub facts: Vec<Fact>,
    pub checks: Vec<Check>,
    /// The names that the expressions have between them, by slot.
    pub slots: Vec<(Text, Type)>,
    pub clock: ClockUse,
    /// Whether any expression of their query or action does.
    pub reads_history: bool,
}

impl Rules {
    /// What its facts ask of services, in its reports too.
    pub fn remotes(&self) -> Vec<&Remote> {
        self.facts.iter().flat_map(Fact::remotes).collect()
    }

    /// The facts that these expressions rest on, directly or through other facts, in order.
    pub fn facts_behind<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<&Fact> {
        Fact::behind(&self.facts, exprs)
    }
}

/// The `each` and `when` of a fact, a check or an effect.
#[derive(Debug)]
pub struct Repeat {
    pub each: Option<Expr>,
    pub when: Option<Expr>,
}

#[derive(Debug)]
pub struct Fact {
    pub name: Text,
    pub slot: usize,
    pub repeat: Repeat,
    pub source: Source,
}

#[derive(Debug)]
pub enum Source {
    Select(Box<Select>),
    Value(Expr),
    Remote(Box<Remote>),
    /// A report, by name, with an expression for each of its args.
    Report(Text, Arc<Report>, Vec<(Text, Expr)>),
}

impl Fact {
    /// Those of `facts` that these expressions rest on, directly or through other facts, in order.
    pub(crate) fn behind<'f, 'e>(
        facts: &'f [Self],
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Vec<&'f Self> {
        let mut slots: BTreeSet<usize> =
            exprs.into_iter().flat_map(|expr| expr.reads.iter().copied()).collect();
        let mut behind = Vec::new();
        for fact in facts.iter().rev() {
            if slots.contains(&fact.slot) {
                slots.extend(fact.exprs().flat_map(|expr| expr.reads.iter().copied()));
                behind.insert(0, fact);
            }
        }
        behind
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let own: Vec<_> = match &self.source {
            Source::Select(select) => select.sql.params.iter().map(|param| &param.expr).collect(),
            Source::Value(expr) => vec![expr],
            Source::Remote(remote) => remote.request.exprs(),
            Source::Report(_, _, args) => args.iter().map(|(_, expr)| expr).collect(),
        };
        self.repeat.each.iter().chain(&self.repeat.when).chain(own)
    }

    pub fn remotes(&self) -> Vec<&Remote> {
        match &self.source {
            Source::Remote(remote) => vec![remote],
            Source::Report(_, report, _) => report.rules.remotes(),
            _ => Vec::new(),
        }
    }

    pub fn sql(&self) -> Option<&Sql> {
        if let Source::Select(select) = &self.source { Some(&select.sql) } else { None }
    }
}

#[derive(Debug)]
pub struct Select {
    pub sql: Sql,
    /// A list of rows, and not one row or null.
    pub many: bool,
    /// The columns of JSON whose fields are declared.
    pub typed: Vec<(Text, Schema)>,
}

#[derive(Debug)]
pub struct Check {
    pub id: Text,
    pub repeat: Repeat,
    pub require: Expr,
    pub reason: Option<Template>,
    pub rule: Option<String>,
    pub sealed: bool,
}

impl Check {
    /// The expressions that decide it.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.repeat.each.iter().chain(&self.repeat.when).chain([&self.require])
    }
}

#[derive(Debug)]
pub struct Effect {
    pub name: Option<Text>,
    /// Where the returned row goes, if the effect has a `name`.
    pub slot: Option<usize>,
    pub repeat: Repeat,
    pub sql: Sql,
    pub rows: Option<Expr>,
}

impl Effect {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let params = self.sql.params.iter().map(|param| &param.expr);
        self.repeat.each.iter().chain(&self.repeat.when).chain(params).chain(&self.rows)
    }
}

#[derive(Debug)]
pub struct Sql {
    pub statement: Statement,
    pub params: Vec<Param>,
    pub footprint: Footprint,
    /// As it was written, without its layout and comments.
    pub canonical: String,
    /// The same, with a number in place of each `${…}`.
    pub shape: String,
    /// A filter on the caller that every row has to pass, such as `customer_id = caller.id`.
    pub caller_filter: Option<String>,
    /// For a fact, the tables whose rows it locks. None where one writer excludes all others.
    pub locked: Option<BTreeSet<String>>,
    /// The fields of its rows that may be made of the agent's args, and not only chosen by them.
    pub echoed: Vec<Text>,
}

/// One `${…}` of a statement.
#[derive(Debug)]
pub struct Param {
    pub expr: Expr,
    /// The column that it is written to, where the statement makes that plain.
    pub target: Option<Column>,
    /// Whether it reads an earlier effect's row, and so has no value until that effect has run.
    pub late: bool,
}

/// Prose with `${…}` holes.
#[derive(Debug)]
pub struct Template(pub Vec<Part>);

impl Template {
    pub fn holes(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().filter_map(|part| if let Part::Hole(expr) = part { Some(expr) } else { None })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Hole(expr) => write!(f, "${{{}}}", expr.syntax),
        })
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a template has few parts, and is made once")]
pub enum Part {
    Text(String),
    Hole(Expr),
}
