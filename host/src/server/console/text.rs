//! Values as a person reads them. Templates escape all of it.

use jiff::Timestamp;
use proviso_policy::value::unseen;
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
