//! A simulated server as a deployment: a balancer before up to three replicas, with sessions, cookies and tokens.
//!
//! This file has what happens to its exchanges, and `requests` what each request is answered with.

mod exchange;
mod requests;

pub use exchange::{Exchange, Part};

use super::agenda::Agenda;
use super::engine::PeerId;
use super::ledger::Fault;
use super::scenario::Scenario;
use super::state::{Frame, Health, Output, State};
use crate::model::ProtocolVersion;
use crate::prelude::*;
use crate::time::Instant;
use alloc::collections::{BTreeMap, BTreeSet};
use bytes::Bytes;
use core::time::Duration;
use exchange::Open;
use serde_json::Value;

pub(super) struct Deployment {
    /// When each replica is back from being replaced.
    replicas: Vec<Instant>,
    /// Its responses are event streams even where JSON would do. In a legacy session they can be resumed.
    always_streams: bool,
    /// How an unknown session is refused: with which status, and whether with the request's id.
    refusal: (u16, bool),
    /// The replica of each legacy session.
    sessions: BTreeMap<PeerId, usize>,
    expired_tokens: BTreeSet<Vec<u8>>,
    arriving: Agenda<(Exchange, Box<http::Request<Bytes>>)>,
    open: BTreeMap<Exchange, Open>,
    /// What belongs to a legacy stream that is not open just now, until the client comes back for it.
    missed: Vec<Frame>,
}

/// Takes messages on its one stream, as 2024-11-05 has it.
fn has_one_stream(state: &State) -> bool {
    state.engine.version() == ProtocolVersion::V2024_11_05
}

impl Deployment {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self {
            replicas: vec![Instant::ZERO; 1 + scenario.below(3)],
            always_streams: scenario.chance(0.5),
            refusal: (scenario.one_of([404, 400]), scenario.chance(0.25)),
            sessions: BTreeMap::new(),
            expired_tokens: BTreeSet::new(),
            arriving: Agenda::default(),
            open: BTreeMap::new(),
            missed: Vec::new(),
        }
    }

    pub(super) fn begin(&mut self, state: &mut State, request: http::Request<Bytes>) -> Exchange {
        let id = state.engine.next_number();
        state.engine.ledger.requests += 1;
        self.open.insert(id, Open::default());
        let delay = Duration::from_millis(state.scenario.one_of([0, 0, 30]));
        self.arriving
            .plan(state.now + delay, (id, Box::new(request)));
        id
    }

    /// A request arrives even if its exchange has been aborted on the way.
    pub(super) fn abort(&mut self, state: &mut State, id: Exchange) {
        let Some(Open {
            route: Some((peer, within)),
            ..
        }) = self.open.remove(&id)
        else {
            return;
        };
        state.note("-->", format!("closes the exchange for {within}"));
        match (state.engine.version().is_modern(), within.is_null()) {
            (true, _) => {
                state.engine.cancel(peer, &within);
                state.engine.forget(peer, false);
            }
            (false, true) if has_one_stream(state) => self.end_session(state, peer, false),
            (false, _) => state.engine.mark_abandoned(peer, &within),
        }
    }

    pub(super) fn has_output(&self) -> bool {
        self.open.values().any(|open| !open.parts.is_empty())
    }

    pub(super) fn poll(&mut self, state: &mut State, id: Exchange) -> Option<Part> {
        let open = self.open.get_mut(&id)?;
        let (part, run) = open.parts.pop_front()?;
        run.into_iter()
            .for_each(|run| state.engine.mark_delivered(state.now, run));
        if open.has_ended && open.parts.is_empty() {
            self.open.remove(&id);
        }
        Some(part)
    }

    pub(super) fn next_time(&self, state: &State) -> Option<Instant> {
        self.arriving
            .next_time()
            .filter(|_| state.health != Health::Stalled)
    }

    /// Takes the requests that have arrived by now.
    pub(super) fn advance(&mut self, state: &mut State) {
        while self.next_time(state).is_some()
            && let Some((id, request)) = self.arriving.pop(state.now)
        {
            let was_open = self.open.remove(&id);
            let mut open = Open::default();
            self.serve(state, &request, &mut open);
            if was_open.is_some() {
                self.open.insert(id, open);
            }
            for frame in core::mem::take(&mut self.missed) {
                self.send(state, frame);
            }
        }
    }

    pub(super) fn on_output(&mut self, state: &mut State, output: Output) {
        match output {
            Output::Frame(frame) => self.send(state, frame),
            Output::Death(frame) => self.fail_to_send(state, frame),
        }
    }

    fn exchange_of(&mut self, state: &State, frame: &Frame) -> Option<&mut Open> {
        let within = if has_one_stream(state) {
            &Value::Null
        } else {
            &frame.within
        };
        let is_its = |open: &&mut Open| {
            open.route
                .as_ref()
                .is_some_and(|route| route.0 == frame.peer && route.1 == *within)
        };
        self.open.values_mut().find(is_its)
    }

    fn send(&mut self, state: &mut State, frame: Frame) {
        /// A client need never come back for them.
        const MAX_MISSED: usize = 64;
        let always_streams = self.always_streams;
        let Some(open) = self.exchange_of(state, &frame) else {
            if self.sessions.contains_key(&frame.peer) && self.missed.len() < MAX_MISSED {
                self.missed.push(frame);
            }
            return;
        };
        state.note("<--", &frame.bytes);
        let is_last = frame.is_response && !has_one_stream(state);
        if is_last && !open.has_head && (!always_streams || frame.status != 200) {
            open.whole(frame.status, frame.bytes, frame.run);
        } else {
            open.open_events();
            open.body([b"data: ", &*frame.bytes, b"\n\n"].concat(), frame.run);
            if is_last {
                open.end(Part::Complete, None);
            }
        }
        if is_last && state.engine.version().is_modern() {
            state.engine.forget(frame.peer, false);
        }
    }

    /// The connection that was to carry `frame` fails, or a replica is replaced.
    fn fail_to_send(&mut self, state: &mut State, frame: Frame) {
        let way = state.scenario.below(4);
        let Some(open) = self.exchange_of(state, &frame).filter(|_| way < 3) else {
            self.replace_a_replica(state);
            return self.send(state, frame);
        };
        if way == 1 && !open.has_head {
            let status = state.scenario.one_of([502, 408, 500, 504]);
            state.commit(Fault::Death, &format!("a gateway answers {status}"));
            return open.whole(status, "<html>upstream failed", None);
        }
        state.commit(Fault::Death, "a connection breaks");
        if way == 2 {
            open.open_events();
            open.body(
                [b"data: ", &frame.bytes[..frame.bytes.len() / 2]].concat(),
                None,
            );
        }
        open.end(Part::Broken, None);
        match has_one_stream(state) {
            true => self.end_session(state, frame.peer, false),
            false => self.send(state, frame),
        }
    }

    /// The new one knows no session. The old one may finish its work first.
    fn replace_a_replica(&mut self, state: &mut State) {
        let replica = state.scenario.below(self.replicas.len());
        let is_abrupt = state.scenario.chance(0.3);
        state.commit(
            Fault::Death,
            &format!(
                "replica {replica} {}",
                if is_abrupt { "dies" } else { "is replaced" }
            ),
        );
        self.replicas[replica] =
            state.now + Duration::from_millis(state.scenario.one_of([0, 0, 2000]));
        self.end_replica(state, replica, is_abrupt);
    }

    fn end_replica(&mut self, state: &mut State, replica: usize, is_abrupt: bool) {
        let sessions = Vec::from_iter(
            self.sessions
                .iter()
                .filter(|(_, own)| **own == replica)
                .map(|(peer, _)| *peer),
        );
        for peer in sessions {
            self.end_session(state, peer, !is_abrupt);
        }
        for open in self
            .open
            .values_mut()
            .filter(|open| is_abrupt && open.replica == Some(replica))
        {
            open.route
                .iter()
                .for_each(|(peer, _)| state.engine.forget(*peer, false));
            open.end(Part::Broken, None);
        }
    }

    pub(super) fn end_all(&mut self, state: &mut State) {
        (0..self.replicas.len()).for_each(|replica| self.end_replica(state, replica, true));
    }

    fn end_session(&mut self, state: &mut State, peer: PeerId, finishes_its_work: bool) {
        self.sessions.remove(&peer);
        self.missed.retain(|frame| frame.peer != peer);
        state.engine.forget(peer, finishes_its_work);
        let is_cut = |open: &&mut Open| {
            open.route
                .as_ref()
                .is_some_and(|route| route.0 == peer && (route.1.is_null() || !finishes_its_work))
        };
        self.open
            .values_mut()
            .filter(is_cut)
            .for_each(|open| open.end(Part::Broken, None));
    }
}
