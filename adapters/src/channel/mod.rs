//! A transport of whole frames, for a server in this process or behind a carrier of your own.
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

mod hosted;

pub(crate) use hosted::{Hosted, host};

use crate::driver::{Outbox, Stop, Wire};
use crate::sync::{Wakers, block_on, lock};
use sansmcp_core::{Error, ErrorKind};
use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

/// The two ends of a channel: one for a client to connect to, and one for its server.
pub fn pair() -> (Channel, Peer) {
    let shared = Arc::new(Mutex::new(Junction::Waiting {
        early: Vec::new(),
        hung_up: false,
        wakers: Wakers::default(),
    }));
    (
        Channel(shared.clone()),
        Peer(Arc::new(PeerEnd {
            shared,
            frames: Mutex::default(),
        })),
    )
}

/// The client's end of a channel.
pub struct Channel(Arc<Mutex<Junction>>);

/// The server's end of a channel. Clones share it, and dropping the last one hangs up.
#[derive(Clone)]
pub struct Peer(Arc<PeerEnd>);

struct PeerEnd {
    shared: Arc<Mutex<Junction>>,
    frames: Mutex<Frames>,
}

enum Junction {
    /// No client has connected yet.
    Waiting {
        early: Vec<Vec<u8>>,
        hung_up: bool,
        wakers: Wakers,
    },
    Joined(Wire),
    /// None ever will.
    Abandoned,
}

/// Takes frames out of an outbox one by one.
#[derive(Default)]
struct Frames {
    bytes: Vec<u8>,
    read: usize,
}

impl Frames {
    fn poll_next(&mut self, outbox: &Outbox, cx: &mut Context<'_>) -> Poll<Option<&[u8]>> {
        if self.read >= self.bytes.len() {
            self.read = 0;
            if !ready!(outbox.poll_take(cx, &mut self.bytes)) {
                return Poll::Ready(None);
            }
        }
        let frame = self.bytes[self.read..].split(|byte| *byte == b'\n').next();
        self.read += frame.map_or(0, <[u8]>::len) + 1;
        Poll::Ready(frame)
    }
}

fn hang_up(wire: &Wire) {
    wire.ended(Error::new(
        ErrorKind::Transport,
        "the server's end of the channel was dropped",
    ));
}

impl Channel {
    pub(crate) fn attach(self, wire: Wire) -> Stop {
        let mut junction = lock(&self.0);
        if let Junction::Waiting {
            early,
            hung_up,
            wakers,
        } = &mut *junction
        {
            early.iter().for_each(|frame| wire.received_frame(frame));
            if *hung_up {
                hang_up(&wire);
            }
            wakers.wake();
        }
        *junction = Junction::Joined(wire);
        Arc::new(|| Ok(()))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let mut junction = lock(&self.0);
        if let Junction::Waiting { wakers, .. } = &mut *junction {
            wakers.wake();
            *junction = Junction::Abandoned;
        }
    }
}

impl Peer {
    /// Gives the client a frame. It never waits, and does nothing once the client has gone.
    pub fn send(&self, frame: impl AsRef<[u8]>) {
        match &mut *lock(&self.0.shared) {
            Junction::Waiting { early, .. } => early.push(frame.as_ref().into()),
            Junction::Joined(wire) => wire.received_frame(frame.as_ref()),
            Junction::Abandoned => {}
        }
    }

    /// Blocks until the client's next frame; `None` once it has gone. Only one clone should receive.
    pub fn recv(&self) -> Option<Vec<u8>> {
        block_on(self.recv_async())
    }

    /// Like [`recv`](Self::recv), under any executor. Dropping the future loses no frame.
    pub async fn recv_async(&self) -> Option<Vec<u8>> {
        poll_fn(|cx| {
            let outbox = match &mut *lock(&self.0.shared) {
                Junction::Joined(wire) => wire.outbox.clone(),
                Junction::Abandoned => return Poll::Ready(None),
                Junction::Waiting { wakers, .. } => {
                    wakers.register(cx.waker());
                    return Poll::Pending;
                }
            };
            lock(&self.0.frames)
                .poll_next(&outbox, cx)
                .map(|frame| frame.map(Vec::from))
        })
        .await
    }
}

impl Drop for PeerEnd {
    fn drop(&mut self) {
        match &mut *lock(&self.shared) {
            Junction::Waiting { hung_up, .. } => *hung_up = true,
            Junction::Joined(wire) => hang_up(wire),
            Junction::Abandoned => {}
        }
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
