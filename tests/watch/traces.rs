//! Traces over OTLP.

use std::collections::{BTreeMap, BTreeSet};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

fn config(collector: &Mock, keys: &str) -> String {
    format!("{GUEST}\n[traces]\nurl = '{}'\n{keys}", collector.url())
}

fn spans(collector: &Mock) -> Vec<Span> {
    let requests = collector.asked().into_iter().map(|asked| {
        assert_eq!(
            (&*asked.target, asked.header("content-type")),
            ("/v1/traces", Some("application/x-protobuf"))
        );
        ExportTraceServiceRequest::decode(&asked.body[..]).unwrap()
    });
    let scopes = requests.flat_map(|request| request.resource_spans).flat_map(|it| it.scope_spans);
    scopes.flat_map(|scope| scope.spans).collect()
}

fn attribute(span: &Span, key: &str) -> String {
    let found = span.attributes.iter().find(|attribute| attribute.key == format!("hookmoor.{key}"));
    match found.and_then(|attribute| attribute.value.clone()?.value) {
        Some(Value::StringValue(text)) => text,
        other => panic!("{key} is {other:?}"),
    }
}

#[test]
fn an_events_trace_runs_from_its_request_to_its_commit_across_a_restart() {
    let (db, collector) = (Postgres::start(), Mock::serve(|_| Reply::new(200, "")));
    let mut engine = Engine::start(&db.url(), &config(&collector, "headers.x-api-key = 'a-key'"));
    engine.cli(&["pause", "guest"]);
    let slow =
        event("evt_1", &[json!({ "fail_until_attempt": 2 }), execute("SELECT pg_sleep(0.05)")]);
    engine.accept([slow.clone(), slow, event("evt_2", &[json!({ "reject": "private-words" })])]);
    engine.terminate();
    assert_eq!(spans(&collector).len(), 3, "stopping sends what is waiting");
    engine.restart();
    engine.cli(&["resume", "guest"]);
    let spans =
        until_some("every span", || Some(spans(&collector)).filter(|spans| spans.len() == 6));

    let of = |id: &str| {
        spans.iter().filter(|span| attribute(span, "event.id") == id).collect::<Vec<_>>()
    };
    let trace = of("evt_1");
    let story: Vec<_> =
        trace.iter().map(|span| format!("{}: {}", span.name, attribute(span, "outcome"))).collect();
    assert_eq!(
        story,
        [
            "receive stripe: stored",
            "receive stripe: duplicate",
            "handle guest: failed",
            "handle guest: done"
        ]
    );
    let (root, done) = (trace[0], trace[3]);
    assert!(root.parent_span_id.is_empty() && root.start_time_unix_nano < root.end_time_unix_nano);
    assert!(
        trace[1..]
            .iter()
            .all(|it| (&it.trace_id, &it.parent_span_id) == (&root.trace_id, &root.span_id))
    );
    assert!(done.end_time_unix_nano - done.start_time_unix_nano >= 50_000_000);
    assert!(trace[2].status.is_some() && done.status.is_none());
    assert_ne!(of("evt_2")[0].trace_id, root.trace_id);
    for asked in collector.asked() {
        assert_eq!(asked.header("x-api-key"), Some("a-key"));
        let body = String::from_utf8_lossy(&asked.body).into_owned();
        assert!(
            !["private-words", "pg_sleep", STRIPE_SECRET].iter().any(|part| body.contains(part))
        );
    }
}

#[test]
fn sampling_keeps_whole_traces() {
    let (db, collector) = (Postgres::start(), Mock::serve(|_| Reply::new(200, "")));
    let mut engine = Engine::start(&db.url(), &config(&collector, "sample = 0.25"));
    engine.accept(ids(200).iter().map(|id| plain(id)));
    engine.until_idle();
    engine.terminate();
    let mut traces: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for span in spans(&collector) {
        traces.entry(span.trace_id).or_default().insert(span.name);
    }
    assert!(
        (30..70).contains(&traces.len()) && traces.values().all(|names| names.len() == 2),
        "{traces:?}"
    );
}

#[test]
fn a_collector_that_hangs_loses_spans_and_holds_nothing_up() {
    let collector = Mock::serve(|_| {
        std::thread::sleep(PATIENCE);
        Reply::new(200, "")
    });
    let project = Project::empty();
    project.write(
        "hookmoor.toml",
        format!(
            "listen = '{}'\nadmin.listen = '127.0.0.1:0'\ntraces.url = '{}'
         [sources.mail]\nprovider = 'sendgrid'\nunauthenticated = true",
            project.intake,
            collector.url()
        ),
    );
    let engine = project.start();
    let batch = |count| {
        Webhook::unsigned(
            "/webhooks/mail",
            json!(vec![json!({ "sg_event_id": "a" }); count]).to_string(),
        )
    };
    engine.accept([batch(1)]);
    until("the collector to be asked", || !collector.asked().is_empty());
    engine.accept([batch(33_000)]);
    let dropped = engine
        .metrics()
        .lines()
        .find_map(|line| line.strip_prefix("webhook_spans_dropped_total ")?.parse().ok());
    assert!(dropped >= Some(33_000 - 32_768), "{dropped:?}");
}
