//! Hands out what comes from the server: heads, pieces of bodies, and ends.

use super::{End, HttpState};
use crate::client::link::{Cause, Channel, Failure, Opening, Report};
use crate::error::{Error, ErrorKind, Fate};
use crate::http::body::{Body, Item, Rest, declares_events, events_in};
use crate::http::coding;
use crate::http::cursor::stream_ended;
use crate::http::exchanges::{DRAIN, Exchange, ExchangeId, Progress};
use crate::http::outbound::{Outbound, Purpose};
use crate::prelude::*;
use crate::secrets::{self, Secrets};
use crate::text::excerpt;
use crate::time::Instant;
use crate::web::url;
use crate::wire::envelope::Envelope;
use core::time::Duration;
use sse_core::{MessageEvent, SseEvent};

/// The bounds on a body that is not a message: an error page, or a document of the sign-in.
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);
const PAGE_BYTES: usize = 1 << 20;

type Head = http::Response<()>;

impl HttpState {
    pub(super) fn on_head(&mut self, now: Instant, id: ExchangeId, head: Head) {
        let Some(Exchange {
            outbound,
            token,
            progress: progress @ Progress::AwaitingHead,
            ..
        }) = self.exchanges.get_mut(id)
        else {
            return;
        };
        let headers = head.headers();
        let purpose = &outbound.purpose;
        let is_success = head.status().is_success();
        self.target
            .store_cookies(now, outbound, self.sse.endpoint(), headers);
        if !matches!(purpose, Purpose::SignIn) && !outbound.has_own_token() {
            self.credentials.observe(*token, &head);
        }
        if is_success && purpose.is_opening(Opening::Initialize) && !self.sse.is_in_use() {
            self.session.begin(headers);
        }
        let is_stream = is_success && purpose.channel().is_some() && declares_events(headers);
        let last_event = outbound.cursor.last_event();
        let body = match purpose.route() {
            _ if is_stream => Body::stream(headers, self.limits.message_bytes, last_event.cloned()),
            Some(_) if is_success => Body::whole(headers, self.limits.message_bytes),
            _ => Body::whole(headers, PAGE_BYTES),
        };
        *progress = Progress::Reading(head, body);
        match purpose {
            _ if !is_success => self.exchanges.limit(id, now + PAGE_TIMEOUT),
            Purpose::Request(_) => self.push.on_reachable(now),
            Purpose::Notice(_) => {
                let is_current = outbound
                    .session
                    .as_ref()
                    .is_some_and(|session| self.session.is_current(session));
                if purpose.is_initialized() && is_current {
                    self.session.stop_waiting();
                }
                self.exchanges.drain(now, id);
            }
            Purpose::EndSession => {
                self.on_session_ended(None);
                self.exchanges.drain(now, id);
            }
            Purpose::Push if is_stream => self.push.on_open(now, last_event.is_some()),
            Purpose::Push | Purpose::SseTransport if !is_stream => {
                self.exchanges.limit(id, now + DRAIN)
            }
            _ => {}
        }
    }

    pub(super) fn on_body(&mut self, now: Instant, id: ExchangeId, mut bytes: &[u8]) {
        while let Some(Exchange {
            outbound,
            progress: Progress::Reading(head, body),
            ..
        }) = self.exchanges.get_mut(id)
            && let Some(item) = body.next(&mut bytes)
        {
            let channel = outbound
                .purpose
                .channel()
                .filter(|_| head.status().is_success());
            let request = channel.and_then(Channel::request);
            match (item, channel) {
                (Item::Event(SseEvent::Retry(milliseconds)), _) => {
                    outbound.cursor.set_retry(milliseconds)
                }
                (Item::Event(SseEvent::Message(event)), _) => {
                    self.on_event(now, id, &event, channel)
                }
                (Item::TooLarge, Some(channel)) if request.is_some() || body.is_stream() => {
                    self.client.handle_report(now, Report::TooLarge(channel));
                    if request.is_some() {
                        self.abort(id);
                    }
                }
                (Item::TooLarge, _) => {
                    let why = Error::new(ErrorKind::Limit, "the response is larger than 1 MiB");
                    self.cut(now, id, why, Cause::Interrupted);
                }
                (Item::Undecodable(why), _) => self.cut(now, id, why, Cause::Permanent),
            }
            if request.is_some_and(|request| !self.client.awaits(request)) {
                self.exchanges.drain(now, id);
            }
        }
    }

    fn on_event(
        &mut self,
        now: Instant,
        id: ExchangeId,
        event: &MessageEvent,
        channel: Option<Channel>,
    ) {
        match (&*event.event, channel) {
            ("endpoint", _) => self.on_endpoint(now, id, event.data.trim()),
            // Events of other names are mostly keep-alives.
            (name, Some(channel)) if name == "message" || event.data.contains(r#""jsonrpc""#) => {
                self.client
                    .handle_report(now, Report::Frame(event.data.as_bytes(), channel));
            }
            _ => {}
        }
    }

    fn on_endpoint(&mut self, now: Instant, id: ExchangeId, reference: &str) {
        let Some(Exchange { outbound, .. }) = self.exchanges.get_mut(id) else {
            return;
        };
        let purpose = &outbound.purpose;
        if matches!(purpose, Purpose::SseTransport) {
            match url::within_origin(
                self.target.uri_of(outbound, None),
                reference,
                "endpoint event",
            ) {
                Ok(endpoint) => self.sse.on_endpoint(endpoint),
                Err(error) => self.on_sse_end(now, error, Cause::Permanent),
            }
        } else if (purpose.is_opening(Opening::Probe) || purpose.is_opening(Opening::Initialize))
            && !self.sse.is_in_use()
            && let Some(exchange) = self.abort(id)
        {
            // Some old servers open their stream whatever the request's method.
            let error = Error::new(
                ErrorKind::Transport,
                "the server answered a POST with an endpoint event",
            );
            self.fail_or_try_sse(
                now,
                exchange.outbound,
                Failure::new(error, Fate::Refused, Cause::NotServed),
            );
        }
    }

    pub(super) fn on_end(&mut self, now: Instant, id: ExchangeId, end: End) {
        let failure = match end {
            End::Complete => None,
            End::Unsent(error) => Some(Failure::new(error, Fate::Unsent, Cause::Interrupted)),
            End::Broken(error) => Some(Failure::new(error, Fate::Unknown, Cause::Interrupted)),
        };
        if failure.is_none()
            && let Some(Exchange {
                progress: Progress::Reading(_, body),
                ..
            }) = self.exchanges.get_mut(id)
            && body.end_input()
        {
            self.on_body(now, id, &[]);
        }
        if let Some(exchange) = self.exchanges.remove(id) {
            self.conclude(now, *exchange, failure);
        }
    }

    /// Stops an exchange, and makes what can be made of it so far.
    pub(super) fn cut(&mut self, now: Instant, id: ExchangeId, why: Error, cause: Cause) {
        if let Some(exchange) = self.abort(id) {
            self.conclude(
                now,
                *exchange,
                Some(Failure::new(why, Fate::Unknown, cause)),
            );
        }
    }

    fn conclude(&mut self, now: Instant, exchange: Exchange, failure: Option<Failure>) {
        let Exchange {
            mut outbound,
            token,
            progress,
            ..
        } = exchange;
        let (head, rest) = match progress {
            Progress::Draining => return,
            Progress::Reading(head, body) => (head, body.into_rest()),
            Progress::AwaitingHead => {
                let error = || {
                    Error::new(
                        ErrorKind::Transport,
                        "the exchange ended without a response",
                    )
                };
                let failure = failure
                    .unwrap_or_else(|| Failure::new(error(), Fate::Unknown, Cause::Interrupted));
                return self.on_broken(now, outbound, failure);
            }
        };
        // What has a head was sent, whatever the host says.
        let failure = failure.map(|failure| Failure {
            fate: Fate::Unknown,
            ..failure
        });
        let is_sign_in = matches!(outbound.purpose, Purpose::SignIn);
        match (rest, failure) {
            (
                Rest::Stream {
                    last_event,
                    unfinished,
                },
                failure,
            ) => {
                outbound.cursor.advance(last_event);
                self.on_stream_end(now, outbound, unfinished, failure);
            }
            (Rest::Whole(body), None) if is_sign_in => {
                self.credentials.on_fetched(now, Ok(head.map(|()| body)))
            }
            (Rest::Whole(body), failure) if !is_sign_in && !head.status().is_success() => {
                let body = String::from_utf8_lossy(&body);
                self.on_refusal(now, outbound, token, &head, &body, failure);
            }
            (Rest::Whole(body), None) => self.on_whole(now, outbound, &head, &body),
            // An answer that has come whole counts, though its connection then broke.
            (Rest::Whole(body), Some(failure))
                if failure.cause == Cause::Interrupted && is_response(&body) =>
            {
                self.on_whole(now, outbound, &head, &body);
            }
            (Rest::Whole(_), Some(failure)) => self.on_broken(now, outbound, failure),
        }
    }

    fn on_broken(&mut self, now: Instant, outbound: Outbound, mut failure: Failure) {
        if !matches!(outbound.purpose, Purpose::SignIn) {
            failure.error = failure.error.context(self.shown(&outbound));
        }
        self.fail(now, outbound, failure);
    }

    fn on_stream_end(
        &mut self,
        now: Instant,
        outbound: Outbound,
        unfinished: Option<String>,
        failure: Option<Failure>,
    ) {
        if let (Some(channel), Some(data)) = (outbound.purpose.channel(), unfinished) {
            // Some servers end their last event with the stream. One that resumes sends it again.
            let is_last = channel.request().is_some()
                && failure.is_none()
                && outbound.cursor.last_event().is_none();
            if is_last || is_response(data.as_bytes()) {
                self.client
                    .handle_report(now, Report::Frame(data.as_bytes(), channel));
            }
        }
        match (&outbound.purpose, failure) {
            (_, Some(failure)) if failure.cause == Cause::Permanent => {
                self.on_broken(now, outbound, failure)
            }
            (Purpose::Request(route) | Purpose::Resume(route), _)
                if !self.client.awaits(route.id) => {}
            (Purpose::Push, failure) => {
                self.push
                    .on_end(now, outbound.cursor, failure.map(|failure| failure.error))
            }
            (Purpose::SseTransport, failure) => {
                let why = stream_ended("the stream", failure.map(|failure| failure.error));
                self.on_sse_end(now, why, Cause::Interrupted);
            }
            (_, failure) => self.resume(now, outbound, failure.map(|failure| failure.error)),
        }
    }

    /// Takes a successful response that is no stream.
    pub(super) fn on_whole(&mut self, now: Instant, outbound: Outbound, head: &Head, body: &[u8]) {
        let start = body
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(body)
            .trim_ascii_start();
        if let Some(request) = outbound.purpose.request() {
            let channel = Channel::Reply(request);
            if start.starts_with(b"{") || start.starts_with(b"[") {
                self.client.handle_report(now, Report::Frame(body, channel));
            } else if !self.sse.is_in_use() {
                for data in events_in(body) {
                    let fault =
                        "the server sent events without the media type text/event-stream".into();
                    self.client
                        .handle_report(now, Report::Forgiven(request, fault));
                    self.client
                        .handle_report(now, Report::Frame(data.as_bytes(), channel));
                }
            }
            if !self.client.awaits(request) {
                return;
            }
            // The response may be yet to come on a stream that is open.
            let has_stream =
                self.sse.is_in_use() || (head.status() == 202 && self.push.is_active());
            if has_stream && self.is_in_current_session(&outbound) {
                return self.exchanges.accept(request);
            }
        }
        let found = match start {
            [] => "an empty body".into(),
            start => excerpt(
                self.unquotable_for(&outbound)
                    .mask(&String::from_utf8_lossy(start)),
            ),
        };
        let coding =
            coding::declared(head.headers()).map(|name| format!(" (Content-Encoding: {name})"));
        let what = self.answered(&outbound, head);
        let error = Error::protocol(format!(
            "{what}{} without a response: {found}",
            coding.unwrap_or_default()
        ));
        let error = error.with_http(head.status().as_u16(), None);
        self.fail(
            now,
            outbound,
            Failure::new(error, Fate::Unknown, Cause::NotServed),
        );
    }

    pub(super) fn answered(&self, outbound: &Outbound, head: &Head) -> String {
        format!("{} answered HTTP {}", self.shown(outbound), head.status())
    }

    fn shown(&self, outbound: &Outbound) -> String {
        url::shown(self.target.uri_of(outbound, self.sse.endpoint()))
    }

    pub(super) fn unquotable(&self) -> Secrets {
        self.target.unquotable(self.credentials.token())
    }

    /// The same, with the headers of the call that `outbound` is of.
    pub(super) fn unquotable_for(&self, outbound: &Outbound) -> Secrets {
        let mut all = self.unquotable();
        let own = outbound
            .purpose
            .route()
            .map_or(&[][..], |route| &route.headers);
        all.extend(secrets::unquotable(own));
        all
    }
}

fn is_response(frame: &[u8]) -> bool {
    let message = str::from_utf8(frame)
        .ok()
        .and_then(|text| Envelope::parse(text).ok());
    message.is_some_and(|message| message.result.is_some() || message.error.is_some())
}
