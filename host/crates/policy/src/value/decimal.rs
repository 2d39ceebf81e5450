//! Exact decimals of up to 38 digits. An operation gives the exact answer or an error.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

const MAX_DIGITS: u32 = 38;

/// `units` × 10^-`scale`. Packed, so that a `Value` stays at four words.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(8))]
pub struct Decimal {
    units: i128,
    scale: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecimalError {
    #[error("not a decimal number")]
    Syntax,
    #[error("the number has more than {MAX_DIGITS} digits")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
    #[error("the result is not exact: use round(x, scale, mode)")]
    Inexact,
}

type Result<T> = std::result::Result<T, DecimalError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfEven,
    HalfUp,
    Down,
    Up,
    Floor,
    Ceiling,
}

impl Rounding {
    pub const NAMED: [(&str, Self); 6] = [
        ("half_even", Self::HalfEven),
        ("half_up", Self::HalfUp),
        ("down", Self::Down),
        ("up", Self::Up),
        ("floor", Self::Floor),
        ("ceiling", Self::Ceiling),
    ];
}

/// `units` × 10^`places`.
fn shift(units: i128, places: u32) -> Result<i128> {
    if units == 0 || places == 0 {
        return Ok(units);
    }
    10i128.checked_pow(places).and_then(|p| units.checked_mul(p)).ok_or(DecimalError::Overflow)
}

impl Decimal {
    pub const ZERO: Self = Self { units: 0, scale: 0 };

    pub fn new(units: i128, scale: u32) -> Result<Self> {
        const LIMIT: u128 = 10u128.pow(MAX_DIGITS);
        if units.unsigned_abs() >= LIMIT || scale > MAX_DIGITS {
            return Err(DecimalError::Overflow);
        }
        Ok(Self { units, scale })
    }

    /// The same number without trailing zeros after the point.
    pub fn normalized(mut self) -> Self {
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    /// The same number with exactly `scale` places.
    pub fn rescaled(self, scale: u32) -> Result<Self> {
        let from = if self.scale > scale { self.normalized() } else { self };
        let places = scale.checked_sub(from.scale).ok_or(DecimalError::Inexact)?;
        Self::new(shift(from.units, places)?, scale)
    }

    /// How many digits it takes to write the number, trailing zeros after the point aside.
    pub fn digits(self) -> u32 {
        let units = self.normalized().units;
        units.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1)
    }

    /// Its digits, without the point.
    pub fn units(self) -> i128 {
        self.units
    }

    pub fn to_int(self) -> Result<i64> {
        let units = self.rescaled(0)?.units;
        units.try_into().map_err(|_| DecimalError::Overflow)
    }

    pub fn negated(self) -> Self {
        Self { units: -self.units, ..self }
    }

    pub fn abs(self) -> Self {
        self.max(self.negated())
    }

    pub fn plus(self, other: Self) -> Result<Self> {
        self.with(other, |a, b| {
            let scale = a.scale.max(b.scale);
            let (a, b) = (shift(a.units, scale - a.scale)?, shift(b.units, scale - b.scale)?);
            Self::new(a.checked_add(b).ok_or(DecimalError::Overflow)?, scale)
        })
    }

    pub fn minus(self, other: Self) -> Result<Self> {
        self.plus(other.negated())
    }

    pub fn times(self, other: Self) -> Result<Self> {
        self.with(other, |a, b| {
            let units = { a.units }.checked_mul(b.units).ok_or(DecimalError::Overflow)?;
            Self::new(units, a.scale + b.scale)
        })
    }

    /// Trailing zeros are kept while there is room, and are no reason to overflow. A column of
    /// `numeric(65,30)` has many.
    fn with<T>(self, other: Self, operation: impl Fn(Self, Self) -> Result<T>) -> Result<T> {
        operation(self, other).or_else(|_| operation(self.normalized(), other.normalized()))
    }

    /// With `scale` places if there is room for them, and else without trailing zeros.
    pub fn padded(self, scale: u32) -> Result<Self> {
        match self.rescaled(scale) {
            Err(DecimalError::Overflow) => Ok(self.normalized()),
            other => other,
        }
    }

    /// The exact quotient, at the dividend's scale or the least one above it that holds it.
    pub fn divided(self, divisor: Self) -> Result<Self> {
        self.with(divisor, Self::quotient)
    }

    fn quotient(self, divisor: Self) -> Result<Self> {
        for scale in self.scale..=MAX_DIGITS {
            match self.ratio(divisor, scale) {
                Ok((top, bottom)) if top % bottom == 0 => return Self::new(top / bottom, scale),
                Ok(_) => {}
                Err(DecimalError::Overflow) if scale > self.scale => break,
                Err(error) => return Err(error),
            }
        }
        Err(DecimalError::Inexact)
    }

    /// The quotient, rounded once to `scale` places.
    pub fn divided_rounding(self, divisor: Self, scale: u32, mode: Rounding) -> Result<Self> {
        let (top, bottom) = self.with(divisor, |a, b| a.ratio(b, scale))?;
        let (quotient, rest) = (top / bottom, (top % bottom).unsigned_abs());
        let negative = (top < 0) != (bottom < 0);
        let half = rest.cmp(&(bottom.unsigned_abs() - rest));
        let away = rest != 0
            && match mode {
                Rounding::Down => false,
                Rounding::Up => true,
                Rounding::Floor => negative,
                Rounding::Ceiling => !negative,
                Rounding::HalfUp => half.is_ge(),
                Rounding::HalfEven => half.is_gt() || (half.is_eq() && quotient % 2 != 0),
            };
        let step = if negative { -1 } else { 1 };
        Self::new(quotient + step * i128::from(away), scale)
    }

    /// Two integers whose ratio is `self / divisor` in units of 10^-`scale`.
    fn ratio(self, divisor: Self, scale: u32) -> Result<(i128, i128)> {
        if divisor.units == 0 {
            return Err(DecimalError::DivisionByZero);
        }
        let up = scale.saturating_add(divisor.scale);
        let top = shift(self.units, up.saturating_sub(self.scale))?;
        Ok((top, shift(divisor.units, self.scale.saturating_sub(up))?))
    }
}

impl From<i64> for Decimal {
    fn from(int: i64) -> Self {
        Self { units: int.into(), scale: 0 }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        match (shift(self.units, scale - self.scale), shift(other.units, scale - other.scale)) {
            (Ok(a), Ok(b)) => a.cmp(&b),
            // A side too large to align is further from zero than the other.
            (Err(_), _) => { self.units }.cmp(&0),
            (_, Err(_)) => 0.cmp(&{ other.units }),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

/// Reads the syntax of a JSON number, digit for digit.
impl FromStr for Decimal {
    type Err = DecimalError;

    fn from_str(text: &str) -> Result<Self> {
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if !digits(whole)
            || (unsigned.len() > whole.len() && !digits(fraction))
            || !digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
        {
            return Err(DecimalError::Syntax);
        }
        let units = whole.bytes().chain(fraction.bytes()).try_fold(0i128, |units, digit| {
            units.checked_mul(10)?.checked_add((digit - b'0').into())
        });
        let (Some(units), Ok(exponent), Ok(places)) =
            (units, exponent.parse::<i16>(), i16::try_from(fraction.len()))
        else {
            return Err(DecimalError::Overflow);
        };
        let units = if mantissa.starts_with('-') { -units } else { units };
        match i32::from(places) - i32::from(exponent) {
            scale @ 0.. => Self::new(units, scale.unsigned_abs()),
            scale => Self::new(shift(units, scale.unsigned_abs())?, 0),
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { units, scale } = *self;
        let (sign, one) = (if units < 0 { "-" } else { "" }, 10u128.pow(scale));
        write!(f, "{sign}{}", units.unsigned_abs() / one)?;
        match scale as usize {
            0 => Ok(()),
            width => write!(f, ".{:0width$}", units.unsigned_abs() % one),
        }
    }
}

/// As a string, so that no reader takes it for a float.
impl serde::Serialize for Decimal {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Decimal {
    fn deserialize<D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> std::result::Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use bigdecimal::{BigDecimal, RoundingMode};
    use proptest::prelude::*;

    use super::*;

    fn d(text: &str) -> Decimal {
        text.parse().unwrap()
    }

    fn big(decimal: Decimal) -> BigDecimal {
        decimal.to_string().parse().unwrap()
    }

    fn decimals() -> impl Strategy<Value = Decimal> {
        let small = (-100_000i128..100_000, 0u32..5);
        let large = (any::<i128>().prop_map(|units| units / 2), 0u32..=38);
        prop_oneof![4 => small, 1 => large].prop_map(|(u, s)| Decimal::new(u, s).unwrap())
    }

    #[test]
    fn reads_json_numbers_and_nothing_else() {
        for (text, shown) in
            [("19.99", "19.99"), ("-0.50", "-0.50"), ("1e2", "100"), ("15E-1", "1.5")]
        {
            assert_eq!(d(text).to_string(), shown);
        }
        for text in ["", "NaN", "inf", "+1", " 1", "1.", ".5", "1,5", "1e", "--1", "٣", "0x10"] {
            assert_eq!(text.parse::<Decimal>(), Err(DecimalError::Syntax), "{text}");
        }
        for text in ["1e38", "1e99999999999", "1e-39", &"9".repeat(39)] {
            assert_eq!(text.parse::<Decimal>(), Err(DecimalError::Overflow), "{text}");
        }
    }

    #[test]
    fn never_rounds_unasked() {
        assert_eq!(d("0.30").minus(d("0.10")).unwrap().to_string(), "0.20");
        assert_eq!(d("10.00").divided(d("8")).unwrap().to_string(), "1.25");
        assert_eq!(d("10").divided(d("3")), Err(DecimalError::Inexact));
        assert_eq!(d("1.005").rescaled(2), Err(DecimalError::Inexact));
        assert_eq!(d("1.500").rescaled(2).unwrap().to_string(), "1.50");
        assert_eq!(d("1e20").times(d("1e20")), Err(DecimalError::Overflow));
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn agrees_with_bigdecimal(a in decimals(), b in decimals()) {
            prop_assert_eq!(a.cmp(&b), big(a).cmp(&big(b)));
            prop_assert_eq!(d(&a.to_string()).to_string(), a.to_string());
            let small = a.digits() < 6 && b.digits() < 6;
            let results = [(a.plus(b), big(a) + big(b)), (a.minus(b), big(a) - big(b)), (a.times(b), big(a) * big(b))];
            for (ours, theirs) in results {
                match ours {
                    Ok(ours) => prop_assert_eq!(big(ours), theirs),
                    Err(_) => prop_assert!(!small),
                }
            }
            if let Ok(quotient) = a.divided(b) {
                prop_assert_eq!(big(quotient) * big(b), big(a));
            }
        }

        #[test]
        fn rounds_as_bigdecimal_does(a in -9999i128..9999, b in 1i128..40, negative: bool, scale in 0u32..3) {
            use RoundingMode::*;
            let a = Decimal::new(a, 3).unwrap();
            let b = Decimal::new(if negative { -b } else { b }, 1).unwrap();
            for ((_, ours), theirs) in Rounding::NAMED.into_iter().zip([HalfEven, HalfUp, Down, Up, Floor, Ceiling]) {
                let expected = (big(a) / big(b)).with_scale_round(scale.into(), theirs);
                prop_assert_eq!(big(a.divided_rounding(b, scale, ours).unwrap()), expected);
            }
        }
    }
}
