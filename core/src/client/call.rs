//! The life of a call: admitted, advanced step by step, and ended exactly once.

use super::request::Verb;
use super::{
    CallId, ClientState, Event, Outgoing, Phase, Request, Response, paging, questions, tasks,
};
use crate::error::{Error, ErrorKind, Result};
use crate::model::method;
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::write;
use core::cmp::Reverse;
use core::time::Duration;
use serde_json::json;

pub(super) struct Call {
    pub(super) request: Request,
    pub(super) owner: Owner,
    pub(super) stage: Stage,
    pub(super) clock: Clock,
    /// Failures in a row of its current request.
    pub(super) retries: u8,
    /// The cache's epoch when that request was sent.
    pub(super) cache_epoch: u32,
    pub(super) journey: Option<Box<Journey>>,
}

/// What a call gathers when it takes more than one request.
#[derive(Default)]
pub(super) struct Journey {
    pub(super) paging: paging::Paging,
    pub(super) input: questions::Input,
    pub(super) task: Option<tasks::Following>,
    /// The tools have been listed for its sake, so that need not be tried again.
    pub(super) listed_tools: bool,
    /// It has been sent again after a refusal of its headers.
    pub(super) mended_headers: bool,
}

/// Who is told when a call ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Application,
    /// The last step of the handshake waits for it.
    Handshake,
    /// It lists the tools for the calls that need their schemas.
    Catalog,
    /// It subscribes to a resource for this listener.
    Listener(CallId),
    Nobody,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It waits for the connection.
    Queued,
    /// The request with this JSON-RPC id is out.
    Sent(u64),
    /// It goes on at this time.
    Sleeping(Instant),
    /// It waits for the list of tools.
    AwaitingCatalog,
    /// It waits for the host's answers.
    Asking,
    /// It is a listener on a legacy server, and has no request of its own.
    Subscribed,
}

pub(super) struct Clock {
    /// When it times out unless there is progress.
    pub(super) idle: Instant,
    /// When it times out whatever happens.
    pub(super) total: Instant,
    /// How many open questions have stopped the clock, and since when.
    holds: u32,
    held_since: Instant,
    /// Its entry among the timers.
    armed: Instant,
}

impl Clock {
    pub(super) fn hold(&mut self, now: Instant) {
        if self.holds == 0 {
            self.held_since = now;
        }
        self.holds += 1;
    }

    pub(super) fn release(&mut self, now: Instant) {
        self.holds -= 1;
        if self.holds == 0 {
            self.idle += now - self.held_since;
            self.total += now - self.held_since;
        }
    }

    /// Gives the call `timeout` anew from `now`.
    pub(super) fn extend(&mut self, now: Instant, timeout: Duration) {
        let from = if self.holds > 0 { self.held_since } else { now };
        self.idle = self.idle.max(from + timeout);
    }

    #[inline]
    fn deadline(&self) -> Instant {
        if self.holds > 0 {
            Instant::NEVER
        } else {
            self.idle.min(self.total)
        }
    }
}

impl Call {
    pub(super) fn journey(&mut self) -> &mut Journey {
        self.journey.get_or_insert_default()
    }

    #[inline]
    pub(super) fn task(&self) -> Option<&tasks::Following> {
        self.journey.as_ref()?.task.as_ref()
    }

    /// Whether its current request may be sent again when its fate is unknown.
    pub(super) fn is_repeatable(&self) -> bool {
        self.request.repeatable || self.task().is_some()
    }

    /// Whether giving up now leaves side effects in doubt.
    pub(super) fn may_have_run(&self) -> bool {
        self.task().is_some()
            || (matches!(self.stage, Stage::Sent(_))
                && matches!(
                    self.request.verb,
                    Verb::CallTool | Verb::StartTool | Verb::Raw
                ))
    }

    #[inline]
    fn due(&self) -> Instant {
        match self.stage {
            Stage::Sleeping(until) => until.min(self.clock.deadline()),
            _ => self.clock.deadline(),
        }
    }
}

impl ClientState {
    /// A request's timeouts without progress and in all.
    #[inline]
    pub(super) fn timeouts(&self, request: &Request) -> (Duration, Duration) {
        let limits = &self.config.limits;
        let Some(options) = &request.options else {
            return (limits.call_timeout, limits.total_timeout);
        };
        let total = options.total_timeout.unwrap_or(
            limits
                .total_timeout
                .max(options.timeout.unwrap_or_default()),
        );
        (options.timeout.unwrap_or(limits.call_timeout), total)
    }

    /// Enters a call in the books. Nothing happens to it until it is advanced.
    #[inline]
    pub(super) fn admit(&mut self, now: Instant, request: Request, owner: Owner) -> CallId {
        self.counters.calls += 1;
        let id = CallId(self.counters.calls);
        let (idle, total) = self.timeouts(&request);
        let (idle, total) = (now + idle, now + total);
        let clock = Clock {
            idle,
            total,
            holds: 0,
            held_since: now,
            armed: idle.min(total),
        };
        self.timers.push(Reverse((clock.armed, id)));
        self.calls.push(
            id,
            Call {
                request,
                owner,
                stage: Stage::Queued,
                clock,
                retries: 0,
                cache_epoch: 0,
                journey: None,
            },
        );
        id
    }

    /// Starts a call for the machine's own purposes.
    pub(super) fn start_for(&mut self, now: Instant, owner: Owner, request: Request) {
        let call = self.admit(now, request, owner);
        self.advance(now, call);
    }

    /// Takes a call's next step: sends its request, unless it has to wait or needs none.
    pub(super) fn advance(&mut self, now: Instant, id: CallId) {
        // Each turn of the loop takes a page from the cache.
        loop {
            let modern = self.is_modern();
            let Some(call) = self.calls.get_mut(id) else {
                return;
            };
            call.stage = Stage::Queued;
            let (verb, owner) = (call.request.verb, call.owner);
            let invalid = call
                .request
                .options
                .as_mut()
                .and_then(|options| options.invalid.take());
            if let Some(error) = invalid.or_else(|| self.violation.take()) {
                return self.finish(now, id, Err(error));
            }
            match self.phase {
                Phase::Ready => {}
                Phase::Handshake(_) if owner == Owner::Handshake => {}
                Phase::Handshake(_) => return,
                Phase::Down { .. } => return self.restart_if_wanted(now),
                Phase::Closed => return self.finish(now, id, Err(self.closed_error())),
            }
            match verb {
                Verb::CallTool | Verb::StartTool if self.lacks_output_schema(id) => {
                    return self.await_catalog(now, id);
                }
                Verb::CallTool | Verb::StartTool => return self.send_request(id),
                Verb::Listen => return self.open_listener(now, id),
                Verb::SetLogLevel if modern => return self.adopt_log_level(now, id),
                Verb::Unsubscribe if self.keeps_subscription(id) => {
                    return self.finish(now, id, Ok(Response::Empty));
                }
                _ => {}
            }
            #[cfg(feature = "skills")]
            if let Err(error) = self.check_skills_offered(verb) {
                return self.finish(now, id, Err(error));
            }
            let Some((response, bytes)) = self.cached(now, id) else {
                return self.send_request(id);
            };
            if !self.deliver(now, id, response, bytes) {
                return;
            }
        }
    }

    #[cfg(feature = "skills")]
    fn check_skills_offered(&self, verb: Verb) -> Result<()> {
        let offered = |connection: &super::Connection| {
            connection
                .capabilities
                .extensions
                .get(crate::model::key::SKILLS)
                .is_some()
        };
        if matches!(
            verb.signature().method,
            method::LIST_SKILLS | method::GET_SKILL
        ) && !self.connection().is_some_and(offered)
        {
            return Err(Error::new(
                ErrorKind::Negotiation,
                "the server does not declare the Skills extension",
            ));
        }
        Ok(())
    }

    /// Advances the calls that are at `stage`, oldest first.
    pub(super) fn advance_all(&mut self, now: Instant, stage: Stage) {
        for id in self.calls.keys_where(|call| call.stage == stage) {
            // Advancing one call may have moved another.
            if self.calls.get(id).is_some_and(|call| call.stage == stage) {
                self.advance(now, id);
            }
        }
    }

    /// Advances a call after `delay`.
    pub(super) fn sleep(&mut self, now: Instant, id: CallId, delay: Duration) {
        if delay.is_zero() {
            return self.advance(now, id);
        }
        if let Some(call) = self.calls.get_mut(id) {
            call.stage = Stage::Sleeping(now + delay);
            self.arm(id);
        }
    }

    /// Makes sure that a timer fires no later than the call is due.
    pub(super) fn arm(&mut self, id: CallId) {
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        if call.due() < call.clock.armed {
            call.clock.armed = call.due();
            self.timers.push(Reverse((call.clock.armed, id)));
        }
        self.prune_timers();
    }

    /// Takes a call's timer away, after its clock has stopped.
    pub(super) fn rearm(&mut self, id: CallId) {
        if let Some(call) = self.calls.get_mut(id) {
            call.clock.armed = Instant::NEVER;
            self.arm(id);
        }
    }

    #[inline]
    fn prune_timers(&mut self) {
        let calls = &self.calls;
        if calls.is_empty() {
            return self.timers.clear();
        }
        let is_live = |Reverse((due, id)): &Reverse<(Instant, CallId)>| {
            calls.get(*id).is_some_and(|call| call.clock.armed == *due)
        };
        if self.timers.len() > 2 * calls.len() + 16 {
            self.timers.clear();
            self.timers.extend(
                calls
                    .iter()
                    .map(|(id, call)| Reverse((call.clock.armed, id))),
            );
        }
        while self.timers.peek().is_some_and(|timer| !is_live(timer)) {
            self.timers.pop();
        }
    }

    pub(super) fn call_timeouts(&mut self, now: Instant) {
        while let Some(&Reverse((due, id))) = self.timers.peek()
            && due <= now
            && due != Instant::NEVER
        {
            self.timers.pop();
            let Some(call) = self.calls.get(id).filter(|call| call.clock.armed == due) else {
                continue;
            };
            if call.clock.deadline() <= now {
                let error = self.timeout_error(call);
                self.abandon(now, id, error);
                continue;
            }
            if call.due() <= now {
                self.advance(now, id);
            }
            self.rearm(id);
        }
    }

    fn timeout_error(&self, call: &Call) -> Error {
        let (idle, total) = self.timeouts(&call.request);
        let method = call.request.signature().method;
        let message = match call.clock.total < call.clock.idle {
            true => format!("{method} timed out: not finished after {total:?} (`total_timeout`)"),
            false => format!(
                "{method} timed out: no answer and no progress for {idle:?} (`call_timeout`)"
            ),
        };
        Error::new(ErrorKind::Timeout, message)
    }

    /// Ends a call that the server may still be working on, and tells it to stop.
    pub(super) fn abandon(&mut self, now: Instant, id: CallId, why: Error) {
        let Some(call) = self.calls.get(id) else {
            return;
        };
        let (may_have_run, runs_tool) = (call.may_have_run(), call.request.verb.runs_tool());
        // A task that was only resumed belongs to whoever holds its id.
        let owns_task = call.request.verb == Verb::CallTool || why.kind() == ErrorKind::Cancelled;
        let task = call.task().map(|task| task.id.clone());
        let task = task.or_else(|| {
            (call.request.verb == Verb::ResumeTask).then(|| call.request.subject.clone())
        });
        if let Stage::Sent(request) = call.stage
            && self.awaited.remove(request).is_some()
        {
            // On modern HTTP, closing the exchange is the cancellation.
            if task.is_none() && !(self.over_http && self.is_modern()) {
                let reason = if why.kind() == ErrorKind::Timeout {
                    "timed out"
                } else {
                    "cancelled"
                };
                self.send_notification(
                    method::CANCELLED,
                    &write::json(&json!({"requestId": request, "reason": reason})),
                );
            }
            if runs_tool && task.is_none() {
                self.orphans.add(request);
            }
            self.outgoing.push_back(Outgoing::Abandon(request));
        }
        self.finish(now, id, Err(why.in_doubt(may_have_run)));
        if let Some(task) = task.filter(|_| owns_task && matches!(self.phase, Phase::Ready)) {
            self.start_for(now, Owner::Nobody, Request::cancel_task(task));
        }
    }

    /// Ends a call that has no request out. The only place that does.
    #[inline]
    pub(super) fn finish(&mut self, now: Instant, id: CallId, result: Result<Response>) {
        let Some(call) = self.calls.remove(id) else {
            return;
        };
        self.prune_timers();
        if call.stage == Stage::Asking {
            self.withdraw_questions(now, |ask| ask.round_of(id));
        }
        match call.owner {
            Owner::Application => self.events.push_back(Event::Done { call: id, result }),
            Owner::Handshake => self.settled(now, result.err()),
            Owner::Catalog => self.catalog_listed(now, result.err()),
            Owner::Listener(listener) => {
                self.subscribed(now, listener, &call.request.subject, result.err())
            }
            Owner::Nobody => {}
        }
        if call.request.verb == Verb::Listen {
            self.close_listener(now, id);
        }
    }
}
