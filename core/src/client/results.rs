//! What a response means for its call: the end, or another page, round or poll.

use super::request::Verb;
use super::{CallId, ClientState, Response, Sender};
use crate::error::{Error, Result};
use crate::model::{Json, ResultType, RpcError, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::write;
use core::mem;

impl ClientState {
    /// Takes a request off the books, now that it has its response.
    #[inline]
    fn answered(&mut self, id: u64) -> Option<Sender> {
        let awaited = self.awaited.remove(id)?;
        #[cfg(feature = "http")]
        if self.over_http {
            self.outgoing.push_back(super::Outgoing::Answered(id));
        }
        if self
            .counters
            .unconfirmed_notice
            .is_some_and(|notice| notice < awaited.frame)
        {
            self.counters.unconfirmed_notice = None;
        }
        Some(awaited.sender)
    }

    /// `notes` is what was forgiven in decoding, and `bytes` the size of the frame.
    #[inline]
    pub(super) fn on_result(
        &mut self,
        now: Instant,
        id: u64,
        response: Response,
        notes: Vec<String>,
        bytes: usize,
    ) {
        match (self.answered(id), response) {
            (Some(Sender::Call(call)), response) => {
                self.on_call_result(now, call, response, notes, bytes)
            }
            (Some(sender), Response::Raw(result)) => {
                self.on_opening_result(now, sender, &result, notes)
            }
            _ => {}
        }
    }

    /// The server answered with a JSON-RPC error.
    pub(crate) fn on_error(&mut self, now: Instant, id: u64, error: Error) {
        let id = match self.answered(id) {
            Some(Sender::Call(call)) => call,
            Some(sender) => return self.on_opening_refused(now, sender, error),
            None => return,
        };
        let retried = match error.rpc().map(|rpc| rpc.code) {
            Some(RpcError::HEADER_MISMATCH) => self.mend_headers(now, id),
            Some(RpcError::UNSUPPORTED_PROTOCOL_VERSION) => self.doubt_version(now, id, true),
            _ => self.doubt_version(now, id, false),
        };
        if !retried {
            let following = self.calls.get(id).is_some_and(|call| call.task().is_some());
            self.finish(now, id, Err(error.in_doubt(following)));
        }
    }

    /// The server answered, but nothing can be made of it.
    pub(crate) fn on_unusable(&mut self, now: Instant, id: u64, error: Error) {
        match self.answered(id) {
            Some(Sender::Call(call)) => self.fail_answered(now, call, error),
            Some(sender) => self.on_opening_refused(now, sender, error),
            None => {}
        }
    }

    pub(super) fn fail_answered(&mut self, now: Instant, id: CallId, error: Error) {
        if let Some(call) = self.calls.get(id) {
            let error = error.context(excerpt(call.step(self.is_modern()).0.method));
            self.abandon(now, id, error);
        }
    }

    #[inline]
    fn on_call_result(
        &mut self,
        now: Instant,
        id: CallId,
        mut response: Response,
        mut notes: Vec<String>,
        bytes: usize,
    ) {
        let modern = self.is_modern();
        self.health.note_answer();
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        call.retries = 0;
        if call.task().is_some() || matches!(call.request.verb, Verb::GetTask | Verb::ResumeTask) {
            return self.on_task_result(now, id, response);
        }
        let verb = call.request.verb;
        match response.envelope() {
            Some((Some(ResultType::Complete), _)) | None => {}
            Some((None, _)) if !modern => {}
            Some((None, _)) => {
                notes.push("the result has no `resultType`; read as complete".into())
            }
            Some((Some(ResultType::InputRequired), members)) if takes_input(verb) => {
                return self.on_input_required(now, id, mem::take(members));
            }
            Some((Some(ResultType::Task), members)) if verb.runs_tool() => {
                return self.on_task_result(now, id, Response::Raw(Json::of(members)));
            }
            Some((Some(other), _)) => {
                let error = Error::protocol(format!(
                    "`{}` is no valid `resultType` here",
                    excerpt(other.as_str())
                ));
                return self.fail_answered(now, id, error);
            }
        }
        if !verb.runs_tool() {
            self.vet(&mut response, &mut notes, bytes);
        }
        if !notes.is_empty() {
            self.warn_about(now, id, notes);
        }
        if !verb.runs_tool() {
            self.store(now, id, &response, bytes);
        }
        if self.deliver(now, id, response, bytes) {
            self.advance(now, id);
        }
    }

    #[cold]
    pub(super) fn warn_about(&mut self, now: Instant, id: CallId, notes: Vec<String>) {
        let Some(call) = self.calls.get(id) else {
            return;
        };
        let method = excerpt(call.step(self.is_modern()).0.method);
        for note in notes {
            self.warn(now, Some(id), format!("{method}: {note}"));
        }
    }

    /// Takes out of a fresh result what must not reach the caller, and notes what it lacks.
    fn vet(&mut self, response: &mut Response, notes: &mut Vec<String>, bytes: usize) {
        if self.is_modern() && matches!(response.cache_hints(), Some((None, _) | (_, None))) {
            notes.push("the result lacks `ttlMs` or `cacheScope`; read as 0 and private".into());
        }
        match response {
            Response::Tools(page) => self.learn_tools(&mut page.tools, notes, bytes),
            #[cfg(feature = "skills")]
            Response::Skills(page) => {
                page.skills.retain(|skill| {
                    skill
                        .files()
                        .map_err(|error| notes.push(format!("{error}; skipped")))
                        .is_ok()
                });
            }
            _ => {}
        }
    }

    /// Ends a call with a complete result, or returns true if it needs another page first.
    #[inline]
    pub(super) fn deliver(
        &mut self,
        now: Instant,
        id: CallId,
        response: Response,
        bytes: usize,
    ) -> bool {
        let Some(call) = self.calls.get(id) else {
            return false;
        };
        let result = match call.request.verb {
            Verb::ListAll(_) => match self.turn_page(now, id, response, bytes).transpose() {
                Some(result) => result,
                None => return true,
            },
            Verb::CallTool | Verb::StartTool | Verb::ResumeTask => self.tool_result(id, response),
            Verb::SetLogLevel => {
                self.adopt_log_level(now, id);
                return false;
            }
            verb @ (Verb::Subscribe | Verb::Unsubscribe) => {
                if verb == Verb::Subscribe && call.owner == super::Owner::Application {
                    self.listeners
                        .subscribed
                        .insert(call.request.subject.clone());
                }
                Ok(Response::Empty)
            }
            Verb::Listen | Verb::Ping | Verb::CancelTask => Ok(Response::Empty),
            #[cfg(feature = "skills")]
            Verb::GetSkill | Verb::ReadSkill => verify_skill(&call.request, response),
            _ => Ok(response),
        };
        self.finish(now, id, result);
        false
    }

    #[inline]
    fn tool_result(&mut self, id: CallId, mut response: Response) -> Result<Response> {
        if let Response::CallTool(result) = &mut response {
            // Null became a value of structured content only with the modern revisions.
            if !self.is_modern()
                && result
                    .structured_content
                    .as_ref()
                    .is_some_and(Json::is_null)
            {
                result.structured_content = None;
            }
            if self.config.validates() && !result.is_error {
                self.check_output(id, result)?;
            }
        }
        Ok(response)
    }

    /// Ends a call that sets the log level, and keeps the level for later requests and connections.
    pub(super) fn adopt_log_level(&mut self, now: Instant, id: CallId) {
        if let (Some(call), Some(version)) = (self.calls.get(id), self.version()) {
            debug_assert_eq!(call.request.signature().method, method::SET_LOG_LEVEL);
            self.config.log_level = Some(call.request.subject.as_str().into());
            self.standing_meta = write::json(&self.config.standing_meta(version));
        }
        self.finish(now, id, Ok(Response::Empty));
    }
}

fn takes_input(verb: Verb) -> bool {
    matches!(
        verb.signature().method,
        method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE
    )
}

#[cfg(feature = "skills")]
fn verify_skill(request: &super::Request, response: Response) -> Result<Response> {
    match (response, &request.options) {
        (Response::ReadResource(read), Some(options)) => options
            .skill
            .verify(&request.subject, &read)
            .map(Response::SkillFile),
        (Response::Skill(found), _) if found.skill.uri != request.subject => {
            Err(Error::data(format!(
                "the server sent the entry of another skill, `{}`",
                excerpt(&found.skill.uri)
            )))
        }
        (Response::Skill(found), _) => found.skill.files().map(|_| Response::Skill(found)),
        (response, _) => Ok(response),
    }
}
