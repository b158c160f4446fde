//! Rust values to and from Postgres.
//!
//! Types with no variant of their own (numeric, uuid, timestamptz, enums, arrays) travel as text in
//! Postgres's syntax, and the engine converts them like SQL literals.

use std::time::{Duration, SystemTime};

use serde_json::value::RawValue;

pub use crate::bindings::hookmoor::handler::db::Value;

/// JSON text for a `json` or `jsonb` column. Its numbers keep every digit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Json<T = String>(pub T);

/// A time given in Unix seconds, as most providers give it.
pub fn unix_time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Anything that can be a parameter or a column's value.
pub trait ToValue {
    /// The value as the engine takes it.
    fn to_value(&self) -> Value;
}

macro_rules! to_value {
    ($($($type:ty),+ => |$it:ident| $value:expr;)+) => {$($(
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                let $it = self;
                $value
            }
        }
    )+)+};
}

to_value! {
    Value => |value| value.clone();
    bool => |flag| Value::Boolean(*flag);
    i16, i32, u16, u32 => |number| Value::Integer((*number).into());
    i64 => |number| Value::Integer(*number);
    u64 => |number| i64::try_from(*number).map_or_else(|_| Value::Text(number.to_string()), Value::Integer);
    f64 => |number| Value::Real(*number);
    str => |text| Value::Text(text.to_owned());
    String => |text| Value::Text(text.clone());
    [u8] => |bytes| Value::Bytes(bytes.to_vec());
    Vec<u8> => |bytes| Value::Bytes(bytes.clone());
    SystemTime => |time| Value::Text(humantime::format_rfc3339(*time).to_string());
    RawValue, Box<RawValue> => |json| Value::Json(json.get().to_owned());
    serde_json::Value => |json| Value::Json(json.to_string());
}

impl<T: AsRef<str>> ToValue for Json<T> {
    fn to_value(&self) -> Value {
        Value::Json(self.0.as_ref().to_owned())
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

/// A statement's parameters: a tuple, or a slice of [`Value`].
pub trait Params {
    /// `$1`, `$2` and so on.
    fn to_values(&self) -> Vec<Value>;
}

impl Params for &[Value] {
    fn to_values(&self) -> Vec<Value> {
        self.to_vec()
    }
}

macro_rules! tuple_params {
    () => {
        impl Params for () {
            fn to_values(&self) -> Vec<Value> {
                Vec::new()
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: ToValue, $($rest: ToValue),*> Params for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn to_values(&self) -> Vec<Value> {
                let ($first, $($rest),*) = self;
                vec![$first.to_value(), $($rest.to_value()),*]
            }
        }
        tuple_params!($($rest)*);
    };
}

tuple_params!(A B C D E F G H I J K L M N O P);

/// Anything that a column of a query's result can be read as.
pub trait FromValue: Sized {
    /// `None` if the value is of another type.
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty => $pattern:pat => $value:expr;)+) => {$(
        impl FromValue for $type {
            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    $pattern => $value,
                    _ => None,
                }
            }
        }
    )+};
}

from_value! {
    bool => Value::Boolean(flag) => Some(*flag);
    i64 => Value::Integer(number) => Some(*number);
    i32 => Value::Integer(number) => (*number).try_into().ok();
    f64 => Value::Real(number) => Some(*number);
    String => Value::Text(text) => Some(text.clone());
    Vec<u8> => Value::Bytes(bytes) => Some(bytes.clone());
    Json => Value::Json(json) => Some(Json(json.clone()));
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Option<Self> {
        Some(value.clone())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            _ => T::from_value(value).map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unsigned_number_past_bigint_keeps_its_digits() {
        assert!(matches!(u64::MAX.to_value(), Value::Text(text) if text == "18446744073709551615"));
    }

    #[test]
    fn unix_seconds_become_a_utc_literal() {
        let value = unix_time(1_798_900_000).to_value();
        assert!(matches!(value, Value::Text(text) if text == "2027-01-02T14:26:40Z"));
    }

    #[test]
    fn a_number_too_large_for_its_type_is_not_read() {
        assert_eq!(i32::from_value(&Value::Integer(1 << 31)), None);
        assert_eq!(Option::<i32>::from_value(&Value::Null), Some(None));
    }
}
