//! HTTPS for the server and for each client, which finds the server's certificate in a variable.

use rustls::crypto::ring::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

pub const CERTIFICATE: &str = "BENCH_CERTIFICATE";

pub fn certificate() -> String {
    std::env::var(CERTIFICATE).unwrap()
}

/// A new certificate as PEM, and what puts TLS with it on a socket.
pub fn acceptor() -> (
    String,
    impl Fn(TcpStream) -> StreamOwned<ServerConnection, TcpStream> + Send + Sync,
) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(default_provider().into())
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
    roots
        .add(CertificateDer::from_pem_slice(certificate().as_bytes()).unwrap())
        .unwrap();
    ClientConfig::builder_with_provider(default_provider().into())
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
