//! The manifest, checked and ready to decide with. No I/O: files and the database's schema come
//! in through closures, and so do facts.

mod catalog;
mod decide;
mod env;
mod load;
mod plan;
mod schema;
mod settings;
mod verdict;

use indexmap::IndexMap;

pub(crate) use decide::{Decision, Passed};
pub(crate) use env::{Context, Env};
pub(crate) use load::{Diagnostic, Manifest};
pub(crate) use plan::Step;
pub(crate) use schema::Schema;
pub(crate) use settings::{Settings, Url};
pub use verdict::{CheckStatus, Verdict};

use crate::expr::Expr;
use crate::value::{Column, Footprint, Statement, Text, Value};

#[derive(Debug)]
pub(crate) struct Policy {
    /// The manifest's files as one JSON object, by name. The ledger keeps it.
    pub text: String,
    pub hash: String,
    pub settings: Settings,
    pub caller: Schema,
    pub consts: Value,
    pub queries: IndexMap<Text, Query>,
    pub actions: IndexMap<Text, Action>,
    pub warnings: Vec<Diagnostic>,
}

impl Policy {
    /// The actions that the agent may propose.
    pub fn menu(&self) -> impl Iterator<Item = (&Text, &Action)> {
        let only = self.settings.agent.actions.as_ref();
        self.actions.iter().filter(move |(name, _)| only.is_none_or(|only| only.contains(name)))
    }
}

#[derive(Debug)]
pub(crate) struct Query {
    pub about: Option<String>,
    pub args: Schema,
    pub select: Select,
}

#[derive(Debug)]
pub(crate) struct Action {
    pub about: Option<String>,
    pub args: Schema,
    pub rules: Rules,
    pub effects: Vec<Effect>,
    pub result: Option<Expr>,
}

/// Facts, each after those that it reads, and the checks on them.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub facts: Vec<Fact>,
    pub checks: Vec<Check>,
    /// How many names the expressions have between them.
    pub slots: usize,
}

/// The `each` and `when` of a fact, a check or an effect.
#[derive(Debug)]
pub(crate) struct Repeat {
    pub each: Option<Expr>,
    pub when: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Fact {
    pub name: Text,
    pub slot: usize,
    pub repeat: Repeat,
    pub source: Source,
}

#[derive(Debug)]
pub(crate) enum Source {
    Select(Select),
    Value(Expr),
}

#[derive(Debug)]
pub(crate) struct Select {
    pub sql: Sql,
    /// A list of rows, and not one row or null.
    pub many: bool,
}

#[derive(Debug)]
pub(crate) struct Check {
    pub id: Text,
    pub repeat: Repeat,
    pub require: Expr,
    pub reason: Option<Template>,
    pub rule: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Effect {
    /// Where the returned row goes, if the effect has a `name`.
    pub slot: Option<usize>,
    pub repeat: Repeat,
    pub sql: Sql,
    pub rows: Option<Expr>,
}

#[derive(Debug)]
pub(crate) struct Sql {
    pub statement: Statement,
    pub params: Vec<Param>,
    #[expect(dead_code)]
    pub footprint: Footprint,
}

/// One `${…}` of a statement.
#[derive(Debug)]
pub(crate) struct Param {
    pub expr: Expr,
    /// The column that it is written to, where the statement makes that plain.
    pub target: Option<Column>,
    /// Whether it reads an earlier effect's row, and so has no value until that effect has run.
    pub late: bool,
}

/// Prose with `${…}` holes.
#[derive(Debug)]
pub(crate) struct Template(pub Vec<Part>);

#[derive(Debug)]
pub(crate) enum Part {
    Text(String),
    Hole(Expr),
}
