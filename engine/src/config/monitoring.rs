//! `[alerts]` and `[traces]`.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::error::Document;
use super::secret::Secret;
use super::values::{Size, Span, WebUrl};
use super::{ConfigError, ConfigFile};

/// The same as in `monitoring/alerts.yml`.
const BACKLOG_AGE: Duration = Duration::from_mins(10);
const REFUSALS: u64 = 5;
const REFUSAL_WINDOW: Duration = Duration::from_mins(15);
const DISK_ROOM: u64 = 1 << 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AlertsTable {
    url: Spanned<Secret>,
    name: Option<String>,
    backlog_age: Option<Span>,
    refusals: Option<Spanned<u32>>,
    refusal_window: Option<Span>,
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
            disk_room: self.disk_room.as_ref().map_or(DISK_ROOM, |size| size.0 as u64),
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TracesTable {
    url: WebUrl,
    #[serde(default)]
    headers: BTreeMap<String, Spanned<Secret>>,
    sample: Option<Spanned<f64>>,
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
            service_name: self.service_name.clone().unwrap_or_else(|| "hookmoor".into()),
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
