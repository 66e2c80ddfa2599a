//! Hands out what the parts ask for, one thing at a time.

use super::ClientState;
use crate::client::cache;
use crate::client::calls::{self, Ended, Owner};
use crate::client::catalog::{Need, Uses};
use crate::client::event::{CallId, Direction, Event, Warning, WarningKind};
use crate::client::link::{Notice, Opening, Outgoing, Route, Sender};
use crate::client::listeners::{self, Listeners};
use crate::client::negotiator::{self, Admission, Closed};
use crate::client::params::Terms;
use crate::client::questions::{self, Source};
use crate::client::request::{CachePolicy, Request, Verb};
use crate::client::response::{Response, Shape};
use crate::error::{Error, ErrorKind, Fate, RpcError};
use crate::model::{Json, ProtocolVersion, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::RequestId;
use crate::wire::write::{self, Frame};
use serde_json::json;

impl ClientState {
    /// The one loop. Nothing that it calls comes back to it.
    ///
    /// The order is one of priority, and starts over after each effect. The connection goes first,
    /// so that a call never acts on one that is over. Questions and listeners come before calls,
    /// which they hold and start. Closing ends only when no part has anything left to send.
    pub(super) fn settle(&mut self, now: Instant) {
        loop {
            if let Some(effect) = self.negotiator.poll_effect() {
                self.on_negotiator_effect(now, effect);
            } else if let Some(effect) = self.questions.poll_effect() {
                self.on_questions_effect(now, effect);
            } else if let Some(effect) = self.listeners.poll_effect() {
                self.on_listeners_effect(now, effect);
            } else if let Some(effect) = self.calls.poll_effect() {
                self.on_calls_effect(now, effect);
            } else if let Some(Closed { why }) = self.negotiator.finish_closing() {
                self.on_closed(why);
            } else if self.calls.len() == 0 || !self.negotiator.reconnect(now) {
                return;
            }
        }
    }

    #[inline(never)]
    fn on_negotiator_effect(&mut self, now: Instant, effect: negotiator::Effect) {
        use negotiator::Effect::*;
        // Each of these leaves the phase that the negotiator's requests were for.
        if matches!(
            effect,
            Agreed | Ready | Confirmed | Disconnect { .. } | Closing(_)
        ) {
            self.rpc.withdraw_openings();
        }
        match effect {
            Send {
                opening,
                version,
                params,
            } => self.send_opening(opening, version, &params),
            Agreed => self.on_agreed(),
            Ready => {
                self.events.push_back(Event::Ready);
                if !self.negotiator.is_modern() {
                    self.listeners.restore_subscriptions();
                }
                self.calls.advance_all();
            }
            Confirmed => self.calls.advance_all(),
            Failed(why) => self.calls.fail_queued(&why),
            Disconnect { why, keeps_failing } => {
                // Over HTTP a request outlives its session, and so do the questions in its reply.
                if !self.over_http {
                    self.lose_requests(now, &why, 0);
                }
                self.rpc.tell(Outgoing::Disconnect);
                let is_awaited = |within: &Option<RequestId>| {
                    within.is_some_and(|id| self.rpc.sender(id).is_some())
                };
                self.questions.withdraw(|source| matches!(source, Source::Request { within, .. } if !is_awaited(within)));
                self.listeners.on_disconnect();
                self.calls.on_disconnect(&why, keeps_failing);
            }
            Restart => self.rpc.tell(Outgoing::Restart),
            Closing(why) => {
                self.questions.withdraw(|_| true);
                // There is no need to unsubscribe from a server that is being left.
                self.listeners = Listeners::default();
                self.calls.close(&why);
            }
            Forgiven(fault) => self.warn_of(WarningKind::Fault, None, fault),
            Advice(advice) => self.warn(None, advice),
        }
    }

    fn on_agreed(&mut self) {
        let Some(connection) = self.negotiator.connection() else {
            return;
        };
        let version = connection.protocol_version;
        let has_legacy_tasks = version == ProtocolVersion::V2025_11_25
            && connection.capabilities.runs_tools_as_tasks();
        self.catalog.reset(Uses {
            headers: self.has_headers && version.is_modern(),
            legacy_tasks: self.config.tasks && has_legacy_tasks,
            validation: self.config.validates(),
        });
        self.cache.clear();
        #[cfg(feature = "recording")]
        if let Some((transcript, connection)) =
            self.transcript.as_mut().zip(self.negotiator.connection())
        {
            transcript.on_agreed(connection, self.has_headers);
            self.events.extend(transcript.take());
        }
        self.listeners
            .on_agreed(self.over_http && !version.is_modern());
        if !version.is_modern() {
            self.send_notification(method::INITIALIZED, b"", None);
        }
    }

    #[inline(never)]
    fn on_closed(&mut self, why: Option<Error>) {
        self.calls.forget_all();
        self.cache.clear();
        self.rpc.tell(Outgoing::Close);
        self.events
            .push_back(Event::Closed(why.or_else(|| self.calls.take_violation())));
    }

    #[inline(never)]
    fn on_questions_effect(&mut self, now: Instant, effect: questions::Effect) {
        use questions::Effect::*;
        match effect {
            Asked {
                ask,
                held,
                question,
            } => {
                for call in &held {
                    self.calls.hold(now, *call);
                }
                let call = if let [only] = held[..] {
                    self.calls.public(only)
                } else {
                    None
                };
                let tool = call.and_then(|call| self.calls.get(call)?.request().tool());
                self.events.push_back(Event::Ask {
                    ask,
                    call,
                    tool: tool.map(Into::into),
                    question,
                });
            }
            Released(held) => {
                for call in held {
                    self.calls.release(now, call);
                }
            }
            Answered(Source::Request { id, within }, answer) => {
                self.send_response(
                    &id,
                    within,
                    answer.map(|answer| write::json(&answer)).as_deref(),
                );
            }
            Answered(Source::Round { call, key }, answer) => {
                self.calls.on_answer(now, call, key, answer)
            }
            Withdrawn(ask) => self.events.push_back(Event::Withdrawn(ask)),
            Fault(call, fault) => self.forgive(now, call, fault),
            Advice(advice) => self.warn(None, advice),
        }
    }

    #[inline(never)]
    fn on_listeners_effect(&mut self, now: Instant, effect: listeners::Effect) {
        use listeners::Effect::*;
        match effect {
            Subscribe {
                uri,
                listener: Some(listener),
            } => {
                let call =
                    self.calls
                        .start(now, Request::subscribe_resource(uri), Owner::Listeners);
                self.listeners.on_subscribing(call, listener);
            }
            Subscribe {
                uri,
                listener: None,
            } => self.tidy_up(now, Request::subscribe_resource(uri)),
            Unsubscribe(uri) => self.tidy_up(now, Request::unsubscribe_resource(uri)),
            OpenPush => self.rpc.tell(Outgoing::OpenPush),
            Established(call) => {
                if let Some(request) = self.calls.on_listening(call) {
                    self.rpc.set_standing(request);
                }
            }
            Lost(call, why) => self.calls.give_up(call, why),
            Event(event) => self.events.push_back(event),
            Advice(call, advice) => self.warn(Some(call), advice),
        }
    }

    #[inline]
    fn on_calls_effect(&mut self, now: Instant, effect: calls::Effect) {
        use calls::Effect::*;
        match effect {
            Advance(call) => self.advance(now, call),
            Ended(ended) => self.on_ended(now, ended),
            Withdraw(request) => self.rpc.withdraw(request),
            Ask(call, requests) => {
                if let Err(error) = self.questions.begin_round(call, requests) {
                    self.calls.give_up(call, error);
                }
            }
            Progress(call, progress) => self.events.push_back(Event::Progress { call, progress }),
            Warn(call, message) => self.events.push_back(Event::Warning(Warning {
                call,
                kind: WarningKind::Fault,
                message,
            })),
            DoubtVersion(version) => self.negotiator.doubt_version(now, version),
            DoubtTools => self.catalog.outdate(),
            DiscardPages(method) => self.cache.discard(method),
            CancelTask(task) => self.tidy_up(now, Request::cancel_task(task)),
        }
    }

    /// Starts a call that nobody waits for. It is no reason to bring a server back.
    fn tidy_up(&mut self, now: Instant, request: Request) {
        if self.negotiator.is_connected() {
            self.calls.start(now, request, Owner::Nobody);
        }
    }

    /// Sends a call's next request, unless it has to wait or needs none.
    fn advance(&mut self, now: Instant, id: CallId) {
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
            (terms.mirrored, terms.as_task) = (
                self.catalog.mirrored(request),
                self.catalog.runs_as_task(request),
            );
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
        let (request, is_modern) = (call.request(), version.is_modern());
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
            // The level goes into the `_meta` of later requests.
            Verb::SetLogLevel if is_modern => Ok(Response::Empty),
            Verb::Unsubscribe if !is_modern && self.listeners.forget(&request.subject) => {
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
            self.calls.start(
                now,
                Request::list_all_tools().cache(CachePolicy::Refresh),
                Owner::Catalog,
            );
        }
    }

    #[inline]
    fn send_request(&mut self, now: Instant, id: CallId, terms: Terms) {
        let request = self.rpc.next_id();
        let Some(call) = self.calls.send(now, id, request, terms) else {
            return;
        };
        let Some(terms) = call.terms() else { return };
        let params = call.params(terms.version.is_modern());
        let frame = params.write(request, terms, self.negotiator.standing_meta());
        let route = self
            .over_http
            .then(|| params.route(request, Sender::Call(id), terms, call.is_repeatable()));
        let shape = params.signature.shape;
        self.tap(Direction::Sent, &frame);
        #[cfg(feature = "recording")]
        self.transcribe(|transcript| transcript.on_request(id, request, &frame));
        self.rpc.send_request(Sender::Call(id), shape, frame, route);
    }

    #[inline]
    fn on_ended(&mut self, now: Instant, ended: Ended) {
        let Ended {
            call,
            owner,
            verb,
            subject,
            mut result,
            unanswered,
            followed_task,
        } = ended;
        if let Some(request) = unanswered {
            let fate =
                self.cancel_request(request, result.as_ref().err().filter(|_| !followed_task));
            if verb.has_side_effects() && !followed_task {
                result = result.map_err(|error| error.with_fate(fate));
            }
        }
        self.questions
            .withdraw(|source| matches!(source, Source::Round { call: own, .. } if *own == call));
        match (verb, &result) {
            (Verb::CallTool | Verb::StartTool, Ok(Response::CallTool(output)))
                if self.catalog.is_required() =>
            {
                if let Err(error) = self.catalog.check_output(&subject, output) {
                    result = Err(error.with_fate(Fate::Answered));
                }
            }
            (Verb::Listen, _) => self.listeners.close(call),
            (Verb::SetLogLevel, Ok(_)) => self.negotiator.set_log_level(subject.as_str().into()),
            (Verb::Subscribe, Ok(_)) if owner == Owner::Application => {
                self.listeners.remember(subject.clone())
            }
            _ => {}
        }
        #[cfg(feature = "recording")]
        self.transcribe(|transcript| transcript.on_ended(call, verb, result.as_ref().err()));
        match owner {
            Owner::Application => self.events.push_back(Event::Done { call, result }),
            Owner::Catalog => {
                self.catalog.end_listing();
                self.calls
                    .on_tools_listed(now, result.as_ref().err(), self.catalog.is_required());
            }
            Owner::Listeners => self.listeners.on_subscribed(call, &subject, result.err()),
            Owner::Nobody => {}
        }
    }

    /// Withdraws a request, and gives its fate. With a reason `why`, the server is told to stop.
    #[cold]
    fn cancel_request(&mut self, request: RequestId, why: Option<&Error>) -> Fate {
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

    fn send_opening(&mut self, opening: Opening, version: Option<ProtocolVersion>, params: &Json) {
        let (id, sender, params) = (
            self.rpc.next_id(),
            Sender::Negotiator(opening),
            write::json(params),
        );
        let mut frame = Frame::request(id.0, opening.method(), params.len());
        frame.members(&params);
        let frame = frame.finish();
        let route = Route {
            id,
            sender,
            method: opening.method().into(),
            version,
            name: None,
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

    pub(super) fn warn(&mut self, call: Option<CallId>, message: String) {
        self.warn_of(WarningKind::Workaround, call, message);
    }

    fn warn_of(&mut self, kind: WarningKind, call: Option<CallId>, message: String) {
        let call = call.and_then(|call| self.calls.public(call));
        self.events.push_back(Event::Warning(Warning {
            call,
            kind,
            message,
        }));
    }

    /// Warns of a fault of the server's. Strict mode fails `call` for it, or else whatever is under way.
    #[cold]
    pub(super) fn forgive(&mut self, now: Instant, call: Option<CallId>, fault: String) {
        match call {
            _ if !self.config.strict => self.warn_of(WarningKind::Fault, call, fault),
            Some(call) => self.calls.give_up(call, Error::strict(&fault)),
            None if self.negotiator.is_negotiating() => {
                self.negotiator.fail(now, Error::strict(&fault))
            }
            None => self.calls.on_violation(Error::strict(&fault)),
        }
    }

    /// The same for `text`, which is no message.
    #[cold]
    pub(super) fn forgive_noise(&mut self, now: Instant, text: &str) {
        let warning = format!(
            "skipped output that is no JSON-RPC message: {}",
            excerpt(text)
        );
        match self.config.strict {
            true => self.forgive(now, None, warning),
            false => self.warn_of(WarningKind::Noise, None, warning),
        }
    }
}
