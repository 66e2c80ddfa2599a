//! HTTPS for the server and for each client, which finds the server's certificate in a variable.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

pub const CERTIFICATE: &str = "BENCH_CERTIFICATE";

#[allow(deprecated, reason = "it is the one that sansmcp uses")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn certificate() -> String {
    std::env::var(CERTIFICATE).unwrap_or_default()
}

/// A new certificate as PEM, and what puts TLS with it on a socket.
pub fn acceptor() -> (
    String,
    impl Fn(TcpStream) -> StreamOwned<ServerConnection, TcpStream> + Send + Sync,
) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let config = Arc::new(config.unwrap());
    (made.cert.pem(), move |socket| {
        StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket)
    })
}

pub fn client_config() -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::from_pem_slice(certificate().as_bytes()));
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}

pub fn connect(socket: TcpStream) -> impl Read + Write {
    let session = ClientConnection::new(Arc::new(client_config()), "127.0.0.1".try_into().unwrap());
    let mut stream = StreamOwned::new(session.unwrap(), socket);
    stream.flush().unwrap();
    stream
}
