//! JSON from outside, read without loss: a number keeps its digits, and a repeated key is an error.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

/// One level of a JSON document. What it contains stays text until it is asked for, so a reader
/// goes only as deep as its schema does.
#[derive(Debug)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(String),
    Array(Vec<&'a RawValue>),
    Object(IndexMap<String, &'a RawValue>),
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        let text = serde_json::from_str::<&RawValue>(text)?.get();
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'"') => Self::String(serde_json::from_str(text)?),
            Some(b'[') => Self::Array(serde_json::from_str(text)?),
            Some(b'{') => Self::Object(serde_json::from_str::<Object>(text)?.0),
            _ => Self::Number(text),
        })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a bool",
            Self::Number(_) => "a number",
            Self::String(_) => "a string",
            Self::Array(_) => "a list",
            Self::Object(_) => "an object",
        }
    }

    /// What to show of text that may be anything: the document if it is sound and small, with its
    /// fractions as strings, and otherwise the text itself.
    pub fn echo(text: &str) -> serde_json::Value {
        const MAX_BYTES: usize = 2048;
        const MAX_DEPTH: usize = 16;
        let tree = (text.len() <= MAX_BYTES).then(|| tree(text, MAX_DEPTH)).flatten();
        tree.unwrap_or_else(|| clip(text, MAX_BYTES).into())
    }
}

fn tree(text: &str, depth: usize) -> Option<serde_json::Value> {
    let inner = |raw: &RawValue| tree(raw.get(), depth.checked_sub(1)?);
    Some(match Json::parse(text).ok()? {
        Json::Null => serde_json::Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(digits) => digits.parse::<i64>().map_or_else(|_| digits.into(), Into::into),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(inner).collect::<Option<_>>()?,
        Json::Object(fields) => {
            fields.into_iter().map(|(key, raw)| Some((key, inner(raw)?))).collect::<Option<_>>()?
        }
    })
}

/// Shortens text for a message, and says that it did.
pub fn clip(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}… ({} bytes)", &text[..text.floor_char_boundary(max_bytes)], text.len()).into()
}

struct Object<'a>(IndexMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(IndexMap::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, _>()? {
            if self.0.contains_key(&key) {
                return Err(A::Error::custom(format!("repeated key `{}`", clip(&key, 64))));
            }
            self.0.insert(key, value);
        }
        Ok(self)
    }
}
