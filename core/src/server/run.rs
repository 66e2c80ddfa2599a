//! Runs handlers, at once and when what they wait for has come.

use super::dispatch::object;
use super::pending::Ticket;
use super::reply::{Outcome, Step};
use super::{Context, Server};
use crate::model::*;
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::envelope::Envelope;
use crate::wire::write::{self, Frame};
use crate::{Answer, Question};
use core::task::{self, Poll, Waker};
use serde_json::json;

/// The key of the one question in each round.
const QUESTION: &str = "question";
/// A modern client never says that it gave a question up, so only the latest are kept.
const MAX_QUESTIONS: usize = 4096;

impl Server {
    /// Runs one step of a handler, and does what it says.
    pub(super) fn run(
        &mut self,
        now: Instant,
        ticket: Ticket,
        step: impl FnOnce(&mut Self, &mut Context) -> Outcome,
    ) {
        let mut context = Context {
            version: ticket.version,
            meta: ticket.meta.clone(),
            said: Vec::new(),
        };
        self.running = Some(ticket.clone());
        let outcome = step(self, &mut context);
        context
            .said
            .into_iter()
            .for_each(|said| self.pass_on(&ticket, said));
        self.pending.count += 1;
        let number = self.pending.count;
        match outcome.map(|reply| reply.0) {
            Err(error) => self.fail(&ticket, error),
            Ok(Step::Text(text)) => self.send_text(&ticket, text),
            Ok(Step::Result(result)) => self.send_result(&ticket, &result),
            Ok(Step::After(delay, then)) => drop(
                self.pending
                    .timed
                    .insert((now + delay, number), (ticket, then)),
            ),
            Ok(Step::When(future)) => drop(self.pending.futures.insert(number, (ticket, future))),
            Ok(Step::Ask(question, then)) => {
                self.send_question(&ticket, number, &question);
                self.pending
                    .questions
                    .insert(number, (ticket, question, then));
                if self.pending.questions.len() > MAX_QUESTIONS {
                    self.pending.questions.pop_first();
                }
            }
        }
    }

    pub(super) fn resume_due(&mut self, now: Instant) {
        let latest = self.pending.count;
        while let Some(entry) = self.pending.timed.first_entry()
            && let (due, number) = *entry.key()
            && due <= now
            && number <= latest
        {
            let (ticket, then) = entry.remove();
            self.run(now, ticket, |_, context| then(context));
        }
    }

    pub(super) fn resume_woken(&mut self, now: Instant, waker: &Waker) {
        let mut next = 0;
        // A future is out of the map while it is polled, so that one which panics is dropped.
        while let Some(number) = self
            .pending
            .futures
            .range(next..)
            .next()
            .map(|(number, _)| *number)
            && let Some((ticket, mut future)) = self.pending.futures.remove(&number)
        {
            next = number + 1;
            self.running = Some(ticket.clone());
            match future.as_mut().poll(&mut task::Context::from_waker(waker)) {
                Poll::Ready(outcome) => self.run(now, ticket, |_, _| outcome),
                Poll::Pending => drop(self.pending.futures.insert(number, (ticket, future))),
            }
        }
    }

    /// `id` is that of the client's request, as JSON.
    pub(super) fn cancel(&mut self, id: &str) {
        self.listeners.retain(|(listener, _)| listener != id);
        self.pending.timed.retain(|_, (ticket, _)| ticket.id != id);
        self.pending
            .futures
            .retain(|_, (ticket, _)| ticket.id != id);
        let asked = self
            .pending
            .questions
            .iter()
            .find(|(_, (ticket, ..))| ticket.id == id && !ticket.version.is_modern());
        if let Some(number) = asked.map(|(number, _)| *number) {
            self.pending.questions.remove(&number);
            self.notify(method::CANCELLED, &json!({"requestId": number}));
        }
    }

    fn send_question(&mut self, ticket: &Ticket, number: u64, question: &Question) {
        let (method, params) = match question {
            Question::Form(form) => (method::ELICIT, Json::of(form)),
            Question::Url(url) => {
                let mut url = url.clone();
                url.extra.insert("mode", json!("url"));
                if !ticket.version.is_modern() {
                    url.elicitation_id.get_or_insert_with(|| number.to_string());
                }
                (method::ELICIT, Json::of(&url))
            }
            Question::Sampling(request) => (method::SAMPLE, Json::of(request)),
            Question::Roots => (method::LIST_ROOTS, Json::default()),
        };
        if ticket.version.is_modern() {
            let request = Json::of(&object([("method", Json::of(&method)), ("params", params)]));
            let result = object([
                ("resultType", Json::of(&ResultType::InputRequired)),
                ("inputRequests", Json::of(&object([(QUESTION, request)]))),
                ("requestState", Json::of(&number.to_string())),
            ]);
            self.respond(&ticket.id, Ok(&write::json(&result)));
        } else {
            let mut frame = Frame::request(number, method, 0);
            frame.members(&write::json(&params));
            self.outgoing.push_back(frame.finish());
        }
    }

    /// A legacy client answers a question.
    pub(super) fn on_response(&mut self, now: Instant, id: &str, message: &Envelope<'_>) {
        let Some((ticket, question, then)) = id
            .parse()
            .ok()
            .and_then(|number| self.pending.questions.remove(&number))
        else {
            return;
        };
        self.run(now, ticket, |_, context| {
            match (message.result, message.error) {
                (Some(result), _) => then(context, read_answer(&question, &result.into())?),
                (_, error) => Err(format!(
                    "The client refused the question: {}",
                    error.map_or("", |error| error.get())
                )
                .into()),
            }
        });
    }

    /// A modern client repeats its request with the answer to a question.
    pub(super) fn on_retry(
        &mut self,
        now: Instant,
        ticket: Ticket,
        state: &Json,
        params: &JsonObject,
    ) {
        let asked = state
            .parse::<String>()
            .ok()
            .and_then(|state| self.pending.questions.remove(&state.parse().ok()?));
        self.run(now, ticket, |_, context| {
            let (_, question, then) = asked
                .ok_or_else(|| RpcError::new(RpcError::INVALID_PARAMS, "Unknown `requestState`"))?;
            match params
                .get("inputResponses")
                .and_then(|responses| responses.get(QUESTION))
            {
                Some(answer) => then(context, read_answer(&question, &answer)?),
                None => Ok(super::Reply(Step::Ask(question, then))),
            }
        });
    }
}

fn read_answer(question: &Question, answer: &Json) -> crate::Result<Answer> {
    match question {
        Question::Form(_) | Question::Url(_) => answer.parse().map(Answer::Elicit),
        Question::Sampling(_) => answer.parse().map(Answer::Sampling),
        Question::Roots => answer
            .get("roots")
            .unwrap_or_default()
            .parse()
            .map(Answer::Roots),
    }
}
