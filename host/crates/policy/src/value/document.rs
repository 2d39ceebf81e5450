//! Reading back JSON that Proviso wrote, of which an agent chose some parts.
//!
//! serde_json's own reader for a `Value` takes certain keys as instructions to itself, so every
//! field that holds a `Value` is read by one of these instead.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// How deep a document may nest. It is serde_json's own limit.
const MAX_DEPTH: usize = 128;

/// A record of ours. The documents in it count their depth from their own start.
pub fn record<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let record = T::deserialize(&mut reader)?;
    reader.end().map(|()| record)
}

pub fn parse(text: &str) -> serde_json::Result<Value> {
    Document { depth: MAX_DEPTH }.deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// It leaves room for the lists and the objects that an expression can put around a document.
pub fn any<'de, D: Deserializer<'de>>(reader: D) -> Result<Value, D::Error> {
    Document { depth: 4 * MAX_DEPTH }.deserialize(reader)
}

pub fn optional<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Value>, D::Error> {
    Ok(Some(any(reader)?).filter(|value| !value.is_null()))
}

pub fn list<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<Value>, D::Error> {
    let Value::Array(items) = any(reader)? else { return Err(D::Error::custom("expected a list")) };
    Ok(items)
}

pub fn object<'de, D: Deserializer<'de>>(reader: D) -> Result<Map<String, Value>, D::Error> {
    let Value::Object(fields) = any(reader)? else {
        return Err(D::Error::custom("expected an object"));
    };
    Ok(fields)
}

#[derive(Clone, Copy)]
struct Document {
    /// How many more levels it may have.
    depth: usize,
}

impl Document {
    fn inner<E: Error>(self) -> Result<Self, E> {
        let depth = self.depth.checked_sub(1).ok_or_else(|| E::custom("it nests too deeply"))?;
        Ok(Self { depth })
    }
}

impl<'de> DeserializeSeed<'de> for Document {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Document {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let (inner, mut fields) = (self.inner()?, Map::new());
        while let Some(key) = given.next_key()? {
            fields.insert(key, given.next_value_seed(inner)?);
        }
        Ok(Value::Object(fields))
    }
}
