//! Values in Postgres's text syntax, which is how all of them travel.

use std::borrow::Cow;

use crate::runner::contract::Value;
use crate::text::{Mend, mend_json};

impl Value {
    /// Replaces what jsonb cannot hold, and says whether there was any.
    pub fn mend(&mut self) -> bool {
        let Self::Json(json) = self else { return false };
        let Cow::Owned(mended) = mend_json(json, Mend::LoneSurrogatesAndNul) else {
            return false;
        };
        *json = mended;
        true
    }

    pub(super) fn into_text(self) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(flag) => flag.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Real(number) if number.is_infinite() => {
                number.to_string().replace("inf", "Infinity")
            }
            Self::Real(number) => number.to_string(),
            Self::Text(text) | Self::Json(text) => text,
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
        })
    }

    /// The type that it would have as a literal. Text and NULL take theirs from where they stand.
    pub(super) fn literal_type(&self) -> Option<&'static str> {
        Some(match self {
            Self::Null | Self::Text(_) => return None,
            Self::Boolean(_) => "bool",
            Self::Integer(number) if i32::try_from(*number).is_ok() => "int4",
            Self::Integer(_) => "int8",
            Self::Real(number) if number.is_finite() => "numeric",
            Self::Real(_) => "float8",
            Self::Bytes(_) => "bytea",
            Self::Json(_) => "jsonb",
        })
    }
}
