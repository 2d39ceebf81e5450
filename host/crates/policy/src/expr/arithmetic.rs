//! `+ - * / %`: which types they take, and what they give.

use jiff::SignedDuration;

use super::eval::{EvalError, Meter, Result, fault};
use super::functions::out_of_range;
use super::times;
use crate::value::{Type, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};

impl Arithmetic {
    /// The operation that `symbol` names for these operands, and its type.
    pub fn resolve(symbol: &str, a: &Type, b: &Type) -> Option<(Self, Type)> {
        let symbols =
            [("+", Add), ("-", Subtract), ("*", Multiply), ("/", Divide), ("%", Remainder)];
        let (_, operation) = symbols.into_iter().find(|(known, _)| *known == symbol)?;
        let ty = match (operation, a, b) {
            (_, Type::Int, Type::Int) => Type::Int,
            (Remainder, ..) => return None,
            (_, a, b) if a.is_number() && b.is_number() => Type::Decimal,
            (Add, a, b) if a.is_string() && b.is_string() => Type::String,
            (Add, Type::List(_), Type::List(_)) => a.unify(b)?,
            (Add | Subtract, Type::Timestamp | Type::Date | Type::Duration, Type::Duration) => {
                a.clone()
            }
            (Add, Type::Duration, Type::Timestamp | Type::Date) => b.clone(),
            (Subtract, Type::Timestamp, Type::Timestamp)
            | (Subtract, Type::Date, Type::Date)
            | (Multiply, Type::Duration, Type::Int)
            | (Multiply, Type::Int, Type::Duration) => Type::Duration,
            _ => return None,
        };
        Some((operation, ty))
    }

    pub fn apply(self, a: &Value, b: &Value, meter: &mut Meter) -> Result<Value> {
        let result = match (a, b) {
            (Value::Int(_), Value::Int(0)) if matches!(self, Divide | Remainder) => {
                return Err(fault("division by zero"));
            }
            (Value::Int(a), Value::Int(b)) => match self {
                Add => a.checked_add(*b),
                Subtract => a.checked_sub(*b),
                Multiply => a.checked_mul(*b),
                Divide => a.checked_div(*b),
                Remainder => a.checked_rem(*b),
            }
            .map(Value::Int),
            (Value::String(left), Value::String(right)) => {
                meter.weigh(a)?;
                meter.weigh(b)?;
                Some(format!("{left}{right}").into())
            }
            (Value::List(a), Value::List(b)) => {
                meter.charge(a.len() + b.len())?;
                Some(a.iter().chain(b.iter()).cloned().collect())
            }
            (Value::Timestamp(a), Value::Timestamp(b)) => times::duration(a.since(*b)),
            (Value::Date(a), Value::Date(b)) => Some(Value::Duration(a.duration_since(*b))),
            (other, Value::Duration(by)) | (Value::Duration(by), other) => {
                self.with_duration(other, *by)?
            }
            _ => {
                let (a, b) = a.as_decimal().zip(b.as_decimal()).ok_or(EvalError::Mistyped)?;
                Some(Value::Decimal(match self {
                    Add => a.plus(b)?,
                    Subtract => a.minus(b)?,
                    Multiply => a.times(b)?,
                    Divide => a.divided(b)?,
                    Remainder => return Err(EvalError::Mistyped),
                }))
            }
        };
        result.ok_or_else(out_of_range)
    }

    fn with_duration(self, value: &Value, by: SignedDuration) -> Result<Option<Value>> {
        let Some(by) = (if self == Subtract { by.checked_neg() } else { Some(by) }) else {
            return Ok(None);
        };
        Ok(match value {
            Value::Timestamp(at) => at.plus(by).and_then(times::timestamp),
            Value::Date(_) if by.as_nanos() % SignedDuration::from_hours(24).as_nanos() != 0 => {
                return Err(fault("a date moves by whole days only"));
            }
            Value::Date(date) => date.checked_add(by).ok().map(Value::Date),
            Value::Duration(length) => length.checked_add(by).and_then(times::duration),
            Value::Int(count) => {
                i32::try_from(*count).ok().and_then(|n| by.checked_mul(n)).and_then(times::duration)
            }
            _ => return Err(EvalError::Mistyped),
        })
    }
}
