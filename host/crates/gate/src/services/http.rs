//! One address, and the sending of one request to it.

use proviso_policy::value::{Address, Body, Outgoing, Place, Response, Service};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Client, Method, RequestBuilder, Url};
use tokio::time::{Instant, timeout_at};

use super::oauth::{self, Grant, Tokens};
use super::secrets::Secrets;
use super::{Failure, client};

pub struct Endpoint {
    label: String,
    service: Service,
    address: Address,
    url: Url,
    /// It keeps its connections open.
    reusing: Client,
    /// On a reused connection that the service has closed, an effect would be in doubt.
    fresh: Client,
    tokens: Tokens,
}

impl Endpoint {
    pub fn new(label: String, service: &Service) -> Result<Self, String> {
        let Place::Http(address) = &service.place else {
            return Err(format!("{label} has no `url`"));
        };
        let secrets = Secrets::new(&label, service, None);
        Ok(Self {
            url: client::url(&address.url, address.takes_query, &secrets)?,
            reusing: client::client(service, address, &secrets, |builder| builder)?,
            fresh: client::client(service, address, &secrets, |builder| {
                builder.pool_max_idle_per_host(0)
            })?,
            tokens: Tokens::default(),
            service: service.clone(),
            address: address.clone(),
            label,
        })
    }

    pub fn ready(&self, account: Option<&str>) -> Result<(), String> {
        let secrets = &mut Secrets::new(&self.label, &self.service, account);
        client::headers(&self.address, secrets)?;
        self.address
            .oauth2
            .iter()
            .try_for_each(|terms| oauth::credentials(terms, secrets).map(drop))
    }

    pub(super) fn base_path(&self) -> String {
        self.url.path().trim_end_matches('/').to_owned()
    }

    /// If the connection breaks, it is made once more on a new one.
    pub(super) async fn read(&self, request: &Outgoing) -> Result<Response, Failure> {
        let deadline = Instant::now() + self.service.timeout;
        match self.call(&self.reusing, request, None, deadline).await {
            Err(Failure::Unanswered(_)) if Instant::now() < deadline => {
                self.call(&self.fresh, request, None, deadline).await
            }
            other => other,
        }
    }

    pub async fn send(
        &self,
        request: &Outgoing,
        key: Option<(&str, &str)>,
    ) -> Result<Response, Failure> {
        self.call(&self.fresh, request, key, Instant::now() + self.service.timeout).await
    }

    /// A 401 has done nothing, so the request follows it again with a new token.
    async fn call(
        &self,
        client: &Client,
        request: &Outgoing,
        key: Option<(&str, &str)>,
        deadline: Instant,
    ) -> Result<Response, Failure> {
        let (account, mut refused) = (request.account.as_deref(), None);
        let mut secrets = Secrets::new(&self.label, &self.service, account);
        let too_slow = || client::too_slow(&self.service, &self.label);
        loop {
            let (mut builder, mut token) =
                (self.build(client, request, key, &mut secrets).map_err(Failure::NotSent)?, None);
            if let Some(terms) = &self.address.oauth2 {
                let grant = Grant { terms, service: &self.service, client: &self.fresh, account };
                let got =
                    timeout_at(deadline, self.tokens.get(grant, refused.as_deref(), &mut secrets))
                        .await;
                builder = builder
                    .bearer_auth(token.insert(
                        got.unwrap_or_else(|_| Err(too_slow())).map_err(Failure::NotSent)?,
                    ));
            }
            let answer =
                timeout_at(deadline, client::exchange(builder, &self.service, &self.label)).await;
            let Response { status, headers, body } =
                answer.map_err(|_| Failure::Unanswered(too_slow()))??;
            if status != 401 || token.is_none() || refused.is_some() {
                let headers =
                    headers.into_iter().map(|(name, value)| (name, secrets.scrub(value))).collect();
                return Ok(Response { status, headers, body: secrets.scrub(body) });
            }
            refused = token;
        }
    }

    fn build(
        &self,
        client: &Client,
        request: &Outgoing,
        key: Option<(&str, &str)>,
        secrets: &mut Secrets,
    ) -> Result<RequestBuilder, String> {
        let method = Method::try_from(&*request.method).map_err(|error| error.to_string())?;
        let (base, query) = self
            .url
            .as_str()
            .split_at(self.url.as_str().find('?').unwrap_or(self.url.as_str().len()));
        let base = if request.path.is_empty() { base } else { base.trim_end_matches('/') };
        let mut builder = client.request(method.clone(), format!("{base}{}{query}", request.path));
        let has_own_type =
            request.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
        builder = match &request.body {
            Some(body) if has_own_type => builder.body(body.text().to_owned()),
            Some(Body::Json(text)) => {
                builder.header(CONTENT_TYPE, "application/json").body(text.clone())
            }
            Some(Body::Form(text)) => {
                builder.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(text.clone())
            }
            None if [Method::GET, Method::DELETE].contains(&method) => builder,
            None => builder.header(CONTENT_LENGTH, 0),
        };
        let mut shared = client::headers(&self.address, secrets)?;
        if request.body.is_some() {
            shared.remove(CONTENT_TYPE);
        }
        let own = request.headers.iter().map(|(name, value)| (&**name, &**value)).chain(key);
        Ok(own.fold(builder.headers(shared), |builder, (name, value)| builder.header(name, value)))
    }
}
