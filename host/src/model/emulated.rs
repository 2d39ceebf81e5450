//! Tool calls for a model that has none: its reply is held to a JSON Schema of one step, which is
//! either a call or the answer.

use proviso_policy::value::document;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::chat::{Chat, Message, Role, ToolCall, ToolChoice};
use super::fields::{self, Fields};
use super::mend;
use super::turn::Turn;

pub(super) fn request(chat: &Chat) -> Chat {
    let said = Message::new;
    let json = |schema: &Fields| document::parse(&schema.to_text()).unwrap_or_default();
    let (system, turns): (Vec<_>, Vec<_>) =
        chat.messages.iter().partition(|message| message.role == Role::System);
    let mut prompt: Vec<_> =
        system.into_iter().filter_map(|message| message.content.clone()).collect();
    prompt.push(
        r#"Reply with one step, as JSON. To call a tool: {"step": {"action": NAME, "args": {…}}}. To answer the user: {"step": {"answer": TEXT}}. The tools are:"#
            .to_owned(),
    );
    prompt.extend(chat.tools.iter().map(|tool| {
        let properties = tool.parameters.json("properties");
        let args = properties.as_object().into_iter().flat_map(|args| args.keys());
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
    let offered = chat.tools.iter().filter(|tool| match &chat.tool_choice {
        Some(ToolChoice::None) => false,
        Some(ToolChoice::Name(name)) => tool.name == *name,
        _ => true,
    });
    let calls = offered.map(|tool| {
        object(json!({"action": {"type": "string", "enum": [tool.name]}, "args": strict(&json(&tool.parameters))}))
    });
    let may_answer = !matches!(chat.tool_choice, Some(ToolChoice::Required | ToolChoice::Name(_)));
    let answer = chat
        .schema
        .as_ref()
        .map_or_else(|| json!({"type": "string"}), |schema| strict(&json(schema)));
    let steps: Json = calls.chain(may_answer.then(|| object(json!({"answer": answer})))).collect();
    let schema = Fields::parse(&object(json!({"step": {"anyOf": steps}})).to_string()).ok();
    Chat {
        messages,
        tools: Vec::new(),
        tool_choice: None,
        schema,
        strict: None,
        stop: Vec::new(),
        ..chat.clone()
    }
}

pub(super) fn reply(turn: &Turn, chat: &Chat) -> Result<Turn, &'static str> {
    #[derive(Deserialize)]
    struct Written {
        step: Step,
    }

    #[derive(Deserialize)]
    struct Step {
        action: Option<String>,
        args: Option<Box<RawValue>>,
        answer: Option<Box<RawValue>>,
    }

    const UNFIT: &str = "it does not fit the JSON Schema that it was given";
    let content = turn.text().unwrap_or_default();
    let Written { step } = serde_json::from_str(mend::bare_json(&content)).map_err(|_| UNFIT)?;
    let answer = step.answer.map(|answer| match chat.schema {
        Some(_) => Ok(answer.get().to_owned()),
        None => serde_json::from_str(&fields::without_halves(answer.get())).map_err(|_| UNFIT),
    });
    let arguments = step.args.map(|args| args.get().to_owned()).unwrap_or_default();
    let call = step.action.map(|name| ToolCall { id: String::new(), name, arguments });
    Ok(Turn::of(answer.transpose()?, call))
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
            "anyOf" => Some((key, value.as_array()?.iter().map(strict).collect())),
            "type" | "enum" | "description" => Some((key, value.clone())),
            "pattern" if value.as_str().is_some_and(|pattern| !pattern.contains("(?")) => {
                Some((key, value.clone()))
            }
            _ => None,
        });
    kept.collect()
}
