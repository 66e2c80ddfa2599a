//! The connection under a ureq agent.
//!
//! ureq's own would do for requests. This one can be shut down from another thread, knows whether
//! anything was sent, writes head and body together, and shares its proxy and TLS code with the
//! async client, so that both behave alike.

use super::buffers::Growing;
use super::socket::{Control, Polled, finish};
use crate::net::{self, Net, Socket, Stream};
use sansmcp_core::http::types::Uri;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

const BUFFER_BYTES: usize = 64 << 10;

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

impl Connector for Dialer {
    type Out = Connection;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<Connection>, ureq::Error> {
        let route = self.net.route(details.uri)?;
        Ok(Some(Connection {
            stream: finish(Stream::open(route, |tcp| self.control.register(tcp)))?,
            buffers: Growing::new(),
            control: self.control.clone(),
            unsent: Vec::new(),
        }))
    }
}

struct Connection {
    stream: Stream<Polled>,
    buffers: Growing,
    control: Arc<Control>,
    unsent: Vec<u8>,
}

impl Connection {
    /// A server may refuse a request before it has read it all. What it says then is what counts,
    /// so a failure to write is left for the read to find.
    fn flush(&mut self) {
        let _ = finish(self.stream.write_all(&self.unsent));
        self.unsent.clear();
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.buffers
            .reserve_output(self.control.head_bytes.load(SeqCst));
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent
            .extend_from_slice(&self.buffers.output()[..amount]);
        if !self.control.sent.swap(true, SeqCst) {
            self.stream.address(&mut self.unsent);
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
        let count = finish(self.stream.read(self.buffers.input_append_buf()))?;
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
        self.stream.socket().tcp().fmt(f)
    }
}
