//! What every request to an address has: its client, its headers, and a bound on its answer.

use std::error::Error;

use proviso_policy::value::{Address, Response, Service, Setting};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder, Identity, RequestBuilder, Url};

use super::Failure;
use super::secrets::Secrets;

pub(super) fn url(setting: &Setting, takes_query: bool, secrets: &Secrets) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.fragment().is_none()
            && (takes_query || url.query().is_none())
    };
    let url = Url::parse(&secrets.plain(setting)?).ok().filter(is_plain);
    url.ok_or_else(|| {
        format!(
            "the `url` of {} is not an http:// or https:// address without a query",
            secrets.label
        )
    })
}

/// It follows no redirect, and repeats nothing by itself.
pub(super) fn client(
    service: &Service,
    address: &Address,
    secrets: &Secrets,
    more: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client, String> {
    let failed =
        |error: reqwest::Error| format!("cannot set up {}: {}", secrets.label, cause(&error));
    let mut builder = Client::builder()
        .user_agent(concat!("proviso/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(service.timeout / 2);
    if let Some(path) = &address.tls.ca {
        let roots = Certificate::from_pem_bundle(secrets.file(path)?.as_bytes()).map_err(failed)?;
        if roots.is_empty() {
            return Err(format!(
                "cannot set up {}: {path} has no certificate in PEM form",
                secrets.label
            ));
        }
        builder = builder.tls_certs_only(roots);
    }
    if let Some((cert, key)) = &address.tls.identity {
        let both = format!("{}\n{}", secrets.file(cert)?, secrets.file(key)?);
        builder = builder.identity(Identity::from_pem(both.as_bytes()).map_err(failed)?);
    }
    more(builder).build().map_err(failed)
}

pub(super) fn headers(address: &Address, secrets: &mut Secrets) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, setting) in &address.headers {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(secrets.secret(setting)?).ok());
        let (name, value) = header.ok_or_else(|| {
            format!(
                "the header {name} of {} has a character that a header cannot carry",
                secrets.label
            )
        })?;
        headers.insert(name, value);
    }
    Ok(headers)
}

/// The answer still has any secrets that it quotes.
pub(super) async fn exchange(
    request: RequestBuilder,
    service: &Service,
    label: &str,
) -> Result<Response, Failure> {
    let failure = |error: reqwest::Error| {
        let error = error.without_url();
        if error.is_connect() || error.is_builder() {
            Failure::NotSent(format!("{label} cannot be reached: {}", cause(&error)))
        } else {
            Failure::Unanswered(format!("{label} did not answer in full: {}", cause(&error)))
        }
    };
    let (mut response, mut body) = (request.send().await.map_err(failure)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        if body.len() + chunk.len() > service.max_response {
            return Err(too_large(service, label));
        }
        body.extend(chunk);
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let all = |name| {
        Vec::from_iter(response.headers().get_all(name).iter().map(|value| text(value.as_bytes())))
            .join(", ")
    };
    let headers = response.headers().keys().map(|name| (name.to_string(), all(name))).collect();
    Ok(Response { status: response.status().as_u16(), headers, body: text(&body) })
}

pub(super) fn too_large(service: &Service, label: &str) -> Failure {
    Failure::Unanswered(format!(
        "{label} answered with more than {} bytes (`max_response`)",
        service.max_response
    ))
}

pub(super) fn too_slow(service: &Service, label: &str) -> String {
    format!("{label} did not answer within {:?}", service.timeout)
}

pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}
