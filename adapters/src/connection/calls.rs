//! Where the events of one call wait for its caller.

use crate::sync::register;
use sansmcp_core::model::{Change, Filter, Notification, Progress};
use sansmcp_core::{Error, ErrorKind, Response, Result};
use std::collections::{BTreeSet, VecDeque};
use std::task::{Poll, Waker};

/// A caller who falls this far behind misses the oldest reports.
const MAX_PROGRESS: usize = 4096;
/// A server chooses the length of a report's message, a changed URI and a notification.
const MAX_BYTES: usize = 16 << 20;

pub(crate) enum CallEvent {
    Progress(Box<Progress>),
    /// The server has acknowledged a `listen`, for this part of its filter. A stream has this from its start.
    Listening(Box<Filter>),
    Change(Change),
    Streamed(Box<Notification>),
    Done(Result<Response>),
}

pub(crate) struct CallSlot {
    pub(super) waker: Option<Waker>,
    pub(super) is_from_observer: bool,
    wants_progress: bool,
    result: Option<Result<Response>>,
    /// Boxed, since most calls have nothing but a result.
    backlog: Option<Box<Backlog>>,
}

#[derive(Default)]
struct Backlog {
    progress: VecDeque<Progress>,
    honoured: Option<Filter>,
    changes: VecDeque<Change>,
    distinct_changes: BTreeSet<Change>,
    streamed: VecDeque<Notification>,
    bytes: usize,
}

impl CallSlot {
    #[inline]
    pub(super) fn new(wants_progress: bool, is_from_observer: bool) -> Self {
        Self {
            waker: None,
            is_from_observer,
            wants_progress,
            result: None,
            backlog: None,
        }
    }

    /// Only the first result counts.
    #[inline]
    pub(super) fn finish(&mut self, result: Result<Response>) {
        self.result.get_or_insert(result);
    }

    pub(super) fn push_progress(&mut self, progress: Progress) {
        if !self.wants_progress {
            return;
        }
        let backlog = self.backlog.get_or_insert_default();
        while (backlog.progress.len() >= MAX_PROGRESS || backlog.bytes > MAX_BYTES)
            && backlog.pop_progress().is_some()
        {}
        backlog.bytes += progress_bytes(&progress);
        backlog.progress.push_back(progress);
    }

    pub(super) fn acknowledge(&mut self, honoured: Filter) {
        self.backlog.get_or_insert_default().honoured = Some(honoured);
    }

    /// With a `limit`, equal changes count as one, and passing it ends the listener. Returns false if that happened.
    pub(super) fn push_change(&mut self, change: Change, limit: Option<usize>) -> bool {
        let backlog = self.backlog.get_or_insert_default();
        if self.result.is_some() || (limit.is_some() && backlog.distinct_changes.contains(&change))
        {
            return true;
        }
        let Some(backlog) = self.backlog_with_room(limit) else {
            return false;
        };
        backlog.bytes += change_bytes(&change);
        backlog.distinct_changes.insert(change.clone());
        backlog.changes.push_back(change);
        true
    }

    /// The same for a notification of a stream, none of which is merged.
    pub(super) fn push_streamed(
        &mut self,
        notification: Notification,
        limit: Option<usize>,
    ) -> bool {
        if self.result.is_some() {
            return true;
        }
        let Some(backlog) = self.backlog_with_room(limit) else {
            return false;
        };
        backlog.bytes += notification_bytes(&notification);
        backlog.streamed.push_back(notification);
        true
    }

    /// Ends the call if the backlog is full.
    fn backlog_with_room(&mut self, limit: Option<usize>) -> Option<&mut Backlog> {
        let backlog = self.backlog.get_or_insert_default();
        let waiting = backlog.changes.len() + backlog.streamed.len();
        let Some(limit) = limit.filter(|limit| waiting >= *limit || backlog.bytes > MAX_BYTES)
        else {
            return Some(backlog);
        };
        let message = format!(
            "the listener fell behind: over the limit `waiting_changes` of {limit}, or 16 MiB"
        );
        self.result
            .get_or_insert(Err(Error::new(ErrorKind::Limit, message)));
        None
    }

    /// The result comes last, after all that is in the backlog.
    #[inline]
    pub(super) fn poll_event(&mut self, waker: &Waker) -> Poll<CallEvent> {
        let earlier = self.backlog.as_mut().and_then(|backlog| backlog.pop());
        if let Some(event) = earlier.or_else(|| self.result.take().map(CallEvent::Done)) {
            return Poll::Ready(event);
        }
        register(&mut self.waker, waker);
        Poll::Pending
    }

    /// Whether the call has its result, or a `listen` its acknowledgement.
    pub(crate) fn is_finished(&self) -> bool {
        self.result.is_some()
            || self
                .backlog
                .as_ref()
                .is_some_and(|backlog| backlog.honoured.is_some())
    }

    /// Whether the call has timed out or been cancelled.
    pub(crate) fn is_given_up(&self) -> bool {
        let error = self
            .result
            .as_ref()
            .and_then(|result| result.as_ref().err());
        error.is_some_and(|error| matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Cancelled))
    }
}

impl Backlog {
    fn pop(&mut self) -> Option<CallEvent> {
        if let Some(progress) = self.pop_progress() {
            return Some(CallEvent::Progress(Box::new(progress)));
        }
        if let Some(honoured) = self.honoured.take() {
            return Some(CallEvent::Listening(Box::new(honoured)));
        }
        if let Some(notification) = self.streamed.pop_front() {
            self.bytes -= notification_bytes(&notification);
            return Some(CallEvent::Streamed(Box::new(notification)));
        }
        let change = self.changes.pop_front()?;
        self.distinct_changes.remove(&change);
        self.bytes -= change_bytes(&change);
        Some(CallEvent::Change(change))
    }

    fn pop_progress(&mut self) -> Option<Progress> {
        let progress = self.progress.pop_front()?;
        self.bytes -= progress_bytes(&progress);
        Some(progress)
    }
}

fn progress_bytes(progress: &Progress) -> usize {
    let extra: usize = progress
        .extra
        .iter()
        .map(|(key, value)| key.len() + value.as_str().len())
        .sum();
    extra + progress.message.as_ref().map_or(0, String::len)
}

fn change_bytes(change: &Change) -> usize {
    if let Change::Resource(uri) = change {
        uri.len()
    } else {
        0
    }
}

fn notification_bytes(notification: &Notification) -> usize {
    notification.method.len() + notification.params.as_str().len()
}
