//! The connection under a ureq agent.
//!
//! ureq's own would do for requests. This one can be shut down from another thread, knows whether
//! anything was sent, writes head and body together, and shares its proxy and TLS code with the
//! async client, so that both behave alike.

use super::stream::Shared;
use crate::net::{self, Net, Route};
use crate::sync::lock;
use sansmcp_core::http::types::Uri;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fmt, mem};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

/// How long an impatient read waits.
const PATIENCE: Duration = Duration::from_millis(5);
const BUFFER_BYTES: usize = 64 << 10;

/// What other threads, and the code around ureq, know of an agent's one connection.
#[derive(Default)]
pub(super) struct Control {
    socket: Mutex<Weak<TcpStream>>,
    aborted: AtomicBool,
    /// The current request has been handed to a connection.
    pub(super) sent: AtomicBool,
    /// A read gives up after a moment, with `WouldBlock`.
    pub(super) impatient: AtomicBool,
}

impl Control {
    pub(super) fn abort(&self) {
        self.aborted.store(true, SeqCst);
        if let Some(socket) = lock(&self.socket).upgrade() {
            // Without a reset, a server that has filled the window stays blocked in its write for a minute.
            #[cfg(unix)]
            let _ = rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO));
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub(super) fn is_aborted(&self) -> bool {
        self.aborted.load(SeqCst)
    }

    /// Whether the agent has kept its connection, and the server has not closed it.
    pub(super) fn is_open(&self) -> bool {
        lock(&self.socket).upgrade().is_some_and(|socket| {
            let idle = socket.set_nonblocking(true).is_ok() && net::is_idle(&socket);
            idle && socket.set_nonblocking(false).is_ok()
        })
    }
}

pub(super) fn agent(net: Arc<Net>, control: Arc<Control>) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .max_idle_age(Duration::from_secs(3600))
        .max_response_header_size(net::HEAD_BYTES);
    ureq::Agent::with_parts(config.build(), Dialer { net, control }, Unresolved)
}

/// Names are resolved when a connection is made, not for each request.
#[derive(Debug)]
struct Unresolved;

impl Resolver for Unresolved {
    fn resolve(
        &self,
        _: &Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

struct Dialer {
    net: Arc<Net>,
    control: Arc<Control>,
}

trait Stream: Read + Write + Send + Sync {}
impl<S: Read + Write + Send + Sync> Stream for S {}

impl Dialer {
    fn dial(&self, route: Route) -> io::Result<Connection> {
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for (address, timeout) in &route.addresses {
            if socket.is_err() && !self.control.is_aborted() {
                socket = TcpStream::connect_timeout(address, *timeout);
            }
        }
        let socket = Arc::new(socket.map_err(|error| route.explain(&error))?);
        socket.set_nodelay(true)?;
        *lock(&self.control.socket) = Arc::downgrade(&socket);
        if self.control.is_aborted() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let mut stream = Shared(socket.clone());
        if let Some(request) = &route.tunnel {
            stream.write_all(request)?;
            let (mut reply, mut byte) = (Vec::new(), [0]);
            while !net::tunnel_is_open(&reply)? {
                stream.read_exact(&mut byte)?;
                reply.extend(byte);
            }
        }
        let stream: Box<dyn Stream> = Box::new(stream);
        #[cfg(feature = "tls")]
        let stream = match route.tls {
            Some(session) => {
                Box::new(shake_hands(session, Shared(socket.clone())).map_err(net::explain_tls)?)
            }
            None => stream,
        };
        let (buffers, control) = (
            LazyBuffers::new(2 * net::HEAD_BYTES, BUFFER_BYTES),
            self.control.clone(),
        );
        Ok(Connection {
            stream,
            socket,
            buffers,
            control,
            forward: route.forward,
            unsent: Vec::new(),
            impatient: false,
        })
    }
}

#[cfg(feature = "tls")]
fn shake_hands(
    mut session: rustls::ClientConnection,
    mut socket: Shared<TcpStream>,
) -> io::Result<impl Stream> {
    while session.is_handshaking() {
        session.complete_io(&mut socket)?;
    }
    Ok(rustls::StreamOwned::new(session, socket))
}

impl Connector for Dialer {
    type Out = Connection;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<Connection>, ureq::Error> {
        Ok(Some(self.dial(self.net.route(details.uri)?)?))
    }
}

struct Connection {
    stream: Box<dyn Stream>,
    socket: Arc<TcpStream>,
    buffers: LazyBuffers,
    control: Arc<Control>,
    forward: Option<net::Forward>,
    unsent: Vec<u8>,
    impatient: bool,
}

impl Connection {
    /// A server may refuse a request before it has read it all. What it says then is what counts,
    /// so a failure to write is left for the read to find.
    fn flush(&mut self) {
        let _ = self
            .stream
            .write_all(&self.unsent)
            .and_then(|()| self.stream.flush());
        self.unsent.clear();
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent
            .extend_from_slice(&self.buffers.output()[..amount]);
        if !self.control.sent.swap(true, SeqCst)
            && let Some(forward) = &self.forward
        {
            forward.address(&mut self.unsent);
        }
        if self.unsent.len() >= BUFFER_BYTES {
            self.flush();
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        if !self.unsent.is_empty() {
            self.flush();
        }
        let impatient = self.control.impatient.load(SeqCst);
        if mem::replace(&mut self.impatient, impatient) != impatient {
            self.socket
                .set_read_timeout(impatient.then_some(PATIENCE))?;
        }
        let count = loop {
            match self.stream.read(self.buffers.input_append_buf()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if impatient && error.kind() == io::ErrorKind::TimedOut => {
                    Err(io::Error::from(io::ErrorKind::WouldBlock))?
                }
                outcome => break outcome?,
            }
        };
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    /// [`Control::is_open`] has been asked before the agent is used again.
    fn is_open(&mut self) -> bool {
        true
    }

    /// The dialer has seen to TLS wherever the URL wants it.
    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dialer")
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}
