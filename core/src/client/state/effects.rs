//! Hands out what the parts ask for, one thing at a time.

use super::ClientState;
use crate::client::calls::{self, Ended, Owner};
use crate::client::catalog::Uses;
use crate::client::event::{CallId, Event, Warning, WarningKind};
use crate::client::link::Outgoing;
use crate::client::listeners::{self, Listeners};
use crate::client::negotiator::{self, Closed};
use crate::client::questions::{self, Source};
use crate::client::request::Request;
use crate::client::response::Response;
use crate::client::verb::Verb;
use crate::error::{Error, ErrorKind, Fate};
use crate::model::{ProtocolVersion, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::{RequestId, write};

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
                is_named,
                question,
            } => {
                for call in &held {
                    self.calls.hold(now, *call);
                }
                let call = if is_named {
                    held.first().copied()
                } else {
                    self.only_asker(&held)
                };
                let call = call.and_then(|call| self.calls.public(call));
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
                let request = self.on_behalf_of(listener, Request::subscribe_resource(uri));
                let call = self.calls.start(now, request, Owner::Listeners);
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
            CancelTask(task, headers) => {
                self.tidy_up(now, Request::cancel_task(task).with_headers(&headers))
            }
        }
    }

    /// Starts a call that nobody waits for. It is no reason to bring a server back.
    fn tidy_up(&mut self, now: Instant, request: Request) {
        if self.negotiator.is_connected() {
            self.calls.start(now, request, Owner::Nobody);
        }
    }

    /// The call that a question must be of, though the server does not say. One that was given up may ask too.
    fn only_asker(&self, under_way: &[CallId]) -> Option<CallId> {
        let may_ask = |call: &&CallId| {
            self.calls
                .get(**call)
                .is_some_and(|call| call.request().verb.may_ask())
        };
        let mut asking = under_way.iter().filter(may_ask);
        match (under_way, asking.next(), asking.next()) {
            _ if self.rpc.has_abandoned() => None,
            ([only], ..) | (_, Some(only), None) => Some(*only),
            _ => None,
        }
    }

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
            if verb.may_ask() && fate.may_have_run() && !self.negotiator.is_modern() {
                self.rpc.abandon(request);
            }
            if !fate.may_have_run() {
                result = result.map_err(|error| match error.kind() {
                    ErrorKind::Timeout => error.context("the request was still waiting to be sent"),
                    _ => error,
                });
            }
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
            (Verb::SetLogLevel, Ok(_)) => self.negotiator.set_log_level((*subject).into()),
            (Verb::Subscribe, Ok(_)) if owner == Owner::Application => {
                self.listeners.remember(subject.to_string())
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

    /// The same for `text`, which is not a message.
    #[cold]
    pub(super) fn forgive_noise(&mut self, now: Instant, text: &str) {
        let warning = format!(
            "skipped output that is not a JSON-RPC message: {}",
            excerpt(text)
        );
        match self.config.strict {
            true => self.forgive(now, None, warning),
            false => self.warn_of(WarningKind::Noise, None, warning),
        }
    }
}
