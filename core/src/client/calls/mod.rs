//! The calls that are under way: each one's stage and timer, from its start to its one end.
//!
//! It knows nothing of transports. A call that is ready says so by [`Effect::Advance`]; whoever
//! sends its request reports back what came of it; and every call ends in [`Effect::Ended`].

mod call;
mod deadline;
mod effect;
mod entry;
mod pages;
mod retry;
mod rounds;
mod task;
#[cfg(test)]
mod tests;
mod timers;

pub(super) use call::Call;
pub(super) use deadline::Timeouts;
pub(super) use effect::{Effect, Ended, Owner};

use super::config::Limits;
use super::event::CallId;
use super::link::Failure;
use super::params::Terms;
use super::reply::Reply;
use super::request::Request;
use super::response::Response;
use super::verb::Verb;
use crate::error::{Error, Result, RpcError};
use crate::id_map::IdMap;
use crate::model::{Json, Progress};
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::RequestId;
use alloc::collections::VecDeque;
use call::{Context, Next};
use core::time::Duration;
use entry::{Entry, Stage};
use timers::Timers;

const MAX_ORPHANS: usize = 256;

pub(super) struct Calls {
    limits: Limits,
    strict: bool,
    /// No call sleeps between its requests.
    skips_waits: bool,
    /// The application's calls are numbered apart from the machine's own, so that a host can choose their ids.
    started: u64,
    last_own: u64,
    entries: IdMap<CallId, Entry>,
    timers: Timers,
    /// The latest tool calls that were given up before their response, which may yet be a task, with their headers.
    orphans: VecDeque<(RequestId, Vec<(String, String)>)>,
    /// In strict mode, a fault that no call was there to take. The next one does.
    violation: Option<Error>,
    effects: VecDeque<Effect>,
}

impl Calls {
    pub(super) fn new(limits: Limits, strict: bool) -> Self {
        Self {
            limits,
            strict,
            skips_waits: false,
            started: 0,
            last_own: 1 << 63,
            entries: IdMap::default(),
            timers: Timers::default(),
            orphans: VecDeque::new(),
            violation: None,
            effects: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn start(&mut self, now: Instant, mut request: Request, owner: Owner) -> CallId {
        let counter = match owner {
            Owner::Application => &mut self.started,
            _ => &mut self.last_own,
        };
        *counter += 1;
        let id = request.id.take().unwrap_or(CallId(*counter));
        let invalid = request
            .options
            .as_mut()
            .and_then(|options| options.invalid.take());
        let call = Call::new(now, request, owner, &self.limits);
        let timer = call.deadline().due();
        if let Some(due) = timer {
            self.timers.set(due, id);
        }
        self.entries.push(
            id,
            Entry {
                call,
                stage: Stage::Queued,
                timer,
                has_awaited_tools: false,
            },
        );
        match invalid.or_else(|| self.violation.take()) {
            Some(error) => self.end(id, Err(error)),
            None => self.effects.push_back(Effect::Advance(id)),
        }
        id
    }

    #[inline]
    pub(super) fn get(&self, id: CallId) -> Option<&Call> {
        self.entries.get(id).map(|entry| &entry.call)
    }

    /// The call, if it is ready to send, and whether it has waited for the list of tools.
    #[inline]
    pub(super) fn ready(&self, id: CallId) -> Option<(&Call, bool)> {
        let entry = self
            .entries
            .get(id)
            .filter(|entry| entry.stage == Stage::Queued)?;
        Some((&entry.call, entry.has_awaited_tools))
    }

    /// `id`, if that is a call of the application's.
    pub(super) fn public(&self, id: CallId) -> Option<CallId> {
        self.get(id)
            .filter(|call| call.owner() == Owner::Application)
            .map(|_| id)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Commits a call to sending its next request as `request`, under `terms`. Gives the call to
    /// write that from, unless it has ended instead.
    #[inline]
    pub(super) fn send(
        &mut self,
        now: Instant,
        id: CallId,
        request: RequestId,
        terms: Terms,
    ) -> Option<&Call> {
        let entry = self.entries.get_mut(id)?;
        if let Err(error) = entry.call.commit_to(terms) {
            self.end(id, Err(error));
            return None;
        }
        let until = entry
            .call
            .patience(&self.limits)
            .map(|patience| now + patience);
        entry.stage = Stage::Sent { request, until };
        if until.is_some() {
            self.arm(id);
        }
        self.get(id)
    }

    #[inline]
    pub(super) fn on_reply(&mut self, now: Instant, id: CallId, request: RequestId, reply: Reply) {
        self.update(now, id, |entry, cx| {
            entry.stage = Stage::Queued;
            Some(entry.call.on_reply(cx, request, reply))
        });
    }

    pub(super) fn on_cached(&mut self, now: Instant, id: CallId, reply: Reply) {
        self.update(now, id, |entry, cx| Some(entry.call.on_cached(cx, reply)));
    }

    pub(super) fn on_failure(&mut self, now: Instant, id: CallId, failure: Failure) {
        self.update(now, id, |entry, cx| {
            entry.stage = Stage::Queued;
            entry.has_awaited_tools = false;
            Some(entry.call.on_failure(cx, failure))
        });
    }

    pub(super) fn on_answer(
        &mut self,
        now: Instant,
        id: CallId,
        key: String,
        answer: Result<Json, RpcError>,
    ) {
        self.update(now, id, |entry, _| {
            (entry.stage == Stage::Asking).then(|| entry.call.on_answer(key, answer))?
        });
    }

    pub(super) fn on_progress(&mut self, now: Instant, id: CallId, progress: Progress) {
        self.update(now, id, |entry, cx| {
            entry.call.on_progress(cx, progress);
            None
        });
    }

    /// Takes a notification that names this call. Returns true if the call is a stream, which that gives more time.
    pub(super) fn on_streamed(&mut self, now: Instant, id: CallId) -> bool {
        let entry = self.entries.get_mut(id);
        let Some(entry) = entry.filter(|entry| entry.call.request().verb == Verb::Stream) else {
            return false;
        };
        let timeouts = Timeouts::of(entry.call.request(), &self.limits);
        entry.call.deadline_mut().extend(now, timeouts.idle);
        true
    }

    /// The call whose task was made by the request with this progress token.
    pub(super) fn of_task_token(&self, token: RequestId) -> Option<CallId> {
        let has_token = |entry: &Entry| {
            entry
                .call
                .task()
                .is_some_and(|task| task.token() == Some(token))
        };
        self.entries
            .iter()
            .find(|(_, entry)| has_token(entry))
            .map(|(id, _)| id)
    }

    /// The calls that follow a task, and have no request out just now.
    pub(super) fn between_polls(&self) -> Vec<CallId> {
        self.entries
            .keys_where(|entry| entry.call.task().is_some() && entry.unanswered().is_none())
    }

    /// Takes the parameters of a task's status notification. Gives what was forgiven in them.
    pub(super) fn on_task_status(&mut self, now: Instant, params: &str) -> Result<Vec<String>> {
        let (state, notes) = task::decode(params, self.limits.entries)?;
        for id in self.entries.keys_where(|entry| {
            entry
                .call
                .task()
                .is_some_and(|task| task.id() == state.task_id)
        }) {
            self.update(now, id, |entry, cx| {
                let is_polling = entry
                    .call
                    .task()
                    .is_some_and(|task| task.step() == task::Step::Poll);
                let is_waiting = matches!(entry.stage, Stage::Sleeping { .. } | Stage::Sent { .. });
                // The next poll stays when it was due, unless there is something to do now.
                if is_polling && is_waiting && task::needs_attention(&state) {
                    return Some(entry.call.on_task_state(cx, state.clone(), false));
                }
                entry.call.on_task_message(cx, &state);
                None
            });
        }
        Ok(notes)
    }

    /// The person has finished with the page of this `elicitationId`.
    pub(super) fn on_elicitation_complete(&mut self, now: Instant, elicitation: &str) {
        let waits = |entry: &Entry| {
            matches!(entry.stage, Stage::Sleeping { .. })
                && entry.call.has_offered_page(elicitation)
        };
        for id in self.entries.keys_where(waits) {
            self.follow(now, id, Next::Send(Duration::ZERO));
        }
    }

    /// Takes a result that nobody waits for. If it made a task, nobody else can cancel that.
    pub(super) fn on_late_result(&mut self, request: RequestId, result: &str) {
        let position = self
            .orphans
            .iter()
            .position(|(orphan, _)| *orphan == request);
        if let Some((_, headers)) = position.and_then(|position| self.orphans.remove(position)) {
            let task = task::id_in(result, self.limits.entries);
            self.effects
                .extend(task.map(|task| Effect::CancelTask(task, headers)));
        }
    }

    /// Has a call wait for the list of tools. One that can do without waits half its time at most.
    pub(super) fn await_tools(&mut self, now: Instant, id: CallId, can_do_without: bool) {
        self.update(now, id, |entry, _| {
            let until = entry
                .call
                .deadline()
                .due()
                .filter(|_| can_do_without)
                .map(|due| now + (due - now) / 2);
            entry.stage = Stage::AwaitingTools { until };
            entry.has_awaited_tools = true;
            None
        });
    }

    pub(super) fn on_tools_listed(
        &mut self,
        now: Instant,
        failure: Option<&Error>,
        is_required: bool,
    ) {
        for id in self
            .entries
            .keys_where(|entry| matches!(entry.stage, Stage::AwaitingTools { .. }))
        {
            let runs_tool = self
                .get(id)
                .is_some_and(|call| call.request().verb.runs_tool());
            let next = match failure.filter(|_| is_required && runs_tool) {
                Some(error) => Next::End(Err(error
                    .clone()
                    .context("cannot list the tools, whose schemas this call needs"))),
                None => Next::Send(Duration::ZERO),
            };
            self.follow(now, id, next);
        }
    }

    /// A listener is being opened, and the server has only so long to take it.
    pub(super) fn open_listener(&mut self, now: Instant, id: CallId) {
        self.update(now, id, |entry, cx| {
            let timeouts = Timeouts::of(entry.call.request(), cx.limits);
            entry.call.deadline_mut().restore(now, timeouts);
            entry.stage = Stage::Listening;
            None
        });
    }

    /// The server has taken a listener. Gives the request that stays open for it, if one does.
    pub(super) fn on_listening(&mut self, id: CallId) -> Option<RequestId> {
        let entry = self.entries.get_mut(id)?;
        entry.call.deadline_mut().lift();
        let request = entry.unanswered();
        self.rearm(id);
        request
    }

    /// Stops a call's clock, while a question that it may be waiting on is open.
    pub(super) fn hold(&mut self, now: Instant, id: CallId) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.call.deadline_mut().hold(now);
        }
        self.rearm(id);
    }

    pub(super) fn release(&mut self, now: Instant, id: CallId) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.call.deadline_mut().release(now);
        }
        self.arm(id);
    }

    /// The connection is ready, for the calls that have waited for it.
    pub(super) fn advance_all(&mut self) {
        let queued = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.stage == Stage::Queued);
        self.effects
            .extend(queued.map(|(id, _)| Effect::Advance(id)));
    }

    /// The connection is over. Listeners wait for the next, unless the server `keeps_failing`.
    pub(super) fn on_disconnect(&mut self, why: &Error, keeps_failing: bool) {
        for id in self
            .entries
            .keys_where(|entry| entry.unanswered().is_none())
        {
            let Some(entry) = self.entries.get_mut(id) else {
                continue;
            };
            match (entry.call.owner(), entry.call.request().verb) {
                (Owner::Listeners | Owner::Nobody, _) => self.end(id, Err(why.clone())),
                (_, Verb::Listen) if keeps_failing => self.end(id, Err(why.clone())),
                (_, Verb::Listen) if entry.stage == Stage::Listening => entry.stage = Stage::Queued,
                _ => {}
            }
        }
    }

    /// A handshake has failed. Listeners and tasks wait for the next, and a request that is out
    /// may yet be answered.
    pub(super) fn fail_queued(&mut self, why: &Error) {
        let outlasts = |call: &Call| call.request().verb == Verb::Listen || call.task().is_some();
        for id in self
            .entries
            .keys_where(|entry| entry.stage == Stage::Queued && !outlasts(&entry.call))
        {
            self.end(id, Err(why.clone()));
        }
    }

    /// In strict mode, a fault that belongs to no call fails them all, or else the next one.
    pub(super) fn on_violation(&mut self, error: Error) {
        if self.entries.is_empty() {
            self.violation.get_or_insert(error.clone());
        }
        for id in self.entries.keys_where(|_| true) {
            self.give_up(id, error.clone());
        }
    }

    pub(super) fn take_violation(&mut self) -> Option<Error> {
        self.violation.take()
    }

    /// Gives up all calls but those that tidy up.
    pub(super) fn close(&mut self, why: &Error) {
        for id in self
            .entries
            .keys_where(|entry| entry.call.owner() != Owner::Nobody)
        {
            self.give_up(id, why.clone());
        }
    }

    /// Lets the calls that tidy up go their way.
    pub(super) fn forget_all(&mut self) {
        (self.entries, self.timers) = Default::default();
    }

    /// Ends a call that the server may still be working on.
    pub(super) fn give_up(&mut self, id: CallId, why: Error) {
        let Some(entry) = self.entries.get(id) else {
            return;
        };
        let task = entry.call.orphaned_task(&why);
        let headers = entry.call.request().headers().to_vec();
        if entry.call.request().verb.runs_tool() && entry.call.task().is_none() {
            self.orphans
                .extend(entry.unanswered().map(|request| (request, headers.clone())));
            self.orphans
                .drain(..self.orphans.len().saturating_sub(MAX_ORPHANS));
        }
        self.end(id, Err(why));
        self.effects
            .extend(task.map(|task| Effect::CancelTask(task, headers)));
    }

    #[cfg(feature = "recording")]
    pub(super) fn skip_waits(&mut self) {
        self.skips_waits = true;
    }

    /// Ends a call whose request needs no cancelling, since no server has it.
    #[cfg(feature = "recording")]
    pub(super) fn fail_as_given(&mut self, id: CallId, why: Error) {
        if let Some(entry) = self.entries.get_mut(id) {
            self.effects
                .extend(entry.unanswered().map(Effect::Withdraw));
            entry.stage = Stage::Queued;
        }
        self.end(id, Err(why));
    }

    /// Ends a call. The only place that does.
    #[inline]
    pub(super) fn end(&mut self, id: CallId, result: Result<Response>) {
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let result = result.map_err(|error| entry.call.explain(error));
        self.effects.push_back(Effect::Ended(Ended {
            call: id,
            owner: entry.call.owner(),
            verb: entry.call.request().verb,
            unanswered: entry.unanswered(),
            followed_task: entry.call.task().is_some(),
            subject: entry.call.take_subject(),
            result,
        }));
        self.entries.discard(id);
        self.prune_timers();
    }

    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        while let Some((timer, id)) = self.timers.pop_due(now) {
            let Some(entry) = self
                .entries
                .get_mut(id)
                .filter(|entry| entry.timer == Some(timer))
            else {
                continue;
            };
            entry.timer = None;
            let has_passed = |due: Option<Instant>| due.is_some_and(|due| due <= now);
            let next = match entry.stage {
                stage if has_passed(entry.call.deadline().due()) => {
                    let error = entry.call.timeout_error(&self.limits);
                    Next::GiveUp(match stage {
                        Stage::Queued => error.context("the client was still connecting"),
                        _ => error,
                    })
                }
                _ if !has_passed(entry.due()) => {
                    self.arm(id);
                    continue;
                }
                Stage::Sent { .. } => entry.call.on_patience_over(),
                _ => Next::Send(Duration::ZERO),
            };
            self.follow(now, id, next);
        }
        self.prune_timers();
    }

    #[inline]
    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Tells a call something, and carries out what it says is next, if anything is.
    #[inline]
    fn update(
        &mut self,
        now: Instant,
        id: CallId,
        tell: impl FnOnce(&mut Entry, &mut Context<'_>) -> Option<Next>,
    ) {
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        let mut cx = Context {
            now,
            id,
            limits: &self.limits,
            strict: self.strict,
            effects: &mut self.effects,
        };
        match tell(entry, &mut cx) {
            Some(next) => self.follow(now, id, next),
            None => self.arm(id),
        }
    }

    #[inline]
    fn follow(&mut self, now: Instant, id: CallId, next: Next) {
        let (stage, effect) = match next {
            Next::End(result) => return self.end(id, result),
            Next::GiveUp(why) => return self.give_up(id, why),
            Next::Send(wait) if wait.is_zero() || self.skips_waits => {
                (Stage::Queued, Some(Effect::Advance(id)))
            }
            Next::Send(wait) => (Stage::Sleeping { until: now + wait }, None),
            Next::Ask(requests) => (Stage::Asking, Some(Effect::Ask(id, requests))),
        };
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        self.effects.extend(
            entry
                .unanswered()
                .map(Effect::Withdraw)
                .into_iter()
                .chain(effect),
        );
        entry.stage = stage;
        self.arm(id);
    }

    /// Makes sure that a call's timer fires no later than it is due.
    fn arm(&mut self, id: CallId) {
        if let Some(entry) = self.entries.get_mut(id)
            && let Some(due) = entry
                .due()
                .filter(|due| entry.timer.is_none_or(|timer| *due < timer))
        {
            entry.timer = Some(due);
            self.timers.set(due, id);
        }
        self.prune_timers();
    }

    /// Sets a call's timer anew, so that one whose clock has stopped wakes nobody.
    fn rearm(&mut self, id: CallId) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.timer = None;
        }
        self.arm(id);
    }

    #[inline]
    fn prune_timers(&mut self) {
        let is_live = |due, id| {
            self.entries
                .get(id)
                .is_some_and(|entry| entry.timer == Some(due))
        };
        self.timers.prune(self.entries.len(), is_live);
    }
}
