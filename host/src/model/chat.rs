//! A request and a reply as the guest sees them. They name no provider.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

/// Only these keys are passed on, and content is only ever text. An image's URL, say, would have
/// the endpoint fetch from an address that the guest chose.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Chat {
    pub messages: Vec<Message>,
    #[serde(default)]
    pub tools: Vec<Tool>,
    /// A JSON Schema that the reply's content has to fit.
    pub schema: Option<Json>,
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Message {
    pub role: Role,
    pub content: Option<String>,
    #[serde(default)]
    pub tool_calls: Vec<ToolCall>,
    pub tool_call_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub parameters: Json,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ToolCall {
    #[serde(default)]
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON. Parsing them here would round a number.
    #[serde(default, deserialize_with = "text_or_document")]
    pub arguments: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    pub content: Option<String>,
    #[serde(default)]
    pub tool_calls: Vec<ToolCall>,
    pub finish_reason: Option<String>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Usage {
    #[serde(alias = "prompt_tokens")]
    pub input: u64,
    #[serde(alias = "completion_tokens")]
    pub output: u64,
}

impl Chat {
    pub fn read(text: &str) -> Result<Self, String> {
        let chat: Self = serde_json::from_str(text).map_err(|error| {
            format!(
                "the request to the model is not valid: {}",
                proviso_policy::value::clip(&error.to_string(), 300)
            )
        })?;
        let is_name = |name: &str| {
            (1..=64).contains(&name.len())
                && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
        };
        if chat.messages.is_empty() {
            Err("the request to the model has no messages".to_owned())
        } else if !chat.tools.iter().all(|tool| is_name(&tool.name)) {
            Err("a tool's name must be at most 64 ASCII letters, digits, `_` and `-`".to_owned())
        } else if chat.max_tokens == Some(0) {
            Err("`max_tokens` must be at least 1".to_owned())
        } else if chat.schema.is_some() && !chat.tools.is_empty() {
            Err("a request cannot have both `tools` and a `schema`".to_owned())
        } else {
            Ok(chat)
        }
    }
}

impl Reply {
    pub fn scripted(line: &str) -> Result<Self, String> {
        serde_json::from_str::<Self>(line).map_err(|error| error.to_string())?.complete()
    }

    /// Gives each tool call an id, which some endpoints leave out.
    pub fn complete(mut self) -> Result<Self, String> {
        for (call, number) in self.tool_calls.iter_mut().zip(1..) {
            if call.id.is_empty() {
                call.id = format!("call_{number}");
            }
            if matches!(call.arguments.trim(), "" | "null") {
                call.arguments = "{}".to_owned();
            }
        }
        match self.tool_calls.is_empty()
            && self.content.as_ref().is_none_or(|text| text.trim().is_empty())
        {
            true => Err("it has neither content nor a tool call".to_owned()),
            false => Ok(self),
        }
    }
}

fn text_or_document<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    Ok(serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()))
}
