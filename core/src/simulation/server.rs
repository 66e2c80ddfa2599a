//! [`SimulatedServer`]: the settings, and the way in for transports.

use super::http::{Deployment, Exchange, Part};
use super::ledger::Ledger;
use super::scenario::{Scenario, lock};
use super::state::{Health, Output, State};
use super::stream::{Read, Stream};
use crate::http::ExchangeId;
use crate::model::{Change, ProtocolVersion, Tool};
use crate::prelude::*;
use crate::time::{Instant, earliest};
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use bytes::Bytes;
use core::fmt;
use core::time::Duration;
use std::sync::Mutex;

/// An MCP server whose behaviour a [`Scenario`] decides. Clones are the same server.
///
/// It speaks one revision. Without [`faults`](Self::faults), everything that it sends is valid, but much of it is
/// unusual: pages with one entry or none, questions, tasks, progress, changes, slow answers, and content that is
/// empty, huge or not text. It asks only the questions that the client has declared support for. It has the tools
/// `order` and `lookup`, and often more.
#[derive(Clone)]
pub struct SimulatedServer(pub(super) Arc<Mutex<Parts>>);

pub(super) struct Parts {
    pub(super) state: State,
    pub(super) stream: Stream,
    pub(super) deployment: Deployment,
    /// For `next_event`: the process that it has started, once it has.
    pub(super) process: Option<u64>,
    /// For `next_http_event`: the machine's exchanges.
    pub(super) exchanges: BTreeMap<ExchangeId, Exchange>,
}

impl Parts {
    /// Does all that is due by `now`.
    pub(super) fn advance(&mut self, now: Instant) {
        let Self {
            state,
            stream,
            deployment,
            ..
        } = self;
        state.now = state.now.max(now);
        deployment.advance(state);
        while let Some(output) = state.poll_output() {
            let (Output::Frame(frame) | Output::Death(frame)) = &output;
            match stream.peer() == Some(frame.peer) {
                true => stream.on_output(state, output),
                false => deployment.on_output(state, output),
            }
        }
    }

    pub(super) fn next_time(&self) -> Option<Instant> {
        earliest(
            self.state.next_time(),
            self.deployment.next_time(&self.state),
        )
    }
}

impl SimulatedServer {
    /// A server of any revision, with tools of its own and no faults.
    pub fn new(scenario: &Scenario) -> Self {
        Self(Arc::new(Mutex::new(Parts {
            state: State::new(scenario),
            stream: Stream::default(),
            deployment: Deployment::new(scenario),
            process: None,
            exchanges: BTreeMap::new(),
        })))
    }

    fn set(self, change: impl FnOnce(&mut State)) -> Self {
        change(&mut lock(&self.0).state);
        self
    }

    /// Sets the chance, from 0 to 1, that each message suffers a [`Fault`](super::Fault).
    ///
    /// # Panics
    ///
    /// Panics if `chance` is outside that range.
    #[must_use]
    pub fn faults(self, chance: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&chance),
            "the chance of a fault must be from 0 to 1, not {chance}"
        );
        self.set(|state| state.chance_of_a_fault = chance)
    }

    /// Restricts the revisions from which the scenario picks one.
    #[must_use]
    pub fn versions(self, versions: impl IntoIterator<Item = ProtocolVersion>) -> Self {
        let mut versions = Vec::from_iter(versions);
        versions.sort();
        self.set(|state| state.engine.settings.versions = versions)
    }

    /// Lists these tools instead of its own. The structured content of each result matches its tool's output
    /// schema.
    #[must_use]
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.set_tools(tools);
        self
    }

    /// Gives every page this many entries.
    #[must_use]
    pub fn page_size(self, entries: usize) -> Self {
        self.set(|state| state.engine.settings.page_size = Some(entries))
    }

    /// Sets the `ttlMs` of its lists. It then announces no changes to its tools.
    #[must_use]
    pub fn ttl(self, ttl: Duration) -> Self {
        self.set(|state| state.engine.settings.ttl = Some(ttl))
    }

    /// Replaces its tools while it runs, and announces that.
    pub fn set_tools(&self, tools: impl IntoIterator<Item = Tool>) {
        let tools = Vec::from_iter(tools);
        let State { engine, now, .. } = &mut lock(&self.0).state;
        engine.catalog.tools = tools;
        engine.settings.has_own_tools = true;
        engine.announce(*now, &Change::Tools);
    }

    /// Takes it down, stalls it or brings it back, whatever the scenario says.
    pub fn set_health(&self, health: Health) {
        let Parts {
            state,
            stream,
            deployment,
            ..
        } = &mut *lock(&self.0);
        state.health = health;
        state.note("", format!("is set to {health:?}"));
        if health == Health::Down {
            stream.end(state);
            deployment.end_all(state);
        }
    }

    /// The tools that it lists just now.
    #[doc(hidden)]
    pub fn listed_tools(&self) -> Vec<Tool> {
        lock(&self.0).state.engine.catalog.tools.clone()
    }

    /// A copy of what it has done so far.
    pub fn ledger(&self) -> Ledger {
        lock(&self.0).state.engine.ledger.clone()
    }

    /// The simulated time.
    pub fn now(&self) -> Instant {
        lock(&self.0).state.now
    }
}

/// For the transports of the `sansmcp` crate. Only `advance` moves the time, or makes anything due.
#[doc(hidden)]
impl SimulatedServer {
    /// Returns true if there is something to read.
    pub fn advance(&self, now: Instant) -> bool {
        let mut parts = lock(&self.0);
        parts.advance(now);
        parts.stream.has_output() || parts.deployment.has_output()
    }

    pub fn next_time(&self) -> Option<Instant> {
        lock(&self.0).next_time()
    }

    /// Starts its process, and gives the number of that. `None` if it is down.
    pub fn start(&self) -> Option<u64> {
        let Parts { state, stream, .. } = &mut *lock(&self.0);
        stream.start(state)
    }

    pub fn stop(&self, process: u64) {
        let Parts { state, stream, .. } = &mut *lock(&self.0);
        if stream.peer() == Some(process) {
            stream.end(state);
        }
    }

    /// Returns false if the frame provably did not reach it.
    pub fn write(&self, process: u64, frame: &[u8]) -> bool {
        let Parts { state, stream, .. } = &mut *lock(&self.0);
        stream.peer() == Some(process) && stream.write(state, frame)
    }

    pub fn read(&self, process: u64) -> Option<Read> {
        let Parts { state, stream, .. } = &mut *lock(&self.0);
        match stream.peer().is_none_or(|peer| peer == process) {
            true => stream.read(state),
            false => Some(Read::End),
        }
    }

    pub fn begin(&self, request: http::Request<Bytes>) -> Exchange {
        let Parts {
            state, deployment, ..
        } = &mut *lock(&self.0);
        deployment.begin(state, request)
    }

    pub fn poll(&self, exchange: Exchange) -> Option<Part> {
        let Parts {
            state, deployment, ..
        } = &mut *lock(&self.0);
        deployment.poll(state, exchange)
    }

    pub fn abort(&self, exchange: Exchange) {
        let Parts {
            state, deployment, ..
        } = &mut *lock(&self.0);
        deployment.abort(state, exchange);
    }
}

impl fmt::Debug for SimulatedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulatedServer").finish_non_exhaustive()
    }
}
