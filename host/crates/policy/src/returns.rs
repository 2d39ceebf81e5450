//! What a service's answer has to look like, and what it means as a fact.

use std::fmt;

use crate::value::{Outgoing, Response, Type, Value};

/// The `returns` of a request.
#[derive(Clone, Debug)]
pub struct Returns {
    /// Null if the body is not read.
    pub ty: Type,
}

impl Returns {
    /// The error says where the body does not fit, and quotes nothing.
    pub fn read(&self, body: &str) -> Result<Value, String> {
        match &self.ty {
            Type::Null => Ok(Value::Null),
            ty => ty.read("the body", body),
        }
    }

    /// The value of a fact whose GET had this answer.
    pub fn fact(&self, request: &Outgoing, response: &Response) -> Result<Value, String> {
        match response.status {
            200..300 => self.read(&response.body),
            // As a `one` fact with no row.
            404 => Ok(Value::Null),
            status => Err(format!("service `{}` answered {status}", request.service)),
        }
    }
}

/// As the lock file has it.
impl fmt::Display for Returns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.fmt(f)
    }
}
