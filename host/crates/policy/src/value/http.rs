//! A request to a service and its answer, as the policy and the gate tell each other of them. The
//! call of a tool is put in the same terms.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A request without its service's address and secrets. This is what is recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Outgoing {
    pub service: String,
    /// `TOOL` for a tool.
    pub method: String,
    /// Encoded, with its query. For a tool, its name.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
    /// Its own, beside those of the service.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The value of the caller's field that chooses the service's secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl Outgoing {
    pub const TOOL: &str = "TOOL";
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
    /// Stands for a tool's `isError`.
    pub const TOOL_ERROR: u16 = 422;

    /// Whether a refusal is only for now. GitHub says so with a 403.
    pub fn is_throttled(&self) -> bool {
        self.status == 429
            || self.status == 403 && (self.headers.contains_key("retry-after") || self.is_used_up())
    }

    fn is_used_up(&self) -> bool {
        self.headers.get("x-ratelimit-remaining").is_some_and(|left| left.trim() == "0")
    }

    /// A sentence about it. Only with `shows_errors` does that have the service's own words.
    pub fn sentence(&self, request: &Outgoing, shows_errors: bool) -> String {
        let Outgoing { service, method, path, .. } = request;
        let what = match (method == Outgoing::TOOL, self.status) {
            (false, status) => format!("service `{service}` answered {status}"),
            (true, 200) => format!("tool `{path}` of service `{service}` answered"),
            (true, _) => format!("tool `{path}` of service `{service}` gave an error"),
        };
        match self.body.trim() {
            said if shows_errors && self.status >= 300 && !said.is_empty() => {
                format!("{what}: {}", super::clip(said, 500))
            }
            _ => what,
        }
    }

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
        // Some services count to the reset, and some give its Unix time.
        let until_reset = || {
            let reset = seconds("x-ratelimit-reset", 1.0).filter(|_| self.is_used_up())?;
            let since_1970 = Duration::try_from(now.as_duration()).ok()?;
            Some(if reset > since_1970 / 2 { reset.saturating_sub(since_1970) } else { reset })
        };
        seconds("retry-after-ms", 0.001)
            .or_else(|| seconds("retry-after", 1.0))
            .or_else(until_date)
            .or_else(until_reset)
    }
}
