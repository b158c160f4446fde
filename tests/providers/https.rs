//! Intake over TLS.

use std::io;

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;

use super::support::*;
use crate::harness::*;

type Secure = Connection<StreamOwned<ClientConnection, std::net::TcpStream>>;

fn connect(engine: &Engine, trusted: &Authority) -> Secure {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(trusted.pem().as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let client = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    Connection(StreamOwned::new(client, engine.connect().0))
}

fn post(connection: &mut Secure) -> io::Result<u16> {
    Ok(connection.send(&Webhook::payment("evt_1"))?.status)
}

#[test]
fn a_renewed_certificate_goes_live_by_itself_and_half_a_renewal_does_not() {
    let (old, new) = (Authority::new(), Authority::new());
    let project = project(&stripe("[tls]\ncertificate = 'chain.pem'\nkey = 'key.pem'"));
    let (certificate, key) = old.issue("localhost");
    project.write("chain.pem", certificate);
    project.write("key.pem", key);
    let engine = project.start();
    let mut kept_open = connect(&engine, &old);
    assert_eq!(post(&mut kept_open).unwrap(), 200);
    assert!(engine.connect().send(&Webhook::payment("evt_plain")).is_err());

    let (certificate, key) = new.issue("localhost");
    engine.write("chain.pem", certificate);
    engine.until_logged(&["the old certificate keeps serving"]);
    assert_eq!(post(&mut connect(&engine, &old)).unwrap(), 200);
    assert!(post(&mut connect(&engine, &new)).is_err());

    engine.write("key.pem", key);
    engine.until_logged(&["a new TLS certificate is live"]);
    assert_eq!(post(&mut connect(&engine, &new)).unwrap(), 200);
    assert_eq!(post(&mut kept_open).unwrap(), 200);

    engine.write("event.json", r#"{"id":"evt_2"}"#);
    engine.cli(&["send", "stripe", "event.json"]);
    assert_eq!(column(&events(&engine, "stripe"), "id"), ["evt_1", "evt_2"]);
}
