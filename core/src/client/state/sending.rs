//! Gathers from the parts what goes into a frame for the server, and hands that to `Rpc`.

use super::ClientState;
use crate::client::cache;
use crate::client::calls::Owner;
use crate::client::catalog::Need;
use crate::client::event::{CallId, Direction, Event};
use crate::client::link::{Notice, Opening, Route, Sender};
use crate::client::negotiator::Admission;
use crate::client::params::Terms;
use crate::client::request::{CachePolicy, Request};
use crate::client::response::{Response, Shape};
use crate::client::verb::Verb;
use crate::error::{Error, ErrorKind, Fate, RpcError};
use crate::model::{Json, ProtocolVersion, method};
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::RequestId;
use crate::wire::write::{self, Frame};
use serde_json::json;

impl ClientState {
    /// Sends a call's next request, unless it has to wait or needs none.
    pub(super) fn advance(&mut self, now: Instant, id: CallId) {
        let Some((call, has_awaited_tools)) = self.calls.ready(id) else {
            return;
        };
        let version = match self.negotiator.admit(now, call.owner() == Owner::Nobody) {
            Admission::Granted(version) => version,
            Admission::Later => return,
            Admission::Never(why) => return self.calls.end(id, Err(why)),
        };
        let mut terms = Terms {
            version,
            basis: self.negotiator.basis(),
            mirrored: None,
            as_task: false,
            allows_progress: self.config.progress,
            cache_epoch: self.cache.epoch(),
        };
        let request = call.request();
        if !call.is_calling_tool() {
            if self.serve_without_request(now, id, version) {
                return;
            }
        } else if self.catalog.is_in_use() {
            if let Some(need) = self.catalog.need(request).filter(|_| !has_awaited_tools) {
                return self.await_tools(now, id, need);
            }
            terms.mirrored = self.catalog.mirrored(request);
            terms.as_task = self.catalog.runs_as_task(request);
        }
        self.send_request(now, id, terms);
    }

    /// Does what can be done for a call without asking the server. Says whether that was all.
    fn serve_without_request(
        &mut self,
        now: Instant,
        id: CallId,
        version: ProtocolVersion,
    ) -> bool {
        let (Some(call), Some(connection)) = (self.calls.get(id), self.negotiator.connection())
        else {
            return true;
        };
        let request = call.request();
        let is_modern = version.is_modern();
        let result = match request.verb {
            Verb::Listen => {
                #[cfg(feature = "recording")]
                if let Some(transcript) = self.transcript.as_mut().filter(|_| !is_modern) {
                    transcript.on_legacy_listener(&request.filter());
                    self.events.extend(transcript.take());
                }
                self.listeners
                    .open(id, request.filter(), &connection.capabilities, is_modern);
                self.calls.open_listener(now, id);
                return !is_modern;
            }
            Verb::Wait => return true,
            // The level goes into the `_meta` of later requests.
            Verb::SetLogLevel if is_modern => Ok(Response::Empty),
            Verb::Unsubscribe
                if !is_modern && self.listeners.forget(&request.subject.to_string()) =>
            {
                Ok(Response::Empty)
            }
            #[cfg(feature = "skills")]
            verb if verb.lacks_skills_extension(&connection.capabilities) => Err(Error::new(
                ErrorKind::Negotiation,
                "the server does not declare the Skills extension",
            )),
            _ if request.cache != CachePolicy::Use || self.cache.is_empty() => return false,
            _ => {
                let key = cache::Key::of(&call.params(is_modern), call.depends_on_input());
                let cached = key.and_then(|key| self.cache.get(now, &key));
                return cached
                    .map(|reply| self.calls.on_cached(now, id, reply))
                    .is_some();
            }
        };
        self.calls.end(id, result);
        true
    }

    fn await_tools(&mut self, now: Instant, id: CallId, need: Need) {
        self.calls.await_tools(now, id, need == Need::Wanted);
        if self.catalog.begin_listing() {
            let listing =
                self.on_behalf_of(id, Request::list_all_tools().cache(CachePolicy::Refresh));
            self.calls.start(now, listing, Owner::Catalog);
        }
    }

    /// Gives `request` the headers of the call that needs it, which may be all that authorizes either.
    pub(super) fn on_behalf_of(&self, call: CallId, request: Request) -> Request {
        request.with_headers(
            self.calls
                .get(call)
                .map_or(&[], |call| call.request().headers()),
        )
    }

    #[inline]
    fn send_request(&mut self, now: Instant, id: CallId, terms: Terms) {
        let request = self.rpc.next_id();
        let Some(call) = self.calls.send(now, id, request, terms) else {
            return;
        };
        let Some(terms) = call.terms() else { return };
        let params = call.params(terms.version.is_modern());
        let buffer = core::mem::take(&mut self.spare_buffer);
        let frame = params.write(buffer, request, terms, self.negotiator.standing_meta());
        let route = self
            .over_http
            .then(|| params.route(request, Sender::Call(id), terms, call.is_repeatable()));
        let shape = params.signature.shape;
        let is_stream = call.request().verb == Verb::Stream;
        #[cfg(feature = "recording")]
        if let Some(transcript) = &mut self.transcript {
            transcript.on_request(id, request, &frame, call.request().headers());
            self.events.extend(transcript.take());
        }
        self.tap(Direction::Sent, &frame);
        self.rpc.send_request(Sender::Call(id), shape, frame, route);
        if is_stream {
            self.rpc.set_standing(request);
        }
    }

    /// Withdraws a request, and gives its fate. With a reason `why`, the server is told to stop.
    #[cold]
    pub(super) fn cancel_request(&mut self, request: RequestId, why: Option<&Error>) -> Fate {
        let fate = self.rpc.fate(request).unwrap_or(Fate::Unknown);
        // 2026-07-28, Cancellation: on modern HTTP, closing the exchange is the cancellation.
        let needs_notice = fate != Fate::Unsent && !(self.over_http && self.negotiator.is_modern());
        if let Some(why) = why.filter(|_| needs_notice && self.rpc.sender(request).is_some()) {
            let reason = if why.kind() == ErrorKind::Timeout {
                "timed out"
            } else {
                "cancelled"
            };
            let params = write::json(&json!({"requestId": request.0, "reason": reason}));
            self.send_notification(method::CANCELLED, &params, Some(request));
        }
        self.rpc.withdraw(request);
        fate
    }

    pub(super) fn send_opening(
        &mut self,
        opening: Opening,
        version: Option<ProtocolVersion>,
        params: &Json,
    ) {
        let id = self.rpc.next_id();
        let sender = Sender::Negotiator(opening);
        let params = write::json(params);
        let mut frame = Frame::request(id.0, opening.method(), params.len());
        frame.members(&params);
        let frame = frame.finish();
        let route = Route {
            id,
            sender,
            method: opening.method().into(),
            version,
            name: None,
            headers: Vec::new(),
            params: Vec::new(),
            repeatable: true,
        };
        self.tap(Direction::Sent, &frame);
        self.rpc
            .send_request(sender, Shape::Raw, frame, Some(Box::new(route)));
    }

    /// `params` is a serialised object, or empty.
    pub(super) fn send_notification(
        &mut self,
        method: impl Into<Cow<'static, str>>,
        params: &[u8],
        about: Option<RequestId>,
    ) {
        let method = method.into();
        self.send_notice(write::notification(&method, params), Some(method), about);
    }

    /// `id` is JSON, as the server's request had it.
    pub(super) fn send_response(
        &mut self,
        id: &str,
        within: Option<RequestId>,
        outcome: Result<&[u8], &RpcError>,
    ) {
        let frame = write::response(id, outcome);
        #[cfg(feature = "recording")]
        self.transcribe(|transcript| transcript.on_answer(&frame));
        self.send_notice(frame, None, within);
    }

    fn send_notice(
        &mut self,
        frame: Vec<u8>,
        method: Option<Cow<'static, str>>,
        about: Option<RequestId>,
    ) {
        if self.negotiator.is_down() && about.is_none() {
            return;
        }
        self.tap(Direction::Sent, &frame);
        self.rpc.send_notice(
            frame,
            Notice {
                method,
                version: self.negotiator.version(),
                about,
            },
        );
    }

    #[inline]
    pub(super) fn tap(&mut self, direction: Direction, frame: &[u8]) {
        if self.config.tap {
            self.events.push_back(Event::Frame(direction, frame.into()));
        }
    }
}
