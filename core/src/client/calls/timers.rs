//! When to look at which call again.
//!
//! Nearly every timer is cancelled long before it is due. So none is searched for: one that its
//! call has outgrown is dropped when it comes to the top.

use crate::client::event::CallId;
use crate::time::Instant;
use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

#[derive(Default)]
pub(super) struct Timers(BinaryHeap<Reverse<(Instant, CallId)>>);

impl Timers {
    #[inline]
    pub(super) fn set(&mut self, due: Instant, call: CallId) {
        self.0.push(Reverse((due, call)));
    }

    #[inline]
    pub(super) fn next(&self) -> Option<Instant> {
        self.0.peek().map(|Reverse((due, _))| *due)
    }

    pub(super) fn pop_due(&mut self, now: Instant) -> Option<(Instant, CallId)> {
        self.next().filter(|due| *due <= now)?;
        self.0.pop().map(|Reverse(timer)| timer)
    }

    /// Sees to it that the next timer is a live one, and that dead ones stay in step with `calls`.
    #[inline]
    pub(super) fn prune(&mut self, calls: usize, is_live: impl Fn(Instant, CallId) -> bool) {
        if calls == 0 {
            return self.0.clear();
        }
        let is_live = |Reverse((due, call)): &Reverse<(Instant, CallId)>| is_live(*due, *call);
        if self.0.len() > 2 * calls + 16 {
            // A call that is held and released again and again may have the same timer many times.
            let mut timers = core::mem::take(&mut self.0).into_vec();
            timers.retain(is_live);
            timers.sort_unstable();
            timers.dedup();
            self.0 = timers.into();
        }
        while self.0.peek().is_some_and(|timer| !is_live(timer)) {
            self.0.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use core::time::Duration;

    #[test]
    fn dead_timers_do_not_pile_up_behind_a_live_one() {
        let (mut timers, first) = (Timers::default(), CallId(1));
        for number in 1..1000 {
            timers.set(Instant::ZERO, first);
            timers.set(
                Instant::ZERO + Duration::from_secs(number),
                CallId(1 + number),
            );
            timers.prune(1, |_, call| call == first);
            assert!(timers.0.len() < 20);
        }
        assert_eq!(timers.pop_due(Instant::ZERO), Some((Instant::ZERO, first)));
    }
}
