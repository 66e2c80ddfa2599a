//! A tool call that goes on as a task, in the Tasks extension or in 2025-11-25.

use super::records::{Job, Outcome, Request, Task};
use super::{Engine, invalid};
use crate::model::{ProtocolVersion, method};
use crate::prelude::*;
use crate::simulation::content;
use core::time::Duration;
use serde_json::{Value, json};

const TIME: &str = "2026-01-01T00:00:00Z";

impl Engine {
    /// In 2025-11-25 a tool says whether it may run as a task. Of the server's own, the second must.
    pub(super) fn mark_task_support(&self, method: &str, result: &mut Value) {
        if method != method::LIST_TOOLS || self.version() != ProtocolVersion::V2025_11_25 {
            return;
        }
        for tool in result["tools"].as_array_mut().into_iter().flatten() {
            let is_required = tool["name"] == "lookup" && !self.settings.has_own_tools;
            tool["execution"] =
                json!({"taskSupport": if is_required { "required" } else { "optional" }});
        }
    }

    fn state(&self, index: usize, status: &str) -> Value {
        let mut state = json!({"taskId": format!("task {index}"), "status": status, "createdAt": TIME, "lastUpdatedAt": TIME});
        let [ttl, interval] = match self.version().is_modern() {
            true => ["ttlMs", "pollIntervalMs"],
            false => ["ttl", "pollInterval"],
        };
        state[ttl] = Value::Null;
        state[interval] = self.scenario.one_of([100, 0, 5000]).into();
        if self.scenario.chance(0.3) {
            state["statusMessage"] = content::text(&self.scenario).into();
        }
        state
    }

    pub(super) fn make_task(&mut self, job: Job) {
        let mut state = self.state(self.tasks.len(), "working");
        let result = match self.version().is_modern() {
            true => {
                state["resultType"] = "task".into();
                state.clone()
            }
            false => json!({"task": state}),
        };
        // The request is answered by the task, and no longer stands for the run.
        self.running.remove(&job.run);
        let delay = Duration::from_millis(self.scenario.one_of([0, 3000]));
        self.respond(delay, &job.request, Ok(result), None);
        if !self.version().is_modern() && self.scenario.chance(0.3) {
            let later = delay + Duration::from_millis(50);
            self.notify(
                later,
                job.request.peer,
                &Value::Null,
                method::LEGACY_TASK_STATUS,
                state,
            );
        }
        self.tasks.push(Task {
            job,
            polls_left: self.scenario.one_of([0, 1, 3]),
            asks: self.scenario.chance(0.3),
            questions: Value::Null,
            is_cancelled: false,
            outcome: None,
        });
    }

    fn index_of(&self, request: &Request) -> Option<usize> {
        let index = request.params["taskId"]
            .as_str()?
            .strip_prefix("task ")?
            .parse()
            .ok();
        index.filter(|index| *index < self.tasks.len())
    }

    pub(super) fn on_task_request(&mut self, request: &Request) -> Outcome {
        let index = self
            .index_of(request)
            .ok_or_else(|| invalid("Unknown task"))?;
        let is_modern = self.version().is_modern();
        let task = &mut self.tasks[index];
        match &*request.method {
            method::UPDATE_TASK => task.questions = Value::Null,
            method::CANCEL_TASK => task.is_cancelled = true,
            _ => return Ok(self.poll_task(index)),
        }
        Ok(if is_modern {
            json!({})
        } else {
            self.state(index, "cancelled")
        })
    }

    fn poll_task(&mut self, index: usize) -> Value {
        let is_modern = self.version().is_modern();
        let task = &mut self.tasks[index];
        if task.is_cancelled {
            return self.state(index, "cancelled");
        }
        if task.polls_left > 0 {
            task.polls_left -= 1;
            return self.state(index, "working");
        }
        if !is_modern {
            let status = if task.asks {
                "input_required"
            } else {
                "completed"
            };
            return self.state(index, status);
        }
        let job = task.job.clone();
        if core::mem::take(&mut task.asks) {
            self.tasks[index].questions = self.input_requests(&job.request.capabilities);
        }
        let (status, name, member) = match self.tasks[index].questions.clone() {
            Value::Null => match self.outcome_of_task(index) {
                Ok(result) => ("completed", "result", result),
                Err(error) => ("failed", "error", json!(error)),
            },
            questions => ("input_required", "inputRequests", questions),
        };
        let mut state = self.state(index, status);
        state[name] = member;
        state
    }

    fn outcome_of_task(&mut self, index: usize) -> Outcome {
        let job = self.tasks[index].job.clone();
        let outcome = self.tasks[index]
            .outcome
            .clone()
            .unwrap_or_else(|| self.outcome_of(&job));
        self.tasks[index].outcome.insert(outcome).clone()
    }

    /// `tasks/result` of 2025-11-25, during which the task asks its question.
    pub(super) fn fetch_task(&mut self, request: Request) {
        let Some(index) = self.index_of(&request) else {
            return self.respond(Duration::ZERO, &request, Err(invalid("Unknown task")), None);
        };
        let task = &mut self.tasks[index];
        let job = Job {
            request,
            ..task.job.clone()
        };
        if !(core::mem::take(&mut task.asks) && self.ask(&job)) {
            self.answer_fetch(&job);
        }
    }

    /// Gives the outcome of the task that `job` fetches. It is the same each time.
    pub(super) fn answer_fetch(&mut self, job: &Job) {
        if let Some(index) = self.index_of(&job.request) {
            let outcome = self.outcome_of_task(index);
            self.respond(Duration::ZERO, &job.request, outcome, None);
        }
    }
}
