//! Exact decimals, which cross to the host as strings.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::str::FromStr;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// A decimal that is never rounded. It has no division, and no conversion from a float.
///
/// ```
/// use proviso_guest::Decimal;
///
/// let change = "0.30".parse::<Decimal>().unwrap() - "0.10".parse().unwrap();
/// assert_eq!(change.to_string(), "0.20");
/// assert_eq!(Decimal::from_minor_units(1999, 2) * Decimal::from(3), "59.97".parse().unwrap());
/// assert!("1e9".parse::<Decimal>().is_err());
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(BigDecimal);

impl Decimal {
    /// `units` × 10^-`scale`: 1999 at scale 2 is 19.99.
    pub fn from_minor_units(units: i64, scale: u8) -> Self {
        Self(BigDecimal::new(units.into(), scale.into()))
    }
}

impl From<i64> for Decimal {
    fn from(int: i64) -> Self {
        Self(int.into())
    }
}

/// Digits, with an optional minus sign and an optional fraction.
impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = text
            .strip_prefix('-')
            .unwrap_or(text)
            .splitn(2, '.')
            .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
        text.parse()
            .ok()
            .filter(|_| plain)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a decimal").into())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(f)
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Decimal {
            type Output = Decimal;

            fn $method(self, other: Self) -> Decimal {
                (&self).$method(&other)
            }
        }

        impl $name for &Decimal {
            type Output = Decimal;

            fn $method(self, other: Self) -> Decimal {
                Decimal((&self.0).$method(&other.0))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul);

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl std::iter::Sum for Decimal {
    fn sum<I: Iterator<Item = Self>>(numbers: I) -> Self {
        numbers.fold(Self::default(), Add::add)
    }
}
