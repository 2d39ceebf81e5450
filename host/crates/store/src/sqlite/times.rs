//! Reading and writing a time in each form that applications keep.

use jiff::SignedDuration;
use proviso_policy::value::{Decimal, Moment, Rounding, TimeForm};
use rusqlite::types::{Value as Cell, ValueRef};

use super::convert::number;

/// A count from here on is no time in seconds, since that would be after the year 5000. In
/// milliseconds it is March 1973.
const LEAST_MILLIS: u64 = 100_000_000_000;

/// The year 9999 in seconds, which stands for "for ever".
const FOR_EVER: std::ops::Range<i64> = 253_370_764_800..253_402_300_800;

const UNIX_EPOCH_AS_JULIAN: f64 = 2_440_587.5;
const MILLIS_A_DAY: f64 = 86_400_000.0;

/// Text says its own form. A number has the unit that was `declared`, or else the one that its
/// size shows.
pub(super) fn read(cell: ValueRef<'_>, declared: Option<TimeForm>) -> Option<Moment> {
    let at = match (cell.as_str(), declared.filter(|form| form.is_number())) {
        (Ok(text), _) if text.as_bytes().get(4) == Some(&b'-') => from_text(text),
        (_, Some(form)) => from_count(number(cell)?, form),
        // Shorter digits are more likely a date, as 20250131 is.
        (Ok(text), None) if text.len() < 9 => None,
        (_, None) if matches!(cell, ValueRef::Integer(10_000_000..100_000_000)) => None,
        (_, None) => {
            from_count(number(cell)?, unit(cell).filter(|form| *form != TimeForm::Julian)?)
        }
    };
    // The text of an earlier one would not sort.
    at.filter(|at| at.0.year() >= 0)
}

fn from_text(text: &str) -> Option<Moment> {
    Moment::parse(text).or_else(|| {
        // Sequelize puts a space before the offset.
        let (local, offset) = text.rsplit_once(' ')?;
        Moment::parse_with_offset(&format!("{local}{offset}"))
    })
}

/// What a number seems to count.
pub(super) fn unit(cell: ValueRef<'_>) -> Option<TimeForm> {
    let count = number(cell)?.divided_rounding(1.into(), 0, Rounding::Floor).ok()?.to_int().ok()?;
    match count.unsigned_abs() {
        ..10_000_000 if matches!(cell, ValueRef::Real(_)) => Some(TimeForm::Julian),
        ..LEAST_MILLIS => Some(TimeForm::Unix),
        _ if FOR_EVER.contains(&count) => Some(TimeForm::Unix),
        size if size < FOR_EVER.end.unsigned_abs() * 1000 => Some(TimeForm::UnixMillis),
        _ => Some(TimeForm::UnixMicros),
    }
}

fn from_count(count: Decimal, form: TimeForm) -> Option<Moment> {
    let nanos_each = match form {
        TimeForm::Unix => 1_000_000_000,
        TimeForm::UnixMillis => 1_000_000,
        TimeForm::UnixMicros => 1_000,
        // To the millisecond, as SQLite reads one.
        _ => {
            let days = count.to_string().parse::<f64>().ok()? - UNIX_EPOCH_AS_JULIAN;
            return Moment::from_unix(SignedDuration::from_millis(
                (days * MILLIS_A_DAY).round() as i64
            ));
        }
    };
    Moment::from_count(count, nanos_each)
}

/// What is finer than the form keeps is cut off, as the application's own library would.
pub(super) fn write(at: Moment, form: TimeForm) -> Cell {
    let count = |nanos_each: i128| at.unix().as_nanos().div_euclid(nanos_each) as i64;
    let pattern = match form {
        TimeForm::Unix => return count(1_000_000_000).into(),
        TimeForm::UnixMillis => return count(1_000_000).into(),
        TimeForm::UnixMicros => return count(1_000).into(),
        TimeForm::Julian => {
            return (count(1_000_000) as f64 / MILLIS_A_DAY + UNIX_EPOCH_AS_JULIAN).into();
        }
        TimeForm::Date => "%F",
        TimeForm::Sqlite => "%F %T%.f",
        TimeForm::Django if at.0.subsec_nanosecond() < 1000 => "%F %T",
        TimeForm::Django | TimeForm::SqlAlchemy => "%F %T%.6f",
        TimeForm::Sequelize => "%F %T%.3f +00:00",
        TimeForm::JavaScript => "%FT%T%.3fZ",
        TimeForm::Prisma => "%FT%T%.3f+00:00",
        TimeForm::Rfc3339 => "%FT%T%.fZ",
    };
    at.0.strftime(pattern).to_string().into()
}

/// The one form in which equal times are equal text, and earlier ones sort first.
pub(super) fn sortable(at: Moment) -> Cell {
    write(at, TimeForm::Sqlite)
}

/// Whether we would write just this.
pub(super) fn is_written_as(cell: ValueRef<'_>, form: TimeForm) -> bool {
    match form.is_number() {
        true => unit(cell) == Some(form),
        false => read(cell, None).is_some_and(|at| ValueRef::from(&write(at, form)) == cell),
    }
}

/// Whether this has the form, give or take the digits of a fraction.
pub(super) fn has_form(cell: ValueRef<'_>, form: TimeForm) -> bool {
    let whole = |text: &str| match text.split_once('.') {
        Some((start, rest)) => {
            format!("{start}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()))
        }
        None => text.to_owned(),
    };
    match read(cell, Some(form)).map(|at| write(at, form)) {
        Some(Cell::Text(ours)) => cell.as_str().is_ok_and(|text| whole(text) == whole(&ours)),
        Some(_) => number(cell).is_some(),
        None => false,
    }
}
