//! The expression language: CEL's syntax, with static types, exact decimals and a meter. No I/O.
//!
//! Text becomes a [`Syntax`] tree, which is checked against a [`Scope`] to give an [`Expr`],
//! which an [`Evaluator`] runs.

mod arithmetic;
mod calls;
mod check;
mod eval;
mod functions;
mod history;
mod markdown;
mod node;
mod strings;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod times;

use std::collections::BTreeSet;
use std::ops::Range;

pub use eval::{EvalError, Evaluator, Figures, Meter, Slot};
pub(crate) use history::lists_named;
pub use syntax::{Form, Syntax};
pub use template::{Piece, split_template};

use crate::history::{List, Uses};
use crate::value::{Text, Type, Value};

/// Something wrong with an expression, found at load.
#[derive(Debug)]
pub struct Problem {
    /// The bytes of the source to point at.
    pub span: Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(span: &Range<usize>, message: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The same problem, in a text where the expression starts at `offset`.
    pub fn shifted(self, offset: usize) -> Self {
        Self { span: self.span.start + offset..self.span.end + offset, ..self }
    }
}

/// The names that an expression may use.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// A name's position here is the position of its [`Slot`] at evaluation.
    pub slots: &'a [(Text, Type)],
    /// The value of `consts`, which is known at load.
    pub consts: &'a Value,
    /// The type of `item` under `each`, which also binds `index`.
    pub item: Option<&'a Type>,
    /// The type of each list of `history` that the expression names.
    pub lists: &'a [(List, Type)],
}

/// An expression that has been type-checked.
#[derive(Debug)]
pub struct Expr {
    root: node::Node,
    pub ty: Type,
    pub syntax: Syntax,
    /// The slots that it reads.
    pub reads: BTreeSet<usize>,
    /// What it asks of the history.
    pub recalls: Uses,
}

impl Expr {
    pub fn check(syntax: Syntax, scope: Scope<'_>) -> Result<Self, Problem> {
        let mut checker = check::Checker::new(scope);
        let check::Typed { node, ty } = checker.value(&syntax)?;
        Ok(Self { root: node, ty, reads: checker.reads, recalls: checker.recalls, syntax })
    }

    /// The names that its [`Figures`] can have.
    pub fn figure_names(&self) -> BTreeSet<&str> {
        let (mut names, mut nodes) = (BTreeSet::new(), vec![&self.root]);
        while let Some(node) = nodes.pop() {
            names.extend(node.figure.then_some(&*node.text));
            nodes.extend(node.parts());
        }
        names
    }
}
