//! OpenAI's Chat Completions, and the many servers that follow it.

use serde_json::json;
use serde_json::value::RawValue;

use super::{Asking, End, Received, Wire, tokens};
use crate::model::chat::{Message, Role, ToolCall, ToolChoice};
use crate::model::fields::{self, Fields};
use crate::model::turn::{Part, Turn};

pub(super) const WIRE: Wire =
    Wire { path: "/chat/completions", answer: "chat completion", write, read };

fn write(asking: &Asking<'_>) -> Fields {
    let chat = asking.chat;
    let tools = chat.tools.iter().map(|tool| {
        Fields::of("function").with("function", tool.heading().with("parameters", &tool.parameters))
    });
    let choice = chat.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Name(name) => json!({"type": "function", "function": {"name": name}}),
        word => json!(word),
    });
    let format = chat.schema.as_ref().map(|schema| {
        let named = Fields::new().with("name", "reply").with("strict", chat.is_strict());
        Fields::of("json_schema").with("json_schema", named.with("schema", schema))
    });
    asking
        .sampling()
        .with("messages", Vec::from_iter(chat.messages.iter().map(|said| message(asking, said))))
        .with("max_tokens", asking.most)
        .with_some("tools", (tools.len() > 0).then(|| Vec::from_iter(tools)))
        .with_some("tool_choice", choice)
        .with_some("response_format", format)
        // OpenAI takes four. The host stops at the others.
        .with_some("stop", asking.stop().map(|stop| &stop[..stop.len().min(4)]))
        .and(asking.params)
}

fn message(asking: &Asking<'_>, said: &Message) -> Fields {
    let mut message = Fields::new().with("role", said.role).with("content", said.text());
    if said.role != Role::Assistant {
        return message.with_some("tool_call_id", said.tool_call_id.as_ref());
    }
    let mut calls = Vec::new();
    for part in asking.conversation.restore(said).0 {
        match part {
            Part::Text(..) => {}
            Part::Opaque(more) => message = message.and(&more),
            Part::Call(ToolCall { id, name, arguments }, more) => {
                let function = json!({"name": name, "arguments": arguments});
                calls.push(
                    Fields::of("function").with("id", id).with("function", function).and(&more),
                );
            }
        }
    }
    if calls.is_empty() {
        return message;
    }
    message
        .with("content", Some(said.text()).filter(|text| !text.is_empty()))
        .with("tool_calls", calls)
}

fn read(mut body: Fields, _: u64) -> Result<Received, String> {
    let choices: Vec<Fields> = body.take("choices")?.unwrap_or_default();
    let mut choice = choices.into_iter().next().ok_or("it has no choices")?;
    let mut message: Fields = choice.take("message")?.ok_or("it has no message")?;

    let refusal = message.text("refusal")?;
    let text = content(&mut message)?.filter(|text| !text.is_empty()).or(refusal);
    let mut calls: Vec<Fields> = message.take("tool_calls")?.unwrap_or_default();
    let older: Option<Fields> = message.take("function_call")?;
    if calls.is_empty() {
        calls.extend(older.map(|function| Fields::new().with("function", function)));
    }
    let mut turn = Turn::of(text, []);
    for given in calls {
        turn.0.push(call(given)?);
    }
    // Whatever else it has is the provider's own, but for what OpenAI only ever answers with.
    turn.0.push(Part::Opaque(message.without(&["role", "annotations", "audio"]).without_nulls()));

    let end = match super::errors::reason(&choice.json("error")) {
        Some(reason) => End::Broken(reason),
        None => End::of(choice.text("finish_reason")?.as_deref()),
    };
    Ok(Received {
        turn,
        end,
        tokens: tokens(&body.json("usage"), &["prompt_tokens"], "completion_tokens"),
    })
}

/// A string, or a list of parts of which some are text.
fn content(message: &mut Fields) -> Result<Option<String>, String> {
    let content = message.json("content");
    let Some(parts) = content.as_array() else { return message.text("content") };
    message.0.shift_remove("content");
    let texts =
        parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str());
    Ok(Some(texts.collect()))
}

fn call(mut given: Fields) -> Result<Part, String> {
    let mut function: Fields = given.take("function")?.ok_or("a tool call has no function")?;
    let arguments: Option<Box<RawValue>> = function.take("arguments")?;
    let call = ToolCall {
        id: given.json("id").as_str().unwrap_or_default().to_owned(),
        name: function.text("name")?.ok_or("a tool call has no name")?,
        arguments: arguments.as_deref().map(fields::arguments).unwrap_or_default(),
    };
    Ok(Part::Call(call, given.without(&["id", "type", "index"]).without_nulls()))
}
