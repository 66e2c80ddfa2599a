//! One call: what it asks next, and what each thing that happens means for it.
//!
//! A call is one or more requests: pages, rounds of questions, polls of a task, retries. Each
//! method takes what happened and gives the [`Next`] thing for the call; `Calls` carries that out.

mod failure;
mod following;

use super::deadline::{Deadline, Timeouts};
use super::effect::{Effect, Owner};
use super::pages::{Pages, Turn};
use super::rounds::{Round, Rounds};
use super::task::{Step, Task};
use crate::client::config::Limits;
use crate::client::event::{CallId, InputRequest};
use crate::client::link::Failure;
use crate::client::params::{Params, Terms};
use crate::client::reply::Reply;
use crate::client::request::Request;
use crate::client::response::Response;
use crate::client::subject::Subject;
use crate::client::verb::{Signature, Verb};
use crate::error::{Error, Fate, Result, RpcError};
use crate::model::{Json, Progress, ResultType, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::RequestId;
use alloc::collections::VecDeque;
use core::mem;
use core::time::Duration;

pub(in crate::client) struct Call {
    request: Request,
    owner: Owner,
    deadline: Deadline,
    /// What became of its requests with side effects, apart from one that is still awaited.
    fate: Fate,
    /// Failures in a row of its current request.
    failures: u32,
    /// What its last request was written under.
    terms: Option<Terms>,
    sequence: Option<Box<Sequence>>,
}

/// What only a call of more than one request needs, kept apart so that the usual one is small.
#[derive(Default)]
struct Sequence {
    pages: Pages,
    rounds: Rounds,
    task: Option<Task>,
    /// An objection to the terms of its last request, until the new terms bear it out or not.
    objection: Option<Failure>,
    has_had_objection: bool,
}

/// What a call is told besides what happened.
pub(super) struct Context<'a> {
    pub(super) now: Instant,
    pub(super) id: CallId,
    pub(super) limits: &'a Limits,
    pub(super) strict: bool,
    pub(super) effects: &'a mut VecDeque<Effect>,
}

#[must_use]
pub(super) enum Next {
    /// Send the next request after this wait.
    Send(Duration),
    Ask(Vec<InputRequest>),
    /// The server is done with the call.
    End(Result<Response>),
    /// The client is, though the server may not be.
    GiveUp(Error),
}

const AT_ONCE: Next = Next::Send(Duration::ZERO);

impl Call {
    #[inline]
    pub(super) fn new(now: Instant, request: Request, owner: Owner, limits: &Limits) -> Self {
        let resumed = (request.verb == Verb::ResumeTask)
            .then(|| Task::new(request.subject.to_string(), None));
        Self {
            deadline: Deadline::new(now, Timeouts::of(&request, limits)),
            request,
            owner,
            // A task is there because its tool has run.
            fate: if resumed.is_some() {
                Fate::Answered
            } else {
                Fate::Unsent
            },
            failures: 0,
            terms: None,
            sequence: resumed.map(|task| {
                Box::new(Sequence {
                    task: Some(task),
                    ..Sequence::default()
                })
            }),
        }
    }

    #[inline]
    pub(in crate::client) fn request(&self) -> &Request {
        &self.request
    }

    #[inline]
    pub(in crate::client) fn owner(&self) -> Owner {
        self.owner
    }

    #[inline]
    pub(in crate::client) fn terms(&self) -> Option<&Terms> {
        self.terms.as_ref()
    }

    /// Its current request, in the modern era or the legacy one.
    #[inline]
    pub(in crate::client) fn params(&self, is_modern: bool) -> Params<'_> {
        let request = &self.request;
        let task = self.task();
        let signature = match task {
            Some(task) => task.signature(),
            // The modern era has no `ping`.
            None if is_modern && request.verb == Verb::Ping => Signature {
                method: method::DISCOVER,
                ..request.signature()
            },
            None => request.signature(),
        };
        let sequence = self
            .sequence
            .as_ref()
            .filter(|_| task.is_none_or(|task| task.step() == Step::Update));
        Params {
            signature,
            subject: task.map_or(&*request.subject, Task::id),
            request,
            is_about_task: task.is_some(),
            cursor: sequence
                .and_then(|sequence| sequence.pages.cursor())
                .or(request.first_cursor()),
            input_responses: sequence.and_then(|sequence| sequence.rounds.responses()),
            request_state: sequence.and_then(|sequence| sequence.rounds.state()),
        }
    }

    /// Whether its current request may be sent again when its fate is unknown.
    pub(in crate::client) fn is_repeatable(&self) -> bool {
        self.request.repeatable || self.task().is_some()
    }

    /// Whether its current request is a `tools/call`.
    #[inline]
    pub(in crate::client) fn is_calling_tool(&self) -> bool {
        match self.request.verb {
            Verb::CallTool | Verb::StartTool => self.task().is_none(),
            Verb::Raw | Verb::Stream => self.request.signature().method == method::CALL_TOOL,
            _ => false,
        }
    }

    pub(in crate::client) fn depends_on_input(&self) -> bool {
        self.sequence
            .as_ref()
            .is_some_and(|sequence| sequence.rounds.have_begun())
    }

    #[inline]
    pub(super) fn task(&self) -> Option<&Task> {
        self.sequence.as_ref()?.task.as_ref()
    }

    pub(super) fn has_offered_page(&self, elicitation: &str) -> bool {
        self.sequence
            .as_ref()
            .is_some_and(|sequence| sequence.rounds.has_offered(elicitation))
    }

    #[inline]
    pub(super) fn deadline(&self) -> &Deadline {
        &self.deadline
    }

    pub(super) fn deadline_mut(&mut self) -> &mut Deadline {
        &mut self.deadline
    }

    /// Takes the result of `request`.
    #[inline]
    pub(super) fn on_reply(
        &mut self,
        cx: &mut Context<'_>,
        request: RequestId,
        mut reply: Reply,
    ) -> Next {
        self.failures = 0;
        self.record(Fate::Answered);
        let verb = self.request.verb;
        let as_task = self.terms.as_ref().is_some_and(|terms| terms.as_task);
        if self.task().is_some() || verb == Verb::GetTask {
            return self.on_reply_about_task(cx, reply);
        }
        match reply.response.envelope() {
            Some((None | Some(ResultType::Complete), members)) => {
                match as_task.then(|| members.remove("task")).flatten() {
                    Some(state) => self.on_task_made(cx, request, &state),
                    None => self.on_result(cx, reply),
                }
            }
            Some((Some(ResultType::InputRequired), members)) if verb.takes_input() => {
                let round = self
                    .sequence()
                    .rounds
                    .on_input_required(mem::take(members), cx.limits);
                self.begin_round(round)
            }
            Some((Some(ResultType::Task), members)) if verb.runs_tool() => {
                self.on_task_made(cx, request, &Json::of(members))
            }
            Some((Some(other), _)) => self.cannot_use(Error::protocol(format!(
                "`{}` is not a valid `resultType` here",
                excerpt(other.as_str())
            ))),
            None => self.on_result(cx, reply),
        }
    }

    /// Takes the result of its current request from the cache.
    pub(super) fn on_cached(&mut self, cx: &mut Context<'_>, reply: Reply) -> Next {
        if matches!(self.request.verb, Verb::ListAll(_)) {
            self.sequence().pages.mark_stale();
        }
        self.on_result(cx, reply)
    }

    /// Takes a complete result.
    #[inline]
    fn on_result(
        &mut self,
        cx: &mut Context<'_>,
        Reply {
            mut response,
            notes,
            bytes,
        }: Reply,
    ) -> Next {
        if let Err(error) = self.forgive(cx, notes) {
            return Next::End(Err(error));
        }
        Next::End(match self.request.verb {
            Verb::ListAll(_) => return self.on_page(cx, response, bytes),
            Verb::CallTool | Verb::StartTool | Verb::ResumeTask => {
                // Null became a value of structured content only with the modern revisions.
                if let (Response::CallTool(result), false) = (&mut response, self.is_modern()) {
                    result
                        .structured_content
                        .take_if(|content| content.is_null());
                }
                Ok(response)
            }
            Verb::Subscribe
            | Verb::Unsubscribe
            | Verb::Listen
            | Verb::SetLogLevel
            | Verb::Ping
            | Verb::CancelTask => Ok(Response::Empty),
            #[cfg(feature = "skills")]
            Verb::GetSkill | Verb::ReadSkill => self.request.verify_skill(response),
            _ => Ok(response),
        })
    }

    fn on_page(&mut self, cx: &mut Context<'_>, page: Response, bytes: usize) -> Next {
        let pages = &mut self.sequence.get_or_insert_default().pages;
        match pages.turn(page, bytes, self.request.first_cursor(), cx.limits) {
            Ok(Turn::Next) => AT_ONCE,
            Ok(Turn::Done(listing, notes)) => Next::End(self.forgive(cx, notes).map(|()| listing)),
            Err(error) => Next::End(Err(error)),
        }
    }

    fn begin_round(&mut self, round: Result<Round>) -> Next {
        match round {
            Ok(Round::Ask(requests)) => Next::Ask(requests),
            Ok(Round::Wait(wait)) => Next::Send(wait),
            Err(error) => Next::GiveUp(error.context(self.method())),
        }
    }

    /// Takes the answer to one question of its round. `None` while others are open.
    pub(super) fn on_answer(
        &mut self,
        key: String,
        answer: Result<Json, RpcError>,
    ) -> Option<Next> {
        match self.sequence().rounds.on_answer(key, answer) {
            Ok(is_last) => is_last.then_some(AT_ONCE),
            Err(error) => Some(Next::GiveUp(error.context(self.method()))),
        }
    }

    pub(super) fn on_progress(&mut self, cx: &mut Context<'_>, progress: Progress) {
        self.deadline
            .extend(cx.now, Timeouts::of(&self.request, cx.limits).idle);
        if self.owner == Owner::Application {
            cx.effects.push_back(Effect::Progress(cx.id, progress));
        }
    }

    /// The error for having passed its deadline.
    pub(super) fn timeout_error(&self, limits: &Limits) -> Error {
        let url_error = self
            .sequence
            .as_ref()
            .and_then(|sequence| sequence.rounds.url_error());
        let timeouts = Timeouts::of(&self.request, limits);
        match url_error {
            Some(error) => error
                .clone()
                .context("the user did not finish on the server's web page in time"),
            None => self
                .deadline
                .error(self.request.signature().method, timeouts),
        }
    }

    /// Adds to its error what became of it.
    #[cold]
    pub(super) fn explain(&self, mut error: Error) -> Error {
        if !self.request.headers().is_empty() {
            self.request.unquotable().mask_error(&mut error);
        }
        let objection = self
            .sequence
            .as_ref()
            .and_then(|sequence| sequence.objection.as_ref());
        let unproven = objection
            .filter(|_| self.request.verb.has_side_effects())
            .map(|objection| objection.fate);
        let named = matches!(self.request.verb, Verb::GetTask | Verb::CancelTask)
            .then_some(&*self.request.subject);
        error
            .with_fate(self.fate.max(unproven.unwrap_or_default()))
            .with_task(self.task().map(Task::id).or(named))
    }

    /// For a call that has ended.
    #[inline]
    pub(super) fn take_subject(&mut self) -> Subject {
        mem::replace(&mut self.request.subject, Subject::Allocated(String::new()))
    }

    /// Takes note of what became of its current request.
    #[inline]
    fn record(&mut self, fate: Fate) {
        if self.request.verb.has_side_effects() && self.task().is_none() {
            self.fate = self.fate.max(fate);
        }
    }

    fn cannot_use(&mut self, error: Error) -> Next {
        self.record(Fate::Unknown);
        Next::GiveUp(error.context(self.method()))
    }

    /// Warns of each of `notes`. In strict mode the first is an error.
    #[inline]
    fn forgive(&self, cx: &mut Context<'_>, notes: Vec<String>) -> Result<()> {
        for note in notes {
            let warning = format!(
                "{}: {}",
                self.method(),
                self.request.unquotable().mask(&note)
            );
            if cx.strict {
                return Err(Error::strict(&warning));
            }
            cx.effects.push_back(Effect::Warn(
                (self.owner == Owner::Application).then_some(cx.id),
                warning,
            ));
        }
        Ok(())
    }

    /// The method of its current request, for a message.
    #[cold]
    fn method(&self) -> String {
        excerpt(self.params(self.is_modern()).signature.method)
    }

    #[inline]
    fn is_modern(&self) -> bool {
        self.terms
            .as_ref()
            .is_some_and(|terms| terms.version.is_modern())
    }

    fn sequence(&mut self) -> &mut Sequence {
        self.sequence.get_or_insert_default()
    }
}
