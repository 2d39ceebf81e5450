//! The value of a timestamp.

use std::fmt;

use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::Decimal;

/// A time in UTC. Unlike jiff's `Timestamp` it reaches the end of 9999, where schemas put "for ever".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub DateTime);

impl Moment {
    /// PostgreSQL's `-infinity` and `infinity`. None of its other values comes to one of these.
    pub const FIRST: Self = Self(DateTime::MIN);
    pub const LAST: Self = Self(DateTime::MAX);
    pub const UNIX_EPOCH: Self = Self(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));

    /// RFC 3339. A time with no offset is in UTC, as SQL databases write it.
    pub fn parse(text: &str) -> Option<Self> {
        Self::read(text).map(|(moment, _)| moment)
    }

    /// As [`Self::parse`], where the offset may not be left out.
    pub fn parse_with_offset(text: &str) -> Option<Self> {
        Self::read(text).and_then(|(moment, has_offset)| has_offset.then_some(moment))
    }

    fn read(text: &str) -> Option<(Self, bool)> {
        let pieces = Pieces::parse(text).ok()?;
        let local = Self(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
        let Some(offset) = pieces.offset().as_ref().map(PiecesOffset::to_numeric_offset) else {
            // A bare `[Europe/Paris]` would be ignored.
            return pieces.time_zone_annotation().is_none().then_some((local, false));
        };
        Some((local.plus(Offset::UTC.duration_since(offset))?, true))
    }

    pub fn from_unix(since: SignedDuration) -> Option<Self> {
        Self::UNIX_EPOCH.plus(since)
    }

    /// A count since 1970, of units of so many nanoseconds. None if it is finer than a nanosecond.
    pub fn from_count(count: Decimal, nanos_each: i64) -> Option<Self> {
        let nanos = count.times(nanos_each.into()).ok()?.rescaled(0).ok()?.units();
        Self::from_unix(SignedDuration::try_from_nanos_i128(nanos)?)
    }

    pub fn unix(self) -> SignedDuration {
        self.since(Self::UNIX_EPOCH)
    }

    pub fn plus(self, length: SignedDuration) -> Option<Self> {
        self.0.checked_add(length).ok().map(Self)
    }

    pub fn since(self, earlier: Self) -> SignedDuration {
        self.0.duration_since(earlier.0)
    }

    /// When a clock in that zone showed `time`. If it did so twice, the second, as PostgreSQL has it.
    pub fn shown_in(time: DateTime, zone: &TimeZone) -> Option<Self> {
        let offset = match zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { after: offset, .. } => offset,
        };
        Self(time).plus(Offset::UTC.duration_since(offset))
    }

    /// What a clock in that zone shows.
    pub fn in_zone(self, zone: &TimeZone) -> Option<DateTime> {
        let beyond = if self < Self::UNIX_EPOCH { Timestamp::MIN } else { Timestamp::MAX };
        let offset = zone.to_offset(Offset::UTC.to_timestamp(self.0).unwrap_or(beyond));
        self.plus(offset.duration_since(Offset::UTC)).map(|local| local.0)
    }
}

impl From<Timestamp> for Moment {
    fn from(at: Timestamp) -> Self {
        Self(Offset::UTC.to_datetime(at))
    }
}

impl From<Date> for Moment {
    fn from(date: Date) -> Self {
        Self(date.into())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", self.0)
    }
}
