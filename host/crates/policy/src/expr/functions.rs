//! The built-in functions. Each may be called as `f(x, y)` or as `x.f(y)`.

use std::cmp::Ordering;
use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::arithmetic::Arithmetic;
use super::eval::{EvalError, Meter, Result, fault};
use crate::value::{Decimal, DecimalError, Type, Value, time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    Negate,
    Abs,
    Size,
    Sum,
    Min,
    Max,
    First,
    Last,
    Range,
    Distinct,
    Sort,
    Flatten,
    Join,
    Contains,
    StartsWith,
    EndsWith,
    Lower,
    Upper,
    Trim,
    MarkdownLiteral,
    ToInt,
    ToDecimal,
    ToString,
    ToDate,
    ToTimestamp,
    ToDuration,
    FullYear,
    DayOfWeek,
    Hours,
}

use Function::*;

const NUMBER: &str = "an int, a decimal or a duration";

impl Function {
    /// Each function's name, and what it takes.
    pub const NAMED: &[(&str, Self, &str)] = &[
        ("abs", Abs, NUMBER),
        ("size", Size, "a list or a string"),
        ("sum", Sum, "a list of numbers"),
        ("min", Min, "a list of ordered values, or several such values"),
        ("max", Max, "a list of ordered values, or several such values"),
        ("first", First, "a list"),
        ("last", Last, "a list"),
        ("range", Range, "an end, or a start and an end, as ints"),
        ("distinct", Distinct, "a list"),
        ("sort", Sort, "a list of ordered values; for objects there is `sortBy`"),
        ("flatten", Flatten, "a list of lists"),
        ("join", Join, "a list of strings and a separator"),
        ("contains", Contains, "two strings; for a list there is `x in list`"),
        ("startsWith", StartsWith, "two strings"),
        ("endsWith", EndsWith, "two strings"),
        ("lower", Lower, "a string"),
        ("upper", Upper, "a string"),
        ("trim", Trim, "a string"),
        ("markdown_literal", MarkdownLiteral, "a string"),
        ("int", ToInt, "a number, a string or a timestamp"),
        ("decimal", ToDecimal, "a number or a string"),
        ("string", ToString, "any value but a list or an object"),
        ("date", ToDate, "a string or a timestamp"),
        ("timestamp", ToTimestamp, "a string or a date"),
        ("duration", ToDuration, "a string such as '90s', '1h30m' or '30d'"),
        ("getFullYear", FullYear, "a timestamp or a date"),
        ("getDayOfWeek", DayOfWeek, "a timestamp or a date"),
        ("getHours", Hours, "a timestamp or a duration"),
    ];

    pub fn usage(self) -> &'static str {
        Self::NAMED.iter().find(|named| named.1 == self).map_or(NUMBER, |named| named.2)
    }

    pub fn is_aggregate(self) -> bool {
        matches!(self, Size | Sum | Min | Max)
    }

    pub fn result_type(self, args: &[Type]) -> Option<Type> {
        let args: Vec<_> =
            args.iter().map(|ty| if ty.is_string() { &Type::String } else { ty }).collect();
        Some(match (self, &args[..]) {
            (Negate | Abs, [ty @ (Type::Int | Type::Decimal | Type::Duration)]) => (*ty).clone(),
            (Size, [Type::String | Type::List(_)]) => Type::Int,
            (Sum, [Type::List(item)]) => item.unify(&Type::Int)?,
            (Min | Max, [Type::List(item)]) if item.is_ordered() => (**item).clone(),
            (First | Last, [Type::List(item)]) => (**item).clone(),
            (Range, [Type::Int] | [Type::Int, Type::Int]) => Type::list(Type::Int),
            (Distinct, [list @ Type::List(_)]) => (*list).clone(),
            (Sort, [list @ Type::List(item)]) if item.is_ordered() => (*list).clone(),
            (Flatten, [Type::List(item)]) if matches!(**item, Type::List(_)) => (**item).clone(),
            (Join, [Type::List(item), Type::String]) if item.is_string() => Type::String,
            (Contains | StartsWith | EndsWith, [Type::String, Type::String]) => Type::Bool,
            (Lower | Upper | Trim | MarkdownLiteral, [Type::String]) => Type::String,
            (ToInt, [Type::Int | Type::Decimal | Type::String | Type::Timestamp]) => Type::Int,
            (ToDecimal, [Type::Int | Type::Decimal | Type::String]) => Type::Decimal,
            (ToString, [ty]) if ty.is_ordered() || **ty == Type::Json => Type::String,
            (ToDate, [Type::String | Type::Timestamp | Type::Date]) => Type::Date,
            (ToTimestamp, [Type::String | Type::Timestamp | Type::Date]) => Type::Timestamp,
            (ToDuration, [Type::String | Type::Duration]) => Type::Duration,
            (FullYear | DayOfWeek, [Type::Timestamp | Type::Date])
            | (Hours, [Type::Timestamp | Type::Duration]) => Type::Int,
            _ => return None,
        })
    }

    /// No argument is null, though a list may hold nulls.
    pub fn apply(self, args: &[Value], meter: &mut Meter) -> Result<Value> {
        match (self, args) {
            (Size, [Value::List(items)]) => return Ok(count(items.len())),
            (First, [Value::List(items)]) => return Ok(items.first().cloned().unwrap_or_default()),
            (Last, [Value::List(items)]) => return Ok(items.last().cloned().unwrap_or_default()),
            _ => args.iter().try_for_each(|arg| meter.weigh(arg))?,
        }
        match (self, args) {
            (ToString, [value]) => Ok(value.to_string().into()),
            (Range, [Value::Int(end)]) => range(0, *end, meter),
            (Range, [Value::Int(start), Value::Int(end)]) => range(*start, *end, meter),
            (_, [Value::List(items), rest @ ..]) => self.of_list(items, rest, meter),
            (_, [Value::String(text), rest @ ..]) => self.of_string(text, rest),
            (_, [value]) => self.of_scalar(value),
            _ => Err(EvalError::Mistyped),
        }
    }

    fn of_list(self, items: &[Value], rest: &[Value], meter: &mut Meter) -> Result<Value> {
        if self != Distinct && items.iter().any(Value::is_null) {
            return Err(EvalError::Null("an item of the list is null".into()));
        }
        let empty = || fault("an empty list has no least or greatest item");
        Ok(match (self, rest) {
            (Sum, []) => items
                .iter()
                .try_fold(Value::Int(0), |sum, item| Arithmetic::Add.apply(&sum, item, meter))?,
            (Min, []) => items.iter().min_by(|a, b| order(a, b)).ok_or_else(empty)?.clone(),
            (Max, []) => items.iter().max_by(|a, b| order(a, b)).ok_or_else(empty)?.clone(),
            (Distinct, []) => {
                let mut seen = HashSet::new();
                items.iter().filter(|item| seen.insert(item.key())).cloned().collect()
            }
            (Sort, []) => {
                let mut sorted = items.to_vec();
                sorted.sort_by(order);
                Value::List(sorted.into())
            }
            (Flatten, []) => {
                let lists = items.iter().filter_map(|item| {
                    if let Value::List(list) = item { Some(list) } else { None }
                });
                lists.flat_map(|list| list.iter().cloned()).collect()
            }
            (Join, [Value::String(separator)]) => {
                meter
                    .charge(items.len().saturating_mul(separator.len()) / Meter::BYTES_PER_STEP)?;
                items.iter().map(Value::to_string).collect::<Vec<_>>().join(separator).into()
            }
            _ => return Err(EvalError::Mistyped),
        })
    }

    fn of_string(self, text: &str, rest: &[Value]) -> Result<Value> {
        let not = |what: &str| fault(format!("the string is not {what}"));
        Ok(match (self, rest) {
            (Size, []) => count(text.chars().count()),
            (Contains, [Value::String(part)]) => Value::Bool(text.contains(&**part)),
            (StartsWith, [Value::String(part)]) => Value::Bool(text.starts_with(&**part)),
            (EndsWith, [Value::String(part)]) => Value::Bool(text.ends_with(&**part)),
            (Lower, []) => text.to_lowercase().into(),
            (Upper, []) => text.to_uppercase().into(),
            (Trim, []) => text.trim().into(),
            (MarkdownLiteral, []) => super::markdown::literal(text).into(),
            (ToInt, []) => Value::Int(text.parse().map_err(|_| not("an int"))?),
            (ToDecimal, []) => Value::Decimal(text.parse()?),
            (ToDate, []) => {
                Value::Date(time::date(text).ok_or_else(|| not("a date such as 2025-01-31"))?)
            }
            (ToTimestamp, []) => Value::Timestamp(
                time::timestamp(text)
                    .ok_or_else(|| not("a timestamp such as 2025-01-31T09:00:00Z"))?,
            ),
            (ToDuration, []) => Value::Duration(
                time::duration(text).ok_or_else(|| not("a duration such as 90s, 1h30m or 30d"))?,
            ),
            _ => return Err(EvalError::Mistyped),
        })
    }

    fn of_scalar(self, value: &Value) -> Result<Value> {
        let out_of_range = || fault("the result is out of range");
        Ok(match (self, value) {
            (Negate, Value::Int(n)) => Value::Int(n.checked_neg().ok_or_else(out_of_range)?),
            (Negate, Value::Decimal(n)) => Value::Decimal(n.negated()),
            (Negate, Value::Duration(n)) => {
                Value::Duration(n.checked_neg().ok_or_else(out_of_range)?)
            }
            (Abs, Value::Int(n)) => Value::Int(n.checked_abs().ok_or_else(out_of_range)?),
            (Abs, Value::Decimal(n)) => Value::Decimal(n.abs()),
            (Abs, Value::Duration(n)) if n.is_negative() => Negate.of_scalar(value)?,
            (ToInt, Value::Decimal(n)) => Value::Int(n.to_int().map_err(|error| match error {
                DecimalError::Overflow => out_of_range(),
                other => other.into(),
            })?),
            (ToInt, Value::Timestamp(at)) => Value::Int(at.as_second()),
            (ToDecimal, Value::Int(n)) => Value::Decimal(Decimal::from(*n)),
            (ToDate, Value::Timestamp(at)) => Value::Date(time::utc(*at).date()),
            (ToTimestamp, Value::Date(date)) => Value::Timestamp(
                TimeZone::UTC.to_timestamp((*date).into()).map_err(|_| out_of_range())?,
            ),
            (FullYear | DayOfWeek, Value::Timestamp(_)) => {
                self.of_scalar(&ToDate.of_scalar(value)?)?
            }
            (FullYear, Value::Date(date)) => Value::Int(date.year().into()),
            (DayOfWeek, Value::Date(date)) => {
                Value::Int(date.weekday().to_sunday_zero_offset().into())
            }
            (Hours, Value::Timestamp(at)) => Value::Int(time::utc(*at).hour().into()),
            (Hours, Value::Duration(length)) => Value::Int(length.as_hours()),
            (Abs | ToInt | ToDecimal | ToDate | ToTimestamp | ToDuration, _) => value.clone(),
            _ => return Err(EvalError::Mistyped),
        })
    }
}

/// Orders values that the checker has shown to be of one ordered type.
pub(super) fn order(a: &Value, b: &Value) -> Ordering {
    a.compare(b).unwrap_or(Ordering::Equal)
}

pub(super) fn count(length: usize) -> Value {
    Value::Int(length.try_into().unwrap_or(i64::MAX))
}

fn range(start: i64, end: i64, meter: &mut Meter) -> Result<Value> {
    meter.charge(end.saturating_sub(start).max(0).try_into().unwrap_or(usize::MAX))?;
    Ok((start..end).map(Value::Int).collect())
}
