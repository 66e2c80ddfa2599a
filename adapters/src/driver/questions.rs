//! Runs the user's handlers for a server's questions, each on a thread of its own.

use super::{Driver, on_machine};
use crate::sync::{BoxFuture, Signal, catch_panic};
use sansmcp_core::internal::IdMap;
use sansmcp_core::model::{
    ElicitResult, FormElicitation, Root, RpcError, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Answer, AskId, CallId, Question};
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

/// What the client that a handler is given is made of.
pub(crate) struct Loan {
    pub(crate) driver: Arc<Driver>,
    pub(crate) asker: Option<Asker>,
}

type Handler<Q, A> =
    Option<Box<dyn Fn(Loan, Q) -> BoxFuture<Result<A, HandlerError>> + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub(crate) form: Handler<FormElicitation, ElicitResult>,
    pub(crate) url: Handler<UrlElicitation, ElicitResult>,
    pub(crate) sampling: Handler<SamplingRequest, SamplingResult>,
    pub(crate) roots: Handler<(), Vec<Root>>,
}

async fn answer(
    driver: &Arc<Driver>,
    asker: Option<Asker>,
    question: Question,
) -> Result<Answer, HandlerError> {
    let (handlers, own) = (
        &driver.handlers,
        Loan {
            driver: driver.clone(),
            asker,
        },
    );
    let absent = || {
        RpcError::new(
            RpcError::METHOD_NOT_FOUND,
            "this client has no handler for that",
        )
    };
    match question {
        Question::Form(form) => handlers.form.as_ref().ok_or_else(absent)?(own, form)
            .await
            .map(Answer::Elicit),
        Question::Url(url) => handlers.url.as_ref().ok_or_else(absent)?(own, url)
            .await
            .map(Answer::Elicit),
        Question::Sampling(request) => {
            handlers.sampling.as_ref().ok_or_else(absent)?(own, *request)
                .await
                .map(Answer::Sampling)
        }
        Question::Roots => handlers.roots.as_ref().ok_or_else(absent)?(own, ())
            .await
            .map(Answer::Roots),
        _ => Err(absent().into()),
    }
}

/// Sets the handler going, or gives the refusal to answer with.
pub(super) fn ask(
    driver: &Arc<Driver>,
    running: &mut IdMap<AskId, Signal>,
    ask: AskId,
    asker: Option<Asker>,
    question: Question,
) -> Result<(), RpcError> {
    let internal = |message: String| RpcError::new(RpcError::INTERNAL_ERROR, message);
    // A blocking handler goes on after its question is withdrawn, so the machine's count is not enough.
    if running.len() >= driver.limits.open_questions {
        return Err(internal(
            "too many handlers are running (`open_questions`)".into(),
        ));
    }
    let withdrawn = Signal::default();
    let (own, signal) = (driver.clone(), withdrawn.clone());
    let task = async move {
        let answer = signal
            .interrupt(catch_panic(answer(&own, asker, question)))
            .await
            .map(|outcome| match outcome {
                Ok(Ok(answer)) => Ok(answer),
                Ok(Err(error)) => Err(error
                    .downcast()
                    .map_or_else(|error| internal(error.to_string()), |refusal| *refusal)),
                Err(panic) => {
                    log::error!("a handler panicked: {panic}");
                    Err(internal("the handler panicked".into()))
                }
            });
        own.update(|state, now| {
            state.questions.remove(ask);
            #[cfg_attr(not(feature = "http"), expect(irrefutable_let_patterns))]
            if let super::Link::Frames(link) = &mut state.link {
                link.reacting = true;
            }
            if let Some(answer) = answer {
                on_machine!(&mut state.link, machine => machine.answer(now, ask, answer));
            }
        });
    };
    driver
        .run_handler(Box::pin(task))
        .map_err(|error| internal(error.to_string()))?;
    running.push(ask, withdrawn);
    Ok(())
}
