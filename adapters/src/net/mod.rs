//! What the two HTTP stacks share: the way to a server, and the rules for keeping connections.

mod proxy;
mod settings;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use proxy::{Forward, tunnel_is_open};
pub(crate) use settings::Settings;
#[cfg(feature = "tls")]
pub(crate) use tls::explain_tls;
#[cfg(feature = "oauth")]
pub(crate) use tls::without_bom;

use crate::driver::transport_error;
use crate::sync::lock;
use sansmcp_core::http::End;
use sansmcp_core::http::types::Uri;
use sansmcp_core::http::types::uri::{Authority, Scheme};
use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The most that the head of a response may take.
pub(crate) const HEAD_BYTES: usize = 64 << 10;
const MAX_IDLE: usize = 32;
/// How long an address is tried when the name has others.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Net {
    proxies: proxy::Proxies,
    #[cfg(feature = "tls")]
    tls: tls::Tls,
    connect_timeout: Duration,
}

/// How to make a connection to one origin.
pub(crate) struct Route {
    /// To be tried in order, each for so long.
    pub(crate) addresses: Vec<(SocketAddr, Duration)>,
    proxy: Option<String>,
    /// What to send a proxy to have it open a tunnel.
    pub(crate) tunnel: Option<Vec<u8>>,
    pub(crate) forward: Option<Forward>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<rustls::ClientConnection>,
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// The host without brackets, and the port.
fn place(uri: &Uri) -> (&str, u16) {
    (
        uri.host().unwrap_or_default().trim_matches(['[', ']']),
        uri.port_u16()
            .unwrap_or(if is_https(uri) { 443 } else { 80 }),
    )
}

impl Net {
    /// Blocks: it resolves a name, and may read the system's certificates.
    pub(crate) fn route(&self, uri: &Uri) -> io::Result<Route> {
        #[cfg(not(feature = "tls"))]
        if is_https(uri) {
            return Err(io::Error::other("HTTPS needs the feature `tls` of sansmcp"));
        }
        let proxy = self.proxies.choose(uri)?;
        let (host, port) = place(proxy.as_ref().map_or(uri, |proxy| proxy.uri()));
        let found = (host, port)
            .to_socket_addrs()
            .map_err(|error| io::Error::other(format!("cannot resolve `{host}`: {error}")))?;
        let found: Vec<_> = found.collect();
        // First a quick try of each, in case that one family of addresses leads nowhere.
        let quick = found
            .iter()
            .filter(|_| found.len() > 1)
            .map(|address| (*address, ADDRESS_TIMEOUT));
        let patient = found.first().map(|address| {
            (
                *address,
                self.connect_timeout
                    .clamp(ADDRESS_TIMEOUT, Duration::from_secs(600)),
            )
        });
        Ok(Route {
            addresses: quick.chain(patient).collect(),
            proxy: proxy.as_ref().map(|_| format!("{host}:{port}")),
            tunnel: proxy
                .as_ref()
                .filter(|_| is_https(uri))
                .map(|proxy| proxy::tunnel_request(proxy, uri)),
            forward: proxy
                .as_ref()
                .filter(|_| !is_https(uri))
                .map(|proxy| Forward::new(proxy, uri)),
            #[cfg(feature = "tls")]
            tls: is_https(uri)
                .then(|| self.tls.session(place(uri).0))
                .transpose()?,
        })
    }
}

impl Route {
    /// Says who it was that could not be reached, if that was a proxy.
    pub(crate) fn explain(&self, error: &io::Error) -> io::Error {
        io::Error::other(self.proxy.as_ref().map_or_else(
            || error.to_string(),
            |proxy| format!("the proxy {proxy}: {error}"),
        ))
    }
}

/// The end of an exchange that failed, before or after its request was `sent`.
pub(crate) fn failure(error: io::Error, sent: bool) -> End {
    // With TLS 1.3 a server refuses the client's certificate only after the handshake.
    #[cfg(feature = "tls")]
    if tls::is_refused_certificate(&error) {
        return End::Unsent(transport_error("cannot connect", explain_tls(error)));
    }
    match error.kind() {
        _ if !sent => End::Unsent(transport_error("cannot connect", error)),
        io::ErrorKind::UnexpectedEof => End::Broken(transport_error(
            "the connection broke",
            "the server closed it",
        )),
        _ => End::Broken(transport_error("the connection broke", error)),
    }
}

/// Whether a socket that does not block is open, and has nothing to read.
pub(crate) fn is_idle(socket: &TcpStream) -> bool {
    socket
        .peek(&mut [0])
        .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

pub(crate) struct Origin(bool, Option<Authority>);

impl Origin {
    pub(crate) fn of(uri: &Uri) -> Self {
        Self(is_https(uri), uri.authority().cloned())
    }

    fn is(&self, other: &Self) -> bool {
        self.0 == other.0
            && self.1.as_ref().map(Authority::as_str) == other.1.as_ref().map(Authority::as_str)
    }
}

/// The idle connections; `None` once the client is closed.
pub(crate) struct Pool<C>(Mutex<Option<Vec<(Origin, Instant, C)>>>);

impl<C> Default for Pool<C> {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl<C> Pool<C> {
    pub(crate) fn take(&self, origin: &Origin, is_open: impl Fn(&C) -> bool) -> Option<C> {
        let mut pool = lock(&self.0);
        let idle = pool.as_mut()?;
        loop {
            let (_, since, connection) =
                idle.remove(idle.iter().rposition(|(kept, ..)| kept.is(origin))?);
            // A tool call that crosses the server's close cannot be sent again. Servers mostly close
            // after 5 s or 60 s of silence, so a connection near those ages is not risked.
            if matches!(since.elapsed().as_secs(), 0..4 | 7..55) && is_open(&connection) {
                return Some(connection);
            }
        }
    }

    pub(crate) fn put(&self, origin: Origin, connection: C) {
        if let Some(idle) = &mut *lock(&self.0) {
            if idle.len() == MAX_IDLE {
                idle.remove(0);
            }
            idle.push((origin, Instant::now(), connection));
        }
    }

    pub(crate) fn close(&self) {
        *lock(&self.0) = None;
    }
}
