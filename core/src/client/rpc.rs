//! JSON-RPC's books: which ids are in use, which responses are awaited, and what has gone out.
//!
//! It knows nothing of what a request means. A request's frame stays here until the transport
//! takes it, so one that is withdrawn before then is never sent, and its fate is known.

use super::link::{Channel, Notice, Outgoing, Route, Sender};
use super::response::Shape;
use crate::error::{Fate, RpcError};
use crate::id_map::IdMap;
use crate::json::member;
use crate::prelude::*;
use crate::wire::RequestId;
use crate::wire::read::Response;
use alloc::collections::{BTreeSet, VecDeque};
use core::mem;

#[derive(Default)]
pub(super) struct Rpc {
    /// The transport is told when a request is over, since it keeps something for each.
    tells_ends: bool,
    last_id: u64,
    awaited: IdMap<RequestId, Awaited>,
    queue: VecDeque<Queued>,
    /// So many at the front of the queue are requests that a full transport has passed over.
    passed_over: usize,
    /// How many frames the transport has taken.
    taken: u64,
    /// The last of them, if that is a request.
    last_taken: Option<RequestId>,
    /// The last id from before the last notice, while that notice is not known to have been taken well.
    before_notice: Option<u64>,
    /// Requests that were given up and not answered. The server may still work on them, and ask about them.
    abandoned: BTreeSet<RequestId>,
}

struct Awaited {
    sender: Sender,
    shape: Shape,
    delivery: Delivery,
    /// It stays open for as long as it is wanted, so no response is expected.
    is_standing: bool,
    /// What became of it so far, while the HTTP machine holds it back, as for a token.
    held: Option<Fate>,
}

enum Delivery {
    Queued(Vec<u8>, Option<Box<Route>>),
    /// It was the frame with this number, counted from 1, and followed this request if it followed one.
    Taken(u64, Option<RequestId>),
}

enum Queued {
    Request(RequestId),
    Other(Outgoing),
}

impl Rpc {
    pub(super) fn new(tells_ends: bool) -> Self {
        Self {
            tells_ends,
            ..Self::default()
        }
    }

    /// The id for the frame that is next given to [`send_request`](Self::send_request).
    #[inline]
    pub(super) fn next_id(&self) -> RequestId {
        RequestId(self.last_id + 1)
    }

    /// `shape` is what its result is to be decoded as.
    #[inline]
    pub(super) fn send_request(
        &mut self,
        sender: Sender,
        shape: Shape,
        frame: Vec<u8>,
        route: Option<Box<Route>>,
    ) {
        let id = self.next_id();
        self.last_id = id.0;
        self.awaited.push(
            id,
            Awaited {
                sender,
                shape,
                delivery: Delivery::Queued(frame, route),
                is_standing: false,
                held: self.tells_ends.then_some(Fate::Unsent),
            },
        );
        self.queue.push_back(Queued::Request(id));
    }

    pub(super) fn send_notice(&mut self, frame: Vec<u8>, notice: Notice) {
        self.before_notice = Some(self.last_id);
        self.tell(Outgoing::Notice { frame, notice });
    }

    /// Queues an order for the transport, behind the frames so far.
    pub(super) fn tell(&mut self, outgoing: Outgoing) {
        self.queue.push_back(Queued::Other(outgoing));
    }

    #[inline]
    pub(super) fn poll_outgoing(&mut self) -> Option<Outgoing> {
        loop {
            match self.queue.pop_front()? {
                Queued::Request(id) => {
                    self.passed_over = self.passed_over.saturating_sub(1);
                    let Some(awaited) = self.awaited.get_mut(id) else {
                        continue;
                    };
                    self.taken += 1;
                    let taken = Delivery::Taken(self.taken, self.last_taken.replace(id));
                    if let Delivery::Queued(frame, route) =
                        mem::replace(&mut awaited.delivery, taken)
                    {
                        return Some(Outgoing::Request { frame, route });
                    }
                }
                Queued::Other(outgoing) => {
                    self.taken += u64::from(matches!(outgoing, Outgoing::Notice { .. }));
                    self.last_taken = None;
                    return Some(outgoing);
                }
            }
        }
    }

    /// Queues the last frame that was taken again, if that is a request which is still awaited.
    pub(super) fn take_back(&mut self, frame: Vec<u8>) -> Result<(), Vec<u8>> {
        let last = self
            .last_taken
            .and_then(|id| Some((id, self.awaited.get_mut(id)?)));
        let Some((id, awaited)) = last else {
            return Err(frame);
        };
        if let Delivery::Taken(_, before) =
            mem::replace(&mut awaited.delivery, Delivery::Queued(frame, None))
        {
            self.taken -= 1;
            self.last_taken = before;
        }
        self.queue.push_front(Queued::Request(id));
        self.passed_over += 1;
        Ok(())
    }

    /// Like [`poll_outgoing`](Self::poll_outgoing), but requests stay. Only an answer or a
    /// cancellation overtakes them: anything else that is queued behind them takes them along.
    pub(super) fn poll_urgent(&mut self) -> Option<Outgoing> {
        if self.passed_over > 2 * self.awaited.len() {
            self.queue.retain(
                |queued| !matches!(queued, Queued::Request(id) if self.awaited.get(*id).is_none()),
            );
            self.passed_over = 0;
        }
        while let Queued::Request(_) = self.queue.get(self.passed_over)? {
            self.passed_over += 1;
        }
        if let Queued::Other(Outgoing::Notice { notice, .. }) = &self.queue[self.passed_over]
            && (notice.method.is_none() || notice.about.is_some())
        {
            let notice = self.queue.remove(self.passed_over)?;
            self.queue.push_front(notice);
        }
        self.poll_outgoing()
    }

    #[inline]
    pub(super) fn shape(&self, id: RequestId) -> Option<Shape> {
        self.awaited.get(id).map(|awaited| awaited.shape)
    }

    pub(super) fn sender(&self, id: RequestId) -> Option<Sender> {
        self.awaited.get(id).map(|awaited| awaited.sender)
    }

    /// What would be known of a request if it were withdrawn now.
    pub(super) fn fate(&self, id: RequestId) -> Option<Fate> {
        self.awaited.get(id).map(|awaited| awaited.fate(self.taken))
    }

    #[cfg(feature = "http")]
    #[inline]
    pub(super) fn set_held(&mut self, id: RequestId, held: Option<Fate>) {
        if let Some(awaited) = self.awaited.get_mut(id) {
            awaited.held = held;
        }
    }

    pub(super) fn set_standing(&mut self, id: RequestId) {
        if let Some(awaited) = self.awaited.get_mut(id) {
            awaited.is_standing = true;
        }
    }

    /// The requests whose response may come at any moment, oldest first.
    pub(super) fn expected(&self) -> impl Iterator<Item = (RequestId, Sender)> {
        let expected = self.awaited.iter().filter(|(_, awaited)| {
            !awaited.is_standing && matches!(awaited.delivery, Delivery::Taken(..))
        });
        expected.map(|(id, awaited)| (id, awaited.sender))
    }

    /// The request that a response is for, also if that is no longer awaited.
    pub(super) fn addressee(
        &mut self,
        response: &Response<'_>,
        channel: Channel,
    ) -> Option<RequestId> {
        let named = response
            .id
            .and_then(RequestId::parse)
            .filter(|id| (1..=self.last_id).contains(&id.0));
        match (channel.request(), named, response.outcome) {
            // An error in a request's HTTP reply is that request's, whatever its id.
            (Some(request), _, Err(_)) => Some(request),
            (_, Some(id), _) => Some(id),
            (Some(request), None, _) if response.id.is_none() => Some(request),
            (None, None, Err(error)) if response.tagged => self.blame(error),
            _ => None,
        }
    }

    /// The request that an error without a usable id must be for, if that can be told.
    fn blame(&mut self, error: &str) -> Option<RequestId> {
        let [oldest, next] = {
            let mut expected = self.expected();
            [expected.next(), expected.next()]
        };
        let (id, Sender::Call(_)) = oldest? else {
            return oldest.map(|(id, _)| id);
        };
        // JSON-RPC 2.0, section 5: these two have a null id, since the request could not be read.
        let code = member(error, "code")?.get().parse().ok()?;
        let is_unreadable = matches!(code, RpcError::PARSE_ERROR | RpcError::INVALID_REQUEST);
        // Some servers answer notifications in this way.
        (self.before_notice.take().is_none() && next.is_none() && is_unreadable).then_some(id)
    }

    /// Takes a request off the books that has its response, or that the transport has given up.
    #[inline]
    pub(super) fn remove(&mut self, id: RequestId) -> Option<Sender> {
        let awaited = self.awaited.remove(id)?;
        self.before_notice.take_if(|before| *before < id.0);
        if self.tells_ends {
            self.tell(Outgoing::Answered(id));
        }
        Some(awaited.sender)
    }

    /// Takes a request off the books whose response is no longer wanted.
    pub(super) fn withdraw(&mut self, id: RequestId) {
        if self.awaited.remove(id).is_some() && self.tells_ends {
            self.tell(Outgoing::Abandoned(id));
        }
    }

    pub(super) fn abandon(&mut self, id: RequestId) {
        const MAX_ABANDONED: usize = 1024;
        // No request has the id 0, so no response ever takes that one out.
        let is_full = self.abandoned.len() >= MAX_ABANDONED;
        self.abandoned
            .insert(if is_full { RequestId(0) } else { id });
    }

    pub(super) fn on_late_response(&mut self, id: RequestId) {
        self.abandoned.remove(&id);
    }

    pub(super) fn has_abandoned(&self) -> bool {
        !self.abandoned.is_empty()
    }

    pub(super) fn withdraw_openings(&mut self) {
        for id in self
            .awaited
            .keys_where(|awaited| matches!(awaited.sender, Sender::Negotiator(_)))
        {
            self.withdraw(id);
        }
    }

    /// The stream has ended, and the last `unsent` frames that it took never reached the server.
    /// Gives every request that was awaited, with its fate.
    pub(super) fn lose_all(&mut self, unsent: usize) -> Vec<(Sender, Fate)> {
        let delivered = self.taken.saturating_sub(unsent as u64);
        self.queue.clear();
        self.abandoned.clear();
        self.passed_over = 0;
        let awaited = mem::take(&mut self.awaited);
        awaited
            .iter()
            .map(|(_, awaited)| (awaited.sender, awaited.fate(delivered)))
            .collect()
    }
}

impl Awaited {
    /// `delivered` is the number of the last frame that may have reached the server.
    fn fate(&self, delivered: u64) -> Fate {
        match self.delivery {
            Delivery::Taken(number, _) if number <= delivered => self.held.unwrap_or(Fate::Unknown),
            _ => Fate::Unsent,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::event::CallId;

    fn send(rpc: &mut Rpc) -> RequestId {
        let id = rpc.next_id();
        rpc.send_request(Sender::Call(CallId(id.0)), Shape::Raw, b"{}".into(), None);
        id
    }

    fn notify(rpc: &mut Rpc) {
        rpc.send_notice(
            Vec::new(),
            Notice {
                method: None,
                version: None,
                about: None,
            },
        );
    }

    fn blamed(rpc: &mut Rpc) -> Option<RequestId> {
        let error = Response {
            text: "",
            id: None,
            outcome: Err(r#"{"code":-32700}"#),
            tagged: true,
            flaw: None,
        };
        rpc.addressee(&error, Channel::Shared)
    }

    #[test]
    fn a_request_that_is_withdrawn_before_it_is_taken_is_never_sent() {
        let mut rpc = Rpc::default();
        let [first, second] = [send(&mut rpc), send(&mut rpc)];
        assert!(rpc.poll_outgoing().is_some());
        assert_eq!(
            [first, second].map(|id| rpc.fate(id)),
            [Some(Fate::Unknown), Some(Fate::Unsent)]
        );
        rpc.withdraw(second);
        assert!(rpc.poll_outgoing().is_none());
    }

    #[test]
    fn requests_are_taken_back_in_their_order_but_not_past_a_notice() {
        let mut rpc = Rpc::default();
        let early = send(&mut rpc);
        notify(&mut rpc);
        let [first, second] = [send(&mut rpc), send(&mut rpc)];
        while rpc.poll_outgoing().is_some() {}
        let outcomes = ["2", "1", "notice"].map(|frame| rpc.take_back(frame.into()).is_ok());
        assert_eq!(outcomes, [true, true, false]);
        assert_eq!(
            [early, first, second].map(|id| rpc.fate(id).unwrap()),
            [Fate::Unknown, Fate::Unsent, Fate::Unsent]
        );
        assert!(rpc.poll_urgent().is_none());
        for expected in [b"1", b"2"] {
            assert!(
                matches!(rpc.poll_outgoing(), Some(Outgoing::Request { frame, .. }) if frame == expected)
            );
        }
    }

    #[test]
    fn a_full_transport_takes_answers_and_takes_requests_only_before_the_end() {
        let mut rpc = Rpc::default();
        let [kept, withdrawn] = [send(&mut rpc), send(&mut rpc)];
        notify(&mut rpc);
        assert!(matches!(
            [rpc.poll_urgent(), rpc.poll_urgent()],
            [Some(Outgoing::Notice { .. }), None]
        ));
        assert_eq!(rpc.fate(kept), Some(Fate::Unsent));
        rpc.withdraw(withdrawn);
        rpc.tell(Outgoing::Close);
        assert!(matches!(
            [rpc.poll_urgent(), rpc.poll_urgent(), rpc.poll_urgent()],
            [Some(Outgoing::Request { .. }), Some(Outgoing::Close), None]
        ));
    }

    #[test]
    fn a_notification_does_not_overtake_a_request() {
        let mut rpc = Rpc::default();
        send(&mut rpc);
        rpc.send_notice(
            Vec::new(),
            Notice {
                method: Some("x/y".into()),
                version: None,
                about: None,
            },
        );
        assert!(matches!(
            [rpc.poll_urgent(), rpc.poll_urgent()],
            [
                Some(Outgoing::Request { .. }),
                Some(Outgoing::Notice { .. })
            ]
        ));
    }

    #[test]
    fn requests_that_end_behind_a_full_transport_leave_nothing() {
        let mut rpc = Rpc::default();
        for _ in 0..1000 {
            let id = send(&mut rpc);
            assert!(rpc.poll_urgent().is_none());
            rpc.withdraw(id);
        }
        assert!(rpc.queue.len() <= 3);
    }

    #[test]
    fn the_frames_that_never_arrived_are_counted_with_the_notices_among_them() {
        let mut rpc = Rpc::default();
        send(&mut rpc);
        send(&mut rpc);
        notify(&mut rpc);
        while rpc.poll_outgoing().is_some() {}
        send(&mut rpc);
        let fates = rpc.lose_all(2).into_iter().map(|(_, fate)| fate);
        assert!(fates.eq([Fate::Unknown, Fate::Unsent, Fate::Unsent]));
        assert!(rpc.poll_outgoing().is_none());
    }

    #[test]
    fn an_error_without_an_id_is_blamed_on_a_request_only_if_nothing_else_can_have_caused_it() {
        let mut rpc = Rpc::default();
        let [listener, call] = [send(&mut rpc), send(&mut rpc)];
        while rpc.poll_outgoing().is_some() {}
        // This one is yet to be sent, so it has caused nothing.
        send(&mut rpc);
        assert_eq!(blamed(&mut rpc), None);
        rpc.set_standing(listener);
        notify(&mut rpc);
        assert_eq!([blamed(&mut rpc), blamed(&mut rpc)], [None, Some(call)]);
    }
}
