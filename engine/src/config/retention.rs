//! A source's `retention`: how long its bodies are kept.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const USUAL: Duration = Duration::from_hours(30 * 24);
const FOREVER: &str = "forever";
const ADVICE: &str = "a duration such as \"12h\", \"90d\" or \"6 months\", or \"forever\"";

/// Such as `"12h"`, `"90d"` or `"6 months"`, or `"forever"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, utoipa::ToSchema)]
#[schema(as = retention, value_type = String)]
pub struct Retention(
    /// `None` is for ever.
    pub Option<Duration>,
);

impl Default for Retention {
    fn default() -> Self {
        Self(Some(USUAL))
    }
}

impl Retention {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // To take months for minutes would delete nearly everything.
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!(
                "`{text}` could be months or minutes; write \"months\" or \"min\""
            ));
        }
        match &*text.to_lowercase() {
            FOREVER => Ok(Self(None)),
            span => match humantime::parse_duration(span) {
                Ok(span) if !span.is_zero() => Ok(Self(Some(span))),
                _ => Err(format!("`{text}` is not {ADVICE}")),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Retention {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let advice = |_| de::Error::custom(format!("this value must be {ADVICE}"));
        Self::parse(&String::deserialize(deserializer).map_err(advice)?).map_err(de::Error::custom)
    }
}

impl Serialize for Retention {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(span) => serializer.collect_str(&humantime::format_duration(span)),
            None => serializer.serialize_str(FOREVER),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_people_type_it_and_written_so_that_it_reads_back() {
        assert_eq!(Retention::parse(" 30 Days"), Ok(Retention::default()));
        assert!(Retention::parse("6M").unwrap_err().contains("months or minutes"));
        assert!(["0d", "30", ""].iter().all(|text| Retention::parse(text).is_err()));
        for text in ["Forever", "7y", "6 Months", "90m"] {
            let retention = Retention::parse(text).unwrap();
            assert_eq!(serde_json::from_value(serde_json::json!(retention)).ok(), Some(retention));
        }
    }
}
