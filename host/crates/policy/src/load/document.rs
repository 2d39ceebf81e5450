//! A TOML tree in which every key and value knows its place, with readers that say what they want.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Result;
use super::diagnostic::{Diagnostic, File, Span};
use crate::expr::Problem;
use crate::value::{Decimal, Moment, Text, Type, Value, suggest, time};

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// The key that it is the value of. An item of an array has the array's key.
    pub key: Text,
    pub key_span: Span,
    pub span: Span,
    pub item: Item,
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Scalar(Value),
    Array(Vec<Node>),
    Table(IndexMap<Text, Node>),
}

impl Node {
    pub fn parse(file: File) -> Result<Self> {
        let start = Span { file: Arc::new(file), bytes: 0..0 };
        let table = DeTable::parse(&start.file.text)
            .map_err(|error| start.at(error.span().unwrap_or_default()).error(error.message()))?;
        let item = convert_table(table.get_ref(), &start)?;
        Ok(Self { key: "manifest".into(), key_span: start.clone(), span: start.clone(), item })
    }

    /// An error in its value.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.span.error(message)
    }

    pub fn wanted(&self, what: &str) -> Diagnostic {
        self.error(format!("`{}` must be {what}", self.key))
    }

    /// An error inside its string.
    pub fn problem(&self, problem: Problem) -> Diagnostic {
        self.inside(&problem.span).error(problem.message).help(problem.help)
    }

    /// Where these bytes of its string are in the file. Quotes and escapes shift them, so this
    /// looks for the same occurrence of the same text.
    fn inside(&self, bytes: &Range<usize>) -> Span {
        let find = || {
            let (text, raw) = (self.string().ok()?, self.span.text());
            let part = text.get(bytes.clone()).filter(|part| !part.is_empty())?;
            let at = match raw.get(1..)?.find(text) {
                Some(start) => 1 + start + bytes.start,
                None => raw.match_indices(part).nth(text[..bytes.start].matches(part).count())?.0,
            };
            Some(self.span.at(self.span.bytes.start + at..self.span.bytes.start + at + part.len()))
        };
        find().unwrap_or_else(|| self.span.clone())
    }

    pub fn entries(&self) -> Result<&IndexMap<Text, Node>> {
        if let Item::Table(entries) = &self.item {
            Ok(entries)
        } else {
            Err(self.wanted("a table"))
        }
    }

    /// Checks that this is a table with no keys but these. A misspelt key must never be ignored.
    pub fn only(&self, keys: &[&str]) -> Result<&Self> {
        match self.entries()?.values().find(|node| !keys.contains(&&*node.key)) {
            Some(node) => Err(node
                .key_span
                .error(format!("unknown key `{}`", node.key))
                .help(suggest(&node.key, keys))),
            None => Ok(self),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().ok()?.get(key)
    }

    pub fn need(&self, key: &str) -> Result<&Node> {
        self.entries()?
            .get(key)
            .ok_or_else(|| self.key_span.error(format!("`{}` needs `{key}`", self.key)))
    }

    /// Reads `key` if it is there.
    pub fn read<'a, T>(
        &'a self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The entries of the table at `key`, or none.
    pub fn section(&self, key: &str) -> Result<impl Iterator<Item = &Node> + use<'_>> {
        Ok(self.read(key, Self::entries)?.into_iter().flat_map(IndexMap::values))
    }

    /// The items of the array at `key`, or none.
    pub fn list(&self, key: &str) -> Result<&[Node]> {
        Ok(self.read(key, Self::array)?.unwrap_or_default())
    }

    /// The one of `keys` that is there.
    pub fn one_of(&self, keys: &[&str]) -> Result<&Node> {
        let mut found = keys.iter().filter_map(|key| self.get(key));
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some(a), Some(b)) => {
                Err(b.key_span.error(format!("`{}` and `{}` cannot go together", a.key, b.key)))
            }
            (None, _) => Err(self.key_span.error(format!(
                "`{}` needs one of `{}`",
                self.key,
                keys.join("`, `")
            ))),
        }
    }

    pub fn array(&self) -> Result<&[Node]> {
        match &self.item {
            Item::Array(items) => Ok(items),
            Item::Table(_) => Err(self
                .wanted("a list")
                .help(format!("write its header with double brackets: `[[….{}]]`", self.key))),
            Item::Scalar(_) => Err(self.wanted("a list")),
        }
    }

    pub fn string(&self) -> Result<&str> {
        if let Item::Scalar(Value::String(text)) = &self.item {
            Ok(text)
        } else {
            Err(self.wanted("a string"))
        }
    }

    pub fn owned(&self) -> Result<String> {
        self.string().map(str::to_owned)
    }

    pub fn bool(&self) -> Result<bool> {
        if let Item::Scalar(Value::Bool(value)) = self.item {
            Ok(value)
        } else {
            Err(self.wanted("true or false"))
        }
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.read(key, Self::bool)?.unwrap_or(false))
    }

    pub fn count<T: TryFrom<i64>>(&self) -> Result<T> {
        let count = if let Item::Scalar(Value::Int(count @ 0..)) = self.item {
            count.try_into().ok()
        } else {
            None
        };
        count.ok_or_else(|| self.wanted("a whole number, zero or more"))
    }

    /// A number of decimal places.
    pub fn scale(&self) -> Result<u32> {
        self.count()
            .ok()
            .filter(|scale| *scale <= 18)
            .ok_or_else(|| self.wanted("a whole number from 0 to 18"))
    }

    pub fn decimal(&self) -> Result<Decimal> {
        let number = match &self.item {
            Item::Scalar(Value::String(digits)) => digits.parse().ok(),
            Item::Scalar(value) => value.as_decimal(),
            _ => None,
        };
        number.ok_or_else(|| self.wanted("a decimal number"))
    }

    pub fn duration(&self) -> Result<Duration> {
        const CENTURY: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
        let length =
            self.string().ok().and_then(time::duration).and_then(|length| length.try_into().ok());
        let length = length.filter(|length: &Duration| !length.is_zero() && *length <= CENTURY);
        length
            .ok_or_else(|| self.wanted(r#"a length of time such as "500ms", "30s", "24h" or "7d""#))
    }

    /// A number of bytes, bare or as `64KiB`, `128MiB` or `1GiB`.
    pub fn size(&self) -> Result<usize> {
        let with_unit = |text: &str| {
            let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            let power =
                ["B", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit.trim())?;
            digits.parse::<usize>().ok()?.checked_mul(1 << (10 * power))
        };
        let size = self.count().ok().or_else(|| with_unit(self.string().ok()?));
        size.ok_or_else(|| self.wanted(r#"a size such as "64KiB" or "128MiB""#))
    }

    /// Its key, as a name that expressions and tool calls can both carry.
    pub fn name(&self) -> Result<Text> {
        identifier(&self.key, &self.key_span)
    }

    /// Any TOML as a value of the expression language, with its type.
    pub fn constant(&self) -> Result<(Value, Type)> {
        Ok(match &self.item {
            Item::Scalar(value) => (value.clone(), Type::of_scalar(value)),
            Item::Array(nodes) => {
                let (mut values, mut common) = (Vec::new(), Type::Null);
                for node in nodes {
                    let (value, ty) = node.constant()?;
                    common = common.unify(&ty).ok_or_else(|| {
                        node.error(format!("expected {common} as before, but this is {ty}"))
                    })?;
                    values.push(value);
                }
                (values.iter().map(|value| common.widen(value)).collect(), Type::list(common))
            }
            Item::Table(entries) => {
                let fields = entries.values().map(|node| {
                    node.constant()
                        .map(|(value, ty)| ((node.key.clone(), value), (node.key.clone(), ty)))
                });
                let (values, types): (Vec<_>, Vec<_>) = fields.collect::<Result<_>>()?;
                (Value::record(values), Type::record(types))
            }
        })
    }
}

pub(super) fn identifier(name: &str, span: &Span) -> Result<Text> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if plain && (1..=64).contains(&name.len()) && !name.starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(name.into());
    }
    let help = "use at most 64 ASCII letters, digits and underscores, and start with a letter";
    Err(span.error(format!("`{name}` cannot be a name")).help(help.to_owned()))
}

fn convert_table(table: &DeTable<'_>, file: &Span) -> Result<Item> {
    let entries = table.iter().map(|(key, value)| {
        let node = convert(key.get_ref().as_ref().into(), file.at(key.span()), value)?;
        Ok((node.key.clone(), node))
    });
    entries.collect::<Result<_>>().map(Item::Table)
}

fn convert(key: Text, key_span: Span, value: &Spanned<DeValue<'_>>) -> Result<Node> {
    let span = key_span.at(value.span());
    let scalar = |value: Option<Value>, wanted: &str| {
        value.map(Item::Scalar).ok_or_else(|| span.error(format!("expected {wanted}")))
    };
    let item = match value.get_ref() {
        DeValue::String(text) => Item::Scalar(text.as_ref().into()),
        DeValue::Boolean(value) => Item::Scalar(Value::Bool(*value)),
        DeValue::Integer(int) => scalar(
            i64::from_str_radix(int.as_str(), int.radix()).ok().map(Value::Int),
            "a 64-bit integer",
        )?,
        // Read from its digits, so `0.1` is exactly a tenth.
        DeValue::Float(float) => scalar(
            float.as_str().trim_start_matches('+').parse().ok().map(Value::Decimal),
            "a decimal of at most 38 digits",
        )?,
        DeValue::Datetime(at) => {
            let text = at.to_string();
            let value = time::date(&text)
                .map(Value::Date)
                .or_else(|| Moment::parse(&text).map(Value::Timestamp));
            scalar(value, "a date, or a date and a time")?
        }
        DeValue::Array(items) => {
            let items = items.iter().map(|item| convert(key.clone(), span.at(item.span()), item));
            Item::Array(items.collect::<Result<_>>()?)
        }
        DeValue::Table(table) => convert_table(table, &span)?,
    };
    Ok(Node { key, key_span, span, item })
}
