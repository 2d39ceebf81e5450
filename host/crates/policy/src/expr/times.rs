//! The functions of dates, timestamps and durations.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::eval::{EvalError, Result, fault};
use super::functions::{Function, out_of_range};
use crate::value::{Decimal, Moment, Value, time};

/// CEL's longest duration: 10,000 years.
const MAX_SECONDS: u64 = 315_576_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Year,
    Month,
    Date,
    DayOfMonth,
    DayOfYear,
    DayOfWeek,
    Hours,
    Minutes,
    Seconds,
    Milliseconds,
}

impl Part {
    pub fn is_of_clock(self) -> bool {
        matches!(self, Self::Hours | Self::Minutes | Self::Seconds | Self::Milliseconds)
    }

    /// In CEL all but the year and the date count from zero.
    fn of(self, at: DateTime) -> i64 {
        match self {
            Self::Year => at.year().into(),
            Self::Month => i64::from(at.month()) - 1,
            Self::Date => at.day().into(),
            Self::DayOfMonth => i64::from(at.day()) - 1,
            Self::DayOfYear => i64::from(at.day_of_year()) - 1,
            Self::DayOfWeek => at.weekday().to_sunday_zero_offset().into(),
            Self::Hours => at.hour().into(),
            Self::Minutes => at.minute().into(),
            Self::Seconds => at.second().into(),
            Self::Milliseconds => at.millisecond().into(),
        }
    }

    fn of_duration(self, length: SignedDuration) -> i64 {
        match self {
            Self::Hours => length.as_hours(),
            Self::Minutes => length.as_mins(),
            Self::Seconds => length.as_secs(),
            _ => length.subsec_millis().into(),
        }
    }
}

pub(super) fn apply(function: Function, args: &[Value]) -> Result<Value> {
    let not = |what: &str| fault(format!("the string is not {what}"));
    match (function, args) {
        (Function::Part(part), [Value::Duration(length)]) => {
            Ok(Value::Int(part.of_duration(*length)))
        }
        (Function::Part(part), _) => Ok(Value::Int(part.of(local(args)?))),
        (Function::ToDate, [Value::String(text)]) => {
            time::date(text).map(Value::Date).ok_or_else(|| not("a date such as 2025-01-31"))
        }
        (Function::ToDate, _) => Ok(Value::Date(local(args)?.date())),
        (Function::ToTimestamp, [Value::String(text)]) => {
            let at = Moment::parse(text)
                .ok_or_else(|| not("a timestamp such as 2025-01-31T09:00:00Z"))?;
            timestamp(at).ok_or_else(out_of_range)
        }
        (Function::ToTimestamp, [Value::Int(seconds)]) => {
            Moment::from_unix(SignedDuration::from_secs(*seconds))
                .and_then(timestamp)
                .ok_or_else(out_of_range)
        }
        (Function::ToTimestamp, _) => Ok(Value::Timestamp(Moment(local(args)?))),
        (Function::ToDuration, [Value::String(text)]) => {
            let length =
                time::duration(text).ok_or_else(|| not("a duration such as 90s, 1h30m or 30d"))?;
            duration(length).ok_or_else(out_of_range)
        }
        (Function::ToDuration, [length]) => Ok(length.clone()),
        _ => Err(EvalError::Mistyped),
    }
}

/// None before the year 1, where CEL's range starts.
pub(super) fn timestamp(at: Moment) -> Option<Value> {
    (at.0.year() >= 1).then_some(Value::Timestamp(at))
}

pub(super) fn duration(length: SignedDuration) -> Option<Value> {
    (length.as_secs().unsigned_abs() <= MAX_SECONDS).then_some(Value::Duration(length))
}

/// Such as `90.5s`.
pub(super) fn in_seconds(length: SignedDuration) -> Result<String> {
    Ok(format!("{}s", Decimal::new(length.as_nanos(), 9)?.normalized()))
}

pub(super) fn zone(name: &str) -> Result<TimeZone> {
    let fixed = || {
        let unsigned = name.strip_prefix(['+', '-']).unwrap_or(name);
        let clock = jiff::civil::Time::strptime("%H:%M", unsigned).ok()?;
        let seconds = i32::from(clock.hour()) * 3600 + i32::from(clock.minute()) * 60;
        Offset::from_seconds(if name.starts_with('-') { -seconds } else { seconds }).ok()
    };
    let known = fixed().map(TimeZone::fixed).or_else(|| time::zone(name));
    known.ok_or_else(|| fault("the string is not a time zone such as Europe/Madrid or +02:00"))
}

fn local(args: &[Value]) -> Result<DateTime> {
    match args {
        [Value::Date(date)] => Ok((*date).into()),
        [Value::Timestamp(at)] => Ok(at.0),
        [Value::Timestamp(at), Value::String(name)] => {
            at.in_zone(&zone(name)?).ok_or_else(out_of_range)
        }
        _ => Err(EvalError::Mistyped),
    }
}
