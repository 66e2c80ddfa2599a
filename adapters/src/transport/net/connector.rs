//! The default ureq agent, which makes its connections as the smol client does.
//!
//! ureq's own connector tries one address at a time, sets no TCP keep-alive, cannot be aborted while it
//! connects, and does not hear a refusal while it writes a body.

use super::head::HEAD_BYTES;
use super::pool::MAX_AGE;
use super::route::Network;
use super::socket::Socket;
use super::stream::Stream;
use crate::sync::{Trigger, signal};
use futures_lite::future::block_on;
use rustix::event::{PollFd, PollFlags, poll};
use sansmcp_core::http::types::Uri;
use sansmcp_core::http::types::header::PROXY_AUTHORIZATION;
use std::net::Shutdown;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};
use ureq::config::Config;
use ureq::middleware::MiddlewareNext;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, ShutdownHandle, Transport,
};
use ureq::{Agent, Error, Proxy, SendBody};

/// Output up to this size is held back, so that a request's head and body share one system call.
const COALESCED_BYTES: usize = 16 << 10;

/// An agent for requests to the origin of `uri`. It has the settings that `Http` demands, and no timeouts.
pub(crate) fn default_agent(network: &Arc<Network>, uri: &Uri) -> io::Result<Agent> {
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .max_idle_age(MAX_AGE);
    if let Some(proxy) = network.forward_proxy(uri)? {
        // ureq must know of this kind of proxy, since it changes how a request is written.
        config = config.proxy(Some(
            Proxy::new(&proxy.uri.to_string()).map_err(Error::into_io)?,
        ));
        if let Some(authorization) = proxy.authorization {
            config = config.middleware(
                move |mut request: ureq::http::Request<SendBody<'_>>, next: MiddlewareNext<'_>| {
                    request
                        .headers_mut()
                        .insert(PROXY_AUTHORIZATION, authorization.clone());
                    next.handle(request)
                },
            );
        }
    }
    let connector = StreamConnector(network.clone());
    Ok(Agent::with_parts(config.build(), connector, NoResolver))
}

/// ureq would resolve the name for every request, even on an open connection. The connector does it instead.
#[derive(Debug)]
struct NoResolver;

impl Resolver for NoResolver {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

struct StreamConnector(Arc<Network>);

impl Connector for StreamConnector {
    type Out = StreamTransport;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<StreamTransport>, Error> {
        let (trigger, aborted) = signal();
        let abort = Arc::new(Abort {
            trigger,
            socket: OnceLock::new(),
        });
        (details.register_shutdown)(Arc::<Abort>::downgrade(&abort))?;

        let open = || {
            let route = self.0.route(details.uri)?;
            let opened = block_on(aborted.interrupt(Stream::open(&route)));
            let stream = opened.ok_or(io::ErrorKind::ConnectionAborted)??;
            abort.socket.get_or_init(|| stream.socket.clone());
            // An abort just before the last line found no socket to shut down.
            match aborted.has_fired() {
                true => Err(io::Error::from(io::ErrorKind::ConnectionAborted)),
                false => Ok(stream),
            }
        };
        Ok(Some(StreamTransport {
            stream: open().map_err(|error| Error::Other(error.into()))?,
            is_tls: details.needs_tls(),
            // Each must have room for a whole head.
            buffers: LazyBuffers::new(HEAD_BYTES, HEAD_BYTES),
            unsent: Vec::new(),
            _abort: abort,
        }))
    }
}

/// What `Agent::shutdown` calls, from another thread.
struct Abort {
    /// Stops the connecting.
    trigger: Trigger,
    socket: OnceLock<Socket>,
}

impl ShutdownHandle for Abort {
    fn shutdown(&self) {
        self.trigger.fire();
        if let Some(socket) = self.socket.get() {
            let _ = socket.tcp().shutdown(Shutdown::Both);
        }
    }
}

/// It ignores ureq's timeouts, since none is set: the connection has the deadlines.
struct StreamTransport {
    stream: Stream,
    is_tls: bool,
    buffers: LazyBuffers,
    unsent: Vec<u8>,
    _abort: Arc<Abort>,
}

impl StreamTransport {
    fn flush(&mut self) {
        if !self.unsent.is_empty() {
            block_on(self.stream.write(&self.unsent));
            self.unsent.clear();
        }
    }
}

impl Transport for StreamTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        self.unsent
            .extend_from_slice(&self.buffers.output()[..amount]);
        if self.unsent.len() > COALESCED_BYTES {
            self.flush();
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        self.flush();
        // This thread has nothing else to do, so it sleeps on the socket and spares a wake-up through the reactor.
        if !self.stream.has_buffered_input() {
            let _ = poll(
                &mut [PollFd::new(self.stream.socket.tcp(), PollFlags::IN)],
                None,
            );
        }
        let count = block_on(self.stream.read(self.buffers.input_append_buf()))?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.is_idle()
    }

    fn is_tls(&self) -> bool {
        self.is_tls
    }
}

impl fmt::Debug for StreamConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamConnector").finish_non_exhaustive()
    }
}

impl fmt::Debug for StreamTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamTransport").finish_non_exhaustive()
    }
}
