//! Typed args: what an agent's JSON must look like, and the only way that it becomes a value.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::value::{
    Decimal, DecimalError, Json, Moment, Pattern, Text, Type, Value, clip, suggest, time,
    to_json_text,
};

#[derive(Clone, Debug)]
pub struct Schema {
    pub kind: Kind,
    /// Bounds on the value, or on the length of a string or a list.
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub optional: bool,
    /// Whether an object drops the keys that it does not declare, and is not rejected for them.
    pub ignores_unknown: bool,
    pub about: Option<String>,
    pub spelling: Spelling,
}

/// Where and how a service's answer has a field, if not under its own name and as its type is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spelling {
    pub key: Option<String>,
    /// In lower case.
    pub header: Option<String>,
    /// For a time that is a count since 1970.
    pub nanos_each: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    String { pattern: Option<Pattern> },
    Int,
    Decimal { scale: Option<u32> },
    Bool,
    Date,
    Timestamp,
    Enum(Arc<[Text]>),
    List { of: Box<Schema>, unique: bool },
    Object(IndexMap<Text, Schema>),
}

/// What is wrong with a value, as a sentence that starts with its path.
type Result<T> = std::result::Result<T, String>;

impl Kind {
    pub(crate) fn default_max(&self) -> Option<Value> {
        match self {
            Self::String { .. } => Some(Value::Int(16_384)),
            Self::List { .. } => Some(Value::Int(1_000)),
            _ => None,
        }
    }
}

impl Schema {
    pub fn new(kind: Kind) -> Self {
        let max = kind.default_max();
        Self {
            kind,
            min: None,
            max,
            optional: false,
            ignores_unknown: false,
            about: None,
            spelling: Spelling::default(),
        }
    }

    /// Whether it or any part of it passes the test.
    pub(crate) fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match &self.kind {
                Kind::List { of, .. } => of.has(test),
                Kind::Object(fields) => fields.values().any(|field| field.has(test)),
                _ => false,
            }
    }

    /// How many declarations it has, itself included.
    pub(crate) fn size(&self) -> usize {
        1 + match &self.kind {
            Kind::List { of, .. } => of.size(),
            Kind::Object(fields) => fields.values().map(Self::size).sum(),
            _ => 0,
        }
    }

    pub fn ty(&self) -> Type {
        match &self.kind {
            Kind::String { .. } => Type::String,
            Kind::Int => Type::Int,
            Kind::Decimal { .. } => Type::Decimal,
            Kind::Bool => Type::Bool,
            Kind::Date => Type::Date,
            Kind::Timestamp => Type::Timestamp,
            Kind::Enum(members) => Type::Enum(members.clone()),
            Kind::List { of, .. } => Type::list(of.ty()),
            Kind::Object(fields) => {
                Type::record(fields.iter().map(|(name, field)| (name.clone(), field.ty())))
            }
        }
    }

    /// Each part that is optional, itself included. `path` is what to call it.
    pub(crate) fn optional_paths(&self, path: &str) -> Vec<String> {
        let mut paths = Vec::from_iter(self.optional.then(|| path.to_owned()));
        match &self.kind {
            Kind::List { of, .. } => paths.extend(of.optional_paths(&format!("{path}[]"))),
            Kind::Object(fields) => paths.extend(
                fields
                    .iter()
                    .flat_map(|(name, field)| field.optional_paths(&format!("{path}.{name}"))),
            ),
            _ => {}
        }
        paths
    }

    /// Reads JSON text. `path` is what to call the value in an error.
    pub fn read(&self, path: &str, text: &str) -> Result<Value> {
        let json = Json::parse(text).map_err(|error| match error.is_data() {
            true => format!(
                "{path} has a {}",
                error.to_string().split(" at line ").next().unwrap_or_default()
            ),
            false if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => {
                format!("{path} has half of a surrogate pair, which is no character")
            }
            false => format!("{path} is not valid JSON: {error}"),
        })?;
        let wrong =
            |json: &Json| format!("{path} must be {}, not {}", self.expected(), json.kind());
        let unreadable = || format!("{path} must be {}", self.expected());
        let value = match (&self.kind, &json) {
            (_, Json::Null) if self.optional => return Ok(Value::Null),
            (Kind::Bool, Json::Bool(value)) => Value::Bool(*value),
            (Kind::Int, Json::Number(digits)) => match digits.parse().and_then(Decimal::to_int) {
                Ok(int) => Value::Int(int),
                Err(DecimalError::Overflow) => return Err(format!("{path} is out of range")),
                Err(_) => return Err(unreadable()),
            },
            (Kind::Decimal { scale }, Json::Number(digits)) => decimal(path, digits, *scale)?,
            (Kind::Decimal { scale }, Json::String(digits)) => decimal(path, digits, *scale)?,
            (Kind::String { pattern }, Json::String(text)) => {
                self.within(path, &length(text.chars().count()), " characters long")?;
                return string(path, text, pattern.as_ref());
            }
            (Kind::Date, Json::String(text)) => {
                Value::Date(time::date(text).ok_or_else(unreadable)?)
            }
            (Kind::Timestamp, Json::String(text)) => {
                Value::Timestamp(Moment::parse_with_offset(text).ok_or_else(unreadable)?)
            }
            (Kind::Enum(members), Json::String(text)) => Value::String(
                members.iter().find(|member| ***member == **text).ok_or_else(unreadable)?.clone(),
            ),
            (Kind::List { of, unique }, Json::Array(items)) => {
                self.within(path, &length(items.len()), " items long")?;
                return list(path, items.iter().map(|item| item.get()), of, *unique);
            }
            (Kind::Object(fields), Json::Object(given)) => {
                let given = given.iter().map(|(key, value)| (key.as_str(), value.get()));
                let kept =
                    given.filter(|(key, _)| !self.ignores_unknown || fields.contains_key(*key));
                object(path, fields, kept.collect())?
            }
            _ => return Err(wrong(&json)),
        };
        self.within(path, &value, "")?;
        Ok(value)
    }

    /// Reads an object from `key=value` pairs, where a string needs no quotes.
    pub fn read_pairs(&self, path: &str, pairs: &[(String, String)]) -> Result<Value> {
        let fields = pairs.iter().map(|(key, text)| {
            let is_json = match &self.kind {
                Kind::Object(fields) => fields.get(key.as_str()).is_some_and(|field| {
                    matches!(
                        field.kind,
                        Kind::Int | Kind::Bool | Kind::List { .. } | Kind::Object(_)
                    )
                }),
                _ => false,
            };
            let value = if is_json && Json::parse(text).is_ok() {
                text.clone()
            } else {
                to_json_text(text)
            };
            format!("{}:{value}", to_json_text(key))
        });
        self.read(path, &format!("{{{}}}", fields.collect::<Vec<_>>().join(",")))
    }

    fn expected(&self) -> String {
        match &self.kind {
            Kind::String { .. } => "a string".into(),
            Kind::Int => "a whole number".into(),
            Kind::Decimal { .. } => "a decimal number".into(),
            Kind::Bool => "true or false".into(),
            Kind::Date => "a date such as 2025-01-31".into(),
            Kind::Timestamp => "a timestamp such as 2025-01-31T09:00:00Z".into(),
            Kind::Enum(members) => format!("one of `{}`", members.join("`, `")),
            Kind::List { .. } => "a list".into(),
            Kind::Object(_) => "an object".into(),
        }
    }

    fn within(&self, path: &str, value: &Value, unit: &str) -> Result<()> {
        match (&self.min, &self.max) {
            (Some(min), _) if value.compare(min).is_none_or(|order| order.is_lt()) => {
                Err(format!("{path} must be at least {min}{unit}"))
            }
            (_, Some(max)) if value.compare(max).is_none_or(|order| order.is_gt()) => {
                Err(format!("{path} must be at most {max}{unit}"))
            }
            _ => Ok(()),
        }
    }
}

fn length(count: usize) -> Value {
    Value::Int(count.try_into().unwrap_or(i64::MAX))
}

fn decimal(path: &str, digits: &str, scale: Option<u32>) -> Result<Value> {
    let number = digits
        .parse::<Decimal>()
        .and_then(|number| scale.map_or(Ok(number), |scale| number.rescaled(scale)));
    number.map(Value::Decimal).map_err(|error| match error {
        DecimalError::Inexact => {
            format!("{path} may have at most {} decimal places", scale.unwrap_or(0))
        }
        DecimalError::Overflow => format!("{path} has too many digits"),
        _ => format!("{path} must be a decimal number such as 12.50"),
    })
}

fn string(path: &str, text: &str, pattern: Option<&Pattern>) -> Result<Value> {
    match pattern {
        // SQLite's functions stop at one, so a check and an effect would see different strings.
        _ if text.contains('\0') => Err(format!("{path} must not contain a NUL character")),
        Some(pattern) if !pattern.is_match(text) => Err(format!("{path} must match {pattern}")),
        _ => Ok(text.into()),
    }
}

fn list<'a>(
    path: &str,
    items: impl Iterator<Item = &'a str>,
    of: &Schema,
    unique: bool,
) -> Result<Value> {
    let mut seen = HashSet::new();
    let items = items.enumerate().map(|(index, text)| {
        let item = of.read(&format!("{path}[{index}]"), text)?;
        if unique && !seen.insert(item.key()) {
            return Err(format!("{path}[{index}] repeats an earlier item"));
        }
        Ok(item)
    });
    items.collect()
}

fn object(
    path: &str,
    fields: &IndexMap<Text, Schema>,
    given: IndexMap<&str, &str>,
) -> Result<Value> {
    if let Some(key) = given.keys().find(|key| !fields.contains_key(**key)) {
        return Err(format!(
            "{path} has an unknown key `{}`: {}",
            clip(key, 64),
            suggest(key, fields.keys())
        ));
    }
    let values = fields.iter().map(|(name, field)| match given.get(&**name) {
        Some(text) => Ok((name.clone(), field.read(&format!("{path}.{name}"), text)?)),
        None if field.optional => Ok((name.clone(), Value::Null)),
        None => Err(format!("{path}.{name} is required")),
    });
    values.collect::<Result<_>>().map(Value::Record)
}
