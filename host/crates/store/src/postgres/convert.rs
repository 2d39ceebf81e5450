//! Between our values and PostgreSQL's. They go out as text, which the server reads as any type,
//! and come back in its binary forms.

use std::error::Error;

use bytes::BytesMut;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use proviso_policy::value::{Decimal, Moment, Stored, TimeForm, Type, Value, time, to_json_text};
use serde_json::value::RawValue;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type as Pg, to_sql_checked};

type Converted<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Debug)]
pub(super) struct Param(Option<String>);

impl Param {
    /// `ty` is the type that the server expects there.
    pub fn new(value: &Value, ty: &Pg) -> Self {
        Self(match (value, ty.kind()) {
            (Value::Null, _) => None,
            (Value::List(items), Kind::Array(of)) => {
                let items = items.iter().map(|item| match Self::new(item, of).0 {
                    Some(text) => {
                        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                    }
                    None => "NULL".to_owned(),
                });
                Some(format!("{{{}}}", items.collect::<Vec<_>>().join(",")))
            }
            (Value::Timestamp(Moment::FIRST), _) => Some("-infinity".to_owned()),
            (Value::Timestamp(Moment::LAST), _) => Some("infinity".to_owned()),
            (Value::Duration(length), _) => Some(format!("{} microseconds", length.as_micros())),
            (Value::List(_), _) => Some(to_json_text(value)),
            _ => Some(value.to_string()),
        })
    }
}

impl ToSql for Param {
    fn to_sql(&self, _: &Pg, out: &mut BytesMut) -> Converted<IsNull> {
        Ok(self.0.as_ref().map_or(IsNull::Yes, |text| {
            out.extend_from_slice(text.as_bytes());
            IsNull::No
        }))
    }

    fn accepts(_: &Pg) -> bool {
        true
    }

    fn encode_format(&self, _: &Pg) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// Left to guess, the server would compare two decimals as text. A string may be meant as a uuid
/// or an enum, and a list as an array or as JSON, so those it may guess.
pub(super) fn param_type(ty: &Type) -> Pg {
    match ty {
        Type::Bool => Pg::BOOL,
        Type::Int => Pg::INT8,
        Type::Decimal => Pg::NUMERIC,
        Type::Date => Pg::DATE,
        Type::Timestamp => Pg::TIMESTAMPTZ,
        Type::Duration => Pg::INTERVAL,
        _ => Pg::UNKNOWN,
    }
}

/// What a column of this type and modifier means to us.
pub(super) fn stored(ty: &Pg, modifier: i32) -> Option<Stored> {
    Some(match (ty.name(), ty.kind()) {
        (_, Kind::Enum(_)) => Stored::String,
        (_, Kind::Domain(base)) => stored(base, modifier)?,
        (_, Kind::Array(of)) => Stored::List(stored(of, modifier)?.as_item()?),
        ("bool", _) => Stored::Bool,
        ("int2" | "int4" | "int8", _) => Stored::Int,
        ("numeric", _) => match u32::try_from(modifier - 4).ok().map(|bits| bits & 0x7ff) {
            // The scale is in the low bits, after a header of four. These are negative ones.
            Some(1001..) => return None,
            scale => Stored::Decimal { scale },
        },
        ("float4", _) => Stored::ShortFloat,
        ("float8", _) => Stored::Float,
        ("text" | "varchar" | "bpchar" | "name" | "citext" | "uuid" | "void", _) => Stored::String,
        ("date", _) => Stored::Date,
        ("timestamp" | "timestamptz", _) => Stored::Timestamp,
        ("json" | "jsonb", _) => Stored::Json,
        _ => return None,
    })
}

/// A cell by its own type alone.
pub(super) struct Cell(pub Value);

impl<'a> FromSql<'a> for Cell {
    fn from_sql(ty: &Pg, raw: &'a [u8]) -> Converted<Self> {
        let json = |bytes: &[u8]| -> Converted<Value> {
            Ok(Value::Json(RawValue::from_string(str::from_utf8(bytes)?.to_owned())?.into()))
        };
        Ok(Self(match (ty.name(), ty.kind()) {
            (_, Kind::Domain(base)) => Self::from_sql(base, raw)?.0,
            (_, Kind::Array(_)) => {
                Vec::<Self>::from_sql(ty, raw)?.into_iter().map(|cell| cell.0).collect()
            }
            ("bool", _) => Value::Bool(bool::from_sql(ty, raw)?),
            ("int2", _) => Value::Int(i16::from_sql(ty, raw)?.into()),
            ("int4", _) => Value::Int(i32::from_sql(ty, raw)?.into()),
            ("int8", _) => Value::Int(i64::from_sql(ty, raw)?),
            ("float4", _) => Value::Decimal(f32::from_sql(ty, raw)?.to_string().parse()?),
            ("float8", _) => Value::Decimal(f64::from_sql(ty, raw)?.to_string().parse()?),
            ("numeric", _) => {
                Value::Decimal(numeric(raw).ok_or("not a finite decimal of 38 digits")?)
            }
            ("date", _) => {
                let micros = i64::from(i32::from_sql(ty, raw)?).saturating_mul(86_400_000_000);
                Value::Date(moment(micros)?.0.date())
            }
            ("timestamp" | "timestamptz", _) => Value::Timestamp(moment(i64::from_sql(ty, raw)?)?),
            ("json", _) => json(raw)?,
            ("jsonb", _) => json(raw.get(1..).unwrap_or_default())?,
            ("uuid", _) if raw.len() == 16 => {
                [&raw[..4], &raw[4..6], &raw[6..8], &raw[8..10], &raw[10..]]
                    .map(hex::encode)
                    .join("-")
                    .into()
            }
            ("bpchar", _) => str::from_utf8(raw)?.trim_end_matches(' ').into(),
            _ if stored(ty, -1) == Some(Stored::String) => str::from_utf8(raw)?.into(),
            _ => return Err("an unknown type".into()),
        }))
    }

    fn from_sql_null(_: &Pg) -> Converted<Self> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Pg) -> bool {
        true
    }
}

/// A `timestamp` has no zone of its own, and is what a clock in `zone` showed.
pub(super) fn cell(row: &tokio_postgres::Row, at: usize, zone: Option<&TimeZone>) -> Option<Value> {
    fn placed(value: Value, ty: &Pg, zone: &TimeZone) -> Option<Value> {
        match (value, ty.kind()) {
            (value, Kind::Domain(base)) => placed(value, base, zone),
            (Value::List(items), Kind::Array(of)) => {
                items.iter().map(|item| placed(item.clone(), of, zone)).collect()
            }
            (Value::Timestamp(shown), _)
                if *ty == Pg::TIMESTAMP && ![Moment::FIRST, Moment::LAST].contains(&shown) =>
            {
                Moment::shown_in(shown.0, zone).map(Value::Timestamp)
            }
            (value, _) => Some(value),
        }
    }
    let Cell(value) = row.try_get(at).ok()?;
    match zone {
        Some(zone) => placed(value, row.columns()[at].type_(), zone),
        None => Some(value),
    }
}

/// PostgreSQL counts from 2000, and has the infinities at the ends of the count.
fn moment(micros: i64) -> Converted<Moment> {
    const EPOCH: Moment = Moment(DateTime::constant(2000, 1, 1, 0, 0, 0, 0));
    Ok(match micros {
        i64::MIN => Moment::FIRST,
        i64::MAX => Moment::LAST,
        _ => EPOCH.plus(SignedDuration::from_micros(micros)).ok_or("after the year 9999")?,
    })
}

/// Sixteen-bit words: a count, the weight of the first digit, a sign, a scale, and then digits in
/// base 10,000. NaN and the infinities have signs of their own.
fn numeric(raw: &[u8]) -> Option<Decimal> {
    let words: Vec<_> = raw.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word)).collect();
    let [_, weight, sign @ (0 | 0x4000), scale, digits @ ..] = &words[..] else { return None };
    let units = digits
        .iter()
        .try_fold(0i128, |units, digit| units.checked_mul(10_000)?.checked_add((*digit).into()))?;
    let exponent = 4 * (i32::from(*weight) + 1 - i32::try_from(digits.len()).ok()?);
    let number: Decimal =
        format!("{}{units}e{exponent}", if *sign == 0 { "" } else { "-" }).parse().ok()?;
    Some(number.rescaled(u32::try_from(*scale).ok()?).unwrap_or(number))
}

/// Takes a cell as the type that the manifest knows it by. The error completes "column `name` …".
pub(super) fn typed(cell: Option<Value>, stored: Stored) -> Result<Value, String> {
    let number = |value: &Value| match value {
        Value::String(digits) => digits.parse().ok(),
        other => other.as_decimal(),
    };
    let since = |length| Moment::from_unix(length).map(Value::Timestamp);
    let value = cell.and_then(|value| match (stored, &value) {
        (_, Value::Null) | (Stored::Json, Value::Json(_)) | (Stored::List(_), Value::List(_)) => {
            Some(value)
        }
        (Stored::MinorUnits { scale }, _) => {
            Decimal::new(value.as_decimal()?.to_int().ok()?.into(), scale).ok().map(Value::Decimal)
        }
        (Stored::Decimal { scale: Some(scale) }, _) => {
            number(&value)?.padded(scale).ok().map(Value::Decimal)
        }
        (Stored::Decimal { scale: None } | Stored::Float | Stored::ShortFloat, _) => {
            number(&value).map(Value::Decimal)
        }
        (Stored::Int, Value::Decimal(number)) => number.to_int().ok().map(Value::Int),
        (Stored::Bool, Value::Int(flag @ (0 | 1))) => Some(Value::Bool(*flag == 1)),
        (Stored::String, Value::Int(int)) => Some(int.to_string().into()),
        (Stored::Date, Value::String(text)) => time::date(text).map(Value::Date),
        (Stored::Timestamp | Stored::Time(_), Value::String(text)) => {
            Moment::parse(text).map(Value::Timestamp)
        }
        (Stored::Timestamp | Stored::Time(TimeForm::Unix), Value::Int(seconds)) => {
            since(SignedDuration::from_secs(*seconds))
        }
        (Stored::Time(TimeForm::UnixMillis), Value::Int(millis)) => {
            since(SignedDuration::from_millis(*millis))
        }
        (Stored::Time(TimeForm::UnixMicros), Value::Int(micros)) => {
            since(SignedDuration::from_micros(*micros))
        }
        (Stored::Json, Value::String(text)) => Type::Json.read("", text).ok(),
        _ => (Type::of_scalar(&value) == stored.ty()).then_some(value),
    });
    value.ok_or_else(|| match stored {
        Stored::Decimal { scale: Some(scale) } => format!(
            "holds a value that is not a finite number, or has more than {scale} decimal places"
        ),
        _ => format!("holds a value that is not a valid {}", stored.ty()),
    })
}
