//! Timestamps as providers write them, and whether a signed one is fresh.

use jiff::{SignedDuration, Timestamp, civil, tz::TimeZone};
use serde::Deserialize;

use super::verdict::{Failure, Reason};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    #[default]
    Seconds,
    Milliseconds,
    Rfc3339,
    /// Whichever the text looks like.
    Any,
}

impl Unit {
    fn parse(self, text: &str) -> Option<Timestamp> {
        match self {
            Self::Seconds => Timestamp::from_second(text.parse().ok()?).ok(),
            Self::Milliseconds => Timestamp::from_millisecond(text.parse().ok()?).ok(),
            Self::Rfc3339 => text.parse().ok(),
            Self::Any => guess(text),
        }
    }

    pub fn format(self, time: Timestamp) -> String {
        match self {
            Self::Seconds | Self::Any => time.as_second().to_string(),
            Self::Milliseconds => time.as_millisecond().to_string(),
            Self::Rfc3339 => format!("{time:.0}"),
        }
    }
}

/// Reads a date, in UTC if it has no offset, or a Unix time whose size tells its unit.
pub(super) fn guess(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let Ok(number) = whole.parse::<i64>() else {
        return text.parse().ok().or_else(|| {
            let time: civil::DateTime = text.parse().ok()?;
            TimeZone::UTC.to_timestamp(time).ok()
        });
    };
    match whole.len() {
        ..=11 if fraction.is_empty() => Timestamp::from_second(number),
        ..=11 => Timestamp::new(number, format!("{fraction:0<9.9}").parse().ok()?),
        12..=14 => Timestamp::from_millisecond(number),
        15..=17 => Timestamp::from_microsecond(number),
        _ => Timestamp::from_nanosecond(number.into()),
    }
    .ok()
}

/// The window in which a signed timestamp must lie.
pub(super) struct Window {
    pub unit: Unit,
    pub tolerance: std::time::Duration,
    pub allow_future: bool,
    /// An older one passes for a retry's, back to this time.
    pub retries_from: Option<Timestamp>,
}

impl Window {
    pub fn check(&self, text: Option<&str>, now: Timestamp) -> Result<(), Failure> {
        let Some(signed) = text.and_then(|text| self.unit.parse(text)) else {
            return Err(Reason::StaleTimestamp.because(
                "signature good, timestamp missing or unreadable; \
                 set `tolerance = \"off\"` if this sender has none",
            ));
        };
        let mut age = now.duration_since(signed);
        if self.unit != Unit::Milliseconds {
            // The sender dropped the fraction of its second, so we drop ours.
            age = SignedDuration::from_secs(now.as_second() - signed.as_second());
        }
        let is_retry = self.retries_from.is_some_and(|from| (from..now).contains(&signed));
        if age.unsigned_abs() <= self.tolerance
            || is_retry
            || (age.is_negative() && self.allow_future)
        {
            return Ok(());
        }
        let side = if age.is_negative() { "in the future" } else { "old" };
        Err(Reason::StaleTimestamp.because(format!(
            "signature good, timestamp stale: {} s {side}, and {} s are allowed; \
             check this machine's clock, or raise `tolerance`",
            age.unsigned_abs().as_secs(),
            self.tolerance.as_secs(),
        )))
    }
}
