//! The functions that [`super::exact`] puts into statements. Each gives the exact answer or fails.
//!
//! A decimal is passed between them as the integer that it is, or as the float whose shortest
//! digits it is. Such numbers sort and compare as their decimals do, so SQLite can do that itself.
//! An error quotes no value, since the agent may be shown it.

use jiff::SignedDuration;
use proviso_policy::value::{Decimal, DecimalError, Rounding, Stored, TimeForm, Value};
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, Error};

use super::convert::{FLOAT_DIGITS, from_sql, number};
use super::times;

type Result<T> = std::result::Result<T, String>;
type Function = fn(&Context<'_>) -> Result<Cell>;

const FUNCTIONS: [(&str, Function); 14] = [
    ("proviso_sha256", |call| Ok(proviso_policy::value::sha256(text(call, 0)).into())),
    ("proviso_time", time),
    ("proviso_time_in_form", time_in_form),
    ("proviso_time_as_stored", time_as_stored),
    ("proviso_time_as_text", time_as_text),
    ("proviso_time_as_number", time_as_number),
    ("proviso_time_beyond", time_beyond),
    ("proviso_decimal", decimal),
    ("proviso_decimal_as_text", decimal_as_text),
    ("proviso_decimal_to_fit", decimal_to_fit),
    ("proviso_generated", generated),
    ("proviso_string", string),
    ("proviso_compute", compute),
    ("proviso_compute_floats", compute_floats),
];

pub(super) fn install(db: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in FUNCTIONS {
        db.create_scalar_function(name, -1, flags, move |call| {
            let has_null = (0..call.len()).any(|at| call.get_raw(at) == ValueRef::Null);
            if has_null { Ok(Cell::Null) } else { function(call).map_err(failure) }
        })?;
    }
    db.create_window_function("proviso_sum", 1, flags, Sum { is_strict: true })?;
    db.create_window_function("proviso_sum_floats", 1, flags, Sum { is_strict: false })
}

fn failure(why: String) -> Error {
    Error::UserFunctionError(why.into())
}

fn arg<'a>(call: &'a Context<'_>, at: usize) -> ValueRef<'a> {
    if at < call.len() { call.get_raw(at) } else { ValueRef::Null }
}

fn text<'a>(call: &'a Context<'_>, at: usize) -> &'a str {
    arg(call, at).as_str().unwrap_or_default()
}

fn form(call: &Context<'_>, at: usize) -> Option<TimeForm> {
    TimeForm::named(text(call, at))
}

fn scale(call: &Context<'_>, at: usize) -> Option<u32> {
    arg(call, at).as_i64().ok()?.try_into().ok()
}

fn unchanged(call: &Context<'_>) -> Result<Cell> {
    Cell::try_from(arg(call, 0)).map_err(|error| error.to_string())
}

fn no_time(name: &str) -> String {
    format!(
        "`{name}` is used as a time, but holds something else: store RFC 3339, \
         `2025-01-31 09:00:00` or Unix time, or declare its `form` under [database.columns]"
    )
}

/// `(value, name, declared form)`
fn time(call: &Context<'_>) -> Result<Cell> {
    times::read(arg(call, 0), form(call, 2))
        .map(times::sortable)
        .ok_or_else(|| no_time(text(call, 1)))
}

/// `(time, name, form)`, for writing.
fn time_in_form(call: &Context<'_>) -> Result<Cell> {
    let both = times::read(arg(call, 0), None).zip(form(call, 2));
    match both.ok_or_else(|| no_time(text(call, 1)))? {
        (at, TimeForm::Date) if at != at.0.date().into() => Err(format!(
            "`{}` holds dates, and would lose a time of day: use `date(…)`",
            text(call, 1)
        )),
        (at, form) => Ok(times::write(at, form)),
    }
}

/// `(time, name, form)`. What is no time, such as a default of `'never'`, stays as it is.
fn time_as_stored(call: &Context<'_>) -> Result<Cell> {
    time_in_form(call).or_else(|_| unchanged(call))
}

/// `(value, name, declared form)`, for `LIKE` and `substr`.
fn time_as_text(call: &Context<'_>) -> Result<Cell> {
    if arg(call, 0).as_str().is_ok() { unchanged(call) } else { time(call) }
}

/// `(value, name)`. SQLite would take `2025-01-31` for 2025.
fn time_as_number(call: &Context<'_>) -> Result<Cell> {
    match number(arg(call, 0)) {
        Some(_) => unchanged(call),
        None => Err(format!(
            "`{0}` is used as a number, but holds a time as text: write `unixepoch({0})`",
            text(call, 1)
        )),
    }
}

/// `(time, days, form)`: a value in that form that lies at least so far from the time, for the ends
/// of a range in an index. Text is a bare date, and so holds for any offset and separator.
fn time_beyond(call: &Context<'_>) -> Result<Cell> {
    let days = arg(call, 1).as_i64().unwrap_or_default().clamp(-9, 9);
    let far = times::read(arg(call, 0), None)
        .and_then(|at| at.plus(SignedDuration::from_hours(24 * days)));
    Ok(match far.filter(|far| far.0.year() >= 0) {
        Some(far) => times::write(
            far,
            form(call, 2).filter(|form| form.is_number()).unwrap_or(TimeForm::Date),
        ),
        None if days < 0 => Cell::Real(f64::NEG_INFINITY),
        None => Cell::Blob(Vec::new()),
    })
}

/// `(value, name, scale)`
fn decimal(call: &Context<'_>) -> Result<Cell> {
    let read = from_sql(arg(call, 0), Stored::Decimal { scale: scale(call, 2) });
    let read = read.map_err(|why| format!("`{}` {why}", text(call, 1)))?;
    read.as_decimal().map_or(Ok(Cell::Null), passed)
}

/// `(decimal, name, scale)`, for writing.
fn decimal_to_fit(call: &Context<'_>) -> Result<Cell> {
    passed(fitted(call)?)
}

/// `(decimal, name, scale)`, for writing to a column of text.
fn decimal_as_text(call: &Context<'_>) -> Result<Cell> {
    Ok(fitted(call)?.to_string().into())
}

fn fitted(call: &Context<'_>) -> Result<Decimal> {
    let name = text(call, 1);
    let number = number(arg(call, 0))
        .ok_or_else(|| format!("the value for column `{name}` is not a number"))?;
    let Some(scale) = scale(call, 2) else { return Ok(number) };
    number.padded(scale).map_err(|_| {
        format!("the value does not fit the {scale} decimal places of column `{name}`: use `round(…, {scale})`")
    })
}

/// `(value, name)`. SQLite has computed it in floats, and without a scale the noise cannot be taken off.
fn generated(call: &Context<'_>) -> Result<Cell> {
    match arg(call, 0) {
        cell @ ValueRef::Real(_)
            if number(cell).is_none_or(|number| number.digits() > FLOAT_DIGITS) =>
        {
            Err(format!(
                "`{}` is computed by SQLite, which has rounded it: declare its `scale` under [database.columns]",
                text(call, 1)
            ))
        }
        _ => unchanged(call),
    }
}

/// `(value, name)`, for writing to a column in which SQLite turns text into a number if it can.
fn string(call: &Context<'_>) -> Result<Cell> {
    let text_given = text(call, 0);
    let is_number = text_given.contains(|c: char| c.is_ascii_digit())
        && text_given.trim().parse::<f64>().is_ok();
    let comes_back = text_given.parse::<i64>().is_ok_and(|int| int.to_string() == text_given);
    if is_number && !comes_back {
        return Err(format!(
            "SQLite would turn this string into a number, since column `{}` is not declared as TEXT",
            text(call, 1)
        ));
    }
    unchanged(call)
}

/// `(a, operator, b, places)`. With `places`, the result is rounded as SQLite's `round` would.
fn compute(call: &Context<'_>) -> Result<Cell> {
    let operand =
        |at| number(arg(call, at)).ok_or("a decimal is computed with something that is no number");
    let (a, b) = (operand(0)?, operand(2)?);
    let places = arg(call, 3).as_i64().ok().map(|places| places.clamp(0, 30) as u32);
    let result = match (text(call, 1), places) {
        ("/", _) if b == Decimal::ZERO => return Ok(Cell::Null),
        ("/", Some(places)) => a.divided_rounding(b, places, Rounding::HalfUp),
        ("/", None) => a.divided(b),
        (operator, _) => arithmetic(a, operator, b),
    };
    result
        .map_err(|error| match error {
            DecimalError::Inexact => INEXACT.to_owned(),
            other => other.to_string(),
        })
        .and_then(passed)
}

const INEXACT: &str = "a quotient of decimals is not exact: round it directly, as in `round(a / b, 2)` or `round(avg(a), 2)`";

/// `(a, operator, b)`, for numbers that may be floats by nature. It is exact where a float can be.
fn compute_floats(call: &Context<'_>) -> Result<Cell> {
    let (a, operator, b) = (arg(call, 0), text(call, 1), arg(call, 2));
    let exact = number(a).zip(number(b)).and_then(|(a, b)| arithmetic(a, operator, b).ok());
    let are_ints = matches!((a, b), (ValueRef::Integer(_), ValueRef::Integer(_)));
    let rough = match operator {
        "+" => float(a) + float(b),
        "-" => float(a) - float(b),
        _ => float(a) * float(b),
    };
    Ok(nearest(exact, are_ints, rough))
}

fn arithmetic(
    a: Decimal,
    operator: &str,
    b: Decimal,
) -> std::result::Result<Decimal, DecimalError> {
    match operator {
        "+" => a.plus(b),
        "-" => a.minus(b),
        _ => a.times(b),
    }
}

fn float(cell: ValueRef<'_>) -> f64 {
    cell.as_f64().or(cell.as_i64().map(|int| int as f64)).unwrap_or_default()
}

fn nearest(exact: Option<Decimal>, is_int: bool, rough: f64) -> Cell {
    match exact.and_then(|exact| exact.to_int().ok()).filter(|_| is_int) {
        Some(int) => int.into(),
        None => exact.and_then(|exact| exact.to_string().parse().ok()).unwrap_or(rough).into(),
    }
}

/// A decimal in the form in which it is passed.
fn passed(exact: Decimal) -> Result<Cell> {
    let cell = nearest(Some(exact), true, 0.0);
    if super::convert::untyped((&cell).into()) == Value::Decimal(exact) {
        return Ok(cell);
    }
    Err(format!(
        "SQLite would round a decimal of more than {FLOAT_DIGITS} digits: fetch the rows, and compute in an expression"
    ))
}

struct Sum {
    /// Whether it fails where it cannot be exact.
    is_strict: bool,
}

struct Total {
    exact: Option<Decimal>,
    rough: f64,
    terms: i64,
    floats: i64,
}

impl Total {
    fn add(&mut self, term: ValueRef<'_>, sign: i64) {
        if term == ValueRef::Null {
            return;
        }
        let signed = number(term).and_then(|term| term.times(sign.into()).ok());
        self.exact = self.exact.zip(signed).and_then(|(sum, term)| sum.plus(term).ok());
        self.rough += float(term) * sign as f64;
        self.terms += sign;
        self.floats += sign * i64::from(matches!(term, ValueRef::Real(_)));
    }
}

impl Sum {
    fn result(&self, total: Option<&Total>) -> rusqlite::Result<Cell> {
        match total.filter(|total| total.terms > 0) {
            None => Ok(Cell::Null),
            Some(total) if self.is_strict => total
                .exact
                .ok_or_else(|| DecimalError::Overflow.to_string())
                .and_then(passed)
                .map_err(failure),
            Some(total) => Ok(nearest(total.exact, total.floats == 0, total.rough)),
        }
    }
}

impl Aggregate<Total, Cell> for Sum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Total> {
        Ok(Total { exact: Some(Decimal::ZERO), rough: 0.0, terms: 0, floats: 0 })
    }

    fn step(&self, call: &mut Context<'_>, total: &mut Total) -> rusqlite::Result<()> {
        total.add(call.get_raw(0), 1);
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, total: Option<Total>) -> rusqlite::Result<Cell> {
        self.result(total.as_ref())
    }
}

impl WindowAggregate<Total, Cell> for Sum {
    fn value(&self, total: Option<&mut Total>) -> rusqlite::Result<Cell> {
        self.result(total.as_deref())
    }

    fn inverse(&self, call: &mut Context<'_>, total: &mut Total) -> rusqlite::Result<()> {
        total.add(call.get_raw(0), -1);
        Ok(())
    }
}
