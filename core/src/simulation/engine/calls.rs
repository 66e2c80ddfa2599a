//! A tool call: its questions, its progress and its result.

use super::records::{Job, Message, Outcome, Request};
use super::{Engine, invalid};
use crate::model::{Json, ProtocolVersion, RpcError, key, method};
use crate::prelude::*;
use crate::server::machine::Capabilities;
use crate::simulation::content;
use crate::simulation::ledger::Run;
use core::time::Duration;
use serde_json::{Value, json};

/// A client gives up after 16.
const MAX_ROUNDS: u64 = 3;

impl Engine {
    pub(super) fn call_tool(&mut self, request: Request) {
        let params = &request.params;
        let Some(tool) = self
            .catalog
            .tools
            .iter()
            .find(|tool| params["name"] == *tool.name)
            .cloned()
        else {
            return self.respond(Duration::ZERO, &request, Err(invalid("Unknown tool")), None);
        };
        if let Some(outcome) = self.ask_before_running(&request) {
            return self.respond(Duration::ZERO, &request, outcome, None);
        }
        let run = self.ledger.runs.len();
        self.ledger.runs.push(Run {
            tool: tool.name.clone(),
            arguments: params
                .get("arguments")
                .cloned()
                .map(Into::into)
                .unwrap_or_default(),
            result: None,
            delivered: None,
            was_abandoned: false,
        });
        self.running.insert(run, (request.peer, request.id.clone()));
        let is_task = match self.version().is_modern() {
            true => {
                request.capabilities["extensions"].get(key::TASKS).is_some()
                    && self.scenario.chance(0.15)
            }
            false => params.get("task").is_some(),
        };
        let job = Job { request, tool, run };
        if is_task {
            self.make_task(job);
        } else if self.version().is_modern() || !self.scenario.chance(0.25) || !self.ask(&job) {
            self.finish(&job);
        }
    }

    /// An answer that has the client send the call again. The tool has not run then.
    fn ask_before_running(&mut self, request: &Request) -> Option<Outcome> {
        let rounds = request.params["requestState"]
            .as_str()
            .and_then(|state| state.parse().ok())
            .unwrap_or(0);
        if rounds >= MAX_ROUNDS || !self.scenario.chance(0.25) {
            return None;
        }
        if self.version().is_modern() {
            let mut result =
                json!({"resultType": "input_required", "requestState": (rounds + 1).to_string()});
            let questions = self.input_requests(&request.capabilities);
            if !questions.is_null() {
                result["inputRequests"] = questions;
            }
            return Some(Ok(result));
        }
        let takes_pages = self.version() == ProtocolVersion::V2025_11_25
            && request.capabilities["elicitation"].get("url").is_some();
        (takes_pages && self.scenario.chance(0.2)).then(|| {
            let id = self.next_number().to_string();
            let page = json!({"mode": "url", "elicitationId": id, "url": "https://shop.invalid/pay", "message": "Pay first."});
            let mut error = RpcError::new(RpcError::URL_ELICITATION_REQUIRED, "Pay first.");
            error.data = Some(json!({"elicitations": [page]}).into());
            self.notify(Duration::from_secs(1), request.peer, &Value::Null, method::ELICITATION_COMPLETE, json!({"elicitationId": id}));
            Err(error)
        })
    }

    /// The method and the parameters of a question that the client has offered to answer.
    fn question(&mut self, capabilities: &Value) -> Option<Value> {
        let declared = Capabilities::read(
            &Json::from(capabilities.clone()).parse().ok()?,
            self.version(),
        );
        let all = content::questions(&self.scenario);
        let offered = Vec::from_iter(
            all.iter()
                .filter(|question| declared.lacking(question).is_none()),
        );
        let question = self.scenario.decide(|choices| choices.pick(&offered))?;
        let name = self.next_number().to_string();
        let (method, params) = self.revision().question(question, &name).ok()?;
        Some(json!({"method": method, "params": params}))
    }

    /// The questions of one round, or null if there are none.
    pub(super) fn input_requests(&mut self, capabilities: &Value) -> Value {
        let mut questions = Value::Null;
        for _ in 0..self.scenario.one_of([1, 2, 0]) {
            if let Some(question) = self.question(capabilities) {
                questions[format!("question{}", self.counter)] = question;
            }
        }
        questions
    }

    /// Has a legacy call wait for the answer to a request. Returns false if the client takes none.
    pub(super) fn ask(&mut self, job: &Job) -> bool {
        let question = match self.scenario.chance(0.1) {
            true => Some(json!({"method": method::PING})),
            false => self.question(&job.request.capabilities),
        };
        let Some(mut json) = question else {
            return false;
        };
        let id = self.next_number();
        json["jsonrpc"] = "2.0".into();
        json["id"] = id.into();
        let peer = job.request.peer;
        let within = job.request.id.clone();
        self.outbox.plan(
            self.now,
            Message {
                peer,
                within: within.clone(),
                json,
                run: None,
            },
        );
        if self.scenario.chance(0.1) {
            // It takes the question back, and goes on without the answer.
            self.notify(
                Duration::ZERO,
                peer,
                &within,
                method::CANCELLED,
                json!({"requestId": id}),
            );
            return false;
        }
        self.asking.insert(id, job.clone());
        true
    }

    pub(super) fn on_answer(&mut self, id: &Value) {
        match id.as_u64().and_then(|id| self.asking.remove(&id)) {
            Some(job) if job.request.method == method::TASK_RESULT => self.answer_fetch(&job),
            Some(job) => self.finish(&job),
            None => {}
        }
    }

    /// Makes the tool's outcome, and enters it in the ledger.
    pub(super) fn outcome_of(&mut self, job: &Job) -> Outcome {
        if self.scenario.chance(0.1) {
            self.change_something();
        }
        if self.scenario.chance(0.05) {
            return Err(RpcError::new(
                self.scenario
                    .one_of([RpcError::INTERNAL_ERROR, RpcError::INVALID_PARAMS, 1]),
                "The shelf fell.",
            ));
        }
        let mut result = content::tool_result(&self.scenario, &job.tool);
        result["_meta"] = json!({"simulation/run": job.run});
        let result = self.conform(method::CALL_TOOL, result);
        self.ledger.runs[job.run].result = Json::from(result.clone()).parse().ok();
        Ok(result)
    }

    /// Plans the progress, the log and the response of a job.
    pub(super) fn finish(&mut self, job: &Job) {
        let Request {
            peer, id, params, ..
        } = &job.request;
        let pause = Duration::from_millis(self.scenario.one_of([0, 0, 5, 300, 3000, 20_000]));
        let mut delay = pause;
        if let Some(token) = params["_meta"].get(key::PROGRESS_TOKEN) {
            let (steps, total) = self.scenario.one_of([
                (0, None),
                (0, None),
                (1, Some(1)),
                (4, None),
                (2, Some(100)),
            ]);
            for step in 0..steps {
                let mut report = json!({"progressToken": token, "progress": step});
                if let Some(total) = total {
                    report["total"] = total.into();
                }
                self.notify(delay, *peer, id, method::PROGRESS, report);
                delay += pause;
            }
        }
        let wants_logs = params["_meta"].get(key::LOG_LEVEL).is_some()
            || self.peers.get(peer).is_some_and(|peer| peer.wants_logs);
        if wants_logs && self.scenario.chance(0.3) {
            let data = self
                .scenario
                .one_of([json!("sold out"), json!(null), json!({"shelf": 7})]);
            self.notify(
                delay,
                *peer,
                id,
                method::LOG,
                json!({"level": "emergency", "data": data}),
            );
        }
        let outcome = self.outcome_of(job);
        self.respond(delay, &job.request, outcome, Some(job.run));
    }
}
