//! The `model` import: one OpenAI-compatible endpoint, or a script. The guest chooses what is said,
//! and the manifest chooses where it goes and how much.

mod chat;
mod emulated;
mod openai;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use proviso_gate::services::{Endpoint, Failure};
use proviso_policy::value::{Body, Outgoing, Response, Service, to_json_text};
use proviso_policy::{ModelSource, Tools};

use self::chat::{Chat, Reply, Usage};

/// A longer wait that the endpoint asks for ends the call.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Why a call has no reply. The first field is the code that the guest sees.
pub(crate) struct Refused(pub &'static str, pub String);

pub(crate) struct Model {
    settings: proviso_policy::Model,
    script: Vec<Reply>,
    endpoint: OnceLock<Result<Endpoint, String>>,
    /// Set once the endpoint has refused `max_tokens` in favour of `max_completion_tokens`.
    newer_limit: AtomicBool,
}

/// What one run has used, its reviewers included.
#[derive(Default)]
pub(crate) struct Meter(Mutex<(u64, u64)>);

impl Meter {
    /// Gives the calls and the tokens from before.
    fn add(&self, calls: u64, tokens: u64) -> (u64, u64) {
        let mut used = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sum = (used.0 + calls, used.1.saturating_add(tokens));
        std::mem::replace(&mut *used, sum)
    }
}

impl Model {
    /// `script` has the lines of the script, with their numbers, if the model is one.
    pub fn new(settings: proviso_policy::Model, script: &[(usize, &str)]) -> Result<Self, String> {
        let replies = script.iter().map(|(number, line)| {
            Reply::scripted(line).map_err(|why| format!("line {number}: {why}"))
        });
        let script = replies.collect::<Result<_, _>>()?;
        Ok(Self {
            settings,
            script,
            endpoint: OnceLock::new(),
            newer_limit: AtomicBool::new(false),
        })
    }

    /// JSON in and out, as wit/agent.wit describes it.
    pub async fn chat(&self, request: &str, meter: &Meter) -> Result<String, Refused> {
        let proviso_policy::Model { calls, tokens, .. } = self.settings;
        let chat = Chat::read(request).map_err(|why| Refused("schema", why))?;
        let (earlier, used) = meter.add(1, 0);
        let room = tokens.saturating_sub(used).saturating_sub(estimate(request));
        if earlier >= calls {
            return Err(Refused(
                "limit",
                format!("a run may call the model {calls} times (`model.calls`)"),
            ));
        } else if room == 0 {
            return Err(Refused(
                "limit",
                format!("a run may use {tokens} tokens (`model.tokens`)"),
            ));
        }
        let most = chat.max_tokens.unwrap_or(u64::MAX).min(self.settings.max_tokens).min(room);
        let emulate = self.settings.tools == Tools::JsonSchema
            && !chat.tools.is_empty()
            && matches!(self.settings.source, ModelSource::Endpoint(_));
        let reply = match &self.settings.source {
            ModelSource::Endpoint(service) if emulate => {
                self.ask(service, &emulated::request(&chat), most).await
            }
            ModelSource::Endpoint(service) => self.ask(service, &chat, most).await,
            ModelSource::Script(_) => {
                let next = usize::try_from(earlier).ok().and_then(|at| self.script.get(at));
                next.cloned().ok_or(Refused(
                    "failed",
                    format!("the model's script has only {earlier} replies"),
                ))
            }
        };
        // A call that failed may have been billed all the same.
        let mut reply = reply.inspect_err(|_| _ = meter.add(0, estimate(request)))?;
        let guess = Usage { input: estimate(request), output: estimate(&to_json_text(&reply)) };
        let Usage { input, output } = *reply.usage.get_or_insert(guess);
        meter.add(0, input.saturating_add(output));

        // Half an answer can read as a whole one, and half an amount as a smaller one.
        if reply.finish_reason.as_deref() == Some("length") {
            let limit = match most {
                _ if most == self.settings.max_tokens => "`model.max_tokens`",
                _ if most == room => "what is left of `model.tokens`",
                _ => "the request's `max_tokens`",
            };
            let why = format!(
                "the model's reply was cut off, at {most} tokens ({limit}) or at the end of its context"
            );
            return Err(Refused("limit", why));
        }
        let reply = if emulate { emulated::reply(reply) } else { Ok(reply) };
        Ok(to_json_text(&reply.and_then(Reply::complete).map_err(nonsense)?))
    }

    async fn ask(&self, service: &Service, chat: &Chat, most: u64) -> Result<Reply, Refused> {
        let endpoint = self.endpoint.get_or_init(|| {
            Endpoint::new("the model".to_owned(), service)
                .and_then(|endpoint| endpoint.ready(None).map(|()| endpoint))
        });
        let endpoint = endpoint.as_ref().map_err(|why| Refused("unavailable", why.clone()))?;
        let mut newer = self.newer_limit.load(Ordering::Relaxed);
        let mut retries = 0..self.settings.retries;
        loop {
            let limit = (if newer { "max_completion_tokens" } else { "max_tokens" }, most);
            let body = openai::request(&self.settings, chat, limit);
            let request = Outgoing {
                method: "POST".to_owned(),
                path: "/chat/completions".to_owned(),
                body: Some(Body::Json(body)),
                ..Outgoing::default()
            };
            let (why, asked) = match endpoint.send(&request, None).await {
                Ok(Response { status: 200..300, body, .. }) => {
                    self.newer_limit.fetch_or(newer, Ordering::Relaxed);
                    return openai::reply(&body).map_err(nonsense);
                }
                Ok(Response { status: 400, body, .. })
                    if !newer && openai::wants_newer_limit(&body) =>
                {
                    newer = true;
                    continue;
                }
                Ok(response @ Response { status: 408 | 409 | 429 | 500.., .. }) => {
                    (openai::complaint(&response), response.retry_after(jiff::Timestamp::now()))
                }
                Ok(response) => return Err(Refused("failed", openai::complaint(&response))),
                Err(Failure::NotSent(why) | Failure::Unanswered(why)) => (why, None),
            };
            let wait = retries
                .next()
                .map(|retry| asked.unwrap_or(Duration::from_millis(250 << retry.min(6))));
            match wait {
                Some(wait) if wait <= MAX_WAIT => tokio::time::sleep(wait).await,
                Some(wait) => {
                    let why = format!("{why}, and asks for a wait of {} s", wait.as_secs());
                    return Err(Refused("unavailable", why));
                }
                None => return Err(Refused("unavailable", why)),
            }
        }
    }
}

fn nonsense(why: String) -> Refused {
    Refused("failed", format!("the model's reply makes no sense: {why}"))
}

/// For text that the endpoint has not counted.
fn estimate(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
