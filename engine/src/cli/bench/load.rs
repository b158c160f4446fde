//! The load generator. It shares the machine with what it measures, so it speaks just enough HTTP.

use std::cell::Cell;
use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::providers::{Draft, Endpoint, text_at};

/// Of each id's characters, how many are drawn anew for each copy.
const RANDOM: usize = 20;

pub struct Load<'a> {
    body: String,
    /// Where the ids' random parts are.
    ids: Vec<Range<usize>>,
    endpoint: &'a Endpoint,
    address: SocketAddr,
}

impl<'a> Load<'a> {
    pub fn new(payload: &str, endpoint: &'a Endpoint, address: SocketAddr) -> anyhow::Result<Self> {
        let mut body = payload.trim_start_matches('\u{FEFF}').to_owned();
        let advice = "the payload must be a Stripe `payment_intent.succeeded` event";
        ensure!(text_at(&body, "/type").as_deref() == Some("payment_intent.succeeded"), advice);
        let marker = "#".repeat(RANDOM);
        for (pointer, prefix) in [("/id", "evt_"), ("/data/object/id", "pi_")] {
            let id = text_at(&body, pointer).context(advice)?;
            let padding = "0".repeat(id.len().saturating_sub(prefix.len() + RANDOM));
            body = body.replace(&format!("\"{id}\""), &format!("\"{prefix}{marker}{padding}\""));
        }
        let ids = body.match_indices(&marker).map(|(at, _)| at..at + RANDOM).collect();
        Ok(Self { body, ids, endpoint, address })
    }

    pub fn body_bytes(&self) -> usize {
        self.body.len()
    }

    /// Each connection sends its next event once the last is acknowledged. Returns every wait.
    pub async fn send(&self, events: u32, connections: u16) -> anyhow::Result<Vec<Duration>> {
        let left = Cell::new(events);
        Ok(try_join_all((0..connections).map(|_| self.keep_sending(&left))).await?.concat())
    }

    async fn keep_sending(&self, left: &Cell<u32>) -> anyhow::Result<Vec<Duration>> {
        let mut stream = TcpStream::connect(self.address)
            .await
            .with_context(|| format!("cannot connect to {}", self.address))?;
        stream.set_nodelay(true)?;
        let (mut waits, mut buffer) = (Vec::new(), Vec::new());
        while let Some(rest) = left.get().checked_sub(1) {
            left.set(rest);
            self.write_request(&mut buffer)?;
            let sent = Instant::now();
            stream.write_all(&buffer).await?;
            let status = read_response(&mut stream, &mut buffer).await?;
            ensure!(status == 200, "a request was answered {status}");
            waits.push(sent.elapsed());
        }
        Ok(waits)
    }

    fn write_request(&self, buffer: &mut Vec<u8>) -> anyhow::Result<()> {
        let mut body = self.body.clone().into_bytes();
        for id in &self.ids {
            body[id.clone()].fill_with(|| fastrand::alphanumeric() as u8);
        }
        let signed = self.endpoint.sign(Draft { body, ..Draft::default() }, Timestamp::now())?;
        buffer.clear();
        write!(
            buffer,
            "POST /webhooks/stripe HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n",
            signed.body.len()
        )?;
        for (name, value) in &signed.headers {
            write!(buffer, "{name}: {value}\r\n")?;
        }
        buffer.extend_from_slice(b"\r\n");
        buffer.extend_from_slice(&signed.body);
        Ok(())
    }
}

async fn read_response(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> anyhow::Result<u16> {
    buffer.clear();
    loop {
        ensure!(stream.read_buf(buffer).await? > 0, "the receiver closed a connection");
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = response.parse(buffer)? else {
            continue;
        };
        let length = response
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length: usize =
            str::from_utf8(length.context("an answer had no Content-Length")?.value)?.parse()?;
        if buffer.len() >= head + length {
            return Ok(response.code.unwrap_or_default());
        }
    }
}
