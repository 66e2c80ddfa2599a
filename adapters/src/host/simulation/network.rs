//! A hosted client's transport and HTTP, to simulated servers.

use crate::error::transport_error;
use crate::sync::lock;
use crate::transport::http::{Http, HttpError, ResponseSink};
use crate::transport::{Received, Transport, first_frame};
use sansmcp_core::Instant;
use sansmcp_core::http::Bytes;
use sansmcp_core::http::types::Request;
use sansmcp_core::internal::simulation::{Exchange, Part, Read};
use sansmcp_core::simulation::SimulatedServer;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

/// The servers of one simulation, and whoever waits for them.
#[derive(Clone, Default)]
pub(super) struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    servers: Vec<(SimulatedServer, Vec<Waker>)>,
}

impl Network {
    /// Gives the server's index.
    pub(super) fn add(&self, server: &SimulatedServer) -> usize {
        let servers = &mut lock(&self.0).servers;
        servers.push((server.clone(), Vec::new()));
        servers.len() - 1
    }

    pub(super) fn url(index: usize) -> String {
        format!("http://{index}.invalid/mcp")
    }

    pub(super) fn next_time(&self) -> Option<Instant> {
        lock(&self.0)
            .servers
            .iter()
            .filter_map(|(server, _)| server.next_time())
            .min()
    }

    /// Has the servers do what is due, and wakes whoever waits for one that has something to read. Returns true if it woke any.
    pub(super) fn advance(&self, now: Instant) -> bool {
        let mut wakers = Vec::new();
        for (server, waiting) in &mut lock(&self.0).servers {
            if server.advance(now) {
                wakers.append(waiting);
            }
        }
        wakers.iter().for_each(Waker::wake_by_ref);
        !wakers.is_empty()
    }

    fn poll<T>(&self, cx: &Context<'_>, index: usize, value: Option<T>) -> Poll<T> {
        let (_, waiting) = &mut lock(&self.0).servers[index];
        if value.is_none() && !waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
            waiting.push(cx.waker().clone());
        }
        value.map_or(Poll::Pending, Poll::Ready)
    }

    fn server(&self, index: usize) -> Option<SimulatedServer> {
        Some(lock(&self.0).servers.get(index)?.0.clone())
    }
}

/// Aborts its exchange when it is dropped.
struct Open(SimulatedServer, Exchange);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.abort(self.1);
    }
}

impl Http for Network {
    async fn exchange(
        &self,
        request: Request<Bytes>,
        sink: &mut ResponseSink,
    ) -> Result<(), HttpError> {
        let index = request
            .uri()
            .host()
            .and_then(|host| host.strip_suffix(".invalid")?.parse().ok());
        let (index, server) = index
            .and_then(|index| Some((index, self.server(index)?)))
            .ok_or_else(|| HttpError::Unsent("no simulated server has that URL".into()))?;
        let open = Open(server.clone(), server.begin(request));
        let next = || poll_fn(|cx| self.poll(cx, index, open.0.poll(open.1)));
        let mut body = match next().await {
            Part::Head(head) => sink.head(head.status(), head.headers().clone()),
            Part::Unsent => return Err(HttpError::Unsent("connection refused".into())),
            _ => return Err("connection reset".into()),
        };
        loop {
            match next().await {
                Part::Body(bytes) => body.write(&bytes).await,
                Part::Complete => return Ok(()),
                _ => return Err("connection reset".into()),
            }
        }
    }
}

/// One life of a server as a subprocess.
pub(super) struct Process {
    network: Network,
    index: usize,
    server: SimulatedServer,
    number: u64,
    last_read: Vec<u8>,
}

impl Process {
    pub(super) fn start(network: &Network, index: usize) -> sansmcp_core::Result<Self> {
        let down = || transport_error("cannot start the server", "it is down");
        let server = network.server(index).ok_or_else(down)?;
        Ok(Self {
            number: server.start().ok_or_else(down)?,
            network: network.clone(),
            index,
            server,
            last_read: Vec::new(),
        })
    }
}

impl Transport for Process {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Received<'_>>> {
        let Read::Bytes(bytes) = std::task::ready!(self.network.poll(
            cx,
            self.index,
            self.server.read(self.number)
        )) else {
            return Poll::Ready(Ok(Received::End));
        };
        self.last_read = bytes;
        Poll::Ready(Ok(Received::Bytes(&self.last_read)))
    }

    fn poll_send(&mut self, _: &mut Context<'_>, lines: &[u8]) -> Poll<io::Result<usize>> {
        let frame = first_frame(lines);
        Poll::Ready(match self.server.write(self.number, &frame) {
            true => Ok(frame.len()),
            false => Err(io::ErrorKind::BrokenPipe.into()),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.server.stop(self.number);
    }
}
