//! The certificate that intake presents. It follows its files, so a renewal needs no restart.

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::Tls;
use crate::http_client::crypto;

#[derive(Debug)]
pub struct Identity {
    files: Tls,
    current: ArcSwap<CertifiedKey>,
    /// So that a bad renewal is logged once.
    complaint: Mutex<Option<String>>,
}

impl Identity {
    pub fn load(files: &Tls) -> anyhow::Result<Self> {
        Ok(Self {
            files: files.clone(),
            current: ArcSwap::from_pointee(read(files)?),
            complaint: Mutex::default(),
        })
    }

    pub fn refresh(&self) {
        let mut complaint = self.complaint.lock();
        match read(&self.files) {
            Ok(read) => {
                *complaint = None;
                if read.cert != self.current.load().cert {
                    self.current.store(Arc::new(read));
                    tracing::info!("a new TLS certificate is live");
                }
            }
            Err(error) => {
                let reason = format!("{error:#}");
                if complaint.replace(reason.clone()).is_none_or(|last| last != reason) {
                    tracing::error!(
                        reason,
                        "the TLS files were refused, and the old certificate keeps serving"
                    );
                }
            }
        }
    }

    pub fn server_config(self: Arc<Self>) -> ServerConfig {
        ServerConfig::builder_with_provider(Arc::new(crypto()))
            .with_safe_default_protocol_versions()
            .expect("ring has suites for the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self)
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

fn read(Tls { certificate, key }: &Tls) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| {
        format!("cannot read {}; `tls.certificate` must be a PEM chain", certificate.display())
    })?;
    // Its error could quote a line of the key.
    let private = PrivateKeyDer::from_pem_file(key).ok();
    let private = private.with_context(|| {
        format!("cannot read {}; `tls.key` must be an unencrypted PEM key", key.display())
    })?;
    CertifiedKey::from_der(chain, private, &crypto()).with_context(|| {
        format!(
            "{} is not the key of the first certificate in {}",
            key.display(),
            certificate.display()
        )
    })
}
