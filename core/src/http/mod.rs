//! Streamable HTTP, and the HTTP+SSE transport before it, as a pure machine around
//! [`ClientState`]. Any HTTP client can serve it; see [`HttpState`].

mod backlog;
mod body;
#[allow(dead_code)]
#[allow(dead_code)]
mod classify;
#[allow(dead_code)]
mod clock;
#[allow(dead_code)]
mod coding;
#[allow(dead_code)]
#[allow(dead_code)]
mod cookies;
mod credentials;
#[allow(dead_code)]
mod cursor;
mod endpoint;
mod exchange;
#[allow(dead_code)]
mod exchanges;
#[allow(dead_code)]
mod outbound;
#[allow(dead_code)]
mod push;
mod refusal;
mod request;
mod response;
#[allow(dead_code)]
mod session;
#[allow(dead_code)]
mod shutdown;
#[allow(dead_code)]
mod sse_transport;
mod streams;
#[allow(dead_code)]
mod target;

pub use crate::web::Chore;
pub use credentials::ChoreId;
pub use endpoint::Endpoint;
pub use exchange::ExchangeId;

/// The body of a request.
pub use bytes::Bytes;
/// The types of the `http` crate, in which requests and responses are written.
pub use http as types;

use crate::client::Outgoing;
use crate::error::{Error, Result};
use crate::id_map::IdMap;
use crate::model::RpcError;
use crate::prelude::*;
use crate::web::Outcome;
use crate::{Answer, AskId, CallId, ClientState, Config, Connection, Event, Instant, Request};
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use core::fmt;
use core::time::Duration;
use exchange::{Errand, Exchange, Purpose};
use serde::Serialize;

/// An MCP client over HTTP, as a pure state machine.
///
/// It has the contract of [`ClientState`], with HTTP exchanges in place of frames. For each
/// [`Transmit::Request`] the host makes the request, and reports [`handle_head`](Self::handle_head),
/// [`handle_body`](Self::handle_body) for each piece as it comes, and then
/// [`handle_end`](Self::handle_end). Several exchanges run at once.
///
/// The host's HTTP client must follow no redirect, retry nothing, and take no status for an error.
/// It needs no timeouts: the machine aborts what it no longer waits for. After
/// [`close`](Self::close), keep serving until [`Event::Closed`], so that the session is ended.
pub struct HttpState {
    client: ClientState,
    endpoint: request::Target,
    credentials: credentials::Credentials,
    session: Session,
    streams: streams::Streams,

    exchanges: IdMap<ExchangeId, Exchange>,
    /// The exchange in which each JSON-RPC request is to be answered.
    by_request: BTreeMap<u64, ExchangeId>,
    deadlines: BTreeSet<(Instant, ExchangeId)>,
    /// What waits for a token, for the end of the handshake, or for room.
    held: VecDeque<Errand>,
    /// Something that `held` waits for may have happened.
    stirred: bool,
    notices_out: usize,
    exchanges_begun: u64,

    closing: Option<Closing>,
    clock: Clock,
    transmits: VecDeque<Transmit>,
}

#[derive(Default)]
struct Session {
    id: Option<http::HeaderValue>,
    /// Counts sessions, so that a late refusal is not held against the next one.
    number: u32,
    /// The notification that ends the handshake is not yet taken, so requests wait, until then at most.
    greeting: Option<Instant>,
}

struct Closing {
    halfway: Instant,
    deadline: Instant,
    /// The client's own last event, kept back until the session is ended.
    event: Option<Event>,
    failure: Option<Error>,
    done: bool,
}

/// The machine's own time, which stands still while a person signs in.
#[derive(Default)]
struct Clock {
    lost: Duration,
    stopped_at: Option<Instant>,
    /// The host's time at the current step.
    host: Instant,
}

impl Clock {
    #[inline]
    fn own(&self, host: Instant) -> Instant {
        self.stopped_at
            .unwrap_or_else(|| Instant::ZERO + (host - (Instant::ZERO + self.lost)))
    }

    /// Starts the clock again, and gives its time.
    fn resume(&mut self, host: Instant) -> Instant {
        if let Some(stopped_at) = self.stopped_at.take() {
            self.lost = host - stopped_at;
        }
        self.own(host)
    }
}

/// Something for the host to do.
#[derive(Debug)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "the large one is the usual one, and a box would cost each call"
)]
pub enum Transmit {
    /// Make this request.
    #[non_exhaustive]
    Request {
        /// The id to report its response with.
        exchange: ExchangeId,
        /// The call that it serves, if it serves one.
        call: Option<CallId>,
        /// The request, with an absolute URL.
        request: http::Request<Bytes>,
    },
    /// Stop this exchange, and close its connection. Nothing more need be reported of it.
    Abort(ExchangeId),
    /// Do this for the sake of a token, and report it to [`HttpState::handle_chore`].
    Chore(ChoreId, Chore),
}

/// How an exchange ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum End {
    /// The whole response has been reported.
    Complete,
    /// No connection could be made, so the server provably never saw the request.
    Unsent(Error),
    /// Anything else. This is always safe to say.
    Broken(Error),
}

impl HttpState {
    /// Makes a client for the server at `endpoint`, and begins to negotiate.
    pub fn new(now: Instant, mut config: Config, endpoint: Endpoint) -> Self {
        config.restartable = true;
        let (endpoint, credentials) = endpoint.into_parts();
        let mut machine = Self {
            client: ClientState::with_carrier(now, config, true),
            endpoint,
            credentials,
            session: Session::default(),
            streams: streams::Streams::default(),
            exchanges: IdMap::default(),
            by_request: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            held: VecDeque::new(),
            stirred: false,
            notices_out: 0,
            exchanges_begun: 0,
            closing: None,
            clock: Clock::default(),
            transmits: VecDeque::new(),
        };
        machine.settle(now);
        machine
    }

    /// See [`ClientState::connection`].
    pub fn connection(&self) -> Option<&Connection> {
        self.client.connection()
    }

    /// See [`ClientState::start`].
    pub fn start(&mut self, now: Instant, request: Request) -> CallId {
        self.step(now, |machine, now| machine.client.start(now, request))
    }

    /// See [`ClientState::cancel`].
    pub fn cancel(&mut self, now: Instant, call: CallId) {
        self.step(now, |machine, now| machine.client.cancel(now, call));
    }

    /// See [`ClientState::answer`].
    pub fn answer(&mut self, now: Instant, ask: AskId, answer: Result<Answer, RpcError>) {
        self.step(now, |machine, now| machine.client.answer(now, ask, answer));
    }

    /// See [`ClientState::notify`].
    pub fn notify(&mut self, now: Instant, method: &str, params: impl Serialize) -> Result<()> {
        self.step(now, |machine, now| {
            machine.client.notify(now, method, params)
        })
    }

    /// See [`ClientState::notify_roots_changed`].
    pub fn notify_roots_changed(&mut self, now: Instant) {
        self.step(now, |machine, now| machine.client.notify_roots_changed(now));
    }

    /// Cancels every call and ends the session, within [`Limits::close_timeout`](crate::Limits).
    pub fn close(&mut self, now: Instant) {
        self.clock.resume(now);
        self.step(now, |machine, now| machine.client.close(now));
    }

    /// Takes the status and headers of a response.
    pub fn handle_head(&mut self, now: Instant, exchange: ExchangeId, head: http::Response<()>) {
        self.step(now, |machine, now| machine.on_head(now, exchange, head));
    }

    /// Takes the next piece of a response's body, without its transfer coding.
    pub fn handle_body(&mut self, now: Instant, exchange: ExchangeId, bytes: &[u8]) {
        self.step(now, |machine, now| machine.on_body(now, exchange, bytes));
    }

    /// Takes the end of an exchange.
    pub fn handle_end(&mut self, now: Instant, exchange: ExchangeId, end: End) {
        self.step(now, |machine, now| {
            if let Some(exchange) = machine.retire(exchange) {
                machine.conclude(now, exchange, end);
            }
        });
    }

    /// Takes what came of a [`Chore`]; each says what it gives.
    pub fn handle_chore(&mut self, now: Instant, chore: ChoreId, outcome: Result<Option<String>>) {
        if self.credentials.awaits(chore) {
            self.clock.resume(now);
            self.step(now, |machine, now| {
                machine.resume_flow(now, Outcome::Done(outcome))
            });
        }
    }

    /// Takes the passing of time. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        if self.clock.stopped_at.is_some() {
            if self.poll_timeout().is_none_or(|due| now < due) {
                return;
            }
            let now = self.clock.resume(now);
            self.abandon_flow(now);
        }
        self.step(now, |machine, now| {
            machine.client.handle_timeout(now);
            machine.flow_timeout(now);
            machine.stirred |= machine
                .session
                .greeting
                .take_if(|until| *until <= now)
                .is_some();
            machine.stream_timeouts(now);
            while let Some(&(_, exchange)) =
                machine.deadlines.first().filter(|(due, _)| *due <= now)
            {
                machine.expire(now, exchange);
            }
        });
    }

    /// The next thing for the host to do.
    #[inline]
    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.transmits.pop_front()
    }

    /// The next thing for the application to know.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        let Some(closing) = &mut self.closing else {
            return self.client.poll_event();
        };
        loop {
            match self.client.poll_event() {
                Some(event @ Event::Closed(_)) => closing.event = Some(event),
                Some(event) => return Some(event),
                None => break,
            }
        }
        match closing.event.take_if(|_| closing.done)? {
            Event::Closed(None) => Some(Event::Closed(closing.failure.take())),
            event => Some(event),
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next; `None` while nothing is waited for.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Instant> {
        let mut due = self.credentials.due();
        if self.clock.stopped_at.is_none() {
            let closing = self
                .closing
                .as_ref()
                .filter(|closing| !closing.done)
                .map(|closing| self.close_due(closing));
            let exchanges = self.deadlines.first().map(|(due, _)| *due);
            for other in [
                self.client.poll_timeout(),
                self.streams.due(),
                self.session.greeting,
                exchanges,
                closing,
            ] {
                due = due.min(other.unwrap_or(Instant::NEVER));
            }
        }
        (due != Instant::NEVER).then(|| due + self.clock.lost)
    }

    /// Does `work` in the machine's own time, and then all that follows from it.
    #[inline]
    fn step<T>(&mut self, now: Instant, work: impl FnOnce(&mut Self, Instant) -> T) -> T {
        self.clock.host = now;
        let now = self.clock.own(now);
        let outcome = work(self, now);
        self.settle(now);
        outcome
    }

    /// Turns what the client wants sent into exchanges.
    fn settle(&mut self, now: Instant) {
        loop {
            match self.client.poll_outgoing() {
                Some(Outgoing::Request { id, frame }) => {
                    self.send(now, Errand::new(Purpose::Request(id), frame))
                }
                Some(Outgoing::Notice { method, frame }) => self.send_notice(now, method, frame),
                Some(Outgoing::Abandon(id)) => {
                    self.abandon(id);
                    self.stop_needless_sign_in();
                }
                Some(Outgoing::Answered(id)) => self.on_answered(now, id),
                Some(Outgoing::Restart) => self.reopen_old_stream(now),
                Some(Outgoing::Disconnect) if self.client.is_closed() => self.begin_closing(now),
                Some(Outgoing::Disconnect) => self.forget_session(),
                None if core::mem::take(&mut self.stirred) => self.release_held(now),
                None if self.wants_push() => self.open_push(now),
                None => break,
            }
        }
        if self.closing.is_some() {
            self.continue_closing(now);
        }
    }

    fn begin_closing(&mut self, now: Instant) {
        let limit = self.client.limits().close_timeout;
        self.closing = Some(Closing {
            halfway: now + limit / 2,
            deadline: now + limit,
            event: None,
            failure: None,
            done: false,
        });
        self.close_push();
        self.session.greeting = None;
        self.streams.forget_greeting();
        self.wind_flow_down();
    }

    fn close_due(&self, closing: &Closing) -> Instant {
        // A notice that hangs must not use up the time that ending the session needs.
        if self.session.id.is_some() {
            closing.halfway
        } else {
            closing.deadline
        }
    }

    /// Waits for the last notices, then ends the session, then lets go of everything.
    fn continue_closing(&mut self, now: Instant) {
        let Some(closing) = self.closing.as_ref().filter(|closing| !closing.done) else {
            return;
        };
        let busy = self.credentials.is_busy()
            || self
                .exchanges
                .iter()
                .any(|(_, exchange)| exchange.delays_close());
        if busy && now < self.close_due(closing) {
            return;
        }
        let ending = self.exchanges.iter().any(|(_, exchange)| {
            exchange.errand.purpose == Purpose::Farewell && exchange.head.is_none()
        });
        if self.session.id.is_some() && now < closing.deadline {
            self.send(now, Errand::new(Purpose::Farewell, Vec::new()));
            self.session.id = None;
            return self.continue_closing(now);
        }
        self.drop_flow();
        for exchange in self.exchanges.keys_where(|_| true) {
            self.abort(exchange);
        }
        self.held.clear();
        self.client.forget_calls();
        let limit = self.client.limits().close_timeout;
        let Some(closing) = &mut self.closing else {
            return;
        };
        closing.done = true;
        if ending {
            let message = format!("ending the session timed out after {limit:?} (`close_timeout`)");
            closing.failure = Some(Error::new(crate::ErrorKind::Timeout, message));
        }
    }

    fn forget_session(&mut self) {
        self.session = Session {
            id: None,
            number: self.session.number.wrapping_add(1),
            greeting: None,
        };
        self.close_push();
        self.close_old_stream();
        self.streams.forget_greeting();
        self.held
            .retain(|errand| matches!(errand.purpose, Purpose::Request(_)));
        self.stirred = true;
    }
}

impl fmt::Debug for HttpState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpState")
            .field("client", &self.client)
            .field("exchanges", &self.exchanges.len())
            .field("held", &self.held.len())
            .finish_non_exhaustive()
    }
}
