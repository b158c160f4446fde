//! A provider joined to one source's secrets and options, checked once so that requests need not.

use std::fmt;

use super::json::Pointers;
use super::keys::{self, ReadyKey};
use super::template::{Field, Template};
use super::{Key, Options, Provider, SetupError, odd, urls};

const DEFAULT_MAX_BODY: usize = 25 << 20;
const CREDENTIALS: [&str; 4] = ["authorization", "proxy-authorization", "cookie", "x-api-key"];
/// Where proxies repeat the URL, whose path or query may hold a token.
const COPIES_OF_THE_URL: [&str; 8] = [
    "referer",
    "x-envoy-original-path",
    "x-forwarded-uri",
    "x-forwarded-url",
    "x-original-uri",
    "x-original-url",
    "x-rewrite-url",
    "x-waws-unencoded-url",
];

pub struct Endpoint {
    /// With the source's overrides applied.
    pub(super) provider: Provider,
    /// The keys of each entry of `provider.auth`.
    pub(super) keys: Vec<Vec<ReadyKey>>,
    pub(super) options: Options,
    pub(super) pointers: Pointers,
    /// The same, as seen from an element of a batch.
    pub(super) item_pointers: Pointers,
}

impl Endpoint {
    pub fn new(provider: &Provider, keys: Vec<Key>, options: Options) -> Result<Self, SetupError> {
        let mut provider = provider.resolved()?;
        let needs_secret = !provider.auth.iter().any(|auth| auth.scheme.uses_certificate());
        match (options.unauthenticated, keys.is_empty()) {
            (true, false) => return Err(SetupError::UnusedSecrets),
            (false, _) if provider.auth.is_empty() => return Err(SetupError::NoAuth),
            (false, true) if needs_secret => return Err(SetupError::NoSecret),
            (false, _) => odd::check_options(&provider.auth, &options)?,
            (true, true) => {}
        }
        options.public_url.as_deref().map_or(Ok(()), urls::check)?;
        apply_overrides(&mut provider, &options)?;
        let wanted = provider.fields().filter_map(|field| match field {
            Field::Pointer(pointer) => Some(pointer.as_str()),
            _ => None,
        });
        let batch = provider.batch.iter().map(|batch| batch.array.as_str());
        let pointers = Pointers::new(wanted.chain(batch).chain(odd::pointers(&provider)));
        let item = provider.batch.as_ref().map_or("", |batch| &batch.item);
        Ok(Self {
            keys: keys::prepare(&provider.auth, keys)?,
            item_pointers: pointers.under(item),
            pointers,
            provider,
            options,
        })
    }

    /// Whether a header must never be stored.
    pub fn is_credential(&self, header: &str) -> bool {
        let is_it = |name: &str| name.eq_ignore_ascii_case(header);
        CREDENTIALS.into_iter().chain(COPIES_OF_THE_URL).any(is_it)
            || self.token_fields().any(|field| matches!(field, Field::Header(name) if is_it(name)))
    }

    fn token_fields(&self) -> impl Iterator<Item = &Field> {
        let tokens = self.provider.auth.iter().filter(|auth| auth.scheme.is_token());
        let handshakes = self.provider.handshake.iter().map(|reply| &reply.verify_token);
        let places = tokens.map(|auth| &auth.signature).chain(handshakes);
        places.flatten().flat_map(Template::fields)
    }

    pub(super) fn max_body(&self) -> usize {
        match self.options.max_body {
            0 => DEFAULT_MAX_BODY,
            limit => limit,
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("provider", &self.provider).finish_non_exhaustive()
    }
}

fn apply_overrides(provider: &mut Provider, options: &Options) -> Result<(), SetupError> {
    if let Some(id) = &options.id {
        // A key made of the signed text keeps new content out, so it outlasts the override.
        provider.dedup.take_if(|dedup| !dedup.uses(&Field::Signed));
        if provider.dedup.is_some() {
            provider.alias = Some(id.clone());
        }
        provider.id = Some(id.clone());
    }
    provider.kind = options.kind.clone().or(provider.kind.take());
    provider.order_by = options.order_by.clone().or(provider.order_by.take());
    // Fixed text would make every event a duplicate of the first, and a bare pointer is fixed text.
    let fixed =
        |template: &Option<Template>| Some(template.as_ref()?.render(|_| None)?.into_owned());
    let keys = [("id", &provider.id), ("dedup", &provider.dedup), ("alias", &provider.alias)];
    let labels = [("type", &provider.kind), ("order_by", &provider.order_by)];
    let bad_key = keys.into_iter().find(|(_, key)| fixed(key).is_some_and(|text| !text.is_empty()));
    let bad_label = labels
        .into_iter()
        .find(|(_, label)| fixed(label).is_some_and(|text| text.starts_with('/')));
    match bad_key.or(bad_label) {
        Some((setting, _)) => Err(SetupError::BadSetting {
            setting,
            example: "\"{/data/id}\" or \"{header:x-name}\", with the braces",
        }),
        None => Ok(()),
    }
}
