//! A call as `Calls` keeps it: what it waits for just now, and until when.

use super::call::Call;
use crate::time::{Instant, earliest};
use crate::wire::RequestId;

pub(super) struct Entry {
    pub(super) call: Call,
    pub(super) stage: Stage,
    /// When its timer fires. That may be before it is due, and is never after.
    pub(super) timer: Option<Instant>,
    /// It has waited for the list of tools since its last failure.
    pub(super) has_awaited_tools: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It is ready to send, and waits for its turn or for the connection.
    Queued,
    /// `request` is awaited, but given up at `until`.
    Sent {
        request: RequestId,
        until: Option<Instant>,
    },
    Sleeping {
        until: Instant,
    },
    /// It waits for the list of tools, but goes without at `until`.
    AwaitingTools {
        until: Option<Instant>,
    },
    /// It waits for the host's answers.
    Asking,
    /// It is a listener with no request of its own.
    Listening,
}

impl Entry {
    #[inline]
    pub(super) fn unanswered(&self) -> Option<RequestId> {
        match self.stage {
            Stage::Sent { request, .. } => Some(request),
            _ => None,
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        let deadline = self.call.deadline();
        let stage = match self.stage {
            // The question may have come on this request's stream.
            Stage::Sent { until, .. } => until.filter(|_| !deadline.is_held()),
            Stage::AwaitingTools { until } => until,
            Stage::Sleeping { until } => Some(until),
            Stage::Queued | Stage::Asking | Stage::Listening => None,
        };
        earliest(stage, deadline.due())
    }
}
