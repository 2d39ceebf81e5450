//! Tool calls for a model that has none: its reply is held to a JSON Schema of one step, which is
//! either a call or the answer.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::chat::{Chat, Message, Reply, Role, ToolCall};

pub(super) fn request(chat: &Chat) -> Chat {
    let said = |role, content| Message {
        role,
        content: Some(content),
        tool_calls: Vec::new(),
        tool_call_id: None,
    };
    let (system, turns): (Vec<_>, Vec<_>) =
        chat.messages.iter().partition(|message| message.role == Role::System);
    let mut prompt: Vec<_> =
        system.into_iter().filter_map(|message| message.content.clone()).collect();
    prompt.push(
        r#"Reply with one step, as JSON. To call a tool: {"step": {"action": NAME, "args": {…}}}. To answer the user: {"step": {"answer": TEXT}}. The tools are:"#
            .to_owned(),
    );
    prompt.extend(chat.tools.iter().map(|tool| {
        let args =
            tool.parameters["properties"].as_object().into_iter().flat_map(|args| args.keys());
        format!(
            "- {}({}): {}",
            tool.name,
            args.cloned().collect::<Vec<_>>().join(", "),
            tool.description
        )
    }));

    let mut messages = vec![said(Role::System, prompt.join("\n"))];
    for turn in turns {
        let content = turn.content.clone().unwrap_or_default();
        messages.push(match (turn.role, turn.tool_calls.first()) {
            (Role::Assistant, Some(ToolCall { name, arguments, .. })) => said(
                Role::Assistant,
                format!(r#"{{"step":{{"action":{},"args":{arguments}}}}}"#, json!(name)),
            ),
            (Role::Assistant, None) => {
                said(Role::Assistant, json!({"step": {"answer": content}}).to_string())
            }
            // Without the reminder, a small model repeats its last call for ever.
            (Role::Tool, _) => said(
                Role::User,
                format!(
                    "The tool gave: {content}\nIf that settles the request, answer the user now."
                ),
            ),
            _ => said(Role::User, content),
        });
    }

    // Servers write properties in the schema's order, which is alphabetical: the name comes first.
    let calls = chat.tools.iter().map(|tool| {
        object(json!({"action": {"type": "string", "enum": [tool.name]}, "args": strict(&tool.parameters)}))
    });
    let steps: Json = calls.chain([object(json!({"answer": {"type": "string"}}))]).collect();
    let schema = Some(object(json!({"step": {"anyOf": steps}})));
    Chat { messages, tools: Vec::new(), schema, max_tokens: chat.max_tokens }
}

pub(super) fn reply(reply: Reply) -> Result<Reply, String> {
    #[derive(Deserialize)]
    struct Written {
        step: Step,
    }

    #[derive(Deserialize)]
    struct Step {
        action: Option<String>,
        args: Option<Box<RawValue>>,
        answer: Option<String>,
    }

    let Written { step } = serde_json::from_str(reply.content.as_deref().unwrap_or_default())
        .map_err(|_| "it does not fit the JSON Schema that it was given")?;
    let arguments = step.args.map(|args| args.get().to_owned()).unwrap_or_default();
    let call = step.action.map(|name| ToolCall { id: String::new(), name, arguments });
    Ok(Reply { content: step.answer, tool_calls: call.into_iter().collect(), ..reply })
}

fn object(properties: Json) -> Json {
    let required: Json =
        properties.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// The part of a schema that strict decoders agree on. The gate enforces the rest.
fn strict(schema: &Json) -> Json {
    if let Some(properties) = schema["properties"].as_object() {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let properties =
            properties.iter().map(|(name, field)| match required.contains(&json!(name)) {
                true => (name, strict(field)),
                false => (name, json!({"anyOf": [strict(field), {"type": "null"}]})),
            });
        return object(properties.collect());
    }
    let kept =
        schema.as_object().into_iter().flatten().filter_map(|(key, value)| match key.as_str() {
            "items" => Some((key, strict(value))),
            "type" | "enum" | "description" => Some((key, value.clone())),
            "pattern" if value.as_str().is_some_and(|pattern| !pattern.contains("(?")) => {
                Some((key, value.clone()))
            }
            _ => None,
        });
    kept.collect()
}
