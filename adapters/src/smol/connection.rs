//! An async connection to an HTTP server, through any proxy and TLS.

use crate::driver::Workers;
use crate::net::{self, Net, Route};
use sansmcp_core::http::types::Uri;
use smol::future::FutureExt;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::lock::Semaphore;
use smol::{Async, Timer};
use std::io;
use std::net::TcpStream;
use std::sync::Arc;

/// How many names are looked up at once.
const LOOKUPS: usize = 16;

/// Finds routes, which blocks, each on a thread that ends with it. Those of smol's pool never end,
/// and wake twice a second.
pub(super) struct Router {
    net: Arc<Net>,
    turns: Arc<Semaphore>,
}

impl Router {
    pub(super) fn new(net: Net) -> Self {
        Self {
            net: Arc::new(net),
            turns: Arc::new(Semaphore::new(LOOKUPS)),
        }
    }

    async fn route(&self, workers: &Workers, uri: Uri) -> io::Result<Route> {
        let (net, turn) = (self.net.clone(), self.turns.acquire_arc().await);
        let (sender, receiver) = smol::channel::bounded(1);
        let look_up = move || {
            let _turn = turn;
            drop(sender.try_send(net.route(&uri)));
        };
        workers
            .thread("resolver", look_up)
            .map_err(io::Error::other)?;
        receiver.recv().await.map_err(io::Error::other)?
    }
}

pub(super) struct Connection {
    socket: Async<TcpStream>,
    #[cfg(feature = "tls")]
    tls: Option<Box<rustls::ClientConnection>>,
    pub(super) forward: Option<net::Forward>,
}

impl Connection {
    pub(super) async fn open(router: &Router, workers: &Workers, uri: Uri) -> io::Result<Self> {
        let route = router.route(workers, uri).await?;
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for &(address, timeout) in &route.addresses {
            if socket.is_err() {
                let give_up = async {
                    Timer::after(timeout).await;
                    Err(io::ErrorKind::TimedOut.into())
                };
                socket = Async::<TcpStream>::connect(address).or(give_up).await;
            }
        }
        let mut socket = socket.map_err(|error| route.explain(&error))?;
        socket.get_ref().set_nodelay(true)?;
        if let Some(request) = &route.tunnel {
            socket.write_all(request).await?;
            let (mut reply, mut byte) = (Vec::new(), [0]);
            while !net::tunnel_is_open(&reply)? {
                socket.read_exact(&mut byte).await?;
                reply.extend(byte);
            }
        }
        #[cfg(feature = "tls")]
        let tls = match route.tls {
            Some(session) => Some(
                tls::shake_hands(Box::new(session), &socket)
                    .await
                    .map_err(net::explain_tls)?,
            ),
            None => None,
        };
        Ok(Self {
            socket,
            #[cfg(feature = "tls")]
            tls,
            forward: route.forward,
        })
    }

    pub(super) fn is_open(&self) -> bool {
        net::is_idle(self.socket.get_ref())
    }

    pub(super) async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(feature = "tls")]
        if let Some(session) = &mut self.tls {
            return tls::read(session, &self.socket, buffer).await;
        }
        self.socket.read(buffer).await
    }

    pub(super) async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(session) = &mut self.tls {
            return tls::write_all(session, &self.socket, bytes).await;
        }
        self.socket.write_all(bytes).await
    }
}

/// rustls is itself a pure machine, and this is all that it takes to drive it. A crate for that
/// would be built by everyone who has `tls` but not `smol`, as a feature cannot depend on two.
#[cfg(feature = "tls")]
mod tls {
    use rustls::ClientConnection;
    use smol::Async;
    use std::io::{self, Read, Write};
    use std::net::TcpStream;

    async fn flush(session: &mut ClientConnection, socket: &Async<TcpStream>) -> io::Result<()> {
        while session.wants_write() {
            socket
                .write_with(|mut socket| session.write_tls(&mut socket))
                .await?;
        }
        Ok(())
    }

    /// Returns false at the end of the stream.
    async fn fill(session: &mut ClientConnection, socket: &Async<TcpStream>) -> io::Result<bool> {
        let count = socket
            .read_with(|mut socket| session.read_tls(&mut socket))
            .await?;
        session
            .process_new_packets()
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(count > 0)
    }

    pub(super) async fn shake_hands(
        mut session: Box<ClientConnection>,
        socket: &Async<TcpStream>,
    ) -> io::Result<Box<ClientConnection>> {
        while session.is_handshaking() {
            flush(&mut session, socket).await?;
            if !fill(&mut session, socket).await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(session)
    }

    pub(super) async fn read(
        session: &mut ClientConnection,
        socket: &Async<TcpStream>,
        buffer: &mut [u8],
    ) -> io::Result<usize> {
        loop {
            match session.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    _ = fill(session, socket).await?
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn write_all(
        session: &mut ClientConnection,
        socket: &Async<TcpStream>,
        mut bytes: &[u8],
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[session.writer().write(bytes)?..];
            flush(session, socket).await?;
        }
        Ok(())
    }
}
