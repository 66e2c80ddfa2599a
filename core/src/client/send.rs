//! Turns a call's next step into a frame.

use super::call::{Call, Stage};
use super::request::{Signature, Verb};
use super::response::Shape;
use super::{Awaited, CallId, ClientState, Direction, Event, Outgoing, Sender};
use crate::model::{JsonObject, RpcError, key, method};
use crate::prelude::*;
use crate::wire::write::{self, Frame};

/// The keys of `_meta` that only a raw request may override.
const OWN_KEYS: [&str; 4] = [
    key::PROTOCOL_VERSION,
    key::CLIENT_INFO,
    key::CLIENT_CAPABILITIES,
    key::PROGRESS_TOKEN,
];

impl Call {
    /// The form and subject of the call's current request.
    #[inline]
    pub(super) fn step(&self, modern: bool) -> (Signature<'_>, &str) {
        match self.task() {
            Some(task) if task.has_answers => (
                Signature {
                    method: method::UPDATE_TASK,
                    ..Verb::GetTask.signature()
                },
                &task.id,
            ),
            Some(task) => (Verb::GetTask.signature(), &task.id),
            None if modern && self.request.verb == Verb::Ping => (
                Signature {
                    method: method::DISCOVER,
                    ..Verb::Ping.signature()
                },
                "",
            ),
            None => (self.request.signature(), &self.request.subject),
        }
    }

    #[inline]
    fn write_params(&self, frame: &mut Frame) {
        let request = &self.request;
        if let Some(task) = self.task() {
            if task.has_answers {
                self.write_input(frame);
            }
            return;
        }
        match request.verb {
            Verb::CallTool | Verb::StartTool | Verb::GetPrompt => {
                frame.raw(br#","arguments":"#).raw(&request.body)
            }
            _ => frame.members(&request.body),
        };
        if let Some(options) = &request.options {
            if let (Some(cursor), Verb::ListPage(_) | Verb::ListAll(_)) =
                (&options.cursor, request.verb)
            {
                frame.key("cursor").string(cursor);
            }
            if let (Some(filled), Verb::Complete) = (&options.filled, request.verb) {
                frame
                    .key("context")
                    .raw(br#"{"arguments":"#)
                    .raw(filled)
                    .raw(b"}");
            }
        }
        self.write_input(frame);
    }

    #[inline]
    fn write_input(&self, frame: &mut Frame) {
        let Some(input) = self.journey.as_ref().map(|journey| &journey.input) else {
            return;
        };
        if !input.responses.is_empty() {
            frame
                .key("inputResponses")
                .raw(&write::json(&input.responses));
        }
        if let Some(state) = &input.state {
            frame.key("requestState").raw(&write::json(state));
        }
    }

    /// `standing` is the serialised `_meta` of every request. The JSON-RPC id serves as progress token.
    #[inline]
    fn write_meta(&self, frame: &mut Frame, standing: &[u8], id: u64) {
        let own = self
            .request
            .options
            .as_ref()
            .map(|options| &options.meta)
            .filter(|meta| !meta.is_empty());
        let mut progress = self.request.progress && self.task().is_none();
        if own.is_none() && !progress && standing == b"{}" {
            return;
        }
        frame.comma().raw(br#""_meta":{"#);
        if let Some(own) = own {
            let mut meta: JsonObject = serde_json::from_slice(standing).unwrap_or_default();
            for (key, value) in own
                .iter()
                .filter(|(key, _)| self.request.verb == Verb::Raw || !OWN_KEYS.contains(key))
            {
                meta.insert(key, value.clone());
            }
            progress &= meta.get(key::PROGRESS_TOKEN).is_none();
            frame.members(&write::json(&meta));
        } else {
            frame.members(standing);
        }
        if progress {
            frame.comma().raw(br#""progressToken":"#).number(id);
        }
        frame.raw(b"}");
    }
}

impl ClientState {
    #[inline]
    pub(super) fn send_request(&mut self, id: CallId) {
        let modern = self.is_modern();
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        let request_id = self.counters.requests + 1;
        let (form, subject) = call.step(modern);
        let room = subject.len() + call.request.body.len() + self.standing_meta.len() + 48;
        let mut frame = Frame::request(request_id, form.method, room);
        if let Some(key) = form.subject_key {
            frame.key(key).string(subject);
        }
        call.write_params(&mut frame);
        call.write_meta(&mut frame, &self.standing_meta, request_id);
        let shape = form.shape;
        call.stage = Stage::Sent(request_id);
        call.cache_epoch = self.cache.epoch();
        self.queue_request(Sender::Call(id), shape, frame.finish());
    }

    /// Sends a request of the handshake. `params` is a serialised object.
    pub(super) fn send_opening(&mut self, sender: Sender, method: &str, params: &[u8]) {
        let mut frame = Frame::request(self.counters.requests + 1, method, params.len());
        frame.members(params);
        self.queue_request(sender, Shape::Raw, frame.finish());
    }

    /// Queues a frame that has the next JSON-RPC id.
    #[inline]
    fn queue_request(&mut self, sender: Sender, shape: Shape, frame: Vec<u8>) {
        self.count(&frame);
        self.counters.requests += 1;
        let id = self.counters.requests;
        self.awaited.push(
            id,
            Awaited {
                sender,
                shape,
                frame: self.counters.frames,
            },
        );
        self.outgoing.push_back(Outgoing::Request { id, frame });
    }

    /// `params` is a serialised object, or empty.
    pub(super) fn send_notification(
        &mut self,
        method: impl Into<Cow<'static, str>>,
        params: &[u8],
    ) {
        let method = method.into();
        let frame = write::notification(&method, params);
        self.queue_notice(Some(method), frame);
    }

    /// `id` is JSON, as the server's request had it.
    pub(super) fn send_response(&mut self, id: &str, outcome: Result<&[u8], &RpcError>) {
        self.queue_notice(None, write::response(id, outcome));
    }

    fn queue_notice(&mut self, method: Option<Cow<'static, str>>, frame: Vec<u8>) {
        self.count(&frame);
        self.counters.unconfirmed_notice = Some(self.counters.frames);
        self.outgoing.push_back(Outgoing::Notice { method, frame });
    }

    #[inline]
    fn count(&mut self, frame: &[u8]) {
        self.counters.frames += 1;
        if self.config.tap {
            self.events
                .push_back(Event::Frame(Direction::Sent, frame.into()));
        }
    }
}

/// What an HTTP request says of a JSON-RPC request outside its body.
#[cfg(feature = "http")]
pub(crate) struct Route<'a> {
    pub(crate) method: &'a str,
    /// The revision to name; none for `initialize`.
    pub(crate) version: Option<crate::model::ProtocolVersion>,
    pub(crate) name: Option<&'a str>,
    /// The arguments that the tool wants mirrored, by the name after `Mcp-Param-`.
    pub(crate) params: Vec<(&'a str, String)>,
    pub(crate) call: Option<CallId>,
    pub(crate) repeatable: bool,
}

#[cfg(feature = "http")]
impl ClientState {
    /// The route of a request, unless it has been abandoned.
    pub(crate) fn route(&self, id: u64) -> Option<Route<'_>> {
        let opening = |method, version| Route {
            method,
            version,
            name: None,
            params: Vec::new(),
            call: None,
            repeatable: true,
        };
        let id = match self.awaited.get(id)?.sender {
            Sender::Probe => return Some(opening(method::DISCOVER, Some(self.probed_version()))),
            Sender::Initialize => return Some(opening(method::INITIALIZE, None)),
            Sender::Call(id) => id,
        };
        let (call, modern) = (self.calls.get(id)?, self.is_modern());
        let (Signature { method, .. }, subject) = call.step(modern);
        let params = match modern && method == method::CALL_TOOL {
            true => {
                self.catalog
                    .mirrored(subject, &call.request.body, call.request.verb == Verb::Raw)
            }
            false => Vec::new(),
        };
        let name = super::request::routed_by(method).map(|_| subject);
        Some(Route {
            method,
            version: self.version(),
            name,
            params,
            call: Some(id),
            repeatable: call.is_repeatable(),
        })
    }
}
