//! The host's HTTP client. Secrets enter a request here, and are taken out of whatever comes back.

mod endpoint;

use std::collections::HashMap;
use std::sync::OnceLock;

use async_trait::async_trait;
use proviso_policy::value::{Outgoing, Response, Service, Text};

pub use self::endpoint::Endpoint;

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
    /// Whether this process has what it takes to call the service.
    fn ready(&self, _service: &str) -> Result<(), String> {
        Ok(())
    }

    async fn send(
        &self,
        request: &Outgoing,
        header: Option<(&str, &str)>,
    ) -> Result<Response, Failure>;
}

/// The manifest's services. Each reads its secrets when it is first needed, so a process that
/// sends nothing needs none.
pub struct Services {
    named: HashMap<Text, (Service, OnceLock<Result<Endpoint, String>>)>,
}

impl Services {
    pub fn new<'a>(services: impl IntoIterator<Item = (&'a Text, &'a Service)>) -> Self {
        let named = services.into_iter();
        let named = named.map(|(name, service)| (name.clone(), (service.clone(), OnceLock::new())));
        Self { named: named.collect() }
    }

    fn endpoint(&self, name: &str) -> Result<&Endpoint, String> {
        let (service, endpoint) =
            self.named.get(name).ok_or_else(|| format!("the manifest has no service `{name}`"))?;
        let endpoint = endpoint.get_or_init(|| Endpoint::new(format!("service `{name}`"), service));
        endpoint.as_ref().map_err(Clone::clone)
    }
}

#[async_trait]
impl Transport for Services {
    fn ready(&self, name: &str) -> Result<(), String> {
        self.endpoint(name).map(drop)
    }

    async fn send(
        &self,
        request: &Outgoing,
        header: Option<(&str, &str)>,
    ) -> Result<Response, Failure> {
        self.endpoint(&request.service).map_err(Failure::NotSent)?.send(request, header).await
    }
}
