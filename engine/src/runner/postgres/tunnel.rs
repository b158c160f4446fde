//! TLS to a server that must be vouched for by `sslrootcert`, and by nothing else.
//!
//! sqlx would trust the system's roots as well, so under `verify-ca` anyone's public certificate
//! would pass. It takes no TLS config and no stream, so we make the connection and hand it over
//! through a socket in a private folder.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::http_client::crypto;

/// The protocol's `SSLRequest`: its length, then its code.
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

#[derive(Debug)]
pub struct Tunnel {
    pub root: PathBuf,
    pub check_name: bool,
    /// Our own certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Where to connect, if not to the host's name.
    pub address: Option<String>,
}

impl Tunnel {
    pub async fn connect<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        options: PgConnectOptions,
        connect: impl Fn(PgConnectOptions) -> F,
    ) -> sqlx::Result<T> {
        let mut remote =
            self.handshake(options.get_host().trim_matches(['[', ']']), options.get_port()).await?;
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let listener =
            UnixListener::bind(folder.path().join(format!(".s.PGSQL.{}", options.get_port())))?;
        let options = options.socket(folder.path()).ssl_mode(PgSslMode::Disable);
        let carry = async {
            let (mut local, _) = listener.accept().await?;
            tokio::spawn(async move { copy_bidirectional(&mut local, &mut remote).await });
            Ok(())
        };
        tokio::try_join!(connect(options), carry).map(|(connection, ())| connection)
    }

    async fn handshake(&self, host: &str, port: u16) -> io::Result<TlsStream<TcpStream>> {
        let config = self.config().map_err(|error| io::Error::other(format!("{error:#}")))?;
        let mut stream =
            TcpStream::connect((self.address.as_deref().unwrap_or(host), port)).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&ASK_FOR_TLS).await?;
        if stream.read_u8().await? != b'S' {
            return Err(io::Error::other("the server does not support TLS"));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }

    /// Read for each connection, so that renewed files need no restart.
    fn config(&self) -> anyhow::Result<ClientConfig> {
        let unreadable = |path: &PathBuf| anyhow::anyhow!("cannot read {} as PEM", path.display());
        let certificates = |path| -> anyhow::Result<Vec<_>> {
            CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|_| unreadable(path))
        };
        let (trusted, mut roots) = (certificates(&self.root)?, RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        let algorithms = crypto().signature_verification_algorithms;
        let verifier = OwnRoots { trusted, roots, check_name: self.check_name, algorithms };
        let config = ClientConfig::builder_with_provider(Arc::new(crypto()))
            .with_safe_default_protocol_versions()?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = &self.identity else {
            return Ok(config.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|_| unreadable(key))?;
        Ok(config.with_client_auth_cert(certificates(chain)?, key)?)
    }
}

#[derive(Debug)]
struct OwnRoots {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for OwnRoots {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(server)?;
        // libpq lets a self-signed certificate be its own root, which webpki refuses.
        if !self.trusted.contains(server) {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        if self.check_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, server, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, server, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
