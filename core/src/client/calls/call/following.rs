//! How a call follows the task that its tool has made. [`Task`] says what each state means.

use super::{AT_ONCE, Call, Context, Next};
use crate::client::calls::task::{self, Step, Task};
use crate::client::config::Limits;
use crate::client::reply::Reply;
use crate::client::response::Response;
use crate::client::verb::Verb;
use crate::error::{Error, ErrorKind, Fate, Result};
use crate::model::{self, Json};
use crate::prelude::*;
use crate::wire::RequestId;
use core::time::Duration;

impl Call {
    /// How long a request about its task is waited for before the task is polled again. One that
    /// hangs in an outage must not use up the call's time, nor one that the server holds open.
    #[inline]
    pub(in crate::client::calls) fn patience(&self, limits: &Limits) -> Option<Duration> {
        let may_be_given_up = match self.task()?.step() {
            Step::Poll => self.failures == 0,
            Step::Fetch { has_ended } => !has_ended,
            Step::Update => false,
        };
        may_be_given_up
            .then(|| limits.call_timeout / 4)
            .filter(|patience| !patience.is_zero())
    }

    pub(in crate::client::calls) fn on_patience_over(&mut self) -> Next {
        self.failures += 1;
        self.poll_task_next();
        AT_ONCE
    }

    pub(super) fn on_task_made(
        &mut self,
        cx: &mut Context<'_>,
        request: RequestId,
        state: &Json,
    ) -> Next {
        self.record(Fate::Unknown);
        let state = match self.decode_task(cx, state) {
            Ok(state) if self.request.verb == Verb::StartTool => {
                return Next::End(Ok(Response::Task(Box::new(state))));
            }
            Ok(state) => state,
            Err(error) => return Next::GiveUp(error),
        };
        self.sequence().task = Some(Task::new(state.task_id.clone(), Some(request)));
        self.on_task_state(cx, state, false)
    }

    pub(super) fn on_reply_about_task(&mut self, cx: &mut Context<'_>, reply: Reply) -> Next {
        match (self.task().map(Task::step), &reply.response) {
            (Some(Step::Update), _) => {
                self.poll_task_next();
                Next::Send(task::SHORTEST_INTERVAL)
            }
            (step, Response::Raw(state)) => match self.decode_task(cx, state) {
                Ok(state) if step.is_some() => self.on_task_state(cx, state, true),
                Ok(state) => Next::End(Ok(Response::Task(Box::new(state)))),
                Err(error) => Next::GiveUp(error),
            },
            _ => self.on_task_done(cx, Ok(reply)),
        }
    }

    /// Takes the state of its task, from a poll if `is_whole`.
    pub(in crate::client::calls) fn on_task_state(
        &mut self,
        cx: &mut Context<'_>,
        state: model::Task,
        is_whole: bool,
    ) -> Next {
        self.fate = Fate::Unknown;
        if !task::has_ended(&state) {
            self.on_task_message(cx, &state);
        }
        let is_legacy = !self.is_modern();
        let Some(task) = &mut self.sequence().task else {
            return AT_ONCE;
        };
        let (next, wait) = match task.on_state(state, is_whole, is_legacy, cx.limits.entries) {
            task::Verdict::Done(outcome) => return self.on_task_done(cx, outcome),
            task::Verdict::Continue(wait) => (Next::Send(wait), wait),
            task::Verdict::Ask(requests) => {
                let round = self.sequence().rounds.ask(&requests, cx.limits);
                (self.begin_round(round), Duration::ZERO)
            }
        };
        // A task that answers polls is alive. Only a caller's own timeout asks for more than that.
        if self
            .request
            .options
            .as_ref()
            .is_none_or(|options| options.timeout.is_none())
        {
            self.deadline
                .extend(cx.now, wait.saturating_add(cx.limits.call_timeout));
        }
        next
    }

    /// Reports the status message of its task, if that is new.
    pub(in crate::client::calls) fn on_task_message(
        &mut self,
        cx: &mut Context<'_>,
        state: &model::Task,
    ) {
        if let Some(progress) = self
            .sequence()
            .task
            .as_mut()
            .and_then(|task| task.progress_in(state))
        {
            self.on_progress(cx, progress);
        }
    }

    fn on_task_done(&mut self, cx: &mut Context<'_>, outcome: Result<Reply>) -> Next {
        self.fate = Fate::Answered;
        outcome.map_or_else(
            |error| Next::End(Err(error)),
            |reply| self.on_result(cx, reply),
        )
    }

    fn decode_task(&mut self, cx: &mut Context<'_>, state: &Json) -> Result<model::Task> {
        let (state, notes) = task::decode(state.as_str(), cx.limits.entries)
            .map_err(|error| error.context(self.method()))?;
        self.forgive(cx, notes).map(|()| state)
    }

    /// The task to cancel if the call is given up for `why`.
    pub(in crate::client::calls) fn orphaned_task(&self, why: &Error) -> Option<String> {
        let cancels = match why.kind() {
            ErrorKind::Cancelled => true,
            // Its server has been away, so it is left to be resumed by the id in the error.
            ErrorKind::Timeout if self.failures > 0 => false,
            // One that was only resumed belongs to whoever holds its id.
            _ => self.request.verb == Verb::CallTool,
        };
        self.task().filter(|_| cancels).map(|task| task.id().into())
    }

    fn poll_task_next(&mut self) {
        if let Some(task) = &mut self.sequence().task {
            task.poll_next();
        }
    }
}
