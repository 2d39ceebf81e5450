//! One address, and the sending of one request to it.

use std::error::Error;
use std::time::Duration;

use proviso_policy::value::{Body, Outgoing, Response, Service, Setting, to_json_text};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Url};

use super::Failure;

pub struct Endpoint {
    /// What to call it in a message. Its address may be a secret too.
    label: String,
    url: String,
    client: Client,
    timeout: Duration,
    max_response: usize,
    /// Each secret, in the forms in which a service might quote it.
    secrets: Vec<String>,
}

impl Endpoint {
    pub fn new(label: String, service: &Service) -> Result<Self, String> {
        let read = |name: &str| {
            let value = std::env::var(name).ok().map(|value| value.trim().to_owned());
            value.filter(|value| !value.is_empty()).ok_or_else(|| {
                format!("{label} needs the environment variable {name}, which is not set")
            })
        };
        let url = match &service.url {
            Setting::Literal(url) => url.clone(),
            Setting::Env { name, .. } => read(name)?,
        };
        let is_plain = |url: &Url| url.query().or(url.fragment()).is_none();
        if !Url::parse(&url)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && is_plain(&url))
        {
            return Err(format!(
                "the `url` of {label} is not an http:// or https:// address without a query"
            ));
        }

        let (mut headers, mut secrets) = (HeaderMap::new(), Vec::new());
        for (name, setting) in &service.headers {
            let text = match setting {
                Setting::Literal(text) => text.clone(),
                Setting::Env { name, prefix } => {
                    let secret = read(name)?;
                    let in_json = to_json_text(&secret).trim_matches('"').to_owned();
                    let in_form = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
                    secrets.extend([in_json.replace('/', "\\/"), in_json, in_form, secret.clone()]);
                    format!("{prefix}{secret}")
                }
            };
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(text).ok());
            let (name, value) = header.ok_or_else(|| {
                format!("the header {name} of {label} has a character that a header cannot carry")
            })?;
            headers.insert(name, value);
        }

        let client = Client::builder()
            .user_agent(concat!("proviso/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // On a reused connection that the service has closed, an effect would be in doubt.
            .pool_max_idle_per_host(0)
            .connect_timeout(service.timeout / 2)
            .timeout(service.timeout)
            .build()
            .map_err(|error| format!("cannot set up {label}: {}", cause(&error)))?;
        let (url, timeout) = (url.trim_end_matches('/').to_owned(), service.timeout);
        Ok(Self { label, url, client, timeout, max_response: service.max_response, secrets })
    }

    pub async fn send(
        &self,
        request: &Outgoing,
        header: Option<(&str, &str)>,
    ) -> Result<Response, Failure> {
        let method = Method::try_from(&*request.method)
            .map_err(|error| Failure::NotSent(error.to_string()))?;
        let mut builder = self.client.request(method, format!("{}{}", self.url, request.path));
        if let Some(body) = &request.body {
            let kind = match body {
                Body::Json(_) => "application/json",
                Body::Form(_) => "application/x-www-form-urlencoded",
            };
            builder = builder.header(CONTENT_TYPE, kind).body(body.text().to_owned());
        }
        if let Some((name, value)) = header {
            builder = builder.header(name, value);
        }

        let mut response = builder.send().await.map_err(|error| self.failure(error))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(error))? {
            if body.len() + chunk.len() > self.max_response {
                return Err(Failure::Unanswered(format!(
                    "{} answered with more than {} bytes (`max_response`)",
                    self.label, self.max_response
                )));
            }
            body.extend(chunk);
        }
        let headers = response.headers().iter();
        let headers = headers.map(|(name, value)| (name.to_string(), self.scrub(value.as_bytes())));
        Ok(Response {
            status: response.status().as_u16(),
            headers: headers.collect(),
            body: self.scrub(&body),
        })
    }

    fn scrub(&self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "[secret]"))
    }

    fn failure(&self, error: reqwest::Error) -> Failure {
        let (label, error) = (&self.label, error.without_url());
        if error.is_connect() || error.is_builder() {
            Failure::NotSent(format!("{label} cannot be reached: {}", cause(&error)))
        } else if error.is_timeout() {
            Failure::Unanswered(format!("{label} did not answer within {:?}", self.timeout))
        } else {
            Failure::Unanswered(format!("{label} did not answer in full: {}", cause(&error)))
        }
    }
}

fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}
