//! Finds the route to a server: its addresses, or those of a proxy, and what to do once connected.

use super::origin::{Origin, host_and_port, is_https};
use super::proxy::{self, Proxies};
use sansmcp_core::http::types::{HeaderValue, Uri};
use sansmcp_core::{Error, Limits, Result};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

/// A client's settings for proxies and TLS.
#[derive(Clone)]
pub(crate) struct Network {
    proxies: Proxies,
    #[cfg(feature = "tls")]
    tls: super::tls::Tls,
    /// The way to the origin of `server`, in place of TCP.
    unix_socket: Option<PathBuf>,
    server: Option<Origin>,
    connect_timeout: Duration,
    /// The first setting that was wrong.
    error: Option<Error>,
    /// The name of a setting that was made, and that the user's own HTTP client would ignore.
    custom_setting: Option<&'static str>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            proxies: Proxies::default(),
            #[cfg(feature = "tls")]
            tls: super::tls::Tls::default(),
            unix_socket: None,
            server: None,
            connect_timeout: Limits::default().connect_timeout,
            error: None,
            custom_setting: None,
        }
    }
}

/// How to make a connection to one origin.
pub(crate) struct Route {
    pub(super) addresses: Vec<SocketAddr>,
    /// In place of those.
    #[cfg_attr(not(unix), expect(dead_code))]
    pub(super) unix_socket: Option<PathBuf>,
    /// How long they are tried.
    pub(super) timeout: Duration,
    /// The proxy's host and port, for errors.
    pub(super) proxy: Option<String>,
    /// What to send the proxy to have it open a tunnel.
    pub(super) tunnel: Option<Vec<u8>>,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<super::tls::Handshake>,
}

/// A proxy that forwards plain HTTP. It is sent each request with the whole URL (RFC 9112, 3.2.2).
pub(crate) struct ForwardProxy {
    pub(crate) uri: Uri,
    pub(crate) authorization: Option<HeaderValue>,
}

impl Network {
    pub(crate) fn use_proxy(&mut self, url: Option<&str>) {
        self.custom_setting = self.custom_setting.or(url.and(Some("proxy")));
        self.proxies = url.map_or(Proxies::None, |url| Proxies::Fixed(url.into()));
    }

    #[cfg(unix)]
    pub(crate) fn use_unix_socket(&mut self, path: PathBuf) {
        self.custom_setting = Some("unix_socket");
        self.unix_socket = Some(path);
    }

    #[cfg(all(unix, feature = "group"))]
    pub(crate) fn has_unix_socket(&self) -> bool {
        self.unix_socket.is_some()
    }

    pub(crate) fn set_server(&mut self, uri: &Uri) {
        self.server = Some(Origin::of(uri));
    }

    fn unix_socket_for(&self, uri: &Uri) -> Option<&PathBuf> {
        self.unix_socket
            .as_ref()
            .filter(|_| self.server == Some(Origin::of(uri)))
    }

    fn proxy_for(&self, uri: &Uri) -> io::Result<Option<sansmcp_core::http::Endpoint>> {
        match self.unix_socket_for(uri) {
            Some(_) => Ok(None),
            None => self.proxies.choose(uri),
        }
    }

    #[cfg(feature = "tls")]
    pub(crate) fn trust(&mut self, pem: &[u8]) {
        self.custom_setting = Some("root_certificates");
        self.error = self.error.take().or(self.tls.trust(pem).err());
    }

    #[cfg(feature = "tls")]
    pub(crate) fn identify(&mut self, chain: &[u8], key: &[u8]) {
        self.custom_setting = Some("client_certificate");
        self.error = self.error.take().or(self.tls.identify(chain, key).err());
    }

    #[cfg(all(feature = "tls", feature = "group"))]
    pub(crate) fn has_client_certificate(&self) -> bool {
        self.tls.identity.is_some()
    }

    /// Completes the settings, and fails if one of them was wrong.
    pub(crate) fn finish(mut self, limits: &Limits) -> Result<Self> {
        self.connect_timeout = limits.connect_timeout;
        self.error.take().map_or(Ok(self), Err)
    }

    /// For a client with the user's own HTTP client: fails if a setting was made that it would ignore.
    pub(crate) fn refuse_settings(&self) -> Result<()> {
        match self.custom_setting {
            Some(name) => Err(crate::error::invalid(format!(
                "`{name}` does not apply to an HTTP client of your own: set it on that client"
            ))),
            None => Ok(()),
        }
    }

    /// The proxy that forwards requests to `uri`, if there is one. HTTPS goes through a tunnel instead.
    pub(crate) fn forward_proxy(&self, uri: &Uri) -> io::Result<Option<ForwardProxy>> {
        let proxy = self.proxy_for(uri)?.filter(|_| !is_https(uri));
        Ok(proxy.map(|proxy| ForwardProxy {
            uri: proxy.uri().clone(),
            authorization: proxy::authorization(&proxy),
        }))
    }

    /// Blocks: it resolves a name, and may read the system's certificates.
    pub(crate) fn route(&self, uri: &Uri) -> io::Result<Route> {
        #[cfg(not(feature = "tls"))]
        if is_https(uri) {
            return Err(io::Error::other("HTTPS needs the feature `tls` of sansmcp"));
        }
        let proxy = self.proxy_for(uri)?;
        let (host, port) = host_and_port(proxy.as_ref().map_or(uri, |proxy| proxy.uri()));
        let unix_socket = self.unix_socket_for(uri).cloned();
        let unresolved = |error| io::Error::other(format!("cannot resolve `{host}`: {error}"));
        let addresses = match unix_socket {
            Some(_) => Vec::new(),
            None => (host, port)
                .to_socket_addrs()
                .map_err(unresolved)?
                .collect(),
        };
        let tunnel = proxy.as_ref().filter(|_| is_https(uri));
        Ok(Route {
            addresses,
            unix_socket,
            timeout: self
                .connect_timeout
                .clamp(Duration::from_secs(2), Duration::from_secs(600)),
            proxy: proxy.as_ref().map(|_| format!("{host}:{port}")),
            tunnel: tunnel.map(|proxy| proxy::tunnel_request(proxy, uri)),
            #[cfg(feature = "tls")]
            tls: is_https(uri)
                .then(|| self.tls.handshake(host_and_port(uri).0))
                .transpose()?,
        })
    }
}
