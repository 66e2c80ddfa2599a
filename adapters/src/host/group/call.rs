//! A tool's call through a group, from its options to its result.

use super::members::Members;
use super::routing::{Caller, Routed, RoutedCall, Router};
use crate::client::{CancelHandle, Flavor, ProgressCallback, late_option};
use crate::error::{cancelled, invalid};
use crate::sync::signal;
use futures_lite::FutureExt;
use futures_lite::future::Boxed;
use sansmcp_core::group::GroupTool;
use sansmcp_core::model::{CallToolResult, Progress};
use sansmcp_core::{Request, Result};
use serde::Serialize;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

/// Makes what the caller gets of a call's outcome. There is a tool if one was called.
pub(super) type IntoValue<T> = fn(&Members, Option<&GroupTool>, Result<CallToolResult>) -> T;

/// A tool call through a [`Group`](super::Group). It works like a client's [`Call`](crate::Call), and has the same
/// options.
///
/// Its timeouts also cover the start of its server, but not the wait for approval. Dropping it cancels it.
///
/// ```
/// # fn f(group: sansmcp::group::Group<sansmcp::blocking::Blocking>, call: sansmcp::group::ToolCall) {
/// let result = group
///     .dispatch(&call)
///     .total_timeout(std::time::Duration::from_secs(30))
///     .on_progress(|report| eprintln!("{}", report.progress))
///     .wait();
/// # }
/// ```
#[must_use = "a call does nothing until it is waited for or awaited"]
pub struct GroupCall<'a, T, F: Flavor> {
    members: Arc<Members>,
    stage: Stage<F>,
    on_progress: Option<ProgressCallback<'a>>,
    cancel_handle: CancelHandle,
    into_value: IntoValue<T>,
}

enum Stage<F: Flavor> {
    /// The request has only the options so far.
    Unsent(Box<(Caller, Request)>),
    /// It ends in a call that has been started.
    Routing(Boxed<Result<Routed<F>>>),
    Routed(Result<Routed<F>>),
    Done,
}

impl<'a, T, F: Flavor> GroupCall<'a, T, F> {
    pub(super) fn new(
        members: &Arc<Members>,
        caller: Result<Caller>,
        into_value: IntoValue<T>,
    ) -> Self {
        Self {
            members: members.clone(),
            stage: match caller {
                Ok(caller) => Stage::Unsent(Box::new((caller, Request::call_tool("", ())))),
                Err(error) => Stage::Routed(Err(error)),
            },
            on_progress: None,
            cancel_handle: CancelHandle::new(),
            into_value,
        }
    }

    /// Takes the options that were collected on a client's call.
    pub(super) fn with_options(
        mut self,
        options: Result<(Request, Option<ProgressCallback<'a>>)>,
    ) -> Self {
        match options {
            Ok((request, on_progress)) => {
                self.on_progress = on_progress;
                self.with(|_| request)
            }
            Err(error) => {
                self.stage = Stage::Routed(Err(error));
                self
            }
        }
    }

    fn with(mut self, option: impl FnOnce(Request) -> Request) -> Self {
        self.stage = match mem::replace(&mut self.stage, Stage::Done) {
            Stage::Unsent(unsent) => Stage::Unsent(Box::new((unsent.0, option(unsent.1)))),
            Stage::Routing(_) | Stage::Routed(Ok(_)) => {
                self.cancel_handle.cancel();
                Stage::Routed(Err(late_option()))
            }
            ended => ended,
        };
        self
    }

    /// See [`Call::timeout`](crate::Call::timeout).
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|request| request.timeout(timeout))
    }

    /// See [`Call::total_timeout`](crate::Call::total_timeout).
    pub fn total_timeout(self, timeout: Duration) -> Self {
        self.with(|request| request.total_timeout(timeout))
    }

    /// See [`Call::meta`](crate::Call::meta).
    pub fn meta(self, meta: impl Serialize) -> Self {
        self.with(|request| request.meta(meta))
    }

    /// See [`Call::header`](crate::Call::header).
    pub fn header(self, name: &str, value: &str) -> Self {
        self.with(|request| request.header(name, value))
    }

    /// See [`Call::on_progress`](crate::Call::on_progress).
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'a) -> Self {
        self.on_progress = Some(Box::new(report));
        self.with(Request::with_progress)
    }

    /// Returns a handle with which another thread or task can cancel the call, even while it waits for its server
    /// or for approval.
    pub fn cancel_handle(&self) -> CancelHandle {
        self.cancel_handle.clone()
    }

    /// Sends the call as soon as its server is running and the call is approved. You can wait for the result later.
    pub fn start(mut self) -> Self {
        if let Stage::Unsent(unsent) = &self.stage {
            let tool_name = unsent.0.tool_name();
            if self.poll_routing(Waker::noop()).is_pending() {
                self.route_in_background(&tool_name);
            }
        }
        self
    }

    /// Has the task of the tool's server go on with the routing, since nobody may poll this call for a while.
    fn route_in_background(&mut self, tool_name: &str) {
        let Stage::Routing(routing) = mem::replace(&mut self.stage, Stage::Done) else {
            return;
        };
        let (sender, outcome) = async_channel::bounded(1);
        let mut background = Some(async move { drop(sender.try_send(routing.await)) }.boxed());
        self.members.change(|state| {
            let id = state.machine.id_of(state.machine.owner_of(tool_name)?)?;
            state
                .slots
                .get_mut(&id)?
                .started_calls
                .extend(background.take());
            state.wake_task(id);
            Some(())
        });
        self.stage = Stage::Routing(Box::pin(async move {
            // The server has gone meanwhile, so this ends at once.
            if let Some(background) = background {
                background.await;
            }
            outcome.recv().await.unwrap_or_else(|_| Err(cancelled()))
        }));
    }

    /// See [`Call::try_wait`](crate::Call::try_wait).
    pub fn try_wait(&mut self) -> Option<T> {
        if matches!(self.stage, Stage::Done) {
            return None;
        }
        match self.poll_result(Waker::noop()) {
            Poll::Ready(value) => Some(value),
            Poll::Pending => None,
        }
    }

    fn routing(&self, caller: Caller, request: Request) -> Boxed<Result<Routed<F>>> {
        let routing = Router::route(self.members.clone(), caller, request);
        let wants_progress = self.on_progress.is_some();
        let cancel_handle = self.cancel_handle.clone();
        let (cancel, cancellation) = signal();
        // Until the call takes the handle over.
        let kept = cancel.clone();
        cancel_handle.on_cancel(move || cancel.fire());
        Box::pin(async move {
            let _kept = kept;
            let routed = cancellation
                .interrupt(routing)
                .await
                .ok_or_else(cancelled)??;
            let Routed::Call(mut routed) = routed else {
                return Ok(routed);
            };
            if wants_progress {
                routed.call = routed.call.on_progress(drop);
            }
            routed.call = routed.call.cancelled_by(cancel_handle).start();
            Ok(Routed::Call(routed))
        })
    }

    fn poll_routing(&mut self, waker: &Waker) -> Poll<()> {
        self.stage = match mem::replace(&mut self.stage, Stage::Done) {
            Stage::Unsent(unsent) => Stage::Routing(self.routing(unsent.0, unsent.1)),
            other => other,
        };
        if let Stage::Routing(routing) = &mut self.stage {
            self.stage = Stage::Routed(ready!(routing.poll(&mut Context::from_waker(waker))));
        }
        Poll::Ready(())
    }

    fn poll_result(&mut self, waker: &Waker) -> Poll<T> {
        ready!(self.poll_routing(waker));
        let value = match &mut self.stage {
            Stage::Routed(Ok(Routed::Call(routed))) => {
                let RoutedCall { tool, call, .. } = &mut **routed;
                let on_progress = self
                    .on_progress
                    .as_deref_mut()
                    .map(|callback| callback as _);
                (self.into_value)(
                    &self.members,
                    Some(tool),
                    ready!(call.poll_result(waker, on_progress)),
                )
            }
            Stage::Routed(Ok(Routed::Reply(result))) => {
                (self.into_value)(&self.members, None, Ok(mem::take(result)))
            }
            Stage::Routed(Err(error)) => (self.into_value)(&self.members, None, Err(error.clone())),
            _ => (self.into_value)(
                &self.members,
                None,
                Err(invalid("the call's result has already been taken")),
            ),
        };
        self.stage = Stage::Done;
        Poll::Ready(value)
    }
}

#[cfg(not(target_family = "wasm"))]
impl<T> GroupCall<'_, T, crate::runtime::blocking::Blocking> {
    /// Makes the call, and blocks until it ends.
    pub fn wait(self) -> T {
        futures_lite::future::block_on(self)
    }
}

impl<T, F: Flavor> Future for GroupCall<'_, T, F> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.poll_result(cx.waker())
    }
}

impl<T, F: Flavor> Drop for GroupCall<'_, T, F> {
    fn drop(&mut self) {
        // The routing may be going on in the background.
        if let Stage::Routing(_) = self.stage {
            self.cancel_handle.cancel();
        }
    }
}

impl<T, F: Flavor> fmt::Debug for GroupCall<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupCall").finish_non_exhaustive()
    }
}
