//! Twilio: an HMAC over the URL and the sorted form fields, or over a URL that holds the
//! body's hash.

use sha2::{Digest, Sha256};

use crate::providers::keys::Hash;
use crate::providers::scope::Scope;
use crate::providers::verdict::{Failure, Reason};
use crate::providers::{Request, form};

pub const BODY_HASH: &str = "bodySHA256";
/// A form is sorted before it is proven, so its size is capped, far above any that Twilio sends.
const MAX_FORM_BYTES: usize = 1 << 20;
const MAX_FORM_FIELDS: usize = 4096;

pub fn hash(request: &Request<'_>) -> Result<Hash, Failure> {
    let settings = request.header("x-twilio-webhooks-signature-settings").unwrap_or_default();
    match settings.split(',').find_map(|entry| entry.trim().strip_prefix("algorithm=")) {
        None | Some("HMAC_SHA1") => Ok(Hash::Sha1),
        Some("HMAC_SHA256") => Ok(Hash::Sha256),
        Some(_) => Err(Reason::MalformedSignature
            .because("the signature's algorithm is neither HMAC_SHA1 nor HMAC_SHA256")),
    }
}

pub fn body_hash(body: &[u8]) -> String {
    hex::encode(Sha256::digest(body))
}

/// What follows the URL in the signed text.
pub fn signed_fields(scope: Scope<'_, '_>) -> Result<String, Failure> {
    let body = scope.content.bytes;
    let mut query = form_urlencoded::parse(scope.request.query.as_bytes());
    if let Some((_, claimed)) = query.find(|(name, _)| name == BODY_HASH) {
        if !claimed.eq_ignore_ascii_case(&body_hash(body)) {
            return Err(Reason::WrongSignature.because(
                "the body does not match the URL's bodySHA256; check that no proxy changes it",
            ));
        }
        return Ok(String::new());
    }
    let content_type = scope.request.header("content-type").unwrap_or_default();
    if !body.is_empty() && !form::is_type(content_type, form::URL_ENCODED) {
        return Err(Reason::MalformedBody.because(
            "the body is not a form and the URL has no bodySHA256, so no signature covers it",
        ));
    }
    let too_large = || Reason::TooLarge.because("the form is larger than any that Twilio sends");
    if body.len() > MAX_FORM_BYTES {
        return Err(too_large());
    }
    let mut fields: Vec<_> = form::pairs(body).take(MAX_FORM_FIELDS + 1).collect();
    if fields.len() > MAX_FORM_FIELDS {
        return Err(too_large());
    }
    fields.sort_unstable();
    fields.dedup();
    let mut text = String::with_capacity(body.len());
    text.extend(fields.iter().flat_map(|(name, value)| [&**name, &**value]));
    Ok(text)
}

/// The fields of a GET, which are in its query. Twilio capitalises its own. The others belong to the
/// URL that it was given and may hold a token, so they are left out, as they are for a POST.
pub fn query_fields<'a>(
    request: &Request<'a>,
    public_url: Option<&str>,
) -> impl Iterator<Item = form::Entry<'a>> {
    let (_, given) = public_url.and_then(|url| url.split_once('?')).unwrap_or_default();
    let is_twilios = move |name: &str| {
        name.starts_with(char::is_uppercase)
            && !name.eq_ignore_ascii_case("token")
            && form::pairs(given.as_bytes()).all(|(other, _)| other != name)
    };
    let fields = form::pairs(request.query.as_bytes()).filter(move |(name, _)| is_twilios(name));
    fields.map(|(name, text)| (name, form::Value::Text(text)))
}
