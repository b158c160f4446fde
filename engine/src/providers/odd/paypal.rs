//! `PayPal`: RSA over two headers, the webhook's id and the body's CRC-32.

use ring::signature::RSA_PKCS1_2048_8192_SHA256;

use super::certificate;
use crate::providers::proof::{Check, Proof};
use crate::providers::verdict::{Failure, Reason};

const HOSTS: [&str; 4] =
    ["api.paypal.com", "api-m.paypal.com", "api.sandbox.paypal.com", "api-m.sandbox.paypal.com"];

pub fn prove<'k>(check: Check<'_, '_, 'k>) -> Result<Proof<'k>, Failure> {
    let signatures = check.signatures()?;
    let scope = check.scope;
    let header = |name| {
        let value = scope.request.header(name).filter(|value| !value.contains('|'));
        value.ok_or_else(|| {
            Reason::MalformedSignature.because(format!("the header {name} is missing or malformed"))
        })
    };
    if !header("paypal-auth-algo")?.eq_ignore_ascii_case("SHA256withRSA") {
        return Err(Reason::MalformedSignature.because("paypal-auth-algo is not SHA256withRSA"));
    }
    let url = header("paypal-cert-url")?;
    let path = HOSTS.iter().find_map(|host| certificate::path_on(url, host));
    let name = path.and_then(|path| path.strip_prefix("v1/notifications/certs/"));
    if !name.is_some_and(certificate::is_file_name) {
        return Err(Reason::UntrustedUrl.because(
            "paypal-cert-url is not one of PayPal's certificate addresses, so it was not fetched",
        ));
    }
    let mut crc = flate2::Crc::new();
    crc.update(scope.content.bytes);
    let message = format!(
        "{}|{}|{}|{}",
        header("paypal-transmission-id")?,
        header("paypal-transmission-time")?,
        scope.endpoint.options.webhook_id.as_deref().unwrap_or_default(),
        crc.sum(),
    );
    certificate::prove(check, url, &RSA_PKCS1_2048_8192_SHA256, message.as_bytes(), &signatures[0])
}
