//! Between our values and SQLite's, which has no decimals, bools or times of its own.

use proviso_policy::value::{Decimal, Stored, Value, time, to_json_text};
use rusqlite::types::{Value as Cell, ValueRef};
use serde_json::value::RawValue;

use super::times;

/// The digits that survive a round trip through the float in which SQLite keeps a number.
pub(super) const FLOAT_DIGITS: u32 = 15;

/// What a declared type such as `DECIMAL(10,2)` or `VARCHAR(32)` means to us.
pub(super) fn stored(declared: &str) -> Option<Stored> {
    let declared = declared.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    Some(match () {
        () if has(&["BOOL"]) => Stored::Bool,
        () if has(&["DECIMAL", "NUMERIC", "MONEY"]) => {
            let size = declared.split_once('(').map(|(_, size)| size.trim_end_matches(')'));
            Stored::Decimal {
                scale: size.and_then(|size| {
                    size.split_once(',').map_or("0", |(_, scale)| scale).trim().parse().ok()
                }),
            }
        }
        () if has(&["TIMESTAMP", "DATETIME"]) => Stored::Timestamp,
        () if has(&["DATE"]) => Stored::Date,
        () if has(&["JSON"]) => Stored::Json,
        () if has(&["CHAR", "CLOB", "TEXT", "UUID"]) => Stored::String,
        () if has(&["REAL", "FLOA", "DOUB"]) => Stored::Float,
        () if has(&["INT"]) => Stored::Int,
        () => return None,
    })
}

/// What SQLite turns a value into as it stores it in a column, if it can.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Affinity {
    Text,
    Number,
    Any,
}

impl Affinity {
    /// By SQLite's own rules, under which `UUID` and `JSON` are numbers.
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_uppercase();
        match () {
            () if declared.contains("INT") => Self::Number,
            () if ["CHAR", "CLOB", "TEXT"].iter().any(|word| declared.contains(word)) => Self::Text,
            () if declared.is_empty() || declared.contains("BLOB") || declared == "ANY" => {
                Self::Any
            }
            () => Self::Number,
        }
    }
}

pub(super) fn to_sql(value: &Value) -> Result<Cell, String> {
    Ok(match value {
        Value::Null => Cell::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => (*value).into(),
        Value::String(text) => text.to_string().into(),
        Value::Decimal(number) if number.digits() > FLOAT_DIGITS => {
            return Err(format!("SQLite would round a decimal of more than {FLOAT_DIGITS} digits"));
        }
        Value::Timestamp(at) => times::sortable(*at),
        Value::List(_) | Value::Record(_) | Value::Json(_) => to_json_text(value).into(),
        Value::Decimal(_) | Value::Date(_) | Value::Duration(_) => value.to_string().into(),
    })
}

/// The error completes "column `name` …", and quotes no value, since the agent may be shown it.
pub(super) fn from_sql(cell: ValueRef<'_>, stored: Stored) -> Result<Value, String> {
    let text = cell.as_str().ok();
    let value = match (stored, cell) {
        (_, ValueRef::Null) => Some(Value::Null),
        (Stored::Bool, ValueRef::Integer(flag @ (0 | 1))) => Some(Value::Bool(flag == 1)),
        (Stored::Int, ValueRef::Integer(int)) => Some(Value::Int(int)),
        (Stored::MinorUnits { scale }, ValueRef::Integer(units)) => {
            Decimal::new(units.into(), scale).ok().map(Value::Decimal)
        }
        (Stored::Decimal { scale: Some(scale) }, _) => match number(cell) {
            Some(number) => {
                let exact =
                    number.padded(scale).ok().or_else(|| without_noise(cell.as_f64().ok()?, scale));
                Some(Value::Decimal(exact.ok_or_else(|| {
                    format!("holds a number with more than {scale} decimal places")
                })?))
            }
            None => None,
        },
        (Stored::Decimal { scale: None } | Stored::Float, _) => number(cell).map(Value::Decimal),
        (Stored::String, ValueRef::Integer(int)) => Some(int.to_string().into()),
        (Stored::String, _) => text.map(Value::from),
        (Stored::Date, _) => text.and_then(time::date).map(Value::Date),
        (Stored::Timestamp, _) => times::read(cell, None).map(Value::Timestamp),
        (Stored::Time(form), _) => times::read(cell, Some(form)).map(Value::Timestamp),
        (Stored::Json, ValueRef::Integer(_) | ValueRef::Real(_)) => json(untyped(cell).to_string()),
        (Stored::Json, _) => text.and_then(|text| json(text.to_owned())),
        _ => None,
    };
    value.ok_or_else(|| format!("holds a value that is not a valid {}", stored.ty()))
}

fn json(text: String) -> Option<Value> {
    RawValue::from_string(text).ok().map(|raw| Value::Json(raw.into()))
}

pub(super) fn number(cell: ValueRef<'_>) -> Option<Decimal> {
    match cell {
        ValueRef::Integer(int) => Some(int.into()),
        // Rust prints the shortest digits that name this float.
        ValueRef::Real(float) => float.to_string().parse().ok(),
        _ => cell.as_str().ok()?.parse().ok(),
    }
}

/// An application that does `0.30 - 0.10` in SQL stores 0.19999999999999998, and means 0.20.
/// Noise is an error under a millionth of the last place, or in a float's own last digits.
fn without_noise(float: f64, scale: u32) -> Option<Decimal> {
    let digits = format!("{float:.*}", scale as usize);
    let error = (digits.parse::<f64>().ok()? - float).abs();
    let last_place = 0.1f64.powi(scale.try_into().ok()?);
    let noise = (last_place * 1e-6).max(float.abs() * 1e-15).min(last_place * 0.05);
    (error <= noise).then(|| digits.parse().ok())?
}

/// A cell by its storage class alone.
pub(super) fn untyped(cell: ValueRef<'_>) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(int) => Value::Int(int),
        ValueRef::Real(float) => {
            number(cell).map_or_else(|| float.to_string().into(), Value::Decimal)
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            String::from_utf8_lossy(bytes).as_ref().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONEY: Stored = Stored::Decimal { scale: Some(2) };

    #[test]
    fn float_noise_is_forgiven_and_real_digits_are_not() {
        let read = |float| from_sql(ValueRef::Real(float), MONEY).map(|value| value.to_string());
        assert_eq!(read(0.3 - 0.1).unwrap(), "0.20");
        assert_eq!(read(1_000_000.1 - 1_000_000.0).unwrap(), "0.10");
        assert_eq!(read(50.0).unwrap(), "50.00");
        for float in [1.005, 0.200_001, 123_456_789_012.345, f64::INFINITY] {
            assert!(read(float).is_err(), "{float}");
        }
    }

    #[test]
    fn a_decimal_that_a_float_cannot_hold_is_not_bound() {
        let bind = |digits: &str| to_sql(&Value::Decimal(digits.parse().unwrap())).is_ok();
        assert!(bind("9999999999999.99"));
        assert!(!bind("99999999999999.99"));
    }

    #[test]
    fn declared_types() {
        assert_eq!(stored("decimal(10, 2)"), Some(MONEY));
        assert_eq!(stored("NUMERIC(10)"), Some(Stored::Decimal { scale: Some(0) }));
        assert_eq!(stored("NUMERIC"), Some(Stored::Decimal { scale: None }));
        assert_eq!(stored("datetime"), Some(Stored::Timestamp));
        assert_eq!(stored("BLOB"), None);
    }
}
