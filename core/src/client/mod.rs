//! The client machine. This file has its state and entry points; each other file has one concern.

mod cache;
mod call;
#[allow(dead_code)]
mod calls;
mod catalog;
mod config;
#[allow(dead_code)]
mod declaration;
mod event;
#[allow(dead_code)]
mod handshake;
#[cfg(feature = "http")]
pub(crate) mod link;
#[cfg(feature = "http")]
mod linked;
mod listen;
#[allow(dead_code)]
mod listeners;
#[allow(dead_code)]
mod negotiator;
mod opening;
mod paging;
#[allow(dead_code)]
mod params;
mod questions;
mod receive;
mod recovery;
#[allow(dead_code)]
mod reply;
mod request;
mod response;
mod results;
#[allow(dead_code)]
mod rpc;
mod send;
mod tasks;
#[allow(dead_code)]
mod version;

pub use config::{Config, Limits};
pub use event::{Answer, AskId, CallId, Connection, Direction, Event, Question, Transmit, Warning};
pub use request::{CachePolicy, Request};
pub use response::Response;
pub use version::Mode;

use crate::error::{Error, ErrorKind, Result};
use crate::id_map::IdMap;
use crate::model::{ProtocolVersion, RpcError, method};
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::{Line, LineDecoder, write};
use alloc::collections::{BinaryHeap, VecDeque};
use call::{Call, Owner};
use core::cmp::Reverse;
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
/// After any method of the first two groups, those of the third may have something new. Output is
/// queued, so it can be polled at any time and in any order; it is kept until it is. `now` must
/// never go back. Every method may be called in every state, with any input, and none panics.
///
/// Negotiation begins at once, and calls that are started before it ends wait for it. Every call
/// ends with exactly one [`Event::Done`].
pub struct ClientState {
    config: Config,
    /// Each request has an HTTP exchange of its own, which carries its headers and its fate.
    over_http: bool,
    phase: Phase,
    connection: Option<Connection>,
    /// The serialised `_meta` that every request has in the agreed revision.
    standing_meta: Vec<u8>,
    health: recovery::Health,

    calls: IdMap<CallId, Call>,
    /// The requests that wait for a response, by JSON-RPC id.
    awaited: IdMap<u64, Awaited>,
    /// When to look at a call again. Entries that a call has outgrown are dropped as they surface.
    timers: BinaryHeap<Reverse<(Instant, CallId)>>,
    asks: IdMap<AskId, questions::Ask>,
    listeners: listen::Listeners,
    cache: cache::Cache,
    catalog: catalog::Catalog,
    orphans: tasks::Orphans,
    /// In strict mode, a fault that no call was there to take.
    violation: Option<Error>,

    counters: Counters,
    lines: LineDecoder,
    outgoing: VecDeque<Outgoing>,
    events: VecDeque<Event>,
}

enum Phase {
    Handshake(Box<opening::Handshake>),
    Ready,
    /// The server is gone, and is started again for the first call from `until` on.
    Down {
        until: Instant,
    },
    Closed,
}

#[derive(Default)]
struct Counters {
    calls: u64,
    asks: u64,
    requests: u64,
    frames: u64,
    /// The last frame that was no request, while it is not known to have been taken well.
    unconfirmed_notice: Option<u64>,
}

#[derive(Clone, Copy)]
struct Awaited {
    sender: Sender,
    shape: response::Shape,
    /// The request's place among all frames sent.
    frame: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    Probe,
    Initialize,
    Call(CallId),
}

/// A [`Transmit`], with what the HTTP machine needs to know of it.
#[cfg_attr(not(feature = "http"), expect(dead_code))]
pub(crate) enum Outgoing {
    Request {
        id: u64,
        frame: Vec<u8>,
    },
    /// A notification with its method, or a response.
    Notice {
        method: Option<Cow<'static, str>>,
        frame: Vec<u8>,
    },
    /// No response to this request is wanted any more.
    Abandon(u64),
    /// This request has its response, though perhaps not from its own exchange.
    Answered(u64),
    OpenPush,
    Restart,
    Disconnect,
}

impl ClientState {
    /// Makes a client on a transport that is already open, and begins to negotiate.
    pub fn new(now: Instant, config: Config) -> Self {
        Self::with_carrier(now, config, false)
    }

    pub(crate) fn with_carrier(now: Instant, mut config: Config, over_http: bool) -> Self {
        config.limits.depth = config.limits.depth.min(Limits::default().depth);
        let mut client = Self {
            over_http,
            phase: Phase::Ready,
            connection: None,
            standing_meta: Vec::new(),
            health: recovery::Health::default(),
            calls: IdMap::default(),
            awaited: IdMap::default(),
            timers: BinaryHeap::new(),
            asks: IdMap::default(),
            listeners: listen::Listeners::default(),
            cache: cache::Cache::new(config.limits.cache_bytes),
            catalog: catalog::Catalog::default(),
            orphans: tasks::Orphans::default(),
            violation: None,
            counters: Counters::default(),
            lines: LineDecoder::new(config.limits.message_bytes),
            outgoing: VecDeque::new(),
            events: VecDeque::new(),
            config,
        };
        client.begin_handshake(now);
        client
    }

    /// What negotiation found out, from the first [`Event::Ready`] on.
    pub fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    /// Starts a call. Whatever happens, an [`Event::Done`] with this id ends it.
    pub fn start(&mut self, now: Instant, request: Request) -> CallId {
        let call = self.admit(now, request, Owner::Application);
        self.advance(now, call);
        call
    }

    /// Ends a call with [`ErrorKind::Cancelled`], and tells the server in the way of its era and
    /// transport. Does nothing if the call has ended.
    pub fn cancel(&mut self, now: Instant, call: CallId) {
        self.abandon(
            now,
            call,
            Error::new(ErrorKind::Cancelled, "the call was cancelled"),
        );
    }

    /// Answers a question, or refuses it with an error. Does nothing if it was withdrawn.
    ///
    /// A legacy server is sent the refusal. A modern one cannot be, so the call that it belongs to
    /// ends with [`ErrorKind::Unanswered`].
    pub fn answer(&mut self, now: Instant, ask: AskId, answer: Result<Answer, RpcError>) {
        self.settle_question(now, ask, answer);
    }

    /// Sends any notification, as it is given. `params` is an object, or `()`.
    pub fn notify(&mut self, _now: Instant, method: &str, params: impl Serialize) -> Result<()> {
        let params = write::object(&params, "the parameters")?;
        match self.phase {
            Phase::Ready => self.send_notification(String::from(method), &params),
            Phase::Closed => return Err(self.closed_error()),
            _ => {
                return Err(Error::new(
                    ErrorKind::Transport,
                    "the server is not connected just now",
                ));
            }
        }
        Ok(())
    }

    /// Tells a legacy server that the roots have changed. A modern one asks anew in each call.
    pub fn notify_roots_changed(&mut self, _now: Instant) {
        if matches!(self.phase, Phase::Ready) && self.config.roots && !self.is_modern() {
            self.send_notification(method::ROOTS_CHANGED, b"");
        }
    }

    /// Cancels every call and disconnects, for good.
    pub fn close(&mut self, now: Instant) {
        self.shut_down(now, None);
    }

    /// Takes one whole frame from the server.
    pub fn handle_frame(&mut self, now: Instant, frame: &[u8]) {
        self.receive(now, frame, None);
    }

    /// Takes the next bytes of a stream that has one frame on each line.
    pub fn handle_bytes(&mut self, now: Instant, bytes: &[u8]) {
        let mut lines = mem::take(&mut self.lines);
        lines.feed(bytes, |line| self.handle_line(now, line));
        self.lines = lines;
    }

    #[inline]
    fn handle_line(&mut self, now: Instant, line: Line<'_>) {
        match line {
            Line::Whole(frame) => self.receive(now, frame, None),
            Line::TooLong(head) => self.refuse_oversized(now, head, None),
        }
    }

    /// Takes the end of the connection: the server exited, the stream broke, or a
    /// [`Transmit::Restart`] failed.
    ///
    /// `unsent` counts the last frames that [`poll_transmit`](Self::poll_transmit) gave and that
    /// provably never reached the server; 0 is always safe. A tool call among them may be sent again.
    pub fn handle_end(&mut self, now: Instant, why: Error, unsent: usize) {
        let mut lines = mem::replace(
            &mut self.lines,
            LineDecoder::new(self.config.limits.message_bytes),
        );
        lines.finish(|line| self.handle_line(now, line));
        self.connection_lost(now, why, unsent);
    }

    /// Takes the passing of time. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.handshake_timeout(now);
        self.call_timeouts(now);
        self.restart_if_wanted(now);
    }

    /// The next thing for the transport to do.
    #[inline]
    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        loop {
            return Some(match self.outgoing.pop_front()? {
                Outgoing::Request { frame, .. } | Outgoing::Notice { frame, .. } => {
                    Transmit::Frame(frame)
                }
                Outgoing::Abandon(_) | Outgoing::Answered(_) | Outgoing::OpenPush => continue,
                Outgoing::Restart => Transmit::Restart,
                Outgoing::Disconnect => Transmit::Disconnect,
            });
        }
    }

    /// The next thing for the application to know.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next; `None` while nothing is waited for.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Instant> {
        let calls = self
            .timers
            .peek()
            .map_or(Instant::NEVER, |Reverse((due, _))| *due);
        let connection = match &self.phase {
            Phase::Handshake(handshake) => handshake.due(),
            Phase::Down { until } if !self.calls.is_empty() => *until,
            _ => Instant::NEVER,
        };
        Some(calls.min(connection)).filter(|due| *due != Instant::NEVER)
    }

    pub(crate) fn version(&self) -> Option<ProtocolVersion> {
        self.connection
            .as_ref()
            .map(|connection| connection.protocol_version)
    }

    #[inline]
    pub(crate) fn is_modern(&self) -> bool {
        self.version().is_some_and(ProtocolVersion::is_modern)
    }

    /// Reports what was worked around and is no fault of the server's messages.
    pub(crate) fn advise(&mut self, call: Option<CallId>, message: String) {
        let call = call.filter(|call| {
            self.calls
                .get(*call)
                .is_some_and(|call| call.owner == Owner::Application)
        });
        self.events
            .push_back(Event::Warning(Warning { call, message }));
    }

    /// Reports a fault of the server's that can be forgiven. Strict mode does not forgive: it fails
    /// `call`, or else whatever is under way, so callers must expect those to have ended.
    #[cold]
    pub(crate) fn warn(&mut self, now: Instant, call: Option<CallId>, message: String) {
        if !self.config.strict {
            return self.advise(call, message);
        }
        let error = Error::protocol(format!("strict mode: {message}"));
        match (call, &self.phase) {
            (Some(call), _) => self.abandon(now, call, error),
            (None, Phase::Handshake(_)) => self.fail_handshake(now, error),
            (None, _) if self.calls.is_empty() => drop(self.violation.get_or_insert(error)),
            (None, _) => self
                .calls
                .keys_where(|_| true)
                .into_iter()
                .for_each(|call| self.abandon(now, call, error.clone())),
        }
    }
}

/// What the HTTP machine needs beyond the public methods.
#[cfg(feature = "http")]
impl ClientState {
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    /// The credentials changed, and with them what the server may show.
    pub(crate) fn identity_changed(&mut self) {
        self.cache.clear();
        self.catalog.outdate();
    }
}

impl fmt::Debug for ClientState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = match self.phase {
            Phase::Handshake(_) => "negotiating",
            Phase::Ready => "ready",
            Phase::Down { .. } => "down",
            Phase::Closed => "closed",
        };
        f.debug_struct("ClientState")
            .field("phase", &phase)
            .field("version", &self.version())
            .field("calls", &self.calls.len())
            .finish_non_exhaustive()
    }
}
