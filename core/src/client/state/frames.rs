//! Hands what comes from the server to the part that it is for.

use super::ClientState;
use crate::client::cache;
use crate::client::event::{CallId, Direction, Event};
use crate::client::link::{Cause, Channel, Failure, Sender};
use crate::client::questions::Source;
use crate::client::reply::{Reply, check_depth, unusable};
use crate::client::response::Response;
use crate::client::verb::Verb;
use crate::client::version::Basis;
use crate::error::{Error, Fate, Result, RpcError};
use crate::json::decode::{Decode, generously};
use crate::model::{Change, Json, JsonObject, Notification, Progress, key, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::read::{self, Found};
use crate::wire::{RequestId, scan};

impl ClientState {
    /// Whether what comes in this way still counts. The answer to a request does, whatever has
    /// become of its session.
    #[inline]
    pub(super) fn hears(&self, channel: Channel) -> bool {
        !self.negotiator.is_closed() && (!self.negotiator.is_down() || channel.request().is_some())
    }

    #[inline]
    pub(super) fn on_frame(&mut self, now: Instant, frame: &[u8], channel: Channel) {
        if frame.len() > self.config.limits.message_bytes {
            return self.on_too_large(now, frame, channel);
        }
        let frame = frame
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(frame)
            .trim_ascii();
        if frame.is_empty() || !self.hears(channel) {
            return;
        }
        self.tap(Direction::Received, frame);
        #[cfg(feature = "recording")]
        self.transcribe_frame(frame, channel);
        if let Ok(text) = str::from_utf8(frame)
            && let Some((request, result)) = scan::plain_response(text)
            && let Some(shape) = self.rpc.shape(request)
            && let Some(reply) = Reply::quickly(shape, text, result, &self.config.limits)
        {
            self.on_reply(now, request, reply);
            return self.settle(now);
        }
        read::read(frame, self.config.limits.entries, &mut |found| {
            // An earlier message of the frame may have ended the connection.
            if self.hears(channel) {
                self.on_found(now, found, channel);
                self.settle(now);
            }
        });
    }

    /// The same for a frame whose buffer may become the text that it has.
    #[cold]
    pub(super) fn on_large_frame(&mut self, now: Instant, frame: Vec<u8>) {
        let shape_of = |request| self.rpc.shape(request);
        let taken = match self.hears(Channel::Shared) && !self.config.watches_frames() {
            true => Reply::in_place(frame, shape_of, &self.config.limits),
            false => Err(frame),
        };
        match taken {
            Ok((request, reply)) => self.on_reply(now, request, reply),
            Err(frame) => self.on_frame(now, &frame, Channel::Shared),
        }
        self.settle(now);
    }

    fn on_found(&mut self, now: Instant, found: Found<'_>, channel: Channel) {
        match found {
            Found::Response(response) => self.on_response(now, response, channel),
            Found::Request(request) => self.on_request(now, &request, channel),
            Found::Garbled { id, why, text } if self.rpc.sender(id).is_some() => {
                let error = Error::protocol(format!(
                    "the response is not JSON ({why}): {}",
                    excerpt(text)
                ));
                self.on_failure(now, id, unusable(error));
            }
            Found::Garbled { text, .. } | Found::Noise(text) => self.forgive_noise(now, text),
            Found::TooDense => {
                let error = Error::limit(
                    "a message from the server has too many entries",
                    "entries",
                    self.config.limits.entries,
                );
                self.refuse_unread(now, &error, channel.request(), channel == Channel::Push);
            }
            Found::Skipped(warning) => self.forgive(now, None, warning),
        }
    }

    /// A message is over the size limit, and only its `head` is known.
    pub(super) fn on_too_large(&mut self, now: Instant, head: &[u8], channel: Channel) {
        if self.hears(channel) {
            let error = Error::limit(
                "a message from the server is too large",
                "message_bytes",
                self.config.limits.message_bytes,
            );
            let request = channel.request().or_else(|| scan::leading_id(head));
            self.refuse_unread(
                now,
                &error,
                request,
                channel == Channel::Push || scan::begins_with_method(head),
            );
            self.settle(now);
        }
    }

    /// Fails the `request` whose response was not read. If it cannot be told whose that was, no
    /// call may be left waiting for it.
    fn refuse_unread(
        &mut self,
        now: Instant,
        error: &Error,
        request: Option<RequestId>,
        is_no_response: bool,
    ) {
        let senders: Vec<_> = match request {
            Some(request) => self.rpc.sender(request).into_iter().collect(),
            None if is_no_response => Vec::new(),
            None => self.rpc.expected().map(|(_, sender)| sender).collect(),
        };
        if senders.is_empty() && request.is_none() {
            self.forgive(now, None, format!("{error}; skipped"));
        }
        for sender in senders {
            match sender {
                Sender::Call(call) => self.calls.give_up(call, error.clone()),
                Sender::Negotiator(opening) => {
                    self.negotiator.on_failure(
                        now,
                        opening,
                        Failure::new(error.clone(), Fate::Unknown, Cause::Permanent),
                    );
                }
            }
        }
    }

    fn on_response(&mut self, now: Instant, mut response: read::Response<'_>, channel: Channel) {
        let Some(request) = self.rpc.addressee(&response, channel) else {
            return self.forgive(
                now,
                None,
                format!(
                    "skipped a response that matches no request: {}",
                    excerpt(response.text)
                ),
            );
        };
        // The answer to a cancelled request may still come.
        let Some(shape) = self.rpc.shape(request) else {
            self.rpc.on_late_response(request);
            return self
                .calls
                .on_late_result(request, response.outcome.unwrap_or_default());
        };
        // Only on a shared stream can an error be a line of a log.
        response.tagged |= response.outcome.is_err() && channel.request().is_some();
        match Reply::carefully(shape, request, response, &self.config.limits) {
            Some(Ok(reply)) => self.on_reply(now, request, reply),
            Some(Err(failure)) => self.on_failure(now, request, failure),
            None => self.forgive_noise(now, response.text),
        }
    }

    #[inline]
    fn on_reply(&mut self, now: Instant, request: RequestId, mut reply: Reply) {
        match (self.rpc.remove(request), &reply.response) {
            (Some(Sender::Call(call)), _) => {
                self.negotiator.on_call_answered();
                if reply.is_complete() {
                    reply.check_complete(self.negotiator.is_modern());
                    if reply.response.cache_hints().is_some() {
                        self.remember(now, call, &mut reply);
                    }
                }
                self.calls.on_reply(now, call, request, reply);
            }
            (Some(Sender::Negotiator(opening)), Response::Raw(result)) => {
                self.negotiator.on_result(now, opening, result, reply.notes);
            }
            _ => {}
        }
    }

    /// Keeps a list or a resource for later calls.
    fn remember(&mut self, now: Instant, call: CallId, reply: &mut Reply) {
        let Some(call) = self.calls.get(call) else {
            return;
        };
        let is_current = call
            .terms()
            .is_some_and(|terms| terms.cache_epoch == self.cache.epoch());
        if let Response::Tools(page) = &mut reply.response {
            self.catalog
                .learn(&mut page.tools, reply.bytes, is_current, &mut reply.notes);
        }
        let is_refused = self.config.strict && !reply.notes.is_empty();
        if let Some(key) = cache::Key::of(&call.params(false), call.depends_on_input())
            .filter(|_| is_current && !is_refused)
        {
            self.cache.store(now, key, reply);
        }
    }

    pub(super) fn on_failure(&mut self, now: Instant, request: RequestId, failure: Failure) {
        match self.rpc.remove(request) {
            Some(Sender::Call(call)) => self.on_call_failure(now, call, failure),
            Some(Sender::Negotiator(opening)) => self.negotiator.on_failure(now, opening, failure),
            None => {}
        }
    }

    fn on_call_failure(&mut self, now: Instant, call: CallId, failure: Failure) {
        // A server that is only assumed to be modern may not know the method for another reason.
        match self.negotiator.basis() != Basis::Assumed && self.listeners.on_failure(call, &failure)
        {
            true => self.calls.open_listener(now, call),
            false => self.calls.on_failure(now, call, failure),
        }
    }

    /// The byte stream has ended, and with it every request that was awaited on it.
    pub(super) fn lose_requests(&mut self, now: Instant, why: &Error, unsent: usize) {
        for (sender, fate) in self.rpc.lose_all(unsent) {
            if let Sender::Call(call) = sender {
                self.on_call_failure(
                    now,
                    call,
                    Failure::new(why.clone(), fate, Cause::ConnectionLost),
                );
            }
        }
    }

    pub(crate) fn call_of(&self, request: RequestId) -> Option<CallId> {
        self.rpc.sender(request)?.call()
    }

    /// Takes a request of the server's, or a notification.
    fn on_request(&mut self, now: Instant, request: &read::Request<'_>, channel: Channel) {
        let method = &*request.method;
        let within = channel.request();
        let call = within.and_then(|request| self.call_of(request));
        let outcome = match (check_depth(request.text, &self.config.limits), request.id) {
            (Ok(()), Some(id)) => {
                self.on_question(id, request, within, call);
                Ok(Vec::new())
            }
            (Ok(()), None) => self.on_notification(now, method, request.params, call),
            (Err(error), id) => {
                let refusal = RpcError::new(RpcError::INVALID_PARAMS, error.to_string());
                if let Some(id) = id {
                    self.send_response(id, within, Err(&refusal));
                }
                Err(error)
            }
        };
        let flaw = request.flaw.map(|flaw| format!("the message has {flaw}"));
        for note in flaw
            .into_iter()
            .chain(outcome.unwrap_or_else(|error| vec![format!("{error}; skipped")]))
        {
            self.forgive(now, call, format!("{}: {note}", excerpt(method)));
        }
    }

    fn on_question(
        &mut self,
        id: &str,
        request: &read::Request<'_>,
        within: Option<RequestId>,
        call: Option<CallId>,
    ) {
        if request.method == method::PING {
            let result: &[u8] = if self.negotiator.is_modern() {
                br#"{"resultType":"complete"}"#
            } else {
                b"{}"
            };
            return self.send_response(id, within, Ok(result));
        }
        let held = match call {
            Some(call) => vec![call],
            // Without a stream to tell by, any call that the server works on may be the one that waits.
            None => self
                .rpc
                .expected()
                .filter_map(|(_, sender)| sender.call())
                .chain(self.calls.between_polls())
                .collect(),
        };
        let source = Source::Request {
            id: id.into(),
            within,
        };
        self.questions
            .on_request(source, &request.method, request.params, call, held);
    }

    /// `call` is the one in whose HTTP reply it came. Gives what was forgiven in it.
    fn on_notification(
        &mut self,
        now: Instant,
        method: &str,
        params: &str,
        call: Option<CallId>,
    ) -> Result<Vec<String>> {
        match method {
            method::PROGRESS => self.decode(params).map(|(progress, notes)| {
                self.on_progress(now, progress);
                notes
            }),
            method::LOG => self.decode(params).map(|(log, notes)| {
                self.events.push_back(Event::Log(log));
                notes
            }),
            _ => {
                // PHP writes an empty object so.
                let (members, mut notes) =
                    self.decode::<JsonObject>(if params == "[]" { "{}" } else { params })?;
                let notification = Notification {
                    method: method.into(),
                    params: Json::of(&members),
                };
                let tag = members
                    .get("_meta")
                    .and_then(|meta| meta.get(key::SUBSCRIPTION_ID));
                let named = match &tag {
                    Some(tag) => RequestId::parse(tag.as_str()).and_then(|id| self.call_of(id)),
                    None => call,
                };
                if let Some(call) = named.filter(|_| method != method::CANCELLED)
                    && self.calls.on_streamed(now, call)
                {
                    let notification = notification.clone();
                    self.events
                        .push_back(Event::Streamed { call, notification });
                }
                self.events.push_back(Event::Notification(notification));
                match (
                    method,
                    members.get("requestId"),
                    members.get("elicitationId"),
                ) {
                    (method::CANCELLED, Some(id), _) => self.on_cancelled(id.as_str()),
                    (method::ELICITATION_COMPLETE, _, Some(id)) => self
                        .calls
                        .on_elicitation_complete(now, &id.parse::<String>()?),
                    (method::TASK_STATUS | method::LEGACY_TASK_STATUS, ..) => {
                        notes.extend(self.calls.on_task_status(now, params)?)
                    }
                    _ => self.on_announcement(method, &members, call)?,
                }
                Ok(notes)
            }
        }
    }

    fn on_progress(&mut self, now: Instant, mut progress: Progress) {
        let token = progress
            .extra
            .remove(key::PROGRESS_TOKEN)
            .and_then(|token| RequestId::parse(token.as_str()));
        if let Some(call) = token.and_then(|token| {
            self.call_of(token)
                .or_else(|| self.calls.of_task_token(token))
        }) {
            self.calls.on_progress(now, call, progress);
        }
    }

    /// A legacy server takes a question back this way, and a modern one ends a listener or a stream.
    fn on_cancelled(&mut self, cancelled: &str) {
        self.questions
            .withdraw(|source| matches!(source, Source::Request { id, .. } if id == cancelled));
        if let Some(request) = RequestId::parse(cancelled)
            && let Some(call) = self.call_of(request)
            && (self.listeners.contains(call)
                || self
                    .calls
                    .get(call)
                    .is_some_and(|call| call.request().verb == Verb::Stream))
        {
            self.rpc.remove(request);
            self.calls.end(call, Ok(Response::Empty));
        }
    }

    /// Takes a notification that may concern listeners.
    fn on_announcement(
        &mut self,
        method: &str,
        params: &JsonObject,
        call: Option<CallId>,
    ) -> Result<()> {
        let tag = params
            .get("_meta")
            .and_then(|meta| meta.get(key::SUBSCRIPTION_ID));
        let tagged = tag
            .as_ref()
            .and_then(|tag| self.call_of(RequestId::parse(tag.as_str())?));
        let listener = tagged
            .or(call)
            .filter(|call| self.listeners.contains(*call));
        // What is tagged for a listener that has ended is no one's.
        let is_wanted = listener.is_some() || tag.is_none();
        if method == method::ACKNOWLEDGED && is_wanted {
            let (honoured, _) =
                self.decode(params.get("notifications").map_or("{}", Json::as_str))?;
            self.listeners.on_acknowledged(listener, honoured);
        } else if let Some(change) = Change::announced_by(method, params)? {
            self.cache.invalidate(&change);
            if change == Change::Tools {
                self.catalog.outdate();
            }
            if is_wanted {
                self.listeners.broadcast(&change, listener);
            }
        }
        Ok(())
    }

    fn decode<T: Decode>(&self, params: &str) -> Result<(T, Vec<String>)> {
        Ok(generously(params, self.config.limits.entries)?)
    }
}
