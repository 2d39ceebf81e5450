//! Rewriting a statement so that SQLite is exact with its times and decimals.
//!
//! SQLite has neither. It would compare times as text or as numbers, by how each row holds them,
//! and add decimals as floats. So each value is followed from its column, through views, subqueries
//! and functions, and is *settled* before anything compares, orders or computes with it: brought to
//! the one form in which SQLite's own comparison is right. Arithmetic goes to
//! [our functions](super::functions).

mod calls;
mod expr;
mod kind;
mod query;
mod scope;
mod sources;
mod write;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use proviso_policy::sql::Dialect;
use proviso_policy::value::{Column, Draft, SqlProblem, Stored};
use rusqlite::Connection;
use sqlparser::ast::{Expr, Statement, visit_expressions_mut};

use self::kind::Origin;
use self::scope::{Field, Scope};
use super::describe::Problem;
use super::schema::Forms;

/// Why a statement is not rewritten.
pub(super) enum Stop {
    /// We cannot follow it. That matters only if it has times or decimals.
    Unreadable(String),
    Refused(Problem),
}

type Result<T> = std::result::Result<T, Stop>;

impl<E: Into<Problem>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

fn unreadable<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Stop::Unreadable(format!("`{what}` is not understood")))
}

fn refuse<T>(why: String, help: &str) -> Result<T> {
    Err(SqlProblem::new(why).help(help).into())
}

struct Rewriter<'a> {
    db: &'a Connection,
    forms: &'a mut Forms,
    draft: &'a Draft,
    /// A column of text or integers that the statement uses as a time or a decimal anywhere is
    /// one everywhere in it.
    taken_as: BTreeMap<Origin, Stored>,
    /// The WITH clauses in force, innermost last. One that has yet to be read has no fields.
    named: Vec<(String, Option<Vec<Field>>)>,
    /// How many changes it has made that matter. With none, the statement runs as it was written.
    changes: usize,
    /// For naming subqueries.
    subqueries: usize,
}

/// The text to run, if it is another. `returned` is SQLite's account of the statement's columns, and
/// gets the types that `[database.columns]` gives them.
pub(super) fn rewrite(
    db: &Connection,
    forms: &mut Forms,
    draft: &Draft,
    returned: &mut [Column],
) -> Result<Option<String>> {
    let parsed = parse(db, &draft.text)?;
    let mut rewriter = Rewriter {
        db,
        forms,
        draft,
        taken_as: BTreeMap::new(),
        named: Vec::new(),
        changes: 0,
        subqueries: 0,
    };
    loop {
        let (mut statement, taken) = (parsed.clone(), rewriter.taken_as.len());
        rewriter.changes = 0;
        rewriter.statement(&mut statement, returned)?;
        if rewriter.taken_as.len() == taken {
            return Ok((rewriter.changes > 0).then(|| printed(&statement)));
        }
    }
}

impl Rewriter<'_> {
    fn statement(&mut self, statement: &mut Statement, returned: &mut [Column]) -> Result<()> {
        let Statement::Query(query) = statement else { return self.write(statement, returned) };
        if let Some(write) = write::after_with(&mut query.body) {
            self.with(query.with.as_mut(), &Scope::default())?;
            return self.write(write, returned);
        }
        let fields = self.query(query, &Scope::default())?;
        self.hand_back(query::rows(&mut query.body), &fields, returned)
    }
}

fn parse(db: &Connection, sql: &str) -> Result<Statement> {
    let mut statement =
        masked(sql).and_then(|sql| Dialect::Sqlite.parse(&sql)).map_err(Stop::Unreadable)?;
    let mut plain = Dialect::Sqlite.without_hints(sql).map_err(Stop::Unreadable)?;
    bracket(&mut statement);
    let mut ours = printed(&statement);
    if let Statement::CreateView(view) = &statement {
        let tokens = Dialect::Sqlite.tokens(&plain).map_err(Stop::Unreadable)?;
        let body = tokens
            .iter()
            .find(|(token, _)| proviso_policy::sql::is(token, sqlparser::keywords::Keyword::AS));
        plain = plain.split_off(body.map_or(0, |(_, bytes)| bytes.end));
        ours = printed(&view.query);
    }
    // The parser is not SQLite's. If it has read the text in another way, the programs differ.
    match program(db, &ours) {
        Ok(ours) if ours == program(db, &plain)? => Ok(statement),
        _ => Err(Stop::Unreadable("its grouping is not clear".to_owned())),
    }
}

/// The parser prints a quote wrongly after a backslash or another quote. Until then, a character for
/// private use stands in for it.
const MASKS: [(&str, &str); 2] = [("''", "\u{f8f0}"), ("\"\"", "\u{f8f1}")];

fn masked(sql: &str) -> std::result::Result<String, String> {
    let mut text = sql.to_owned();
    for (_, bytes) in Dialect::Sqlite.tokens(sql)?.into_iter().rev() {
        let token = &sql[bytes.clone()];
        let Some((doubled, mask)) =
            MASKS.into_iter().find(|(doubled, _)| token.starts_with(&doubled[..1]))
        else {
            continue;
        };
        let inside = bytes.start + 1..bytes.end - 1;
        if [format!("\\{doubled}"), doubled.repeat(2)]
            .iter()
            .any(|awkward| sql[inside.clone()].contains(awkward))
        {
            text.replace_range(inside.clone(), &sql[inside].replace(doubled, mask));
        }
    }
    Ok(text)
}

fn printed(tree: &impl ToString) -> String {
    MASKS.into_iter().fold(tree.to_string(), |text, (doubled, mask)| text.replace(mask, doubled))
}

/// Makes the parser's grouping explicit.
fn bracket(statement: &mut Statement) {
    let _ = visit_expressions_mut(statement, |expr| {
        if matches!(
            expr,
            Expr::BinaryOp { .. }
                | Expr::UnaryOp { .. }
                | Expr::Between { .. }
                | Expr::In { .. }
                | Expr::Like { .. }
                | Expr::IsNull(_)
                | Expr::IsNotNull(_)
                | Expr::IsDistinctFrom(..)
                | Expr::IsNotDistinctFrom(..)
        ) {
            *expr = Expr::Nested(Box::new(kind::take(expr)));
        }
        ControlFlow::<()>::Continue(())
    });
}

fn program(db: &Connection, sql: &str) -> rusqlite::Result<Vec<[rusqlite::types::Value; 6]>> {
    let mut explain = db.prepare(&format!("EXPLAIN {sql}"))?;
    let instruction = |row: &rusqlite::Row<'_>| {
        Ok([row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?, row.get(6)?])
    };
    explain.raw_query().mapped(instruction).collect()
}
