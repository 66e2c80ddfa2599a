//! [`HttpState`], which only routes between its parts. This file has its entry points; `effects`
//! hands out what the parts ask for, and `responses` and `refusals` what comes from the server.

mod effects;
mod refusals;
mod responses;

use super::backlog::Backlog;
use super::clock::Clock;
use super::credentials::{ChoreId, Credentials};
use super::endpoint::Endpoint;
use super::exchanges::{Exchange, ExchangeId, Exchanges};
use super::outbound::Purpose;
use super::push::PushStream;
use super::session::Session;
use super::shutdown::Shutdown;
use super::sse_transport::SseTransport;
use super::target::Target;
use crate::client::link::Cause;
use crate::client::{
    Answer, AskId, CallId, ClientState, Config, Connection, Event, Limits, Request, Status,
};
use crate::error::{Error, ErrorKind, Result, RpcError};
use crate::prelude::*;
use crate::time::{Instant, earliest};
use crate::web::Chore;
use alloc::collections::VecDeque;
use bytes::Bytes;
use core::fmt;
use serde::Serialize;

/// An MCP client over HTTP, as a pure state machine.
///
/// It has the contract of [`ClientState`], with HTTP exchanges in place of frames. For each
/// [`Transmit::Request`] the host makes the request, and reports [`handle_head`](Self::handle_head),
/// [`handle_body`](Self::handle_body) for each piece as it comes, and then
/// [`handle_end`](Self::handle_end). Several exchanges run at once.
///
/// The host's HTTP client must not follow redirects, retry, or treat any status as an error. It needs no timeouts,
/// because the machine aborts what it no longer waits for. It may keep cookies and decompress bodies, but need not.
/// After [`close`](Self::close), keep driving the machine until [`Event::Closed`], so that the session is ended.
pub struct HttpState {
    client: ClientState,
    limits: Limits,
    takes_questions: bool,

    target: Target,
    credentials: Credentials,
    session: Session,
    push: PushStream,
    sse: SseTransport,
    backlog: Backlog,
    exchanges: Exchanges,
    shutdown: Option<Shutdown>,
    clock: Clock,

    transmits: VecDeque<Transmit>,
    /// What the client's [`Event::Closed`] says, kept back until the session is ended.
    closed: Option<Option<Error>>,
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
    /// Do this to get a token, and report the outcome to [`HttpState::handle_chore`].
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
    /// Any other failure. This variant is always safe to report.
    Broken(Error),
}

impl HttpState {
    /// Makes a client for the server at `endpoint`, and begins to negotiate.
    pub fn new(now: Instant, mut config: Config, endpoint: Endpoint) -> Self {
        // A flow begins when a request waits for it, and with a saved discovery none would.
        config
            .discovery
            .take_if(|_| endpoint.source.is_signing_out());
        let asks = config.forms || config.urls || config.sampling || config.roots;
        let mut machine = Self {
            limits: config.limits.clone(),
            takes_questions: asks || !config.methods.is_empty(),
            target: Target::new(endpoint.uri, endpoint.headers),
            credentials: Credentials::new(
                endpoint.source,
                endpoint.has_header_source,
                config.limits.connect_timeout,
            ),
            session: Session::default(),
            push: PushStream::default(),
            sse: SseTransport::default(),
            backlog: Backlog::default(),
            exchanges: Exchanges::default(),
            shutdown: None,
            clock: Clock::default(),
            transmits: VecDeque::new(),
            closed: None,
            client: ClientState::over_http(now, config),
        };
        machine.settle(now);
        machine
    }

    /// See [`ClientState::connection`].
    pub fn connection(&self) -> Option<&Connection> {
        self.client.connection()
    }

    /// See [`ClientState::status`].
    pub fn status(&self) -> Status {
        let mut status = self.client.status();
        if let Some(error) = status.error_mut() {
            self.unquotable().mask_error(error);
        }
        status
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
    ///
    /// A token refresh that is in progress gets up to 10 s to finish and be stored, because the sign-in would
    /// otherwise be lost.
    pub fn close(&mut self, now: Instant) {
        self.clock.resume(now);
        self.step(now, |machine, now| machine.client.close(now));
    }

    /// Handles the status and headers of a response.
    pub fn handle_head(&mut self, now: Instant, exchange: ExchangeId, head: http::Response<()>) {
        self.step(now, |machine, now| machine.on_head(now, exchange, head));
    }

    /// Handles the next piece of a response's body, without its transfer coding.
    pub fn handle_body(&mut self, now: Instant, exchange: ExchangeId, bytes: &[u8]) {
        self.step(now, |machine, now| machine.on_body(now, exchange, bytes));
    }

    /// Handles the end of an exchange.
    pub fn handle_end(&mut self, now: Instant, exchange: ExchangeId, end: End) {
        // The pause after a poll of the device flow counts from here.
        let is_sign_in = |exchange: &Exchange| matches!(exchange.outbound.purpose, Purpose::SignIn);
        if self.clock.is_stopped() && self.exchanges.get(exchange).is_some_and(is_sign_in) {
            self.clock.resume(now);
        }
        self.step(now, |machine, now| machine.on_end(now, exchange, end));
    }

    /// Handles the outcome of a [`Chore`]. Each kind of chore documents what to pass.
    pub fn handle_chore(&mut self, now: Instant, chore: ChoreId, outcome: Result<Option<String>>) {
        if self.credentials.awaits(chore) {
            self.clock.resume(now);
            self.step(now, |machine, now| {
                machine.credentials.on_chore_done(now, outcome)
            });
        }
    }

    /// Fires the timers that are due. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        let chore_due = self.credentials.due();
        let chore_is_late = chore_due.is_some_and(|due| self.clock.host_time(due) <= now);
        if self.clock.is_stopped() && !chore_is_late {
            return;
        }
        self.clock.resume(now);
        self.step(now, |machine, now| {
            let silence = |what| Error::new(ErrorKind::Timeout, what);
            machine.client.handle_timeout(now);
            if chore_is_late {
                machine.credentials.expire(now);
            }
            machine.session.handle_timeout(now);
            machine.push.handle_timeout(now);
            machine.backlog.handle_timeout(now);
            if machine.sse.due().is_some_and(|due| due <= now) {
                machine.on_sse_end(
                    now,
                    silence("the stream named no endpoint"),
                    Cause::NotServed,
                );
            }
            while let Some(exchange) = machine.exchanges.expired(now) {
                let why = silence("the server did not answer in time");
                machine.cut(now, exchange, why, Cause::Interrupted);
            }
        });
    }

    /// The next thing for the host to do.
    #[inline]
    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.transmits.pop_front()
    }

    /// The next event for the application.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        match self.next_event() {
            #[cfg(feature = "recording")]
            Some(Event::Recorded(mut entry)) => {
                entry
                    .secrets
                    .extend(self.target.secrets(self.credentials.token()));
                Some(Event::Recorded(entry))
            }
            Some(mut event) if event.is_trouble() => {
                event.mask(&self.unquotable());
                Some(event)
            }
            event => event,
        }
    }

    #[inline]
    fn next_event(&mut self) -> Option<Event> {
        let Some(shutdown) = &mut self.shutdown else {
            return self.client.poll_event();
        };
        while let Some(event) = self.client.poll_event() {
            match event {
                Event::Closed(why) => self.closed = Some(why),
                event => return Some(event),
            }
        }
        let why = self.closed.take_if(|_| shutdown.is_done())?;
        Some(Event::Closed(why.or_else(|| shutdown.take_failure())))
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next, or `None` if no timer is running.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Instant> {
        let mut due = self.credentials.due();
        if !self.clock.is_stopped() {
            due = earliest(due, self.client.poll_timeout());
            due = earliest(due, earliest(self.session.due(), self.push.due()));
            due = earliest(due, earliest(self.backlog.due(), self.exchanges.due()));
            due = earliest(
                due,
                earliest(
                    self.sse.due(),
                    self.shutdown.as_ref().and_then(Shutdown::due),
                ),
            );
        }
        self.clock.host_time(due?).if_reachable()
    }

    /// Does `work` in the machine's own time, and then all that follows from it.
    #[inline]
    fn step<T>(&mut self, host_now: Instant, work: impl FnOnce(&mut Self, Instant) -> T) -> T {
        let now = self.clock.now(host_now);
        let outcome = work(self, now);
        self.settle(now);
        match self.credentials.awaits_person() {
            true => self.clock.stop(host_now),
            false => self.clock.resume(host_now),
        }
        outcome
    }
}

impl fmt::Debug for HttpState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpState")
            .field("client", &self.client)
            .field("exchanges", &self.exchanges.len())
            .finish_non_exhaustive()
    }
}
