//! What waits to be sent: for its time, for a token, for the end of the handshake, or for room.
//!
//! Every message and stream passes through here, so that one place decides when it goes. Only the
//! steps of a sign-in and the DELETE of a session do not, since those must not wait for a token.

use super::outbound::{Outbound, Purpose};
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::RequestId;
use alloc::collections::{BTreeMap, VecDeque};
use core::mem;
use core::time::Duration;

/// A server can make the client answer at will, so the answers that wait are bounded.
const MAX_NOTICES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Backlog {
    notices: VecDeque<Outbound>,
    streams: VecDeque<Outbound>,
    requests: VecDeque<Outbound>,
    /// By their time, and then by their order.
    delayed: BTreeMap<(Instant, u64), Outbound>,
    delays: u64,
}

/// Which kinds may go out just now. A stream always may.
#[derive(Clone, Copy)]
pub(super) struct Gates {
    pub(super) notices: bool,
    pub(super) requests: bool,
}

impl Backlog {
    pub(super) fn push(&mut self, outbound: Outbound) {
        match outbound.purpose {
            Purpose::Request(_) => self.requests.push_back(outbound),
            Purpose::Notice(_) => self.notices.push_back(outbound),
            _ => self.streams.push_back(outbound),
        }
    }

    pub(super) fn push_after(&mut self, now: Instant, wait: Duration, outbound: Outbound) {
        if wait.is_zero() {
            return self.push(outbound);
        }
        self.delays += 1;
        self.delayed.insert((now + wait, self.delays), outbound);
    }

    pub(super) fn has_room_for_notices(&self) -> bool {
        self.notices.len() < MAX_NOTICES
    }

    /// Whether anything waits other than for its time.
    #[inline]
    pub(super) fn has_waiting(&self) -> bool {
        !(self.requests.is_empty() && self.notices.is_empty() && self.streams.is_empty())
    }

    /// Whether anything waits that was refused for its token.
    pub(super) fn has_denied(&self) -> bool {
        let mut waiting = self
            .notices
            .iter()
            .chain(&self.streams)
            .chain(&self.requests);
        waiting.any(|outbound| outbound.denials > 0)
    }

    /// Notices go first, since one of them ends the handshake.
    pub(super) fn pop(&mut self, gates: Gates) -> Option<Outbound> {
        if gates.notices && !self.notices.is_empty() {
            return self.notices.pop_front();
        }
        if gates.requests && self.streams.is_empty() {
            return self.requests.pop_front();
        }
        self.streams.pop_front()
    }

    /// Takes out all that waits other than for its time.
    pub(super) fn take_waiting(&mut self) -> impl Iterator<Item = Outbound> + use<> {
        [&mut self.notices, &mut self.streams, &mut self.requests]
            .map(mem::take)
            .into_iter()
            .flatten()
    }

    /// Takes out the requests, which are yet to be sent.
    pub(super) fn take_requests(&mut self) -> Vec<Outbound> {
        mem::take(&mut self.requests).into()
    }

    /// What waits to be sent for `request`: the request itself, or the resumption of its stream.
    pub(super) fn of_request(&self, request: RequestId) -> Option<&Outbound> {
        let mut waiting = self
            .requests
            .iter()
            .chain(&self.streams)
            .chain(self.delayed.values());
        waiting.find(|outbound| outbound.purpose.request() == Some(request))
    }

    pub(super) fn forget_request(&mut self, request: RequestId) {
        // Requests mostly end in the order in which they began.
        let is_it = |outbound: &Outbound| outbound.purpose.request() == Some(request);
        match self.requests.iter().position(is_it) {
            Some(position) => drop(self.requests.remove(position)),
            None => {
                self.streams.retain(|outbound| !is_it(outbound));
                self.delayed.retain(|_, outbound| !is_it(outbound));
            }
        }
    }

    pub(super) fn forget(&mut self, unwanted: impl Fn(&Outbound) -> bool) {
        for queue in [&mut self.notices, &mut self.streams, &mut self.requests] {
            queue.retain(|outbound| !unwanted(outbound));
        }
        self.delayed.retain(|_, outbound| !unwanted(outbound));
    }

    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        self.delayed.first_key_value().map(|((due, _), _)| *due)
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        while let Some(entry) = self
            .delayed
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let outbound = entry.remove();
            self.push(outbound);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: Gates = Gates {
        notices: true,
        requests: true,
    };

    #[test]
    fn a_closed_gate_holds_only_its_own_kind() {
        let mut backlog = Backlog::default();
        backlog.push(Outbound::call(1));
        backlog.push(Outbound::without_body(Purpose::Push));
        backlog.push(Outbound::response());
        let mut next = |notices, requests| {
            backlog
                .pop(Gates { notices, requests })
                .map(|next| next.purpose)
        };
        assert!(matches!(next(false, false), Some(Purpose::Push)));
        assert!(next(false, false).is_none());
        assert!(matches!(next(true, true), Some(Purpose::Notice(_))));
        assert!(matches!(next(false, true), Some(Purpose::Request(_))));
    }

    #[test]
    fn what_is_delayed_goes_at_its_time_unless_it_is_forgotten() {
        let (mut backlog, later) = (Backlog::default(), Instant::ZERO + Duration::from_secs(1));
        backlog.push_after(Instant::ZERO, later - Instant::ZERO, Outbound::call(1));
        backlog.push_after(Instant::ZERO, later - Instant::ZERO, Outbound::call(2));
        backlog.forget_request(RequestId(1));
        assert!(backlog.pop(OPEN).is_none() && backlog.due() == Some(later));
        backlog.handle_timeout(later);
        assert_eq!(
            backlog.pop(OPEN).unwrap().purpose.request(),
            Some(RequestId(2))
        );
        assert!(!backlog.has_waiting() && backlog.due().is_none());
    }
}
