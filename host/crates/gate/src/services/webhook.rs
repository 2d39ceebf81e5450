//! Posting to the manifest's webhook, signed as Standard Webhooks specifies.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, Mac};
use jiff::Timestamp;
use proviso_policy::Notify;
use proviso_policy::value::{Body, Outgoing, Response};
use sha2::Sha256;

use super::secrets::Secrets;
use super::{Endpoint, Failure};

const LABEL: &str = "the webhook";
const LEAST_SECRET_BYTES: usize = 24;

pub(super) async fn post(
    settings: &Notify,
    id: &str,
    at: Timestamp,
    body: String,
) -> Result<Response, Failure> {
    let at = at.as_second().to_string();
    let signature = sign(settings, &format!("{id}.{at}.{body}")).map_err(Failure::NotSent)?;
    let headers = [
        ("webhook-id", id.to_owned()),
        ("webhook-timestamp", at),
        ("webhook-signature", signature),
    ];
    let request = Outgoing {
        method: "POST".to_owned(),
        body: Some(Body::Json(body)),
        headers: headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        ..Outgoing::default()
    };
    Endpoint::new(LABEL.to_owned(), &settings.service)
        .map_err(Failure::NotSent)?
        .send(&request, None)
        .await
}

fn sign(settings: &Notify, content: &str) -> Result<String, String> {
    let secret = Secrets::new(LABEL, &settings.service, None).plain(&settings.secret)?;
    let key = BASE64_STANDARD
        .decode(secret.trim_start_matches("whsec_"))
        .ok()
        .filter(|key| key.len() >= LEAST_SECRET_BYTES);
    let mac = key.and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok()).ok_or_else(|| {
        format!("the secret of {LABEL} must be at least {LEAST_SECRET_BYTES} bytes in base64, as `openssl rand -base64 32` gives")
    })?;
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(content).finalize().into_bytes())))
}
