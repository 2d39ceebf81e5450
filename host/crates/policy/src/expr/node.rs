//! The tree that the checker builds and the evaluator walks.

use std::sync::Arc;

use super::arithmetic::Arithmetic;
use super::functions::Function;
use crate::history::Question;
use crate::value::{Pattern, Rounding, Text, Type, Value};

#[derive(Debug)]
pub(super) struct Node {
    pub op: Op,
    /// Its source, which names it in an error and as a figure.
    pub text: Text,
    /// Whether a check records its value.
    pub figure: bool,
}

#[derive(Debug)]
pub(super) enum Op {
    Const(Value),
    Slot(usize),
    /// A variable of `each` or of a macro, counted from the outermost.
    Local(usize),
    Field(Box<Node>, Text),
    Index(Box<[Node; 2]>),
    List(Vec<Node>),
    Record(Arc<Vec<Text>>, Vec<Node>),
    /// See [`Type::widen`].
    Widen(Box<Node>, Type),
    Not(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    If(Box<[Node; 3]>),
    IsNull(Box<Node>),
    Equal(Box<[Node; 2]>),
    /// True when the operands order in a way that the function accepts.
    Order(fn(std::cmp::Ordering) -> bool, Box<[Node; 2]>),
    In(Box<[Node; 2]>),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    /// A dividend, a divisor and a scale.
    Round(Box<[Node; 3]>, Rounding),
    Matches(Box<Node>, Pattern),
    Call(Function, Vec<Node>),
    Loop(Box<Loop>),
    Recall(Question, Type),
    Grounded(Box<Node>),
}

#[derive(Debug)]
pub(super) struct Loop {
    pub kind: LoopKind,
    pub list: Node,
    /// The middle argument of `list.map(x, keep, value)`.
    pub keep: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    Find,
    Map,
    SortBy,
}

impl Node {
    /// The nodes directly below it.
    pub fn parts(&self) -> Vec<&Self> {
        match &self.op {
            Op::Const(_) | Op::Slot(_) | Op::Local(_) | Op::Recall(..) => Vec::new(),
            Op::Field(of, _)
            | Op::Widen(of, _)
            | Op::Not(of)
            | Op::IsNull(of)
            | Op::Matches(of, _)
            | Op::Grounded(of) => vec![of],
            Op::Index(pair)
            | Op::And(pair)
            | Op::Or(pair)
            | Op::Equal(pair)
            | Op::Order(_, pair)
            | Op::In(pair)
            | Op::Arithmetic(_, pair) => pair.iter().collect(),
            Op::If(three) | Op::Round(three, _) => three.iter().collect(),
            Op::List(all) | Op::Record(_, all) | Op::Call(_, all) => all.iter().collect(),
            Op::Loop(each) => [&each.list, &each.body].into_iter().chain(&each.keep).collect(),
        }
    }
}
