//! The trait for a transport of frames.

use std::io;
use std::task::{Context, Poll};

/// The buffer of a byte stream that is read.
pub(crate) const READ_BYTES: usize = 64 << 10;

/// How much is read in one poll. A server that never pauses must not starve the timers, nor the host's other tasks.
pub(crate) const BYTES_PER_POLL: usize = 256 << 10;
/// What a piece counts as beyond its bytes, so that empty ones end a poll too.
pub(crate) const PIECE_OVERHEAD: usize = 512;

pub(crate) type BoxTransport = Box<dyn Transport + Send>;

/// Carries frames to a server and back, in order: a socket, a pair of pipes, a WebSocket.
///
/// No method may block. A method that returns `Pending` must wake the waker when it can continue. That is
/// unnecessary if you poll the connection regularly anyway, because each poll calls
/// [`poll_receive`](Self::poll_receive).
///
/// An error other than `Interrupted` ends the connection, and with it the client. Its text goes into the errors of the
/// calls, so it should hold no secret. The transport is dropped once it is closed.
///
/// ```
/// use sansmcp::hosted::{Received, Transport};
/// use std::io::{self, Read, Write};
/// use std::task::{Context, Poll};
///
/// /// A socket that is set not to block, for a loop that polls once a frame.
/// struct Socket(std::net::TcpStream, Box<[u8]>);
///
/// fn unless_blocked<T>(outcome: io::Result<T>) -> Poll<io::Result<T>> {
///     match outcome {
///         Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
///         outcome => Poll::Ready(outcome),
///     }
/// }
///
/// impl Transport for Socket {
///     fn poll_receive(&mut self, _: &mut Context<'_>) -> Poll<io::Result<Received<'_>>> {
///         unless_blocked(self.0.read(&mut self.1)).map_ok(|count| Received::Bytes(&self.1[..count]))
///     }
///
///     fn poll_send(&mut self, _: &mut Context<'_>, lines: &[u8]) -> Poll<io::Result<usize>> {
///         unless_blocked(self.0.write(lines))
///     }
/// }
/// ```
pub trait Transport: 'static {
    /// Gives what the server has sent next. It is not called again after the end or an error.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Received<'_>>>;

    /// Takes bytes from the start of `lines`, and says how many, as `poll_write` does.
    ///
    /// `lines` is one or more frames. Each is UTF-8, and ends with its only line feed. A carrier of
    /// messages sends the first without that line feed, and gives its length with it.
    ///
    /// Take only what can go out now, and give `Pending` rather than queue it. What is not taken is
    /// offered again, except a frame that is not begun by the end of its call, which is then known not to have run.
    fn poll_send(&mut self, cx: &mut Context<'_>, lines: &[u8]) -> Poll<io::Result<usize>>;

    /// Sends on what has been taken. It is polled until it is ready, once there is nothing more to take.
    fn poll_flush(&mut self, _cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Hangs up, after the last frame or after an error. The server's output is still read meanwhile.
    ///
    /// The last frames and this have [`Limits::exit_timeout`](crate::Limits) between them; a
    /// transport that takes longer is just dropped. An error goes to `Client::close`.
    fn poll_close(&mut self, _cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The server's process, for [`Client::process_id`](crate::Client::process_id). With one,
    /// [`poll_close`](Self::poll_close) has twice `exit_timeout` and 2 s more to end it.
    fn process_id(&self) -> Option<u32> {
        None
    }
}

/// What a [`Transport`] has received. It is used at once, so it may borrow the transport's buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received<'a> {
    /// Any piece of a stream that has a frame on each line. An empty one is the end, as a read of 0 is.
    Bytes(&'a [u8]),
    /// One whole frame, which may have line breaks.
    Frame(&'a [u8]),
    /// The server has hung up.
    End,
}

impl<T: Transport + ?Sized> Transport for Box<T> {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Received<'_>>> {
        T::poll_receive(self, cx)
    }

    fn poll_send(&mut self, cx: &mut Context<'_>, lines: &[u8]) -> Poll<io::Result<usize>> {
        T::poll_send(self, cx, lines)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        T::poll_flush(self, cx)
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        T::poll_close(self, cx)
    }

    fn process_id(&self) -> Option<u32> {
        T::process_id(self)
    }
}

/// The first of `lines`, with its line feed.
pub(crate) fn first_frame(lines: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    // Reading a slice cannot fail, and this finds the line's end by `memchr`.
    let _ = io::BufRead::read_until(&mut &*lines, b'\n', &mut frame);
    frame
}

/// What was interrupted is tried again in the next poll, so that timers can fire in between.
#[inline]
pub(crate) fn unless_interrupted<T>(
    outcome: Poll<io::Result<T>>,
    cx: &mut Context<'_>,
) -> Poll<io::Result<T>> {
    match outcome {
        Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        outcome => outcome,
    }
}
