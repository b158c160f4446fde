//! `[sources.NAME.sweep]`: how to ask a provider for the events that never arrived.

use std::time::Duration;

use ring::signature::RsaKeyPair;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use url::Url;
use utoipa::ToSchema;
use wildmatch::WildMatch;

use super::error::Document;
use super::secret::Secret;
use super::values::{Span, WebUrl};
use super::{ConfigError, ConfigFile};
use crate::http_client;
use crate::list::List;

const EVERY: Duration = Duration::from_hours(1);

/// Asks Stripe or GitHub for the events that never arrived.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SweepTable {
    /// Stripe: an API key that may read events.
    api_key: Option<Secret>,
    /// In place of the provider's own. It must be HTTPS, except on loopback.
    api_url: Option<WebUrl>,
    /// The time between sweeps.
    #[schema(default = json!(Span(EVERY)))]
    every: Option<Span>,
    /// The types to recover. By default, GitHub's all are, and those of Stripe's that a handler
    /// wants.
    #[schema(value_type = Option<Vec<String>>)]
    events: Option<List<String>>,
    /// Stripe: connected accounts to sweep as well.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    accounts: List<String>,
    /// Stripe: whether the endpoint gets thin events.
    #[serde(default)]
    #[schema(default = json!(false))]
    thin: bool,
    /// GitHub: a token that may read the webhook.
    token: Option<Secret>,
    /// GitHub: `repos/OWNER/REPO/hooks/ID` or `orgs/ORG/hooks/ID`.
    hook: Option<String>,
    /// GitHub: an App's number, in place of `token` and `hook`.
    app_id: Option<u64>,
    /// GitHub: that App's key, as PEM.
    private_key: Option<Secret>,
}

pub struct Sweep {
    pub api_url: Url,
    pub login: Login,
    pub every: Duration,
    /// The types to recover, if the config says.
    pub events: Option<Vec<WildMatch>>,
    pub listing: Listing,
}

pub enum Login {
    Bearer(String),
    GitHubApp { id: u64, key: Box<RsaKeyPair> },
}

pub enum Listing {
    /// `accounts` are connected ones, swept after the key's own.
    Stripe { accounts: Vec<String>, thin: bool },
    /// The hook's path in the API.
    GitHub { hook: String },
}

impl SweepTable {
    /// The error is advice.
    pub fn resolve(&self, provider: &str, document: &Document) -> Result<Sweep, String> {
        let (usual_url, (listing, login)) = match provider {
            "stripe" => ("https://api.stripe.com", self.stripe(document)?),
            "github" => ("https://api.github.com", self.github(document)?),
            _ => {
                return Err(
                    "only the providers `stripe` and `github` can be swept; remove `sweep`".into(),
                );
            }
        };
        let api_url = (self.api_url.as_ref())
            .map_or_else(|| usual_url.parse().expect("it is a URL"), |url| url.0.clone());
        if api_url.scheme() != "https" && !http_client::is_loopback(&api_url) {
            return Err("`api_url` gets the credential, so it must start with https://".into());
        }
        let patterns = |list: &List<String>| {
            list.0.iter().map(|pattern| WildMatch::new_case_insensitive(pattern)).collect()
        };
        Ok(Sweep {
            api_url,
            login,
            every: self.every.as_ref().map_or(EVERY, |span| span.0),
            events: self.events.as_ref().map(patterns),
            listing,
        })
    }

    fn stripe(&self, document: &Document) -> Result<(Listing, Login), String> {
        if self.token.is_some() {
            return Err("`token` is for GitHub; give Stripe's key as `api_key`".into());
        }
        if self.hook.is_some() || self.app_id.is_some() || self.private_key.is_some() {
            return Err("`hook`, `app_id` and `private_key` are for GitHub; remove them".into());
        }
        let advice = "`sweep` needs `api_key`: a Stripe key that may read events";
        let key = self.api_key.as_ref().ok_or(advice)?.read(document)?;
        if key.starts_with("whsec_") {
            return Err("`api_key` is a webhook's signing secret; give an API key, which starts with rk_ or sk_".into());
        }
        let listing = Listing::Stripe { accounts: self.accounts.0.clone(), thin: self.thin };
        if self.thin && !self.accounts.0.is_empty() {
            return Err("`accounts` cannot be swept for `thin` events; remove one of them".into());
        }
        Ok((listing, Login::Bearer(key)))
    }

    fn github(&self, document: &Document) -> Result<(Listing, Login), String> {
        const ADVICE: &str = "`sweep` needs `token` and a `hook` like \"repos/OWNER/REPO/hooks/123\" or \
                              \"orgs/ORG/hooks/123\", or else a GitHub App's `app_id` and `private_key`";
        if self.thin || !self.accounts.0.is_empty() {
            return Err("`accounts` and `thin` are for Stripe; remove them".into());
        }
        if self.api_key.is_some() {
            return Err("`api_key` is for Stripe; give GitHub's token as `token`".into());
        }
        match (&self.token, &self.hook, self.app_id, &self.private_key) {
            (Some(token), Some(hook), None, None) => {
                let hook = hook.trim_matches('/').to_owned();
                match hook.split('/').collect::<Vec<_>>()[..] {
                    ["repos", _, _, "hooks", id] | ["orgs", _, "hooks", id]
                        if id.parse::<u64>().is_ok() => {}
                    _ => return Err(ADVICE.into()),
                }
                Ok((Listing::GitHub { hook }, Login::Bearer(token.read(document)?)))
            }
            (None, None, Some(id), Some(pem)) => {
                let key = match PrivateKeyDer::from_pem_slice(pem.read(document)?.as_bytes()) {
                    Ok(PrivateKeyDer::Pkcs1(der)) => {
                        RsaKeyPair::from_der(der.secret_pkcs1_der()).ok()
                    }
                    Ok(other) => RsaKeyPair::from_pkcs8(other.secret_der()).ok(),
                    Err(_) => None,
                };
                let key =
                    key.ok_or("`private_key` is no RSA key; give the .pem file that GitHub made")?;
                Ok((
                    Listing::GitHub { hook: "app/hook".into() },
                    Login::GitHubApp { id, key: key.into() },
                ))
            }
            _ => Err(ADVICE.into()),
        }
    }
}

impl ConfigFile {
    /// It is apart from the source, so that `send` needs no API credential.
    pub fn sweep(&self, source: &str) -> Result<Option<Sweep>, ConfigError> {
        let (name, table) = self.find("source", &self.root.sources, source)?;
        let provider = table.provider.get_ref().to_lowercase();
        let sweep = table.sweep.as_ref().map(|sweep| sweep.resolve(&provider, &self.document));
        sweep.transpose().map_err(|advice| {
            self.document.error(&name.span(), format!("source `{source}`: {advice}"))
        })
    }
}
