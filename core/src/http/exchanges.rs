//! The exchanges that are under way: their ids, their deadlines, and the requests that they serve.

use super::body::Body;
use super::outbound::{Outbound, Purpose};
use crate::id_map::IdMap;
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::RequestId;
use alloc::collections::{BTreeMap, BTreeSet};
use core::mem;
use core::time::Duration;

/// A server can make the client answer at will, so the exchanges for that are bounded.
const MAX_NOTICES: usize = 16;
/// How long a body may go on after what was wanted of it, before its connection is given up.
pub(super) const DRAIN: Duration = Duration::from_millis(100);

/// Names one HTTP request and its response. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExchangeId(u64);

#[derive(Default)]
pub(super) struct Exchanges {
    open: IdMap<ExchangeId, Box<Exchange>>,
    begun: u64,
    /// The exchange in which each JSON-RPC request is to be answered.
    by_request: BTreeMap<RequestId, ExchangeId>,
    /// The requests whose exchanges are over, and that are to be answered on a shared stream.
    accepted: BTreeSet<RequestId>,
    deadlines: BTreeSet<(Instant, ExchangeId)>,
    notices: usize,
}

pub(super) struct Exchange {
    pub(super) outbound: Outbound,
    /// The number of the token that it bore.
    pub(super) token: u64,
    pub(super) progress: Progress,
    deadline: Option<Instant>,
}

pub(super) enum Progress {
    AwaitingHead,
    Reading(http::Response<()>, Body),
    /// What was wanted has come. The rest is read only to keep the connection.
    Draining,
}

impl Exchanges {
    pub(super) fn begin(&mut self, outbound: Outbound, token: u64) -> ExchangeId {
        self.begun += 1;
        let id = ExchangeId(self.begun);
        if let Some(request) = outbound.purpose.request() {
            self.by_request.insert(request, id);
        }
        self.notices += usize::from(matches!(outbound.purpose, Purpose::Notice(_)));
        self.open.push(
            id,
            Box::new(Exchange {
                outbound,
                token,
                progress: Progress::AwaitingHead,
                deadline: None,
            }),
        );
        id
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: ExchangeId) -> Option<&mut Exchange> {
        self.open.get_mut(id).map(|exchange| &mut **exchange)
    }

    pub(super) fn of_request(&self, request: RequestId) -> Option<ExchangeId> {
        self.by_request.get(&request).copied()
    }

    pub(super) fn get(&self, id: ExchangeId) -> Option<&Exchange> {
        self.open.get(id).map(|exchange| &**exchange)
    }

    pub(super) fn ids_where(&self, test: impl Fn(&Exchange) -> bool) -> Vec<ExchangeId> {
        self.open.keys_where(|exchange| test(exchange))
    }

    pub(super) fn any(&self, test: impl Fn(&Exchange) -> bool) -> bool {
        self.open.iter().any(|(_, exchange)| test(exchange))
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn has_room_for_notices(&self) -> bool {
        self.notices < MAX_NOTICES
    }

    /// Gives an exchange no longer than until `deadline`.
    pub(super) fn limit(&mut self, id: ExchangeId, deadline: Instant) {
        let Some(exchange) = self.open.get_mut(id) else {
            return;
        };
        if exchange.deadline.is_none_or(|earlier| deadline < earlier) {
            if let Some(earlier) = exchange.deadline.replace(deadline) {
                self.deadlines.remove(&(earlier, id));
            }
            self.deadlines.insert((deadline, id));
        }
    }

    /// Nothing more is wanted of an exchange but its connection.
    pub(super) fn drain(&mut self, now: Instant, id: ExchangeId) {
        if let Some(exchange) = self.open.get_mut(id) {
            exchange.progress = Progress::Draining;
            self.limit(id, now + DRAIN);
        }
    }

    pub(super) fn remove(&mut self, id: ExchangeId) -> Option<Box<Exchange>> {
        let exchange = self.open.remove(id)?;
        if let Some(deadline) = exchange.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        if let Some(request) = exchange.outbound.purpose.request() {
            self.by_request.remove(&request);
        }
        self.notices -= usize::from(matches!(exchange.outbound.purpose, Purpose::Notice(_)));
        Some(exchange)
    }

    pub(super) fn accept(&mut self, request: RequestId) {
        self.accepted.insert(request);
    }

    pub(super) fn forget_accepted(&mut self, request: RequestId) {
        self.accepted.remove(&request);
    }

    pub(super) fn take_accepted(&mut self) -> BTreeSet<RequestId> {
        mem::take(&mut self.accepted)
    }

    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    /// An exchange whose time is up. It stays so until it is removed.
    pub(super) fn expired(&self, now: Instant) -> Option<ExchangeId> {
        self.deadlines
            .first()
            .filter(|(due, _)| *due <= now)
            .map(|(_, id)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::ZERO;

    #[test]
    fn a_deadline_only_ever_comes_sooner_and_goes_with_its_exchange() {
        let mut exchanges = Exchanges::default();
        let id = exchanges.begin(Outbound::call(1), 0);
        exchanges.limit(id, NOW + 9 * DRAIN);
        exchanges.drain(NOW, id);
        exchanges.limit(id, NOW + 5 * DRAIN);
        assert_eq!(
            (exchanges.expired(NOW), exchanges.expired(NOW + DRAIN)),
            (None, Some(id))
        );
        assert_eq!(exchanges.of_request(RequestId(1)), Some(id));
        assert!(exchanges.remove(id).is_some());
        assert_eq!(
            (exchanges.due(), exchanges.of_request(RequestId(1))),
            (None, None)
        );
    }

    #[test]
    fn only_so_many_notices_are_under_way() {
        let mut exchanges = Exchanges::default();
        let ids = [(); MAX_NOTICES].map(|()| exchanges.begin(Outbound::response(), 0));
        assert!(!exchanges.has_room_for_notices());
        exchanges.remove(ids[3]);
        assert!(exchanges.has_room_for_notices());
    }
}
