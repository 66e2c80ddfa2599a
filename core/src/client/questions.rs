//! The server's questions that wait for the host.
//!
//! They look the same whether they come as requests (legacy) or inside an `input_required` result
//! or a task (modern). Each is reported once, and then answered or withdrawn once.

use super::config::Config;
use super::event::{Answer, AskId, CallId, InputRequest, NO_HANDLER, Question};
use crate::error::{Error, Result, RpcError};
use crate::id_map::IdMap;
use crate::json::decode::{Decode, generously};
use crate::model::{FormElicitation, Json, JsonObject, ProtocolVersion, SamplingRequest, method};
use crate::prelude::*;
use crate::text::excerpt;
use crate::wire::RequestId;
use alloc::collections::VecDeque;

/// A form's schema is taken apart for its defaults, which takes many times its size.
const MAX_FORM_BYTES: usize = 1 << 20;

pub(super) struct Questions {
    offered: Offered,
    verbatim_answers: bool,
    max_open: usize,
    max_entries: usize,
    asked: u64,
    open: IdMap<AskId, Open>,
    effects: VecDeque<Effect>,
}

/// What the host answers.
struct Offered {
    forms: bool,
    urls: bool,
    sampling: bool,
    sampling_tools: bool,
    roots: bool,
    methods: Vec<String>,
}

struct Open {
    source: Source,
    wanted: Wanted,
    /// The calls whose clocks it has stopped.
    held: Vec<CallId>,
}

/// Where an answer goes.
#[derive(Debug)]
pub(super) enum Source {
    /// A request of the server's, with this JSON as its id, in the HTTP reply to `within`.
    Request {
        id: String,
        within: Option<RequestId>,
    },
    /// The entry `key` of a round of `call`.
    Round { call: CallId, key: String },
}

/// What an answer must fit.
enum Wanted {
    Form(FormElicitation),
    Consent,
    Sample,
    Roots,
    Object,
}

#[derive(Debug)]
pub(super) enum Effect {
    /// The clocks of the `held` calls stop until they are released.
    Asked {
        ask: AskId,
        held: Vec<CallId>,
        /// The server has said which call asks, and that is the one that is held.
        is_named: bool,
        question: Box<Question>,
    },
    Released(Vec<CallId>),
    Answered(Source, Result<Json, RpcError>),
    Withdrawn(AskId),
    /// A fault of the server's, which may concern a call.
    Fault(Option<CallId>, String),
    Advice(String),
}

type Read = (Question, Vec<String>);

impl Questions {
    pub(super) fn new(config: &Config) -> Self {
        let any = config.answers_undeclared;
        Self {
            offered: Offered {
                forms: config.forms || any,
                urls: config.urls || any,
                sampling: config.sampling || any,
                sampling_tools: config.sampling_tools || any,
                roots: config.roots || any,
                methods: config.methods.clone(),
            },
            verbatim_answers: config.verbatim_answers,
            max_open: config.limits.open_questions,
            max_entries: config.limits.entries,
            asked: 0,
            open: IdMap::default(),
            effects: VecDeque::new(),
        }
    }

    /// Takes a request of the server's. `call` is the one that it belongs to, if that is known, and
    /// `held` are all that may be waiting on it.
    pub(super) fn on_request(
        &mut self,
        source: Source,
        method: &str,
        params: &str,
        call: Option<CallId>,
        held: Vec<CallId>,
    ) {
        let room = self
            .check_room(1)
            .map_err(|error| RpcError::new(RpcError::INTERNAL_ERROR, error.to_string()));
        match room.and_then(|()| self.read(method, params)) {
            Ok(read) => self.ask(source, method, read, call, held),
            Err(refusal) => {
                let fault = format!("refused a request from the server: {}", refusal.message);
                self.effects.extend([
                    Effect::Answered(source, Err(refusal)),
                    Effect::Fault(call, fault),
                ]);
            }
        }
    }

    /// Asks all the questions of a round or none: a person is not asked what cannot be of use.
    pub(super) fn begin_round(&mut self, call: CallId, requests: Vec<InputRequest>) -> Result<()> {
        self.check_room(requests.len())?;
        let mut questions = Vec::new();
        for InputRequest {
            key,
            method,
            params,
        } in requests
        {
            match self.read(&method, params.as_str()) {
                Ok(read) => questions.push((Source::Round { call, key }, method, read)),
                Err(refusal) => {
                    self.effects
                        .push_back(Effect::Answered(Source::Round { call, key }, Err(refusal)));
                    return Ok(());
                }
            }
        }
        for (source, method, read) in questions {
            self.ask(source, &method, read, Some(call), vec![call]);
        }
        Ok(())
    }

    pub(super) fn answer(
        &mut self,
        ask: AskId,
        answer: Result<Answer, RpcError>,
        version: ProtocolVersion,
    ) {
        let Some(Open {
            source,
            wanted,
            held,
        }) = self.open.remove(ask)
        else {
            return;
        };
        let answer = answer.and_then(|answer| {
            write_answer(&wanted, answer, version).map_err(|error| {
                self.effects
                    .push_back(Effect::Advice(format!("an answer was not sent: {error}")));
                RpcError::new(RpcError::INTERNAL_ERROR, error.to_string())
            })
        });
        self.effects
            .extend([Effect::Released(held), Effect::Answered(source, answer)]);
    }

    /// Withdraws the questions from such a source.
    #[inline]
    pub(super) fn withdraw(&mut self, is_void: impl Fn(&Source) -> bool) {
        if self.open.is_empty() {
            return;
        }
        for ask in self.open.keys_where(|open| is_void(&open.source)) {
            self.effects.extend(
                self.open
                    .remove(ask)
                    .map(|open| Effect::Released(open.held)),
            );
            self.effects.push_back(Effect::Withdrawn(ask));
        }
    }

    #[inline]
    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn check_room(&self, count: usize) -> Result<()> {
        match self.open.len() + count <= self.max_open {
            true => Ok(()),
            false => Err(Error::limit(
                "the server asks too many questions at once",
                "open_questions",
                self.max_open,
            )),
        }
    }

    fn ask(
        &mut self,
        source: Source,
        method: &str,
        (question, notes): Read,
        call: Option<CallId>,
        held: Vec<CallId>,
    ) {
        let wanted = match &question {
            // A form without fields has no defaults to fill in.
            Question::Form(_) if self.verbatim_answers => Wanted::Form(FormElicitation::default()),
            Question::Form(form) => Wanted::Form(form.clone()),
            Question::Url(_) => Wanted::Consent,
            Question::Sampling(_) => Wanted::Sample,
            Question::Roots => Wanted::Roots,
            Question::Extension { .. } => Wanted::Object,
        };
        self.asked += 1;
        let ask = AskId(self.asked);
        self.open.push(
            ask,
            Open {
                source,
                wanted,
                held: held.clone(),
            },
        );
        self.effects.push_back(Effect::Asked {
            ask,
            held,
            is_named: call.is_some(),
            question: Box::new(question),
        });
        self.effects.extend(
            notes
                .iter()
                .map(|note| Effect::Fault(call, format!("{method}: {note}"))),
        );
    }

    /// Decodes a question, or refuses one that is malformed or that the host did not offer to answer.
    fn read(&self, method: &str, params: &str) -> Result<Read, RpcError> {
        match self.read_known(method, params) {
            // An extension may also add to a known method, such as a mode of elicitation.
            Err(_) if self.offered.methods.iter().any(|offered| offered == method) => {
                let (members, notes) = self.decode::<JsonObject>(method, params)?;
                let question = Question::Extension {
                    method: method.into(),
                    params: Json::of(&members),
                };
                Ok((question, notes))
            }
            outcome => outcome,
        }
    }

    fn read_known(&self, method: &str, params: &str) -> Result<Read, RpcError> {
        let offered = &self.offered;
        match method {
            method::ELICIT => {
                if offered.forms || offered.urls {
                    return self.read_elicitation(params);
                }
                // The form's fields tell a person what answers to prepare.
                let form = self.decode::<FormElicitation>(method, params).ok();
                let form =
                    form.filter(|(form, _)| form.requested_schema.as_str().len() <= MAX_FORM_BYTES);
                let what = form.map_or("elicitation".into(), |(form, _)| {
                    Question::Form(form).describe()
                });
                Err(no_handler(RpcError::METHOD_NOT_FOUND, &what))
            }
            method::SAMPLE => {
                require(offered.sampling, RpcError::METHOD_NOT_FOUND, "sampling")?;
                let (request, notes) = self.decode::<SamplingRequest>(method, params)?;
                require(
                    offered.sampling_tools || request.tools.is_empty(),
                    RpcError::INVALID_PARAMS,
                    "sampling with tools",
                )?;
                Ok((Question::Sampling(Box::new(request)), notes))
            }
            method::LIST_ROOTS => {
                require(offered.roots, RpcError::METHOD_NOT_FOUND, "roots")?;
                Ok((Question::Roots, Vec::new()))
            }
            _ => Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                format!("this client has no method `{}`", excerpt(method)),
            )),
        }
    }

    /// 2025-11-25, Elicitation: no `mode` means a form, and one that was not declared gets -32602.
    fn read_elicitation(&self, params: &str) -> Result<Read, RpcError> {
        let (mut members, _) = self.decode::<JsonObject>(method::ELICIT, params)?;
        let mode = members.remove("mode").filter(|mode| !mode.is_null());
        let params = Json::of(&members);
        match mode
            .map(|mode| mode.parse::<String>().unwrap_or_default())
            .as_deref()
        {
            None | Some("form") => {
                require(
                    self.offered.forms,
                    RpcError::INVALID_PARAMS,
                    "form elicitation",
                )?;
                let (form, notes) =
                    self.decode::<FormElicitation>(method::ELICIT, params.as_str())?;
                match form.requested_schema.as_str() {
                    schema if !schema.starts_with('{') => Err(malformed(
                        method::ELICIT,
                        "`requestedSchema` is not an object",
                    )),
                    schema if schema.len() > MAX_FORM_BYTES => {
                        Err(malformed(method::ELICIT, "`requestedSchema` is over 1 MiB"))
                    }
                    _ => Ok((Question::Form(form), notes)),
                }
            }
            Some("url") => {
                require(
                    self.offered.urls,
                    RpcError::INVALID_PARAMS,
                    "URL elicitation",
                )?;
                self.decode(method::ELICIT, params.as_str())
                    .map(|(page, notes)| (Question::Url(page), notes))
            }
            Some(other) => Err(malformed(
                method::ELICIT,
                format_args!("the mode `{}` is unknown", excerpt(other)),
            )),
        }
    }

    fn decode<T: Decode>(&self, method: &str, params: &str) -> Result<(T, Vec<String>), RpcError> {
        generously(params, self.max_entries).map_err(|why| malformed(method, why))
    }
}

fn require(is_offered: bool, code: i64, what: &str) -> Result<(), RpcError> {
    match is_offered {
        true => Ok(()),
        false => Err(no_handler(code, what)),
    }
}

fn no_handler(code: i64, what: &str) -> RpcError {
    RpcError::new(code, format!("{NO_HANDLER} {what}"))
}

fn malformed(method: &str, why: impl core::fmt::Display) -> RpcError {
    RpcError::new(
        RpcError::INVALID_PARAMS,
        format!("malformed {method}: {why}"),
    )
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
        (Wanted::Roots, Answer::Roots(mut roots)) => {
            if version < ProtocolVersion::V2025_06_18 {
                roots.iter_mut().for_each(|root| root.meta = None);
            }
            let mut result = JsonObject::new();
            result.insert("roots", Json::of(&roots));
            Ok(Json::of(&result))
        }
        (Wanted::Object, Answer::Extension(result)) if result.is_null() => Ok(Json::default()),
        (Wanted::Object, Answer::Extension(result)) => match result.as_str().starts_with('{') {
            true => Ok(result),
            false => Err(Error::input("a result must be a JSON object")),
        },
        _ => Err(Error::input(
            "the handler's answer does not match the kind of question",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ElicitResult;

    const CALL: CallId = CallId(1);

    fn round(methods: &[&str]) -> Questions {
        let mut questions = Questions::new(&Config {
            roots: true,
            ..Config::default()
        });
        let request = |method: &&str| InputRequest {
            key: (*method).into(),
            method: (*method).into(),
            params: Json::default(),
        };
        questions
            .begin_round(CALL, methods.iter().map(request).collect())
            .unwrap();
        questions
    }

    fn effects(questions: &mut Questions) -> Vec<Effect> {
        core::iter::from_fn(|| questions.poll_effect()).collect()
    }

    #[test]
    fn a_round_with_one_question_that_cannot_be_answered_asks_none() {
        let effects = effects(&mut round(&[method::LIST_ROOTS, method::SAMPLE]));
        assert!(
            matches!(&effects[..], [Effect::Answered(Source::Round { key, .. }, Err(_))] if key == method::SAMPLE)
        );
    }

    #[test]
    fn a_form_without_a_handler_is_refused_with_its_fields() {
        let form = r#"{"message":"Sure?","requestedSchema":{"properties":{"a":{},"b":{}}}}"#;
        let refusal = round(&[]).read(method::ELICIT, form).unwrap_err();
        assert_eq!(refusal.code, RpcError::METHOD_NOT_FOUND);
        assert!(
            refusal
                .message
                .ends_with(r#""Sure?", with the fields `a`, `b`)"#)
        );
    }

    #[test]
    fn a_question_releases_its_calls_once_however_it_ends() {
        let mut questions = round(&[method::LIST_ROOTS]);
        let [Effect::Asked { ask, .. }] = effects(&mut questions)[..] else {
            panic!("not one question")
        };
        questions.withdraw(|_| true);
        questions.answer(ask, Ok(Answer::Roots(Vec::new())), ProtocolVersion::NEWEST);
        assert!(
            matches!(&effects(&mut questions)[..], [Effect::Released(held), Effect::Withdrawn(_)] if *held == [CALL])
        );
    }

    #[test]
    fn an_answer_of_another_kind_is_a_refusal() {
        let mut questions = round(&[method::LIST_ROOTS]);
        questions.answer(
            AskId(1),
            Ok(Answer::Elicit(ElicitResult::consent())),
            ProtocolVersion::NEWEST,
        );
        assert!(matches!(
            effects(&mut questions).last(),
            Some(Effect::Answered(_, Err(_)))
        ));
    }
}
