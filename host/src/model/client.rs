//! Asking an endpoint, as often as it takes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use proviso_gate::services::{Endpoint, Failure};
use proviso_policy::Model;
use proviso_policy::value::{Body, Outgoing, Service};

use super::Refused;
use super::chat::Chat;
use super::conversation::Conversation;
use super::fields::Fields;
use super::wire::{self, Asking, Complaint, Received, Wire};

/// A longer wait that the endpoint asks for ends the call.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// A guest does not know its model, and reasoning models refuse most of these. A reply is as good
/// without them, since the host applies `stop` too.
const OPTIONAL: [&str; 5] = ["temperature", "top_p", "stop_sequences", "stop", "include"];

pub(super) struct Client {
    service: Service,
    params: Fields,
    endpoint: OnceLock<Result<Endpoint, String>>,
    /// Set once the endpoint has refused `max_tokens` in favour of `max_completion_tokens`.
    newer_limit: AtomicBool,
}

impl Client {
    pub fn new(model: &Model, service: Service) -> Self {
        Self {
            service,
            params: wire::params(model),
            endpoint: OnceLock::new(),
            newer_limit: AtomicBool::new(false),
        }
    }

    fn endpoint(&self) -> Result<&Endpoint, Refused> {
        let endpoint = self.endpoint.get_or_init(|| {
            let endpoint = Endpoint::new("the model".to_owned(), &self.service)?;
            endpoint.ready(None).map(|()| endpoint)
        });
        endpoint.as_ref().map_err(|why| Refused("unavailable", why.clone()))
    }

    pub async fn ask(
        &self,
        model: &Model,
        chat: &Chat,
        most: u64,
        conversation: &Conversation,
    ) -> Result<Received, Refused> {
        let (endpoint, wire) = (self.endpoint()?, Wire::of(model.api));
        let whole = wire.request(model, &Asking { chat, conversation, most, params: &self.params });
        let mut is_newer = self.newer_limit.load(Ordering::Relaxed);
        let mut left_out = conversation.refused();
        let mut retries = 0..model.retries;
        loop {
            let mut body = whole.clone().without(&left_out);
            if is_newer {
                body = body.without(&["max_tokens"]).with("max_completion_tokens", most);
            }
            let request = Outgoing {
                method: "POST".to_owned(),
                path: wire.path.to_owned(),
                body: Some(Body::Json(body.to_text())),
                ..Outgoing::default()
            };
            let response = match endpoint.send(&request, None).await {
                Ok(response) => response,
                Err(Failure::NotSent(why) | Failure::Unanswered(why)) => {
                    pause(retries.next(), None, why).await?;
                    continue;
                }
            };
            let Some(complaint) = Complaint::of(&response) else {
                self.newer_limit.fetch_or(is_newer, Ordering::Relaxed);
                conversation.set_refused(left_out);
                let unread = |why| Refused::nonsense(&format!("it is no {} ({why})", wire.answer));
                return wire.reply(&response.body, most).map_err(unread);
            };
            let is_refused =
                |field: &&str| body.has(field) && !self.params.has(field) && complaint.names(field);
            if complaint.is_too_long() {
                return Err(Refused("too_long", complaint.sentence()));
            } else if complaint.is_passing() {
                pause(
                    retries.next(),
                    response.retry_after(jiff::Timestamp::now()),
                    complaint.sentence(),
                )
                .await?;
            } else if body.has("max_tokens") && complaint.wants_newer_limit() {
                is_newer = true;
            } else if let Some(field) = OPTIONAL.into_iter().find(is_refused) {
                left_out.push(field);
            } else {
                return Err(Refused("failed", complaint.sentence()));
            }
        }
    }
}

/// Waits before retry number `retry`, if there is to be one.
async fn pause(retry: Option<u32>, asked: Option<Duration>, why: String) -> Result<(), Refused> {
    let Some(retry) = retry else { return Err(Refused("unavailable", why)) };
    let wait = asked.unwrap_or(Duration::from_millis(250 << retry.min(6)));
    if wait > MAX_WAIT {
        return Err(Refused(
            "unavailable",
            format!("{why}, and asks for a wait of {} s", wait.as_secs()),
        ));
    }
    tokio::time::sleep(wait).await;
    Ok(())
}
