//! Reads responses: heads, bodies of JSON or of events, and their ends.

use super::exchange::{Body, Errand, Exchange, ExchangeId, Purpose};
use super::request::SESSION_ID;
use super::{End, HttpState};
use crate::client::Fault;
use crate::error::{Error, ErrorKind};
use crate::model::method;
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::web::Outcome;
use crate::web::url;
use core::mem;
use core::num::NonZeroUsize;
use core::time::Duration;
use http::header::CONTENT_TYPE;
use sse_core::{SseDecoder, SseEvent};

/// How long a stream may go on after its response before its connection is given up.
const DRAIN: Duration = Duration::from_millis(100);
/// The bounds on a body that is no message: an error page, or a document of the sign-in.
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);
const PAGE_BYTES: usize = 1 << 20;

fn decoder(limit: usize) -> Box<SseDecoder> {
    Box::new(SseDecoder::with_limit(
        NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN),
    ))
}

/// The data of the events in a body that was not declared, or not read, as a stream of them.
pub(super) fn events_in(mut body: &[u8]) -> Vec<String> {
    let mut decoder = decoder(usize::MAX);
    let mut end: &[u8] = b"\n\n";
    let events = core::iter::from_fn(|| decoder.next(&mut body).or_else(|| decoder.next(&mut end)));
    events
        .filter_map(|event| {
            if let Ok(SseEvent::Message(message)) = event {
                Some(message.data)
            } else {
                None
            }
        })
        .collect()
}

impl HttpState {
    pub(super) fn on_head(&mut self, now: Instant, id: ExchangeId, head: http::Response<()>) {
        let Some(exchange) = self
            .exchanges
            .get_mut(id)
            .filter(|exchange| exchange.head.is_none() && !matches!(exchange.body, Body::Spent))
        else {
            return;
        };
        let (purpose, success) = (exchange.errand.purpose.clone(), head.status().is_success());
        let kind = head
            .headers()
            .get(CONTENT_TYPE)
            .map_or(&b""[..], |kind| kind.as_bytes());
        let declared = kind
            .get(..17)
            .is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/event-stream"));
        if purpose != Purpose::SignIn {
            self.credentials.observe(exchange.token, &head);
            if declared && success {
                exchange.body = Body::Declared;
            }
        }
        if let Purpose::Request(request) = purpose
            && success
            && self.client.is_initialize(request)
        {
            let id = head
                .headers()
                .get(&SESSION_ID)
                .filter(|id| !id.is_empty() && !self.streams.is_old());
            self.session.id = id.cloned().map(|mut id| {
                id.set_sensitive(true);
                id
            });
            self.session.number = self.session.number.wrapping_add(1);
        }
        exchange.head = Some(head);
        match purpose {
            _ if !success => self.limit(id, now + PAGE_TIMEOUT),
            Purpose::Notice(_) | Purpose::Farewell => {
                self.end_greeting(&purpose);
                self.spend(now, id);
            }
            Purpose::Request(_) => self.revive_push(),
            Purpose::Push if declared => self.push_opened(now, id),
            Purpose::Push | Purpose::OldStream if !declared => self.limit(id, now + DRAIN),
            _ => {}
        }
    }

    pub(super) fn on_answered(&mut self, now: Instant, request: u64) {
        match self.by_request.get(&request) {
            Some(&exchange) => self.spend(now, exchange),
            None => self.streams.forget(request),
        }
    }

    fn spend(&mut self, now: Instant, id: ExchangeId) {
        if let Some(exchange) = self.exchanges.get_mut(id) {
            exchange.body = Body::Spent;
            self.limit(id, now + DRAIN);
        }
    }

    pub(super) fn on_body(&mut self, now: Instant, id: ExchangeId, bytes: &[u8]) {
        let limit = self.client.limits().message_bytes;
        let Some(exchange) = self.exchanges.get_mut(id).filter(|_| !bytes.is_empty()) else {
            return;
        };
        let Some(head) = &exchange.head else { return };
        let request = exchange
            .errand
            .purpose
            .request()
            .filter(|_| head.status().is_success());
        if let Body::Declared = exchange.body {
            // Some servers declare a stream whatever they send.
            exchange.body = if bytes[0] == b'{' && request.is_some() {
                Body::Whole(Vec::new())
            } else {
                let mut decoder = decoder(limit);
                decoder.reconnect_with_id(exchange.errand.cursor.id.clone());
                Body::Events(decoder)
            };
        }
        match &mut exchange.body {
            Body::Whole(body) => {
                let room = if request.is_some() { limit } else { PAGE_BYTES } - body.len();
                body.extend_from_slice(&bytes[..bytes.len().min(room)]);
                match request {
                    _ if bytes.len() <= room => {}
                    Some(request) => self.refuse_oversized(now, id, Some(request)),
                    None => self.cut(
                        now,
                        id,
                        Error::new(ErrorKind::Limit, "the response is larger than 1 MiB"),
                    ),
                }
            }
            Body::Events(_) => self.on_events(now, id, bytes, request),
            Body::Declared | Body::Spent => {}
        }
    }

    fn refuse_oversized(&mut self, now: Instant, id: ExchangeId, request: Option<u64>) {
        match request {
            Some(_) => {
                self.client.refuse_oversized(now, b"", request);
                self.abort(id);
            }
            // On the old transport it may have been any call's response.
            None if self.streams.is_old() => self.client.refuse_oversized(now, b"", None),
            None => self.client.refuse_oversized(now, br#"{"method""#, None),
        }
    }

    /// `request` is the one that the stream answers.
    fn on_events(&mut self, now: Instant, id: ExchangeId, mut bytes: &[u8], request: Option<u64>) {
        while let Some(Exchange {
            body: Body::Events(decoder),
            errand,
            ..
        }) = self.exchanges.get_mut(id)
        {
            match decoder.next(&mut bytes) {
                None => return,
                Some(Err(_)) => self.refuse_oversized(now, id, request),
                Some(Ok(SseEvent::Retry(milliseconds))) => errand.cursor.retry = Some(milliseconds),
                Some(Ok(SseEvent::Message(event))) => match &*event.event {
                    "endpoint" => self.on_endpoint(now, id, event.data.trim()),
                    // Events of other names are mostly keep-alives.
                    name if name == "message" || event.data.contains(r#""jsonrpc""#) => {
                        self.client.receive(now, event.data.as_bytes(), request);
                    }
                    _ => {}
                },
            }
            if request.is_some_and(|request| !self.client.awaits(request)) {
                return self.spend(now, id);
            }
        }
    }

    /// Makes what can be made of an exchange that is over.
    pub(super) fn conclude(&mut self, now: Instant, mut exchange: Exchange, end: End) {
        let failure = match end {
            End::Complete => None,
            End::Broken(error) => Some((error, Fault::Broken)),
            End::Unsent(error) => Some((
                error,
                if exchange.head.is_none() {
                    Fault::Unsent
                } else {
                    Fault::Broken
                },
            )),
        };
        let body = match mem::replace(&mut exchange.body, Body::Spent) {
            Body::Spent => return,
            Body::Whole(body) => body,
            Body::Declared => {
                return self.on_stream_end(now, exchange.errand, failure.map(|(error, _)| error));
            }
            Body::Events(mut decoder) => {
                let cursor = &mut exchange.errand.cursor;
                cursor.advance(decoder.last_event_id());
                // Some servers end their last event with the stream. A stream that can be resumed sends it again.
                if let (None, None, Some(request)) =
                    (&failure, &cursor.id, exchange.errand.purpose.request())
                    && let Some(Ok(SseEvent::Message(event))) = decoder.next(&mut &b"\n\n"[..])
                {
                    self.client
                        .receive(now, event.data.as_bytes(), Some(request));
                }
                return self.on_stream_end(now, exchange.errand, failure.map(|(error, _)| error));
            }
        };
        let ended_early = || {
            (
                Error::new(
                    ErrorKind::Transport,
                    "the exchange ended without a response",
                ),
                Fault::Broken,
            )
        };
        match (exchange.head.take(), failure) {
            (Some(head), None) if exchange.errand.purpose == Purpose::SignIn => {
                self.resume_flow(now, Outcome::Fetched(Ok(head.map(|()| body))));
            }
            (Some(head), _)
                if !head.status().is_success() && exchange.errand.purpose != Purpose::SignIn =>
            {
                self.on_refusal(now, exchange, &head, &body);
            }
            (Some(head), None) => self.on_whole(now, exchange.errand, &head, &body),
            (_, failure) => {
                let (error, fault) = failure.unwrap_or_else(ended_early);
                let error = match exchange.errand.purpose {
                    Purpose::SignIn => error,
                    _ => error.context(url::shown(self.uri_of(&exchange.errand))),
                };
                self.fail(now, exchange.errand, error, fault);
            }
        }
    }

    /// Takes a successful response that is no stream.
    fn on_whole(&mut self, now: Instant, errand: Errand, head: &http::Response<()>, body: &[u8]) {
        let start = body
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(body)
            .trim_ascii_start();
        if let Some(request) = errand.purpose.request() {
            if start.starts_with(b"{") || start.starts_with(b"[") {
                self.client.receive(now, body, Some(request));
            } else if !self.streams.is_old() {
                for data in events_in(body) {
                    self.client.warn(
                        now,
                        self.client.call_of(request),
                        "the server sent events as another media type".into(),
                    );
                    self.client.receive(now, data.as_bytes(), Some(request));
                }
            }
            // The response may be yet to come on a stream that is open.
            let elsewhere =
                self.streams.is_old() || (head.status() == 202 && self.streams.may_push());
            if elsewhere || !self.client.awaits(request) {
                return;
            }
        }
        let found = if start.is_empty() {
            "an empty body".into()
        } else {
            excerpt(start)
        };
        let message = format!(
            "{} answered HTTP {} without a response: {found}",
            url::shown(self.uri_of(&errand)),
            head.status()
        );
        let error = Error::protocol(message).with_http(head.status().as_u16(), None);
        match errand.purpose {
            Purpose::Push => self.push_refused(now, &error),
            _ => self.fail(now, errand, error, Fault::Failed),
        }
    }

    /// Gives an errand up, and tells whoever waits for it.
    pub(super) fn fail(&mut self, now: Instant, errand: Errand, error: Error, fault: Fault) {
        match &errand.purpose {
            Purpose::Request(request) => self.client.request_failed(now, *request, error, fault),
            Purpose::Resume(_) | Purpose::Push if fault.may_pass() => {
                self.on_stream_end(now, errand, Some(error));
            }
            // It may have overtaken the end of the handshake.
            Purpose::Push if error.http_status() == Some(400) && errand.cursor.is_fresh() => {
                self.on_stream_end(now, errand, Some(error))
            }
            Purpose::Resume(request) => {
                let error = Error::new(
                    ErrorKind::Transport,
                    format!("the stream broke off and cannot be resumed: {error}"),
                );
                self.client
                    .request_failed(now, *request, error, Fault::Broken);
            }
            Purpose::Push if fault == Fault::Barred && self.streams.has_pushed() => {
                self.give_push_up(now, &error, true)
            }
            Purpose::Push => self.push_refused(now, &error),
            Purpose::OldStream => self.old_stream_lost(now, error, fault),
            // A server may refuse every call until it has this, and two of it do no harm.
            Purpose::Notice(Some(method))
                if method == method::INITIALIZED
                    && fault.may_pass()
                    && self.session.greeting.is_some()
                    && self.closing.is_none() =>
            {
                self.greet_again(now, errand);
            }
            Purpose::Notice(method) => {
                self.end_greeting(&errand.purpose);
                // A server may well have finished with what is being cancelled.
                if self.closing.is_none() && method.as_deref() != Some(method::CANCELLED) {
                    let what = excerpt(method.as_deref().unwrap_or("a response"));
                    self.client
                        .advise(None, format!("the server did not take {what}: {error}"));
                }
            }
            Purpose::Farewell => {
                // A server need not let its clients end sessions, and may have ended this one itself.
                if let Some(closing) = self
                    .closing
                    .as_mut()
                    .filter(|_| !matches!(error.http_status(), Some(400..=499 | 501)))
                {
                    closing.failure = Some(error.context("cannot end the session"));
                }
            }
            Purpose::SignIn => self.resume_flow(now, Outcome::Fetched(Err(error))),
        }
    }

    fn end_greeting(&mut self, purpose: &Purpose) {
        if matches!(purpose, Purpose::Notice(Some(method)) if method == method::INITIALIZED) {
            (self.session.greeting, self.stirred) = (None, true);
        }
    }
}
