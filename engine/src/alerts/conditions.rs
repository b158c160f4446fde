//! What is wrong, judged as `monitoring/alerts.yml` judges it. It is pure.
//!
//! An incident ends only well inside its threshold, so that a value that hovers there is one incident.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::Vitals;
use crate::config::Alerts;
use crate::event::{Moment, Name};

const FAILED_SWEEPS: u32 = 3;
/// A restart of Postgres, or a reopening of the file, takes less.
const INBOX_AWAY: Duration = Duration::from_secs(10);

/// By a name that lasts as long as the incident does.
pub type Incidents = BTreeMap<String, Incident>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub since: Moment,
    pub problem: String,
    pub all_clear: String,
}

/// Each source's recent counts of requests.
pub struct Judge {
    started: Moment,
    history: HashMap<Name, VecDeque<(Moment, [u64; 2])>>,
}

struct Round<'a> {
    open: &'a Incidents,
    found: Incidents,
    now: Moment,
}

impl Round<'_> {
    /// `starts` opens an incident, and `lasts` keeps one open.
    fn add(
        &mut self,
        name: String,
        [starts, lasts]: [bool; 2],
        problem: String,
        all_clear: String,
    ) {
        if starts || lasts && self.open.contains_key(&name) {
            self.found.insert(name, Incident { since: self.now, problem, all_clear });
        }
    }
}

impl Judge {
    pub fn new(started: Moment) -> Self {
        Self { started, history: HashMap::new() }
    }

    /// The incidents that should be open now.
    pub fn judge(
        &mut self,
        vitals: &Vitals,
        limits: &Alerts,
        open: &Incidents,
        now: Moment,
    ) -> Incidents {
        let mut round = Round { open, found: Incidents::new(), now };
        if !vitals.whole {
            round.found.clone_from(open);
        }
        judge_handlers(&mut round, vitals, limits);
        self.judge_sources(&mut round, vitals, limits);
        for sweep in &vitals.sweeps {
            let (name, failures) = (&sweep.source, sweep.failures);
            round.add(
                format!("sweep {name}"),
                [failures >= FAILED_SWEEPS, false],
                format!("the last {failures} sweeps of source `{name}` failed. Run `hookmoor sweep {name}` for the cause."),
                format!("source `{name}` is being swept again"),
            );
        }
        if let Some(space) = vitals.space {
            let room = space.free.saturating_sub(space.reserve);
            round.add(
                "disk".into(),
                [room < limits.disk_room, room < limits.disk_room + limits.disk_room / 4],
                format!("the disk has {} left before intake stops. Free some space, or shorten `retention`.", ByteSize(room)),
                "the disk has room again".into(),
            );
        }
        round.found
    }

    fn judge_sources(&mut self, round: &mut Round, vitals: &Vitals, limits: &Alerts) {
        let (now, window) = (round.now, limits.refusal_window);
        for source in &vitals.sources {
            let name = &source.name;
            let silence = now.since(source.silent_since);
            round.add(
                format!("silence {name}"),
                [source.max_silence.is_some_and(|most| silence > most), false],
                format!(
                    "source `{name}` has been silent for {}. Check that the provider's endpoint is on, and see `hookmoor rejections`.",
                    spoken(silence)
                ),
                format!("source `{name}` is no longer silent"),
            );

            let [accepted, refused] = self.recent(name, source.requests, window, now);
            let is_over = |count, share| refused >= count && refused * share > accepted + refused;
            // The counts from before a restart are gone, and so cannot show that it has ended.
            let too_soon = now.since(self.started) < window;
            round.add(
                format!("refusals {name}"),
                [is_over(limits.refusals, 10), too_soon || is_over(limits.refusals.div_ceil(2), 20)],
                format!(
                    "source `{name}` refused {refused} of {} requests within {}. See `hookmoor rejections --source {name}`.",
                    accepted + refused,
                    spoken(window)
                ),
                format!("source `{name}` is no longer refusing requests"),
            );
        }
    }

    fn recent(
        &mut self,
        source: &Name,
        totals: [u64; 2],
        window: Duration,
        now: Moment,
    ) -> [u64; 2] {
        let history = self.history.entry(source.clone()).or_insert_with(|| [(now, [0, 0])].into());
        if history.back().is_some_and(|(at, _)| now.since(*at) >= window / 100) {
            history.push_back((now, totals));
        }
        while history.get(1).is_some_and(|(at, _)| now.since(*at) >= window) {
            history.pop_front();
        }
        [0, 1].map(|which| totals[which].saturating_sub(history[0].1[which]))
    }
}

/// Whether one node has been unable to write the inbox for too long.
pub fn judge_inbox(
    node: Option<&str>,
    last_writable: Moment,
    open: &Incidents,
    now: Moment,
) -> Incidents {
    let mut round = Round { open, found: Incidents::new(), now };
    let inbox = node.map_or("the inbox".to_owned(), |node| format!("the inbox of node `{node}`"));
    round.add(
        "inbox".into(),
        [now.since(last_writable) > INBOX_AWAY, false],
        format!(
            "{inbox} cannot be written, so senders get 503 and nothing runs. `/readyz` says why."
        ),
        format!("{inbox} can be written again"),
    );
    round.found
}

fn judge_handlers(round: &mut Round, vitals: &Vitals, limits: &Alerts) {
    for handler in &vitals.handlers {
        let (name, pending, dead) = (&handler.name, handler.pending, handler.dead);
        let age = handler.oldest.map(|oldest| round.now.since(oldest)).unwrap_or_default();
        round.add(
            format!("backlog {name}"),
            [age > limits.backlog_age, age > limits.backlog_age / 2],
            format!(
                "handler `{name}` is {} behind, with {pending} pending. `hookmoor status` says what it waits for.",
                spoken(age)
            ),
            format!("handler `{name}` has caught up"),
        );
        round.add(
            format!("dead {name}"),
            [dead > 0, false],
            format!(
                "handler `{name}` has dead letters ({dead}). See `hookmoor dead --handler {name}`."
            ),
            format!("handler `{name}` has no dead letters left"),
        );
    }
}

pub fn spoken(span: Duration) -> impl std::fmt::Display {
    humantime::format_duration(Duration::from_secs(span.as_secs()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alerts::{HandlerVitals, SourceVitals};

    fn minute(number: u64) -> Moment {
        Moment::from_millis(number * 60_000)
    }

    /// Whether anything is open after each reading, which are taken a minute apart from minute 100.
    fn course(open: &[&str], readings: impl IntoIterator<Item = Vitals>) -> String {
        let limits = Alerts {
            url: "http://127.0.0.1".parse().unwrap(),
            name: None,
            backlog_age: Duration::from_mins(10),
            refusals: 5,
            refusal_window: Duration::from_mins(3),
            disk_room: 1,
        };
        let incident =
            Incident { since: minute(0), problem: String::new(), all_clear: String::new() };
        let mut open = open.iter().map(|&name| (name.to_owned(), incident.clone())).collect();
        let mut judge = Judge::new(minute(100));
        let step = |(vitals, now): (Vitals, u64)| {
            open = judge.judge(&vitals, &limits, &open, minute(now));
            if open.is_empty() { '.' } else { '!' }
        };
        readings.into_iter().zip(100..).map(step).collect()
    }

    fn requests(requests: [u64; 2]) -> Vitals {
        let source =
            SourceVitals { name: "s".into(), requests, silent_since: minute(0), max_silence: None };
        Vitals { whole: true, sources: vec![source], ..Vitals::default() }
    }

    #[test]
    fn a_backlog_that_hovers_at_the_limit_is_one_incident() {
        let readings = [9, 11, 9, 11, 4, 9].into_iter().zip(100..).map(|(age, now)| {
            let oldest = Some(minute(now - age));
            let handlers = vec![HandlerVitals { name: "h".into(), pending: 1, oldest, dead: 0 }];
            Vitals { whole: true, handlers, ..Vitals::default() }
        });
        assert_eq!(course(&[], readings), ".!!!..");
    }

    #[test]
    fn refusals_count_by_their_share_within_the_window() {
        assert_eq!(course(&[], [[0, 4], [0, 5], [0, 5], [0, 5], [0, 5]].map(requests)), ".!!!.");
        assert_eq!(course(&[], [[100, 5], [200, 20]].map(requests)), "..");
    }

    #[test]
    fn neither_a_restart_nor_a_closed_inbox_ends_an_incident() {
        assert_eq!(course(&["refusals s"], [[0, 0]; 4].map(requests)), "!!!.");
        assert_eq!(course(&["dead h"], [Vitals::default(), requests([0, 0])]), "!.");
    }
}
