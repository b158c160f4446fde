//! `/metrics`. Gauges are read at each scrape, so they are right across restarts, and leave with
//! their source or handler.

use actix_web::web::Data;
use actix_web::{HttpResponse, get};
use metrics::{counter, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::Admin;
use crate::alerts::{HandlerVitals, SourceVitals, Vitals};
use crate::config::Config;
use crate::event::Moment;
use crate::inbox;
use crate::scheduler::Reach;
use crate::telemetry::describe_metrics;

/// Prometheus metrics
#[utoipa::path(responses((status = OK, body = String)))]
#[get("/metrics")]
pub async fn scrape(admin: Data<Admin>) -> HttpResponse {
    let (vitals, config) = (admin.vitals().await, admin.config.load());
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        record(&vitals, &config);
        gauge!("webhook_inbox_up").set(u8::from(admin.inbox.problem().is_none()));
        for name in config.databases.keys() {
            let up = matches!(admin.outages.of(name), Reach::Up);
            gauge!("webhook_database_up", "database" => name.to_string()).set(u8::from(up));
        }
    });
    HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(admin.series.render() + &recorder.handle().render())
}

#[expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]
fn record(vitals: &Vitals, config: &Config) {
    describe_metrics();
    let now = Moment::now();
    for handler in &vitals.handlers {
        let source = config.handlers.get(&handler.name).map_or("", |handler| &handler.source);
        let labels = [("source", source.to_owned()), ("handler", handler.name.to_string())];
        let age = handler.oldest.map(|oldest| now.since(oldest)).unwrap_or_default();
        gauge!("webhook_queue_depth", &labels).set(handler.pending as f64);
        gauge!("webhook_oldest_pending_age_seconds", &labels).set(age);
        gauge!("webhook_dead_letters", &labels).set(handler.dead as f64);
    }
    for source in &vitals.sources {
        let labels = [("source", source.name.to_string())];
        for (answer, count) in ["accepted", "refused"].into_iter().zip(source.requests) {
            counter!("webhook_requests_total", "source" => source.name.to_string(), "answer" => answer)
                .absolute(count);
        }
        gauge!("webhook_source_silence_seconds", &labels).set(now.since(source.silent_since));
        if let Some(most) = source.max_silence {
            gauge!("webhook_source_max_silence_seconds", &labels).set(most);
        }
    }
    for sweep in &vitals.sweeps {
        gauge!("webhook_sweep_failures", "source" => sweep.source.clone()).set(sweep.failures);
    }
    if let Some(space) = vitals.space {
        gauge!("webhook_disk_free_bytes").set(space.free as f64);
        gauge!("webhook_disk_reserve_bytes").set(space.reserve as f64);
    }
}

impl Admin {
    /// As much as can be read. While the inbox is closed, the disk matters more than ever.
    pub async fn vitals(&self) -> Vitals {
        let config = self.config.load_full();
        let mut vitals = Vitals { space: config.space().ok(), ..Vitals::default() };
        vitals.whole = self.read_vitals(&config, &mut vitals).await.is_ok();
        vitals
    }

    async fn read_vitals(&self, config: &Config, vitals: &mut Vitals) -> inbox::Result<()> {
        for source in config.sources.values() {
            vitals.sources.push(SourceVitals {
                name: source.name.clone(),
                requests: source.traffic().counts(),
                silent_since: self.sweeper.roster.entry(source).await?.silent_since,
                max_silence: source.max_silence,
            });
        }
        let mut backlogs = self.inbox.summary().await?.handlers;
        backlogs.retain(|_, backlog| backlog.record.pending + backlog.record.dead > 0);
        for name in config.handlers.keys() {
            backlogs.entry(name.clone()).or_default();
        }
        vitals.handlers.extend(backlogs.into_iter().map(|(name, backlog)| HandlerVitals {
            name,
            pending: backlog.record.pending,
            oldest: backlog.oldest,
            dead: backlog.record.dead,
        }));
        vitals.sweeps = self.sweeper.statuses().await?;
        Ok(())
    }
}
