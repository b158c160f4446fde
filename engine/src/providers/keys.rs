//! Secrets as keys that are ready to use. Nothing here that holds one has `Debug`.

use base64::Engine;
use base64::engine::general_purpose::{
    GeneralPurpose, PAD_INDIFFERENT, STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD,
    URL_SAFE_PAD_INDIFFERENT,
};
use hmac::{Hmac, KeyInit, Mac as _};
use jiff::Timestamp;
use ring::signature::{ECDSA_P256_SHA256_ASN1, ED25519, UnparsedPublicKey};
use serde::Deserialize;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::provider::{Auth, Scheme};
use super::{Certificate, Key, SetupError};

/// Senders take any text of base64 characters as a key, even with bits left over.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD_INDIFFERENT.with_decode_allow_trailing_bits(true),
);

/// What precedes the point in the DER form of every P-256 public key.
const P256_HEADER: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
                             \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Encoding {
    #[default]
    Hex,
    Base64,
    Base64url,
}

impl Encoding {
    pub fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.decode(text).ok(),
            Self::Base64url => URL_SAFE_PAD_INDIFFERENT.decode(text).ok(),
        }
    }

    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64url => URL_SAFE_NO_PAD.encode(bytes),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hex => "hex",
            Self::Base64 => "base64",
            Self::Base64url => "base64url",
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum KeyForm {
    Text,
    Hex,
    /// With or without the first and last lines of a PEM file.
    Base64,
    /// Text whose HTML entities the sender decodes.
    Html,
}

impl KeyForm {
    fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Text => Some(text.into()),
            Self::Hex => Encoding::Hex.decode(text),
            Self::Base64 => {
                let lines = text.lines().filter(|line| !line.starts_with("-----"));
                LENIENT_BASE64.decode(lines.map(str::trim).collect::<String>()).ok()
            }
            Self::Html => {
                let entities = [
                    ("&lt;", "<"),
                    ("&gt;", ">"),
                    ("&quot;", "\""),
                    ("&#039;", "'"),
                    ("&#39;", "'"),
                    ("&amp;", "&"),
                ];
                let replace = |text: String, (entity, plain)| text.replace(entity, plain);
                Some(entities.into_iter().fold(text.into(), replace).into())
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hash {
    Sha1,
    Sha256,
    Sha512,
}

impl Hash {
    pub fn length(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha256 => 32,
            Self::Sha512 => 64,
        }
    }
}

/// A keyed HMAC. Cloning one saves hashing the key for each request.
#[derive(Clone)]
pub(super) enum Mac {
    Sha1(Hmac<Sha1>),
    Sha256(Hmac<Sha256>),
    Sha512(Hmac<Sha512>),
}

impl Mac {
    pub fn new(hash: Hash, key: &[u8]) -> Self {
        match hash {
            Hash::Sha1 => Hmac::new_from_slice(key).map(Self::Sha1),
            Hash::Sha256 => Hmac::new_from_slice(key).map(Self::Sha256),
            Hash::Sha512 => Hmac::new_from_slice(key).map(Self::Sha512),
        }
        .expect("HMAC takes a key of any length")
    }

    pub fn hash(&self) -> Hash {
        match self {
            Self::Sha1(_) => Hash::Sha1,
            Self::Sha256(_) => Hash::Sha256,
            Self::Sha512(_) => Hash::Sha512,
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(mac) => mac.update(bytes),
            Self::Sha256(mac) => mac.update(bytes),
            Self::Sha512(mac) => mac.update(bytes),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        match self {
            Self::Sha1(mac) => mac.finalize().into_bytes().to_vec(),
            Self::Sha256(mac) => mac.finalize().into_bytes().to_vec(),
            Self::Sha512(mac) => mac.finalize().into_bytes().to_vec(),
        }
    }

    pub fn of(&self, parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let mut mac = self.clone();
        for part in parts {
            mac.update(part.as_ref());
        }
        mac.finish()
    }
}

pub(super) enum Material {
    Mac(Box<Mac>),
    Public(UnparsedPublicKey<Vec<u8>>),
    Token(Vec<u8>),
    /// A certificate that is used instead of fetching one.
    Pinned(Certificate),
}

pub(super) struct ReadyKey {
    /// The secret's place in the source's list.
    pub index: usize,
    pub expires: Option<Timestamp>,
    pub material: Material,
}

impl ReadyKey {
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    pub fn mac(&self) -> Option<&Mac> {
        match &self.material {
            Material::Mac(mac) => Some(mac),
            _ => None,
        }
    }
}

/// Compares in constant time. Hashing first hides the secret's length too.
pub(super) fn same_secret(a: &[u8], b: &[u8]) -> bool {
    use subtle::ConstantTimeEq;
    Sha256::digest(a)[..].ct_eq(&Sha256::digest(b)[..]).into()
}

/// The keys of each way to authenticate.
///
/// The secret chooses the scheme, never the request, so that a dropped header cannot weaken the
/// check and a public key never serves as an HMAC key.
pub(super) fn prepare(auths: &[Auth], keys: Vec<Key>) -> Result<Vec<Vec<ReadyKey>>, SetupError> {
    let mut ready: Vec<Vec<ReadyKey>> = auths.iter().map(|_| Vec::new()).collect();
    for (index, Key { text, expires }) in keys.into_iter().enumerate() {
        let claims = |auth: &Auth| auth.for_secrets.as_ref().map(|start| text.starts_with(start));
        let wanted = auths.iter().any(|auth| claims(auth) == Some(true)).then_some(true);
        let mut expected = "of a kind that this provider uses".to_owned();
        let mut usable = false;
        for (auth, ready) in auths.iter().zip(&mut ready) {
            if claims(auth) == wanted {
                expected = expectation(auth);
                for material in materials(auth, &text) {
                    usable = true;
                    ready.push(ReadyKey { index, expires, material });
                }
            }
        }
        if !usable {
            let number = index + 1;
            return Err(SetupError::BadSecret { number, expected });
        }
    }
    Ok(ready)
}

fn forms(auth: &Auth) -> &[KeyForm] {
    match auth.scheme {
        _ if !auth.key.is_empty() => &auth.key,
        Scheme::Ed25519 | Scheme::EcdsaP256 => &[KeyForm::Hex, KeyForm::Base64],
        _ => &[KeyForm::Text],
    }
}

fn materials(auth: &Auth, text: &str) -> Vec<Material> {
    let strips = auth.strip.iter();
    let text = strips.fold(text, |text, start| text.strip_prefix(start).unwrap_or(text));
    let mut decoded: Vec<_> = forms(auth).iter().filter_map(|form| form.decode(text)).collect();
    decoded.retain(|bytes| !bytes.is_empty());
    decoded.dedup();
    let mut materials = Vec::new();
    for bytes in decoded {
        let hashes = auth.scheme.hashes().iter();
        materials.extend(hashes.map(|hash| Material::Mac(Mac::new(*hash, &bytes).into())));
        materials.extend(match auth.scheme {
            Scheme::Ed25519 if bytes.len() == 32 => {
                Some(Material::Public(UnparsedPublicKey::new(&ED25519, bytes)))
            }
            Scheme::EcdsaP256 => {
                let point = bytes.strip_prefix(P256_HEADER).unwrap_or(&bytes);
                let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point.to_vec());
                (point.len() == 65).then_some(Material::Public(key))
            }
            Scheme::Token => Some(Material::Token(bytes)),
            Scheme::Basic if bytes.contains(&b':') => Some(Material::Token(bytes)),
            Scheme::Sns | Scheme::Paypal => {
                Certificate::from_pem(&bytes).ok().map(Material::Pinned)
            }
            _ => None,
        });
    }
    materials
}

fn expectation(auth: &Auth) -> String {
    match (auth.scheme, forms(auth)) {
        (Scheme::Ed25519, _) => "an Ed25519 public key of 32 bytes",
        (Scheme::EcdsaP256, _) => "a P-256 public key",
        (Scheme::Basic, _) => "of the form `user:password`",
        (Scheme::Sns | Scheme::Paypal, _) => "a PEM certificate (this provider needs no secret)",
        (_, [KeyForm::Hex]) => "a key in hex",
        (_, [KeyForm::Base64]) => "a key in base64",
        _ => "a text of one character or more",
    }
    .into()
}
