//! What the engine keeps of its settings, its clients and their requests.

use crate::model::{ProtocolVersion, RpcError, Tool};
use crate::prelude::*;
use alloc::collections::BTreeSet;
use core::time::Duration;
use serde_json::Value;

/// One client: a connection, a legacy session, or a modern HTTP exchange.
pub(in crate::simulation) type PeerId = u64;

/// What the user has set. The scenario decides the rest.
#[derive(Default)]
pub(in crate::simulation) struct Settings {
    pub(in crate::simulation) versions: Vec<ProtocolVersion>,
    pub(in crate::simulation) page_size: Option<usize>,
    pub(in crate::simulation) ttl: Option<Duration>,
    pub(in crate::simulation) has_own_tools: bool,
}

/// Something to send.
#[derive(Clone)]
pub(in crate::simulation) struct Message {
    pub(in crate::simulation) peer: PeerId,
    /// The id of the request that it belongs to, or null.
    pub(in crate::simulation) within: Value,
    pub(in crate::simulation) json: Value,
    /// The place in the ledger of the run whose result it has.
    pub(in crate::simulation) run: Option<usize>,
}

impl Message {
    pub(in crate::simulation) fn is_response(&self) -> bool {
        !self.within.is_null() && self.json.get("method").is_none()
    }
}

/// A request that is being answered.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) peer: PeerId,
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) params: Value,
    /// The client's, as it declared them for this request.
    pub(super) capabilities: Value,
}

#[derive(Default)]
pub(super) struct Peer {
    /// From `initialize`.
    pub(super) capabilities: Value,
    pub(super) wants_logs: bool,
    pub(super) subscriptions: BTreeSet<String>,
    /// The id and the filter of each `subscriptions/listen`.
    pub(super) listeners: Vec<(Value, Value)>,
}

pub(super) type Outcome = Result<Value, RpcError>;

/// A run of a tool, and the request that waits for its result.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) request: Request,
    pub(super) tool: Tool,
    pub(super) run: usize,
}

pub(super) struct Task {
    pub(super) job: Job,
    /// So many polls find it still at work.
    pub(super) polls_left: usize,
    /// It needs input before it ends.
    pub(super) asks: bool,
    /// Its questions in the modern era, until they are answered.
    pub(super) questions: Value,
    pub(super) is_cancelled: bool,
    pub(super) outcome: Option<Outcome>,
}
