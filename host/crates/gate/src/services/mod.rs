//! The host's client for services. Secrets enter a request here, and are taken out of whatever comes back.

mod child;
mod client;
mod http;
mod mcp;
mod oauth;
mod secrets;
mod webhook;

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use async_trait::async_trait;
use jiff::Timestamp;
use proviso_policy::Notify;
use proviso_policy::value::{Outgoing, Response, Service, Text};

pub use self::http::Endpoint;
use self::mcp::Server;
pub use self::mcp::Tool;

/// Why there is no response.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing left this machine.
    #[error("{0}")]
    NotSent(String),
    /// The service may have acted on it.
    #[error("{0}")]
    Unanswered(String),
}

/// The way to the manifest's services. Tests and simulations bring their own.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Whether this process has what it takes to call the service for that account.
    fn ready(&self, _service: &str, _account: Option<&str>) -> Result<(), String> {
        Ok(())
    }

    /// The path of the service's `url`, which a link to a further page starts with.
    fn base_path(&self, _service: &str) -> String {
        String::new()
    }

    /// For a request that changes nothing, and so may be made again.
    async fn read(&self, request: &Outgoing) -> Result<Response, Failure> {
        self.send(request, None).await
    }

    /// Posts a signed notice to the webhook.
    async fn notify(&self, _id: &str, _at: Timestamp, _body: String) -> Result<Response, Failure> {
        Err(Failure::NotSent("there is no webhook".to_owned()))
    }

    /// For an effect. `key` is its idempotency header.
    async fn send(
        &self,
        request: &Outgoing,
        key: Option<(&str, &str)>,
    ) -> Result<Response, Failure>;
}

/// The hash that each tool's schemas must have.
pub type Pins = BTreeMap<String, String>;

/// The manifest's services. Each is set up when it is first needed, so a process that sends nothing
/// needs no secret, and starts no server.
#[derive(Default)]
pub struct Services {
    named: HashMap<Text, Named>,
    pub webhook: Option<Notify>,
}

enum Named {
    Http(Box<Service>, OnceLock<Box<Endpoint>>),
    Mcp(Box<Server>),
}

enum Open<'a> {
    Http(&'a Endpoint),
    Mcp(&'a Server),
}

impl Services {
    pub fn add(&mut self, name: &Text, service: &Service, pins: Pins) {
        let named = match service.has_tools() {
            true => Named::Mcp(Box::new(Server::new(label(name), service.clone(), pins))),
            false => Named::Http(Box::new(service.clone()), OnceLock::new()),
        };
        self.named.insert(name.clone(), named);
    }

    /// What an MCP server offers now.
    pub async fn tools(&self, service: &str, account: Option<&str>) -> Result<Vec<Tool>, String> {
        match self.open(service)? {
            Open::Mcp(server) => server.tools(account).await,
            Open::Http(_) => Ok(Vec::new()),
        }
    }

    fn open(&self, name: &str) -> Result<Open<'_>, String> {
        Ok(
            match self
                .named
                .get(name)
                .ok_or_else(|| format!("the manifest has no service `{name}`"))?
            {
                Named::Mcp(server) => Open::Mcp(server),
                Named::Http(service, endpoint) => Open::Http(match endpoint.get() {
                    Some(endpoint) => endpoint,
                    None => Endpoint::new(label(name), service)
                        .map(|made| endpoint.get_or_init(|| Box::new(made)))?,
                }),
            },
        )
    }
}

fn label(name: &str) -> String {
    format!("service `{name}`")
}

#[async_trait]
impl Transport for Services {
    fn ready(&self, service: &str, account: Option<&str>) -> Result<(), String> {
        match self.open(service)? {
            Open::Http(endpoint) => endpoint.ready(account),
            Open::Mcp(server) => server.ready(account),
        }
    }

    async fn notify(&self, id: &str, at: Timestamp, body: String) -> Result<Response, Failure> {
        let settings = self
            .webhook
            .as_ref()
            .ok_or_else(|| Failure::NotSent("there is no webhook".to_owned()))?;
        webhook::post(settings, id, at, body).await
    }

    fn base_path(&self, service: &str) -> String {
        if let Ok(Open::Http(endpoint)) = self.open(service) {
            endpoint.base_path()
        } else {
            String::new()
        }
    }

    async fn read(&self, request: &Outgoing) -> Result<Response, Failure> {
        match self.open(&request.service).map_err(Failure::NotSent)? {
            Open::Http(endpoint) => endpoint.read(request).await,
            Open::Mcp(server) => server.read(request).await,
        }
    }

    async fn send(
        &self,
        request: &Outgoing,
        key: Option<(&str, &str)>,
    ) -> Result<Response, Failure> {
        match self.open(&request.service).map_err(Failure::NotSent)? {
            Open::Http(endpoint) => endpoint.send(request, key).await,
            Open::Mcp(server) => server.send(request).await,
        }
    }
}
