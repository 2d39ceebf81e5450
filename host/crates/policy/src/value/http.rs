//! What the policy and the outbox tell each other about HTTP, so that neither has to know the other.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Text of the manifest that may have to come from the environment.
#[derive(Clone, Debug)]
pub enum Setting {
    Literal(String),
    /// The value of the variable `name` is a secret. It goes after `prefix`.
    Env {
        name: String,
        prefix: String,
    },
}

/// A variable by its name, and never by its value.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(text) => f.write_str(text),
            Self::Env { name, prefix } => write!(f, "{prefix}${name}"),
        }
    }
}

/// One of `[services]`.
#[derive(Clone, Debug)]
pub struct Service {
    pub url: Setting,
    pub timeout: Duration,
    pub headers: Vec<(String, Setting)>,
    pub max_response: usize,
}

/// A request without its service's address and secrets. This is what is recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Outgoing {
    pub service: String,
    pub method: String,
    /// Encoded, with its query.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
}

/// The exact text to send.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Body {
    Json(String),
    Form(String),
}

impl Body {
    pub fn text(&self) -> &str {
        let (Self::Json(text) | Self::Form(text)) = self;
        text
    }
}

impl fmt::Display for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.service, self.method, self.path)
    }
}

/// A whole answer, with the service's secrets taken out.
#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Response {
    /// How long the service asks to be left alone.
    pub fn retry_after(&self, now: jiff::Timestamp) -> Option<Duration> {
        let header = |name: &str| self.headers.get(name).map(|value| value.trim());
        let seconds = |name, unit: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
        };
        let until_date = || {
            let at = jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?.timestamp();
            Some(at.duration_since(now).try_into().unwrap_or_default())
        };
        seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(until_date)
    }
}
