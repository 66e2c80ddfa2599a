//! TLS settings, and the explaining of its failures.

use crate::error::invalid;
use crate::sync::lock;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, TrustAnchor};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use sansmcp_core::Result;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

/// What a handshake with one server starts from.
pub(super) type Handshake = (Arc<ClientConfig>, ServerName<'static>);

#[derive(Clone)]
pub(super) struct Tls {
    roots: RootCertStore,
    pub(super) identity: Option<Arc<SingleCertAndKey>>,
    /// Made for the first HTTPS connection, since reading the system's certificates takes a while.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            roots: RootCertStore::empty(),
            identity: None,
            config: OnceLock::new(),
        }
    }
}

/// The one that the program has installed, or else ring, which builds in a fraction of aws-lc's time.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange; a program that wants it installs aws-lc"
)]
fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

/// The system's trust store, read once for all clients. If none could be read, the next tries again.
fn system_roots() -> &'static [TrustAnchor<'static>] {
    static ROOTS: Mutex<&[TrustAnchor<'static>]> = Mutex::new(&[]);
    let mut roots = lock(&ROOTS);
    if roots.is_empty() {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        *roots = Box::leak(store.roots.into());
    }
    *roots
}

fn borrow<'a>(root: &'a TrustAnchor<'_>) -> TrustAnchor<'a> {
    TrustAnchor {
        subject: root.subject.as_ref().into(),
        subject_public_key_info: root.subject_public_key_info.as_ref().into(),
        name_constraints: root.name_constraints.as_deref().map(Into::into),
    }
}

pub(crate) fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(pem)
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(invalid(format!("{what} is not a certificate in PEM form"))),
    }
}

impl Tls {
    pub(super) fn trust(&mut self, pem: &[u8]) -> Result<()> {
        let mut roots = certificates(pem, "the root certificate")?.into_iter();
        roots
            .try_for_each(|root| self.roots.add(root))
            .map_err(|error| invalid(format!("the root certificate is invalid: {error}")))
    }

    pub(super) fn identify(&mut self, chain: &[u8], key: &[u8]) -> Result<()> {
        let chain = certificates(chain, "the client certificate")?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| invalid("the client key is not an unencrypted private key in PEM form"))?;
        let pair =
            CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => {
                    invalid("the client key does not match the client certificate")
                }
                other => invalid(format!(
                    "the client certificate or its key is invalid: {other}"
                )),
            })?;
        self.identity = Some(Arc::new(pair.into()));
        Ok(())
    }

    pub(super) fn handshake(&self, host: &str) -> io::Result<Handshake> {
        let config = self.config.get_or_init(|| {
            let mut roots = self.roots.clone();
            roots.extend(system_roots().iter().map(borrow));
            let builder = ClientConfig::builder_with_provider(provider());
            let builder = builder
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots);
            Ok(Arc::new(match self.identity.clone() {
                Some(identity) => builder.with_client_cert_resolver(identity),
                None => builder.with_no_client_auth(),
            }))
        });
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok((config.clone().map_err(io::Error::other)?, name))
    }
}

fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

pub(super) fn is_refused_certificate(error: &io::Error) -> bool {
    use AlertDescription::*;
    matches!(
        cause(error),
        Some(rustls::Error::AlertReceived(
            CertificateRequired
                | BadCertificate
                | UnknownCA
                | CertificateUnknown
                | CertificateExpired
                | CertificateRevoked
        ))
    )
}

pub(super) fn explain_tls(error: io::Error) -> io::Error {
    const WAY_OUT: &str = "to trust a private CA, give its certificate to `Builder::root_certificates`, or to the command's `--cacert`";
    let why = match cause(&error) {
        _ if is_refused_certificate(&error) => {
            format!("{error} (the server wants a client certificate that it trusts)")
        }
        // The second is what a CA with the name of a trusted one gets.
        Some(rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        )) => {
            format!("the server's certificate is not signed by a trusted root; {WAY_OUT}")
        }
        // rustls has no variant for it, and `openssl req -x509` makes such a one by default.
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(other)))
            if other.to_string().contains("CaUsedAsEndEntity") =>
        {
            format!(
                "the server presents a CA certificate as its own, but needs one without `CA:TRUE`; {WAY_OUT}"
            )
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            format!("{error} (the server may speak http://, not https://)")
        }
        _ => error.to_string(),
    };
    io::Error::other(format!("TLS failed: {why}"))
}
