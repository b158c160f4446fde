//! One column: where its value comes from, and how it is converted.

use std::time::{Duration, UNIX_EPOCH};

use hookmoor_sdk::{Event, ToValue, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

const ADVICE: &str = "use a JSON pointer like \"/data/object/id\", or one of $id, $type, $source, $json, $received_at and $occurred_at";
/// The year 10000.
const END_OF_TIME: f64 = 253_402_300_800.0;

pub struct Column {
    pub name: String,
    pub is_key: bool,
    pub origin: Origin,
    conversion: Option<Conversion>,
    optional: bool,
}

#[derive(PartialEq)]
pub enum Origin {
    Pointer(String),
    Id,
    Kind,
    Source,
    Attribute(&'static str),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON pointer, or a table with `from`")]
struct Spec {
    from: String,
    #[serde(rename = "as")]
    conversion: Option<Conversion>,
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Conversion {
    UnixSeconds,
    UnixMillis,
    /// For a `jsonb` column whose value may be a bare string.
    Json,
}

impl Column {
    pub fn new(name: &str, spec: &serde_json::Value, is_key: bool) -> Result<Self, String> {
        let Spec { from, conversion, optional } = match spec.as_str() {
            Some(from) => Spec { from: from.to_owned(), conversion: None, optional: false },
            None => Spec::deserialize(spec).map_err(|error| format!("column `{name}`: {error}"))?,
        };
        let origin = match &*from {
            "$id" => Origin::Id,
            "$type" => Origin::Kind,
            "$source" => Origin::Source,
            "$json" => Origin::Pointer(String::new()),
            "$received_at" => Origin::Attribute("received-at"),
            "$occurred_at" => Origin::Attribute("occurred-at"),
            pointer if pointer.starts_with('/') => Origin::Pointer(from),
            _ => return Err(format!("column `{name}` cannot come from `{from}`; {ADVICE}")),
        };
        if conversion.is_some() && !matches!(origin, Origin::Pointer(_)) {
            return Err(format!("column `{name}`: `as` is only for JSON pointers; remove it"));
        }
        if is_key && optional {
            return Err(format!("column `{name}` is part of the key, so it cannot be `optional`"));
        }
        Ok(Self { name: name.to_owned(), is_key, origin, conversion, optional })
    }

    /// `found` is what its pointer leads to. A payload that has changed shape fails, and writes no NULL.
    pub fn value(&self, event: &Event, found: Option<&RawValue>) -> Result<Value, String> {
        let (value, place) = match &self.origin {
            Origin::Id => return Ok(event.id.to_value()),
            Origin::Kind => return Ok(event.kind.to_value()),
            Origin::Source => return Ok(event.source.to_value()),
            Origin::Attribute(name) => (event.attribute(name).map(Value::Text), "its time"),
            Origin::Pointer(pointer) => (
                found.map(|json| self.convert(json.get())).transpose()?,
                if pointer.is_empty() { "JSON" } else { pointer },
            ),
        };
        let name = &self.name;
        match value {
            Some(Value::Null) | None if self.is_key => {
                Err(format!("the event lacks {place}, which is the key column `{name}`"))
            }
            None if !self.optional => Err(format!(
                "the event lacks {place}; correct the column `{name}`, or give it `optional = true`"
            )),
            value => Ok(value.unwrap_or(Value::Null)),
        }
    }

    /// Numbers stay text, which Postgres reads as the column's type, so that no digit is lost.
    fn convert(&self, json: &str) -> Result<Value, String> {
        match (self.conversion, json.as_bytes().first()) {
            (_, Some(b'n')) => Ok(Value::Null),
            (Some(Conversion::UnixSeconds), _) => self.time(json, 1.0),
            (Some(Conversion::UnixMillis), _) => self.time(json, 1_000.0),
            (Some(Conversion::Json), _) | (None, Some(b'{' | b'[')) => {
                Ok(Value::Json(json.to_owned()))
            }
            (None, Some(b'"')) => {
                serde_json::from_str(json).map(Value::Text).map_err(|error| error.to_string())
            }
            (None, _) => Ok(Value::Text(json.to_owned())),
        }
    }

    fn time(&self, json: &str, per_second: f64) -> Result<Value, String> {
        let seconds = json.trim_matches('"').parse::<f64>().ok().map(|number| number / per_second);
        let seconds =
            seconds.filter(|seconds| (0.0..END_OF_TIME).contains(seconds)).ok_or_else(|| {
                format!(
                    "column `{}` did not get a Unix time between 1970 and 9999; check its `as`",
                    self.name
                )
            })?;
        Ok((UNIX_EPOCH + Duration::from_secs_f64(seconds)).to_value())
    }
}
