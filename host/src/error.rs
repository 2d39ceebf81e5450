//! The library's one error type.

use std::fmt;

use proviso_gate::GateError;
use proviso_policy::Diagnostic;
use proviso_store::StoreError;
use serde::Serialize;

/// Why something could not start. Its `Display` is a full message for a person.
pub struct Error {
    kind: ErrorKind,
    message: String,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The manifest cannot be read, or does not check.
    Manifest,
    /// The agent's component cannot be read, or is refused.
    Agent,
    /// The database cannot be opened or used.
    Database,
    /// A caller, a file or some other input is not valid.
    Input,
    /// There is no such hold, run or row of the outbox.
    NotFound,
    /// It has been decided already, or a key has been used for something else.
    Conflict,
    /// This person, or this host, may not do that.
    Forbidden,
    /// A service cannot be called. Nothing has changed, and a later try may work.
    Service,
    /// An operator has paused the agent. Nothing has changed.
    Paused,
    /// A bug in Proviso.
    Internal,
}

impl Error {
    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), diagnostics: Vec::new() }
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn crashed() -> Self {
        Self::new(ErrorKind::Internal, "internal error: a task ended without an answer")
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        let rendered =
            diagnostics.iter().map(Diagnostic::as_error).collect::<Vec<_>>().join("\n\n");
        // Whoever prints the error supplies this.
        let message = rendered.strip_prefix("error: ").unwrap_or(&rendered).to_owned();
        Self { kind: ErrorKind::Manifest, message, diagnostics }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = if matches!(error, StoreError::Paused(_)) {
            ErrorKind::Paused
        } else {
            ErrorKind::Database
        };
        Self::new(kind, error.to_string())
    }
}

impl From<GateError> for Error {
    fn from(error: GateError) -> Self {
        let kind = match error {
            GateError::Store(error) => return error.into(),
            GateError::NotFound(_) => ErrorKind::NotFound,
            GateError::Conflict(_) => ErrorKind::Conflict,
            GateError::Forbidden(_) => ErrorKind::Forbidden,
            GateError::Service(_) => ErrorKind::Service,
        };
        Self::new(kind, error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Readable, since this is what `unwrap` and a failed test show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}
