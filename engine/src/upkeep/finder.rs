//! Where the data that an erasure is after lies. This only reads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use memchr::memchr2;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::needle::Needle;
use super::{Erased, Target, Upkeep, Watcher, blocking};
use crate::event::{Content, Event, Name, Request, Seq};
use crate::inbox::Excerpt;
use crate::providers::JsonAt;

#[derive(Default)]
pub struct Found {
    /// To erase.
    pub events: BTreeSet<Seq>,
    /// Others, whose error text quotes it.
    pub quoting: Vec<Seq>,
    /// Batches that hold it, each with one of its events.
    pub batches: BTreeMap<u64, Seq>,
    pub traces: Traces,
    pub report: Erased,
}

/// What tells a copy of an erased event, once the event itself has gone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Traces {
    pub sources: BTreeSet<Name>,
    pub checksums: HashSet<u64>,
}

impl Found {
    fn add(&mut self, seq: Seq, event: &Event) {
        if self.events.insert(seq) {
            self.report.count(event);
            self.traces.sources.insert(event.source.clone());
            self.traces.checksums.extend(event.contents().map(|content| content.checksum));
        }
    }

    fn search(
        &mut self,
        excerpt: &Excerpt,
        target: &Target,
        needle: &Needle,
    ) -> anyhow::Result<()> {
        let is_in = |text: &str| needle.is_in(text.as_bytes());
        // The request of the last event, if it holds the text.
        let mut loaded: Option<(u64, Option<Request>)> = None;
        for (seq, event) in excerpt.events.iter().filter(|(_, event)| target.covers(event)) {
            let mut holds_it = !event.is_erased()
                && [&event.id, &event.kind]
                    .into_iter()
                    .chain(&event.ordering_key)
                    .any(|it| is_in(it));
            for content in event.contents() {
                let (id, request) = match &mut loaded {
                    Some(last) if last.0 == content.request => last,
                    _ => {
                        let request = excerpt.request(content.request)?;
                        loaded.insert((content.request, request.filter(|it| holds(it, needle))))
                    }
                };
                let Some(request) = request else { continue };
                if request.is_part(&content.json) {
                    self.batches.insert(*id, *seq);
                    let part = content.json.source(&request.body, &request.derived);
                    holds_it |= part.is_some_and(|part| needle.is_in(part));
                } else {
                    holds_it = true;
                }
            }
            if holds_it {
                self.add(*seq, event);
            } else if event.texts().any(is_in) {
                self.quoting.push(*seq);
            }
        }
        Ok(())
    }
}

impl Upkeep {
    pub(super) async fn find(&self, target: &Target, watcher: &Watcher) -> anyhow::Result<Found> {
        let (mut found, target) = (Found::default(), Arc::new(target.clone()));
        for id in &target.ids {
            for (seq, event) in self.inbox.find(id.clone()).await? {
                if target.covers(&event) && event.is_erased() {
                    found.report.already_gone += 1;
                } else if target.covers(&event) {
                    found.add(seq, &event);
                }
            }
        }
        if target.ids.is_empty() {
            let (wanted, needle) = (target.clone(), target.containing.as_deref().map(Needle::new));
            let wants = move |event: &Event, _: &Content| {
                wanted.containing.is_some() && wanted.covers(event) && !event.is_erased()
            };
            let look = move |found: &mut Found, excerpt: &Excerpt| {
                if let Some(needle) = &needle {
                    return found.search(excerpt, &target, needle);
                }
                for (seq, event) in &excerpt.events {
                    if target.covers(event) && event.ordering_key == target.ordering_key {
                        found.add(*seq, event);
                    }
                }
                Ok(())
            };
            found = self.scan("searching", watcher, found, wants, look).await?;
        }
        found.report.batches = found.batches.len() as u64;
        found.report.error_texts = found.quoting.len() as u64;
        Ok(found)
    }

    /// The batches that carried an erased event as a duplicate, to which no record leads.
    pub(super) async fn find_copies(
        &self,
        Traces { sources, checksums }: Traces,
        watcher: &Watcher,
    ) -> anyhow::Result<BTreeMap<u64, Seq>> {
        if sources.is_empty() {
            return Ok(BTreeMap::new());
        }
        let wants = move |event: &Event, content: &Content| {
            let may_be_part = matches!(&content.json, JsonAt::Body(range) if range.start > 0)
                || matches!(content.json, JsonAt::Derived(_));
            may_be_part && event.gone.is_none() && sources.contains(&event.source)
        };
        let look = move |batches: &mut BTreeMap<u64, Seq>, excerpt: &Excerpt| {
            let mut seen = HashSet::new();
            for (seq, event) in &excerpt.events {
                for Content { request: id, json, .. } in event.contents() {
                    if seen.insert(*id)
                        && let Some(request) = excerpt.request(*id)?
                        && request.is_part(json)
                        && [request.body, request.derived]
                            .iter()
                            .any(|it| has_object(it, &checksums))
                    {
                        batches.insert(*id, *seq);
                    }
                }
            }
            Ok(())
        };
        self.scan("searching for duplicates", watcher, BTreeMap::new(), wants, look).await
    }

    /// Shows `look` every event, up to the last that has arrived by the time it gets there.
    async fn scan<T: Send + 'static>(
        &self,
        doing: &str,
        watcher: &Watcher,
        mut found: T,
        wants: impl Fn(&Event, &Content) -> bool + Send + Sync + 'static,
        look: impl Fn(&mut T, &Excerpt) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> anyhow::Result<T> {
        let (wants, look, mut next) = (Arc::new(wants), Arc::new(look), Some(0));
        let (total, mut done) = (self.inbox.summary().await?.events, 0);
        while let Some(from) = next {
            let (wants, look) = (wants.clone(), look.clone());
            let excerpt = self.inbox.excerpt(from..Seq::MAX, move |a, b| wants(a, b)).await?;
            (next, done) = (excerpt.next, done + excerpt.events.len() as u64);
            found = blocking(move || look(&mut found, &excerpt).map(|()| found)).await?;
            watcher.report(doing, done, total)?;
        }
        Ok(found)
    }
}

fn holds(request: &Request, needle: &Needle) -> bool {
    let headers = request.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
    [&request.body[..], &request.derived].into_iter().chain(headers).any(|it| needle.is_in(it))
}

/// Whether any object within some JSON has one of these checksums.
fn has_object(json: &[u8], checksums: &HashSet<u64>) -> bool {
    /// Each level is hashed once more for every level above it, and items lie near the top.
    const DEEPEST: usize = 8;
    let (mut starts, mut at) = (Vec::new(), 0);
    while let Some(&byte) = json.get(at) {
        match byte {
            b'{' => starts.push(at),
            b'}' => {
                let object =
                    starts.pop().filter(|_| starts.len() < DEEPEST).map(|it| &json[it..=at]);
                if object.is_some_and(|object| checksums.contains(&xxh3_64(object))) {
                    return true;
                }
            }
            b'"' => loop {
                let rest = json.get(at + 1..).and_then(|rest| memchr2(b'"', b'\\', rest));
                let Some(skipped) = rest else { return false };
                at += 1 + skipped;
                if json[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_found_whatever_its_strings_hold() {
        let item = br#"{"a":"}\"{\\","b":{}}"#;
        let batch = [br#"{"x":"{","items":[{},"#, &item[..], b"]}"].concat();
        assert!(has_object(&batch, &[xxh3_64(item)].into()));
        assert!(!has_object(&batch, &[xxh3_64(b"{ }")].into()));
        assert!(!has_object(br#"}{"\"#, &[0].into()));
    }
}
