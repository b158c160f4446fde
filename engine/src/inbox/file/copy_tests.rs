//! A copy against its original, while every kind of change goes on around it.

use std::sync::Arc;

use super::rows::Reach;
use super::tables::ALL;
use super::{Copying, Reader, Store};
use crate::event::{Event, Moment, Request, Seq, State};
use crate::inbox::rules::{self, Records};
use crate::inbox::{Arrival, Check, Lifetimes};
use crate::providers::JsonAt;

/// All that has ended is due.
struct Brief;

impl Lifetimes for Brief {
    fn of_body(&self, event: &Event) -> Option<Moment> {
        (event.gone.is_none() && !event.is_unfinished()).then(Moment::default)
    }

    fn of_record(&self, event: &Event) -> Option<Moment> {
        (event.gone.is_some() && !event.is_erased() && !event.is_unfinished()).then(Moment::default)
    }
}

/// A batch in which some are duplicates, and some of those clash.
fn arrival(random: &mut fastrand::Rng) -> Arrival {
    let (mut request, mut events) =
        (Request { body: b"[".into(), ..Request::default() }, Vec::new());
    for _ in 0..random.u8(1..4) {
        let (id, start) = (random.u16(..400).to_string(), request.body.len());
        request.body.extend(format!(r#"{{"{id}":{}}},"#, random.u8(..2)).bytes());
        let mut event = Event::sample(&id, &["h"][..random.usize(..2)]);
        event.ordering_key = Some(random.u8(..9).to_string());
        event.content.json = JsonAt::Body(start..request.body.len() - 1);
        event.content.checksum = request.checksum(&event.content.json);
        events.push(event);
    }
    Arrival { request: request.pack(), events }
}

fn churn(store: &Store, random: &mut fastrand::Rng) {
    let end = store.read(Reader::head).unwrap().next_seq;
    let mut some = |count| -> Vec<Seq> { (0..count).map(|_| random.u64(..=end)).collect() };
    let (ended, pruned, erased) = (some(2), some(3), some(1));
    let written = store.write(|writer| {
        rules::accept(writer, arrival(random))?;
        let state = random.choice([State::Done(None), State::Dead]).unwrap();
        <dyn Records>::edit_each(writer, &ended, |event| {
            event.deliveries.iter_mut().for_each(|it| it.state = state.clone());
        })?;
        rules::prune(writer, &pruned, &Brief, Moment::default())?;
        rules::erase(writer, &erased[..usize::from(random.u8(..4) == 0)], |_| false)?;
        writer.set_note("cursor", end.to_string().as_bytes())
    });
    written.unwrap();
}

fn every_row(store: &Store) -> Vec<u8> {
    let rows = store.read(|reader| {
        assert_eq!(reader.transaction.list_tables()?.count(), ALL.len());
        let all = ALL.iter().map(|it| {
            it.read(&reader.transaction, vec![], &mut Reach::Nothing, &mut { usize::MAX })
        });
        all.collect::<Result<Vec<_>, _>>()
    });
    postcard::to_stdvec(&rows.unwrap()).unwrap()
}

#[test]
fn a_copy_ends_equal_to_its_original_and_both_stay_sound() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(11));
    let store = Arc::new(Store::open(folder.path().join("inbox.redb"), Arc::default()).unwrap());
    for _ in 0..3 {
        (0..40).for_each(|_| churn(&store, &mut random));
        let mut copy = Copying::begin(store.clone()).unwrap();
        let draft = copy.draft().unwrap();
        let mut is_whole = false;
        while !is_whole {
            let step = copy.step().unwrap();
            draft.apply(&step).unwrap();
            is_whole = step.is_last;
            if is_whole || random.u8(..3) == 0 {
                churn(&store, &mut random);
            }
        }
        let original = every_row(&store);
        copy.swap_in(draft).unwrap();
        store.reopen().unwrap();
        assert!(every_row(&store) == original);

        let mut check = Check::new();
        while store.read(|reader| check.step(reader)).unwrap() {}
        assert_eq!(check.findings.listed, [""; 0]);
    }

    // Once every event has gone, so has every request.
    let all: Vec<Seq> = (0..store.read(Reader::head).unwrap().next_seq).collect();
    store.write(|writer| rules::erase(writer, &all, |_| false)).unwrap();
    let left = store.read(|reader| {
        use redb::ReadableTableMetadata;
        Ok(reader.requests.len()? + reader.transaction.open_table(super::tables::SHARED)?.len()?)
    });
    assert_eq!(left.unwrap(), 0);
}
