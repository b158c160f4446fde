//! Reading an export in. Events keep their keys and their deliveries' states, and one that the inbox
//! already has is passed over, so importing twice or after a failure does no harm.

use std::collections::HashMap;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

use super::record::{FORMAT, Record};
use super::{Upkeep, blocking};
use crate::event::Request;
use crate::inbox::Bundle;

/// Of lines in one commit, for which new deliveries wait. A batch is never parted.
const STRIDE_BYTES: usize = 1 << 20;
const BODILESS_STRIDE: usize = 2_000;
/// The largest body, with every byte escaped.
const LONGEST_LINE: usize = 2 << 30;

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Imported {
    pub imported: u64,
    /// Events that the inbox already had.
    pub duplicates: u64,
}

#[derive(Default)]
struct Importer {
    line: u64,
    /// The requests of the last line that had any, by their numbers, each with its place in `open`.
    previous: HashMap<u64, (usize, Request)>,
    open: Bundle,
    open_bytes: usize,
    whole: Vec<Bundle>,
}

impl Upkeep {
    pub async fn import(
        &self,
        mut chunks: impl Stream<Item = anyhow::Result<Bytes>> + Unpin,
    ) -> anyhow::Result<Imported> {
        let (mut totals, mut importer) = (Imported::default(), Importer::default());
        let (mut unread, mut more) = (BytesMut::new(), true);
        let read = async {
            while more {
                let lines = if let Some(chunk) = chunks.next().await.transpose()? {
                    unread.extend_from_slice(&chunk);
                    ensure!(unread.len() < LONGEST_LINE, "a line is longer than any export's");
                    let Some(end) = memchr::memrchr(b'\n', &chunk) else { continue };
                    unread.split_to(unread.len() - chunk.len() + end + 1)
                } else {
                    more = false;
                    unread.split()
                };
                importer = blocking(move || importer.read(&lines, more)).await?;
                for bundle in importer.whole.drain(..) {
                    self.store(bundle, &mut totals).await?;
                }
            }
            anyhow::Ok(())
        };
        let read = read.await;
        if totals.imported > 0 {
            // Without the note, retention comes to them within a day all the same.
            let _ = self.note_import().await;
        }
        tracing::info!(totals.imported, totals.duplicates, "imported");
        read.map_err(|error| match totals.imported {
            0 => anyhow!("{error:#}. Nothing was imported"),
            count => {
                anyhow!("{error:#}. {count} events were imported; importing again passes over them")
            }
        })?;
        Ok(totals)
    }

    async fn store(&self, bundle: Bundle, totals: &mut Imported) -> anyhow::Result<()> {
        let bytes = bundle.requests.iter().map(|request| request.0.len() as u64).sum();
        if !self.inbox.is_shared() {
            self.config.load().space()?.require(bytes, "more events")?;
        }
        let count = bundle.events.len() as u64;
        let imported = self.inbox.import(bundle).await?;
        totals.imported += imported;
        totals.duplicates += count - imported;
        Ok(())
    }
}

impl Importer {
    fn read(mut self, lines: &[u8], more: bool) -> anyhow::Result<Self> {
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            self.line += 1;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            if !line.is_empty() {
                let number = self.line;
                self.add(line).with_context(|| format!("line {number} is no exported event"))?;
            }
        }
        if !more {
            self.close();
        }
        Ok(self)
    }

    fn add(&mut self, line: &[u8]) -> anyhow::Result<()> {
        let mut record = parse(line)?;
        let mut requests = Vec::new();
        for request in record.requests().map_while(Option::take) {
            requests.push((request.number, request.into_stored()?));
        }
        let event = record.into_event()?;
        let expected = if event.gone.is_some() { 0 } else { event.contents().count() };
        ensure!(requests.len() == expected, "only an expired or erased event has no `request`");

        if self.open_bytes > STRIDE_BYTES && requests.iter().all(|it| it.1.is_some()) {
            // A batch can go on after events that have no body, so those overtake it.
            if requests.is_empty() && !self.previous.is_empty() {
                if self.whole.last().is_none_or(|it| it.events.len() >= BODILESS_STRIDE) {
                    self.whole.push(Bundle::default());
                }
                self.whole.last_mut().expect("there is one now").events.push((event, Vec::new()));
                return Ok(());
            }
            self.close();
        }
        let (mut current, mut places) = (HashMap::new(), Vec::new());
        for ((number, request), content) in requests.into_iter().zip(event.contents()) {
            let (place, request) = match request {
                Some(request) => {
                    self.open.requests.push(request.pack());
                    (self.open.requests.len() - 1, request)
                }
                None => (current.remove(&number).or_else(|| self.previous.remove(&number)))
                    .context("its body was on the line before; keep a batch's lines together")?,
            };
            ensure!(
                request.checksum(&content.json) == content.checksum,
                "its body does not match its checksum, so it has been changed since the export"
            );
            places.push(place);
            current.insert(number, (place, request));
        }
        if !current.is_empty() {
            self.previous = current;
        }
        self.open.events.push((event, places));
        self.open_bytes += line.len();
        Ok(())
    }

    fn close(&mut self) {
        self.whole.push(std::mem::take(&mut self.open));
        self.previous.clear();
        self.open_bytes = 0;
    }
}

fn parse(line: &[u8]) -> anyhow::Result<Record> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let parsed = serde_json::from_slice::<Record>(line);
    let format = match &parsed {
        Ok(record) => Some(record.format),
        Err(_) => serde_json::from_slice(line).ok().map(|it: Versioned| it.format),
    };
    match (parsed, format) {
        (_, Some(found)) if found > FORMAT => {
            bail!("it has format {found}, and this hookmoor reads up to {FORMAT}; upgrade it")
        }
        (Ok(record), _) => Ok(record),
        (Err(_), _) if str::from_utf8(line).is_err() => {
            bail!("it is not UTF-8; expand or convert the file. A backup is for `hookmoor restore`")
        }
        (Err(error), _) => bail!(error.to_string().replace("line 1 column", "column")),
    }
}
