//! A call on its way through middleware. The middleware's future runs in whoever waits for the call.

use super::cancel::CancelHandle;
use crate::connection::layers::Sender;
use crate::connection::{CallEvent, Command, Shared};
use crate::error::{cancelled, invalid};
use crate::sync::{catch_panic, lock, register, wake};
use futures_lite::future::Boxed;
use futures_lite::{FutureExt, StreamExt};
use sansmcp_core::internal::Attempts;
use sansmcp_core::model::{Filter, Progress};
use sansmcp_core::{CallId, Error, Request, Response, Result};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

pub(super) struct Intercepted {
    /// `None` once it has given its `outcome`.
    middleware: Option<Boxed<Result<Response>>>,
    outcome: Option<Result<Response>>,
    progress: Pin<Box<async_channel::Receiver<Progress>>>,
    /// While the middleware waits for something of its own: the machine's call that puts an end to that.
    deadline: Option<Started>,
    sender: Arc<ToServer>,
}

/// Sends what the last layer passes on.
struct ToServer {
    shared: Arc<Shared>,
    progress: Option<async_channel::Sender<Progress>>,
    state: Mutex<State>,
}

struct State {
    attempts: Attempts,
    /// The machine's calls that are under way for this one.
    running: Vec<CallId>,
    last: Option<CallId>,
    /// A listener that the server has taken, until the caller gets it.
    listener: Option<(Started, Box<Filter>)>,
    /// The call was cancelled or has ended, so nothing more is sent.
    is_over: bool,
    /// The caller's.
    waker: Option<Waker>,
}

/// A call of the machine's, which is cancelled if this is dropped before its end.
struct Started {
    shared: Arc<Shared>,
    call: CallId,
    is_owned: bool,
}

impl Started {
    fn new(shared: &Arc<Shared>, request: Request, wants_progress: bool) -> Self {
        Self {
            shared: shared.clone(),
            call: shared.start_call(request, wants_progress),
            is_owned: true,
        }
    }

    fn poll(&mut self, waker: &Waker) -> Poll<CallEvent> {
        let event = ready!(self.shared.poll_call(self.call, waker));
        self.is_owned = !matches!(event, CallEvent::Done(_));
        Poll::Ready(event)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.is_owned {
            self.shared.abandon_call(self.call);
        }
    }
}

/// Has a call in `State::running` for as long as it exists.
struct Running<'a>(&'a ToServer, CallId);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).running.retain(|call| *call != self.1);
    }
}

impl ToServer {
    async fn attempt(&self, request: Request) -> Result<Response> {
        let (request, attempt) = {
            let mut state = lock(&self.state);
            if state.is_over {
                return Err(cancelled());
            }
            state.attempts.begin(self.shared.now(), request)?
        };
        let mut started = Started::new(&self.shared, request, self.progress.is_some());
        let _running = self.mark_running(started.call);
        let outcome = loop {
            match (poll_fn(|cx| started.poll(cx.waker())).await, &self.progress) {
                (CallEvent::Progress(report), Some(progress)) => drop(progress.send(*report).await),
                (CallEvent::Listening(honoured), _) => {
                    let _earlier = lock(&self.state).listener.replace((started, honoured));
                    break Ok(Response::Empty);
                }
                (CallEvent::Done(outcome), _) => break outcome,
                _ => {}
            }
        };
        lock(&self.state).attempts.end(attempt, &outcome);
        outcome
    }

    fn mark_running(&self, call: CallId) -> Running<'_> {
        let mut state = lock(&self.state);
        state.running.push(call);
        state.last = Some(call);
        let is_over = state.is_over;
        // The middleware may have moved this to another task, and the caller's deadline must stop.
        let caller = state.waker.take();
        drop(state);
        wake(caller);
        if is_over {
            self.shared.send(Command::Cancel(call));
        }
        Running(self, call)
    }

    /// Cancels what is under way, so that the middleware sees that as its outcome.
    fn cancel(&self) {
        let mut state = lock(&self.state);
        state.is_over = true;
        let listener = state.listener.as_ref().map(|(started, _)| started.call);
        let calls = Vec::from_iter(state.running.iter().copied().chain(listener));
        let caller = state.waker.take();
        drop(state);
        calls
            .into_iter()
            .for_each(|call| self.shared.send(Command::Cancel(call)));
        wake(caller);
    }
}

impl Sender for ToServer {
    fn send(self: Arc<Self>, request: Request) -> Boxed<Result<Response>> {
        Box::pin(async move { self.attempt(request).await })
    }

    #[cfg(feature = "group")]
    fn name_in_group(&self) -> Option<&str> {
        self.shared.name_in_group.as_deref()
    }

    #[cfg(feature = "tracing")]
    fn protocol_version(&self) -> Option<sansmcp_core::model::ProtocolVersion> {
        Some(self.shared.state().negotiated.as_ref()?.protocol_version)
    }
}

impl Intercepted {
    #[cold]
    pub(super) fn new(shared: &Arc<Shared>, request: Request, wants_progress: bool) -> Self {
        let (reports, progress) = async_channel::bounded(1);
        let state = State {
            attempts: Attempts::new(shared.now(), &request, &shared.limits),
            running: Vec::new(),
            last: None,
            listener: None,
            is_over: false,
            waker: None,
        };
        let sender = Arc::new(ToServer {
            shared: shared.clone(),
            progress: wants_progress.then_some(reports),
            state: Mutex::new(state),
        });
        let middleware = catch_panic(shared.layers.run(request, sender.clone()));
        let panicked = |panic| Err(invalid(format!("the middleware panicked: {panic}")));
        Self {
            middleware: Some(Box::pin(async move {
                middleware.await.unwrap_or_else(panicked)
            })),
            outcome: None,
            progress: Box::pin(progress),
            deadline: None,
            sender,
        }
    }

    /// That of the last request that was sent for it.
    pub(super) fn id(&self) -> Option<CallId> {
        lock(&self.sender.state).last
    }

    pub(super) fn attach(&self, handle: &CancelHandle) {
        let sender = Arc::downgrade(&self.sender);
        handle.on_cancel(move || sender.upgrade().iter().for_each(|sender| sender.cancel()));
    }

    /// Runs the middleware as far as it gets. Ready once there is an outcome.
    pub(super) fn advance(&mut self, waker: &Waker) -> Poll<()> {
        if let Some(middleware) = &mut self.middleware {
            let outcome = match middleware.poll(&mut Context::from_waker(waker)) {
                Poll::Ready(outcome) => outcome,
                Poll::Pending => Err(ready!(self.poll_deadline(waker))),
            };
            self.outcome = Some(outcome);
            self.middleware = None;
            self.deadline = None;
        }
        Poll::Ready(())
    }

    /// Ready if the middleware waits with no request under way, and is to be given up.
    fn poll_deadline(&mut self, waker: &Waker) -> Poll<Error> {
        let shared = &self.sender.shared;
        let mut state = lock(&self.sender.state);
        register(&mut state.waker, waker);
        let is_sending = !state.running.is_empty();
        let is_over = state.is_over;
        let last = state.last;
        let wait = state.attempts.wait(shared.now());
        drop(state);
        // Each wait has its own time, so one from before the last request is over.
        self.deadline.take_if(|deadline| Some(deadline.call) < last);
        if is_sending {
            return Poll::Pending;
        }
        if is_over {
            return Poll::Ready(cancelled());
        }
        let deadline = self
            .deadline
            .get_or_insert_with(|| Started::new(shared, wait, false));
        match ready!(deadline.poll(waker)) {
            CallEvent::Done(Err(error)) => Poll::Ready(error),
            _ => Poll::Ready(cancelled()),
        }
    }

    /// Gives the call's progress, and then its end. A listener comes with the id of its call.
    pub(super) fn poll_event(&mut self, waker: &Waker) -> Poll<(Option<CallId>, CallEvent)> {
        let _ = self.advance(waker);
        if let Poll::Ready(Some(progress)) =
            self.progress.poll_next(&mut Context::from_waker(waker))
        {
            return Poll::Ready((None, CallEvent::Progress(Box::new(progress))));
        }
        let Some(outcome) = self.outcome.take() else {
            return Poll::Pending;
        };
        let mut state = lock(&self.sender.state);
        let outcome = outcome.map_err(|error| state.attempts.conclude(error));
        Poll::Ready(match state.listener.take_if(|_| outcome.is_ok()) {
            Some((mut started, honoured)) => {
                started.is_owned = false;
                (Some(started.call), CallEvent::Listening(honoured))
            }
            None => (None, CallEvent::Done(outcome)),
        })
    }
}

/// The middleware may have moved a request to another task, which must not outlive the call.
impl Drop for Intercepted {
    fn drop(&mut self) {
        self.middleware = None;
        self.sender.cancel();
    }
}
