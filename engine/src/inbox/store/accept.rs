//! Taking requests in: each event is new, or a copy of one that is stored.

use redb::ReadableTable;

use super::Writer;
use super::keys::in_source;
use crate::event::{DedupKey, Event, Seq};
use crate::inbox::duplicate::absorb;
use crate::inbox::{Admission, Arrival, InboxError, Result};

impl Writer<'_> {
    pub fn accept(&mut self, Arrival { request, events }: Arrival) -> Result<Vec<Admission>> {
        let id = self.head.next_request;
        let (mut admissions, mut holders) = (Vec::with_capacity(events.len()), Vec::new());
        for mut event in events {
            event.content.request = id;
            let (admission, holder) = self.admit(event)?;
            admissions.push(admission);
            holders.extend(holder);
        }
        self.put_request(id, request, &holders, admissions.contains(&Admission::Erased))?;
        Ok(admissions)
    }

    /// Says what the event turned out to be, and which stored event now needs its request.
    fn admit(&mut self, event: Event) -> Result<(Admission, Option<Seq>)> {
        let (mut first, mut unseen) = (None, Vec::new());
        for key in event.dedup_keys() {
            match self.holder_of(key, &event.source)? {
                Some(seq) => first = first.or(Some(seq)),
                None => unseen.push(key),
            }
        }
        let Some(seq) = first else {
            return self.append(&event).map(|seq| (Admission::New, Some(seq)));
        };
        let source = event.source.clone();
        let absorbed = self.edit(seq, |first| Some(absorb(first, event, unseen)))?;
        let absorbed = absorbed.ok_or(InboxError::Damaged("key"))?;
        if let Some(request) = absorbed.dropped_request {
            self.release_request(request, seq)?;
        }
        // Straight to the index, since opening the store may not read this event again.
        for key in absorbed.new_keys {
            self.keys.insert(in_source(key, &source), seq)?;
        }
        Ok((absorbed.admission, absorbed.keep_request.then_some(seq)))
    }

    pub(super) fn holder_of(&self, key: DedupKey, source: &str) -> Result<Option<Seq>> {
        let key = in_source(key, source);
        let recent = self.recent.lock().get(key);
        match recent {
            Some(seq) => Ok(Some(seq)),
            None => Ok(self.keys.get(key)?.map(|seq| seq.value())),
        }
    }

    pub(super) fn append(&mut self, event: &Event) -> Result<Seq> {
        let seq = self.head.next_seq;
        self.head.next_seq += 1;
        self.added += 1;
        self.recent.lock().add(seq, event);
        self.put(seq, event, &[], None, false).map(|()| seq)
    }
}
