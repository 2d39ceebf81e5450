//! The error that an agent returns, and that a refused read gives it.

use std::fmt;

use serde::Deserialize;

/// The result of an agent, or of a call to its host.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call or an agent failed. `?` makes one from a string or from any other error.
#[derive(Debug)]
pub struct Error {
    code: Option<String>,
    source: Box<dyn std::error::Error>,
}

impl Error {
    /// The host's name for the failure, if it came from the host: `unknown`, `schema`, `denied`,
    /// `failed`, `limit`, `unavailable`, `too_long`, or one that a later host adds.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    pub(crate) fn from_host(json: &str) -> Self {
        #[derive(Deserialize)]
        struct Refusal {
            code: String,
            message: String,
        }

        match serde_json::from_str(json) {
            Ok(Refusal { code, message }) => Self { code: Some(code), source: message.into() },
            Err(_) => json.into(),
        }
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(source: E) -> Self {
        Self { code: None, source: source.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
