//! Reading the values of flags.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};
use proviso_policy::value::time;

use crate::Outcome;

pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

pub(super) fn timestamp(text: &str) -> Result<Timestamp, &'static str> {
    time::timestamp(text).ok_or("expected a timestamp such as 2025-01-31T09:00:00Z")
}

/// A timestamp, the start of a day in UTC, or a length of time before now.
pub(crate) fn past(text: &str) -> Result<Timestamp, &'static str> {
    let day = || time::timestamp(&format!("{}T00:00:00Z", time::date(text)?));
    let ago = || Timestamp::now().checked_sub(length(text).ok()?).ok();
    time::timestamp(text)
        .or_else(day)
        .or_else(ago)
        .ok_or("expected a time such as 2025-01-31T09:00:00Z, a date, or an age such as 30d")
}

pub(super) fn length(text: &str) -> Result<Duration, &'static str> {
    let length =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().and_then(|length| Duration::try_from(length).ok());
    length.filter(|length| !length.is_zero()).ok_or("expected a length of time such as 12h or 30d")
}

pub(crate) fn outcome(text: &str) -> serde_json::Result<Outcome> {
    serde_json::from_value(text.into())
}
