//! Following names, operators and comparisons. Functions are in `calls`.

use proviso_policy::sql::placeholder;
use proviso_policy::value::Type;
use sqlparser::ast::{BinaryOperator as Op, CaseWhen, Expr, InTarget, UnaryOperator, Value};

use super::super::convert::{Affinity, stored};
use super::kind::{
    Kind, Known, Part, Time, call, int, is_text_but_no_time, name, string, take, text,
};
use super::scope::Scope;
use super::{Result, Rewriter, refuse, unreadable};

pub(super) const IN_AN_EXPRESSION: &str =
    "fetch the rows as a fact, and do the arithmetic in an expression";

impl Rewriter<'_> {
    /// For an expression whose value is only true or false, or a count.
    pub fn test(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<()> {
        self.expr(expr, scope).map(drop)
    }

    pub fn part<'e>(&mut self, expr: &'e mut Expr, scope: &Scope<'_>) -> Result<Part<'e>> {
        let known = self.expr(expr, scope)?;
        Ok((expr, known))
    }

    pub fn expr(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        Ok(match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => return column(expr, scope),
            Expr::Value(value) => self.value(&value.value).into(),
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => {
                return self.expr(inner, scope);
            }
            Expr::Subquery(query) => {
                Known { affinity: None, ..self.query(query, scope)?.swap_remove(0).known }
            }
            Expr::Exists { subquery, .. } => self.query(subquery, scope).map(|_| Kind::Int)?.into(),
            Expr::Function(_)
            | Expr::Substring { .. }
            | Expr::Trim { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. } => return self.call(expr, scope),
            Expr::IsNull(of)
            | Expr::IsNotNull(of)
            | Expr::IsTrue(of)
            | Expr::IsNotTrue(of)
            | Expr::IsFalse(of)
            | Expr::IsNotFalse(of)
            | Expr::UnaryOp { op: UnaryOperator::Not, expr: of } => {
                self.test(of, scope).map(|()| Kind::Int)?.into()
            }
            Expr::UnaryOp { op: UnaryOperator::Plus, expr: of } => return self.expr(of, scope),
            Expr::UnaryOp { expr: of, .. } => self.signed(of, scope)?,
            Expr::BinaryOp { .. } => return self.binary(expr, scope),
            Expr::IsDistinctFrom(a, b) | Expr::IsNotDistinctFrom(a, b) => {
                self.compare(vec![a, b], true, scope).map(|_| Kind::Int)?.into()
            }
            Expr::Between { expr: of, low, high, negated } => {
                let written = Expr::clone(of);
                let sides = self.compare(vec![of, low, high], false, scope)?;
                if !*negated {
                    let range = index_range(&written, &sides[0], Some(low), Some(high));
                    narrow(expr, range);
                }
                Kind::Int.into()
            }
            Expr::In { expr: of, target, .. } => {
                self.among(of, target, scope).map(|()| Kind::Int)?.into()
            }
            Expr::Like { expr: of, pattern, .. } => {
                self.as_text(of, scope)?;
                self.as_text(pattern, scope)?;
                Kind::Int.into()
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let (tests, results): (Vec<_>, Vec<_>) = conditions
                    .iter_mut()
                    .map(|CaseWhen { condition, result }| (condition, result))
                    .unzip();
                match operand {
                    Some(operand) => drop(self.compare(
                        [&mut **operand].into_iter().chain(tests).collect(),
                        true,
                        scope,
                    )?),
                    None => tests.into_iter().try_for_each(|test| self.test(test, scope))?,
                }
                let results = results.into_iter().chain(else_result.as_deref_mut());
                let parts =
                    results.map(|result| self.part(result, scope)).collect::<Result<_>>()?;
                self.either(parts)?
            }
            Expr::Cast { expr: of, data_type, .. } => {
                self.cast(of, &data_type.to_string(), scope)?
            }
            other => return unreadable(other),
        })
    }

    fn value(&self, value: &Value) -> Kind {
        match value {
            Value::Null => Kind::Null,
            Value::Boolean(_) => Kind::Int,
            Value::Number(digits, _) if digits.contains(['.', 'e', 'E']) => Kind::Float,
            Value::Number(..) => Kind::Int,
            Value::Placeholder(text) => {
                match placeholder(text).and_then(|at| self.draft.params.get(at)) {
                    Some(Type::Timestamp) => Kind::Time(Time::SETTLED),
                    Some(ty) => Kind::of(ty),
                    None => Kind::Other,
                }
            }
            _ => Kind::Other,
        }
    }

    /// For `-`, `abs` and the like, which are exact on a number that is settled.
    pub fn signed(&mut self, of: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        let known = self.expr(of, scope)?;
        let known = self.as_number(of, known);
        Ok(Known { affinity: None, ..self.settle(of, known) })
    }

    /// For what looks into the text of a value. A time that is a number is given one.
    pub fn as_text(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<()> {
        let known = self.expr(expr, scope)?;
        let known = self.restore(expr, known);
        if let Kind::Time(time @ Time { is_settled: false, .. }) = known.kind {
            self.wrap(expr, "proviso_time_as_text", &name(expr, &known), [string(time.unit())]);
        }
        Ok(())
    }

    fn cast(&mut self, of: &mut Expr, ty: &str, scope: &Scope<'_>) -> Result<Known> {
        let known = self.expr(of, scope)?;
        if Affinity::of(ty) != Affinity::Number {
            let known = self.restore(of, known);
            return Ok(if known.kind.is_time() {
                Known { affinity: None, ..known }
            } else {
                Kind::Other.into()
            });
        }
        let known = self.as_number(of, known);
        let kind = match (stored(ty).map(|stored| stored.ty()), self.settle(of, known).kind) {
            (Some(Type::Int), _) => Kind::Int,
            (_, Kind::Decimal { .. }) => Kind::DECIMAL,
            _ => Kind::Float,
        };
        Ok(kind.into())
    }

    fn binary(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
        let Expr::BinaryOp { left, op, right } = expr else { return unreadable(expr) };
        Ok(match op {
            Op::And | Op::Or | Op::Match | Op::Regexp => {
                self.test(left, scope)?;
                self.test(right, scope)?;
                Kind::Int
            }
            Op::Eq | Op::NotEq | Op::Is | Op::IsNot | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => {
                let written = [&**left, right].map(Expr::clone);
                let is_equality = matches!(op, Op::Eq | Op::NotEq | Op::Is | Op::IsNot);
                let sides = self.compare(vec![left, right], is_equality, scope)?;
                let (is_above, is_below) = (
                    matches!(op, Op::Eq | Op::Gt | Op::GtEq),
                    matches!(op, Op::Eq | Op::Lt | Op::LtEq),
                );
                let of_left = index_range(
                    &written[0],
                    &sides[0],
                    is_above.then_some(right),
                    is_below.then_some(right),
                );
                let of_right = index_range(
                    &written[1],
                    &sides[1],
                    is_below.then_some(left),
                    is_above.then_some(left),
                );
                narrow(expr, of_left);
                narrow(expr, of_right);
                Kind::Int
            }
            Op::Glob | Op::StringConcat => {
                self.as_text(left, scope)?;
                self.as_text(right, scope)?;
                Kind::Other
            }
            Op::Arrow | Op::LongArrow => {
                let whole = self.expr(left, scope)?.kind;
                self.test(right, scope)?;
                if *op == Op::LongArrow { field_of(&whole, right) } else { Kind::Other }
            }
            _ => return self.arithmetic(expr, None, scope),
        }
        .into())
    }

    /// `places` is for a quotient that is rounded at once.
    pub fn arithmetic(
        &mut self,
        expr: &mut Expr,
        places: Option<Expr>,
        scope: &Scope<'_>,
    ) -> Result<Known> {
        let Expr::BinaryOp { left, op, right } = expr else { return unreadable(expr) };
        let (a, b) = (self.expr(left, scope)?, self.expr(right, scope)?);
        let (a, b) = (self.as_number(left, a), self.as_number(right, b));
        let is_sum_or_product = matches!(op, Op::Plus | Op::Minus | Op::Multiply);
        let operator = string(&op.to_string());
        if a.kind.is_decimal() || b.kind.is_decimal() {
            if !is_sum_or_product && *op != Op::Divide {
                return refuse(
                    format!("SQLite cannot work out `{op}` of a decimal exactly"),
                    IN_AN_EXPRESSION,
                );
            }
            // Scaling is how minor units become a decimal.
            let scaled = |known: Known| match known.kind {
                Kind::MinorUnits if matches!(op, Op::Multiply | Op::Divide) => Kind::Int.into(),
                _ => known,
            };
            self.as_decimal(left, scaled(a))?;
            self.as_decimal(right, scaled(b))?;
            self.changes += 1;
            *expr = call(
                "proviso_compute",
                [take(left), operator, take(right)].into_iter().chain(places).collect(),
            );
            return Ok(Kind::DECIMAL.into());
        }
        let (a, b) = (self.settle(left, a), self.settle(right, b));
        let origins = [&a, &b]
            .into_iter()
            .filter(|it| !it.kind.is_int())
            .flat_map(|it| it.origins.clone())
            .collect();
        if a.kind.is_int() && b.kind.is_int() {
            let is_minor = matches!(op, Op::Plus | Op::Minus)
                && [&a.kind, &b.kind].contains(&&Kind::MinorUnits);
            return Ok(if is_minor { Kind::MinorUnits } else { Kind::Int }.into());
        } else if is_sum_or_product {
            self.changes += 1;
            *expr = call(
                "proviso_compute_floats",
                vec![numeric(take(left), &a), operator, numeric(take(right), &b)],
            );
        }
        Ok(Known { kind: Kind::Float, origins, affinity: None })
    }

    /// Each side is a value or a row. Gives what was known of each, if it was a value.
    pub fn compare(
        &mut self,
        sides: Vec<&mut Expr>,
        is_equality: bool,
        scope: &Scope<'_>,
    ) -> Result<Vec<Known>> {
        let (mut columns, mut knowns) = (Vec::<Vec<Part<'_>>>::new(), Vec::new());
        for side in sides {
            let row = self.row(side, scope)?;
            knowns.push(if let [only] = &row[..] { only[0].1.clone() } else { Kind::Other.into() });
            columns.resize_with(row.len(), Vec::new);
            columns.iter_mut().zip(row).for_each(|(column, parts)| column.extend(parts));
        }
        for mut column in columns {
            // As in `deleted_at = ''`, where the column may well hold that.
            if is_equality
                && column
                    .iter()
                    .skip(1)
                    .all(|(expr, known)| is_text_but_no_time(expr) || known.kind == Kind::Null)
                && !column[0].1.kind.is_decimal()
            {
                column.clear();
                knowns.fill(Kind::Other.into());
            }
            self.align(column)?;
        }
        Ok(knowns)
    }

    /// For each column of a row, the expressions that give it.
    pub fn row<'e>(&mut self, expr: &'e mut Expr, scope: &Scope<'_>) -> Result<Vec<Vec<Part<'e>>>> {
        match expr {
            Expr::Tuple(items) => {
                items.iter_mut().map(|item| Ok(vec![self.part(item, scope)?])).collect()
            }
            Expr::Subquery(query) => self.subquery(query, scope),
            _ => Ok(vec![vec![self.part(expr, scope)?]]),
        }
    }

    fn among(&mut self, of: &mut Expr, target: &mut InTarget, scope: &Scope<'_>) -> Result<()> {
        match target {
            InTarget::List(items) => {
                self.compare([of].into_iter().chain(items).collect(), true, scope).map(drop)
            }
            InTarget::Subquery(query) => {
                let columns = self.row(of, scope)?.into_iter().zip(self.subquery(query, scope)?);
                columns.into_iter().try_for_each(|(ours, theirs)| {
                    self.align(ours.into_iter().chain(theirs).collect())
                })
            }
            _ => unreadable("IN a table"),
        }
    }
}

fn column(expr: &mut Expr, scope: &Scope<'_>) -> Result<Known> {
    let (table, name) = match &*expr {
        Expr::Identifier(name) => (None, name),
        Expr::CompoundIdentifier(names) => match &names[..] {
            [.., table, name] => (Some(&*table.value), name),
            _ => return unreadable(expr),
        },
        _ => return unreadable(expr),
    };
    let Some((explicit, known)) = scope.find(table, &name.value) else {
        return match &*name.value.to_lowercase() {
            "rowid" | "oid" | "_rowid_" => Ok(Kind::Int.into()),
            "current_timestamp" => Ok(Kind::Time(Time::SETTLED).into()),
            "current_date" => Ok(Kind::Time(Time::DATE).into()),
            _ => unreadable(expr),
        };
    };
    if let Some(explicit) = explicit {
        *expr = explicit;
    }
    Ok(known)
}

/// The number that SQLite's own arithmetic would take it for.
pub(super) fn numeric(expr: Expr, known: &Known) -> Expr {
    match known.kind {
        Kind::Int | Kind::Float if known.affinity.is_none() => expr,
        _ => binary(Expr::Nested(Box::new(expr)), Op::Plus, int(0)),
    }
}

/// Of `object ->> 'field'`, where the object was bound.
pub(super) fn field_of(whole: &Kind, path: &Expr) -> Kind {
    let (Kind::Json(ty), Some(path)) = (whole, text(path)) else { return Kind::Other };
    let field = path.trim_start_matches("$.").split('.').try_fold(ty, |ty, name| ty.field(name));
    field.map_or(Kind::Other, Kind::of)
}

fn binary(left: Expr, op: Op, right: Expr) -> Expr {
    Expr::Nested(Box::new(Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }))
}

/// A test that an index can answer, and that passes every row of a column of a declared form whose
/// time lies between these two. Text among numbers passes, and so does a number among text.
fn index_range(
    column: &Expr,
    known: &Known,
    low: Option<&Expr>,
    high: Option<&Expr>,
) -> Option<Expr> {
    let Kind::Time(Time { form: Some(form), is_declared: true, is_settled: false }) = known.kind
    else {
        return None;
    };
    let is_plain = |end: &&Expr| !is_text_but_no_time(end) && !matches!(end, Expr::Subquery(_));
    let is_column = matches!(column, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    if !is_column || form.is_number() && known.affinity? == Affinity::Text {
        return None;
    }
    let end = |time: Option<&Expr>, op, days: i64| {
        let beyond = call(
            "proviso_time_beyond",
            vec![time.filter(is_plain)?.clone(), int(days), string(form.name())],
        );
        Some(binary(column.clone(), op, beyond))
    };
    let range = [end(low, Op::GtEq, -1), end(high, Op::LtEq, 2)]
        .into_iter()
        .flatten()
        .reduce(|a, b| binary(a, Op::And, b))?;
    // Numbers sort before all text, so a range that is open at that end has them already.
    let (has_strays, strays) =
        if form.is_number() { (high.is_none(), Op::GtEq) } else { (low.is_none(), Op::Lt) };
    Some(if has_strays {
        range
    } else {
        binary(range, Op::Or, binary(column.clone(), strays, string("")))
    })
}

/// The range is false only where the test is, so this changes no answer.
fn narrow(test: &mut Expr, range: Option<Expr>) {
    if let Some(range) = range {
        *test = binary(range, Op::And, Expr::Nested(Box::new(take(test))));
    }
}
