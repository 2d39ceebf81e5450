//! The host's HTTP client. Secrets enter a request here, and are taken out of whatever comes back.

mod endpoint;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use proviso_policy::value::{Outgoing, Response, Service, Text};

pub(crate) use self::endpoint::Endpoint;

/// Why there is no response.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Nothing left this machine.
    #[error("{0}")]
    NotSent(String),
    /// The service may have acted on it.
    #[error("{0}")]
    Unanswered(String),
}

/// Answers in the place of every service.
pub(crate) type Mock = Arc<dyn Fn(&Outgoing) -> Result<Response, Failure> + Send + Sync>;

/// The manifest's services. Each reads its secrets when it is first needed, so a process that
/// sends nothing needs none.
pub(crate) struct Services {
    named: HashMap<Text, (Service, OnceLock<Result<Endpoint, String>>)>,
    mock: Option<Mock>,
}

impl Services {
    pub fn new<'a>(
        services: impl IntoIterator<Item = (&'a Text, &'a Service)>,
        mock: Option<Mock>,
    ) -> Self {
        let named = services.into_iter();
        let named = named.map(|(name, service)| (name.clone(), (service.clone(), OnceLock::new())));
        Self { named: named.collect(), mock }
    }

    fn endpoint(&self, name: &str) -> Result<&Endpoint, String> {
        let (service, endpoint) =
            self.named.get(name).ok_or_else(|| format!("the manifest has no service `{name}`"))?;
        let endpoint = endpoint.get_or_init(|| Endpoint::new(format!("service `{name}`"), service));
        endpoint.as_ref().map_err(Clone::clone)
    }

    /// Whether this process has what it takes to call the service.
    pub fn ready(&self, name: &str) -> Result<(), String> {
        if self.mock.is_some() { Ok(()) } else { self.endpoint(name).map(drop) }
    }

    pub async fn send(
        &self,
        request: &Outgoing,
        header: Option<(&str, &str)>,
    ) -> Result<Response, Failure> {
        match &self.mock {
            Some(mock) => mock(request),
            None => {
                self.endpoint(&request.service)
                    .map_err(Failure::NotSent)?
                    .send(request, header)
                    .await
            }
        }
    }
}
