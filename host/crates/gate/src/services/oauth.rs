//! Tokens by the grant of client credentials, as RFC 6749 has it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use proviso_policy::value::{OAuth2, Response, Service, clip};
use reqwest::Client;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value as Json;

use super::client;
use super::secrets::Secrets;

/// By account. One request at a time fetches each, and the others wait for it.
#[derive(Default)]
pub(super) struct Tokens(Mutex<HashMap<Option<String>, Place>>);

type Place = Arc<tokio::sync::Mutex<Option<Token>>>;

struct Token {
    text: String,
    until: Option<Instant>,
}

pub(super) struct Grant<'a> {
    pub terms: &'a OAuth2,
    pub service: &'a Service,
    pub client: &'a Client,
    pub account: Option<&'a str>,
}

impl Tokens {
    /// `refused` is one that the service has answered with a 401.
    pub async fn get(
        &self,
        grant: Grant<'_>,
        refused: Option<&str>,
        secrets: &mut Secrets,
    ) -> Result<String, String> {
        let credentials = credentials(grant.terms, secrets)?;
        let place = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(grant.account.map(str::to_owned))
            .or_default()
            .clone();
        let mut known = place.lock().await;
        let is_good = |token: &Token| {
            Some(&*token.text) != refused && token.until.is_none_or(|until| Instant::now() < until)
        };
        let token = match known.take().filter(is_good) {
            Some(token) => token,
            None => fetch(grant, credentials, secrets).await?,
        };
        secrets.hide(&token.text);
        Ok(known.insert(token).text.clone())
    }
}

/// The id and the secret.
pub(super) fn credentials(terms: &OAuth2, secrets: &mut Secrets) -> Result<[String; 2], String> {
    Ok([secrets.plain(&terms.client_id)?, secrets.secret(&terms.client_secret)?])
}

async fn fetch(
    Grant { terms, service, client, .. }: Grant<'_>,
    [id, secret]: [String; 2],
    secrets: &Secrets,
) -> Result<Token, String> {
    let mut request = client.post(client::url(&terms.token_url, false, secrets)?);
    let mut fields = vec![("grant_type", "client_credentials")];
    fields.extend(terms.params.iter().map(|(name, value)| (&**name, &**value)));
    if terms.is_in_body {
        fields.extend([("client_id", &*id), ("client_secret", &*secret)]);
    } else {
        let [id, secret] = [&id, &secret]
            .map(|part| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes())));
        request = request.basic_auth(id, Some(secret));
    }
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = request
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(ACCEPT, "application/json")
        .body(form);
    let (label, asked) = (format!("the `token_url` of {}", secrets.label), Instant::now());
    let Response { status, body, .. } =
        client::exchange(request, service, &label).await.map_err(|failure| failure.to_string())?;
    let body: Json = serde_json::from_str(&body).unwrap_or_default();
    let Some(text) = body["access_token"].as_str().filter(|text| status == 200 && !text.is_empty())
    else {
        let code = body["error"]
            .as_str()
            .map(|code| format!(" ({})", clip(&secrets.scrub(code.to_owned()), 64)));
        return Err(format!(
            "{label} answered {status}{}, and gave no token",
            code.unwrap_or_default()
        ));
    };
    let seconds = body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
    // It should not run out on its way.
    let until =
        seconds.and_then(|seconds| asked.checked_add(Duration::from_secs(seconds) / 10 * 9));
    Ok(Token { text: text.to_owned(), until })
}
