//! Reading dates, timestamps and durations from text.

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::Moment;

/// `YYYY-MM-DD` and nothing else: a time of day would be dropped silently.
pub fn date(text: &str) -> Option<Date> {
    (text.len() == "YYYY-MM-DD".len()).then(|| text.parse().ok())?
}

/// A time for the host's clock, as [`Moment::parse`] reads it.
pub fn timestamp(text: &str) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(Moment::parse(text)?.0).ok()
}

/// Such as `90s`, `1h30m` or `30d`. A day is 24 hours; months and years have no fixed length.
pub fn duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// The rules are those that were built in, so that a decision does not depend on its machine.
pub fn zone(name: &str) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown())
}
