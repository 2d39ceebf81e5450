//! Type checking of `history` and `grounded`.

use std::ops::Range;

use super::Problem;
use super::check::{Checker, Result};
use super::node::Op;
use super::syntax::{Form, Syntax};
use crate::history::{List, Question};
use crate::value::{Text, Type};

const PARTS: &str =
    "write `history.inputs`, `history.exposed`, `history.reads.NAME` or `history.proposals.NAME`";

/// The fields after `history`, if `syntax` is that name with nothing but fields after it.
fn path(syntax: &Syntax) -> Option<Vec<&Text>> {
    match &syntax.form {
        Form::Name(name) => (&**name == "history").then(Vec::new),
        Form::Field(of, name) => Some([path(of)?, vec![name]].concat()),
        _ => None,
    }
}

fn question(path: &[&Text]) -> Option<Question> {
    match (path.first().map(|part| &***part)?, &path[1..]) {
        ("exposed", []) => Some(Question::Exposed),
        ("inputs", []) => Some(Question::List(List::Inputs)),
        ("reads", [name]) => Some(Question::List(List::Reads((*name).clone()))),
        ("proposals", [name]) => Some(Question::List(List::Proposals((*name).clone()))),
        _ => None,
    }
}

/// Each list that it names, and where.
pub(crate) fn lists_named(syntax: &Syntax) -> Vec<(List, &Range<usize>)> {
    match path(syntax).and_then(|path| question(&path)) {
        Some(Question::List(list)) => vec![(list, &syntax.span)],
        _ => syntax.children().into_iter().flat_map(lists_named).collect(),
    }
}

impl Checker<'_> {
    /// None unless `syntax` is a part of the history. A fact or a variable of that name hides it.
    pub(super) fn recall(&mut self, syntax: &Syntax) -> Option<Result<(Op, Type)>> {
        let path = path(syntax).filter(|_| !self.knows("history"))?;
        let asked = match question(&path) {
            Some(asked) => asked,
            // It is a field of a part, and the part is checked in its turn.
            None if (1..path.len()).any(|length| question(&path[..length]).is_some()) => {
                return None;
            }
            None => {
                return Some(Err(Problem::new(
                    &syntax.span,
                    format!("`{syntax}` is no part of the history"),
                )
                .help(PARTS)));
            }
        };
        let ty = match &asked {
            Question::List(list) => {
                self.recalls.lists.insert(list.clone());
                self.lists.iter().find(|(known, _)| known == list)?.1.clone()
            }
            _ => {
                self.recalls.exposed = true;
                Type::Bool
            }
        };
        Some(Ok((Op::Recall(asked, ty.clone()), ty)))
    }

    pub(super) fn grounded(&mut self, syntax: &Syntax, args: &[Syntax]) -> Result<(Op, Type)> {
        let takes = "it takes one string, number or date, or a list of them";
        let [arg] = args else {
            return Err(Problem::new(&syntax.span, "wrong arguments").help(takes));
        };
        let value = self.value(arg)?;
        let each = if let Type::List(item) = &value.ty { item } else { &value.ty };
        if !(each.is_string() || each.is_number() || matches!(each, Type::Date | Type::Timestamp)) {
            return Err(Problem::new(&arg.span, format!("`grounded` does not take {}", value.ty))
                .help(takes));
        }
        self.recalls.grounded = true;
        Ok((Op::Grounded(Box::new(value.node)), Type::Bool))
    }
}
