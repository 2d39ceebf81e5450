//! Type checking of calls: macros, the functions with literal arguments, and all the others.

use super::check::{Checker, Result, Typed};
use super::eval::Meter;
use super::functions::Function;
use super::node::{Loop, LoopKind, Op};
use super::syntax::{Form, MACROS, Syntax};
use super::{Problem, times};
use crate::value::{Pattern, Rounding, Type, Value, suggest};

impl Checker<'_> {
    pub(super) fn call(
        &mut self,
        syntax: &Syntax,
        name: &str,
        args: &[Syntax],
    ) -> Result<(Op, Type)> {
        match name {
            "all" => self.repeat(syntax, name, LoopKind::All, args),
            "exists" => self.repeat(syntax, name, LoopKind::Exists, args),
            "exists_one" => self.repeat(syntax, name, LoopKind::ExistsOne, args),
            "filter" => self.repeat(syntax, name, LoopKind::Filter, args),
            "find" => self.repeat(syntax, name, LoopKind::Find, args),
            "map" => self.repeat(syntax, name, LoopKind::Map, args),
            "sortBy" => self.repeat(syntax, name, LoopKind::SortBy, args),
            "cel.bind" => self.bind(syntax, args),
            "has" => self.has(syntax, args),
            "grounded" => self.grounded(syntax, args),
            "matches" => self.matches(syntax, args),
            "round" => self.round(syntax, args),
            "min" | "max" if args.len() > 1 => {
                let list = Syntax { form: Form::List(args.to_vec()), span: syntax.span.clone() };
                self.call(syntax, name, &[list])
            }
            _ => match Function::NAMED.iter().find(|(known, ..)| *known == name) {
                Some((_, function, _)) => self.function(syntax, name, *function, args),
                None => {
                    let known = Function::NAMED.iter().map(|(name, ..)| *name);
                    let known = known.chain(MACROS).chain(["grounded", "has", "matches", "round"]);
                    Err(Problem::new(&syntax.span, format!("unknown function `{name}`"))
                        .help(suggest(name, known)))
                }
            },
        }
    }

    pub(super) fn function(
        &mut self,
        syntax: &Syntax,
        name: &str,
        function: Function,
        args: &[Syntax],
    ) -> Result<(Op, Type)> {
        let (mut nodes, mut types) = (Vec::new(), Vec::new());
        for arg in args {
            // The total is the figure, and not the thousands of rows behind it.
            let typed =
                if function.is_aggregate() { self.container(arg)? } else { self.value(arg)? };
            nodes.push(typed.node);
            types.push(typed.ty);
        }
        let Some(ty) = function.result_type(&types) else {
            let given: Vec<_> = types.iter().map(Type::to_string).collect();
            let problem = Problem::new(
                &syntax.span,
                format!("`{name}` does not take ({})", given.join(", ")),
            );
            return Err(problem.help(format!("it takes {}", function.usage())));
        };
        if let (Function::Part(_) | Function::ToDate, [_, zone]) = (function, args)
            && let Some(Value::String(name)) = zone.constant(self.consts)
        {
            times::zone(name).map_err(|error| Problem::new(&zone.span, error.to_string()))?;
        }
        let mut op = Op::Call(function, nodes);
        // Converting a constant now turns `duration('30 dys')` into a load error.
        if let [arg] = args
            && let Some(text @ Value::String(_)) = arg.constant(self.consts)
        {
            let value = function.apply(std::slice::from_ref(text), &mut Meter::new(u64::MAX));
            op = Op::Const(value.map_err(|error| Problem::new(&arg.span, error.to_string()))?);
        } else if function == Function::Sum && ty == Type::Decimal {
            // The sum of no decimals is the int 0.
            op = Op::Widen(Box::new(Typed::new(syntax, op, Type::Int).node), Type::Decimal);
        }
        Ok((op, ty))
    }

    fn repeat(
        &mut self,
        syntax: &Syntax,
        name: &str,
        kind: LoopKind,
        args: &[Syntax],
    ) -> Result<(Op, Type)> {
        let (list, variable, keep, body) = match args {
            [list, Syntax { form: Form::Name(variable), .. }, body] => (list, variable, None, body),
            [list, Syntax { form: Form::Name(variable), .. }, keep, body]
                if kind == LoopKind::Map =>
            {
                (list, variable, Some(keep), body)
            }
            _ => return Err(usage(syntax, &format!("list.{name}(x, …)"))),
        };
        let range = self.container(list)?;
        let Type::List(item) = &range.ty else {
            return Err(Problem::new(
                &list.span,
                format!("`{name}` needs a list, but `{list}` is {}", range.ty),
            ));
        };
        self.locals.push((variable.clone(), (**item).clone()));
        let keep = keep.map(|keep| self.expect(keep, &Type::Bool)).transpose()?;
        let (body, ty) = match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => {
                (self.expect(body, &Type::Bool)?, Type::Bool)
            }
            LoopKind::Filter => (self.expect(body, &Type::Bool)?, range.ty.clone()),
            LoopKind::Find => (self.expect(body, &Type::Bool)?, (**item).clone()),
            LoopKind::Map => self.value(body).map(|typed| (typed.node, Type::list(typed.ty)))?,
            LoopKind::SortBy => match self.value(body)? {
                key if key.ty.is_ordered() => (key.node, range.ty.clone()),
                key => return Err(Problem::new(&body.span, format!("cannot sort by {}", key.ty))),
            },
        };
        self.locals.pop();
        Ok((Op::Loop(Box::new(Loop { kind, list: range.node, keep, body })), ty))
    }

    /// `cel.bind(x, value, body)` is `first([value].map(x, body))`.
    fn bind(&mut self, syntax: &Syntax, args: &[Syntax]) -> Result<(Op, Type)> {
        let [variable @ Syntax { form: Form::Name(_), .. }, value, body] = args else {
            return Err(usage(syntax, "cel.bind(x, value, … x …)"));
        };
        let made = |form| Syntax { form, span: syntax.span.clone() };
        let args = vec![made(Form::List(vec![value.clone()])), variable.clone(), body.clone()];
        let mapped = made(Form::Call { name: "map".into(), args, method: true });
        self.function(syntax, "first", Function::First, &[mapped])
    }

    fn has(&mut self, syntax: &Syntax, args: &[Syntax]) -> Result<(Op, Type)> {
        let [field @ Syntax { form: Form::Field(..), .. }] = args else {
            return Err(usage(syntax, "has(object.field)"));
        };
        let absent = Typed::new(syntax, Op::IsNull(Box::new(self.value(field)?.node)), Type::Bool);
        Ok((Op::Not(Box::new(absent.node)), Type::Bool))
    }

    /// The pattern is a constant so that no agent can choose what the host compiles.
    fn matches(&mut self, syntax: &Syntax, args: &[Syntax]) -> Result<(Op, Type)> {
        let constant = args.last().and_then(|pattern| pattern.constant(self.consts));
        let ([text, at], Some(Value::String(pattern))) = (args, constant) else {
            return Err(usage(
                syntax,
                "text.matches('pattern'), with a literal or one of `consts`",
            ));
        };
        let regex = Pattern::new(pattern)
            .map_err(|error| Problem::new(&at.span, "invalid pattern").help(error))?;
        Ok((Op::Matches(Box::new(self.expect(text, &Type::String)?), regex), Type::Bool))
    }

    fn round(&mut self, syntax: &Syntax, args: &[Syntax]) -> Result<(Op, Type)> {
        let [number, scale, Syntax { form: Form::Literal(Value::String(mode)), span }] = args
        else {
            return Err(usage(syntax, "round(x, 2, 'half_even')"));
        };
        let Some((_, mode)) = Rounding::NAMED.into_iter().find(|(name, _)| *name == &**mode) else {
            let help = suggest(mode, Rounding::NAMED.map(|(name, _)| name));
            return Err(Problem::new(span, format!("unknown rounding mode `{mode}`")).help(help));
        };
        // A quotient may have no exact value, so `round(a / b, …)` divides and rounds in one step.
        let one = Syntax { form: Form::Literal(Value::Int(1)), span: syntax.span.clone() };
        let (dividend, divisor) = match (&number.form, &number.children()[..]) {
            (Form::Operator("/", _), &[dividend, divisor]) => (dividend, divisor),
            _ => (number, &one),
        };
        let operands = [
            self.expect(dividend, &Type::Decimal)?,
            self.expect(divisor, &Type::Decimal)?,
            self.expect(scale, &Type::Int)?,
        ];
        Ok((Op::Round(Box::new(operands), mode), Type::Decimal))
    }
}

fn usage(syntax: &Syntax, example: &str) -> Problem {
    Problem::new(&syntax.span, "wrong arguments").help(format!("write {example}"))
}
