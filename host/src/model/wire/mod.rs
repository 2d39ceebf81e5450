//! The three APIs that an endpoint may speak. Each turns a chat into a request's body, and an
//! answer's body into a turn.

mod completions;
mod errors;
mod messages;
mod responses;

use proviso_policy::value::Value;
use proviso_policy::{Api, Model};
use serde_json::Value as Json;

pub(super) use self::errors::Complaint;
use super::chat::{Chat, Tokens};
use super::conversation::Conversation;
use super::fields::Fields;
use super::turn::Turn;

pub(super) struct Wire {
    pub path: &'static str,
    /// What an answer is called.
    pub answer: &'static str,
    write: fn(&Asking<'_>) -> Fields,
    read: fn(Fields, u64) -> Result<Received, String>,
}

pub(super) struct Asking<'a> {
    pub chat: &'a Chat,
    pub conversation: &'a Conversation,
    /// The most tokens that the reply may have.
    pub most: u64,
    /// The manifest's, which outrank the guest's.
    pub params: &'a Fields,
}

pub(super) struct Received {
    pub turn: Turn,
    pub end: End,
    pub tokens: Option<Tokens>,
}

pub(super) enum End {
    Whole,
    CutOff,
    /// With the endpoint's word for why.
    Broken(String),
}

impl Wire {
    pub fn of(api: Api) -> &'static Self {
        match api {
            Api::Completions => &completions::WIRE,
            Api::Responses => &responses::WIRE,
            Api::Messages => &messages::WIRE,
        }
    }

    pub fn request(&self, model: &Model, asking: &Asking<'_>) -> Fields {
        Fields::new().with("model", &model.name).with("stream", false).and(&(self.write)(asking))
    }

    /// `most` is as it was asked.
    pub fn reply(&self, body: &str, most: u64) -> Result<Received, String> {
        (self.read)(Fields::parse(body.trim_start_matches('\u{feff}'))?, most)
    }
}

impl Asking<'_> {
    /// The manifest's `params[table]`, if it has one, with this `format` in it.
    fn format_in(&self, table: &str, format: Fields) -> Fields {
        let others: Fields = self.params.clone().take(table).ok().flatten().unwrap_or_default();
        others.with("format", format)
    }

    fn sampling(&self) -> Fields {
        let Chat { temperature, top_p, .. } = self.chat;
        Fields::new()
            .with_some("temperature", temperature.as_ref())
            .with_some("top_p", top_p.as_ref())
    }

    fn stop(&self) -> Option<&[String]> {
        Some(&self.chat.stop[..]).filter(|stop| !stop.is_empty())
    }
}

impl End {
    /// A reason that is not known here may mean half a reply, so it is not taken for a whole one.
    pub fn of(reason: Option<&str>) -> Self {
        const WHOLE: &[&str] = &[
            "",
            "stop",
            "tool_calls",
            "tool_call",
            "function_call",
            "tool_use",
            "end_turn",
            "stop_sequence",
            "eos",
            "eos_token",
            "end",
            "complete",
            "completed",
            "finished",
            "normal",
        ];
        const CUT_OFF: &[&str] = &[
            "length",
            "max_tokens",
            "max_output_tokens",
            "model_length",
            "model_context_window_exceeded",
        ];
        match reason.unwrap_or_default().to_lowercase().as_str() {
            reason if WHOLE.contains(&reason) => Self::Whole,
            reason if CUT_OFF.contains(&reason) => Self::CutOff,
            reason => Self::Broken(reason.to_owned()),
        }
    }
}

/// Whatever a `usage` has in its total and not in its parts is reasoning, which is output. One of
/// zeros has counted nothing.
fn tokens(usage: &Json, inputs: &[&str], output: &str) -> Option<Tokens> {
    let count = |key: &str| usage[key].as_f64().map_or(0, |count| count as u64);
    let input = inputs.iter().map(|key| count(key)).fold(0, u64::saturating_add);
    let output = count(output).max(count("total_tokens").saturating_sub(input));
    (input > 0 || output > 0).then_some(Tokens { input, output })
}

/// The manifest's `params`. A `temperature` has to be a JSON number, where our decimals are strings.
pub(super) fn params(model: &Model) -> Fields {
    Fields::parse(&numbers(&model.params).to_string()).unwrap_or_default()
}

fn numbers(value: &Value) -> Json {
    match value {
        Value::Decimal(number) => number.to_string().parse().unwrap_or_default(),
        Value::List(items) => items.iter().map(numbers).collect(),
        Value::Record(record) => {
            record.iter().map(|(name, value)| (&**name, numbers(value))).collect()
        }
        other => other.to_json(),
    }
}
