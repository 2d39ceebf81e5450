//! What a service's answer, or a column of JSON, has to look like.

use std::fmt;

use crate::pages::Paging;
use crate::value::{Json, Moment, Response, Type, Value};
use crate::{Kind, Schema};

/// The `returns` of a request.
#[derive(Clone, Debug)]
pub struct Returns {
    /// None if the body is not read.
    pub schema: Option<Schema>,
    /// Whether whatever the schema does not call `optional` has to be there.
    pub is_strict: bool,
    /// Whether a 404 is an error of the read, and not its null.
    pub must_exist: bool,
    /// Where in the body the value is.
    pub at: Path,
    /// Where the body has something only if the read has gone wrong.
    pub error_at: Option<Path>,
    pub paging: Paging,
}

/// Keys and indexes, as in `data.-1.id`. An index below zero counts from the end.
#[derive(Clone, Debug, Default)]
pub struct Path(pub Vec<String>);

impl Path {
    /// The JSON that is there, which is `null` if nothing is.
    pub(crate) fn find<'a>(&self, json: &'a str) -> Result<&'a str, String> {
        self.0.iter().try_fold(json, |json, step| {
            let found = match Json::parse(json).map_err(|_| "the body is not sound JSON")? {
                Json::Object(fields) => fields.get(step).copied(),
                Json::Array(items) => step.parse::<isize>().ok().and_then(|index| {
                    items
                        .get(if index < 0 { items.len() } else { 0 }.checked_add_signed(index)?)
                        .copied()
                }),
                _ => None,
            };
            Ok(found.map_or("null", |found| found.get()))
        })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

impl Returns {
    /// Null if the body is not read.
    pub fn ty(&self) -> Type {
        self.schema.as_ref().map_or(Type::Null, Schema::ty)
    }

    /// The error says where the answer does not fit, and quotes nothing.
    pub fn read(&self, response: &Response) -> Result<Value, String> {
        let value = self.read_leniently(response)?;
        match self
            .schema
            .as_ref()
            .filter(|_| self.is_strict)
            .and_then(|schema| missing(schema, &value))
        {
            Some(path) => Err(format!(
                "{}{path} is missing or null: if it may be, declare it `optional` in `returns`",
                self.subject()
            )),
            None => Ok(value),
        }
    }

    /// Whatever is missing is null.
    pub(crate) fn read_leniently(&self, response: &Response) -> Result<Value, String> {
        let Some(schema) = &self.schema else { return Ok(Value::Null) };
        read(schema, &self.subject(), self.at.find(&response.body)?, response)
    }

    fn subject(&self) -> String {
        self.at.0.iter().fold("the body".to_owned(), |path, step| format!("{path}.{step}"))
    }

    /// How it is read, beyond its type.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(schema) = &self.schema {
            notes.extend(self.is_strict.then(|| match &schema.optional_paths("body")[..] {
                [] => "every field required".to_owned(),
                optional => format!("every field required but {}", optional.join(", ")),
            }));
            spellings(schema, "body", &mut notes);
        }
        notes.extend(self.must_exist.then(|| "a 404 blocks".to_owned()));
        notes.extend((!self.at.0.is_empty()).then(|| format!("at {}", self.at)));
        notes.extend(self.error_at.iter().map(|path| format!("an error at {path}")));
        notes.extend(self.paging.note());
        notes
    }
}

/// The fields that `schema` declares of a column's JSON.
pub(crate) fn of_column(schema: &Schema, name: &str, json: &str) -> Result<Value, String> {
    let value = read(schema, &format!("column `{name}`"), json, &Response::default())?;
    match missing(schema, &value) {
        Some(path) => Err(format!(
            "column `{name}`{path} is missing or null: if it may be, declare it `optional`"
        )),
        None => Ok(value),
    }
}

fn read(schema: &Schema, path: &str, json: &str, response: &Response) -> Result<Value, String> {
    if let Some(name) = &schema.spelling.header {
        return match (response.headers.get(name), &schema.kind) {
            (None, _) => Ok(Value::Null),
            (Some(digits), Kind::Int) => digits
                .trim()
                .parse()
                .map(Value::Int)
                .map_err(|_| format!("the header {name} is no int")),
            (Some(text), _) => Ok(text.as_str().into()),
        };
    }
    match (&schema.kind, Json::parse(json).map_err(|_| format!("{path} is not sound JSON"))?) {
        (Kind::List { of, .. }, Json::Array(items)) => {
            let path = format!("an item of {path}");
            items.iter().map(|item| read(of, &path, item.get(), response)).collect()
        }
        (Kind::Object(fields), Json::Object(given)) => {
            let values = fields.iter().map(|(name, field)| {
                let json = given.get(field.spelling.key.as_deref().unwrap_or(name));
                Ok((
                    name.clone(),
                    read(
                        field,
                        &format!("{path}.{name}"),
                        json.map_or("null", |json| json.get()),
                        response,
                    )?,
                ))
            });
            values.collect::<Result<_, String>>().map(Value::Record)
        }
        (Kind::Timestamp, found) if let Some(nanos_each) = schema.spelling.nanos_each => {
            let count = match found {
                Json::Null => return Ok(Value::Null),
                Json::Number(digits) => digits.parse().ok(),
                Json::String(digits) => digits.parse().ok(),
                _ => None,
            };
            let time = count.and_then(|count| Moment::from_count(count, nanos_each));
            time.map(Value::Timestamp).ok_or_else(|| format!("{path} should be a count since 1970"))
        }
        _ => schema.ty().read(path, json),
    }
}

fn spellings(schema: &Schema, path: &str, notes: &mut Vec<String>) {
    let spelling = &schema.spelling;
    notes.extend(spelling.key.iter().map(|key| format!("{path} from the key {key}")));
    notes.extend(spelling.header.iter().map(|name| format!("{path} from the header {name}")));
    notes.extend(spelling.nanos_each.map(|nanos| format!("{path} in units of {nanos} ns")));
    match &schema.kind {
        Kind::List { of, .. } => spellings(of, &format!("{path}[]"), notes),
        Kind::Object(fields) => fields
            .iter()
            .for_each(|(name, field)| spellings(field, &format!("{path}.{name}"), notes)),
        _ => {}
    }
}

/// The path of the first null that `schema` does not allow.
fn missing(schema: &Schema, value: &Value) -> Option<String> {
    match (&schema.kind, value) {
        (_, Value::Null) => (!schema.optional).then(String::new),
        (Kind::List { of, .. }, Value::List(items)) => (0..)
            .zip(items.iter())
            .find_map(|(index, item)| Some(format!("[{index}]{}", missing(of, item)?))),
        (Kind::Object(fields), Value::Record(record)) => fields.iter().find_map(|(name, field)| {
            Some(format!(".{name}{}", missing(field, record.get(name)?)?))
        }),
        _ => None,
    }
}

/// As the lock file has it.
impl fmt::Display for Returns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty().fmt(f)?;
        self.notes().iter().try_for_each(|note| write!(f, "; {note}"))
    }
}
