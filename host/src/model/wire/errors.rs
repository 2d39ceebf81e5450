//! What an endpoint says when it refuses. No two servers put it in the same place.

use proviso_policy::value::{Response, clip, document};
use serde_json::Value as Json;

use crate::model::fields::without_halves;

pub(in crate::model) struct Complaint {
    pub status: u16,
    reason: Option<String>,
    /// All of the body in lower case, since a code can be anywhere in it.
    whole: String,
}

impl Complaint {
    /// None for a success. A gateway that has sent its 200 already puts the error in the body.
    pub fn of(Response { status, body, .. }: &Response) -> Option<Self> {
        let json = document::parse(&without_halves(body)).ok();
        let (status, reason) = match (status, &json) {
            (200..300, json) => {
                let error = &json.as_ref()?["error"];
                let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
                (
                    code.filter(|code| (400..600).contains(code)).unwrap_or(*status),
                    Some(reason(error)?),
                )
            }
            (_, Some(json)) => (
                *status,
                reason(json).or_else(|| Some(json.to_string()).filter(|all| all.len() > 2)),
            ),
            (_, None) => (*status, Some(body.trim().to_owned()).filter(|text| !text.is_empty())),
        };
        Some(Self { status, reason, whole: body.to_lowercase() })
    }

    /// A refusal of the key is told without its reason, which may quote a part of the key.
    pub fn sentence(&self) -> String {
        match (self.status, &self.reason) {
            (status @ 401, _) | (status @ 403, None) => {
                format!("the model answered {status}: check `model.key`")
            }
            (403, Some(_)) if self.whole.contains("key") => {
                "the model answered 403: check `model.key`".to_owned()
            }
            (status, Some(reason)) => format!("the model answered {status}: {}", clip(reason, 500)),
            (status, None) => format!("the model answered {status}"),
        }
    }

    /// Whether the same request may get through. Groq answers 400 for a slip of the model's.
    pub fn is_passing(&self) -> bool {
        let is_slip =
            self.mentions(&["tool_use_failed", "json_validate_failed", "output_parse_failed"]);
        let is_unpaid = self.mentions(&["insufficient_quota"]);
        (matches!(self.status, 408 | 409 | 429 | 500..) || is_slip)
            && !is_unpaid
            && !self.is_too_long()
    }

    pub fn is_too_long(&self) -> bool {
        const SIGNS: &[&str] = &[
            "context_length_exceeded",
            "exceed_context_size",
            "prompt is too long",
            "maximum context length",
            "exceeds the context window",
            "exceeds the maximum number of tokens",
            "input is too long",
        ];
        self.status == 413 || self.mentions(SIGNS)
    }

    /// Whether it may be for this field of the request.
    pub fn names(&self, field: &str) -> bool {
        matches!(self.status, 400 | 422) && self.whole.contains(field)
    }

    /// Whether it refuses `max_tokens` itself. A complaint about its size may name both fields, and
    /// come from a server that would ignore the newer one.
    pub fn wants_newer_limit(&self) -> bool {
        self.names("max_completion_tokens")
            && self.mentions(&["unsupported", "not supported", "instead"])
    }

    fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.whole.contains(word))
    }
}

/// The sentence in an error, with that of the provider behind a gateway.
pub(super) fn reason(error: &Json) -> Option<String> {
    match error {
        Json::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Json::Array(errors) => errors.iter().find_map(reason),
        Json::Object(_) => {
            let keys = ["message", "error", "errors", "detail", "msg", "code"];
            let mut said = keys.iter().filter_map(|key| reason(&error[key]));
            let first = said.next()?;
            // Where `message` is a heading, as in "Bad Request", the cause is beside it.
            let more = reason(&error["metadata"]["raw"]).or_else(|| reason(&error["error"]));
            Some(
                more.filter(|more| *more != first)
                    .map_or(first.clone(), |more| format!("{first}: {more}")),
            )
        }
        _ => None,
    }
}
