//! What a simulated server has done, for a test's assertions.

use crate::model::{CallToolResult, Json};
use crate::prelude::*;
use crate::time::Instant;

/// What a [`SimulatedServer`](super::SimulatedServer) has done so far.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ledger {
    /// Every run of a tool, in order. A call that was refused, or that only asked for input, does not count.
    pub runs: Vec<Run>,
    /// Each fault that it committed, in order.
    pub faults: Vec<Fault>,
    /// How many frames or HTTP requests it has been sent.
    pub requests: usize,
}

/// One run of a tool.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub arguments: Json,
    /// The tool's result, which has its index in the ledger as `simulation/run` in `_meta`. It is `None` while the
    /// tool runs, if it ended with a JSON-RPC error, or if a fault changed its answer.
    pub result: Option<CallToolResult>,
    /// When the client was handed the whole of that result.
    pub delivered: Option<Instant>,
    /// The client cancelled the request, or closed its HTTP exchange, before that.
    pub was_abandoned: bool,
}

/// A way in which the server misbehaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A message comes minutes late, or never.
    Stall,
    /// The process dies. Over HTTP a connection breaks, a gateway fails, a token expires, or a replica is replaced.
    Death,
    /// A message is sent twice.
    Repeat,
    /// A message is JSON, but untrue or against the protocol.
    Lie,
    /// A message is cut short, or is not JSON.
    BrokenFrame,
}

impl Ledger {
    /// A run that has the tool and the arguments of an earlier one, if there is any. To use this, give each call that
    /// you mean to make different arguments.
    pub fn repeated_run(&self) -> Option<&Run> {
        let mut seen = alloc::collections::BTreeSet::new();
        self.runs
            .iter()
            .find(|run| !seen.insert((&run.tool, run.arguments.as_str())))
    }
}
