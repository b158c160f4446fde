use wildmatch::WildMatch;

use crate::event::{Attempt, Event, Moment, Outcome, PackedRequest, Seq, State, Version};
use crate::inbox::file::Store;
use crate::inbox::rules::{self, Records};
use crate::inbox::{Arrival, CauseId, Filter, Search, Standing};

const HANDLERS: [&str; 2] = ["a", "b"];
const EVENTS: u64 = 1_500;

/// Mostly the first, so that the others are rare.
fn skewed<T: Copy>(random: &mut fastrand::Rng, among: &[T]) -> T {
    among[if random.u8(..30) == 0 { random.usize(..among.len()) } else { 0 }]
}

fn arrive(random: &mut fastrand::Rng, number: u64) -> Event {
    Event {
        source: skewed(random, &["shop", "bank"]).into(),
        kind: skewed(random, &["sale", "refund.made", "refund.failed"]).into(),
        ordering_key: random.bool().then(|| random.u8(..40).to_string()),
        received_at: Moment::from_millis(number * 10 + random.u64(..50)),
        ..Event::sample(&number.to_string(), &HANDLERS[..skewed(random, &[1, 0, 2])])
    }
}

fn change(random: &mut fastrand::Rng, event: &mut Event) {
    if event.deliveries.is_empty() {
        // As a later copy does, when it takes an unrouted one's place.
        *event = Event { id: event.id.clone(), key: event.key, ..arrive(random, EVENTS) };
    }
    for delivery in &mut event.deliveries {
        let states = [State::Done(None), State::Dead, State::Skipped(None), State::Dismissed];
        delivery.state = random.choice(states).unwrap();
        delivery.attempts.push(Attempt {
            number: 1,
            at: Moment::default(),
            micros: 0,
            version: Version([0; 8]),
            outcome: Outcome::Failed,
            detail: format!("{} {}", skewed(random, &["no order", "no user"]), random.u32(..)),
        });
    }
}

fn any_filter(random: &mut fastrand::Rng, causes: &[CauseId]) -> Filter {
    fn maybe<T>(random: &mut fastrand::Rng, among: impl Into<Vec<T>>) -> Option<T> {
        random.choice(among.into()).filter(|_| random.u8(..3) == 0)
    }
    let times = [3_000, 7_000, 14_000].map(Moment::from_millis);
    Filter {
        source: maybe(random, ["shop", "bank", "none"]).map(str::to_owned),
        kind: maybe(random, ["sale", "refund.*", "*failed", "none"]).map(WildMatch::new),
        handler: maybe(random, HANDLERS).map(str::to_owned),
        standing: maybe(random, <Standing as clap::ValueEnum>::value_variants()),
        since: maybe(random, times),
        until: maybe(random, times),
        ordering_key: maybe(random, ["1", "2", "none"]).map(str::to_owned),
        cause: maybe(random, causes),
        ..Filter::default()
    }
}

#[test]
fn the_index_finds_exactly_what_reading_every_event_finds() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let store = Store::open(folder.path().join("inbox.redb"), std::sync::Arc::default()).unwrap();
    for first in (0..EVENTS).step_by(50) {
        let events = (first..first + 50).map(|number| arrive(&mut random, number)).collect();
        let seqs: Vec<Seq> = (0..40).map(|_| random.u64(..first + 50)).collect();
        let written = store.write(|writer| {
            rules::accept(writer, Arrival { request: PackedRequest(vec![0]), events })?;
            <dyn Records>::edit_each(writer, &seqs, |event| change(&mut random, event))
        });
        written.unwrap();
    }

    let checked = store.read(|reader| {
        let all: Vec<(Seq, Event)> = reader.events_from(0)?.collect::<Result<_, _>>()?;
        let tallies = reader.causes(&Filter::default())?;
        let deliveries = all.iter().flat_map(|(_, event)| &event.deliveries);
        let dead: Vec<_> =
            deliveries.filter(|it| it.state == State::Dead).map(CauseId::of).collect();
        assert_eq!(tallies.iter().map(|tally| tally.count).sum::<u64>(), dead.len() as u64);
        for tally in &tallies {
            assert_eq!(
                tally.count,
                dead.iter().filter(|it| **it == Some(tally.cause)).count() as u64
            );
        }

        let (causes, mut fruitful) =
            (tallies.iter().map(|tally| tally.cause).collect::<Vec<_>>(), 0);
        for _ in 0..600 {
            let filter = any_filter(&mut random, &causes);
            let matching = all.iter().rev().filter(|(_, event)| filter.matches(event));
            let expected: Vec<Seq> = matching.map(|&(seq, _)| seq).collect();
            let mut search = Search { filter, before: Seq::MAX, wanted: 0, kinds: [].into() };
            let mut found = Vec::new();
            while search.before > 0 {
                search.wanted = 100;
                found.extend(reader.search(&mut search)?.found.iter().map(|&(seq, _)| seq));
            }
            assert_eq!(found, expected, "{:?}", search.filter);
            fruitful += usize::from(!found.is_empty());
        }
        Ok(fruitful)
    });
    assert!(checked.unwrap() > 150);
}
