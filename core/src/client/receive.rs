//! Reads a frame and hands it to whoever it is for.

use super::response::generously;
use super::{CallId, ClientState, Direction, Event, Phase, Response, Sender};
use crate::error::Error;
use crate::json::decode::Notes;
use crate::json::{nests_deeper, repair};
use crate::model::{Json, JsonObject, LogMessage, Notification, Progress, RpcError, key, method};
use crate::prelude::*;
use crate::text::{excerpt, reason};
use crate::time::Instant;
use crate::wire::envelope::Envelope;
use crate::wire::scan;
use serde_json::value::RawValue;

/// An answer repeats its request's id, and many answers may wait to be sent.
const MAX_ID_BYTES: usize = 1024;
/// More levels than a frame has above any value that is kept raw.
const TYPED_DEPTH: usize = 24;

/// A frame that is being dealt with.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    text: &'a str,
    /// The request in whose HTTP response it came.
    origin: Option<u64>,
    /// What had to be mended to read it.
    flaw: Option<&'static str>,
}

impl ClientState {
    /// `origin` is the request in whose HTTP response the frame came.
    #[inline]
    pub(crate) fn receive(&mut self, now: Instant, frame: &[u8], origin: Option<u64>) {
        if matches!(self.phase, Phase::Closed | Phase::Down { .. }) {
            return;
        }
        if frame.len() > self.config.limits.message_bytes {
            return self.refuse_oversized(now, frame, origin);
        }
        let frame = frame
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(frame)
            .trim_ascii();
        if frame.is_empty() {
            return;
        }
        if self.config.tap {
            self.events
                .push_back(Event::Frame(Direction::Received, frame.into()));
        }
        let Ok(text) = str::from_utf8(frame) else {
            let flaw = Some("bytes that are not UTF-8; read as U+FFFD");
            return self.receive_carefully(
                now,
                Arrival {
                    text: &String::from_utf8_lossy(frame),
                    origin,
                    flaw,
                },
            );
        };
        if !self.receive_quickly(now, text) {
            let arrival = Arrival {
                text,
                origin,
                flaw: None,
            };
            match Envelope::parse(text) {
                Ok(envelope) => self.dispatch(now, &envelope, arrival),
                Err(_) => self.receive_carefully(now, arrival),
            }
        }
    }

    /// The usual case: a well-formed result, decoded once, as the type that its request expects.
    /// Returns false for anything else.
    #[inline]
    fn receive_quickly(&mut self, now: Instant, text: &str) -> bool {
        let Some((id, result)) = scan::plain_response(text).map(|(id, result)| (id.0, result))
        else {
            return false;
        };
        let Some(awaited) = self.awaited.get(id) else {
            return false;
        };
        let depth = self.config.limits.depth;
        let mut notes = Notes::quick(
            depth.saturating_sub(TYPED_DEPTH),
            self.config.limits.entries,
        );
        let read = awaited.shape.read(result, &mut notes);
        let too_deep =
            (notes.saw_deep_value || depth <= TYPED_DEPTH) && nests_deeper(text.as_bytes(), depth);
        match read {
            Ok(response) if !too_deep => self.on_result(now, id, response, notes.found, text.len()),
            _ => return false,
        }
        true
    }

    #[cold]
    fn receive_carefully(&mut self, now: Instant, arrival: Arrival<'_>) {
        let text = arrival.text;
        // Output that was not ended by a line feed may stand before a response.
        let start = if text.starts_with('{')
            || (text.starts_with('[') && text[1..].trim_start().starts_with('{'))
        {
            0
        } else {
            [r#"{"jsonrpc""#, r#"{"result""#, r#"{"id""#]
                .iter()
                .filter_map(|start| text.find(start))
                .min()
                .unwrap_or(0)
        };
        let mended = repair::mend(&text[start..]);
        let (json, flaw) = mended
            .as_ref()
            .map_or((&text[start..], arrival.flaw), |(json, flaw)| {
                (json, Some(flaw))
            });

        let mut values = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
        let (mut messages, mut fault) = (0, None);
        while fault.is_none() {
            let value = match values.next() {
                Some(Ok(value)) => value.get(),
                Some(Err(error)) => {
                    fault = Some(reason(&error));
                    break;
                }
                None => break,
            };
            let batch: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
            for text in batch
                .iter()
                .map(|message| message.get())
                .chain(batch.is_empty().then_some(value))
            {
                let flaw = match (start, messages) {
                    (1.., _) => Some("other output before it on its line"),
                    (_, 1..) if batch.is_empty() => Some("another message before it on its line"),
                    _ => flaw,
                };
                match Envelope::parse(text) {
                    // What stands behind other text may be a log of a request: it is never answered.
                    Ok(envelope)
                        if start == 0
                            || (envelope.method.is_none()
                                && envelope
                                    .own_id()
                                    .map(|id| id.0)
                                    .is_some_and(|id| self.awaited.get(id).is_some())) =>
                    {
                        messages += 1;
                        self.dispatch(
                            now,
                            &envelope,
                            Arrival {
                                text,
                                flaw,
                                ..arrival
                            },
                        );
                    }
                    _ => fault = Some("no message".into()),
                }
            }
        }
        let Some(fault) = fault else { return };
        let is_response = |_: &u64| {
            text.starts_with('{') && text.contains(r#""jsonrpc""#) && !text.contains(r#""method""#)
        };
        let id = scan::leading_id(text.as_bytes())
            .map(|id| id.0)
            .or_else(|| scan::trailing_id(text).map(|id| id.0).filter(is_response));
        match id.filter(|id| self.awaited.get(*id).is_some()) {
            Some(id) => self.on_unusable(
                now,
                id,
                Error::protocol(format!(
                    "the response is not JSON ({fault}): {}",
                    excerpt(text)
                )),
            ),
            None => self.skip(now, text),
        }
    }

    fn skip(&mut self, now: Instant, text: &str) {
        self.warn(
            now,
            None,
            format!(
                "skipped output that is no JSON-RPC message: {}",
                excerpt(text)
            ),
        );
    }

    /// Refuses a message that is over the size limit. Only its first bytes are known.
    pub(crate) fn refuse_oversized(&mut self, now: Instant, head: &[u8], origin: Option<u64>) {
        let error = Error::limit(
            "a message from the server is too large",
            "message_bytes",
            self.config.limits.message_bytes,
        );
        // If it cannot be told whose response this was, no call may be left waiting for it.
        let ids = match origin.or_else(|| scan::leading_id(head).map(|id| id.0)) {
            Some(id) => vec![id],
            None if head.starts_with(br#"{"jsonrpc":"2.0","method""#)
                || head.starts_with(br#"{"method""#) =>
            {
                Vec::new()
            }
            None => self
                .awaited
                .keys_where(|awaited| !self.is_established_listener(awaited.sender)),
        };
        if ids.is_empty() {
            self.warn(now, None, format!("{error}; skipped"));
        }
        for id in ids {
            match self.awaited.get(id).map(|awaited| awaited.sender) {
                Some(Sender::Call(call)) => self.abandon(now, call, error.clone()),
                Some(_) => self.fail_handshake(now, error.clone()),
                None => {}
            }
        }
    }

    /// Deals with a message whose result, if it has one, is still raw.
    fn dispatch(&mut self, now: Instant, message: &Envelope<'_>, arrival: Arrival<'_>) {
        if matches!(self.phase, Phase::Closed | Phase::Down { .. }) {
            return;
        }
        let depth = self.config.limits.depth;
        let too_deep = nests_deeper(arrival.text.as_bytes(), depth)
            .then(|| Error::limit("a message from the server nests too deeply", "depth", depth));
        let is_response = message
            .result
            .is_some_and(|result| result.get() != "null" || message.method.is_none())
            || message.error.is_some();
        let Some(method) = message.method.as_deref().filter(|_| !is_response) else {
            return match is_response {
                true => self.dispatch_response(now, message, arrival, too_deep),
                false => self.skip(now, arrival.text),
            };
        };
        // Structured logs have a `method` too.
        if !message.tagged
            && method != method::PING
            && (!method.contains('/') || method.contains(' ') || method.starts_with('/'))
        {
            return self.skip(now, arrival.text);
        }
        let id = message.id.map(RawValue::get);
        if id.is_some_and(|id| {
            id.len() > MAX_ID_BYTES || (!id.starts_with('"') && id.parse::<i128>().is_err())
        }) {
            return self.warn(
                now,
                None,
                format!(
                    "skipped a request whose id is no integer or short string: {}",
                    excerpt(arrival.text)
                ),
            );
        }
        let call = arrival.origin.and_then(|origin| self.call_of(origin));
        if let Some(error) = too_deep {
            if let Some(id) = id {
                self.send_response(
                    id,
                    Err(&RpcError::new(RpcError::INVALID_PARAMS, error.to_string())),
                );
            }
            return self.warn(now, call, format!("{}: {error}; skipped", excerpt(method)));
        }
        if let Some(flaw) = arrival.flaw.or((!message.tagged).then_some(UNTAGGED)) {
            self.warn(
                now,
                call,
                format!("{}: the message has {flaw}", excerpt(method)),
            );
        }
        match id {
            _ if matches!(self.phase, Phase::Closed | Phase::Down { .. }) => {}
            Some(id) => self.on_server_request(now, id, method, message.params(), call),
            None => self.on_notification(now, method, message.params(), call),
        }
    }

    fn dispatch_response(
        &mut self,
        now: Instant,
        message: &Envelope<'_>,
        arrival: Arrival<'_>,
        too_deep: Option<Error>,
    ) {
        let error = message.error.filter(|error| {
            !matches!(error.get(), "{}" | "false" | r#""""#) || message.result.is_none()
        });
        let named = message
            .own_id()
            .map(|id| id.0)
            .filter(|id| (1..=self.counters.requests).contains(id));
        let id = match (arrival.origin, named) {
            // An error in a request's HTTP reply is that request's, whatever its id.
            (Some(origin), _) if error.is_some() => Some(origin),
            (_, Some(id)) => Some(id),
            (Some(origin), None) if message.id.is_none() => Some(origin),
            (None, None) if message.tagged => error.and_then(|error| self.blame(error)),
            _ => None,
        };
        let Some(id) = id else {
            return self.warn(
                now,
                None,
                format!(
                    "skipped a response to no request: {}",
                    excerpt(arrival.text)
                ),
            );
        };
        // The answer to a cancelled request may still come.
        let Some(awaited) = self.awaited.get(id).copied() else {
            return self.on_late_result(now, id, message.result.map_or("null", RawValue::get));
        };
        if let Some(error) = too_deep {
            return self.on_unusable(now, id, error);
        }
        if let Some(error) = error {
            return match rpc_error(error.get()) {
                Some(error) => self.on_error(now, id, error.into()),
                // A log line, most likely.
                None if !message.tagged && arrival.origin.is_none() => self.skip(now, arrival.text),
                None => self.on_unusable(
                    now,
                    id,
                    Error::protocol(format!(
                        "the server answered with a malformed error: {}",
                        excerpt(error.get())
                    )),
                ),
            };
        }
        let result = message.result.map_or("null", RawValue::get);
        // The envelope was read without looking into the result, which may be what needs mending.
        let (mended, flaw) = repair::mend(result).map_or((None, arrival.flaw), |(json, flaw)| {
            (Some(json), Some(flaw))
        });
        match awaited.shape.salvage(
            mended.as_deref().unwrap_or(result),
            self.config.limits.entries,
        ) {
            Ok((response, mut notes)) => {
                let odd_id = message.id.and_then(|id| id.get().parse().ok()) != Some(id);
                let flaws = [
                    flaw,
                    (!message.tagged).then_some(UNTAGGED),
                    odd_id.then_some("an id other than the one sent"),
                ];
                notes.extend(
                    flaws
                        .into_iter()
                        .flatten()
                        .map(|flaw| format!("the response has {flaw}")),
                );
                self.on_result(now, id, response, notes, arrival.text.len());
            }
            Err(why) => self.on_unusable(
                now,
                id,
                Error::from(why).context("the result cannot be used"),
            ),
        }
    }

    /// The request that an error without a usable id must be the answer to, if that can be told.
    fn blame(&mut self, error: &RawValue) -> Option<u64> {
        let mut waiting = self
            .awaited
            .iter()
            .filter(|(_, awaited)| !self.is_established_listener(awaited.sender));
        let (id, oldest) = waiting.next()?;
        if !matches!(oldest.sender, Sender::Call(_)) {
            return Some(id);
        }
        let alone = waiting.next().is_none();
        drop(waiting);
        let unreadable = matches!(
            rpc_error(error.get())?.code,
            RpcError::PARSE_ERROR | RpcError::INVALID_REQUEST
        );
        // Some servers answer notifications in this way.
        (self.counters.unconfirmed_notice.take().is_none() && alone && unreadable).then_some(id)
    }

    pub(crate) fn call_of(&self, request: u64) -> Option<CallId> {
        match self.awaited.get(request)?.sender {
            Sender::Call(call) => Some(call),
            _ => None,
        }
    }

    fn on_notification(
        &mut self,
        now: Instant,
        method: &str,
        params: &str,
        origin: Option<CallId>,
    ) {
        let outcome = match method {
            method::PROGRESS => {
                generously(params).map(|(progress, notes)| (self.on_progress(now, progress), notes))
            }
            method::LOG => generously::<LogMessage>(params)
                .map(|(log, notes)| (self.events.push_back(Event::Log(log)), notes)),
            _ => generously::<JsonObject>(if params == "[]" { "{}" } else { params }).and_then(
                |(members, notes)| {
                    self.events.push_back(Event::Notification(Notification {
                        method: method.into(),
                        params: Json::of(&members),
                    }));
                    match (method, members.get("requestId")) {
                        (method::CANCELLED, Some(id)) => self.on_cancelled(now, id),
                        _ => self.on_announcement(method, &members, origin)?,
                    }
                    Ok(((), notes))
                },
            ),
        };
        for note in outcome.map_or_else(|why| vec![format!("{why}; skipped")], |((), notes)| notes)
        {
            self.warn(now, origin, format!("{}: {note}", excerpt(method)));
        }
    }

    fn on_progress(&mut self, now: Instant, mut progress: Progress) {
        let token = progress.extra.remove(key::PROGRESS_TOKEN);
        let Some(call) = token.and_then(|token| self.call_of(own_id(token.as_str())?)) else {
            return;
        };
        self.report_progress(now, call, progress);
    }

    /// Tells the application of a call's progress, and gives the call its timeout anew.
    pub(super) fn report_progress(&mut self, now: Instant, id: CallId, progress: Progress) {
        let Some(timeout) = self
            .calls
            .get(id)
            .map(|call| self.timeouts(&call.request).0)
        else {
            return;
        };
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        call.clock.extend(now, timeout);
        if call.owner == super::Owner::Application {
            self.events
                .push_back(Event::Progress { call: id, progress });
        }
    }

    /// A legacy server takes a question back this way, and a modern one ends a listener.
    fn on_cancelled(&mut self, now: Instant, id: &Json) {
        self.withdraw_questions(now, |ask| ask.is_request(id.as_str()));
        if let Some(request) = own_id(id.as_str())
            && self.is_modern()
            && self
                .call_of(request)
                .is_some_and(|call| self.listeners.contains(call))
        {
            self.on_result(now, request, Response::Empty, Vec::new(), 0);
        }
    }
}

const UNTAGGED: &str = "no `\"jsonrpc\": \"2.0\"`";

pub(crate) fn rpc_error(error: &str) -> Option<RpcError> {
    generously(error).ok().map(|(error, _)| error)
}

pub(super) fn own_id(json: &str) -> Option<u64> {
    crate::wire::RequestId::parse(json).map(|id| id.0)
}
