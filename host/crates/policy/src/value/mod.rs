//! The values and types that every other module shares. No I/O.

mod column;
mod decimal;
pub mod document;
mod http;
mod json;
mod moment;
mod pattern;
mod service;
mod suggest;
pub mod time;
mod time_form;
mod types;
pub mod unseen;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, civil::Date};
use serde::ser::{Serialize, Serializer};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use column::{
    Access, Basis, Column, Declared, Described, Draft, Footprint, Purpose, SqlProblem, Statement,
    Stored, Touch, Touched,
};
pub use decimal::{Decimal, DecimalError, Rounding};
pub use http::{Body, Outgoing, Response};
pub use json::{Json, clip};
pub use moment::Moment;
pub use pattern::Pattern;
pub use service::{Address, Child, OAuth2, Place, Service, Setting, Tls};
pub use suggest::suggest;
pub use time_form::TimeForm;
pub use types::Type;

/// A name or a string. Cloning one copies no text.
pub type Text = Arc<str>;

/// A value of the expression language. There is no floating-point case.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Decimal(Decimal),
    String(Text),
    Date(Date),
    Timestamp(Moment),
    Duration(SignedDuration),
    /// A JSON document that is passed along and never looked into.
    Json(Arc<RawValue>),
    List(Arc<[Value]>),
    Record(Record),
}

/// Named fields in their declared order. The rows of one statement share their names.
#[derive(Clone, Debug, Default)]
pub struct Record {
    names: Arc<Vec<Text>>,
    values: Arc<[Value]>,
}

impl Record {
    pub fn new(names: Arc<Vec<Text>>, values: impl Into<Arc<[Value]>>) -> Self {
        let values = values.into();
        debug_assert_eq!(names.len(), values.len());
        Self { names, values }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find_map(|(field, value)| (&**field == name).then_some(value))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Text, &Value)> {
        self.names.iter().zip(self.values.iter())
    }
}

impl<N: Into<Text>> FromIterator<(N, Value)> for Record {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(fields: I) -> Self {
        let (names, values): (Vec<_>, Vec<_>) =
            fields.into_iter().map(|(name, value)| (name.into(), value)).unzip();
        Self::new(Arc::new(names), values)
    }
}

impl Value {
    pub fn record<N: Into<Text>>(fields: impl IntoIterator<Item = (N, Value)>) -> Self {
        Self::Record(fields.into_iter().collect())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// An int or a decimal, as a decimal.
    pub fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Int(int) => Some((*int).into()),
            Self::Decimal(decimal) => Some(*decimal),
            _ => None,
        }
    }

    /// Orders two values of one ordered type. Ints and decimals count as one type.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::Duration(a), Self::Duration(b)) => a.cmp(b),
            _ => self.as_decimal()?.cmp(&other.as_decimal()?),
        })
    }

    /// Text that two values of one type share exactly when they are equal: `1.50` and `1.5` have
    /// one key.
    pub fn key(&self) -> String {
        match self {
            Self::Int(int) => int.to_string(),
            Self::Decimal(decimal) => decimal.normalized().to_string(),
            Self::List(items) => {
                format!("[{}]", items.iter().map(Self::key).collect::<Vec<_>>().join(","))
            }
            Self::Record(record) => {
                let mut fields: Vec<_> = record
                    .iter()
                    .map(|(name, value)| format!("{name:?}:{}", value.key()))
                    .collect();
                fields.sort();
                format!("{{{}}}", fields.join(","))
            }
            other => to_json_text(other),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::String(text) => (**text).into(),
            // One that nests too deeply is shown as its text.
            Self::Json(raw) => document::parse(raw.get()).unwrap_or_else(|_| raw.get().into()),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Record(record) => {
                record.iter().map(|(name, value)| (&**name, value.to_json())).collect()
            }
            Self::Decimal(_) | Self::Date(_) | Self::Timestamp(_) | Self::Duration(_) => {
                self.to_string().into()
            }
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Json(a), Self::Json(b)) => a.get() == b.get(),
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Record(a), Self::Record(b)) => {
                a.names.len() == b.names.len()
                    && a.iter().all(|(name, value)| b.get(name) == Some(value))
            }
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}

/// How a value reads inside a sentence: strings bare, lists with commas.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Decimal(value) => value.fmt(f),
            Self::String(value) => value.fmt(f),
            Self::Date(value) => value.fmt(f),
            Self::Timestamp(value) => value.fmt(f),
            Self::Duration(value) => write!(f, "{value:#}"),
            Self::List(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                write!(f, "{}{item}", if index == 0 { "" } else { ", " })
            }),
            Self::Json(_) | Self::Record(_) => f.write_str(&to_json_text(self)),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int(value) => serializer.serialize_i64(*value),
            Self::String(value) => serializer.serialize_str(value),
            Self::Json(value) => value.serialize(serializer),
            Self::List(items) => serializer.collect_seq(items.iter()),
            Self::Record(record) => {
                serializer.collect_map(record.iter().map(|(name, value)| (&**name, value)))
            }
            Self::Decimal(_) | Self::Date(_) | Self::Timestamp(_) | Self::Duration(_) => {
                serializer.collect_str(self)
            }
        }
    }
}

/// Serializes one of Proviso's own types.
#[expect(clippy::expect_used, reason = "our types have string keys and no fallible fields")]
pub fn to_json_text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("serializable as JSON")
}

/// SHA-256, in lower-case hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
