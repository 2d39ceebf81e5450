//! Type checking of names, literals and operators. Calls are in `calls`.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::arithmetic::Arithmetic;
use super::functions::Function;
use super::node::{Node, Op};
use super::syntax::{Form, Syntax};
use super::{Problem, Scope};
use crate::history::{List, Uses};
use crate::value::{Text, Type, Value, suggest};

pub(super) type Result<T> = std::result::Result<T, Problem>;

pub(super) struct Typed {
    pub node: Node,
    pub ty: Type,
}

impl Typed {
    pub fn new(syntax: &Syntax, op: Op, ty: Type) -> Self {
        Self { node: Node { op, text: syntax.to_string().into(), figure: false }, ty }
    }

    /// This as a node of type `ty`, which must be a unification of its own.
    pub fn widened(self, ty: &Type) -> Node {
        if self.ty == *ty || ty.is_string() || self.ty == Type::Null {
            return self.node;
        }
        let text = self.node.text.clone();
        Node { op: Op::Widen(Box::new(self.node), ty.clone()), text, figure: false }
    }
}

pub(super) struct Checker<'a> {
    slots: &'a [(Text, Type)],
    pub consts: &'a Value,
    pub locals: Vec<(Text, Type)>,
    /// How many of `locals` come from `each`. The rest are variables of macros.
    bound_by_each: usize,
    pub reads: BTreeSet<usize>,
    pub lists: &'a [(List, Type)],
    pub recalls: Uses,
}

impl<'a> Checker<'a> {
    pub fn new(scope: Scope<'a>) -> Self {
        let locals = match scope.item {
            Some(item) => vec![("item".into(), item.clone()), ("index".into(), Type::Int)],
            None => Vec::new(),
        };
        Self {
            slots: scope.slots,
            consts: scope.consts,
            bound_by_each: locals.len(),
            locals,
            reads: BTreeSet::new(),
            lists: scope.lists,
            recalls: Uses::default(),
        }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.locals.iter().chain(self.slots).any(|(known, _)| **known == *name)
    }

    /// Checks an operand, and marks it as a figure if a reader of the verdict would want its value.
    pub fn value(&mut self, syntax: &Syntax) -> Result<Typed> {
        let mut typed = self.container(syntax)?;
        let looping = &self.locals[self.bound_by_each..];
        let names = syntax.free_names();
        let worth_recording = match &typed.node.op {
            Op::Slot(_) | Op::Local(_) | Op::Field(..) | Op::Index(_) => true,
            Op::Recall(..) | Op::Grounded(_) => true,
            Op::Call(function, _) => function.is_aggregate(),
            // A constant that was converted at load, such as `duration(consts.window)`.
            Op::Const(_) => true,
            Op::Widen(inner, _) => matches!(inner.op, Op::Call(Function::Sum, _)),
            _ => false,
        };
        typed.node.figure = worth_recording
            && !names.is_empty()
            && !names.iter().any(|(name, _)| looping.iter().any(|(local, _)| local == *name));
        Ok(typed)
    }

    /// Checks something that is only looked into, such as `order` in `order.total`.
    pub fn container(&mut self, syntax: &Syntax) -> Result<Typed> {
        let (op, ty) = match &syntax.form {
            _ if let Some(recalled) = self.recall(syntax) => recalled?,
            Form::Literal(value) => (Op::Const(value.clone()), Type::of_scalar(value)),
            Form::Name(name) => self.name(syntax, name)?,
            Form::Field(of, name) => field(self.container(of)?, name, syntax)?,
            Form::List(items) => {
                let (nodes, ty) = self.alike(items)?;
                (Op::List(nodes), Type::list(ty))
            }
            Form::Object(fields) => self.object(fields)?,
            Form::Operator(symbol, operands) => self.operator(syntax, symbol, operands)?,
            Form::Call { name, args, .. } => self.call(syntax, name, args)?,
        };
        Ok(Typed::new(syntax, op, ty))
    }

    pub fn expect(&mut self, syntax: &Syntax, wanted: &Type) -> Result<Node> {
        let typed = self.value(syntax)?;
        if typed.ty == Type::Null || typed.ty.unify(wanted).as_ref() != Some(wanted) {
            let message = format!("expected {wanted}, but `{syntax}` is {}", typed.ty);
            return Err(Problem::new(&syntax.span, message));
        }
        Ok(typed.widened(wanted))
    }

    /// Checks values that must share a type: the items of a list, or the arms of a conditional.
    pub fn alike(&mut self, items: &[Syntax]) -> Result<(Vec<Node>, Type)> {
        let mut common = Type::Null;
        let mut all = Vec::new();
        for item in items {
            let typed = self.value(item)?;
            common = common.unify(&typed.ty).ok_or_else(|| {
                Problem::new(
                    &item.span,
                    format!("expected {common} as before, but `{item}` is {}", typed.ty),
                )
            })?;
            all.push(typed);
        }
        Ok((all.into_iter().map(|typed| typed.widened(&common)).collect(), common))
    }

    fn name(&mut self, syntax: &Syntax, name: &Text) -> Result<(Op, Type)> {
        if let Some(depth) = self.locals.iter().rposition(|(local, _)| local == name) {
            return Ok((Op::Local(depth), self.locals[depth].1.clone()));
        }
        if let Some(slot) = self.slots.iter().position(|(known, _)| known == name) {
            self.reads.insert(slot);
            return Ok((Op::Slot(slot), self.slots[slot].1.clone()));
        }
        let known = || self.locals.iter().chain(self.slots);
        let help = match known().find(|(_, ty)| ty.field(name).is_some()) {
            _ if matches!(&**name, "item" | "index") => {
                format!("`{name}` exists only under `each`")
            }
            Some((owner, _)) => format!("did you mean `{owner}.{name}`?"),
            None => suggest(name, known().map(|(name, _)| name)),
        };
        Err(Problem::new(&syntax.span, format!("unknown name `{name}`")).help(help))
    }

    fn object(&mut self, fields: &[(Text, Syntax)]) -> Result<(Op, Type)> {
        let (mut nodes, mut types) = (Vec::new(), Vec::<(Text, Type)>::new());
        for (key, value) in fields {
            if types.iter().any(|(earlier, _)| earlier == key) {
                return Err(Problem::new(&value.span, format!("repeated key `{key}`")));
            }
            let typed = self.value(value)?;
            nodes.push(typed.node);
            types.push((key.clone(), typed.ty));
        }
        let names = fields.iter().map(|(key, _)| key.clone()).collect();
        Ok((Op::Record(Arc::new(names), nodes), Type::record(types)))
    }

    fn operator(
        &mut self,
        syntax: &Syntax,
        symbol: &str,
        operands: &[Syntax],
    ) -> Result<(Op, Type)> {
        let mut test = |operand| self.expect(operand, &Type::Bool);
        Ok(match (symbol, operands) {
            ("!", [a]) => (Op::Not(Box::new(test(a)?)), Type::Bool),
            ("&&", [a, b]) => (Op::And(Box::new([test(a)?, test(b)?])), Type::Bool),
            ("||", [a, b]) => (Op::Or(Box::new([test(a)?, test(b)?])), Type::Bool),
            ("?", [condition, arms @ ..]) => {
                let condition = test(condition)?;
                let (mut nodes, ty) = self.alike(arms)?;
                nodes.insert(0, condition);
                let nodes = nodes
                    .try_into()
                    .map_err(|_| Problem::new(&syntax.span, "expected two arms"))?;
                (Op::If(nodes), ty)
            }
            ("-", [a]) => self.function(syntax, "-", Function::Negate, std::slice::from_ref(a))?,
            ("[", [of, index]) => self.index(of, index)?,
            ("in", [needle, haystack]) => (self.membership(syntax, needle, haystack)?, Type::Bool),
            ("==", [a, b]) => (self.equality(syntax, a, b)?, Type::Bool),
            ("!=", [a, b]) => {
                let equal = Typed::new(syntax, self.equality(syntax, a, b)?, Type::Bool);
                (Op::Not(Box::new(equal.node)), Type::Bool)
            }
            (_, [a, b]) => binary(syntax, symbol, self.value(a)?, self.value(b)?)?,
            _ => return Err(Problem::new(&syntax.span, "this operator is not supported")),
        })
    }

    fn equality(&mut self, syntax: &Syntax, a: &Syntax, b: &Syntax) -> Result<Op> {
        let (left, right) = (self.value(a)?, self.value(b)?);
        if left.ty.unify(&right.ty).is_none() {
            return Err(mismatch(syntax, "compare", &left.ty, &right.ty));
        }
        member_of_enum(&left.ty, b)?;
        member_of_enum(&right.ty, a)?;
        Ok(match (&left.node.op, &right.node.op) {
            (_, Op::Const(Value::Null)) => Op::IsNull(Box::new(left.node)),
            (Op::Const(Value::Null), _) => Op::IsNull(Box::new(right.node)),
            _ => Op::Equal(Box::new([left.node, right.node])),
        })
    }

    fn membership(&mut self, syntax: &Syntax, needle: &Syntax, haystack: &Syntax) -> Result<Op> {
        let (left, right) = (self.value(needle)?, self.value(haystack)?);
        match &right.ty {
            Type::List(item) if item.unify(&left.ty).is_some() => member_of_enum(item, needle)?,
            Type::Record(_) if left.ty.is_string() => {}
            _ => {
                return Err(Problem::new(
                    &syntax.span,
                    format!("cannot look for {} in {}", left.ty, right.ty),
                ));
            }
        }
        if let Form::List(items) = &haystack.form {
            items.iter().try_for_each(|item| member_of_enum(&left.ty, item))?;
        }
        Ok(Op::In(Box::new([left.node, right.node])))
    }

    fn index(&mut self, of: &Syntax, index: &Syntax) -> Result<(Op, Type)> {
        let container = self.container(of)?;
        match (container.ty.clone(), &index.form) {
            (Type::List(item), _) => {
                let position = self.expect(index, &Type::Int)?;
                Ok((Op::Index(Box::new([container.node, position])), (*item).clone()))
            }
            (Type::Record(_), Form::Literal(Value::String(key))) => field(container, key, index),
            (Type::Record(fields), _) => {
                let common = fields.iter().try_fold(Type::Null, |common, (_, ty)| common.unify(ty));
                let common = common.ok_or_else(|| {
                    Problem::new(
                        &of.span,
                        format!(
                            "the fields of `{of}` differ in type, so the key must be a literal"
                        ),
                    )
                })?;
                let table =
                    Type::record(fields.iter().map(|(name, _)| (name.clone(), common.clone())));
                let key = self.expect(index, &Type::String)?;
                Ok((Op::Index(Box::new([container.widened(&table), key])), common))
            }
            (other, _) => {
                Err(Problem::new(&of.span, format!("`{of}` is {other}, which cannot be indexed")))
            }
        }
    }
}

fn field(of: Typed, name: &Text, at: &Syntax) -> Result<(Op, Type)> {
    if let Some(ty) = of.ty.field(name).cloned() {
        return Ok((Op::Field(Box::new(of.node), name.clone()), ty));
    }
    let text = &of.node.text;
    let help = match &of.ty {
        Type::Record(fields) => suggest(name, fields.iter().map(|(name, _)| name)),
        Type::List(_) => {
            format!("it is a list: try `{text}.map(x, x.{name})` or `{text}[0].{name}`")
        }
        other => format!("it is {other}, not an object"),
    };
    Err(Problem::new(&at.span, format!("`{text}` has no field `{name}`")).help(help))
}

fn binary(syntax: &Syntax, symbol: &str, left: Typed, right: Typed) -> Result<(Op, Type)> {
    let accepts: fn(Ordering) -> bool = match symbol {
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => {
            let (operation, ty) =
                Arithmetic::resolve(symbol, &left.ty, &right.ty).ok_or_else(|| {
                    mismatch(syntax, &format!("apply `{symbol}` to"), &left.ty, &right.ty)
                })?;
            let operands = match ty {
                Type::List(_) => [left.widened(&ty), right.widened(&ty)],
                _ => [left.node, right.node],
            };
            return Ok((Op::Arithmetic(operation, Box::new(operands)), ty));
        }
    };
    if !left.ty.is_ordered() || !right.ty.is_ordered() || left.ty.unify(&right.ty).is_none() {
        return Err(mismatch(syntax, "order", &left.ty, &right.ty));
    }
    Ok((Op::Order(accepts, Box::new([left.node, right.node])), Type::Bool))
}

fn mismatch(syntax: &Syntax, verb: &str, a: &Type, b: &Type) -> Problem {
    let problem = Problem::new(&syntax.span, format!("cannot {verb} {a} and {b}"));
    let either = |test: fn(&Type) -> bool| test(a) || test(b);
    if either(|ty| *ty == Type::Date) && either(|ty| *ty == Type::Timestamp) {
        problem.help("convert one side with `date(…)` or `timestamp(…)`")
    } else if either(|ty| matches!(ty, Type::Duration | Type::Timestamp | Type::Date))
        && either(Type::is_number)
    {
        problem.help("write a length of time as `duration('30d')`")
    } else if either(Type::is_string) && a != b {
        problem.help("convert one side, as in `string(…)` or `decimal(…)`, or give a text column its type with `types`")
    } else {
        problem
    }
}

/// A literal that an enum can never equal is a typo, and under `!=` it would let everything pass.
fn member_of_enum(ty: &Type, literal: &Syntax) -> Result<()> {
    match (ty, &literal.form) {
        (Type::Enum(members), Form::Literal(Value::String(text))) if !members.contains(text) => {
            let problem =
                Problem::new(&literal.span, format!("{literal} is not a member of this enum"));
            Err(problem.help(suggest(text, members.iter())))
        }
        _ => Ok(()),
    }
}
