//! Times as people type them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::tz::TimeZone;

use crate::event::Moment;

/// Reads a span back from `now`, a date, a date and time, or Unix time. With no zone, it is UTC,
/// as all that Hookmoor prints is.
pub fn parse_time(text: &str, now: Moment) -> Result<Moment, String> {
    let typed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    relative(&typed.to_lowercase(), now).or_else(|| absolute(&typed).map(Moment::from)).ok_or_else(
        || {
            format!(
                "{text:?} is not a time; write a span back from now, like 90m or 2d, or a date \
                 with the year first, like 2027-01-02, \"2027-01-02 15:04\" (UTC) or \
                 2027-01-02T15:04:05+01:00"
            )
        },
    )
}

fn relative(text: &str, now: Moment) -> Option<Moment> {
    const DAY: Duration = Duration::from_hours(24);
    let since_midnight = Duration::from_millis(now.millis() % (DAY.as_secs() * 1_000));
    let back = match text {
        "now" => Duration::ZERO,
        "today" => since_midnight,
        "yesterday" => since_midnight + DAY,
        _ => {
            humantime::parse_duration(text.trim_start_matches('-').trim_end_matches(" ago")).ok()?
        }
    };
    Some(Moment::from_millis(now.millis().saturating_sub(back.as_millis().try_into().ok()?)))
}

fn absolute(text: &str) -> Option<Timestamp> {
    match (text.parse(), text.len()) {
        (Ok(seconds), 10) => return Timestamp::from_second(seconds).ok(),
        (Ok(millis), 13) => return Timestamp::from_millisecond(millis).ok(),
        _ => {}
    }
    if let Ok(time) = rfc2822::parse(text) {
        return Some(time.timestamp());
    }
    let iso = (text.to_uppercase().replace('/', "-").replace(" +", "+").replace(" -", "-"))
        .replace("UTC", "")
        .replace("GMT", "");
    let in_utc = || TimeZone::UTC.to_timestamp(iso.trim_end().parse::<DateTime>().ok()?).ok();
    iso.trim_end().parse().ok().or_else(in_utc)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, String> {
        let now = "2027-01-02T17:04:00Z".parse::<Timestamp>().unwrap().into();
        parse_time(text, now).map(|moment| moment.to_string())
    }

    #[test]
    fn every_spelling_of_a_time_gives_the_same_one() {
        let spellings = "2h|2H|120m|1h 60m|2 hours ago|-2h|2027-01-02 15:04| 2027-01-02  15:04:00\r\n\
            |2027-01-02t15:04:00z|2027-01-02T16:04:00+01:00|2027-01-02 10:04:00 -0500\
            |2027-01-02 15:04:00+00|2027/01/02 15:04 UTC|2027-01-02 15:04:00 +0000 UTC\
            |Sat, 02 Jan 2027 15:04:00 GMT|1798902240|1798902240000";
        for text in spellings.split('|') {
            assert_eq!(parse(text).as_deref(), Ok("2027-01-02T15:04:00.000Z"), "{text}");
        }
        for text in ["2027-01-01", "20270101", "Yesterday"] {
            assert_eq!(parse(text).as_deref(), Ok("2027-01-01T00:00:00.000Z"), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_or_impossible_time_is_refused_with_a_valid_one() {
        for text in ["", "5", "01/02/2027", "2027-02-30", "15:04", "2027-01-02 15:04 EST", "soon"] {
            assert!(parse(text).unwrap_err().contains("like 90m"), "{text}");
        }
    }
}
