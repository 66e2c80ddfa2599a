//! A transport of whole frames, for a server in this process, or for one whose messages you pass on yourself.
//!
//! ```
//! use sansmcp::{blocking::Client, channel, json};
//!
//! let (channel, peer) = channel::pair();
//! std::thread::spawn(move || {
//!     while let Some(frame) = peer.recv() {
//!         let request: serde_json::Value = serde_json::from_slice(&frame).unwrap();
//!         let result = json!({"supportedVersions": ["2026-07-28"], "capabilities": {}});
//!         peer.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string());
//!     }
//! });
//! let client = Client::connect(channel)?;
//! assert!(client.protocol_version().is_modern());
//! # Ok::<(), sansmcp::Error>(())
//! ```

use super::frames::{BoxTransport, Received, Transport, first_frame};
use crate::driver::Driver;
use async_channel::{Receiver, Sender, unbounded};
use futures_lite::StreamExt;
use futures_lite::future::block_on;
use sansmcp_core::{Error, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, ready};
use std::{fmt, io};

/// With more than this waiting for the server, the client's requests stay with the client.
const FULL_BYTES: usize = 64 << 10;
/// With more than this waiting for the client, a peer that sends helps to read.
const FULL_FRAMES: usize = 16;

/// Creates a channel. A client connects to one end, and your server uses the other.
pub fn pair() -> (Channel, Peer) {
    let (to_client, from_server) = unbounded();
    let (to_server, from_client) = unbounded();
    let (receipts, taken) = unbounded();
    let client = Arc::<OnceLock<_>>::default();
    let client_end = ClientEnd {
        to_server,
        from_server: Box::pin(from_server),
        taken: Box::pin(taken),
        bytes_waiting: 0,
        frame: Vec::new(),
    };
    let server_end = ServerEnd {
        to_client,
        from_client,
        receipts,
        client: client.clone(),
    };
    let channel = Channel {
        end: client_end,
        client,
    };
    (channel, Peer(Arc::new(server_end)))
}

/// The client's end of a channel.
pub struct Channel {
    end: ClientEnd,
    client: Arc<OnceLock<Weak<Driver>>>,
}

impl Channel {
    /// `driver` is that of the connection which will poll the transport.
    pub(crate) fn connect(self, driver: &Arc<Driver>) -> BoxTransport {
        self.client.get_or_init(|| Arc::downgrade(driver));
        Box::new(self.end)
    }
}

struct ClientEnd {
    to_server: Sender<Vec<u8>>,
    from_server: Pin<Box<Receiver<Vec<u8>>>>,
    /// The length of each frame that the server has taken.
    taken: Pin<Box<Receiver<usize>>>,
    bytes_waiting: usize,
    /// The last frame that was received, which the connection borrows.
    frame: Vec<u8>,
}

impl Transport for ClientEnd {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Received<'_>>> {
        self.frame = Vec::new();
        let Some(frame) = ready!(self.from_server.poll_next(cx)) else {
            let why = "the server's end of the channel was dropped";
            return Poll::Ready(Err(io::Error::other(Error::new(ErrorKind::Transport, why))));
        };
        self.frame = frame;
        Poll::Ready(Ok(Received::Frame(&self.frame)))
    }

    /// If the server has gone, this takes nothing, and `poll_receive` reports the end.
    fn poll_send(&mut self, cx: &mut Context<'_>, lines: &[u8]) -> Poll<io::Result<usize>> {
        while self.bytes_waiting > FULL_BYTES {
            let Some(length) = ready!(self.taken.poll_next(cx)) else {
                return Poll::Pending;
            };
            self.bytes_waiting -= length;
        }
        let mut frame = first_frame(lines);
        frame.pop();
        let length = frame.len();
        if self.to_server.try_send(frame).is_err() {
            return Poll::Pending;
        }
        self.bytes_waiting += length;
        Poll::Ready(Ok(length + 1))
    }
}

/// The server's end of a channel. Clones share it, and dropping the last one hangs up.
#[derive(Clone)]
pub struct Peer(Arc<ServerEnd>);

struct ServerEnd {
    to_client: Sender<Vec<u8>>,
    from_client: Receiver<Vec<u8>>,
    receipts: Sender<usize>,
    client: Arc<OnceLock<Weak<Driver>>>,
}

impl Peer {
    /// Sends a frame to the client. It never blocks, and does nothing once the client has gone.
    ///
    /// For a hosted client the frames wait until its connection is polled, so send no faster than that reads.
    pub fn send(&self, frame: impl AsRef<[u8]>) {
        self.send_owned(frame.as_ref().into());
    }

    pub(super) fn send_owned(&self, frame: Vec<u8>) {
        drop(self.0.to_client.try_send(frame));
        // The queue has no limit, so a sender that outruns the client does the client's work.
        if self.0.to_client.len() > FULL_FRAMES
            && let Some(client) = self.0.client.get().and_then(Weak::upgrade)
        {
            client.poll_if_woken();
        }
    }

    /// Blocks until the client's next frame arrives. Returns `None` once the client has gone.
    pub fn recv(&self) -> Option<Vec<u8>> {
        block_on(self.recv_async())
    }

    /// Like [`recv`](Self::recv), under any executor. Dropping the future loses no frame.
    pub async fn recv_async(&self) -> Option<Vec<u8>> {
        let frame = self.0.from_client.recv().await.ok()?;
        let _ = self.0.receipts.try_send(frame.len());
        Some(frame)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").finish_non_exhaustive()
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").finish_non_exhaustive()
    }
}
