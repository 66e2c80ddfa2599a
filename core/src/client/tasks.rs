//! The Tasks extension: follows a task to its result by polling.

use super::request::Verb;
use super::response::Shape;
use super::response::generously;
use super::{CallId, ClientState, Owner, Request, Response};
use crate::error::{Error, ErrorKind};
use crate::model::{JsonObject, Progress, ResultType, Task, TaskStatus};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use alloc::collections::{BTreeSet, VecDeque};
use core::time::Duration;

const DEFAULT_INTERVAL: Duration = Duration::from_millis(500);
const MAX_ORPHANS: usize = 256;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// The task that a call follows.
#[derive(Default)]
pub(super) struct Following {
    pub(super) id: String,
    /// The next request carries answers, and is no poll.
    pub(super) has_answers: bool,
    /// The keys of the questions that have been asked: a poll repeats them until they are taken in.
    asked: BTreeSet<String>,
    /// The last status message, and how many there have been.
    message: Option<String>,
    messages: u32,
}

/// The latest tool calls that were given up before their response, which may yet be a task.
#[derive(Default)]
pub(super) struct Orphans(VecDeque<u64>);

impl Orphans {
    pub(super) fn add(&mut self, request: u64) {
        if self.0.len() == MAX_ORPHANS {
            self.0.pop_front();
        }
        self.0.push_back(request);
    }
}

impl ClientState {
    /// Takes a result that nobody waits for. If it made a task, nobody else can cancel that.
    pub(super) fn on_late_result(&mut self, now: Instant, request: u64, result: &str) {
        if let Some(position) = self.orphans.0.iter().position(|orphan| *orphan == request) {
            self.orphans.0.remove(position);
            if let Ok((task, _)) = generously::<Task>(result)
                && task.result_type == Some(ResultType::Task)
            {
                self.start_for(now, Owner::Nobody, Request::cancel_task(task.task_id));
            }
        }
    }

    /// Takes the result that made a task, or that of a poll or an update.
    pub(super) fn on_task_result(&mut self, now: Instant, id: CallId, response: Response) {
        let (Some(call), Response::Raw(result)) = (self.calls.get_mut(id), response) else {
            return;
        };
        let verb = call.request.verb;
        let is_seed = verb.runs_tool() && call.task().is_none();
        if let Some(task) = call.journey().task.as_mut().filter(|task| task.has_answers) {
            task.has_answers = false;
            return self.sleep(now, id, SHORTEST_INTERVAL);
        }
        let task = match generously::<Task>(result.as_str()) {
            Ok((task, notes)) => {
                self.warn_about(now, id, notes);
                task
            }
            Err(why) => {
                return self.fail_answered(
                    now,
                    id,
                    Error::protocol(format!("the task cannot be used: {why}")),
                );
            }
        };
        if matches!(verb, Verb::StartTool | Verb::GetTask) {
            return self.finish(now, id, Ok(Response::Task(Box::new(task))));
        }
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        call.journey().task.get_or_insert_with(|| Following {
            id: task.task_id.clone(),
            ..Following::default()
        });
        let ended = |kind, what: &str| {
            let detail = task
                .status_message
                .as_ref()
                .map(|message| format!(": {}", excerpt(message)));
            Err(Error::new(
                kind,
                format!(
                    "the task `{}` {what}{}",
                    excerpt(&task.task_id),
                    detail.unwrap_or_default()
                ),
            ))
        };
        match (&task.status, &task.result, &task.error) {
            (TaskStatus::Completed, Some(result), _) => {
                match Shape::CallTool.salvage(result.as_str(), self.config.limits.entries) {
                    Ok((response, notes)) => {
                        self.warn_about(now, id, notes);
                        self.deliver(now, id, response, 0);
                    }
                    Err(why) => self.finish(
                        now,
                        id,
                        ended(
                            ErrorKind::Protocol,
                            &format!("has a result that cannot be used ({why})"),
                        ),
                    ),
                }
            }
            (TaskStatus::Failed, _, Some(error)) => self.finish(now, id, Err(error.clone().into())),
            (TaskStatus::Cancelled, ..) => {
                self.finish(now, id, ended(ErrorKind::Cancelled, "was cancelled"))
            }
            // The result that makes a task has no room for its outcome or its questions.
            (TaskStatus::Completed | TaskStatus::Failed | TaskStatus::InputRequired, ..)
                if is_seed =>
            {
                self.advance(now, id)
            }
            (TaskStatus::Completed, ..) => self.finish(
                now,
                id,
                ended(ErrorKind::Protocol, "is completed without a result"),
            ),
            (TaskStatus::Failed, ..) => self.finish(
                now,
                id,
                ended(ErrorKind::Protocol, "failed without an error"),
            ),
            _ => self.keep_following(now, id, task),
        }
    }

    fn keep_following(&mut self, now: Instant, id: CallId, task: Task) {
        let default_timeout = self.config.limits.call_timeout;
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        let interval = task
            .poll_interval_ms
            .map_or(DEFAULT_INTERVAL, Duration::from_millis)
            .max(SHORTEST_INTERVAL);
        // A task that answers polls is alive. Only a caller's own timeout asks for more than that.
        if call
            .request
            .options
            .as_ref()
            .is_none_or(|options| options.timeout.is_none())
        {
            call.clock
                .extend(now, interval.saturating_add(default_timeout));
        }
        let Some(following) = call.journey().task.as_mut() else {
            return;
        };
        let mut questions: JsonObject = task.input_requests;
        questions.retain(|key, _| following.asked.insert(key.into()));
        following.has_answers = !questions.is_empty();
        if task.status_message.is_some() && task.status_message != following.message {
            following.message.clone_from(&task.status_message);
            following.messages = following.messages.saturating_add(1);
            let progress = Progress {
                progress: following.messages.into(),
                message: task.status_message,
                ..Progress::default()
            };
            self.report_progress(now, id, progress);
        }
        match questions.is_empty() {
            true => self.sleep(now, id, interval),
            false => self.begin_round(now, id, &questions, None),
        }
    }
}
