use super::transport::{BYTES_IN_A_TURN, BYTES_OF_A_PIECE};
use crate::sync::lock;
use sansmcp_core::http::Bytes;
use sansmcp_core::http::types::{HeaderMap, Request, Response, StatusCode};
use sansmcp_core::server::HandlerError;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::{fmt, mem};

/// An HTTP client.
///
/// It must follow no redirect, retry nothing and set no timeout: the connection does all three, and
/// knows which requests may be sent twice. It may decompress bodies, with or without removing
/// `Content-Encoding`, or leave gzip and deflate to the connection, which also keeps the cookies.
/// Proxies and TLS are its own affair.
///
/// The repository's example `reqwest_host` has one of twenty lines on reqwest. This one answers by itself:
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
pub struct ResponseSink(Arc<Mutex<Arrived>>);

/// What the exchange that was last polled has handed in.
#[derive(Default)]
pub(crate) struct Arrived {
    pub(crate) head: Option<Response<()>>,
    pub(crate) body: Vec<u8>,
}

impl ResponseSink {
    pub(crate) fn new(arrived: Arc<Mutex<Arrived>>) -> Self {
        Self(arrived)
    }

    /// Takes the status and the headers, and gives what takes the body.
    pub fn head(&mut self, status: StatusCode, headers: HeaderMap) -> BodySink<'_> {
        let mut head = Response::new(());
        (*head.status_mut(), *head.headers_mut()) = (status, headers);
        lock(&self.0).head = Some(head);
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
    /// Takes the next piece, of any size, without its transfer coding.
    ///
    /// After each 256 KiB it is `Pending` once, so that a server which never pauses holds nothing up.
    /// A loop that polls once a frame therefore reads faster with larger pieces.
    pub async fn write(&mut self, bytes: &[u8]) {
        lock(&self.response.0).body.extend_from_slice(bytes);
        self.taken += bytes.len() + BYTES_OF_A_PIECE;
        let mut must_pause = self.taken >= BYTES_IN_A_TURN;
        if must_pause {
            self.taken = 0;
        }
        poll_fn(|cx| {
            if !mem::take(&mut must_pause) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}

impl fmt::Debug for ResponseSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseSink").finish_non_exhaustive()
    }
}

/// Why an exchange failed. `?` makes a `Broken` of any error, which is why it is no `Error` itself.
///
/// The error's text and its sources go into the error of the call. Keep the URL out, which may hold a secret.
#[derive(Debug)]
#[non_exhaustive]
pub enum HttpError {
    /// No connection could be made, so the server provably never saw the request. A tool call may then be sent again.
    Unsent(HandlerError),
    /// Anything else. This is always safe to say.
    Broken(HandlerError),
}

impl<E: Into<HandlerError>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}
