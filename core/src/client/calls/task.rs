//! Follows a task to its result, in either era.
//!
//! In the Tasks extension a poll brings the questions and the outcome, and `tasks/update` takes
//! the answers. In 2025-11-25, "Tasks", a poll brings only the status: `tasks/result` gives the
//! outcome, and while it is open the server asks its questions by requests of its own.

use crate::client::reply::Reply;
use crate::client::response::{Response, Shape};
use crate::client::verb::{Signature, Verb};
use crate::error::{Error, ErrorKind, Result};
use crate::json::decode::generously;
use crate::json::member;
use crate::model::{self, JsonObject, Progress, ResultType, TaskStatus, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::wire::RequestId;
use alloc::collections::BTreeSet;
use core::time::Duration;

const DEFAULT_INTERVAL: Duration = Duration::from_millis(500);
pub(super) const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Task {
    id: String,
    /// The progress token of the request that made it, which holds for its whole life.
    token: Option<RequestId>,
    step: Step,
    /// The keys of the questions that have been asked: a poll repeats them until they are taken in.
    asked: BTreeSet<String>,
    /// The last status message, and how many there have been.
    message: Option<String>,
    messages: u32,
}

/// The request that is out, or goes out next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Poll,
    /// It takes the answers to the task's questions.
    Update,
    /// It fetches the outcome. If the task has not ended, the server holds it open until then.
    Fetch {
        has_ended: bool,
    },
}

#[derive(Debug)]
pub(super) enum Verdict {
    /// Take the next step after this wait.
    Continue(Duration),
    Ask(JsonObject),
    Done(Result<Reply>),
}

/// Decodes the state of a task, with what was forgiven in it.
pub(super) fn decode(json: &str, max_entries: usize) -> Result<(model::Task, Vec<String>)> {
    let (mut task, notes) = generously::<model::Task>(json, max_entries)
        .map_err(|why| Error::from(why).context("the task cannot be used"))?;
    // These are their names in 2025-11-25.
    let milliseconds = |key| {
        task.extra
            .get(key)?
            .parse::<f64>()
            .ok()
            .map(|number| number as u64)
    };
    task.ttl_ms = task.ttl_ms.or_else(|| milliseconds("ttl"));
    task.poll_interval_ms = task
        .poll_interval_ms
        .or_else(|| milliseconds("pollInterval"));
    Ok((task, notes))
}

/// The id of the task that the result of a tool call says was made, if it says so.
pub(super) fn id_in(result: &str, max_entries: usize) -> Option<String> {
    let legacy = member(result, "task");
    let (task, _) = decode(legacy.map_or(result, |task| task.get()), max_entries).ok()?;
    (legacy.is_some() || task.result_type == Some(ResultType::Task)).then_some(task.task_id)
}

pub(super) fn has_ended(state: &model::Task) -> bool {
    matches!(
        state.status,
        TaskStatus::Completed | TaskStatus::Failed | TaskStatus::Cancelled
    )
}

/// Whether there is more to do than to poll again.
pub(super) fn needs_attention(state: &model::Task) -> bool {
    has_ended(state) || state.status == TaskStatus::InputRequired
}

impl Task {
    pub(super) fn new(id: String, token: Option<RequestId>) -> Self {
        Self {
            id,
            token,
            step: Step::Poll,
            asked: BTreeSet::new(),
            message: None,
            messages: 0,
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn token(&self) -> Option<RequestId> {
        self.token
    }

    pub(super) fn step(&self) -> Step {
        self.step
    }

    pub(super) fn signature(&self) -> Signature<'static> {
        let poll = Verb::GetTask.signature();
        match self.step {
            Step::Poll => poll,
            Step::Update => Signature {
                method: method::UPDATE_TASK,
                ..poll
            },
            Step::Fetch { .. } => Signature {
                method: method::TASK_RESULT,
                shape: Shape::CallTool,
                ..poll
            },
        }
    }

    /// The answers are taken, or a request was given up: the next one is a poll.
    pub(super) fn poll_next(&mut self) {
        self.step = Step::Poll;
    }

    /// A status message that is new, as progress.
    pub(super) fn progress_in(&mut self, state: &model::Task) -> Option<Progress> {
        if state.status_message.is_none() || state.status_message == self.message {
            return None;
        }
        self.message.clone_from(&state.status_message);
        self.messages = self.messages.saturating_add(1);
        Some(Progress {
            progress: self.messages.into(),
            message: self.message.clone(),
            ..Progress::default()
        })
    }

    /// Takes its state. `is_whole` says that this is the answer to a poll: the result that makes a
    /// task has no room for its outcome or its questions, and a notification may leave them out.
    pub(super) fn on_state(
        &mut self,
        state: model::Task,
        is_whole: bool,
        is_legacy: bool,
        max_entries: usize,
    ) -> Verdict {
        let ended = |kind, what: &str| {
            let detail = state
                .status_message
                .as_ref()
                .map(|message| format!(": {}", excerpt(message)));
            Verdict::Done(Err(Error::new(
                kind,
                format!("the task {what}{}", detail.unwrap_or_default()),
            )))
        };
        let interval = state
            .poll_interval_ms
            .map_or(DEFAULT_INTERVAL, Duration::from_millis)
            .max(SHORTEST_INTERVAL);
        self.step = Step::Poll;
        match (&state.status, &state.result, &state.error) {
            (TaskStatus::Cancelled, ..) => ended(ErrorKind::Cancelled, "was cancelled"),
            (TaskStatus::Working | TaskStatus::Other(_), ..) if is_legacy => {
                Verdict::Continue(interval)
            }
            _ if is_legacy => {
                self.step = Step::Fetch {
                    has_ended: has_ended(&state),
                };
                Verdict::Continue(Duration::ZERO)
            }
            (TaskStatus::Completed, Some(result), _) => {
                Verdict::Done(read_result(result.as_str(), max_entries))
            }
            (TaskStatus::Failed, _, Some(error)) => Verdict::Done(Err(error.clone().into())),
            (TaskStatus::Completed | TaskStatus::Failed | TaskStatus::InputRequired, ..)
                if !is_whole =>
            {
                Verdict::Continue(Duration::ZERO)
            }
            (TaskStatus::Completed, ..) => ended(ErrorKind::Protocol, "completed without a result"),
            (TaskStatus::Failed, ..) => ended(ErrorKind::Protocol, "failed without an error"),
            _ => {
                let mut questions = state.input_requests;
                questions.retain(|key, _| self.asked.insert(key.into()));
                if questions.is_empty() {
                    return Verdict::Continue(interval);
                }
                self.step = Step::Update;
                Verdict::Ask(questions)
            }
        }
    }
}

fn read_result(result: &str, max_entries: usize) -> Result<Reply> {
    let (response, notes): (Response, _) = Shape::CallTool
        .salvage(result, max_entries)
        .map_err(|why| Error::from(why).context("the task has a result that cannot be used"))?;
    Ok(Reply {
        response,
        notes,
        bytes: result.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(members: &str) -> model::Task {
        decode(&format!(r#"{{"taskId":"t",{members}}}"#), 9)
            .unwrap()
            .0
    }

    #[test]
    fn a_legacy_task_is_polled_until_its_outcome_or_its_questions_are_to_be_fetched() {
        let mut task = Task::new("t".into(), None);
        for (status, wait, step) in [
            ("working", 70, Step::Poll),
            ("input_required", 0, Step::Fetch { has_ended: false }),
            ("failed", 0, Step::Fetch { has_ended: true }),
        ] {
            let verdict = task.on_state(
                state(&format!(r#""status":"{status}","pollInterval":70"#)),
                true,
                true,
                9,
            );
            assert!(
                matches!(verdict, Verdict::Continue(after) if after.as_millis() == wait),
                "{status}"
            );
            assert_eq!(task.step(), step);
        }
    }

    #[test]
    fn a_question_that_polls_repeat_is_asked_once() {
        let mut task = Task::new("t".into(), None);
        let asking = || state(r#""status":"input_required","inputRequests":{"a":{}}"#);
        assert!(
            matches!(task.on_state(asking(), true, false, 9), Verdict::Ask(_))
                && task.step() == Step::Update
        );
        assert!(matches!(
            task.on_state(asking(), true, false, 9),
            Verdict::Continue(DEFAULT_INTERVAL)
        ));
    }

    #[test]
    fn only_a_poll_must_have_the_outcome() {
        let mut task = Task::new("t".into(), None);
        let mut verdict =
            |is_whole| task.on_state(state(r#""status":"completed""#), is_whole, false, 9);
        assert!(matches!(verdict(false), Verdict::Continue(Duration::ZERO)));
        assert!(matches!(verdict(true), Verdict::Done(Err(_))));
    }

    #[test]
    fn a_task_is_found_in_the_result_of_either_era() {
        let task = r#""taskId":"t","status":"working""#;
        let results = [
            format!(r#"{{"task":{{{task}}}}}"#),
            format!(r#"{{"resultType":"task",{task}}}"#),
            format!("{{{task}}}"),
        ];
        assert_eq!(
            results.map(|result| id_in(&result, 9).is_some()),
            [true, true, false]
        );
    }
}
