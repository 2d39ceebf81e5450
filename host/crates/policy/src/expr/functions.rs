//! The built-in functions. Each may be called as `f(x, y)` or as `x.f(y)`.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::arithmetic::Arithmetic;
use super::eval::{EvalError, Meter, Result, fault};
use super::strings;
use super::times::{self, Part};
use crate::value::{Decimal, DecimalError, Type, Value};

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
    Slice,
    Join,
    SetContains,
    SetEquivalent,
    SetIntersects,
    Contains,
    StartsWith,
    EndsWith,
    Lower,
    Upper,
    LowerAscii,
    UpperAscii,
    Trim,
    Split,
    Replace,
    Substring,
    IndexOf,
    MarkdownLiteral,
    ToInt,
    ToDecimal,
    ToString,
    ToDate,
    ToTimestamp,
    ToDuration,
    Part(Part),
}

use Function::*;

const NUMBER: &str = "an int, a decimal or a duration";
const DAY: &str = "a date, or a timestamp and perhaps a time zone";
const CLOCK: &str = "a duration, or a timestamp and perhaps a time zone";
const SETS: &str = "two lists of one type";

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
        ("slice", Slice, "a list, a start and an end"),
        ("sets.contains", SetContains, SETS),
        ("sets.equivalent", SetEquivalent, SETS),
        ("sets.intersects", SetIntersects, SETS),
        ("join", Join, "a list of strings and a separator"),
        ("contains", Contains, "two strings; for a list there is `x in list`"),
        ("startsWith", StartsWith, "two strings"),
        ("endsWith", EndsWith, "two strings"),
        ("lower", Lower, "a string"),
        ("upper", Upper, "a string"),
        ("lowerAscii", LowerAscii, "a string"),
        ("upperAscii", UpperAscii, "a string"),
        ("trim", Trim, "a string"),
        ("split", Split, "a string, a separator and perhaps the most parts"),
        ("replace", Replace, "a string, what to replace, with what, and perhaps how often"),
        ("substring", Substring, "a string, a start and perhaps an end"),
        ("indexOf", IndexOf, "two strings and perhaps a start"),
        ("markdown_literal", MarkdownLiteral, "a string"),
        ("int", ToInt, "a number, a string or a timestamp"),
        ("decimal", ToDecimal, "a number or a string"),
        ("string", ToString, "any value but a list or an object"),
        ("date", ToDate, "a string, or a timestamp and perhaps a time zone"),
        ("timestamp", ToTimestamp, "a string, a date or Unix seconds"),
        ("duration", ToDuration, "a string such as '90s', '1h30m' or '30d'"),
        ("getFullYear", Self::Part(Part::Year), DAY),
        ("getMonth", Self::Part(Part::Month), DAY),
        ("getDate", Self::Part(Part::Date), DAY),
        ("getDayOfMonth", Self::Part(Part::DayOfMonth), DAY),
        ("getDayOfYear", Self::Part(Part::DayOfYear), DAY),
        ("getDayOfWeek", Self::Part(Part::DayOfWeek), DAY),
        ("getHours", Self::Part(Part::Hours), CLOCK),
        ("getMinutes", Self::Part(Part::Minutes), CLOCK),
        ("getSeconds", Self::Part(Part::Seconds), CLOCK),
        ("getMilliseconds", Self::Part(Part::Milliseconds), CLOCK),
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
            (Slice, [list @ Type::List(_), Type::Int, Type::Int]) => (*list).clone(),
            (SetContains | SetEquivalent | SetIntersects, [Type::List(a), Type::List(b)]) => {
                a.unify(b).map(|_| Type::Bool)?
            }
            (Lower | Upper | LowerAscii | UpperAscii | Trim | MarkdownLiteral, [Type::String]) => {
                Type::String
            }
            (Split, [Type::String, Type::String] | [Type::String, Type::String, Type::Int]) => {
                Type::list(Type::String)
            }
            (
                Replace,
                [Type::String, Type::String, Type::String]
                | [Type::String, Type::String, Type::String, Type::Int],
            ) => Type::String,
            (Substring, [Type::String, Type::Int] | [Type::String, Type::Int, Type::Int]) => {
                Type::String
            }
            (IndexOf, [Type::String, Type::String] | [Type::String, Type::String, Type::Int]) => {
                Type::Int
            }
            (ToInt, [Type::Int | Type::Decimal | Type::String | Type::Timestamp]) => Type::Int,
            (ToDecimal, [Type::Int | Type::Decimal | Type::String]) => Type::Decimal,
            (ToString, [ty]) if ty.is_ordered() || **ty == Type::Json => Type::String,
            (ToDate, [Type::String | Type::Timestamp | Type::Date]) => Type::Date,
            (ToDate, [Type::Timestamp, Type::String]) => Type::Date,
            (ToTimestamp, [Type::String | Type::Timestamp | Type::Date | Type::Int]) => {
                Type::Timestamp
            }
            (ToDuration, [Type::String | Type::Duration]) => Type::Duration,
            (Self::Part(_), [Type::Timestamp] | [Type::Timestamp, Type::String]) => Type::Int,
            (Self::Part(part), [Type::Date]) if !part.is_of_clock() => Type::Int,
            (Self::Part(part), [Type::Duration]) if part.is_of_clock() => Type::Int,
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
            (ToString, [Value::Duration(length)]) => Ok(times::in_seconds(*length)?.into()),
            (Self::Part(_) | ToDate | ToTimestamp | ToDuration, _) => times::apply(self, args),
            (ToString, [value]) => Ok(value.to_string().into()),
            (Range, [Value::Int(end)]) => range(0, *end, meter),
            (Range, [Value::Int(start), Value::Int(end)]) => range(*start, *end, meter),
            (SetContains, [Value::List(a), Value::List(b)]) => {
                Ok(Value::Bool(set(a).is_superset(&set(b))))
            }
            (SetEquivalent, [Value::List(a), Value::List(b)]) => Ok(Value::Bool(set(a) == set(b))),
            (SetIntersects, [Value::List(a), Value::List(b)]) => {
                Ok(Value::Bool(!set(a).is_disjoint(&set(b))))
            }
            (Slice, [Value::List(items), Value::Int(start), Value::Int(end)]) => {
                Ok(Value::List(items[within(*start, *end, items.len())?].into()))
            }
            (_, [Value::List(items), rest @ ..]) => self.of_list(items, rest, meter),
            (_, [Value::String(text), rest @ ..]) => strings::apply(self, text, rest, meter),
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

    fn of_scalar(self, value: &Value) -> Result<Value> {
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
            (ToInt, Value::Timestamp(at)) => Value::Int(at.unix().as_secs()),
            (ToDecimal, Value::Int(n)) => Value::Decimal(Decimal::from(*n)),
            (Abs | ToInt | ToDecimal, _) => value.clone(),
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

pub(super) fn out_of_range() -> EvalError {
    fault("the result is out of range")
}

/// The positions from `start` up to `end`, among `length` items or characters.
pub(super) fn within(start: i64, end: i64, length: usize) -> Result<std::ops::Range<usize>> {
    match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if start <= end && end <= length => Ok(start..end),
        _ => Err(fault("a position is out of range")),
    }
}

fn set(items: &[Value]) -> HashSet<String> {
    items.iter().map(Value::key).collect()
}

fn range(start: i64, end: i64, meter: &mut Meter) -> Result<Value> {
    meter.charge(end.saturating_sub(start).max(0).try_into().unwrap_or(usize::MAX))?;
    Ok((start..end).map(Value::Int).collect())
}
