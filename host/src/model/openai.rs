//! The wire format of OpenAI's chat completions, and of the servers that follow it.

use proviso_policy::Model;
use proviso_policy::value::{Response, Value, clip};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::chat::{Chat, Message, Reply, ToolCall};

/// `limit` is the name of the field that caps the reply, and the cap.
pub(super) fn request(model: &Model, chat: &Chat, limit: (&str, u64)) -> String {
    let mut body = numbers(&model.params);
    body["model"] = json!(model.name);
    body["messages"] = chat.messages.iter().map(message).collect();
    body[limit.0] = json!(limit.1);
    if !chat.tools.is_empty() {
        body["tools"] =
            chat.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    if let Some(schema) = &chat.schema {
        let format = json!({"name": "reply", "strict": true, "schema": schema});
        body["response_format"] = json!({"type": "json_schema", "json_schema": format});
    }
    body.to_string()
}

/// A `temperature` has to be a JSON number, where our decimals are strings.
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

fn message(Message { role, content, tool_calls, tool_call_id }: &Message) -> Json {
    let mut message = json!({"role": role, "content": content});
    if !tool_calls.is_empty() {
        let calls = tool_calls.iter().map(|ToolCall { id, name, arguments }| {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
        });
        message["tool_calls"] = calls.collect();
    }
    if let Some(id) = tool_call_id {
        message["tool_call_id"] = json!(id);
    }
    message
}

pub(super) fn reply(body: &str) -> Result<Reply, String> {
    #[derive(Deserialize)]
    struct Completion {
        choices: Vec<Choice>,
        #[serde(default)]
        usage: Json,
    }

    #[derive(Deserialize)]
    struct Choice {
        message: Said,
        finish_reason: Option<String>,
    }

    #[derive(Deserialize)]
    struct Said {
        content: Option<String>,
        refusal: Option<String>,
        tool_calls: Option<Vec<Call>>,
    }

    #[derive(Deserialize)]
    struct Call {
        id: Option<String>,
        function: ToolCall,
    }

    let Completion { choices, usage } = serde_json::from_str(body)
        .map_err(|error| format!("it is no chat completion ({})", clip(&error.to_string(), 200)))?;
    let Choice { message, finish_reason } =
        choices.into_iter().next().ok_or("it has no choices")?;
    let calls = message.tool_calls.into_iter().flatten();
    Ok(Reply {
        content: message.content.or(message.refusal),
        tool_calls: calls
            .map(|call| ToolCall { id: call.id.unwrap_or_default(), ..call.function })
            .collect(),
        finish_reason,
        usage: serde_json::from_value(usage).ok(),
    })
}

/// Whether a 400 refuses `max_tokens` itself. A complaint about its size may name both fields, and
/// come from a server that would ignore the newer one.
pub(super) fn wants_newer_limit(body: &str) -> bool {
    let body = body.to_lowercase();
    body.contains("max_completion_tokens")
        && ["unsupported", "not supported", "instead"].iter().any(|word| body.contains(word))
}

/// A refusal of the key is told without its message, which may quote a part of the key.
pub(super) fn complaint(Response { status, body, .. }: &Response) -> String {
    let body: Json = serde_json::from_str(body).unwrap_or_default();
    match (status, body["error"]["message"].as_str()) {
        (401 | 403, _) => format!("the model answered {status}: check `model.key`"),
        (_, Some(message)) => format!("the model answered {status}: {}", clip(message, 300)),
        (_, None) => format!("the model answered {status}"),
    }
}
