//! A secret: `"text"`, `{ env = "NAME" }` or `{ file = "path" }`, perhaps with an expiry.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use utoipa::openapi::{OneOfBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::error::Document;

/// It would pass for a token, or for a signing key.
const STAND_IN: &str = "bm8gc2VjcmV0IGlzIHJlYWQgZm9yIGEgdHJpYWwu";

const DESCRIPTION: &str = r#"`"text"`, `{ env = "NAME" }` or `{ file = "path" }`. One that is unset
or empty is an error. In a source's `secrets`, it may have an expiry:
`{ file = "old.secret", expires = 2030-03-01 }`, where `text` can stand for `file`."#;

pub struct Secret {
    place: Place,
    pub expires: Option<Timestamp>,
}

enum Place {
    Text(String),
    Env(String),
    File(PathBuf),
}

impl Secret {
    pub fn is_unset_variable(&self) -> bool {
        matches!(&self.place, Place::Env(name) if std::env::var_os(name).is_none_or(|value| value.is_empty()))
    }

    /// Its text, without the whitespace that pasting and editors add. The error is advice.
    pub(super) fn read(&self, document: &Document) -> Result<String, String> {
        self.read_or(document, STAND_IN)
    }

    /// `stand_in` is what it reads as where secrets are left unread.
    pub(super) fn read_or(&self, document: &Document, stand_in: &str) -> Result<String, String> {
        if document.without_secrets {
            return Ok(stand_in.to_owned());
        }
        let (text, place) = match &self.place {
            Place::Text(text) => (text.clone(), "the text in the config".to_owned()),
            Place::Env(name) => {
                let text =
                    std::env::var(name).map_err(|_| format!("`{name}` is unset; export it"))?;
                (text, format!("`{name}`"))
            }
            Place::File(path) => {
                let path = document.resolve(path);
                let advice = |error| {
                    format!(
                        "cannot read {}: {error}; put the secret there, as UTF-8",
                        path.display()
                    )
                };
                (std::fs::read_to_string(&path).map_err(advice)?, path.display().to_string())
            }
        };
        let text = text.trim_start_matches('\u{FEFF}').trim_end_matches(['\r', '\n']);
        match text.trim() {
            "" => Err(format!("{place} is empty; put the secret there")),
            trimmed => {
                if trimmed != text {
                    tracing::warn!(place, "a secret has whitespace around it, which is ignored");
                }
                Ok(trimmed.to_owned())
            }
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    text: Option<String>,
    env: Option<String>,
    #[schema(value_type = Option<String>)]
    file: Option<PathBuf>,
    #[schema(value_type = Option<Value>)]
    expires: Option<toml::Value>,
}

impl PartialSchema for Secret {
    fn schema() -> RefOr<Schema> {
        let forms = OneOfBuilder::new().item(String::schema()).item(Table::schema());
        forms.description(Some(DESCRIPTION)).into()
    }
}

impl ToSchema for Secret {
    fn name() -> Cow<'static, str> {
        "secret".into()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""text", { env = "NAME" } or { file = "path" }"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        Ok(Secret { place: Place::Text(text.to_owned()), expires: None })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Secret, A::Error> {
        let Table { text, env, file, expires } =
            Table::deserialize(MapAccessDeserializer::new(table))?;
        let place = match (text, env, file) {
            (Some(text), None, None) => Place::Text(text),
            (None, Some(name), None) => Place::Env(name),
            (None, None, Some(path)) => Place::File(path),
            _ => {
                return Err(de::Error::custom(
                    "a secret needs exactly one of `env`, `file` and `text`",
                ));
            }
        };
        let advice = || {
            de::Error::custom(
                "`expires` must be a date such as 2027-03-01, or a time such as 2027-03-01T12:00:00Z",
            )
        };
        Ok(Secret {
            place,
            expires: expires.map(|value| moment(&value).ok_or_else(advice)).transpose()?,
        })
    }
}

/// With or without quotes. One with no offset is UTC.
fn moment(value: &toml::Value) -> Option<Timestamp> {
    let text = value
        .as_str()
        .map(str::to_owned)
        .or_else(|| value.as_datetime().map(ToString::to_string))?;
    text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}
