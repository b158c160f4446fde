//! A limit on how often something happens.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Moment;

const UNITS: [(u32, &[&str]); 3] =
    [(1, &["s", "sec", "second"]), (60, &["m", "min", "minute"]), (3_600, &["h", "hr", "hour"])];
const ADVICE: &str = r#"write a rate like "10/s", "600/m" or "1000/h""#;

/// What may go at once is this much time's worth, so that a high rate still makes batches.
const BURST: Duration = Duration::from_millis(25);

/// Text wherever it is stored or shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    count: NonZeroU32,
    seconds: u32,
}

impl Rate {
    fn interval(self) -> Duration {
        (Duration::from_secs(self.seconds.into()) / self.count.get()).max(Duration::from_nanos(1))
    }

    pub fn burst(self) -> usize {
        (BURST.as_nanos() / self.interval().as_nanos()).max(1).try_into().unwrap_or(usize::MAX)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, unit) = text.split_once('/').unwrap_or((text, "s"));
        let unit = UNITS.iter().find(|(_, names)| names.contains(&&*unit.trim().to_lowercase()));
        let rate = count
            .trim()
            .parse()
            .ok()
            .zip(unit)
            .map(|(count, unit)| Self { count, seconds: unit.0 });
        rate.ok_or_else(|| format!("`{text}` is not a rate; {ADVICE}"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = UNITS.iter().find(|unit| unit.0 == self.seconds).map_or("s", |unit| unit.1[0]);
        write!(f, "{}/{unit}", self.count)
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(ADVICE))?;
        text.parse().map_err(D::Error::custom)
    }
}

/// Keeps to a rate. Idle time earns no more than one burst.
#[derive(Debug, Default)]
pub struct Meter {
    /// Since the Unix epoch: when all that it has let through is paid for.
    pub paid_at: Duration,
}

impl Meter {
    /// When it next lets a whole burst through.
    pub fn ready_at(&self, rate: Rate) -> Moment {
        let slack = if rate.burst() > 1 { BURST / 2 } else { Duration::ZERO };
        Moment::default() + (self.paid_at.saturating_sub(slack) + Duration::from_nanos(999_999))
    }

    pub fn spend(&mut self, rate: Rate, count: usize, now: Moment) {
        let cost = rate.interval().saturating_mul(count.try_into().unwrap_or(u32::MAX));
        self.paid_at = self.paid_at.max(now.since(Moment::default())) + cost;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_reads_as_people_type_it() {
        for (text, shown) in [("10/s", "10/s"), ("600 / Min", "600/m"), ("7", "7/s")] {
            assert_eq!(text.parse::<Rate>().unwrap().to_string(), shown);
        }
        assert!(["0/s", "1/d", "fast", "-1"].iter().all(|text| text.parse::<Rate>().is_err()));
    }

    #[test]
    fn a_meter_lets_its_rate_through_and_no_more() {
        for per_second in [1, 7, 100, 5_000] {
            let (rate, mut meter) =
                (per_second.to_string().parse::<Rate>().unwrap(), Meter::default());
            let (start, mut passed) = (Moment::from_millis(1_000_000), 0);
            for now in (0..10_000).map(|millis| start + Duration::from_millis(millis)) {
                if meter.ready_at(rate) <= now {
                    meter.spend(rate, rate.burst(), now);
                    passed += rate.burst();
                }
            }
            assert!(
                (10 * per_second..=10 * per_second + rate.burst()).contains(&passed),
                "{passed}"
            );
        }
    }
}
