//! When a call times out.
//!
//! 2026-07-28, Cancellation, "Timeouts": progress may renew a timeout, but there is always a
//! maximum. Neither runs while a person is being asked.

use crate::client::config::Limits;
use crate::client::request::Request;
use crate::client::verb::Verb;
use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::Instant;
use core::time::Duration;

pub(super) struct Deadline {
    /// When it times out unless there is progress.
    idle: Instant,
    /// When it times out whatever happens.
    total: Instant,
    /// A listener that the server has taken waits for nothing.
    is_lifted: bool,
    /// How many open questions have stopped the clock, and since when.
    holds: u32,
    held_since: Instant,
}

/// A request's timeouts: its own, or else the client's.
#[derive(Clone, Copy)]
pub(in crate::client) struct Timeouts {
    pub(in crate::client) idle: Duration,
    pub(in crate::client) total: Duration,
}

impl Timeouts {
    #[inline]
    pub(in crate::client) fn of(request: &Request, limits: &Limits) -> Self {
        let Some(options) = &request.options else {
            return Self {
                idle: limits.call_timeout,
                total: limits.total_timeout,
            };
        };
        if request.verb == Verb::Stream {
            return Self {
                idle: options.timeout.unwrap_or(Duration::MAX),
                total: options.total_timeout.unwrap_or(Duration::MAX),
            };
        }
        let idle = options.timeout.unwrap_or(limits.call_timeout);
        let total = limits
            .total_timeout
            .max(options.timeout.unwrap_or_default());
        Self {
            idle,
            total: options.total_timeout.unwrap_or(total),
        }
    }
}

impl Deadline {
    #[inline]
    pub(super) fn new(now: Instant, timeouts: Timeouts) -> Self {
        Self {
            idle: now + timeouts.idle,
            total: now + timeouts.total,
            is_lifted: false,
            holds: 0,
            held_since: now,
        }
    }

    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        (!self.is_lifted && !self.is_held()).then(|| self.idle.min(self.total))
    }

    /// Whether there is time to wait so long, and then to do something.
    pub(super) fn allows(&self, now: Instant, wait: Duration) -> bool {
        self.due().is_none_or(|due| now + wait < due)
    }

    /// Gives the call `timeout` anew from `now`.
    pub(super) fn extend(&mut self, now: Instant, timeout: Duration) {
        let from = if self.is_held() { self.held_since } else { now };
        self.idle = self.idle.max(from + timeout);
    }

    pub(super) fn hold(&mut self, now: Instant) {
        if !self.is_held() {
            self.held_since = now;
        }
        self.holds += 1;
    }

    pub(super) fn release(&mut self, now: Instant) {
        self.holds -= 1;
        if !self.is_held() {
            self.idle += now - self.held_since;
            self.total += now - self.held_since;
        }
    }

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.holds > 0
    }

    pub(super) fn lift(&mut self) {
        self.is_lifted = true;
    }

    pub(super) fn is_lifted(&self) -> bool {
        self.is_lifted
    }

    /// Sets a deadline that was lifted anew.
    pub(super) fn restore(&mut self, now: Instant, timeouts: Timeouts) {
        if self.is_lifted {
            *self = Self {
                holds: self.holds,
                ..Self::new(now, timeouts)
            };
        }
    }

    /// The error for having passed it.
    pub(super) fn error(&self, method: &str, Timeouts { idle, total }: Timeouts) -> Error {
        let why = match self.total < self.idle {
            true => format!("it had not finished after {total:?} (set by `total_timeout`)"),
            false => format!(
                "the server sent no answer and no progress for {idle:?} (set by `timeout` or `Limits::call_timeout`)"
            ),
        };
        Error::new(ErrorKind::Timeout, format!("{method} timed out: {why}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUTS: Timeouts = Timeouts {
        idle: Duration::from_secs(10),
        total: Duration::from_secs(25),
    };

    fn at(seconds: u64) -> Instant {
        Instant::ZERO + Duration::from_secs(seconds)
    }

    #[test]
    fn progress_renews_it_up_to_the_total() {
        let mut deadline = Deadline::new(at(0), TIMEOUTS);
        for (now, due, limit) in [(9, 19, "call_timeout"), (18, 25, "total_timeout")] {
            deadline.extend(at(now), TIMEOUTS.idle);
            assert_eq!(deadline.due(), Some(at(due)));
            assert!(deadline.error("a", TIMEOUTS).to_string().contains(limit));
        }
    }

    #[test]
    fn it_stands_still_from_the_first_question_to_the_last_answer() {
        let mut deadline = Deadline::new(at(0), TIMEOUTS);
        deadline.hold(at(4));
        deadline.hold(at(50));
        deadline.release(at(60));
        assert_eq!(deadline.due(), None);
        deadline.release(at(104));
        assert_eq!(deadline.due(), Some(at(110)));
    }
}
