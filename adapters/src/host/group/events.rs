//! The stream of what happens in a group.

use super::members::Members;
use super::queue::EventQueue;
use crate::client::Flavor;
use crate::connection::observers::{Observation, Tap};
use crate::sync::register;
use futures_lite::Stream;
use sansmcp_core::group::{Event, EventKind};
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// A group's events. This is an `Iterator` on the blocking flavor, and a `Stream` on the others.
///
/// It begins with each server's current status, and ends once the group has been closed. A reader that falls
/// thousands of events behind loses logs, warnings and stderr first, and then the oldest events.
#[must_use = "dropping it ends the stream"]
pub struct Events<F: Flavor> {
    members: Arc<Members>,
    queue: u64,
    flavor: PhantomData<F>,
}

impl<F: Flavor> Events<F> {
    pub(super) fn new(members: &Arc<Members>) -> Self {
        let queue = members.change(|state| {
            let mut queue = EventQueue::default();
            for (_, server) in state.machine.members() {
                queue.push(&Event::new(server.name(), server.last_event()), None);
            }
            let number = state
                .queues
                .last_key_value()
                .map_or(0, |(last, _)| last + 1);
            state.queues.insert(number, queue);
            number
        });
        Self {
            members: members.clone(),
            queue,
            flavor: PhantomData,
        }
    }

    /// Returns the next event if there is one, without waiting. Use it in a loop that checks once per frame.
    pub fn try_recv(&mut self) -> Option<Event> {
        match self.poll_event(Waker::noop()) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    pub(crate) fn poll_event(&mut self, waker: &Waker) -> Poll<Option<Event>> {
        self.members.change(|state| {
            let has_ended = state.has_ended();
            let Some(queue) = state.queues.get_mut(&self.queue) else {
                return Poll::Ready(None);
            };
            match queue.pop() {
                None if !has_ended => {
                    register(&mut queue.waker, waker);
                    Poll::Pending
                }
                event => Poll::Ready(event),
            }
        })
    }
}

#[cfg(not(target_family = "wasm"))]
impl Iterator for Events<crate::runtime::blocking::Blocking> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        futures_lite::future::block_on(std::future::poll_fn(|cx| self.poll_event(cx.waker())))
    }
}

#[cfg(all(feature = "smol", not(target_family = "wasm")))]
impl Stream for Events<crate::runtime::smol::Async> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.poll_event(cx.waker())
    }
}

impl Stream for Events<crate::runtime::hosted::Hosted> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.poll_event(cx.waker())
    }
}

impl<F: Flavor> Drop for Events<F> {
    fn drop(&mut self) {
        let _queue = self
            .members
            .change(|state| state.queues.remove(&self.queue));
    }
}

impl<F: Flavor> fmt::Debug for Events<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// Makes events of a server's logs, warnings and stderr.
pub(super) fn tap(members: &Arc<Members>, server: &str) -> Tap {
    // The group holds the connection, which holds this.
    let members = Arc::downgrade(members);
    let server = server.to_owned();
    Arc::new(move |observation| {
        let kind = match observation {
            Observation::Log(message) => EventKind::Log(message.clone()),
            Observation::Warning(warning) => EventKind::Warning(warning.clone()),
            Observation::Stderr(line) => EventKind::Stderr(line.clone()),
            _ => return,
        };
        if let Some(members) = members.upgrade()
            && members.read(|state| !state.queues.is_empty())
        {
            let bytes = observation.bytes();
            members.change(|state| state.publish(&Event::new(&server, kind), Some(bytes)));
        }
    })
}
