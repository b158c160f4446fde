//! The one way that Hookmoor makes HTTP clients.

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;

/// The same for every use of TLS.
#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds with nothing more than a C compiler"
)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// It follows no redirect, so a request goes to the host that was checked and no other.
pub fn builder() -> ClientBuilder {
    // An error means that it is installed already.
    let _ = crypto().install_default();
    reqwest::Client::builder()
        .redirect(Policy::none())
        .user_agent(concat!("hookmoor/", env!("CARGO_PKG_VERSION")))
}

/// For talking to Hookmoor itself over plain HTTP: no proxy, and no time spent loading roots.
pub fn local() -> ClientBuilder {
    builder().no_proxy().tls_certs_only([])
}
