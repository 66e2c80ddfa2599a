use super::flavor::Flavor;
use crate::connection::{CallEvent, Shared};
use sansmcp_core::model::{Change, Filter, Json, Notification};
use sansmcp_core::{CallId, ErrorKind, Response, Result};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

/// The changes that a server announces, or the notifications of a [`stream`](crate::Client::stream). It is an
/// `Iterator` on the blocking client and a `Stream` on smol. On the hosted client it has an async `next`.
///
/// It ends without an error if the server ends it cleanly, or if it is cancelled. If the connection is lost or the
/// client is closed, its last item is the error. Identical changes that have not been read yet are merged. Dropping
/// the listener unsubscribes.
#[must_use = "dropping a listener unsubscribes"]
pub struct Listener<F: Flavor, T = Change> {
    shared: Arc<Shared>,
    /// Until it has ended.
    call: Option<CallId>,
    honoured: Filter,
    into_item: fn(CallEvent) -> Option<T>,
    result: Option<Json>,
    flavor: PhantomData<F>,
}

impl<F: Flavor> Listener<F> {
    pub(crate) fn of_changes(
        shared: &Arc<Shared>,
        call: Option<CallId>,
        event: CallEvent,
    ) -> Result<Self> {
        Self::new(shared, call, event, |event| match event {
            CallEvent::Change(change) => Some(change),
            _ => None,
        })
    }

    /// The part of the filter that the server agreed to announce.
    pub fn honoured(&self) -> &Filter {
        &self.honoured
    }
}

impl<F: Flavor> Listener<F, Notification> {
    pub(crate) fn of_stream(
        shared: &Arc<Shared>,
        call: Option<CallId>,
        event: CallEvent,
    ) -> Result<Self> {
        Self::new(shared, call, event, |event| match event {
            CallEvent::Streamed(notification) => Some(*notification),
            _ => None,
        })
    }

    /// The request's result, once the stream has ended with one.
    pub fn result(&self) -> Option<&Json> {
        self.result.as_ref()
    }
}

impl<F: Flavor, T> Listener<F, T> {
    fn new(
        shared: &Arc<Shared>,
        call: Option<CallId>,
        event: CallEvent,
        into_item: fn(CallEvent) -> Option<T>,
    ) -> Result<Self> {
        let (call, honoured) = match event {
            CallEvent::Listening(honoured) => (call, *honoured),
            CallEvent::Done(Err(error)) => return Err(error),
            _ => (None, Filter::new()),
        };
        Ok(Self {
            shared: shared.clone(),
            call,
            honoured,
            into_item,
            result: None,
            flavor: PhantomData,
        })
    }

    pub(crate) fn poll_item(&mut self, waker: &Waker) -> Poll<Option<Result<T>>> {
        while let Some(call) = self.call {
            let event = ready!(self.shared.poll_call(call, waker));
            let CallEvent::Done(outcome) = event else {
                match (self.into_item)(event) {
                    Some(item) => return Poll::Ready(Some(Ok(item))),
                    None => continue,
                }
            };
            self.call = None;
            match outcome {
                Ok(Response::Raw(result)) => self.result = Some(result),
                Err(error) if error.kind() != ErrorKind::Cancelled => {
                    return Poll::Ready(Some(Err(error)));
                }
                _ => {}
            }
        }
        Poll::Ready(None)
    }
}

impl<F: Flavor, T> Drop for Listener<F, T> {
    fn drop(&mut self) {
        if let Some(call) = self.call {
            self.shared.abandon_call(call);
        }
    }
}

impl<F: Flavor, T> fmt::Debug for Listener<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener")
            .field("honoured", &self.honoured)
            .finish_non_exhaustive()
    }
}
