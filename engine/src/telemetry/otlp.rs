//! Sends spans to an OpenTelemetry collector, as protobuf over HTTP. What it will not take is dropped.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{bail, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as wire;
use prost::Message;
use reqwest::header::CONTENT_TYPE;
use url::Url;

use super::Series;
use super::traces::{BATCH, Role, Span, Step, count_dropped};
use crate::config::{self, LiveConfig};
use crate::http_client;

const SEND_EVERY: Duration = Duration::from_secs(1);
const SEND_WITHIN: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// The answers that OTLP says may pass.
const PASSING: [u16; 4] = [429, 502, 503, 504];

pub struct Exporter {
    config: LiveConfig,
    series: Arc<Series>,
    client: Option<(Url, reqwest::Client)>,
    /// Taken from the queue, and not yet sent.
    in_hand: Vec<Span>,
    failing: bool,
}

impl Exporter {
    pub fn new(config: LiveConfig, series: Arc<Series>) -> Self {
        series.traces.configure(&config.load());
        Self { config, series, client: None, in_hand: Vec::new(), failing: false }
    }

    /// Runs as long as the engine does.
    pub async fn run(&mut self) {
        loop {
            let _ =
                tokio::time::timeout(SEND_EVERY, self.series.traces.batch_is_full.notified()).await;
            self.series.traces.configure(&self.config.load());
            self.flush().await;
        }
    }

    pub async fn flush(&mut self) {
        self.in_hand.append(&mut self.series.traces.take());
        let config = self.config.load_full();
        let Some(traces) = &config.traces else { return self.in_hand.clear() };
        while !self.in_hand.is_empty() {
            let count = self.in_hand.len().min(BATCH);
            let sent =
                self.send(traces, encode(&self.in_hand[..count], &traces.service_name)).await;
            if let Err(error) = &sent {
                count_dropped(count);
                if !self.failing {
                    let reason = format!("{error:#}");
                    tracing::warn!(reason, "cannot export traces, so spans are being dropped");
                }
            }
            self.failing = sent.is_err();
            self.in_hand.drain(..count);
            tokio::task::yield_now().await;
        }
    }

    async fn send(&mut self, traces: &config::Traces, body: bytes::Bytes) -> anyhow::Result<()> {
        let client = match self.client.take().filter(|(url, _)| *url == traces.url) {
            Some((_, client)) => client,
            None => http_client::to(&traces.url).timeout(SEND_WITHIN).build()?,
        };
        self.client = Some((traces.url.clone(), client.clone()));
        let mut pauses = PAUSES.into_iter();
        loop {
            let request = client.post(traces.url.clone()).headers(traces.headers.clone());
            let request = request.header(CONTENT_TYPE, "application/x-protobuf").body(body.clone());
            let answer = request.send().await.map(|answer| answer.status());
            let may_pass =
                answer.as_ref().map_or(true, |status| PASSING.contains(&status.as_u16()));
            match (answer, pauses.next().filter(|_| may_pass)) {
                (_, Some(pause)) => tokio::time::sleep(pause).await,
                (Err(error), None) => bail!(error.without_url()),
                (Ok(status), None) => {
                    ensure!(
                        status.is_success(),
                        "the collector answered {status}; `url` must be its OTLP/HTTP port"
                    );
                    return Ok(());
                }
            }
        }
    }
}

fn encode(spans: &[Span], service: &str) -> bytes::Bytes {
    let (name, version) = ("hookmoor".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    let attributes = vec![text("service.name", service), text("service.version", &version)];
    let resource_spans = vec![wire::ResourceSpans {
        resource: Some(Resource { attributes, ..Resource::default() }),
        scope_spans: vec![wire::ScopeSpans {
            scope: Some(InstrumentationScope { name, version, ..InstrumentationScope::default() }),
            spans: spans.iter().map(convert).collect(),
            schema_url: String::new(),
        }],
        schema_url: String::new(),
    }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec().into()
}

fn convert(Span { trace, source, ended, step }: &Span) -> wire::Span {
    let Step { id, kind, took, outcome, role } = step;
    let nanos = |span: Duration| u64::try_from(span.as_nanos()).unwrap_or(u64::MAX);
    let end = nanos(ended.duration_since(UNIX_EPOCH).unwrap_or_default());
    let trace_id = trace.to_be_bytes().to_vec();
    let mut span = wire::Span {
        span_id: fastrand::u64(1..).to_be_bytes().to_vec(),
        parent_span_id: trace_id[8..].to_vec(),
        trace_id,
        start_time_unix_nano: end.saturating_sub(nanos(*took)),
        end_time_unix_nano: end,
        attributes: vec![
            text("hookmoor.source", source),
            text("hookmoor.event.id", id),
            text("hookmoor.event.type", kind),
            text("hookmoor.outcome", outcome),
        ],
        ..wire::Span::default()
    };
    match role {
        Role::Arrival { root, swept } => {
            span.name = format!("{} {source}", if *swept { "sweep" } else { "receive" });
            span.set_kind(wire::span::SpanKind::Server);
            if *root {
                span.span_id = std::mem::take(&mut span.parent_span_id);
            }
        }
        Role::Attempt { handler, number, version, failed } => {
            span.name = format!("handle {handler}");
            span.set_kind(wire::span::SpanKind::Consumer);
            span.attributes.extend([
                text("hookmoor.handler", handler),
                text("hookmoor.handler.version", &version.to_string()),
                attribute("hookmoor.attempt", Value::IntValue((*number).into())),
            ]);
            let code = wire::status::StatusCode::Error.into();
            span.status = failed.then(|| wire::Status { code, message: String::new() });
        }
    }
    span
}

fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, Value::StringValue(value.to_owned()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue {
        key: key.to_owned(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}
