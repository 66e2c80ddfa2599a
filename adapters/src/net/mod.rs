//! What the two HTTP stacks share: the way to a server, a connection to it, and the idle ones.

mod dial;
mod origin;
mod pool;
mod proxy;
mod route;
mod settings;
mod stream;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use dial::Socket;
pub(crate) use origin::Origin;
pub(crate) use pool::{KeepAlive, Pool};
pub(crate) use proxy::HEAD_BYTES;
pub(crate) use route::Net;
#[cfg(feature = "smol")]
pub(crate) use route::Route;
pub(crate) use settings::Settings;
pub(crate) use stream::{Stream, is_idle};
#[cfg(feature = "oauth")]
pub(crate) use tls::without_bom;

use crate::driver::transport_error;
use sansmcp_core::http::End;
use sansmcp_core::http::types::request::Parts;
use std::io;

/// Room enough for the head of a request, with what an HTTP library adds to it.
pub(crate) fn head_bytes(head: &Parts) -> usize {
    let lines = head
        .headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + 4);
    lines.sum::<usize>()
        + head
            .uri
            .path_and_query()
            .map_or(0, |path| path.as_str().len())
        + 512
}

/// The end of an exchange that failed, before or after its request was `sent`.
pub(crate) fn failure(error: io::Error, sent: bool) -> End {
    // With TLS 1.3 a server refuses the client's certificate only after the handshake.
    #[cfg(feature = "tls")]
    if tls::is_refused_certificate(&error) {
        return End::Unsent(transport_error("cannot connect", tls::explain_tls(error)));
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
