//! Undoing what servers do to a model's words on their way out. This is the agent's side of the
//! gate, which stays strict.

use proviso_policy::value::{Json as Level, document, to_json_text};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::chat::{Tool, ToolCall};

/// Gives a call with no arguments `{}`, and has quotes around just those arguments that its tool
/// declares as strings.
pub(super) fn call(call: &mut ToolCall, tools: &[Tool]) {
    if matches!(call.arguments.trim(), "" | "null") {
        call.arguments = "{}".to_owned();
    }
    let tool = tools.iter().find(|tool| tool.name == call.name);
    let schema = tool.and_then(|tool| document::parse(&tool.parameters.to_text()).ok());
    if let Some(mended) = schema.and_then(|schema| requoted(&call.arguments, &schema, false)) {
        call.arguments = mended;
    }
}

/// None if there is nothing to mend. It goes only as deep as the schema does.
fn requoted(text: &str, schema: &Json, is_optional: bool) -> Option<String> {
    let forms = forms(schema);
    let form = |kind: &str| forms.iter().copied().find(|form| allows(form, kind));
    match Level::parse(text).ok()? {
        Level::String(_)
            if form("string").is_some() || forms.iter().any(|form| form["type"].is_null()) =>
        {
            None
        }
        Level::String(inner) => {
            let fits = match Level::parse(&inner).ok()? {
                Level::Null => is_optional || form("null").is_some(),
                Level::Bool(_) => form("boolean").is_some(),
                Level::Number(_) => form("integer").or(form("number")).is_some(),
                Level::Array(_) => form("array").is_some(),
                Level::Object(_) => form("object").is_some(),
                Level::String(_) => false,
            };
            fits.then(|| requoted(&inner, schema, is_optional).unwrap_or(inner))
        }
        // A library would make a float of an amount, and the catalog declares one as a string.
        Level::Number(digits) if forms.iter().all(|form| form["type"] == "string") => {
            Some(to_json_text(digits))
        }
        Level::Array(items) => {
            let each = &form("array")?["items"];
            let items =
                rewritten(items.iter().map(|item| (*item, requoted(item.get(), each, false))))?;
            Some(format!("[{}]", items.join(",")))
        }
        Level::Object(fields) => {
            let object = form("object")?;
            let is_required = |key: &str| {
                object["required"].as_array().is_some_and(|keys| keys.contains(&key.into()))
            };
            let mend = |key: &str, value: &RawValue| {
                requoted(value.get(), &object["properties"][key], !is_required(key))
            };
            let values = rewritten(fields.iter().map(|(key, value)| (*value, mend(key, value))))?;
            let pairs = fields
                .keys()
                .zip(values)
                .map(|(key, value)| format!("{}:{value}", to_json_text(key)));
            Some(format!("{{{}}}", Vec::from_iter(pairs).join(",")))
        }
        _ => None,
    }
}

/// The text of each value, if any was mended.
fn rewritten<'a>(
    values: impl Iterator<Item = (&'a RawValue, Option<String>)>,
) -> Option<Vec<String>> {
    let values = Vec::from_iter(values);
    let is_changed = values.iter().any(|(_, mended)| mended.is_some());
    let texts =
        values.into_iter().map(|(value, mended)| mended.unwrap_or_else(|| value.get().to_owned()));
    is_changed.then(|| texts.collect())
}

fn forms(schema: &Json) -> Vec<&Json> {
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(choices) => choices.iter().flat_map(forms).collect(),
        None => vec![schema],
    }
}

fn allows(form: &Json, kind: &str) -> bool {
    form["type"] == kind
        || form["type"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
}

/// Content that was asked for as JSON, without the thoughts before it or the fence around it.
pub(super) fn bare_json(content: &str) -> &str {
    let content = content.trim();
    let after_thoughts =
        content.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    let content = after_thoughts.map_or(content, |(_, rest)| rest.trim());
    let fenced = content.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(content, |inner| inner.trim_start_matches(char::is_alphabetic).trim())
}
