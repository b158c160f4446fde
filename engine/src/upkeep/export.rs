//! Writing events out as JSON Lines, oldest first. Each is as it stood when the export reached it.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use futures_util::{Stream, stream};

use super::record::{self, Record};
use super::{Upkeep, blocking};
use crate::event::Event;
use crate::inbox::Excerpt;

#[derive(Default)]
struct Exporter {
    source: Option<Arc<str>>,
    /// The requests of the last line.
    previous: Vec<u64>,
}

impl Upkeep {
    /// Whole lines, for the events that are stored now.
    pub async fn export(
        &self,
        source: Option<Arc<str>>,
    ) -> anyhow::Result<impl Stream<Item = anyhow::Result<Bytes>> + use<>> {
        let (inbox, end) = (self.inbox.clone(), self.inbox.next_seq().await?);
        let start = (Exporter { source, ..Exporter::default() }, Some(0));
        Ok(stream::try_unfold(start, move |(mut exporter, next)| {
            let (inbox, source) = (inbox.clone(), exporter.source.clone());
            async move {
                let Some(from) = next else { return Ok(None) };
                let wants = move |event: &Event, _: &_| {
                    event.gone.is_none() && is_of(source.as_ref(), event)
                };
                let excerpt = inbox.excerpt(from..end, wants).await?;
                blocking(move || Ok(Some((exporter.lines(&excerpt)?, (exporter, excerpt.next)))))
                    .await
            }
        }))
    }
}

impl Exporter {
    fn lines(&mut self, excerpt: &Excerpt) -> anyhow::Result<Bytes> {
        let mut lines = Vec::new();
        for (_, event) in excerpt.events.iter().filter(|it| is_of(self.source.as_ref(), &it.1)) {
            let (mut record, mut numbers) = (Record::of(event), Vec::new());
            let contents = event.contents().filter(|_| event.gone.is_none());
            for (request, content) in record.requests().zip(contents) {
                let number = content.request;
                let whole = if self.previous.contains(&number) || numbers.contains(&number) {
                    None
                } else {
                    Some(
                        excerpt
                            .request(number)?
                            .context("a request is missing; run `hookmoor verify`")?,
                    )
                };
                *request = Some(record::Request::of(number, whole));
                numbers.push(number);
            }
            // An event with no body does not part the batch around it.
            if !numbers.is_empty() {
                self.previous = numbers;
            }
            serde_json::to_writer(&mut lines, &record)?;
            lines.push(b'\n');
        }
        Ok(lines.into())
    }
}

fn is_of(source: Option<&Arc<str>>, event: &Event) -> bool {
    source.is_none_or(|source| *source == event.source)
}
