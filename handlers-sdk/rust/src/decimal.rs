//! Decimal numbers that keep every digit.

use std::fmt;
use std::str::FromStr;

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{FromValue, ToValue, Value};

/// A number as it was written, for `numeric` columns. In JSON it may be `19.90` or `"19.90"`.
///
/// For arithmetic, take [`to_units`](Self::to_units), or parse its text with a decimal crate.
#[derive(Debug, Clone)]
pub struct Decimal(String);

/// Text that is not a [`Decimal`].
#[derive(Debug, PartialEq, Eq)]
pub struct NotDecimal;

impl Decimal {
    /// Its digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// In whole units of that many places, so `to_units(2)` gives cents. It never rounds: `None`
    /// means that it has more places, or is too large.
    pub fn to_units(&self, places: u8) -> Option<i64> {
        let (number, exponent) = self.0.split_once(['e', 'E']).unwrap_or((&self.0, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.trim_end_matches('0');
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(places)
            - i64::try_from(fraction.len()).ok()?;
        let power = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        let units = match shift {
            0.. => digits.checked_mul(power)?,
            _ if digits % power == 0 => digits / power,
            _ => return None,
        };
        units.try_into().ok()
    }
}

impl FromStr for Decimal {
    type Err = NotDecimal;

    fn from_str(text: &str) -> Result<Self, NotDecimal> {
        let json = serde_json::from_str::<&RawValue>(text).map_err(|_| NotDecimal)?.get();
        let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        is_number.then(|| Self(json.to_owned())).ok_or(NotDecimal)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for NotDecimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("expected a decimal number")
    }
}

impl std::error::Error for NotDecimal {}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        json.get().trim_matches('"').parse().map_err(D::Error::custom)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.0.clone()).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl ToValue for Decimal {
    fn to_value(&self) -> Value {
        Value::Text(self.0.clone())
    }
}

impl FromValue for Decimal {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Text(text) => text.parse().ok(),
            Value::Integer(number) => Some(Self(number.to_string())),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_strings_keep_their_digits() {
        let read: Vec<Decimal> =
            serde_json::from_str(r#"[12345678901234567.89, "19.90"]"#).unwrap();
        assert_eq!(serde_json::to_string(&read).unwrap(), "[12345678901234567.89,19.90]");
        assert!(serde_json::from_str::<Decimal>(r#""cheap""#).is_err());
    }

    #[test]
    fn units_are_exact_or_missing() {
        let cents = |text: &str| text.parse::<Decimal>().unwrap().to_units(2);
        assert_eq!(
            ["19.9", "-0.05", "1.2300", "12e3", "1500e-3", "0.001", "1e30"].map(cents),
            [Some(1990), Some(-5), Some(123), Some(1_200_000), Some(150), None, None]
        );
    }
}
