//! The trait for an HTTP client.

use super::frames::{BYTES_PER_POLL, PIECE_OVERHEAD};
use crate::sync::lock;
use futures_lite::future::yield_now;
use sansmcp_core::http::types::{HeaderMap, Request, Response, StatusCode};
use sansmcp_core::http::{Bytes, ExchangeId};
use sansmcp_core::server::HandlerError;
use std::fmt;
use std::sync::{Arc, Mutex};

/// An HTTP client.
///
/// It must not follow redirects, retry or set timeouts. The connection does all three, because it knows which
/// requests may be sent twice. It also keeps the cookies. Your client may decompress bodies, with or without
/// removing `Content-Encoding`, or leave gzip and deflate to the connection. Proxies and TLS are up to your client.
///
/// The example `reqwest_host` implements this trait on reqwest in twenty lines. The implementation below returns a
/// fixed answer:
///
/// ```
/// use sansmcp::hosted::{Bytes, Http, HttpError, Request, ResponseSink};
/// use sansmcp::machine::http::types::{HeaderMap, StatusCode};
///
/// struct Closed;
///
/// impl Http for Closed {
///     async fn exchange(&self, _: Request<Bytes>, sink: &mut ResponseSink) -> Result<(), HttpError> {
///         let mut body = sink.head(StatusCode::SERVICE_UNAVAILABLE, HeaderMap::new());
///         body.write(b"back on Monday").await;
///         Ok(())
///     }
/// }
/// ```
pub trait Http: 'static {
    /// Makes one request, and hands its final response to `sink` as it arrives, whatever its status.
    ///
    /// The request has an absolute URL, and neither `Host` nor `Content-Length`. The future ends with
    /// the body, which may be a stream that lasts for days; any other body is used only then.
    ///
    /// Many run at once, and each is polled only when it is woken: one that has no way to be woken
    /// must wake itself before it gives `Pending`. Dropping the future must abort the request: that
    /// is how a modern server learns that a call is cancelled.
    fn exchange(
        &self,
        request: Request<Bytes>,
        sink: &mut ResponseSink,
    ) -> impl Future<Output = Result<(), HttpError>>;
}

/// Where an [`Http`] client puts a response.
pub struct ResponseSink {
    pub(crate) exchange: ExchangeId,
    pub(crate) queue: ResponseQueue,
    pub(crate) has_head: bool,
}

/// What the exchanges of one connection have received, until the connection gives it to its machine.
pub(crate) type ResponseQueue = Arc<Mutex<Vec<(ExchangeId, ResponsePart)>>>;

pub(crate) enum ResponsePart {
    Head(Response<()>),
    Body(Vec<u8>),
    End(Result<(), HttpError>),
}

impl ResponseSink {
    pub(crate) fn push(&self, part: ResponsePart) {
        lock(&self.queue).push((self.exchange, part));
    }

    /// Passes on the status and the headers, and returns the sink for the body.
    pub fn head(&mut self, status: StatusCode, headers: HeaderMap) -> BodySink<'_> {
        let mut head = Response::new(());
        *head.status_mut() = status;
        *head.headers_mut() = headers;
        self.has_head = true;
        self.push(ResponsePart::Head(head));
        BodySink {
            response: self,
            taken: 0,
        }
    }
}

/// Where an [`Http`] client puts a response's body.
#[derive(Debug)]
pub struct BodySink<'a> {
    response: &'a mut ResponseSink,
    /// Since the last pause.
    taken: usize,
}

impl BodySink<'_> {
    /// Passes on the next piece of the body, of any size and without its transfer coding.
    ///
    /// It returns `Pending` once after every 256 KiB, so that a server which never pauses cannot starve other
    /// tasks. A loop that polls once per frame therefore reads faster with larger pieces.
    pub async fn write(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.response.push(ResponsePart::Body(bytes.into()));
        }
        self.taken += bytes.len() + PIECE_OVERHEAD;
        if self.taken >= BYTES_PER_POLL {
            self.taken = 0;
            yield_now().await;
        }
    }
}

impl fmt::Debug for ResponseSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseSink").finish_non_exhaustive()
    }
}

/// Why an HTTP exchange failed. `?` turns any error into `Broken`, which is why this type does not implement
/// `Error` itself.
///
/// The error's text and its sources go into the error of the call. Keep the URL out, which may hold a secret.
#[derive(Debug)]
#[non_exhaustive]
pub enum HttpError {
    /// No connection could be made, so the server provably never saw the request. A tool call may then be sent again.
    Unsent(HandlerError),
    /// Any other failure. This variant is always safe to return.
    Broken(HandlerError),
}

impl<E: Into<HandlerError>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}
