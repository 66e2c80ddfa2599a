//! The handlers for a server's questions.

use super::command::Command;
use super::shared::Shared;
use crate::sync::{Signal, catch_panic};
use sansmcp_core::model::{
    ElicitResult, FormElicitation, Json, Root, RpcError, SamplingRequest, SamplingResult,
    UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Answer, AskId, CallId, Config, Error, Question};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

/// The call that a server's question belongs to; see [`Client::asker`](crate::Client::asker).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Asker {
    /// The [`id`](crate::Call::id) of the call.
    pub call: CallId,
    /// The tool that it runs, if it runs one.
    pub tool: Option<String>,
}

/// What a handler's client is made from.
pub(crate) struct QuestionContext {
    pub(crate) shared: Arc<Shared>,
    pub(crate) asker: Option<Asker>,
}

pub(crate) type AnswerOutcome = Result<Answer, HandlerError>;

/// What one kind of handler is given. For roots that is `()`.
pub(crate) trait QuestionKind: Sized + 'static {
    type Answer: Send;
    /// Its handler's index in [`Handlers`].
    const INDEX: usize;
    fn from_question(question: Question) -> Option<Self>;
    fn into_answer(answer: Self::Answer) -> Answer;
}

macro_rules! question_kinds {
    ($($index:literal: $question:pat => $value:expr, $type:ty, $variant:ident($answer:ty);)*) => {
        $(impl QuestionKind for $type {
            type Answer = $answer;
            const INDEX: usize = $index;

            fn from_question(question: Question) -> Option<Self> {
                if let $question = question { Some($value) } else { None }
            }

            fn into_answer(answer: $answer) -> Answer {
                Answer::$variant(answer)
            }
        })*

        #[allow(unused_variables)]
        fn index_of(question: &Question) -> Option<usize> {
            match question {
                $($question => Some($index),)*
                _ => None,
            }
        }
    };
}

question_kinds! {
    0: Question::Form(form) => form, FormElicitation, Elicit(ElicitResult);
    1: Question::Url(url) => url, UrlElicitation, Elicit(ElicitResult);
    2: Question::Sampling(request) => *request, SamplingRequest, Sampling(SamplingResult);
    3: Question::Roots => (), (), Roots(Vec<Root>);
}

fn no_handler() -> HandlerError {
    RpcError::new(
        RpcError::METHOD_NOT_FOUND,
        "this client has no handler for that question",
    )
    .into()
}

/// Gives a question to the handler for its kind.
pub(crate) fn answer<Q: QuestionKind, T>(
    question: Question,
    handler: &dyn Fn(Q) -> T,
) -> impl Future<Output = AnswerOutcome> + use<Q, T>
where
    T: Future<Output = Result<Q::Answer, HandlerError>>,
{
    let answering = Q::from_question(question).map(handler);
    async { answering.ok_or_else(no_handler)?.await.map(Q::into_answer) }
}

/// The same for a request of an extension.
pub(crate) fn answer_extension<P: DeserializeOwned, R: Serialize, T>(
    question: Question,
    handler: &dyn Fn(P) -> T,
) -> impl Future<Output = AnswerOutcome> + use<P, R, T>
where
    T: Future<Output = Result<R, HandlerError>>,
{
    let malformed =
        |error: Error| RpcError::new(RpcError::INVALID_PARAMS, error.to_string()).into();
    let params = match question {
        Question::Extension { params, .. } => params.parse().map_err(malformed),
        _ => Err(no_handler()),
    };
    let answering = params.map(handler);
    async { Ok(Answer::Extension(Json::new(answering?.await?)?)) }
}

/// `H` points to a closure, which is `Send` unless the client is hosted.
#[derive(Clone)]
pub(crate) struct Handlers<H> {
    by_kind: [Option<H>; 4],
    by_method: BTreeMap<String, H>,
}

impl<H> Default for Handlers<H> {
    fn default() -> Self {
        Self {
            by_kind: [const { None }; 4],
            by_method: BTreeMap::new(),
        }
    }
}

impl<H> Handlers<H> {
    pub(crate) fn set<Q: QuestionKind>(&mut self, handler: H) {
        self.by_kind[Q::INDEX] = Some(handler);
    }

    pub(crate) fn set_method(&mut self, method: &str, handler: H) {
        self.by_method.insert(method.into(), handler);
    }

    fn of(&self, question: &Question) -> Option<&H> {
        match question {
            Question::Extension { method, .. } => self.by_method.get(method),
            _ => self.by_kind[index_of(question)?].as_ref(),
        }
    }

    pub(crate) fn map<G>(self, convert: impl Fn(H) -> G) -> Handlers<G> {
        let by_method = self.by_method.into_iter();
        Handlers {
            by_kind: self.by_kind.map(|handler| handler.map(&convert)),
            by_method: by_method
                .map(|(method, handler)| (method, convert(handler)))
                .collect(),
        }
    }

    /// Declares the capability of each handler that there is.
    pub(crate) fn declare(&self, config: &mut Config) {
        config.methods = self.by_method.keys().cloned().collect();
        if config.answers_undeclared {
            return;
        }
        [config.forms, config.urls, config.sampling, config.roots] =
            self.by_kind.each_ref().map(Option::is_some);
    }
}

pub(crate) struct QuestionJob {
    pub(super) ask: AskId,
    pub(super) question: Box<Question>,
    pub(super) context: QuestionContext,
    pub(super) withdrawn: Signal,
}

impl QuestionJob {
    /// Runs the question's handler, and sends its answer to the connection.
    pub(crate) async fn run<H, T>(self, handlers: &Handlers<H>)
    where
        H: Deref<Target: Fn(QuestionContext, Question) -> T>,
        T: Future<Output = AnswerOutcome>,
    {
        let shared = self.context.shared.clone();
        let answering = catch_panic(async {
            let handler = handlers.of(&self.question).map(Deref::deref);
            handler.ok_or_else(no_handler)?(self.context, *self.question).await
        });
        let outcome = self.withdrawn.interrupt(answering).await;
        let answer = outcome.map(|outcome| Box::new(to_answer(outcome)));
        shared.send(Command::Answer(self.ask, answer));
    }
}

/// An `RpcError` of the handler's goes to the server as it is. The outer error is a panic's message.
fn to_answer(outcome: Result<AnswerOutcome, String>) -> Result<Answer, RpcError> {
    let message = match outcome {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => match error.downcast::<RpcError>() {
            Ok(refusal) => return Err(*refusal),
            Err(error) => error.to_string(),
        },
        Err(panic) => {
            log::error!("the client's handler panicked: {panic}");
            "the handler panicked".into()
        }
    };
    Err(RpcError::new(RpcError::INTERNAL_ERROR, message))
}
