//! A server's questions, which look the same whether they come as requests (legacy) or inside an
//! `input_required` result or a task (modern).

use super::call::Stage;
use super::response::generously;
use super::{Answer, AskId, CallId, ClientState, Config, Event, Question};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{
    FormElicitation, Json, JsonObject, ProtocolVersion, RpcError, SamplingRequest, method,
};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::{Instant, backoff};
use crate::wire::write;
use core::time::Duration;

/// The waits between rounds in which the server asks nothing and only wants to be called again.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A question that waits for the host.
pub(super) struct Ask {
    source: Source,
    wanted: Wanted,
    /// The calls whose clocks it has stopped.
    held: Vec<CallId>,
}

enum Source {
    /// A request of the server's, with this JSON as its id.
    Request(String),
    /// The entry `key` of a round of `call`.
    Round { call: CallId, key: String },
}

/// What an answer must fit.
enum Wanted {
    Form(FormElicitation),
    Consent,
    Sample,
    Roots,
}

/// A call's rounds of questions.
#[derive(Default)]
pub(super) struct Input {
    pub(super) rounds: usize,
    /// The answers so far to the current round.
    pub(super) responses: JsonObject,
    /// The server's `requestState`, to be echoed as it is.
    pub(super) state: Option<Json>,
    open: usize,
}

impl Ask {
    pub(super) fn round_of(&self, id: CallId) -> bool {
        matches!(self.source, Source::Round { call, .. } if call == id)
    }

    pub(super) fn is_request(&self, id: &str) -> bool {
        matches!(&self.source, Source::Request(own) if own == id)
    }

    pub(super) fn is_from_request(&self) -> bool {
        matches!(self.source, Source::Request(_))
    }
}

/// Decodes a question, or refuses one that is malformed or that the host did not offer to answer.
fn read_question(
    config: &Config,
    method: &str,
    params: &str,
) -> Result<(Question, Vec<String>), RpcError> {
    let malformed = |why: String| {
        RpcError::new(
            RpcError::INVALID_PARAMS,
            format!("malformed {method}: {why}"),
        )
    };
    let require = |offered: bool, code, what: &str| match offered {
        true => Ok(()),
        false => Err(RpcError::new(
            code,
            format!("this client has no handler for {what}"),
        )),
    };
    match method {
        method::ELICIT => {
            require(
                config.forms || config.urls,
                RpcError::METHOD_NOT_FOUND,
                "elicitation",
            )?;
            let (mut members, _) = generously::<JsonObject>(params).map_err(malformed)?;
            let mode = members.remove("mode").filter(|mode| !mode.is_null());
            let params = Json::of(&members);
            match mode
                .map(|mode| mode.parse::<String>().unwrap_or_default())
                .as_deref()
            {
                None | Some("form") => {
                    require(config.forms, RpcError::INVALID_PARAMS, "form elicitation")?;
                    let (form, notes) =
                        generously::<FormElicitation>(params.as_str()).map_err(malformed)?;
                    match form.requested_schema.as_str().starts_with('{') {
                        true => Ok((Question::Form(form), notes)),
                        false => Err(malformed("`requestedSchema` is no object".into())),
                    }
                }
                Some("url") => {
                    require(config.urls, RpcError::INVALID_PARAMS, "URL elicitation")?;
                    generously(params.as_str())
                        .map(|(url, notes)| (Question::Url(url), notes))
                        .map_err(malformed)
                }
                Some(other) => Err(malformed(format!(
                    "the mode `{}` is unknown",
                    excerpt(other)
                ))),
            }
        }
        method::SAMPLE => {
            require(config.sampling, RpcError::METHOD_NOT_FOUND, "sampling")?;
            let (request, notes) = generously::<SamplingRequest>(params).map_err(malformed)?;
            require(
                config.sampling_tools || request.tools.is_empty(),
                RpcError::INVALID_PARAMS,
                "sampling with tools",
            )?;
            Ok((Question::Sampling(Box::new(request)), notes))
        }
        method::LIST_ROOTS => require(config.roots, RpcError::METHOD_NOT_FOUND, "roots")
            .map(|()| (Question::Roots, Vec::new())),
        _ => Err(RpcError::new(
            RpcError::METHOD_NOT_FOUND,
            format!("this client has no method `{}`", excerpt(method)),
        )),
    }
}

/// Serialises an answer, if it fits its question and `version`.
fn write_answer(wanted: &Wanted, answer: Answer, version: ProtocolVersion) -> Result<Json> {
    match (wanted, answer) {
        (Wanted::Form(form), Answer::Elicit(mut result)) => {
            result.conform(Some(form)).map(|()| Json::of(&result))
        }
        (Wanted::Consent, Answer::Elicit(mut result)) => {
            result.conform(None).map(|()| Json::of(&result))
        }
        (Wanted::Sample, Answer::Sampling(mut result)) => {
            result.conform(version).map(|()| Json::of(&result))
        }
        (Wanted::Roots, Answer::Roots(roots)) => {
            let mut result = JsonObject::new();
            result.insert("roots", Json::of(&roots));
            Ok(Json::of(&result))
        }
        _ => Err(Error::input(
            "the answer is not of the kind that was asked for",
        )),
    }
}

impl ClientState {
    /// `id` is JSON. `origin` is the call on whose HTTP stream the request came.
    pub(super) fn on_server_request(
        &mut self,
        now: Instant,
        id: &str,
        method: &str,
        params: &str,
        origin: Option<CallId>,
    ) {
        if method == method::PING {
            let result: &[u8] = if self.is_modern() {
                br#"{"resultType":"complete"}"#
            } else {
                b"{}"
            };
            return self.send_response(id, Ok(result));
        }
        let question = match self.room_for_questions(1) {
            Ok(()) => read_question(&self.config, method, params),
            Err(error) => Err(RpcError::new(RpcError::INTERNAL_ERROR, error.to_string())),
        };
        match question {
            Ok((question, notes)) => {
                // Without a stream to tell by, any call that is out may be the one that waits.
                let suspects = self
                    .awaited
                    .iter()
                    .filter(|(_, awaited)| !self.is_established_listener(awaited.sender));
                let held: Vec<_> = origin.map_or_else(
                    || suspects.filter_map(|(id, _)| self.call_of(id)).collect(),
                    |call| vec![call],
                );
                self.ask(now, Source::Request(id.into()), question, held);
                notes
                    .into_iter()
                    .for_each(|note| self.warn(now, origin, format!("{method}: {note}")));
            }
            Err(refusal) => {
                self.send_response(id, Err(&refusal));
                self.warn(
                    now,
                    origin,
                    format!("refused a request of the server's: {}", refusal.message),
                );
            }
        }
    }

    fn room_for_questions(&self, count: usize) -> Result<()> {
        let limit = self.config.limits.open_questions;
        match self.asks.len() + count <= limit {
            true => Ok(()),
            false => Err(Error::limit(
                "the server asks too much at once",
                "open_questions",
                limit,
            )),
        }
    }

    /// `members` are those of an `input_required` result.
    pub(super) fn on_input_required(&mut self, now: Instant, id: CallId, mut members: JsonObject) {
        let state = members
            .remove("requestState")
            .filter(|state| !state.is_null());
        let requests = match members
            .remove("inputRequests")
            .filter(|requests| !requests.is_null())
        {
            Some(requests) => requests.parse().map_err(|_| "`inputRequests` is no object"),
            None => Ok(JsonObject::new()),
        };
        match requests {
            Ok(requests) if requests.is_empty() && state.is_none() => {
                self.fail_answered(
                    now,
                    id,
                    Error::protocol("the server requires input, but names none"),
                );
            }
            Ok(_)
                if state
                    .as_ref()
                    .is_some_and(|state| !state.as_str().starts_with('"')) =>
            {
                self.fail_answered(now, id, Error::protocol("`requestState` is no string"));
            }
            Ok(requests) => self.begin_round(now, id, &requests, state),
            Err(why) => self.fail_answered(now, id, Error::protocol(why)),
        }
    }

    /// Asks the host each of `requests`; the call goes on when it has all the answers.
    pub(super) fn begin_round(
        &mut self,
        now: Instant,
        id: CallId,
        requests: &JsonObject,
        state: Option<Json>,
    ) {
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        call.stage = Stage::Asking;
        let input = &mut call.journey().input;
        *input = Input {
            rounds: input.rounds + 1,
            responses: JsonObject::new(),
            state,
            open: requests.len(),
        };
        let rounds = input.rounds;
        let questions = match self.read_round(rounds, requests) {
            Ok(questions) => questions,
            Err(error) => return self.fail_answered(now, id, error),
        };
        if questions.is_empty() {
            return self.sleep(
                now,
                id,
                backoff(FIRST_PAUSE, rounds as u32).min(LONGEST_PAUSE),
            );
        }
        let mut notes = Vec::new();
        for (key, question, more) in questions {
            self.ask(now, Source::Round { call: id, key }, question, vec![id]);
            notes.extend(more);
        }
        self.warn_about(now, id, notes);
    }

    /// All the questions of a round or none: a person is not asked what cannot be of use.
    fn read_round(
        &self,
        round: usize,
        requests: &JsonObject,
    ) -> Result<Vec<(String, Question, Vec<String>)>> {
        let limit = self.config.limits.input_rounds;
        if round > limit {
            return Err(Error::limit(
                "the server keeps asking for input",
                "input_rounds",
                limit,
            ));
        }
        self.room_for_questions(requests.len())?;
        let read = |(key, request): (&str, &Json)| {
            let method: String = request
                .get("method")
                .and_then(|method| method.parse().ok())
                .unwrap_or_default();
            let params = request.get("params").unwrap_or_default();
            match read_question(&self.config, &method, params.as_str()) {
                Ok((question, notes)) => Ok((key.into(), question, notes)),
                Err(refusal) => Err(unanswered(key, &refusal)),
            }
        };
        requests.iter().map(read).collect()
    }

    fn ask(&mut self, now: Instant, source: Source, question: Question, held: Vec<CallId>) {
        for &id in &held {
            if let Some(call) = self.calls.get_mut(id) {
                call.clock.hold(now);
                self.rearm(id);
            }
        }
        let wanted = match &question {
            Question::Form(form) => Wanted::Form(form.clone()),
            Question::Url(_) => Wanted::Consent,
            Question::Sampling(_) => Wanted::Sample,
            Question::Roots => Wanted::Roots,
        };
        let call = match held[..] {
            [only]
                if self
                    .calls
                    .get(only)
                    .is_some_and(|call| call.owner == super::Owner::Application) =>
            {
                Some(only)
            }
            _ => None,
        };
        self.counters.asks += 1;
        let ask = AskId(self.counters.asks);
        self.asks.push(
            ask,
            Ask {
                source,
                wanted,
                held,
            },
        );
        self.events.push_back(Event::Ask {
            ask,
            call,
            question: Box::new(question),
        });
    }

    /// Takes a question off the books, and starts the clocks that it stopped.
    fn take_question(&mut self, now: Instant, id: AskId) -> Option<Ask> {
        let ask = self.asks.remove(id)?;
        for &id in &ask.held {
            if let Some(call) = self.calls.get_mut(id) {
                call.clock.release(now);
                self.arm(id);
            }
        }
        Some(ask)
    }

    pub(super) fn settle_question(
        &mut self,
        now: Instant,
        id: AskId,
        answer: Result<Answer, RpcError>,
    ) {
        let Some(ask) = self.take_question(now, id) else {
            return;
        };
        let version = self.version().unwrap_or(ProtocolVersion::NEWEST_LEGACY);
        let answer = answer.and_then(|answer| {
            write_answer(&ask.wanted, answer, version).map_err(|error| {
                self.advise(None, format!("an answer was not sent: {error}"));
                RpcError::new(RpcError::INTERNAL_ERROR, error.to_string())
            })
        });
        match (ask.source, answer) {
            (Source::Request(id), answer) => {
                self.send_response(&id, answer.map(|json| write::json(&json)).as_deref())
            }
            (Source::Round { call, key }, Err(refusal)) => {
                self.fail_answered(now, call, unanswered(&key, &refusal))
            }
            (Source::Round { call: id, key }, Ok(answer)) => {
                let Some(call) = self.calls.get_mut(id) else {
                    return;
                };
                let input = &mut call.journey().input;
                input.responses.insert(key, answer);
                input.open -= 1;
                if input.open == 0 {
                    self.advance(now, id);
                }
            }
        }
    }

    pub(super) fn withdraw_questions(&mut self, now: Instant, test: impl FnMut(&Ask) -> bool) {
        for id in self.asks.keys_where(test) {
            self.take_question(now, id);
            self.events.push_back(Event::Withdrawn(id));
        }
    }
}

fn unanswered(key: &str, refusal: &RpcError) -> Error {
    let message = format!(
        "cannot answer the server's question `{}`: {}",
        excerpt(key),
        excerpt(&refusal.message)
    );
    Error::new(ErrorKind::Unanswered, message)
}
