//! A connection to an HTTP server, through any proxy and TLS.

use super::dial::dial;
use super::head::{HEAD_BYTES, final_status};
use super::route::Route;
use super::socket::Socket;
use crate::transport::http::HttpError;
use futures_lite::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub(crate) struct Stream {
    pub(super) socket: Socket,
    #[cfg(feature = "tls")]
    tls: Option<Box<futures_rustls::client::TlsStream<Socket>>>,
    /// What the server sent while a request was still being written. It is read first.
    early_response: Vec<u8>,
    /// A request was cut short, so no more is written and the connection is not reused.
    has_stopped_writing: bool,
}

trait ReadWrite: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> ReadWrite for T {}

impl Stream {
    pub(crate) async fn open(route: &Route) -> io::Result<Self> {
        let socket = dial(route).await;
        let socket = socket.map_err(|error| match &route.proxy {
            Some(proxy) => io::Error::other(format!("the proxy {proxy}: {error}")),
            None => error,
        })?;
        let mut socket = Socket(Arc::new(socket));
        if let Some(request) = &route.tunnel {
            open_tunnel(&mut socket, request).await?;
        }
        Ok(Self {
            #[cfg(feature = "tls")]
            tls: match route.tls.clone() {
                Some((config, name)) => {
                    let connector = futures_rustls::TlsConnector::from(config);
                    let handshake = connector.connect(name, socket.clone()).await;
                    Some(Box::new(handshake.map_err(super::tls::explain_tls)?))
                }
                None => None,
            },
            socket,
            early_response: Vec::new(),
            has_stopped_writing: false,
        })
    }

    fn io(&mut self) -> Pin<&mut dyn ReadWrite> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return Pin::new(&mut **tls);
        }
        Pin::new(&mut self.socket)
    }

    /// Whether it is open and has nothing to read, so that it can take another request.
    pub(crate) fn is_idle(&self) -> bool {
        let would_block = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        !self.has_stopped_writing
            && !self.has_buffered_input()
            && self.socket.tcp().peek(&mut [0]).is_err_and(would_block)
    }

    /// Whether a read would give something even if the socket has nothing.
    pub(super) fn has_buffered_input(&self) -> bool {
        #[cfg(feature = "tls")]
        if self
            .tls
            .as_ref()
            .is_some_and(|tls| !tls.get_ref().1.wants_read())
        {
            return true;
        }
        !self.early_response.is_empty()
    }

    /// Reads what the server has sent. 0 is the end.
    pub(crate) async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.early_response.is_empty() {
            let count = io::Read::read(&mut &*self.early_response, buffer)?;
            self.early_response.drain(..count);
            return Ok(count);
        }
        match self.io().read(buffer).await {
            // Many servers end TLS without saying so.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            outcome => outcome,
        }
    }

    /// Writes a part of a request.
    ///
    /// A server may refuse a request without reading it all (RFC 9112, 9.5). Its response is what counts
    /// then, so this never fails: it stops writing, and leaves the response or the error to [`read`](Self::read).
    pub(crate) async fn write(&mut self, mut bytes: &[u8]) {
        poll_fn(|cx| {
            if self.has_stopped_writing {
                return Poll::Ready(());
            }
            match self.poll_write_all(cx, &mut bytes) {
                Poll::Ready(outcome) => self.has_stopped_writing = outcome.is_err(),
                Poll::Pending => {
                    ready!(self.poll_refusal(cx));
                    self.has_stopped_writing = true;
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    fn poll_write_all(&mut self, cx: &mut Context<'_>, bytes: &mut &[u8]) -> Poll<io::Result<()>> {
        while !bytes.is_empty() {
            let count = ready!(self.io().poll_write(cx, bytes))?;
            *bytes = &bytes[count..];
        }
        self.io().poll_flush(cx)
    }

    /// Ready if the server has answered with a failure, or has hung up.
    fn poll_refusal(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut buffer = [0; 4096];
        loop {
            match final_status(&self.early_response) {
                // The server still wants the body, and the pending write will wake the task.
                Ok(Some(status)) if status.is_success() => return Poll::Pending,
                Ok(None) if self.early_response.len() < HEAD_BYTES => {}
                _ => return Poll::Ready(()),
            }
            match ready!(self.io().poll_read(cx, &mut buffer)) {
                Ok(count @ 1..) => self.early_response.extend(&buffer[..count]),
                _ => return Poll::Ready(()),
            }
        }
    }
}

async fn open_tunnel(socket: &mut Socket, request: &[u8]) -> io::Result<()> {
    socket.write_all(request).await?;
    // The server speaks only after the TLS handshake has begun, so all of this is the proxy's.
    let mut reply = vec![0; HEAD_BYTES];
    let mut filled = 0;
    let why = loop {
        match final_status(&reply[..filled]) {
            Ok(Some(status)) if status.is_success() => return Ok(()),
            Ok(Some(status)) => break format!("the proxy refused the tunnel with HTTP {status}"),
            Ok(None) if filled < reply.len() => {}
            _ => break "the proxy's reply is not HTTP".into(),
        }
        match socket.read(&mut reply[filled..]).await? {
            0 => break "the proxy closed the connection".into(),
            count => filled += count,
        }
    };
    Err(io::Error::other(why))
}

/// The error of an exchange that had a connection.
pub(crate) fn exchange_error(error: io::Error) -> HttpError {
    // With TLS 1.3 a server refuses the client's certificate only after the handshake.
    #[cfg(feature = "tls")]
    if super::tls::is_refused_certificate(&error) {
        return HttpError::Unsent(super::tls::explain_tls(error).into());
    }
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the server closed it".into(),
        _ => error.into(),
    }
}
