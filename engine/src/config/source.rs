//! `[sources.NAME]`: an endpoint for one provider.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::Spanned;
use utoipa::ToSchema;

use super::error::Document;
use super::filter::{Conditions, Filter};
use super::retention::Retention;
use super::schema::Schemas;
use super::secret::Secret;
use super::sweep::{Sweep, SweepTable};
use super::traffic::Traffic;
use super::values::{Label, Network, Size, Span};
use super::{ConfigError, Handler};
use crate::event::{Moment, Name};
use crate::list::List;
use crate::providers::{Endpoint, GzipSigned, Key, Options, Provider, Template, Tolerance};

const MAX_BODY: usize = 25 << 20;
const LARGEST_MAX_BODY: usize = 256 << 20;

/// An endpoint for one provider. Its name is an identity: duplicates are found within it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SourceTable {
    /// A preset such as `stripe` or `github`, or a name from `providers`.
    #[schema(value_type = String)]
    pub provider: Spanned<String>,
    /// A request must be signed with one that has not expired.
    #[schema(value_type = Option<Vec<Secret>>)]
    secrets: Option<Spanned<List<Secret>>>,
    /// Where it listens. To move an endpoint, list both paths and keep its name.
    #[schema(value_type = Option<Vec<String>>, default = json!(["/webhooks/NAME"]))]
    paths: Option<Spanned<List<String>>>,
    /// The largest body, before and after gzip is undone. At most 256 MiB.
    #[schema(value_type = Option<Size>, default = json!(Size(MAX_BODY)))]
    max_body: Option<Spanned<Size>>,
    /// Refuses every other sender. The signature is still checked.
    #[schema(value_type = Option<Vec<Network>>)]
    allow_from: Option<List<Network>>,
    /// How long events' bodies are kept. One that is pending, dead or quarantined stays.
    #[schema(default = json!(Retention::default()))]
    retention: Option<Retention>,
    /// Raises an alert when no request has been accepted for this long.
    max_silence: Option<Span>,
    pub sweep: Option<SweepTable>,
    /// An event that fails any of these is stored as filtered.
    #[serde(default)]
    filter: Conditions,
    /// An event that meets any of these is stored as filtered.
    #[serde(default)]
    exclude: Conditions,
    /// The path of a JSON Schema. An event that fails it is quarantined.
    #[schema(value_type = Option<String>)]
    schema: Option<Spanned<PathBuf>>,
    /// The paths of more schemas, by event type, such as `{ "charge.*" = "charge.json" }`.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    schemas: BTreeMap<String, Spanned<PathBuf>>,

    /// The exact URL that the provider calls, for those that sign it. The request's query is
    /// appended.
    public_url: Option<String>,
    /// How far a signed timestamp may be from the clock: a duration, or `"off"`. Each provider has
    /// its own default.
    #[schema(value_type = Option<String>)]
    tolerance: Option<Tolerance>,
    /// For `meta`: the text that you entered for its handshake.
    #[schema(value_type = Option<Secret>)]
    verify_token: Option<Spanned<Secret>>,
    /// For `paypal`: the webhook's id.
    webhook_id: Option<String>,
    /// For `sns`: your topics. All others are refused.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    topic_arns: List<String>,
    /// For `standard_webhooks`: the endpoint's id, which `v2a` signatures cover.
    endpoint_id: Option<String>,
    /// An event's id, in place of the provider's.
    id: Option<Template>,
    /// An event's type, in place of the provider's.
    #[serde(rename = "type")]
    kind: Option<Template>,
    /// An event's ordering key, in place of the provider's.
    order_by: Option<Template>,
    /// Which bytes of a gzipped body are signed: `"compressed"`, `"decompressed"` or `"either"`.
    #[serde(default)]
    #[schema(value_type = String, default = json!("either"))]
    gzip_signed: GzipSigned,
    /// For `segment`: accepts batches, although only their first event is signed.
    #[serde(default)]
    #[schema(default = json!(false))]
    trust_batches: bool,
    /// Accepts requests from anyone. The source must then have no secrets.
    #[serde(default)]
    #[schema(default = json!(false))]
    unauthenticated: bool,
}

pub struct Source {
    pub name: Name,
    pub provider: Name,
    pub endpoint: Endpoint,
    /// Never empty.
    pub paths: Vec<String>,
    pub max_body: usize,
    pub allow_from: Option<Vec<IpNet>>,
    pub retention: Retention,
    pub filter: Filter,
    pub schemas: Schemas,
    pub secrets: Vec<SecretUse>,
    pub handlers: Vec<Arc<Handler>>,
    pub sweep: Option<Sweep>,
    pub max_silence: Option<Duration>,
    /// Set late, so that a reload can hand the old one on.
    traffic: OnceLock<Arc<Traffic>>,
}

/// All that may be told about a secret.
pub struct SecretUse {
    /// The first eight digits of its SHA-256.
    pub fingerprint: String,
    pub expires: Option<Moment>,
    last_matched: AtomicU64,
}

impl SecretUse {
    fn of(key: &Key) -> Self {
        let fingerprint = hex::encode(&Sha256::digest(&key.text)[..4]);
        Self {
            fingerprint,
            expires: key.expires.map(Moment::from),
            last_matched: AtomicU64::new(0),
        }
    }

    pub fn matched(&self, at: Moment) {
        self.last_matched.store(at.millis(), Ordering::Relaxed);
    }

    pub fn last_matched(&self) -> Option<Moment> {
        Some(self.last_matched.load(Ordering::Relaxed))
            .filter(|&millis| millis > 0)
            .map(Moment::from_millis)
    }
}

impl Source {
    pub fn traffic(&self) -> &Arc<Traffic> {
        self.traffic.get_or_init(Arc::default)
    }

    pub(super) fn inherit(&self, old: &Self) {
        self.traffic.get_or_init(|| old.traffic().clone());
        for secret in &self.secrets {
            let same = old.secrets.iter().find(|old| old.fingerprint == secret.fingerprint);
            secret.matched(same.and_then(SecretUse::last_matched).unwrap_or_default());
        }
    }
}

impl SourceTable {
    pub fn resolve(
        &self,
        label: &Spanned<Label>,
        provider: &Provider,
        document: &Document,
    ) -> Result<Source, ConfigError> {
        let name = label.get_ref().0.clone();
        let error =
            |span, advice: String| document.error(&span, format!("source `{name}`: {advice}"));

        let mut keys = Vec::new();
        if let Some(secrets) = self.secrets.as_ref().filter(|_| !document.without_secrets) {
            for secret in &secrets.get_ref().0 {
                let text = secret.read(document).map_err(|advice| error(secrets.span(), advice))?;
                keys.push(Key { text, expires: secret.expires });
            }
        }
        let verify_token = (self.verify_token.as_ref())
            .map(|token| {
                token.get_ref().read(document).map_err(|advice| error(token.span(), advice))
            })
            .transpose()?;
        if let Some(paths) = self.paths.as_ref().filter(|paths| !are_paths(&paths.get_ref().0)) {
            return Err(error(
                paths.span(),
                "write `paths` like [\"/hooks/shop\"], with no query".into(),
            ));
        }
        if self.allow_from.as_ref().is_some_and(|list| list.0.is_empty()) {
            let advice = "an empty `allow_from` would refuse everyone; fill it, or remove it";
            return Err(error(label.span(), advice.into()));
        }
        let max_body = match &self.max_body {
            None => MAX_BODY,
            Some(size) if size.get_ref().0 <= LARGEST_MAX_BODY => size.get_ref().0,
            Some(size) => {
                return Err(error(size.span(), "`max_body` can be at most \"256 MiB\"".into()));
            }
        };
        let mut schemas = Schemas::default();
        let by_type = self.schemas.iter().map(|(kinds, path)| (kinds.as_str(), path));
        for (kinds, path) in self.schema.iter().map(|path| ("*", path)).chain(by_type) {
            schemas
                .add(kinds, &document.resolve(path.get_ref()))
                .map_err(|advice| error(path.span(), advice))?;
        }

        let secrets = keys.iter().map(SecretUse::of).collect();
        let mut options = self.options(verify_token, max_body);
        options.unauthenticated |= document.without_secrets;
        let endpoint = Endpoint::new(provider, keys, options);
        Ok(Source {
            endpoint: endpoint.map_err(|advice| error(label.span(), advice.to_string()))?,
            paths: self.paths(&name),
            name,
            provider: self.provider.get_ref().to_lowercase().into(),
            max_body,
            allow_from: self
                .allow_from
                .as_ref()
                .map(|list| list.0.iter().map(|network| network.0).collect()),
            retention: self.retention.unwrap_or_default(),
            filter: Filter::new(&self.filter, &self.exclude),
            schemas,
            secrets,
            handlers: Vec::new(),
            sweep: None,
            max_silence: self.max_silence.as_ref().map(|span| span.0),
            traffic: OnceLock::new(),
        })
    }

    pub fn paths(&self, name: &str) -> Vec<String> {
        self.paths
            .as_ref()
            .map_or_else(|| vec![format!("/webhooks/{name}")], |paths| paths.get_ref().0.clone())
    }

    fn options(&self, verify_token: Option<String>, max_body: usize) -> Options {
        Options {
            public_url: self.public_url.clone(),
            tolerance: self.tolerance,
            verify_token,
            webhook_id: self.webhook_id.clone(),
            topic_arns: self.topic_arns.0.clone(),
            endpoint_id: self.endpoint_id.clone(),
            id: self.id.clone(),
            kind: self.kind.clone(),
            order_by: self.order_by.clone(),
            max_body,
            gzip_signed: self.gzip_signed,
            trust_batches: self.trust_batches,
            unauthenticated: self.unauthenticated,
        }
    }
}

fn are_paths(paths: &[String]) -> bool {
    let is_path = |path: &String| {
        path.starts_with('/')
            && path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte))
    };
    !paths.is_empty() && paths.iter().all(is_path)
}
