//! Joins a simulated server to a bare machine, and moves the time.

use super::http::Part;
use super::scenario::lock;
use super::server::SimulatedServer;
use super::stream::Read;
use crate::client::{ClientState, Event, Transmit};
use crate::error::{Error, ErrorKind};
use crate::http::{self, Chore, End, HttpState};
use crate::prelude::*;
use crate::time::{Instant, earliest};

/// A machine with the way to the server.
trait Link {
    fn poll_event(&mut self) -> Option<Event>;
    /// Moves one thing either way. Returns false if there was none.
    fn carry(&mut self, server: &SimulatedServer) -> bool;
    fn poll_timeout(&self) -> Option<Instant>;
    fn handle_timeout(&mut self, now: Instant);
}

fn failure(why: &str) -> Error {
    Error::new(ErrorKind::Transport, why)
}

impl Link for ClientState {
    fn poll_event(&mut self) -> Option<Event> {
        self.poll_event()
    }

    fn carry(&mut self, server: &SimulatedServer) -> bool {
        let now = server.now();
        let known = lock(&server.0).process;
        let process = known.unwrap_or_else(|| restart(self, server));
        match self.poll_transmit() {
            Some(Transmit::Frame(frame)) if !server.write(process, &frame) => {
                // What it wrote before its death is still read.
                while let Some(Read::Bytes(bytes)) = server.read(process) {
                    self.handle_bytes(now, &bytes);
                }
                self.handle_end(now, failure("the server has exited"), 1);
            }
            Some(Transmit::Frame(_)) => {}
            Some(Transmit::Restart) => drop(restart(self, server)),
            Some(Transmit::Disconnect) => {
                server.stop(process);
                while server
                    .read(process)
                    .is_some_and(|read| !matches!(read, Read::End))
                {}
            }
            None => match server.read(process) {
                Some(Read::Bytes(bytes)) => self.handle_bytes(now, &bytes),
                Some(Read::End) => self.handle_end(now, failure("the server has exited"), 0),
                None => return false,
            },
        }
        true
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.poll_timeout()
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.handle_timeout(now);
    }
}

fn restart(client: &mut ClientState, server: &SimulatedServer) -> u64 {
    let process = server.start();
    if process.is_none() {
        client.handle_end(server.now(), failure("cannot start the server"), 0);
    }
    *lock(&server.0).process.insert(process.unwrap_or_default())
}

impl Link for HttpState {
    fn poll_event(&mut self) -> Option<Event> {
        self.poll_event()
    }

    fn carry(&mut self, server: &SimulatedServer) -> bool {
        let now = server.now();
        match self.poll_transmit() {
            Some(http::Transmit::Request {
                exchange, request, ..
            }) => {
                let own = server.begin(request);
                lock(&server.0).exchanges.insert(exchange, own);
            }
            Some(http::Transmit::Abort(exchange)) => {
                let own = lock(&server.0).exchanges.remove(&exchange);
                own.into_iter().for_each(|own| server.abort(own));
            }
            Some(http::Transmit::Chore(id, chore)) => {
                let outcome = match chore {
                    Chore::Token { .. } => Ok(Some(format!(
                        "token-{}",
                        lock(&server.0).state.engine.next_number()
                    ))),
                    Chore::Headers { .. } => Ok(Some("{}".into())),
                    _ => Err(Error::input("a simulated server has no sign-in")),
                };
                self.handle_chore(now, id, outcome);
            }
            None => return receive(self, server).is_some(),
        }
        true
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.poll_timeout()
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.handle_timeout(now);
    }
}

/// Gives the machine one part of a response, if any has come.
fn receive(machine: &mut HttpState, server: &SimulatedServer) -> Option<()> {
    let now = server.now();
    let exchanges = lock(&server.0).exchanges.clone();
    let (exchange, part) = exchanges
        .iter()
        .find_map(|(exchange, own)| Some((*exchange, server.poll(*own)?)))?;
    let end = match part {
        Part::Head(head) => {
            machine.handle_head(now, exchange, head);
            return Some(());
        }
        Part::Body(bytes) => {
            machine.handle_body(now, exchange, &bytes);
            return Some(());
        }
        Part::Complete => End::Complete,
        Part::Unsent => End::Unsent(failure("connection refused")),
        Part::Broken => End::Broken(failure("connection reset")),
    };
    lock(&server.0).exchanges.remove(&exchange);
    machine.handle_end(now, exchange, end);
    Some(())
}

impl SimulatedServer {
    /// Acts as a subprocess for `client`, and advances the time until the client has an event. Returns `None` if
    /// there will be none until you start a call or answer a question. Pass [`now`](Self::now) as the time when you
    /// do so.
    pub fn next_event(&self, client: &mut ClientState) -> Option<Event> {
        self.drive(client, None)
    }

    /// Like [`next_event`](Self::next_event), over HTTP at any URL. If the client asks its host for tokens, this
    /// supplies them.
    pub fn next_http_event(&self, client: &mut HttpState) -> Option<Event> {
        self.drive(client, None)
    }

    /// Like [`next_event`](Self::next_event), but gives `None` once the time has reached `until`.
    #[doc(hidden)]
    pub fn next_event_until(&self, client: &mut ClientState, until: Instant) -> Option<Event> {
        self.drive(client, Some(until))
    }

    /// Like [`next_http_event`](Self::next_http_event), but gives `None` once the time has reached `until`.
    #[doc(hidden)]
    pub fn next_http_event_until(&self, client: &mut HttpState, until: Instant) -> Option<Event> {
        self.drive(client, Some(until))
    }

    /// Panics if the two keep each other busy without an end, which is a fault of the machine's.
    fn drive(&self, client: &mut impl Link, until: Option<Instant>) -> Option<Event> {
        const MAX_STEPS: usize = 200_000;
        for _ in 0..MAX_STEPS {
            if let Some(event) = client.poll_event() {
                return Some(event);
            }
            if client.carry(self) {
                continue;
            }
            let now = self.now();
            let own = self.next_time();
            let clients = client.poll_timeout();
            if own.is_some_and(|due| due <= now) {
                self.advance(now);
            } else if clients.is_some_and(|due| due <= now) {
                client.handle_timeout(now);
            } else {
                let next = earliest(earliest(own, clients), until).filter(|next| *next > now)?;
                self.advance(next);
            }
        }
        panic!("the client and the server never become idle");
    }
}
