//! What the server asks the client.

use super::job::{Job, JobId, Parked, Standing, takes_input};
use super::message::{self, internal, invalid, map, object, raw};
use super::outbox::Kind;
use super::questions::{AskId, Asker, Sent};
use super::{Event, ServerState, key_of};
use crate::client::event::NO_HANDLER;
use crate::client::{Answer, Question};
use crate::error::Result;
use crate::model::{Json, JsonObject, RpcError, method};
use crate::prelude::*;
use alloc::collections::BTreeMap;
use core::mem;

pub fn read_answer(question: &Question, answer: &Json) -> Result<Answer> {
    match question {
        Question::Form(_) | Question::Url(_) => answer.parse().map(Answer::Elicit),
        Question::Sampling(_) => answer.parse().map(Answer::Sampling),
        Question::Roots => answer
            .get("roots")
            .unwrap_or_default()
            .parse()
            .map(Answer::Roots),
        Question::Extension { .. } => Ok(Answer::Extension(answer.clone())),
    }
}

impl ServerState {
    /// Each question ends in one [`Event::Answer`], unless it is withdrawn.
    pub fn ask(&mut self, asker: Asker, question: Question) -> AskId {
        let is_too_late = matches!(&asker, Asker::Job(id) if !self.jobs.contains_key(id));
        let ask = self
            .questions
            .open(asker, question, self.now + self.config.answer_timeout);
        if is_too_late {
            self.refuse_question(ask, internal("the call has ended"));
        }
        self.put_questions();
        ask
    }

    /// Says which of several servers a job has gone to. It may carry [that server's](Asker::Server) questions from now on.
    pub fn assign(&mut self, id: JobId, server: &str) {
        self.jobs
            .entry(id)
            .and_modify(|job| job.server = server.into());
        self.put_questions();
    }

    /// The server no longer wants an answer.
    pub fn withdraw(&mut self, ask: AskId) {
        if self
            .questions
            .close(ask)
            .is_some_and(|open| open.sent == Some(Sent::AsRequest))
        {
            let frame =
                message::notification(method::CANCELLED, &object([("requestId", raw(ask.0))]));
            self.outbox.push(Kind::Message, frame);
        }
    }

    pub(super) fn refuse_question(&mut self, ask: AskId, why: RpcError) {
        self.withdraw(ask);
        self.events.push_back(Event::Answer(ask, Err(why)));
    }

    /// The job whose terms count for a question. If it is modern, its result carries the question.
    fn carrier(&self, asker: &Asker) -> Option<JobId> {
        match asker {
            Asker::Job(id) => Some(*id),
            Asker::Server(server) => {
                let calls = self
                    .awaited_jobs()
                    .filter(|(_, job)| takes_input(&job.method) && job.server == *server);
                calls.map(|(id, _)| id).max()
            }
            Asker::Other => None,
        }
    }

    /// A legacy client gets each question as a request, once it is initialized. A modern one gets them as the result of a call.
    pub(super) fn put_questions(&mut self) {
        let mut rounds = BTreeMap::<JobId, Vec<(String, Json)>>::new();
        for ask in self.questions.unsent() {
            let Some(open) = self.questions.get(ask) else {
                continue;
            };
            let job = self
                .carrier(&open.asker)
                .and_then(|id| Some((id, self.jobs.get(&id)?)));
            let (carrier, terms) = match (job, &self.handshake) {
                (Some((id, job)), _) if job.terms.version.is_modern() => {
                    (Some((id, job)), &job.terms)
                }
                // A client that has made a call is past its handshake, even if it never said so.
                (_, Some(terms)) if self.is_initialized || job.is_some() => (None, terms),
                _ => continue,
            };
            let lacking = terms.capabilities.lacking(&open.question);
            let asked = match carrier {
                Some((_, job)) if !takes_input(&job.method) => {
                    Err(invalid("this request cannot ask for input"))
                }
                Some((_, job)) if job.addressee().is_none() => continue,
                _ if lacking.is_some() => Err(RpcError::new(
                    RpcError::METHOD_NOT_FOUND,
                    format!("{NO_HANDLER} {}", open.question.describe()),
                )),
                _ => self.revision(terms.version).question(
                    &open.question,
                    &format!("{:x}-{}", self.config.nonce, ask.0),
                ),
            };
            match (asked, carrier.map(|(id, _)| id)) {
                (Err(refusal), _) => {
                    if let Asker::Job(id) = open.asker {
                        self.jobs.entry(id).and_modify(|job| job.lacking = lacking);
                    }
                    self.refuse_question(ask, refusal);
                }
                (Ok((method, params)), Some(id)) => {
                    let key = self.jobs.get_mut(&id).map_or(0, Job::next_key);
                    self.questions.mark_sent(ask, Sent::With(id, key));
                    let request = object([("method", raw(method)), ("params", raw(params))]);
                    rounds
                        .entry(id)
                        .or_default()
                        .push((format!("q{key}"), raw(request)));
                }
                (Ok((method, params)), None) => {
                    self.questions.mark_sent(ask, Sent::AsRequest);
                    self.outbox
                        .push(Kind::Message, message::request(ask.0, &method, &params));
                }
            }
        }
        for (id, requests) in rounds {
            self.park(
                id,
                map(requests
                    .iter()
                    .map(|(key, request)| (&**key, request.clone()))),
            );
        }
    }

    fn park(&mut self, id: JobId, requests: Json) {
        self.serial += 1;
        let number = self.serial;
        let result = object([
            ("resultType", raw("input_required")),
            ("inputRequests", requests),
            (
                "requestState",
                raw(format!("{:x}-{number}", self.config.nonce)),
            ),
        ]);
        self.release(
            id,
            Standing::Parked {
                number,
                outcome: None,
            },
            Some(Ok(raw(result))),
        );
        let expiry = self.now + self.config.answer_timeout;
        self.parked.insert(number, Parked { job: id, expiry });
        if self.parked.len() > self.config.parked_calls
            && let Some((_, oldest)) = self.parked.first_key_value()
        {
            self.cancel(oldest.job);
        }
    }

    /// `retry` takes the place of the parked request. What it leaves unanswered is asked again.
    pub(super) fn resume(
        &mut self,
        retry: Job,
        state: &str,
        answers: &JsonObject,
    ) -> Result<(), RpcError> {
        let unknown = || {
            invalid(
                "this `requestState` is unknown, has been used or has expired, so the call was not resumed",
            )
        };
        let number = state
            .strip_prefix(&format!("{:x}-", self.config.nonce))
            .and_then(|number| number.parse().ok());
        let number: u64 = number.ok_or_else(unknown)?;
        let id = self.parked.get(&number).ok_or_else(unknown)?.job;
        let job = self
            .jobs
            .get_mut(&id)
            .filter(|job| job.method == retry.method && job.subject == retry.subject);
        let job = job.ok_or_else(unknown)?;
        self.parked.remove(&number);
        self.awaited
            .extend(retry.addressee().map(|to| (key_of(&to.id), id)));
        let server = mem::take(&mut job.server);
        let parked = mem::replace(
            job,
            Job {
                server,
                bytes: job.bytes,
                questions_carried: job.questions_carried,
                ..retry
            },
        );
        for (ask, key) in self
            .questions
            .recall(id, self.now + self.config.answer_timeout)
        {
            if let Some(answer) = answers.get(&format!("q{key}")) {
                self.questions.close(ask);
                self.events
                    .push_back(Event::Answer(ask, Ok(answer.clone())));
            }
        }
        if let Standing::Parked {
            outcome: Some(outcome),
            ..
        } = parked.standing
        {
            self.finish(id, outcome);
        }
        Ok(())
    }
}
