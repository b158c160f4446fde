//! Signed copies of payloads, each with ids of its own.

use std::io::Write;

use anyhow::Context;
use jiff::Timestamp;

use super::args::Args;
use crate::cli::init::PAYMENT;
use crate::providers::{Draft, Endpoint, text_at};

/// Each of these in a payload is drawn anew for each copy.
const MARKER: &str = "####################";

pub struct Requests<'a> {
    /// Each, and where its markers are.
    payloads: Vec<(String, Vec<usize>)>,
    paths: Vec<String>,
    endpoint: &'a Endpoint,
}

impl<'a> Requests<'a> {
    pub fn new(args: &Args, paths: Vec<String>, endpoint: &'a Endpoint) -> anyhow::Result<Self> {
        let read = |path: &std::path::PathBuf| {
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut texts = args.payload.iter().map(read).collect::<anyhow::Result<Vec<_>>>()?;
        texts.extend(texts.is_empty().then(|| PAYMENT.to_owned()));
        let payloads = texts.iter().map(|text| {
            let text = text.trim_start_matches('\u{FEFF}');
            let body = if args.provider == "stripe" { mark_ids(text)? } else { text.to_owned() };
            let markers = body.match_indices(MARKER).map(|(at, _)| at).collect();
            Ok((body, markers))
        });
        Ok(Self { payloads: payloads.collect::<anyhow::Result<_>>()?, paths, endpoint })
    }

    pub fn mean_body_bytes(&self) -> usize {
        self.payloads.iter().map(|(body, _)| body.len()).sum::<usize>() / self.payloads.len()
    }

    pub fn write(&self, number: u32, buffer: &mut Vec<u8>) -> anyhow::Result<()> {
        let (number, paths) = (number as usize, self.paths.len());
        let (body, markers) = &self.payloads[number / paths % self.payloads.len()];
        let (mut body, path) = (body.clone().into_bytes(), &self.paths[number % paths]);
        for &at in markers {
            body[at..at + MARKER.len()].fill_with(|| fastrand::alphanumeric() as u8);
        }
        let draft = Draft { body, kind: Some("bench".into()), ..Draft::default() };
        let signed = self.endpoint.sign(draft, Timestamp::now())?;
        buffer.clear();
        let length = signed.body.len();
        write!(buffer, "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n")?;
        for (name, value) in &signed.headers {
            write!(buffer, "{name}: {value}\r\n")?;
        }
        buffer.extend_from_slice(b"\r\n");
        buffer.extend_from_slice(&signed.body);
        Ok(())
    }
}

/// The ids keep their lengths, so that the body keeps its size.
fn mark_ids(event: &str) -> anyhow::Result<String> {
    let mut body = event.to_owned();
    for (pointer, prefix) in [("/id", "evt_"), ("/data/object/id", "pi_")] {
        let id = text_at(&body, pointer)
            .context("the payload must be a Stripe `payment_intent.succeeded` event")?;
        let padding = "0".repeat(id.len().saturating_sub(prefix.len() + MARKER.len()));
        body = body.replace(&format!("\"{id}\""), &format!("\"{prefix}{MARKER}{padding}\""));
    }
    Ok(body)
}
