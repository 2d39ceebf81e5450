//! Anthropic's Messages. It has no `temperature` or `top_p`.

use serde_json::value::{RawValue, to_raw_value};

use super::{Asking, End, Received, Wire, tokens};
use crate::model::chat::{Message, Role, ToolCall, ToolChoice};
use crate::model::fields::{self, Fields};
use crate::model::turn::{Part, Turn};

pub(super) const WIRE: Wire = Wire { path: "/messages", answer: "message", write, read };

fn write(asking: &Asking<'_>) -> Fields {
    let chat = asking.chat;
    let system = chat.messages.iter().filter(|said| said.role == Role::System);
    let mut system = Vec::from_iter(system.map(|said| said.text().to_owned()));
    let mut format = None;
    match &chat.schema {
        Some(schema) if chat.is_strict() => {
            format = Some(Fields::of("json_schema").with("schema", unbounded(schema)))
        }
        // The API has only strict formats.
        Some(schema) => system.push(format!(
            "Answer with nothing but JSON that fits this schema: {}",
            schema.to_text()
        )),
        None => {}
    }
    let system = Some(system.join("\n\n")).filter(|text| !text.trim().is_empty());
    let tools = chat.tools.iter().map(|tool| tool.heading().with("input_schema", &tool.parameters));
    let choice = chat.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => Fields::of("auto"),
        ToolChoice::None => Fields::of("none"),
        ToolChoice::Required => Fields::of("any"),
        ToolChoice::Name(name) => Fields::of("tool").with("name", name),
    });
    Fields::new()
        .with_some("system", system)
        .with("messages", messages(asking))
        .with("max_tokens", asking.most)
        .with_some("tools", (tools.len() > 0).then(|| Vec::from_iter(tools)))
        .with_some("tool_choice", choice)
        .with_some("stop_sequences", asking.stop())
        .and(asking.params)
        .with_some("output_config", format.map(|format| asking.format_in("output_config", format)))
}

/// The results of one turn's calls have to share a message, and no message may be empty.
fn messages(asking: &Asking<'_>) -> Vec<Fields> {
    let mut turns: Vec<(Role, Vec<Fields>)> = Vec::new();
    for said in &asking.chat.messages {
        let role = if said.role == Role::Assistant { Role::Assistant } else { Role::User };
        let blocks = blocks(asking, said);
        match turns.last_mut() {
            _ if blocks.is_empty() => {}
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns
        .into_iter()
        .map(|(role, blocks)| Fields::new().with("role", role).with("content", blocks))
        .collect()
}

fn blocks(asking: &Asking<'_>, said: &Message) -> Vec<Fields> {
    let text = |text: &str| Fields::of("text").with("text", text);
    let block = |part| match part {
        Part::Opaque(block) => block,
        Part::Text(words, more) => text(&words).and(&more),
        Part::Call(ToolCall { id, name, arguments }, more) => {
            let input = Fields::parse(&arguments).unwrap_or_default();
            Fields::of("tool_use").with("id", id).with("name", name).with("input", input).and(&more)
        }
    };
    match said.role {
        Role::System => Vec::new(),
        Role::User if said.text().trim().is_empty() => vec![text("(empty)")],
        Role::User => vec![text(said.text())],
        Role::Tool => vec![
            Fields::of("tool_result")
                .with("tool_use_id", &said.tool_call_id)
                .with("content", said.text()),
        ],
        Role::Assistant => asking.conversation.restore(said).0.into_iter().map(block).collect(),
    }
}

/// A schema without the bounds that a format may not have. A property of such a name has an object
/// for its value, and stays.
fn unbounded(schema: &Fields) -> Fields {
    const BOUNDS: &[&str] = &[
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "uniqueItems",
        "$schema",
    ];
    fn within(value: &RawValue) -> Box<RawValue> {
        let rewritten =
            match (Fields::parse(value.get()), serde_json::from_str::<Vec<&RawValue>>(value.get()))
            {
                (Ok(schema), _) => to_raw_value(&unbounded(&schema)),
                (_, Ok(items)) => to_raw_value(&Vec::from_iter(items.into_iter().map(within))),
                _ => Ok(value.to_owned()),
            };
        rewritten.unwrap_or_default()
    }
    let kept = schema
        .0
        .iter()
        .filter(|(key, value)| !BOUNDS.contains(&key.as_str()) || value.get().starts_with('{'));
    Fields(kept.map(|(key, value)| (key.clone(), within(value))).collect())
}

fn read(mut body: Fields, _: u64) -> Result<Received, String> {
    const INPUTS: &[&str] =
        &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let content: Vec<Fields> = body.take("content")?.ok_or("it has no content")?;
    Ok(Received {
        turn: Turn(content.into_iter().map(part).collect::<Result<_, _>>()?),
        end: End::of(body.text("stop_reason")?.as_deref()),
        tokens: tokens(&body.json("usage"), INPUTS, "output_tokens"),
    })
}

fn part(mut block: Fields) -> Result<Part, String> {
    Ok(match block.json("type").as_str() {
        Some("text") => Part::Text(block.text("text")?.unwrap_or_default(), block.without_nulls()),
        Some("tool_use") => {
            let input: Option<Box<RawValue>> = block.take("input")?;
            let call = ToolCall {
                id: block.text("id")?.unwrap_or_default(),
                name: block.text("name")?.ok_or("a tool call has no name")?,
                arguments: input.as_deref().map(fields::arguments).unwrap_or_default(),
            };
            Part::Call(call, block.without_nulls())
        }
        _ => Part::Opaque(block),
    })
}
