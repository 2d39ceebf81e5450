//! OpenAI's Responses. Nothing is stored at the provider, so reasoning goes back in its encrypted form.

use serde_json::json;
use serde_json::value::RawValue;

use super::{Asking, End, Received, Wire, tokens};
use crate::model::chat::{Message, Role, ToolCall, ToolChoice};
use crate::model::fields::{self, Fields};
use crate::model::turn::{Part, Turn};

pub(super) const WIRE: Wire = Wire { path: "/responses", answer: "response", write, read };

fn write(asking: &Asking<'_>) -> Fields {
    let chat = asking.chat;
    // Left out, `strict` would be true, and an optional arg would become a required one.
    let tools = chat.tools.iter().map(|tool| {
        Fields::of("function")
            .and(&tool.heading())
            .with("parameters", &tool.parameters)
            .with("strict", false)
    });
    let choice = chat.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Name(name) => json!({"type": "function", "name": name}),
        word => json!(word),
    });
    let format = chat.schema.as_ref().map(|schema| {
        Fields::of("json_schema")
            .with("name", "reply")
            .with("strict", chat.is_strict())
            .with("schema", schema)
    });
    asking
        .sampling()
        .with("input", Vec::from_iter(chat.messages.iter().flat_map(|said| items(asking, said))))
        .with("max_output_tokens", asking.most)
        .with("store", false)
        .with("include", ["reasoning.encrypted_content"])
        .with_some("tools", (tools.len() > 0).then(|| Vec::from_iter(tools)))
        .with_some("tool_choice", choice)
        .and(asking.params)
        .with_some("text", format.map(|format| asking.format_in("text", format)))
}

fn items(asking: &Asking<'_>, said: &Message) -> Vec<Fields> {
    let plain = |text: &str| Fields::of("message").with("role", said.role).with("content", text);
    let item = |part| match part {
        Part::Opaque(item) => item,
        Part::Text(text, more) if more.has("id") => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            plain("").with("content", content).and(&more)
        }
        Part::Text(text, more) => plain(&text).and(&more),
        Part::Call(ToolCall { id, name, arguments }, more) => Fields::of("function_call")
            .with("call_id", id)
            .with("name", name)
            .with("arguments", arguments)
            .and(&more),
    };
    match said.role {
        Role::System | Role::User => vec![plain(said.text())],
        Role::Tool => vec![
            Fields::of("function_call_output")
                .with("call_id", &said.tool_call_id)
                .with("output", said.text()),
        ],
        Role::Assistant => {
            let mut parts = asking.conversation.restore(said).0;
            // Reasoning is refused without the item that it led to.
            while parts.pop_if(|part| matches!(part, Part::Opaque(_))).is_some() {}
            parts.into_iter().map(item).collect()
        }
    }
}

fn read(mut body: Fields, most: u64) -> Result<Received, String> {
    let output: Vec<Fields> = body.take("output")?.ok_or("it has no output")?;
    let turn = Turn(output.into_iter().map(part).collect::<Result<_, _>>()?);
    let tokens = tokens(&body.json("usage"), &["input_tokens"], "output_tokens");
    let end = match body.text("status")?.as_deref() {
        // llama.cpp calls a reply complete that it has cut off.
        Some("completed") if tokens.is_some_and(|tokens| tokens.output >= most) => End::CutOff,
        Some("incomplete") => {
            End::of(body.json("incomplete_details")["reason"].as_str().or(Some("incomplete")))
        }
        status => End::of(status),
    };
    Ok(Received { turn, end, tokens })
}

fn part(mut item: Fields) -> Result<Part, String> {
    Ok(match item.json("type").as_str() {
        Some("message") => {
            let content = item.json("content");
            let parts = content.as_array().into_iter().flatten();
            let texts = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
            Part::Text(
                texts.chain(content.as_str()).collect(),
                item.without(&["content"]).without_nulls(),
            )
        }
        Some("function_call") => {
            let arguments: Option<Box<RawValue>> = item.take("arguments")?;
            let call = ToolCall {
                id: item.text("call_id")?.unwrap_or_default(),
                name: item.text("name")?.ok_or("a tool call has no name")?,
                arguments: arguments.as_deref().map(fields::arguments).unwrap_or_default(),
            };
            Part::Call(call, item.without_nulls())
        }
        _ => Part::Opaque(item.without_nulls()),
    })
}
