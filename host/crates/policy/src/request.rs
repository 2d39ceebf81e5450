//! Building a request, or the call of a tool, from its templates. A value never becomes syntax.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use crate::expr::EvalError;
use crate::value::{Body, Outgoing, Text, Value, to_json_text};
use crate::{Expr, Part, Returns, Template, Wanted};

#[derive(Debug)]
pub struct Request {
    pub service: Text,
    pub method: &'static str,
    /// For a tool, its name.
    pub path: Template,
    /// A table of pairs to add to the path. An optional arg that was not given is left out.
    pub query: Option<Shape>,
    /// Likewise.
    pub headers: Option<Shape>,
    pub body: Option<(Encoding, Shape)>,
    /// The field of the caller that chooses the service's secrets.
    pub account: Option<Expr>,
}

/// A request that only reads, and what its answer has to be.
#[derive(Debug)]
pub struct Remote {
    pub request: Request,
    pub returns: Arc<Returns>,
}

impl Remote {
    pub(crate) fn wanted(&self, fill: Fill<'_>) -> Result<Wanted, EvalError> {
        Ok(Wanted::new(self.request.build(fill)?, &self.returns))
    }
}

/// As the lock file has it.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; returns {}", self.request, self.returns)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    /// A flag is set only if the body has something for it to change.
    Json {
        omits_absent: bool,
        decimals_as_numbers: bool,
    },
    Form,
}

/// A body as the manifest writes it.
#[derive(Debug)]
pub enum Shape {
    Constant(Value),
    /// A string that is one `${…}`, whose value keeps its type.
    Whole(Expr),
    /// The same, of an arg that may not have been given, in whole or in part.
    Optional(Expr),
    Text(Template),
    List(Vec<Shape>),
    Table(Vec<(Text, Shape)>),
}

/// Gives the value of one `${…}`.
pub(crate) type Fill<'a> = &'a mut dyn FnMut(&Expr) -> Result<Value, EvalError>;

type Encode = fn(&Expr, &str) -> Result<String, EvalError>;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

impl Request {
    pub fn exprs(&self) -> Vec<&Expr> {
        let shapes =
            self.query.iter().chain(&self.headers).chain(self.body.iter().map(|(_, shape)| shape));
        self.path.holes().chain(shapes.flat_map(Shape::exprs)).chain(&self.account).collect()
    }

    pub fn is_tool(&self) -> bool {
        self.method == Outgoing::TOOL
    }

    pub fn tool(&self) -> Option<&str> {
        if let ([Part::Text(name)], true) = (&self.path.0[..], self.is_tool()) {
            Some(name)
        } else {
            None
        }
    }

    /// The service, the method and the path as it was written.
    pub fn route(&self) -> String {
        let path = self.path.0.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Hole(expr) => format!("${{{}}}", expr.syntax),
        });
        format!("{} {} {}", self.service, self.method, path.collect::<String>())
    }

    /// How its body is written, where the template does not show that.
    pub(crate) fn body_notes(&self) -> Vec<&'static str> {
        let Some((Encoding::Json { omits_absent, decimals_as_numbers }, _)) = self.body else {
            return Vec::new();
        };
        let absent = omits_absent.then_some("absent args left out");
        absent.into_iter().chain(decimals_as_numbers.then_some("decimals as numbers")).collect()
    }

    pub(crate) fn build(&self, fill: Fill<'_>) -> Result<Outgoing, EvalError> {
        let request = self.build_with(fill, |expr, text| match text {
            // These would change which resource is meant, however they are encoded.
            "" | "." | ".." => Err(fault(format!(
                "`{}` is empty, `.` or `..`, which a URL cannot carry",
                expr.syntax
            ))),
            _ => Ok(utf8_percent_encode(text, RESERVED).to_string()),
        })?;
        let is_plain =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        match request.headers.iter().find(|(_, value)| !is_plain(value)) {
            Some((name, _)) => Err(fault(format!(
                "the header {name} would have a character that a header cannot carry"
            ))),
            None => Ok(request),
        }
    }

    /// For a person to read, where some of its values are only described.
    pub(crate) fn sketch(&self, fill: Fill<'_>) -> Result<Outgoing, EvalError> {
        self.build_with(fill, |_, text| Ok(text.to_owned()))
    }

    fn build_with(&self, fill: Fill<'_>, encode: Encode) -> Result<Outgoing, EvalError> {
        let mut path = join(&self.path, fill, encode)?;
        for (name, value) in pairs(self.query.as_ref(), fill)? {
            path = with_pair(path, &name, &value);
        }
        let account = self.account.as_ref().map(|field| match fill(field)? {
            Value::Null => Err(fault(format!(
                "`{}` is null, and the service's secrets go by it",
                field.syntax
            ))),
            value => Ok(value.to_string()),
        });
        Ok(Outgoing {
            service: self.service.to_string(),
            method: self.method.to_owned(),
            path,
            account: account.transpose()?,
            headers: BTreeMap::from_iter(pairs(self.headers.as_ref(), fill)?),
            body: self
                .body
                .as_ref()
                .map(|(encoding, shape)| self.body(*encoding, shape, fill))
                .transpose()?,
        })
    }

    fn body(&self, encoding: Encoding, shape: &Shape, fill: Fill<'_>) -> Result<Body, EvalError> {
        let value =
            shape.value(fill, matches!(encoding, Encoding::Json { omits_absent: true, .. }))?;
        Ok(match encoding {
            Encoding::Json { decimals_as_numbers: true, .. }
                if self.is_tool() && has_long_decimal(&value) =>
            {
                return Err(fault("a tool would get a number of more than 15 digits as a float: pass `string(…)` of it".into()));
            }
            Encoding::Json { decimals_as_numbers: true, .. } => {
                Body::Json(to_json_text(&with_numbers(&value)))
            }
            Encoding::Json { .. } => Body::Json(to_json_text(&value)),
            Encoding::Form => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                flatten("", &value, &mut form);
                Body::Form(form.finish())
            }
        })
    }
}

/// As it was written, without its layout.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.route())?;
        let body = self.body.as_ref().map(|(encoding, shape)| {
            (if matches!(encoding, Encoding::Form) { "form" } else { "json" }, shape)
        });
        let tables = [("query", &self.query), ("headers", &self.headers)]
            .map(|(word, shape)| Some((word, shape.as_ref()?)));
        for (word, shape) in tables.into_iter().chain([body]).flatten() {
            let written =
                shape.value(&mut |expr| Ok(format!("${{{}}}", expr.syntax).into()), false);
            write!(f, " {word} {}", to_json_text(&written.map_err(|_| fmt::Error)?))?;
        }
        self.body_notes().iter().try_for_each(|note| write!(f, "; {note}"))
    }
}

fn fault(why: String) -> EvalError {
    EvalError::Fault(why.into())
}

/// A list gives its name once for each item.
fn pairs(table: Option<&Shape>, fill: Fill<'_>) -> Result<Vec<(String, String)>, EvalError> {
    let Some(Value::Record(fields)) = table.map(|table| table.value(fill, true)).transpose()?
    else {
        return Ok(Vec::new());
    };
    let mut pairs = Vec::new();
    for (name, value) in fields.iter() {
        let values =
            if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
        // Only an arg may be absent. A filter or a condition that vanished would widen the request.
        if values.iter().any(Value::is_null) {
            return Err(EvalError::Null(format!("the value of `{name}` is null").into()));
        }
        pairs.extend(values.iter().map(|value| (name.to_string(), value.to_string())));
    }
    Ok(pairs)
}

pub(crate) fn with_pair(path: String, name: &str, value: &str) -> String {
    let [name, value] = [name, value].map(|text| utf8_percent_encode(text, RESERVED));
    format!("{path}{}{name}={value}", if path.contains('?') { '&' } else { '?' })
}

fn has_long_decimal(value: &Value) -> bool {
    match value {
        Value::Decimal(number) => {
            number.to_string().parse::<f64>().ok().and_then(|float| float.to_string().parse().ok())
                != Some(*number)
        }
        Value::List(items) => items.iter().any(has_long_decimal),
        Value::Record(record) => record.iter().any(|(_, value)| has_long_decimal(value)),
        _ => false,
    }
}

impl Shape {
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Whole(expr) | Self::Optional(expr) => vec![expr],
            Self::Text(template) => template.holes().collect(),
            Self::List(items) => items.iter().flat_map(Self::exprs).collect(),
            Self::Table(fields) => fields.iter().flat_map(|(_, shape)| shape.exprs()).collect(),
        }
    }

    /// Whether it or any part of it passes the test.
    pub(crate) fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            Self::List(items) => items.iter().any(|item| item.has(test)),
            Self::Table(fields) => fields.iter().any(|(_, shape)| shape.has(test)),
            _ => test(self),
        }
    }

    fn value(&self, fill: Fill<'_>, omits_absent: bool) -> Result<Value, EvalError> {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Optional(expr) if omits_absent => match fill(expr) {
                // A field of an arg that was not given, or `string` of one.
                Err(EvalError::Null(_)) => Ok(Value::Null),
                value => value.map(|value| without_nulls(&value)),
            },
            Self::Whole(expr) | Self::Optional(expr) => fill(expr),
            Self::Text(text) => join(text, fill, |_, text| Ok(text.to_owned())).map(Value::from),
            Self::List(items) => items.iter().map(|item| item.value(fill, omits_absent)).collect(),
            Self::Table(fields) => {
                let mut kept = Vec::new();
                for (name, shape) in fields {
                    match (shape, shape.value(fill, omits_absent)?) {
                        (Self::Optional(_), Value::Null) if omits_absent => {}
                        (_, value) => kept.push((name.clone(), value)),
                    }
                }
                Ok(Value::record(kept))
            }
        }
    }
}

/// A list keeps its nulls, since leaving one out would move the items after it.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::List(items) => items.iter().map(without_nulls).collect(),
        Value::Record(record) => {
            let given = record.iter().filter(|(_, value)| !value.is_null());
            Value::record(given.map(|(name, value)| (name.clone(), without_nulls(value))))
        }
        other => other.clone(),
    }
}

/// Each decimal as JSON text of its own digits, so that no float comes between.
fn with_numbers(value: &Value) -> Value {
    match value {
        Value::Decimal(number) => RawValue::from_string(number.to_string())
            .map_or_else(|_| value.clone(), |digits| Value::Json(digits.into())),
        Value::List(items) => items.iter().map(with_numbers).collect(),
        Value::Record(record) => {
            Value::record(record.iter().map(|(name, value)| (name.clone(), with_numbers(value))))
        }
        other => other.clone(),
    }
}

fn join(Template(parts): &Template, fill: Fill<'_>, encode: Encode) -> Result<String, EvalError> {
    let parts = parts.iter().map(|part| match part {
        Part::Text(text) => Ok(text.clone()),
        Part::Hole(expr) => match fill(expr)? {
            Value::Null => Err(EvalError::Null(format!("`{}` is null", expr.syntax).into())),
            value => encode(expr, &value.to_string()),
        },
    });
    parts.collect()
}

/// Nests with brackets, as in `metadata[order]=A-1`. A null is left out.
fn flatten(key: &str, value: &Value, form: &mut form_urlencoded::Serializer<'_, String>) {
    let inner =
        |name: &str| if key.is_empty() { name.to_owned() } else { format!("{key}[{name}]") };
    match value {
        Value::Null => {}
        Value::Record(record) => {
            record.iter().for_each(|(name, value)| flatten(&inner(name), value, form));
        }
        Value::List(items) => (0..)
            .zip(items.iter())
            .for_each(|(index, item)| flatten(&inner(&index.to_string()), item, form)),
        scalar => _ = form.append_pair(key, &scalar.to_string()),
    }
}
