//! Following SQLite's functions. One that is not listed here may not be given a decimal.

use proviso_policy::sql::bare;
use sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, WindowFrameBound, WindowFrameUnits,
    WindowSpec, WindowType,
};

use super::expr::{IN_AN_EXPRESSION, field_of, numeric};
use super::kind::{Kind, Known, Part, Time, call, int, string, take, text};
use super::scope::Scope;
use super::{Result, Rewriter, refuse, unreadable};

/// These show a value, or ask about it, and do no arithmetic.
const SHOWING: [&str; 19] = [
    "char",
    "concat",
    "concat_ws",
    "format",
    "group_concat",
    "hex",
    "lower",
    "ltrim",
    "printf",
    "quote",
    "replace",
    "rtrim",
    "string_agg",
    "typeof",
    "unhex",
    "unistr",
    "upper",
    "snippet",
    "highlight",
];

const COUNTING: [&str; 11] = [
    "count",
    "length",
    "octet_length",
    "instr",
    "unicode",
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "json_array_length",
    "random",
];

impl Rewriter<'_> {
    pub fn call(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        // The parser has forms of its own for these.
        match expr {
            Expr::Ceil { expr: of, .. } | Expr::Floor { expr: of, .. } => {
                return self.signed(of, scope);
            }
            Expr::Substring { expr: of, substring_from: start, substring_for: length, .. } => {
                self.as_text(of, scope)?;
                start.iter_mut().chain(length).try_for_each(|count| self.test(count, scope))?;
                return Ok(Kind::Other.into());
            }
            Expr::Trim { expr: of, trim_characters, .. } => {
                self.as_text(of, scope)?;
                trim_characters.iter_mut().flatten().try_for_each(|text| self.test(text, scope))?;
                return Ok(Kind::Other.into());
            }
            _ => {}
        }
        self.function(expr, None, scope)
    }

    /// `places` is for an average that is rounded at once.
    fn function(
        &mut self,
        expr: &mut Expr,
        places: Option<Expr>,
        scope: &Scope<'_>,
    ) -> Result<Known> {
        let Expr::Function(function) = expr else { return unreadable(expr) };
        self.clauses(function, scope)?;
        let name = bare(&function.name);
        match &*name {
            "sum" | "total" | "avg" => return self.sum(expr, &name, places, scope),
            "round" => return self.round(expr, scope),
            "date" | "time" | "datetime" | "julianday" | "unixepoch" | "strftime" | "timediff" => {
                return self.of_times(function, &name, scope);
            }
            _ => {}
        }
        let is_distinct = matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        let mut args = arguments(function);
        match (&*name, &mut args[..]) {
            ("abs" | "sign" | "ceiling" | "trunc", [of]) => return self.signed(of, scope),
            ("like" | "glob", _) => {
                return args
                    .into_iter()
                    .try_for_each(|arg| self.as_text(arg, scope))
                    .map(|()| Kind::Int.into());
            }
            ("nullif", [a, b]) => return self.null_if(a, b, scope),
            _ => {}
        }
        let mut parts =
            args.into_iter().map(|arg| self.part(arg, scope)).collect::<Result<Vec<_>>>()?;
        for (arg, known) in parts.iter_mut().filter(|_| is_distinct) {
            *known = self.settle(arg, known.clone());
        }
        match &*name {
            "current_timestamp" => Ok(Kind::Time(Time::SETTLED).into()),
            "current_date" => Ok(Kind::Time(Time::DATE).into()),
            "min" | "max" => self.extreme(parts),
            "coalesce" | "ifnull" => self.either(parts),
            "likely" | "unlikely" | "likelihood" | "first_value" | "last_value" | "nth_value" => {
                self.either(picked(parts, |at| at == 0))
            }
            "lag" | "lead" => self.either(picked(parts, |at| at != 1)),
            "iif" | "if" => {
                let last = parts.len() - 1;
                self.either(picked(parts, |at| at % 2 == 1 || at == last))
            }
            "json_extract" if parts.len() == 2 => Ok(field_of(&parts[0].1.kind, parts[1].0).into()),
            _ => self.other(&name, parts),
        }
    }

    fn other(&mut self, name: &str, parts: Vec<Part<'_>>) -> Result<Known> {
        let computes =
            !(SHOWING.contains(&name) || COUNTING.contains(&name) || name.starts_with("json"));
        for (arg, known) in parts {
            if computes && known.kind.is_decimal() {
                return refuse(
                    format!("SQLite cannot work out `{name}` of a decimal exactly"),
                    IN_AN_EXPRESSION,
                );
            } else if computes {
                self.as_number(arg, known);
            } else if name != "count" {
                self.restore(arg, known);
            }
        }
        Ok(if COUNTING.contains(&name) { Kind::Int } else { Kind::Other }.into())
    }

    fn clauses(&mut self, function: &mut Function, scope: &Scope<'_>) -> Result<()> {
        function.filter.iter_mut().try_for_each(|filter| self.test(filter, scope))?;
        if let Some(WindowType::WindowSpec(spec)) = &mut function.over {
            self.window(spec, scope)?;
        }
        let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
        list.clauses.iter_mut().try_for_each(|clause| match clause {
            FunctionArgumentClause::OrderBy(terms) => {
                terms.iter_mut().try_for_each(|term| self.key(&mut term.expr, scope).map(drop))
            }
            other => unreadable(other),
        })
    }

    fn key(&mut self, key: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        let known = self.expr(key, scope)?;
        Ok(self.settle(key, known))
    }

    pub fn window(&mut self, spec: &mut WindowSpec, scope: &Scope<'_>) -> Result<()> {
        spec.partition_by.iter_mut().try_for_each(|key| self.key(key, scope).map(drop))?;
        // Such a frame adds its offsets to the key.
        let adds = spec.window_frame.as_ref().is_some_and(|frame| {
            let mut bounds = [&frame.start_bound].into_iter().chain(&frame.end_bound);
            frame.units == WindowFrameUnits::Range
                && bounds.any(|bound| {
                    matches!(
                        bound,
                        WindowFrameBound::Preceding(Some(_)) | WindowFrameBound::Following(Some(_))
                    )
                })
        });
        if adds && spec.order_by.is_empty() {
            return unreadable("RANGE with the order of another window");
        }
        for term in &mut spec.order_by {
            match self.key(&mut term.expr, scope)? {
                known if adds && known.kind.is_decimal() => {
                    return refuse(
                        "SQLite cannot work out a RANGE of decimals exactly".to_owned(),
                        IN_AN_EXPRESSION,
                    );
                }
                known if adds => drop(self.as_number(&mut term.expr, known)),
                _ => {}
            }
        }
        Ok(())
    }

    fn extreme(&mut self, mut parts: Vec<Part<'_>>) -> Result<Known> {
        let knowns = Vec::from_iter(parts.iter().map(|(_, known)| known.clone()));
        let (is_time, is_decimal) = (
            knowns.iter().any(|it| it.kind.is_time()),
            knowns.iter().any(|it| it.kind.is_decimal()),
        );
        for (arg, known) in &mut parts {
            *known = match known.clone() {
                known if is_time => self.as_time(arg, known),
                known if is_decimal => self.as_decimal(arg, known)?,
                known => self.settle(arg, known),
            };
        }
        self.either(parts)
    }

    fn null_if(&mut self, a: &mut Expr, b: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        let (first, second) = (self.part(a, scope)?, self.part(b, scope)?);
        if super::kind::is_text_but_no_time(second.0) {
            return Ok(Known { affinity: None, ..first.1 });
        }
        self.extreme(vec![first, second])
    }

    fn sum(
        &mut self,
        expr: &mut Expr,
        name: &str,
        places: Option<Expr>,
        scope: &Scope<'_>,
    ) -> Result<Known> {
        let Expr::Function(function) = expr else { return unreadable(expr) };
        let Some(term) = arguments(function).pop() else { return unreadable(name) };
        let known = self.signed(term, scope)?;
        let is_decimal = known.kind.is_decimal();
        if known.kind.is_int() && name == "sum" {
            return Ok(if known.kind == Kind::MinorUnits {
                known
            } else {
                Known { kind: Kind::Int, ..known }
            });
        } else if !is_decimal && (name == "avg" || known.kind.is_int()) {
            return Ok(Known { kind: Kind::Float, ..known });
        } else if !is_decimal {
            *term = numeric(take(term), &Kind::Other.into());
        }
        self.changes += 1;
        let named = |name: &str| {
            Expr::Function(Function { name: Ident::new(name).into(), ..function.clone() })
        };
        let sum = named(if is_decimal { "proviso_sum" } else { "proviso_sum_floats" });
        *expr = match name {
            "avg" => call(
                "proviso_compute",
                [sum, string("/"), named("count")].into_iter().chain(places).collect(),
            ),
            "total" if is_decimal => call("coalesce", vec![sum, int(0)]),
            "total" => call(
                "proviso_compute_floats",
                vec![call("coalesce", vec![sum, int(0)]), string("+"), int("0.0")],
            ),
            _ => sum,
        };
        Ok(if is_decimal {
            Known { kind: Kind::DECIMAL, ..known }
        } else {
            Known { kind: Kind::Float, ..known }
        })
    }

    /// A quotient may have no exact value, so it is divided and rounded in one step.
    fn round(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        let Expr::Function(function) = expr else { return unreadable(expr) };
        let mut args = arguments(function).into_iter();
        let Some(mut number) = args.next() else { return unreadable("round") };
        let places = args
            .next()
            .map(|places| self.test(places, scope).map(|()| places.clone()))
            .transpose()?
            .unwrap_or_else(|| int(0));
        while let Expr::Nested(inner) = number {
            number = inner;
        }
        let known = match &*number {
            Expr::BinaryOp { op: BinaryOperator::Divide, .. } => {
                self.arithmetic(number, Some(places.clone()), scope)?
            }
            Expr::Function(inner) if bare(&inner.name) == "avg" => {
                self.function(number, Some(places.clone()), scope)?
            }
            _ => self.signed(number, scope)?,
        };
        if !known.kind.is_decimal() {
            return Ok(Known { kind: Kind::Float, ..known });
        }
        self.changes += 1;
        *expr = call("proviso_compute", vec![take(number), string("/"), int(1), places]);
        Ok(Kind::DECIMAL.into())
    }

    /// SQLite's own functions would take Unix time for a Julian day, and cannot read every form.
    fn of_times(
        &mut self,
        function: &mut Function,
        name: &str,
        scope: &Scope<'_>,
    ) -> Result<Known> {
        let mut args = arguments(function);
        let is_seconds =
            name == "strftime" && args.first().and_then(|format| text(format)) == Some("%s");
        let times = match name {
            "strftime" => 1..2,
            "timediff" => 0..2,
            _ => 0..1,
        };
        let mut has_settled = false;
        for (at, arg) in args.iter_mut().enumerate() {
            let known = self.expr(arg, scope)?;
            if times.contains(&at) && known.kind.is_time() {
                has_settled = true;
                self.settle(arg, known);
            } else if has_settled
                && text(arg)
                    .is_some_and(|how| ["unixepoch", "julianday"].contains(&&*how.to_lowercase()))
            {
                **arg = string("auto");
            }
        }
        Ok(match name {
            "date" => Kind::Time(Time::DATE),
            "datetime" => Kind::Time(Time::ANY),
            "julianday" => Kind::Float,
            "unixepoch"
                if args.iter().filter_map(|arg| text(arg)).any(|how| how.starts_with("subsec")) =>
            {
                Kind::Float
            }
            "unixepoch" => Kind::Int,
            _ if is_seconds => Kind::Digits,
            _ => Kind::Other,
        }
        .into())
    }
}

fn arguments(function: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut function.args else { return Vec::new() };
    let args = list.args.iter_mut().filter_map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    args.collect()
}

fn picked(parts: Vec<Part<'_>>, is_wanted: impl Fn(usize) -> bool) -> Vec<Part<'_>> {
    parts.into_iter().enumerate().filter(|(at, _)| is_wanted(*at)).map(|(_, part)| part).collect()
}
