//! The functions of a string. Positions count characters, from zero.

use super::eval::{EvalError, Meter, Result, fault};
use super::functions::Function::{self, *};
use super::functions::{count, within};
use super::markdown;
use crate::value::Value;

pub(super) fn apply(
    function: Function,
    text: &str,
    rest: &[Value],
    meter: &mut Meter,
) -> Result<Value> {
    let length = || text.chars().count();
    Ok(match (function, rest) {
        (Size, []) => count(length()),
        (Contains, [Value::String(part)]) => Value::Bool(text.contains(&**part)),
        (StartsWith, [Value::String(part)]) => Value::Bool(text.starts_with(&**part)),
        (EndsWith, [Value::String(part)]) => Value::Bool(text.ends_with(&**part)),
        (Lower, []) => text.to_lowercase().into(),
        (Upper, []) => text.to_uppercase().into(),
        (LowerAscii, []) => text.to_ascii_lowercase().into(),
        (UpperAscii, []) => text.to_ascii_uppercase().into(),
        (Trim, []) => text.trim().into(),
        (MarkdownLiteral, []) => markdown::literal(text).into(),
        (Split, [Value::String(separator), most @ ..]) => {
            split(text, separator, limit(most), meter)?
        }
        (Replace, [Value::String(old), Value::String(new), most @ ..]) => {
            let times = text.matches(&**old).take(limit(most)).count();
            // Paid for first, since the result may be far longer than the arguments.
            meter.charge(times.saturating_mul(new.len()) / Meter::BYTES_PER_STEP)?;
            text.replacen(&**old, new, times).into()
        }
        (Substring, [Value::Int(start)]) => characters(text, *start, None)?.into(),
        (Substring, [Value::Int(start), Value::Int(end)]) => {
            characters(text, *start, Some(*end))?.into()
        }
        (IndexOf, [Value::String(part), start @ ..]) => {
            let start = if let [Value::Int(start)] = start { *start } else { 0 };
            let rest = characters(text, start, None)?;
            let after = rest.find(&**part).map(|at| rest[at..].chars().count());
            after.map_or(Value::Int(-1), |after| count(length() - after))
        }
        (ToInt, []) => Value::Int(text.parse().map_err(|_| fault("the string is not an int"))?),
        (ToDecimal, []) => Value::Decimal(text.parse()?),
        _ => return Err(EvalError::Mistyped),
    })
}

/// A negative count, like none, is no limit.
fn limit(count: &[Value]) -> usize {
    match count {
        [Value::Int(count)] => usize::try_from(*count).unwrap_or(usize::MAX),
        _ => usize::MAX,
    }
}

fn characters(text: &str, start: i64, end: Option<i64>) -> Result<String> {
    let length = text.chars().count();
    let range = within(start, end.unwrap_or(length as i64), length)?;
    Ok(text.chars().skip(range.start).take(range.len()).collect())
}

/// An empty separator lies between each two characters, and not at the ends.
fn split(text: &str, separator: &str, most: usize, meter: &mut Meter) -> Result<Value> {
    let paid = |part: &str| meter.charge(1).map(|()| Value::from(part));
    if !separator.is_empty() {
        return text.splitn(most, separator).map(paid).collect();
    }
    let starts = text.char_indices().map(|(at, _)| at).take(most);
    let ends = starts.clone().skip(1).chain([text.len()]);
    starts.zip(ends).map(|(start, end)| &text[start..end]).map(paid).collect()
}
