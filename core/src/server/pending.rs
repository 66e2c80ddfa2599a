//! The requests whose replies have been put off.

use super::reply::{Later, Then, ThenWithAnswer};
use crate::client::Question;
use crate::model::{JsonObject, ProtocolVersion};
use crate::prelude::*;
use crate::time::Instant;
use alloc::collections::BTreeMap;

/// All that is needed to answer a request.
#[derive(Clone)]
pub(super) struct Ticket {
    /// Its id, as JSON.
    pub(super) id: String,
    pub(super) method: String,
    /// The URI that it reads, if it reads one.
    pub(super) uri: String,
    pub(super) version: ProtocolVersion,
    pub(super) meta: JsonObject,
}

#[derive(Default)]
pub(super) struct Pending {
    pub(super) timed: BTreeMap<(Instant, u64), (Ticket, Then)>,
    pub(super) futures: BTreeMap<u64, (Ticket, Later)>,
    pub(super) questions: BTreeMap<u64, (Ticket, Question, ThenWithAnswer)>,
    pub(super) count: u64,
}

impl Pending {
    pub(super) fn due(&self) -> Option<Instant> {
        self.timed
            .keys()
            .next()
            .and_then(|(due, _)| due.if_reachable())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.due().is_some() || !self.futures.is_empty()
    }
}
