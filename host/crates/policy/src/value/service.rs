//! Where a service is, and what it takes to call it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// Text of the manifest that may be a secret, and so is kept elsewhere.
#[derive(Clone, Debug)]
pub enum Setting {
    Literal(String),
    /// The value of the variable `name`, after `prefix`.
    Env {
        name: String,
        prefix: String,
    },
    /// The text of a file, after `prefix`.
    File {
        path: String,
        prefix: String,
    },
}

/// A secret by its name, and never by its value.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(text) => f.write_str(text),
            Self::Env { name, prefix } => write!(f, "{prefix}${name}"),
            Self::File { path, prefix } => write!(f, "{prefix}<{path}>"),
        }
    }
}

/// One of `[services]`.
#[derive(Clone, Debug)]
pub struct Service {
    pub place: Place,
    pub timeout: Duration,
    pub max_response: usize,
    /// The field of the caller that the names of its secrets have in them.
    pub account: Option<String>,
    /// Whether the agent is told what it says when it refuses.
    pub shows_errors: bool,
    /// Where its relative paths start.
    pub folder: PathBuf,
}

#[derive(Clone, Debug)]
pub enum Place {
    Http(Address),
    /// An MCP server, over streamable HTTP.
    Mcp(Address),
    /// An MCP server that the host starts.
    Child(Child),
}

#[derive(Clone, Debug)]
pub struct Address {
    pub url: Setting,
    /// Whether `url` may have a query, which then follows each path. A service's paths have their own.
    pub takes_query: bool,
    pub headers: Vec<(String, Setting)>,
    pub oauth2: Option<Box<OAuth2>>,
    pub tls: Tls,
}

/// The grant of client credentials.
#[derive(Clone, Debug)]
pub struct OAuth2 {
    pub token_url: Setting,
    pub client_id: Setting,
    pub client_secret: Setting,
    /// Further fields of the request for a token, such as `scope`.
    pub params: Vec<(String, String)>,
    /// Whether the id and the secret are fields too, and not in a header.
    pub is_in_body: bool,
}

/// The paths of PEM files.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// The only authorities to trust.
    pub ca: Option<String>,
    /// Our certificate, and its key.
    pub identity: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Child {
    pub command: Vec<String>,
    pub env: Vec<(String, Setting)>,
    /// The host's variables that it gets too, where they are set.
    pub inherit: Vec<String>,
}

impl Service {
    pub fn new(place: Place, timeout: Duration) -> Self {
        Self {
            place,
            timeout,
            max_response: 1 << 20,
            account: None,
            shows_errors: false,
            folder: PathBuf::new(),
        }
    }

    pub fn has_tools(&self) -> bool {
        !matches!(self.place, Place::Http(_))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(address) | Self::Mcp(address) => address.url.fmt(f),
            Self::Child(child) => f.write_str(&child.command.join(" ")),
        }
    }
}
