//! Reading dates, timestamps and durations from text.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// `YYYY-MM-DD` and nothing else: a time of day would be dropped silently.
pub fn date(text: &str) -> Option<Date> {
    (text.len() == "YYYY-MM-DD".len()).then(|| text.parse().ok())?
}

/// RFC 3339. A time with no offset is in UTC, as SQL databases write it.
pub fn timestamp(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        // A bare `[Europe/Paris]` suffix would parse, and be ignored.
        let civil: DateTime = text.parse().ok().filter(|_| !text.contains('['))?;
        TimeZone::UTC.to_timestamp(civil).ok()
    })
}

/// Such as `90s`, `1h30m` or `30d`. A day is 24 hours; months and years have no fixed length.
pub fn duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

pub fn utc(timestamp: Timestamp) -> DateTime {
    TimeZone::UTC.to_datetime(timestamp)
}
