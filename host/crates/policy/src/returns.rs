//! What a service's answer has to look like, and what it means as a fact.

use std::fmt;

use crate::value::{Outgoing, Response, Type, Value};
use crate::{Kind, Schema};

/// The `returns` of a request.
#[derive(Clone, Debug)]
pub struct Returns {
    /// Null if the body is not read.
    pub ty: Type,
    /// Its declaration, if whatever that does not call `optional` has to be there.
    pub required: Option<Box<Schema>>,
    /// Whether a 404 is an error of the fact, and not its null.
    pub must_exist: bool,
}

impl Returns {
    /// The error says where the body does not fit, and quotes nothing.
    pub fn read(&self, body: &str) -> Result<Value, String> {
        if self.ty == Type::Null {
            return Ok(Value::Null);
        }
        let value = self.ty.read("the body", body)?;
        match self.required.as_ref().and_then(|schema| missing(schema, &value)) {
            Some(path) => Err(format!(
                "the body{path} is missing or null: if it may be, declare it `optional` in `returns`"
            )),
            None => Ok(value),
        }
    }

    /// The value of a fact whose GET had this answer.
    pub fn fact(&self, request: &Outgoing, response: &Response) -> Result<Value, String> {
        let service = &request.service;
        match response.status {
            200..300 => self.read(&response.body),
            404 if self.must_exist => {
                Err(format!("service `{service}` answered 404, and the fact is not `optional`"))
            }
            // As a `one` fact with no row.
            404 => Ok(Value::Null),
            status => Err(format!("service `{service}` answered {status}")),
        }
    }

    /// What the answer has to have, beyond its type.
    pub(crate) fn notes(&self) -> Vec<String> {
        let required =
            self.required.iter().map(|schema| match &schema.optional_paths("body")[..] {
                [] => "every field required".to_owned(),
                optional => format!("every field required but {}", optional.join(", ")),
            });
        required.chain(self.must_exist.then(|| "a 404 blocks".to_owned())).collect()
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
        self.ty.fmt(f)?;
        self.notes().iter().try_for_each(|note| write!(f, "; {note}"))
    }
}
