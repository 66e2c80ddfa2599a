//! Where each call's news waits for its caller.

use crate::sync::keep;
use sansmcp_core::internal::IdMap;
use sansmcp_core::model::{Change, Filter, Progress};
use sansmcp_core::{CallId, Error, ErrorKind, Instant, Response, Result};
use std::collections::{BTreeSet, VecDeque};
use std::task::Waker;

/// A caller who falls this far behind misses the oldest reports.
const MAX_PROGRESS: usize = 4096;
/// A server chooses the length of a report's message and of a changed URI.
const MAX_BYTES: usize = 16 << 20;

pub(crate) enum News {
    Progress(Box<Progress>),
    Listening(Box<Filter>),
    Change(Change),
    Done(Result<Response>),
}

pub(crate) struct Slots {
    by_call: IdMap<CallId, Slot>,
    unfinished: usize,
    held: usize,
    /// When the held results are given out whatever the observers are doing.
    held_until: Option<Instant>,
    /// How many distinct changes may wait. Without a limit, equal ones are kept too.
    waiting_changes: Option<usize>,
}

struct Slot {
    waker: Option<Waker>,
    result: Option<Result<Response>>,
    /// It counts among the unfinished.
    pending: bool,
    /// Its result waits for the observers.
    held: bool,
    /// It was made by an observer, so it cannot wait for them.
    is_observers: bool,
    takes_progress: bool,
    backlog: Option<Box<Backlog>>,
}

#[derive(Default)]
struct Backlog {
    progress: VecDeque<Progress>,
    honoured: Option<Filter>,
    changes: VecDeque<Change>,
    distinct: BTreeSet<Change>,
    bytes: usize,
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

impl Backlog {
    fn next_progress(&mut self) -> Option<Progress> {
        self.progress
            .pop_front()
            .inspect(|progress| self.bytes -= progress_bytes(progress))
    }

    fn next(&mut self) -> Option<News> {
        if let Some(progress) = self.next_progress() {
            return Some(News::Progress(Box::new(progress)));
        }
        if let Some(honoured) = self.honoured.take() {
            return Some(News::Listening(Box::new(honoured)));
        }
        None
    }

    fn next_change(&mut self) -> Option<Change> {
        let change = self.changes.pop_front()?;
        self.distinct.remove(&change);
        self.bytes -= change_bytes(&change);
        Some(change)
    }
}

impl Slots {
    pub(super) fn new(waiting_changes: usize) -> Self {
        Self {
            by_call: IdMap::default(),
            unfinished: 0,
            held: 0,
            held_until: None,
            waiting_changes: Some(waiting_changes),
        }
    }

    #[cfg(feature = "recording")]
    pub(crate) fn keep_every_change(&mut self) {
        self.waiting_changes = None;
    }

    /// The calls that wait for the server, other than listeners that it has acknowledged.
    #[inline]
    pub(crate) fn unfinished(&self) -> usize {
        self.unfinished
    }

    #[inline]
    pub(super) fn open(&mut self, call: CallId, takes_progress: bool, is_observers: bool) {
        self.unfinished += 1;
        self.by_call.push(
            call,
            Slot {
                waker: None,
                result: None,
                pending: true,
                held: false,
                is_observers,
                takes_progress,
                backlog: None,
            },
        );
    }

    pub(super) fn remove(&mut self, call: CallId) {
        if let Some(slot) = self.by_call.remove(call) {
            self.unfinished -= usize::from(slot.pending);
            self.held -= usize::from(slot.held);
        }
    }

    /// With `held_until`, the result waits for [`release`](Self::release), or until then.
    #[inline]
    pub(super) fn finish(
        &mut self,
        call: CallId,
        result: Result<Response>,
        held_until: Option<Instant>,
    ) -> Option<Waker> {
        let slot = self.by_call.get_mut(call)?;
        self.unfinished -= usize::from(std::mem::take(&mut slot.pending));
        slot.result.get_or_insert(result);
        if held_until.is_none() || slot.is_observers {
            return slot.waker.take();
        }
        if self.held == 0 {
            self.held_until = held_until;
        }
        (slot.held, self.held) = (true, self.held + 1);
        None
    }

    pub(super) fn fail_unfinished(&mut self, error: &Error) -> Vec<Waker> {
        let calls = self
            .by_call
            .keys_where(|slot| slot.pending || slot.result.is_none());
        calls
            .into_iter()
            .filter_map(|call| self.finish(call, Err(error.clone()), None))
            .collect()
    }

    pub(super) fn release(&mut self, call: CallId) -> Option<Waker> {
        let slot = self.by_call.get_mut(call).filter(|slot| slot.held)?;
        (slot.held, self.held) = (false, self.held - 1);
        slot.waker.take()
    }

    pub(crate) fn held_until(&self) -> Option<Instant> {
        self.held_until.filter(|_| self.held > 0)
    }

    pub(crate) fn release_all(&mut self) -> Vec<Waker> {
        let calls = self.by_call.keys_where(|slot| slot.held);
        calls
            .into_iter()
            .filter_map(|call| self.release(call))
            .collect()
    }

    pub(crate) fn progress(&mut self, call: CallId, progress: Progress) -> Option<Waker> {
        let slot = self
            .by_call
            .get_mut(call)
            .filter(|slot| slot.takes_progress)?;
        let backlog = slot.backlog.get_or_insert_default();
        while (backlog.progress.len() >= MAX_PROGRESS || backlog.bytes > MAX_BYTES)
            && backlog.next_progress().is_some()
        {}
        backlog.bytes += progress_bytes(&progress);
        backlog.progress.push_back(progress);
        slot.waker.take()
    }

    pub(crate) fn listening(&mut self, call: CallId, honoured: Filter) -> Option<Waker> {
        let slot = self.by_call.get_mut(call)?;
        self.unfinished -= usize::from(std::mem::take(&mut slot.pending));
        slot.backlog.get_or_insert_default().honoured = Some(honoured);
        slot.waker.take()
    }

    /// Also says whether the listener has fallen too far behind, and must be ended.
    pub(crate) fn change(&mut self, call: CallId, change: Change) -> (Option<Waker>, bool) {
        let Some(slot) = self
            .by_call
            .get_mut(call)
            .filter(|slot| slot.result.is_none())
        else {
            return (None, false);
        };
        let backlog = slot.backlog.get_or_insert_default();
        if self.waiting_changes.is_some() && backlog.distinct.contains(&change) {
            return (None, false);
        }
        let is_passed =
            |limit: &usize| backlog.changes.len() >= *limit || backlog.bytes > MAX_BYTES;
        let passed = self.waiting_changes.filter(is_passed);
        let overflowed = passed.is_some();
        if let Some(limit) = passed {
            let message = format!(
                "the listener fell behind: over the limit `waiting_changes` of {limit}, or 16 MiB"
            );
            slot.result = Some(Err(Error::new(ErrorKind::Limit, message)));
        } else {
            backlog.bytes += change_bytes(&change);
            backlog.distinct.insert(change.clone());
            backlog.changes.push_back(change);
        }
        (slot.waker.take(), overflowed)
    }

    /// Whether [`take`](Self::take) has something. It keeps `waker` for the next news.
    #[inline]
    pub(crate) fn has_news(&mut self, call: CallId, waker: &Waker) -> bool {
        self.by_call.get_mut(call).is_none_or(|slot| {
            keep(&mut slot.waker, waker);
            let has_progress = slot
                .backlog
                .as_ref()
                .is_some_and(|backlog| !backlog.progress.is_empty());
            has_progress || (!slot.pending && !slot.held)
        })
    }

    /// Whether the call has timed out or been cancelled.
    pub(crate) fn is_given_up(&self, call: CallId) -> bool {
        let result = self.by_call.get(call).and_then(|slot| slot.result.as_ref());
        matches!(result, Some(Err(error)) if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Cancelled))
    }

    pub(crate) fn is_finished(&self, call: CallId) -> bool {
        self.by_call
            .get(call)
            .is_none_or(|slot| !slot.pending && !slot.held)
    }

    /// Takes the call's next news, or else keeps `waker`. After [`News::Done`] the slot is gone.
    /// Changes are left for when the caller is `listening`.
    #[inline]
    pub(crate) fn take(
        &mut self,
        call: CallId,
        listening: bool,
        waker: Option<&Waker>,
    ) -> Option<News> {
        let slot = self.by_call.get_mut(call)?;
        if let Some(backlog) = &mut slot.backlog
            && let Some(news) = backlog
                .next()
                .or_else(|| listening.then(|| backlog.next_change())?.map(News::Change))
        {
            return Some(news);
        }
        if slot.result.is_some() && !slot.held && !slot.pending {
            return self.by_call.remove(call)?.result.map(News::Done);
        }
        if let Some(waker) = waker {
            keep(&mut slot.waker, waker);
        }
        None
    }
}
