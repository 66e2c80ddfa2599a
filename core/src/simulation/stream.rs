//! A simulated server as a subprocess: a byte stream with a frame on each line, to one client at a time.

use super::engine::PeerId;
use super::ledger::Fault;
use super::state::{Frame, Health, Output, State};
use crate::prelude::*;
use alloc::collections::VecDeque;

/// What the client's transport reads.
#[derive(Debug)]
pub enum Read {
    /// A piece of the stream.
    Bytes(Vec<u8>),
    /// The process has ended.
    End,
}

#[derive(Default)]
pub(super) struct Stream {
    /// The process that is running.
    peer: Option<PeerId>,
    /// Each with the run whose result it completes.
    output: VecDeque<(Read, Option<usize>)>,
}

impl Stream {
    /// Starts a process, in place of any other. Gives its number, unless the server is down.
    pub(super) fn start(&mut self, state: &mut State) -> Option<PeerId> {
        self.end(state);
        self.output.clear();
        self.peer = (state.health != Health::Down).then(|| state.engine.next_number());
        state.note(
            "",
            if self.peer.is_some() {
                "started"
            } else {
                "cannot be started"
            },
        );
        self.peer
    }

    pub(super) fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    pub(super) fn end(&mut self, state: &mut State) {
        if let Some(peer) = self.peer.take() {
            state.engine.forget(peer, false);
            self.output.push_back((Read::End, None));
        }
    }

    fn die(&mut self, state: &mut State) {
        state.commit(Fault::Death, "it dies");
        self.end(state);
    }

    /// Returns false if the frame provably did not reach the server.
    pub(super) fn write(&mut self, state: &mut State, frame: &[u8]) -> bool {
        let Some(peer) = self.peer else {
            return false;
        };
        state.engine.ledger.requests += 1;
        state.note("-->", frame);
        if state.is_unlucky() {
            self.die(state);
            return state.scenario.chance(0.5);
        }
        state.engine.receive(
            state.now,
            peer,
            &serde_json::from_slice(frame).unwrap_or_default(),
        );
        true
    }

    pub(super) fn on_output(&mut self, state: &mut State, output: Output) {
        let Output::Frame(Frame { mut bytes, run, .. }) = output else {
            return self.die(state);
        };
        state.note("<--", &bytes);
        bytes.push(b'\n');
        if state.scenario.chance(0.1) {
            let rest = bytes.split_off(1 + state.scenario.below(bytes.len() - 1));
            self.output
                .push_back((Read::Bytes(core::mem::replace(&mut bytes, rest)), None));
        }
        self.output.push_back((Read::Bytes(bytes), run));
    }

    pub(super) fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    pub(super) fn read(&mut self, state: &mut State) -> Option<Read> {
        let (read, run) = self.output.pop_front()?;
        run.into_iter()
            .for_each(|run| state.engine.mark_delivered(state.now, run));
        Some(read)
    }
}
