//! RSA certificates that a request names by URL.
//!
//! A certificate is trusted because it came over HTTPS from one of the provider's exact hosts,
//! so the URL is checked before anything is fetched, and the chain is not.

use ring::signature::{RsaParameters, UnparsedPublicKey};
use rustls_pki_types::{CertificateDer, pem::PemObject};

use crate::providers::SetupError;
use crate::providers::keys::Material;
use crate::providers::proof::{Check, Proof};
use crate::providers::verdict::{Failure, Reason};

/// In DER: the RSA algorithm, then the start of a bit string long enough for 2048 bits.
const RSA_HEADER: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\x03\x82";
/// The bit string's length and its count of unused bits.
const BIT_STRING_REST: usize = 3;
const MAX_URL: usize = 2048;

#[derive(Clone, Debug)]
pub struct Certificate {
    rsa_key: Vec<u8>,
}

impl Certificate {
    /// Reads the first certificate of a PEM file.
    pub fn from_pem(pem: &[u8]) -> Result<Self, SetupError> {
        let read = || {
            let der = CertificateDer::from_pem_slice(pem).ok()?;
            let key = webpki::anchor_from_trusted_cert(&der).ok()?.subject_public_key_info;
            Some(key.strip_prefix(RSA_HEADER)?.get(BIT_STRING_REST..)?.to_vec())
        };
        read().map(|rsa_key| Self { rsa_key }).ok_or(SetupError::BadCertificate)
    }
}

/// What follows `https://host/`, if the URL starts exactly so. That leaves no room for a user or
/// a port, and nothing for two URL parsers to disagree about.
pub fn path_on<'a>(url: &'a str, host: &str) -> Option<&'a str> {
    let path = url.strip_prefix("https://")?.strip_prefix(host)?.strip_prefix('/')?;
    (url.len() <= MAX_URL && path.bytes().all(|byte| byte.is_ascii_graphic())).then_some(path)
}

/// Whether `name` is one path segment, with no query and no escapes.
pub fn is_file_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Checks a signature against the pinned certificates if there are any, else the fetched one.
pub fn prove<'k>(
    check: Check<'_, '_, 'k>,
    url: &str,
    algorithm: &'static RsaParameters,
    message: &[u8],
    signature: &[u8],
) -> Result<Proof<'k>, Failure> {
    let signed_by = |certificate: &Certificate| {
        let key = UnparsedPublicKey::new(algorithm, &certificate.rsa_key);
        key.verify(message, signature).is_ok()
    };
    let proof = if check.keys.is_empty() {
        match check.scope.request.certificate {
            Some(certificate) => signed_by(certificate).then_some(Proof::By(None)),
            None => Some(Proof::NeedsCertificate(url.into())),
        }
    } else {
        check
            .find_key(|key| matches!(&key.material, Material::Pinned(pinned) if signed_by(pinned)))?
            .map(|key| Proof::By(Some(key)))
    };
    proof.ok_or_else(|| {
        Reason::WrongSignature.because(
            "the signature does not match the certificate; check `webhook_id` and any pinned \
             certificate, and that no proxy changes the body",
        )
    })
}
