//! The streams of legacy servers: resuming a call's, the GET stream, and the HTTP+SSE transport.

use super::HttpState;
use super::exchange::{Errand, ExchangeId, Purpose};
use crate::client::{Fault, Push};
use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::{Instant, backoff};
use crate::web::url;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::mem;
use core::time::Duration;
use http::{HeaderValue, Uri};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// The bounds on a server's `retry`.
const RETRY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(300));
/// How often in a row a stream is opened again without bringing anything.
const MAX_FAILURES: u32 = 5;
/// A GET stream that lasted this long was a good one.
const STABLE: Duration = Duration::from_secs(5);
/// Some servers send the head of the GET stream only with its first event.
const PUSH_HEAD_WAIT: Duration = Duration::from_secs(1);
/// A question that a server sends on the GET stream is lost if that is not open yet. So a client
/// that takes questions lets the stream's request go ahead of its first call, by this much at most.
const PUSH_HEAD_START: Duration = Duration::from_millis(250);
const ENDPOINT_WAIT: Duration = Duration::from_secs(5);

/// In place of the id of a request, which counts from 1.
const PUSH: u64 = 0;
const GREETING: u64 = u64::MAX;

/// How far a stream has come.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    pub(super) id: Option<Arc<str>>,
    /// In milliseconds.
    pub(super) retry: Option<u32>,
    failures: u32,
}

impl Cursor {
    pub(super) fn advance(&mut self, id: Option<&Arc<str>>) {
        let id = id.filter(|id| {
            !id.is_empty() && id.len() <= 4096 && HeaderValue::from_bytes(id.as_bytes()).is_ok()
        });
        if id != self.id.as_ref() {
            (self.id, self.failures) = (id.cloned(), 0);
        }
    }

    pub(super) fn last_event(&self) -> Option<HeaderValue> {
        HeaderValue::from_bytes(self.id.as_ref()?.as_bytes()).ok()
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.failures == 0
    }

    /// Counts an end of the stream, and gives the wait before it is opened again, if it is to be.
    fn next_wait(&mut self) -> Option<Duration> {
        self.failures += 1;
        let asked = self
            .retry
            .map(|retry| Duration::from_millis(retry.into()).clamp(RETRY.0, RETRY.1));
        (self.failures <= MAX_FAILURES)
            .then(|| asked.unwrap_or_else(|| backoff(FIRST_BACKOFF, self.failures)))
    }
}

#[derive(Default)]
pub(super) struct Streams {
    /// What waits to be sent again, by when, and by its request.
    resting: BTreeMap<(Instant, u64), Errand>,
    push: PushState,
    /// Set once the GET stream has been open in this session: since when, or `NEVER` if it has ended.
    pushed_at: Option<Instant>,
    /// Set once the server is taken to speak the HTTP+SSE transport.
    old: Option<Old>,
    /// When to stop waiting for the head of the GET stream, or for the old transport's endpoint.
    wait_until: Option<Instant>,
    head_start: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum PushState {
    /// The server has none, or the session is over.
    #[default]
    Absent,
    /// It is to be opened at once.
    Wanted,
    /// It is open, or being opened.
    Active,
    /// It kept breaking, and is tried again when someone listens, or when the server can be reached again.
    GivenUp { unreachable: bool },
}

#[derive(Default)]
struct Old {
    endpoint: Option<Uri>,
    /// While it is only a guess: the `initialize` that was refused, and how.
    trial: Option<(u64, Error)>,
}

impl Streams {
    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        self.resting
            .keys()
            .next()
            .map(|(due, _)| *due)
            .into_iter()
            .chain(self.wait_until)
            .chain(self.head_start)
            .min()
    }

    pub(super) fn forget(&mut self, request: u64) {
        self.resting.retain(|(_, resumed), _| *resumed != request);
    }

    pub(super) fn forget_greeting(&mut self) {
        self.forget(GREETING);
    }

    pub(super) fn is_old(&self) -> bool {
        self.old.is_some()
    }

    pub(super) fn old_endpoint(&self) -> Option<&Uri> {
        self.old.as_ref()?.endpoint.as_ref()
    }

    pub(super) fn lacks_endpoint(&self) -> bool {
        self.is_old() && self.old_endpoint().is_none()
    }

    pub(super) fn has_head_start(&self) -> bool {
        self.head_start.is_some()
    }

    pub(super) fn may_push(&self) -> bool {
        self.push == PushState::Active
    }

    pub(super) fn has_pushed(&self) -> bool {
        self.pushed_at.is_some()
    }
}

impl HttpState {
    pub(super) fn stream_timeouts(&mut self, now: Instant) {
        self.stirred |= self
            .streams
            .head_start
            .take_if(|until| *until <= now)
            .is_some();
        if self
            .streams
            .wait_until
            .take_if(|until| *until <= now)
            .is_some()
        {
            match self.streams.is_old() {
                true => self.old_stream_lost(
                    now,
                    Error::new(ErrorKind::Timeout, "the stream named no endpoint"),
                    Fault::Failed,
                ),
                false => self.client.set_push(Push::Open),
            }
        }
        while let Some(entry) = self
            .streams
            .resting
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let errand = entry.remove();
            self.send(now, errand);
        }
    }

    /// A stream of events has ended, cleanly or with `failure`.
    pub(super) fn on_stream_end(&mut self, now: Instant, errand: Errand, failure: Option<Error>) {
        let ended = |what: &str| match &failure {
            Some(error) => Error::new(ErrorKind::Transport, format!("{what} broke off: {error}")),
            None => Error::new(
                ErrorKind::Transport,
                format!("{what} was ended by the server"),
            ),
        };
        let mut cursor = errand.cursor;
        let asked = failure
            .as_ref()
            .and_then(Error::retry_after)
            .unwrap_or_default()
            .min(RETRY.1);
        let mut rest = |purpose, request, cursor: Cursor, wait: Duration| {
            self.streams.resting.insert(
                (now + wait.max(asked), request),
                Errand {
                    cursor,
                    ..Errand::new(purpose, Vec::new())
                },
            );
        };
        match errand.purpose {
            Purpose::Request(request) | Purpose::Resume(request) if self.client.awaits(request) => {
                // A modern server takes the end of a stream for a cancellation, and has nothing to resume.
                let resumable = cursor.id.is_some() && self.client.resumes(request);
                match cursor.next_wait().filter(|_| resumable) {
                    Some(wait) => rest(Purpose::Resume(request), request, cursor, wait),
                    None => self.client.request_failed(
                        now,
                        request,
                        ended("before its response, the stream"),
                        Fault::Broken,
                    ),
                }
            }
            Purpose::Push => {
                let opened = self
                    .streams
                    .pushed_at
                    .as_mut()
                    .map(|opened| mem::replace(opened, Instant::NEVER));
                if opened.is_some_and(|opened| now - opened >= STABLE) {
                    cursor.failures = 0;
                }
                match cursor.next_wait() {
                    Some(wait) => rest(Purpose::Push, PUSH, cursor, wait),
                    None => self.give_push_up(
                        now,
                        &ended("the stream of notifications"),
                        failure.is_some(),
                    ),
                }
            }
            Purpose::OldStream => self.old_stream_lost(now, ended("the stream"), Fault::Broken),
            _ => {}
        }
    }

    pub(super) fn greet_again(&mut self, now: Instant, mut errand: Errand) {
        if let Some(wait) = errand.cursor.next_wait() {
            self.streams.resting.insert((now + wait, GREETING), errand);
        }
    }

    /// A legacy handshake is over.
    pub(super) fn expect_push(&mut self) {
        self.close_push();
        match self.streams.is_old() {
            true => self.client.set_push(Push::Open),
            false => self.streams.push = PushState::Wanted,
        }
    }

    #[inline]
    pub(super) fn wants_push(&self) -> bool {
        match self.streams.push {
            PushState::Wanted => true,
            PushState::GivenUp { .. } => self.client.has_listeners(),
            PushState::Absent | PushState::Active => false,
        }
    }

    pub(super) fn open_push(&mut self, now: Instant) {
        (self.streams.push, self.streams.wait_until) =
            (PushState::Active, Some(now + PUSH_HEAD_WAIT));
        if self.session.greeting.is_some() && self.client.takes_questions() {
            self.streams.head_start = Some(now + PUSH_HEAD_START);
        }
        self.send(now, Errand::new(Purpose::Push, Vec::new()));
    }

    pub(super) fn push_opened(&mut self, now: Instant, id: ExchangeId) {
        let resumed = self
            .exchanges
            .get(id)
            .is_some_and(|exchange| exchange.errand.cursor.id.is_some());
        if self.streams.pushed_at.replace(now).is_some() && !resumed {
            self.client.push_had_gap();
        }
        (
            self.streams.wait_until,
            self.streams.head_start,
            self.stirred,
        ) = (None, None, true);
        self.client.set_push(Push::Open);
    }

    /// `unreachable` says that the fault may lie with the network, and not with the server.
    pub(super) fn give_push_up(&mut self, now: Instant, why: &Error, unreachable: bool) {
        let pushed_at = self.streams.pushed_at;
        self.push_refused(now, why);
        (self.streams.push, self.streams.pushed_at) =
            (PushState::GivenUp { unreachable }, pushed_at);
        self.client.advise(None, why.to_string());
        self.client.set_push(Push::Opening);
    }

    /// The server has answered a request.
    pub(super) fn revive_push(&mut self) {
        if self.streams.push == (PushState::GivenUp { unreachable: true }) {
            self.streams.push = PushState::Wanted;
        }
    }

    pub(super) fn push_refused(&mut self, now: Instant, why: &Error) {
        self.close_push();
        self.client.push_lost(now, why);
    }

    pub(super) fn close_push(&mut self) {
        let streams = &mut self.streams;
        (streams.push, streams.pushed_at, streams.wait_until) = (PushState::Absent, None, None);
        self.stirred |= streams.head_start.take().is_some();
        streams.forget(PUSH);
        self.drop_errands(&Purpose::Push);
    }

    fn drop_errands(&mut self, purpose: &Purpose) {
        self.held.retain(|errand| errand.purpose != *purpose);
        for id in self
            .exchanges
            .keys_where(|exchange| exchange.errand.purpose == *purpose)
        {
            self.abort(id);
        }
    }

    /// `initialize` was refused as an HTTP+SSE server would: looks for its stream.
    pub(super) fn try_old_stream(&mut self, now: Instant, initialize: Errand, refusal: Error) {
        let trial = initialize
            .purpose
            .request()
            .map(|request| (request, refusal));
        self.streams.old = Some(Old {
            endpoint: None,
            trial,
        });
        self.held.push_back(Errand {
            uri: None,
            ..initialize
        });
        self.reopen_old_stream(now);
    }

    pub(super) fn reopen_old_stream(&mut self, now: Instant) {
        if self.streams.is_old() {
            self.close_old_stream();
            self.streams.wait_until = Some(now + ENDPOINT_WAIT);
            self.send(now, Errand::new(Purpose::OldStream, Vec::new()));
        }
    }

    pub(super) fn close_old_stream(&mut self) {
        if let Some(old) = &mut self.streams.old {
            (old.endpoint, self.streams.wait_until) = (None, None);
            self.drop_errands(&Purpose::OldStream);
        }
    }

    /// An `endpoint` event came on the stream of this exchange.
    pub(super) fn on_endpoint(&mut self, now: Instant, id: ExchangeId, reference: &str) {
        let Some(exchange) = self.exchanges.get(id) else {
            return;
        };
        match exchange.errand.purpose {
            Purpose::OldStream => {
                match url::within_origin(self.uri_of(&exchange.errand), reference, "endpoint event")
                {
                    Ok(uri) => {
                        self.streams.old = Some(Old {
                            endpoint: Some(uri),
                            trial: None,
                        });
                        (self.streams.wait_until, self.stirred) = (None, true);
                    }
                    Err(error) => self.old_stream_lost(now, error, Fault::Barred),
                }
            }
            // Some old servers open their stream whatever the request's method.
            Purpose::Request(request)
                if self.client.call_of(request).is_none() && !self.streams.is_old() =>
            {
                let Some(exchange) = self.abort(id) else {
                    return;
                };
                let error = Error::new(
                    ErrorKind::Transport,
                    "the server answered a POST with an endpoint event",
                );
                match self.client.is_initialize(request) {
                    true => self.try_old_stream(now, exchange.errand, error),
                    false => self
                        .client
                        .request_failed(now, request, error, Fault::Refused),
                }
            }
            _ => {}
        }
    }

    pub(super) fn old_stream_lost(&mut self, now: Instant, why: Error, fault: Fault) {
        let was_open = self.streams.old_endpoint().is_some();
        self.close_old_stream();
        match self.streams.old.as_mut().and_then(|old| old.trial.take()) {
            Some((request, refusal)) => {
                self.streams.old = None;
                self.abandon(request);
                let (error, fault) = if fault == Fault::Barred {
                    (why, fault)
                } else {
                    (refusal, Fault::Refused)
                };
                self.client.request_failed(now, request, error, fault);
            }
            None if was_open => self.client.handle_end(now, why, 0),
            None => self.client.fail_handshake(now, why),
        }
    }
}
