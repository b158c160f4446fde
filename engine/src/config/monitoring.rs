//! `[alerts]` and `[traces]`.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use toml::Spanned;
use url::Url;
use utoipa::ToSchema;

use super::error::Document;
use super::secret::Secret;
use super::values::{Size, Span, WebUrl};
use super::{ConfigError, ConfigFile};

/// The same as in `monitoring/alerts.yml`.
const BACKLOG_AGE: Duration = Duration::from_mins(10);
const REFUSALS: u64 = 5;
const REFUSAL_WINDOW: Duration = Duration::from_mins(15);
const DISK_ROOM: usize = 1 << 30;
const SERVICE_NAME: &str = "hookmoor";

/// Posts a message to a chat channel when trouble starts, and when it ends.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AlertsTable {
    /// An incoming webhook that takes `{"text": "…"}`, as Slack's does.
    #[schema(value_type = Secret)]
    url: Spanned<Secret>,
    /// Starts each message, to tell this engine's from another's.
    name: Option<String>,
    /// Alerts when a handler's oldest pending event is older.
    #[schema(default = json!(Span(BACKLOG_AGE)))]
    backlog_age: Option<Span>,
    /// Alerts when a source refuses this many requests within `refusal_window`, and they are over a
    /// tenth of all.
    #[schema(value_type = Option<u32>, default = json!(REFUSALS))]
    refusals: Option<Spanned<u32>>,
    /// The time over which `refusals` are counted.
    #[schema(default = json!(Span(REFUSAL_WINDOW)))]
    refusal_window: Option<Span>,
    /// Alerts when less than this is left above `disk_reserve`.
    #[schema(default = json!(Size(DISK_ROOM)))]
    disk_room: Option<Size>,
}

pub struct Alerts {
    /// A secret.
    pub url: Url,
    /// Tells this engine's messages from another's.
    pub name: Option<String>,
    pub backlog_age: Duration,
    pub refusals: u64,
    pub refusal_window: Duration,
    /// Above the reserve.
    pub disk_room: u64,
}

impl AlertsTable {
    pub fn resolve(&self, document: &Document) -> Result<Alerts, ConfigError> {
        let error =
            |advice| document.error(&self.url.span(), format!("the `url` of alerts: {advice}"));
        let url = WebUrl::parse(&self.url.get_ref().read(document).map_err(error)?);
        if let Some(zero) = self.refusals.as_ref().filter(|count| *count.get_ref() == 0) {
            return Err(document.error(&zero.span(), "`refusals` must be 1 or more"));
        }
        Ok(Alerts {
            url: url.ok_or_else(|| {
                error("give the incoming webhook's, starting with https://".into())
            })?,
            name: self.name.clone(),
            backlog_age: self.backlog_age.as_ref().map_or(BACKLOG_AGE, |span| span.0),
            refusals: self.refusals.as_ref().map_or(REFUSALS, |count| (*count.get_ref()).into()),
            refusal_window: self.refusal_window.as_ref().map_or(REFUSAL_WINDOW, |span| span.0),
            disk_room: self.disk_room.as_ref().map_or(DISK_ROOM, |size| size.0) as u64,
        })
    }
}

/// Sends a trace for each event to an OpenTelemetry collector.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TracesTable {
    /// The collector's OTLP/HTTP port. `/v1/traces` is added unless it is there.
    url: WebUrl,
    /// Headers for the collector, by name.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Secret>)]
    headers: BTreeMap<String, Spanned<Secret>>,
    /// The share of events to trace, from 0 to 1.
    #[schema(value_type = Option<f64>, default = json!(1))]
    sample: Option<Spanned<f64>>,
    /// The traces' `service.name`.
    #[schema(default = json!(SERVICE_NAME))]
    service_name: Option<String>,
}

pub struct Traces {
    pub url: Url,
    pub headers: HeaderMap,
    /// The share of events that are traced.
    pub sample: f64,
    pub service_name: String,
}

impl TracesTable {
    pub fn resolve(&self, document: &Document) -> Result<Traces, ConfigError> {
        let mut headers = HeaderMap::new();
        for (name, secret) in &self.headers {
            let error = |advice: &str| {
                document.error(&secret.span(), format!("the header `{name}` of traces: {advice}"))
            };
            let text = secret.get_ref().read(document).map_err(|advice| error(&advice))?;
            let header = name.parse::<HeaderName>().ok().zip(HeaderValue::from_str(&text).ok());
            let (name, mut value) =
                header.ok_or_else(|| error("HTTP cannot carry it; correct it"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if let Some(bad) = self.sample.as_ref().filter(|it| !(0.0..=1.0).contains(it.get_ref())) {
            return Err(document.error(&bad.span(), "`sample` is a share from 0 to 1, such as 0.1"));
        }
        let mut url = self.url.0.clone();
        if !url.path().ends_with("/v1/traces") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Ok(Traces {
            url,
            headers,
            sample: self.sample.as_ref().map_or(1.0, |share| *share.get_ref()),
            service_name: self.service_name.clone().unwrap_or_else(|| SERVICE_NAME.into()),
        })
    }
}

impl ConfigFile {
    pub fn alerts(&self) -> Result<Option<Alerts>, ConfigError> {
        self.root.alerts.as_ref().map(|table| table.resolve(&self.document)).transpose()
    }

    pub fn traces(&self) -> Result<Option<Traces>, ConfigError> {
        self.root.traces.as_ref().map(|table| table.resolve(&self.document)).transpose()
    }
}
