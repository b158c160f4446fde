use std::collections::HashMap;
use std::sync::Arc;

use super::intake::{Logged, Parcel};
use super::*;
use crate::event::{DedupKey, Event, Moment, PackedRequest, Pending, State, Turn};
use crate::inbox::{Admission, Arrival, Ask, Claim, Settled, rules};

const ASK: Ask = Ask {
    now: Moment::from_millis(5_000),
    count: 4,
    bytes: 1 << 20,
    loner: true,
    replay: true,
    timers_first: true,
    strict_order: false,
    rate: None,
};

fn open(folder: &tempfile::TempDir) -> Result<Store> {
    Store::open(folder.path().join("inbox.redb"), Arc::default())
}

fn accept(store: &Store, events: Vec<Event>) -> Vec<Admission> {
    let request = PackedRequest::new(std::iter::empty(), b"{}", b"");
    store.write(|writer| rules::accept(writer, Arrival { request, events })).unwrap()
}

fn ids(claim: &Claim) -> Vec<&str> {
    claim.jobs.iter().map(|job| job.event.id.as_str()).collect()
}

#[test]
fn duplicates_are_found_wherever_their_keys_are_and_across_reopens() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    let (store, mut copies) = (open(&folder).unwrap(), HashMap::new());
    for _ in 0..300 {
        let ids: Vec<String> =
            (0..random.usize(1..12)).map(|_| random.u16(..1_500).to_string()).collect();
        for (id, admission) in
            ids.iter().zip(accept(&store, ids.iter().map(|id| Event::sample(id, &[])).collect()))
        {
            let seen = copies.entry(id.clone()).and_modify(|count| *count += 1).or_insert(0);
            assert_eq!(admission == Admission::New, *seen == 0);
        }
        if random.u8(..40) == 0 {
            store.reopen().unwrap();
        }
    }
    assert!(store.read(Reader::head).unwrap().indexed_below > 500, "the sweep never finished");
    for (id, duplicates) in copies {
        let found = store.find(&id).unwrap();
        assert_eq!((found.len(), found[0].1.duplicates), (1, duplicates));
    }
}

#[test]
fn either_of_two_keys_makes_a_duplicate_and_the_id_still_finds_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder).unwrap();
    let copy = |key, alias| Event {
        key: DedupKey::of(key),
        aliases: vec![DedupKey::of(alias)],
        ..Event::sample("id", &[])
    };
    let admissions =
        accept(&store, vec![copy("a", "b"), copy("c", "b"), copy("c", "d"), copy("e", "f")]);
    assert_eq!(
        admissions,
        [Admission::New, Admission::Duplicate, Admission::Duplicate, Admission::New]
    );
    assert_eq!(store.find("id").unwrap().len(), 2);
}

#[test]
fn a_claim_skips_what_is_leased_or_not_yet_due() {
    let folder = tempfile::tempdir().unwrap();
    let (store, leases) = (open(&folder).unwrap(), Arc::new(Leases::new(Arc::default())));
    accept(&store, ["a", "b", "c", "d", "e"].map(|id| Event::sample(id, &["h", "other"])).into());
    let claim = |ask| store.claim(&leases, &"h".into(), ask).unwrap().0;

    let (first, second) = (claim(ASK), claim(ASK));
    assert_eq!((ids(&first), first.next_due), (vec!["a", "b", "c", "d"], Some(ASK.now)));
    assert_eq!((ids(&second), second.next_due), (vec!["e"], None));

    let later = Moment::from_millis(9_000);
    let states = [State::Done(None), State::Dead, State::Pending(Pending::on(Turn::At(later)))];
    let deliveries =
        first.jobs.iter().zip(states).map(|(job, state)| {
            (job.seq, crate::event::Delivery { state, ..job.delivery.clone() })
        });
    store
        .write(|writer| {
            rules::settle(
                writer,
                &first.lease,
                Settled { deliveries: deliveries.collect(), mark: None },
            )
        })
        .unwrap();
    drop((first, second));

    let again = claim(ASK);
    assert_eq!((ids(&again), again.next_due), (vec!["d", "e"], Some(later)));
    assert_eq!((again.record.pending, again.record.dead), (3, 1));
    assert_eq!(ids(&claim(Ask { now: later, ..ASK })), ["c"]);
}

#[test]
fn a_failed_write_leaves_no_trace_of_its_events() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder).unwrap();
    let arrival =
        Arrival { request: PackedRequest(vec![1]), events: vec![Event::sample("a", &[])] };
    assert!(
        store
            .write(|writer| rules::accept(writer, arrival).and(Err::<(), _>(InboxError::NotWritten)))
            .is_err()
    );
    assert!(!store.is_open());
    store.reopen().unwrap();
    assert_eq!(accept(&store, vec![Event::sample("a", &[])]), [Admission::New]);
}

fn parcel(id: &str) -> Vec<Parcel> {
    let request = PackedRequest::new(std::iter::empty(), id.as_bytes(), b"");
    let arrivals = vec![Arrival { request, events: vec![Event::sample(id, &["h"])] }];
    vec![Parcel { arrivals, admitted: Box::new(drop) }]
}

#[test]
fn what_only_the_log_has_is_stored_once_by_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder).unwrap();
    store.log(parcel("in the tables")).unwrap();
    store.write(|_| Ok(())).unwrap();
    store.log(parcel("in the log")).unwrap();
    assert!(store.is_behind() && store.find("in the log").unwrap().is_empty());
    drop(store);

    for _ in 0..2 {
        let store = open(&folder).unwrap();
        for id in ["in the tables", "in the log"] {
            let [(_, event)] = &store.find(id).unwrap()[..] else { panic!("{id}") };
            let request = store.read(|reader| reader.request(event.content.request)).unwrap();
            assert_eq!((event.duplicates, &request.body[..]), (0, id.as_bytes()));
        }
    }
}

#[test]
fn a_copy_of_an_erased_event_never_enters_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder).unwrap();
    store.log(parcel("a")).unwrap();
    store.write(|writer| rules::erase(writer, &[0], |_| false)).unwrap();
    for _ in 0..2 {
        assert!(matches!(store.log(parcel("a")), Ok(Logged::No(_))));
        assert!(matches!(store.log(parcel("b")), Ok(Logged::Yes { .. })));
        store.reopen().unwrap();
    }
}
