//! Evaluation: left to right, metered, and stopping at the first error.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Expr;
use super::functions::{count, order};
use super::node::{Loop, LoopKind, Node, Op};
use crate::history::{Asking, Ground, Question};
use crate::value::{DecimalError, Record, Text, Type, Value};

/// Why an expression has no value. No message quotes a value, since the agent may be shown it.
#[derive(Clone, Debug, PartialEq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EvalError {
    /// Null was used for something other than a comparison.
    #[error("{0}")]
    Null(Text),
    #[error("{0}")]
    Fault(Text),
    #[error("the expressions took more steps than `limits.steps` allows")]
    Exhausted,
    /// The checker rules this out. It is an error, and not a panic, so that a bug fails closed.
    #[error("internal error: a value does not have its checked type")]
    Mistyped,
}

impl From<DecimalError> for EvalError {
    fn from(error: DecimalError) -> Self {
        fault(error.to_string())
    }
}

pub(super) type Result<T> = std::result::Result<T, EvalError>;

pub(super) fn fault(message: impl Into<Text>) -> EvalError {
    EvalError::Fault(message.into())
}

/// The value of a name, or why it has none. Reading the latter is an error.
pub type Slot = Result<Value>;

/// The values that a check read, by their source text.
pub type Figures = Vec<(Text, Value)>;

/// The steps that are left. Work and allocation are both paid for before they happen.
#[derive(Debug)]
pub struct Meter(u64);

impl Meter {
    pub(super) const BYTES_PER_STEP: usize = 32;

    pub fn new(steps: u64) -> Self {
        Self(steps)
    }

    pub fn charge(&mut self, steps: usize) -> Result<()> {
        let left = self.0.checked_sub(steps as u64);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(EvalError::Exhausted)
    }

    /// Pays for one pass over all of `value`.
    pub fn weigh(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::String(text) => self.charge(1 + text.len() / Self::BYTES_PER_STEP),
            Value::Json(json) => self.charge(1 + json.get().len() / Self::BYTES_PER_STEP),
            Value::List(items) => {
                self.charge(1).and_then(|()| items.iter().try_for_each(|item| self.weigh(item)))
            }
            Value::Record(record) => self
                .charge(1)
                .and_then(|()| record.iter().try_for_each(|(_, value)| self.weigh(value))),
            _ => self.charge(1),
        }
    }
}

pub struct Evaluator<'a> {
    slots: &'a [Slot],
    meter: &'a mut Meter,
    locals: Vec<Value>,
    figures: Option<Figures>,
    pub(crate) history: Option<&'a Asking>,
}

impl<'a> Evaluator<'a> {
    pub fn new(slots: &'a [Slot], meter: &'a mut Meter) -> Self {
        Self { slots, meter, locals: Vec::new(), figures: None, history: None }
    }

    /// Binds `item` and `index`, for expressions that were checked under `each`.
    pub fn bind(&mut self, item: Option<(usize, &Value)>) {
        self.locals.clear();
        if let Some((index, item)) = item {
            self.locals.extend([item.clone(), count(index)]);
        }
    }

    /// Starts to record figures, and forgets any earlier ones.
    pub fn record_figures(&mut self) {
        self.figures = Some(Vec::new());
    }

    /// Stops recording.
    pub fn take_figures(&mut self) -> Figures {
        self.figures.take().unwrap_or_default()
    }

    /// The value of `expr`, which may be null. Its size is paid for, as the caller will keep it.
    pub fn value(&mut self, expr: &Expr) -> Result<Value> {
        let value = self.eval(&expr.root)?.into_owned();
        self.meter.weigh(&value)?;
        Ok(value)
    }

    /// As [`Self::value`], where null is of no use.
    pub fn required(&mut self, expr: &Expr) -> Result<Value> {
        match self.value(expr)? {
            Value::Null => Err(null(&expr.root)),
            value => Ok(value),
        }
    }

    pub fn test(&mut self, expr: &Expr) -> Result<bool> {
        self.truth(&expr.root)
    }

    /// Conditions are most of a policy, so they are worked out without making values of them.
    fn truth(&mut self, node: &Node) -> Result<bool> {
        if !node.figure
            && let Some(truth) = self.condition(&node.op)?
        {
            return self.meter.charge(1).map(|()| truth);
        }
        match *self.present(node)? {
            Value::Bool(truth) => Ok(truth),
            _ => Err(EvalError::Mistyped),
        }
    }

    /// None, with nothing done, if `op` is no logical operator or comparison.
    fn condition(&mut self, op: &Op) -> Result<Option<bool>> {
        Ok(Some(match op {
            Op::Not(of) => !self.truth(of)?,
            Op::And(pair) => self.truth(&pair[0])? && self.truth(&pair[1])?,
            Op::Or(pair) => self.truth(&pair[0])? || self.truth(&pair[1])?,
            Op::IsNull(of) => self.is_null(of)?,
            Op::Equal(pair) => {
                let (a, b) = (self.eval(&pair[0])?, self.eval(&pair[1])?);
                self.meter.weigh(&a)?;
                a == b
            }
            Op::Order(accepts, pair) => match (self.peek(&pair[0]), self.peek(&pair[1])) {
                (Some(a), Some(b)) => {
                    self.seen(&pair[0], a)?;
                    self.seen(&pair[1], b)?;
                    accepts(self.order(a, b)?)
                }
                _ => {
                    let (a, b) = (self.present(&pair[0])?, self.present(&pair[1])?);
                    accepts(self.order(&a, &b)?)
                }
            },
            _ => return Ok(None),
        }))
    }

    fn order(&mut self, a: &Value, b: &Value) -> Result<Ordering> {
        self.meter.weigh(a)?;
        a.compare(b).ok_or(EvalError::Mistyped)
    }

    /// The value of a plain path such as `order.total`, if nothing on the way is null or missing.
    fn peek(&self, node: &Node) -> Option<&'a Value> {
        let value = match &node.op {
            Op::Slot(slot) => self.slots.get(*slot)?.as_ref().ok(),
            Op::Field(of, name) if !of.figure => field(self.peek(of)?, name),
            _ => None,
        };
        value.filter(|value| !value.is_null())
    }

    /// Accounts for a value that was peeked at.
    fn seen(&mut self, node: &Node, value: &Value) -> Result<()> {
        if node.figure {
            self.note(&node.text, value);
        }
        self.meter.charge(1)
    }

    #[inline(always)]
    fn present(&mut self, node: &Node) -> Result<Cow<'a, Value>> {
        if let Some(value) = self.peek(node) {
            return self.seen(node, value).map(|()| Cow::Borrowed(value));
        }
        let value = self.eval(node)?;
        if value.is_null() { Err(null(node)) } else { Ok(value) }
    }

    /// Borrows from the slots where it can, so that reading `order.total` copies no row.
    fn eval(&mut self, node: &Node) -> Result<Cow<'a, Value>> {
        self.meter.charge(1)?;
        let value = match &node.op {
            Op::Slot(slot) => Cow::Borrowed(
                self.slots.get(*slot).ok_or(EvalError::Mistyped)?.as_ref().map_err(Clone::clone)?,
            ),
            Op::Field(of, name) => {
                part(self.present(of)?, |whole| field(whole, name)).ok_or(EvalError::Mistyped)?
            }
            Op::Index(operands) => self.index(operands)?,
            Op::If(parts) => {
                let [condition, then, otherwise] = &**parts;
                let arm = if self.truth(condition)? { then } else { otherwise };
                self.eval(arm)?
            }
            op => Cow::Owned(self.compute(op)?),
        };
        if node.figure {
            self.note(&node.text, &value);
        }
        Ok(value)
    }

    fn compute(&mut self, op: &Op) -> Result<Value> {
        Ok(match op {
            Op::Const(value) => value.clone(),
            Op::Local(depth) => self.locals.get(*depth).ok_or(EvalError::Mistyped)?.clone(),
            Op::List(items) => Value::List(self.eval_all(items)?.into()),
            Op::Record(names, values) => {
                Value::Record(Record::new(names.clone(), self.eval_all(values)?))
            }
            Op::Widen(of, ty) => {
                let value = self.eval(of)?;
                self.meter.weigh(&value)?;
                ty.widen(&value)
            }
            Op::Not(_) | Op::And(_) | Op::Or(_) | Op::IsNull(_) | Op::Equal(_) | Op::Order(..) => {
                Value::Bool(self.condition(op)?.ok_or(EvalError::Mistyped)?)
            }
            Op::In(pair) => {
                let (needle, haystack) = (self.present(&pair[0])?, self.present(&pair[1])?);
                self.meter.weigh(&haystack)?;
                Value::Bool(match (&*needle, &*haystack) {
                    (_, Value::List(items)) => items.contains(&needle),
                    (Value::String(key), Value::Record(record)) => record.get(key).is_some(),
                    _ => return Err(EvalError::Mistyped),
                })
            }
            Op::Arithmetic(operation, pair) => {
                let (a, b) = (self.present(&pair[0])?, self.present(&pair[1])?);
                operation.apply(&a, &b, self.meter)?
            }
            Op::Round(operands, mode) => {
                let mut number = |node| self.present(node)?.as_decimal().ok_or(EvalError::Mistyped);
                let (dividend, divisor, scale) =
                    (number(&operands[0])?, number(&operands[1])?, number(&operands[2])?);
                let scale = u8::try_from(scale.to_int()?)
                    .map_err(|_| fault("the scale is out of range"))?;
                Value::Decimal(dividend.divided_rounding(divisor, scale.into(), *mode)?)
            }
            Op::Matches(of, regex) => {
                let Value::String(text) = &*self.present(of)? else {
                    return Err(EvalError::Mistyped);
                };
                self.meter.charge(text.len())?;
                Value::Bool(regex.is_match(text))
            }
            Op::Call(function, args) => {
                let args = args.iter().map(|arg| self.present(arg).map(Cow::into_owned));
                function.apply(&args.collect::<Result<Vec<_>>>()?, self.meter)?
            }
            Op::Loop(each) => self.repeat(each)?,
            Op::Recall(question, ty) => self.ask(question, ty)?,
            Op::Grounded(of) => Value::Bool(self.grounded(of)?),
            Op::Slot(_) | Op::Field(..) | Op::Index(_) | Op::If(_) => {
                return Err(EvalError::Mistyped);
            }
        })
    }

    fn ask(&self, question: &Question, ty: &Type) -> Result<Value> {
        self.history.ok_or(EvalError::Mistyped)?.ask(question, ty)
    }

    fn grounded(&mut self, of: &Node) -> Result<bool> {
        /// Each value is a look-up in the database.
        const STEPS: usize = 1_000;
        let value = self.present(of)?;
        self.meter.weigh(&value)?;
        let items =
            if let Value::List(items) = &*value { items } else { std::slice::from_ref(&*value) };
        for item in items {
            self.meter.charge(STEPS)?;
            let ground = Ground::of(item)
                .ok_or_else(|| EvalError::Null("an item of the list is null".into()))?;
            if self.ask(&Question::Grounded(ground), &Type::Bool)? != Value::Bool(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn eval_all(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.eval(node).map(Cow::into_owned)).collect()
    }

    /// That a row exists is no reason to copy all of it into the figures.
    fn is_null(&mut self, of: &Node) -> Result<bool> {
        if let Some(Value::Record(_)) = self.peek(of) {
            return self.meter.charge(1).map(|()| false);
        }
        let before = self.figures.as_ref().map_or(0, Vec::len);
        let value = self.eval(of)?;
        if let (Value::Record(_), Some(figures)) = (&*value, &mut self.figures) {
            figures.truncate(before);
        }
        Ok(value.is_null())
    }

    fn index(&mut self, [of, key]: &[Node; 2]) -> Result<Cow<'a, Value>> {
        let (whole, position) = (self.present(of)?, self.present(key)?);
        let found = part(whole, |whole| match (whole, &*position) {
            (Value::List(items), Value::Int(index)) => items.get(usize::try_from(*index).ok()?),
            (_, Value::String(name)) => field(whole, name),
            _ => None,
        });
        found.ok_or_else(|| fault(format!("`{}` has nothing at `{}`", of.text, key.text)))
    }

    fn repeat(&mut self, each: &Loop) -> Result<Value> {
        let list = self.present(&each.list)?;
        let Value::List(items) = &*list else { return Err(EvalError::Mistyped) };
        let mut kept = Vec::new();
        for item in items.iter() {
            self.locals.push(item.clone());
            let found = self.visit(each, item);
            self.locals.pop();
            match (found?, each.kind) {
                (None, LoopKind::All) => return Ok(Value::Bool(false)),
                (Some(_), LoopKind::Exists) => return Ok(Value::Bool(true)),
                (Some(item), LoopKind::Find) => return Ok(item),
                (None, _) | (_, LoopKind::All) => {}
                (Some(value), _) => kept.push(value),
            }
        }
        Ok(match each.kind {
            LoopKind::All => Value::Bool(true),
            LoopKind::Exists => Value::Bool(false),
            LoopKind::Find => Value::Null,
            LoopKind::ExistsOne => Value::Bool(kept.len() == 1),
            LoopKind::Filter | LoopKind::Map => Value::List(kept.into()),
            LoopKind::SortBy => {
                let mut keyed: Vec<_> = kept.iter().zip(items.iter()).collect();
                keyed.sort_by(|a, b| order(a.0, b.0));
                keyed.into_iter().map(|(_, item)| item.clone()).collect()
            }
        })
    }

    /// What one item contributes to a macro: itself if it passes a test, or what it maps to.
    fn visit(&mut self, each: &Loop, item: &Value) -> Result<Option<Value>> {
        if let Some(keep) = &each.keep
            && !self.truth(keep)?
        {
            return Ok(None);
        }
        Ok(match each.kind {
            LoopKind::Map => Some(self.eval(&each.body)?.into_owned()),
            LoopKind::SortBy => Some(self.present(&each.body)?.into_owned()),
            _ => self.truth(&each.body)?.then(|| item.clone()),
        })
    }

    fn note(&mut self, name: &Text, value: &Value) {
        /// A figure is for a person to read. The ledger has the facts in full.
        const MAX_WEIGHT: u64 = 128;
        let Some(figures) = &mut self.figures else { return };
        if figures.iter().any(|(known, _)| known == name) {
            return;
        }
        if Meter::new(MAX_WEIGHT).weigh(value).is_ok() {
            return figures.push((name.clone(), value.clone()));
        }
        let summary = match value {
            Value::List(items) => format!("({} items)", items.len()),
            _ => "(too large to show)".to_owned(),
        };
        figures.push((name.clone(), summary.into()));
    }
}

fn null(node: &Node) -> EvalError {
    EvalError::Null(format!("`{}` is null", node.text).into())
}

fn field<'v>(whole: &'v Value, name: &str) -> Option<&'v Value> {
    if let Value::Record(record) = whole { record.get(name) } else { None }
}

fn part<'a>(
    whole: Cow<'a, Value>,
    pick: impl Fn(&Value) -> Option<&Value>,
) -> Option<Cow<'a, Value>> {
    match whole {
        Cow::Borrowed(whole) => pick(whole).map(Cow::Borrowed),
        Cow::Owned(whole) => pick(&whole).cloned().map(Cow::Owned),
    }
}
