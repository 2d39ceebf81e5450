//! The static types of the expression language.

use std::fmt;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::{Decimal, Json, Moment, Record, Text, Value, time};

/// Any value may also be null: SQL columns and optional args make that unknowable at load.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// The type of `null`, and of the items of `[]`. It fits wherever another type does.
    Null,
    Bool,
    Int,
    Decimal,
    String,
    /// A string from a known set, so that a misspelt member is a load error.
    Enum(Arc<[Text]>),
    Date,
    Timestamp,
    Duration,
    Json,
    List(Arc<Type>),
    Record(Arc<[(Text, Type)]>),
}

impl Type {
    pub fn list(item: Type) -> Self {
        Self::List(Arc::new(item))
    }

    pub fn record<N: Into<Text>>(fields: impl IntoIterator<Item = (N, Type)>) -> Self {
        Self::Record(fields.into_iter().map(|(name, ty)| (name.into(), ty)).collect())
    }

    /// The type of a literal or of a TOML scalar.
    pub fn of_scalar(value: &Value) -> Self {
        match value {
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Int,
            Value::Decimal(_) => Self::Decimal,
            Value::String(_) => Self::String,
            Value::Date(_) => Self::Date,
            Value::Timestamp(_) => Self::Timestamp,
            _ => Self::Null,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Decimal)
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::String | Self::Enum(_))
    }

    pub fn is_ordered(&self) -> bool {
        !matches!(self, Self::Null | Self::Json | Self::List(_) | Self::Record(_))
    }

    /// The narrowest type that holds the values of both, if there is one.
    pub fn unify(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Self::Null, ty) | (ty, Self::Null) => ty.clone(),
            (a, b) if a.is_number() && b.is_number() => Self::Decimal,
            (a, b) if a.is_string() && b.is_string() => Self::String,
            (Self::List(a), Self::List(b)) => Self::list(a.unify(b)?),
            (Self::Record(a), Self::Record(b)) if a.len() == b.len() => {
                let fields =
                    a.iter().map(|(name, ty)| Some((name.clone(), ty.unify(other.field(name)?)?)));
                Self::Record(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Whether it is `part`, or has that among its items or fields.
    pub fn contains(&self, part: &Type) -> bool {
        match self {
            Self::List(item) => item.contains(part),
            Self::Record(fields) => fields.iter().any(|(_, ty)| ty.contains(part)),
            _ => self == part,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Type> {
        let Self::Record(fields) = self else { return None };
        fields.iter().find_map(|(field, ty)| (&**field == name).then_some(ty))
    }

    /// Reads JSON as a value of this type. A field that is missing is null, and one that the type
    /// does not have is left out. The error says where, and quotes nothing.
    pub fn read(&self, path: &str, text: &str) -> Result<Value, String> {
        let json = Json::parse(text).map_err(|_| format!("{path} is not sound JSON"))?;
        let value = match (self, &json) {
            (_, Json::Null) => Some(Value::Null),
            (Self::Json, _) => {
                RawValue::from_string(text.to_owned()).ok().map(|raw| Value::Json(raw.into()))
            }
            (Self::Bool, Json::Bool(value)) => Some(Value::Bool(*value)),
            (Self::Int, Json::Number(digits)) => {
                digits.parse().and_then(Decimal::to_int).ok().map(Value::Int)
            }
            (Self::Decimal, Json::Number(digits)) => digits.parse().ok().map(Value::Decimal),
            (Self::Decimal, Json::String(digits)) => digits.parse().ok().map(Value::Decimal),
            (Self::String, Json::String(text)) => Some(text.as_str().into()),
            (Self::Enum(members), Json::String(text)) => {
                members.iter().find(|member| ***member == **text).cloned().map(Value::String)
            }
            (Self::Date, Json::String(text)) => time::date(text).map(Value::Date),
            (Self::Timestamp, Json::String(text)) => Moment::parse(text).map(Value::Timestamp),
            (Self::Duration, Json::String(text)) => time::duration(text).map(Value::Duration),
            (Self::List(ty), Json::Array(items)) => {
                let path = format!("an item of {path}");
                Some(
                    items
                        .iter()
                        .map(|item| ty.read(&path, item.get()))
                        .collect::<Result<_, _>>()?,
                )
            }
            (Self::Record(fields), Json::Object(given)) => {
                let values = fields.iter().map(|(name, ty)| {
                    let text = given.get(&**name).map_or("null", |raw| raw.get());
                    Ok((name.clone(), ty.read(&format!("{path}.{name}"), text)?))
                });
                Some(Value::Record(values.collect::<Result<_, String>>()?))
            }
            _ => None,
        };
        value.ok_or_else(|| format!("{path} should be {self}, but it is {}", json.kind()))
    }

    /// Turns the ints of `value` into decimals wherever this type has decimals. Without it, `/`
    /// would truncate a value that the manifest's author knows as a decimal.
    pub fn widen(&self, value: &Value) -> Value {
        match (self, value) {
            (Self::Decimal, Value::Int(int)) => Value::Decimal((*int).into()),
            (Self::List(ty), Value::List(items)) => {
                items.iter().map(|item| ty.widen(item)).collect()
            }
            (Self::Record(_), Value::Record(record)) => {
                let values = record.iter().map(|(name, value)| match self.field(name) {
                    Some(ty) => ty.widen(value),
                    None => value.clone(),
                });
                Value::Record(Record::new(record.names.clone(), values.collect::<Vec<_>>()))
            }
            _ => value.clone(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Decimal => "decimal",
            Self::String | Self::Enum(_) => "string",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Duration => "duration",
            Self::Json => "json",
            Self::List(item) => return write!(f, "list of {item}"),
            Self::Record(fields) => {
                let names: Vec<_> = fields.iter().map(|(name, _)| &**name).collect();
                return write!(f, "object {{{}}}", names.join(", "));
            }
        })
    }
}
