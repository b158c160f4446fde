//! `filter` and `exclude`: conditions on an event's headers and fields.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::providers::{JsonAt, text_at};
use crate::text::clip;

/// What filters and schemas look at.
pub struct Subject<'a> {
    pub headers: &'a [(&'a str, &'a [u8])],
    pub at: &'a JsonAt,
    pub body: &'a [u8],
    pub derived: &'a [u8],
    /// Starts empty. Most sources never ask for it.
    pub json: OnceCell<Option<Cow<'a, str>>>,
}

impl Subject<'_> {
    pub(super) fn json(&self) -> Option<&str> {
        self.json.get_or_init(|| self.at.read(self.body, self.derived)).as_deref()
    }
}

/// JSON pointers or `header:NAME`, each with a value or a list of them, in which `*` matches
/// anything: `{ "/livemode" = true, "/account" = ["acct_1", "acct_test*"] }`.
#[derive(Clone, Default, Deserialize, utoipa::ToSchema)]
#[schema(as = conditions, value_type = Object)]
pub(super) struct Conditions(BTreeMap<Field, Patterns>);

/// An event passes if it meets every condition of `filter`, and none of `exclude`.
pub struct Filter {
    required: Conditions,
    excluded: Conditions,
}

impl Filter {
    pub(super) fn new(required: &Conditions, excluded: &Conditions) -> Self {
        Self { required: required.clone(), excluded: excluded.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.required.0.is_empty() && self.excluded.0.is_empty()
    }

    /// Why the event does not pass, if it does not.
    pub fn objection(&self, subject: &Subject) -> Option<String> {
        for (field, patterns) in &self.required.0 {
            match field.read(subject) {
                Some(value) if patterns.matches(&value) => {}
                Some(value) => {
                    return Some(format!(
                        "{field} is `{}`, and `filter` wants {patterns}",
                        clip(&value, 100)
                    ));
                }
                None => return Some(format!("{field} is missing, and `filter` wants {patterns}")),
            }
        }
        self.excluded.0.iter().find_map(|(field, patterns)| {
            let value = field.read(subject).filter(|value| patterns.matches(value))?;
            Some(format!("{field} is `{}`, which `exclude` names", clip(&value, 100)))
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
enum Field {
    Header(String),
    Pointer(String),
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        match key.strip_prefix("header:") {
            Some(name) => Ok(Self::Header(name.trim().to_ascii_lowercase())),
            None if key.starts_with('/') => Ok(Self::Pointer(key)),
            None => Err(format!(
                "`{key}` is not a field; write \"/{}\" for one in the body, or \"header:{key}\"",
                key.replace('.', "/")
            )),
        }
    }
}

impl Field {
    fn read(&self, subject: &Subject) -> Option<String> {
        match self {
            Self::Pointer(pointer) => text_at(subject.json()?, pointer),
            Self::Header(name) => {
                let (_, value) = subject.headers.iter().find(|(other, _)| other == name)?;
                Some(String::from_utf8_lossy(value).into_owned())
            }
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "the header {name}"),
            Self::Pointer(pointer) => f.write_str(pointer),
        }
    }
}

/// Any one is enough.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Patterns(Vec<WildMatch>);

impl TryFrom<toml::Value> for Patterns {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let pattern = |value: &toml::Value| match value {
            toml::Value::String(text) => Ok(WildMatch::new(text)),
            toml::Value::Boolean(_) | toml::Value::Integer(_) => {
                Ok(WildMatch::new(&value.to_string()))
            }
            _ => Err("a condition is a string, a whole number, true, false, or a list of those"),
        };
        let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        if values.is_empty() {
            return Err("an empty list matches nothing; give it a value, or remove the condition");
        }
        values.iter().map(pattern).collect::<Result<_, _>>().map(Self)
    }
}

impl Patterns {
    fn matches(&self, value: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(value))
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patterns: Vec<_> = self.0.iter().map(|pattern| format!("`{pattern}`")).collect();
        f.write_str(&patterns.join(" or "))
    }
}
