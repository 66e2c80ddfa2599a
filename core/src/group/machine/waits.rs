//! The callers who wait for one server, with their deadlines.

use super::list::Topic;
use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::Instant;
use alloc::collections::BTreeMap;
use core::time::Duration;

/// What a caller waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// What it says of itself is known, or it has failed. This starts nothing.
    Described,
    /// Its tools are known, or it has failed. This starts nothing.
    Settled,
    /// It can be sent requests. This starts it, also after a failure.
    Connected,
    /// The same, and it has been asked for its tools.
    Running,
    /// A list is up to date. An idle server is started only if its catalog lacks the list.
    Listed(Topic),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitId(u64);

/// How a wait has ended.
#[derive(Debug)]
pub enum Waited {
    /// The goal was reached after so long.
    Reached(Duration),
    Failed(Error),
    /// The server has left the group. Another may have taken its name.
    Left,
}

pub(super) struct Wait {
    pub(super) goal: Goal,
    /// The number of the listing that must have ended.
    pub(super) listing: Option<u64>,
    timeout: Option<Duration>,
    /// A caller has no access to the server's clock, so this is set at the next poll.
    since: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Waits {
    open: BTreeMap<WaitId, Wait>,
    ended: BTreeMap<WaitId, Waited>,
    last_id: u64,
    now: Instant,
    has_news: bool,
}

impl Waits {
    pub(super) fn open(
        &mut self,
        goal: Goal,
        listing: Option<u64>,
        timeout: Option<Duration>,
    ) -> WaitId {
        self.last_id += 1;
        let wait = Wait {
            goal,
            listing,
            timeout,
            since: None,
        };
        self.open.insert(WaitId(self.last_id), wait);
        WaitId(self.last_id)
    }

    pub(super) fn take(&mut self, id: WaitId) -> Option<Waited> {
        self.ended.remove(&id)
    }

    pub(super) fn abandon(&mut self, id: WaitId) {
        self.open.remove(&id);
        self.ended.remove(&id);
    }

    /// One that has ended counts until its caller has taken it, so that the server is not stopped in between.
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.ended.is_empty()
    }

    /// Whether one of them cannot end unless the server is started.
    pub(super) fn needs_server(&self) -> bool {
        self.open
            .values()
            .any(|wait| !matches!(wait.goal, Goal::Described | Goal::Settled))
    }

    /// Whether one has ended since this was last asked.
    pub(super) fn take_news(&mut self) -> bool {
        core::mem::take(&mut self.has_news)
    }

    /// Ends those that `outcome` has one for. It is told how long each has taken.
    pub(super) fn end(&mut self, outcome: impl Fn(&Wait, Duration) -> Option<Waited>) {
        self.open.retain(|id, wait| {
            let elapsed = self.now - wait.since.unwrap_or(self.now);
            let Some(outcome) = outcome(wait, elapsed) else {
                return true;
            };
            self.ended.insert(*id, outcome);
            self.has_news = true;
            false
        });
    }

    pub(super) fn set_time(&mut self, now: Instant) {
        self.now = now;
        for wait in self.open.values_mut() {
            wait.since.get_or_insert(now);
        }
    }

    pub(super) fn end_overdue(&mut self, server: &str) {
        self.end(|wait, elapsed| {
            let timeout = wait.timeout.filter(|timeout| *timeout <= elapsed)?;
            let why = format!("timed out after waiting {timeout:?} for the server `{server}`");
            Some(Waited::Failed(Error::new(ErrorKind::Timeout, why)))
        });
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        let deadlines = self
            .open
            .values()
            .filter_map(|wait| Some(wait.since? + wait.timeout?));
        deadlines.min()?.if_reachable()
    }
}
