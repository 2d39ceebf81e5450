//! Values as a person reads them. Templates escape all of it.

use jiff::Timestamp;
use proviso_policy::value::{document, unseen};
use serde_json::Value;

/// Spells out the characters that could hide or reorder what an approver is shown.
pub(super) fn visible(text: &str) -> String {
    unseen::escaped(text, &['\n', '\r', '\t']).into_owned()
}

/// A string without its quotes, or else JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The fields of an object that are set. Anything else is one field.
pub(super) fn fields(value: &Value) -> Vec<(String, String)> {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| (name.clone(), plain(value))).collect()
        }
        Value::Null => Vec::new(),
        other => vec![("text".to_owned(), plain(other))],
    }
}

/// Such as `2025-01-31 09:00:00 UTC`.
pub(super) fn moment(at: &str) -> String {
    let moment = |at: Timestamp| at.strftime("%F %T UTC").to_string();
    at.parse().map_or_else(|_| at.to_owned(), moment)
}

/// How far away a time is, such as `3 hours`.
pub(super) fn distance(at: &str) -> String {
    let away = at.parse().map(|at: Timestamp| at.duration_since(jiff::Timestamp::now()).abs());
    match away.unwrap_or_default().as_secs() {
        ..120 => "a minute".to_owned(),
        seconds @ ..7200 => format!("{} minutes", seconds / 60),
        seconds @ ..172_800 => format!("{} hours", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 43_200) / 86_400),
    }
}

/// A name from the manifest, such as `order_id`, as words.
pub(super) fn label(name: &str) -> String {
    name.replace('_', " ")
}

/// One of our own messages, with a capital and a full stop.
pub(super) fn sentence(message: &str) -> String {
    let message = message.replace('`', "");
    let (first, rest) = message.split_at(message.chars().next().map_or(0, char::len_utf8));
    format!("{}{rest}{}", first.to_uppercase(), if message.ends_with('.') { "" } else { "." })
}

/// The start of a text that is too long to show whole. None if it is not.
pub(super) fn opening(text: &str) -> Option<&str> {
    const CHARS: usize = 400;
    const LINES: usize = 8;
    let ends = [
        text.char_indices().nth(CHARS).map(|(at, _)| at),
        text.match_indices('\n').nth(LINES - 1).map(|(at, _)| at),
    ];
    ends.into_iter().flatten().min().map(|end| text[..end].trim_end())
}

/// For a row of a list, which links to the whole.
pub(super) fn brief(text: &str) -> String {
    const CHARS: usize = 120;
    let line = String::from_iter(
        text.chars().take(CHARS).map(|c| if c.is_whitespace() { ' ' } else { c }),
    );
    if text.chars().nth(CHARS).is_some() { line + "…" } else { line }
}

/// An object on one line, for a row of a list.
pub(super) fn inline(value: &Value) -> String {
    brief(
        &Vec::from_iter(
            fields(value).iter().map(|(name, value)| format!("{} {}", label(name), brief(value))),
        )
        .join(", "),
    )
}

/// Its `summary`, or else its action and its args.
pub(super) fn title(summary: &Option<String>, action: &str, args: &Value) -> String {
    match (summary, inline(args)) {
        (Some(summary), _) => summary.clone(),
        (None, _) if action.is_empty() => "something that was no proposal".to_owned(),
        (None, args) if args.is_empty() => label(action),
        (None, args) => format!("{}: {args}", label(action)),
    }
}

/// A proposal's number in its run.
pub(super) fn number(id: &str) -> &str {
    id.rsplit('.').next().unwrap_or_default()
}

/// JSON over several lines. Anything else stays as it is.
pub(super) fn pretty(json: &str) -> String {
    match document::parse(json) {
        Ok(Value::String(text)) => text,
        Ok(value) => format!("{value:#}"),
        Err(_) => json.to_owned(),
    }
}

/// An answer for someone who does not read JSON: a line for each field of an object.
pub(super) fn readable(json: &str) -> String {
    match document::parse(json) {
        Ok(object @ Value::Object(_)) => Vec::from_iter(
            fields(&object).iter().map(|(name, value)| format!("{}: {value}", label(name))),
        )
        .join("\n"),
        Ok(Value::Array(rows)) if !rows.is_empty() => {
            Vec::from_iter(rows.iter().map(Value::to_string)).join("\n")
        }
        Ok(Value::Null | Value::Array(_)) => "nothing".to_owned(),
        _ => pretty(json),
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
