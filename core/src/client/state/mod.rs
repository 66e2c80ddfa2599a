//! [`ClientState`], which only routes between its parts. This file has its entry points; `frames`
//! hands out what comes from the server, `effects` what the parts ask for, and `sending` writes frames.

mod effects;
mod frames;
#[cfg(feature = "recording")]
mod recording;
mod sending;

use super::cache::Cache;
use super::calls::{Calls, Owner};
use super::catalog::Catalog;
use super::config::{Config, Limits};
use super::event::{Answer, AskId, CallId, Connection, Event, Status, Transmit, unavailable};
use super::link::{Channel, Outgoing};
use super::listeners::Listeners;
use super::negotiator::Negotiator;
use super::questions::Questions;
use super::request::Request;
use super::rpc::Rpc;
use crate::error::{Error, ErrorKind, Result, RpcError};
use crate::model::{ProtocolVersion, method};
use crate::prelude::*;
use crate::time::{Instant, earliest};
use crate::wire::{Line, LineDecoder, write};
use alloc::collections::VecDeque;
use core::{fmt, mem};
use serde::Serialize;

/// An MCP client as a pure state machine, for transports that carry frames in order: a subprocess,
/// a socket, a channel. For HTTP there is `http::HttpState`, which wraps this.
///
/// # The contract
///
/// The methods fall into three groups:
///
/// 1. What the application wants: [`start`](Self::start), [`cancel`](Self::cancel),
///    [`answer`](Self::answer), [`notify`](Self::notify), [`close`](Self::close).
/// 2. What happened: [`handle_frame`](Self::handle_frame) or [`handle_bytes`](Self::handle_bytes),
///    [`handle_end`](Self::handle_end), [`handle_timeout`](Self::handle_timeout).
/// 3. What to do: [`poll_transmit`](Self::poll_transmit), [`poll_event`](Self::poll_event),
///    [`poll_timeout`](Self::poll_timeout).
///
/// After you call a method of the first two groups, those of the third may have new output. Output is queued until
/// you poll it, at any time and in any order. `now` must never go backwards. You may call every method in every
/// state and with any input, and none panics.
///
/// Negotiation begins at once, and calls that are started before it ends wait for it. Every call
/// ends with exactly one [`Event::Done`].
pub struct ClientState {
    config: Config,
    /// Each request has an exchange of its own, which carries its headers and its fate.
    over_http: bool,

    /// Arguments are mirrored into headers, or were when its recording was made.
    has_headers: bool,
    negotiator: Negotiator,
    rpc: Rpc,
    spare_buffer: Vec<u8>,
    calls: Calls,
    questions: Questions,
    listeners: Listeners,
    catalog: Catalog,
    cache: Cache,

    lines: LineDecoder,
    #[cfg(feature = "recording")]
    transcript: Option<Box<super::transcript::Transcript>>,
    events: VecDeque<Event>,
}

impl ClientState {
    /// Makes a client on a transport that is already open, and begins to negotiate.
    pub fn new(now: Instant, config: Config) -> Self {
        Self::assemble(now, config, false).begun(now)
    }

    fn begun(mut self, now: Instant) -> Self {
        self.settle(now);
        self
    }

    fn assemble(now: Instant, mut config: Config, over_http: bool) -> Self {
        // A replay has no time for results to expire in, so every request must be in the recording.
        #[cfg(feature = "recording")]
        if config.records {
            config.limits.cache_bytes = 0;
        }
        config.limits.depth = config.limits.depth.min(Limits::default().depth);
        Self {
            over_http,
            has_headers: over_http,
            negotiator: Negotiator::new(now, config.clone(), over_http),
            rpc: Rpc::new(over_http),
            spare_buffer: Vec::new(),
            calls: Calls::new(config.limits.clone(), config.strict),
            questions: Questions::new(&config),
            listeners: Listeners::default(),
            catalog: Catalog::new(config.limits.listing_bytes),
            cache: Cache::new(config.limits.cache_bytes),
            lines: LineDecoder::new(config.limits.message_bytes),
            events: VecDeque::new(),
            #[cfg(feature = "recording")]
            transcript: config.records.then(Box::default),
            config,
        }
    }

    /// What the client learned in the handshake. It is available from the first [`Event::Ready`] on.
    pub fn connection(&self) -> Option<&Connection> {
        self.negotiator.connection()
    }

    /// The current state of the connection.
    pub fn status(&self) -> Status {
        let mut status = self.negotiator.status();
        if let Some(error) = status.error_mut() {
            self.config.secrets.mask_error(error);
        }
        status
    }

    /// Starts a call. Whatever happens, an [`Event::Done`] with this id ends it.
    pub fn start(&mut self, now: Instant, request: Request) -> CallId {
        let call = self.calls.start(now, request, Owner::Application);
        self.settle(now);
        call
    }

    /// Ends a call with [`ErrorKind::Cancelled`], and tells the server in the way that its revision and transport
    /// require. Does nothing if the call has already ended.
    pub fn cancel(&mut self, now: Instant, call: CallId) {
        self.calls.give_up(
            call,
            Error::new(ErrorKind::Cancelled, "the call was cancelled"),
        );
        self.settle(now);
    }

    /// Answers a question, or refuses it with an error. Does nothing if it was withdrawn.
    ///
    /// A legacy server is sent the refusal. A modern one cannot be, so the call that it belongs to
    /// ends with [`ErrorKind::Unanswered`].
    pub fn answer(&mut self, now: Instant, ask: AskId, answer: Result<Answer, RpcError>) {
        let version = self
            .negotiator
            .version()
            .unwrap_or(ProtocolVersion::NEWEST_LEGACY);
        self.questions.answer(ask, answer, version);
        self.settle(now);
    }

    /// Sends any notification, as it is given. `params` is an object, or `()`.
    pub fn notify(&mut self, _now: Instant, method: &str, params: impl Serialize) -> Result<()> {
        let params = write::notification_params(&params)?;
        if !self.negotiator.is_connected() {
            return Err(unavailable(&self.status()));
        }
        self.send_notification(String::from(method), &params, None);
        Ok(())
    }

    /// Tells a legacy server that the roots have changed. A modern server asks again in each call.
    pub fn notify_roots_changed(&mut self, _now: Instant) {
        if self.config.roots && self.negotiator.is_connected() && !self.negotiator.is_modern() {
            self.send_notification(method::ROOTS_CHANGED, b"", None);
        }
    }

    /// Cancels every call and disconnects permanently.
    pub fn close(&mut self, now: Instant) {
        self.negotiator.close();
        self.settle(now);
    }

    /// Handles one whole frame from the server.
    pub fn handle_frame(&mut self, now: Instant, frame: &[u8]) {
        self.on_frame(now, frame, Channel::Shared);
    }

    /// Handles the next bytes of a stream that has one frame per line.
    pub fn handle_bytes(&mut self, now: Instant, mut bytes: &[u8]) {
        if let Some(frame) = self.lines.take_large(&mut bytes) {
            self.on_large_frame(now, frame);
        }
        let mut lines = mem::take(&mut self.lines);
        lines.feed(bytes, |line| self.on_line(now, line));
        self.lines = lines;
    }

    /// Handles the end of the connection: the server exited, the stream broke, or a [`Transmit::Restart`] failed.
    ///
    /// `unsent` is how many of the last frames from [`poll_transmit`](Self::poll_transmit) provably never reached
    /// the server. A tool call among them may be sent again. Passing 0 is always safe.
    pub fn handle_end(&mut self, now: Instant, why: Error, unsent: usize) {
        let mut lines = mem::replace(
            &mut self.lines,
            LineDecoder::new(self.config.limits.message_bytes),
        );
        lines.finish(|line| self.on_line(now, line));
        if self.hears(Channel::Shared) {
            self.lose_requests(now, &why, unsent);
            self.negotiator.on_connection_lost(now, why);
            self.settle(now);
        }
    }

    /// Fires the timers that are due. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        // A call that has waited for the handshake is to end with the handshake's error.
        self.negotiator.handle_timeout(now);
        self.settle(now);
        self.calls.handle_timeout(now);
        self.settle(now);
    }

    /// The next thing for the transport to do.
    #[inline]
    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.next_transmit(Rpc::poll_outgoing)
    }

    /// Call this instead of [`poll_transmit`](Self::poll_transmit) while the transport is full.
    ///
    /// Requests keep waiting for `poll_transmit`, unless a notification or the end of the connection is queued
    /// behind them. If a call ends while its request waits, the request is never sent, and the error says that it
    /// did not run.
    pub fn poll_urgent_transmit(&mut self) -> Option<Transmit> {
        self.next_transmit(Rpc::poll_urgent)
    }

    /// Returns the most recent frame to the machine, if the transport has written none of it. To return several,
    /// begin with the last.
    ///
    /// Only a request can be taken back, and it then counts as never sent. You get any other frame back, and must
    /// still write it, along with the frames before it.
    pub fn take_back(&mut self, frame: Vec<u8>) -> Result<(), Vec<u8>> {
        self.rpc.take_back(frame)
    }

    /// Takes the buffer of a frame that has been copied, which spares the next request an allocation.
    #[doc(hidden)]
    #[inline]
    pub fn recycle(&mut self, mut frame: Vec<u8>) {
        if frame.capacity() <= 4096 {
            frame.clear();
            self.spare_buffer = frame;
        }
    }

    #[inline]
    fn next_transmit(&mut self, poll: impl Fn(&mut Rpc) -> Option<Outgoing>) -> Option<Transmit> {
        loop {
            return Some(match poll(&mut self.rpc)? {
                Outgoing::Request { frame, .. } | Outgoing::Notice { frame, .. } => {
                    Transmit::Frame(frame)
                }
                Outgoing::Restart => Transmit::Restart,
                Outgoing::Disconnect | Outgoing::Close => Transmit::Disconnect,
                Outgoing::Answered(_) | Outgoing::Abandoned(_) | Outgoing::OpenPush => continue,
            });
        }
    }

    /// The next event for the application.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        let mut event = self.events.pop_front()?;
        if event.is_trouble() {
            event.mask(&self.config.secrets);
        }
        Some(event)
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next, or `None` if no timer is running.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Instant> {
        earliest(self.calls.due(), self.negotiator.due(self.calls.len() > 0))?.if_reachable()
    }

    #[inline]
    fn on_line(&mut self, now: Instant, line: Line<'_>) {
        match line {
            Line::Whole(frame) => self.on_frame(now, frame, Channel::Shared),
            Line::TooLong(head) => self.on_too_large(now, head, Channel::Shared),
        }
    }
}

/// All that the HTTP machine uses beyond the public methods.
#[cfg(feature = "http")]
impl ClientState {
    pub(crate) fn over_http(now: Instant, config: Config) -> Self {
        Self::assemble(
            now,
            Config {
                restartable: true,
                ..config
            },
            true,
        )
        .begun(now)
    }

    pub(crate) fn handle_report(&mut self, now: Instant, report: super::link::Report<'_>) {
        use super::link::{PushStatus, Report};
        match report {
            Report::Frame(frame, channel) => return self.on_frame(now, frame, channel),
            Report::TooLarge(channel) => return self.on_too_large(now, b"", channel),
            Report::Failed(request, failure) => self.on_failure(now, request, failure),
            Report::SessionLost(why) => self.negotiator.on_connection_lost(now, why),
            Report::SessionInDoubt => self.negotiator.doubt_session(),
            Report::Push(status) => {
                match &status {
                    PushStatus::Reopened => self.forget_results(),
                    PushStatus::GivenUp(why) => self.warn(None, why.to_string()),
                    PushStatus::Open | PushStatus::Absent(_) => {}
                }
                self.listeners.on_push(status);
            }
            Report::IdentityChanged => self.forget_results(),
            Report::Forgiven(request, fault) => self.forgive(now, self.call_of(request), fault),
            Report::Advice(advice) => self.warn(None, advice),
        }
        self.settle(now);
    }

    #[inline]
    pub(crate) fn poll_outgoing(&mut self) -> Option<Outgoing> {
        self.rpc.poll_outgoing()
    }

    /// Says that a request waits to be sent, with its fate so far, or by `None` that it goes out.
    #[inline]
    pub(crate) fn set_held(
        &mut self,
        request: crate::wire::RequestId,
        held: Option<crate::error::Fate>,
    ) {
        self.rpc.set_held(request, held);
    }

    pub(crate) fn awaits(&self, request: crate::wire::RequestId) -> bool {
        self.rpc.sender(request).is_some()
    }

    /// What the server shows may have changed without a word.
    fn forget_results(&mut self) {
        self.cache.clear();
        self.catalog.outdate();
    }
}

impl fmt::Debug for ClientState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientState")
            .field("status", &self.negotiator.status())
            .field("version", &self.negotiator.version())
            .field("calls", &self.calls.len())
            .finish_non_exhaustive()
    }
}
