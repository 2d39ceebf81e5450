//! A JSON object whose values stay as their text. So a number keeps its digits, a schema the order
//! of its properties, and a provider's signature its bytes.

use indexmap::IndexMap;
use proviso_policy::value::{clip, document, to_json_text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::{RawValue, to_raw_value};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(pub IndexMap<String, Box<RawValue>>);

impl Fields {
    pub fn new() -> Self {
        Self::default()
    }

    /// An object with only its `type`.
    pub fn of(kind: &str) -> Self {
        Self::new().with("type", kind)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|error| clip(&error.to_string(), 200).into_owned())
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.0.insert(key.to_owned(), to_raw_value(&value).unwrap_or_default());
        self
    }

    pub fn with_some(self, key: &str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |fields, value| fields.with(key, value))
    }

    /// Where both have a key, `other` wins.
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(other.0.clone());
        self
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn without(mut self, keys: &[&str]) -> Self {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
        self
    }

    pub fn without_nulls(mut self) -> Self {
        self.0.retain(|_, value| value.get() != "null");
        self
    }

    /// Removes a field. One that is null counts as absent.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, String> {
        let value = self.0.shift_remove(key).unwrap_or_default();
        serde_json::from_str(value.get())
            .map_err(|error| format!("its `{key}`: {}", clip(&error.to_string(), 200)))
    }

    /// Removes a field that is a string.
    pub fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        let value = self.0.shift_remove(key).unwrap_or_default();
        serde_json::from_str(&without_halves(value.get()))
            .map_err(|_| format!("its `{key}` is no string"))
    }

    /// A field to look into. It is null if it is absent.
    pub fn json(&self, key: &str) -> Json {
        let value = self.0.get(key).map(|value| without_halves(value.get()));
        value.and_then(|value| document::parse(&value).ok()).unwrap_or_default()
    }

    pub fn to_text(&self) -> String {
        to_json_text(self)
    }
}

/// JSON text in which each half of a surrogate pair that stands alone is U+FFFD. Models and
/// JavaScript both cut text in the middle of a pair.
pub(super) fn without_halves(json: &str) -> String {
    replace_halves(json, |_| r"\ufffd".to_owned())
}

/// A call's arguments as text, whether they came as a string or as an object. Half of a surrogate
/// pair is left in them as its escape, so that the gate refuses it and does not act on a guess.
pub(super) fn arguments(given: &RawValue) -> String {
    let escaped = replace_halves(given.get(), |half| format!(r"\{half}"));
    serde_json::from_str(&escaped).unwrap_or_else(|_| given.get().to_owned())
}

fn replace_halves(json: &str, replace: impl Fn(&str) -> String) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let (mut whole, mut rest) = (String::new(), json);
    while let Some(at) = rest.find('\\') {
        whole.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, is_half) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (rest.ceil_char_boundary(2), false),
        };
        let (escape, after) = rest.split_at(length);
        whole.push_str(&if is_half { replace(escape) } else { escape.to_owned() });
        rest = after;
    }
    whole + rest
}

#[test]
fn only_a_half_that_stands_alone_is_replaced() {
    let read = |json: &str| serde_json::from_str::<String>(&without_halves(json)).unwrap();
    assert_eq!(read(r#""\ud83d\ude00 \ud83d \ude00 \\ud83d \u00e9""#), "😀 � � \\ud83d é");
    assert_eq!(without_halves("\\é\\"), "\\é\\");
}
