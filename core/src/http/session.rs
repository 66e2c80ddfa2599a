//! A legacy server's session: its id, and whether requests may go out in it yet.
//!
//! 2025-11-25, Transports, "Session Management". What was sent in one session keeps its
//! [`SessionId`], so a late refusal is not held against the next session, and a stream is resumed
//! where it began.

use crate::model::ProtocolVersion;
use crate::time::Instant;
use core::time::Duration;
use http::{HeaderMap, HeaderName, HeaderValue};

pub(super) static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// How long requests wait for the server to take `notifications/initialized`.
const INITIALIZED_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Session {
    current: SessionId,
    /// `notifications/initialized` is not yet taken, so requests wait, until then at most.
    initializing: Option<Instant>,
}

/// Names one session, also if the server gave it no id, or the id of an earlier one.
#[derive(Debug, Clone, Default)]
pub(super) struct SessionId {
    number: u64,
    pub(super) header: Option<HeaderValue>,
    /// The revision that was agreed for it.
    pub(super) version: Option<ProtocolVersion>,
}

impl Session {
    pub(super) fn current(&self) -> &SessionId {
        &self.current
    }

    pub(super) fn is_current(&self, session: &SessionId) -> bool {
        session.number == self.current.number
    }

    /// Takes the headers of a successful response to `initialize`.
    pub(super) fn begin(&mut self, headers: &HeaderMap) {
        self.end();
        self.current.header = headers
            .get(&SESSION_ID)
            .filter(|id| !id.is_empty())
            .cloned();
        if let Some(id) = &mut self.current.header {
            id.set_sensitive(true);
        }
    }

    /// `notifications/initialized` is being sent. Some servers refuse every request before it.
    pub(super) fn on_initialized_sent(&mut self, now: Instant, version: Option<ProtocolVersion>) {
        self.current.version = version;
        self.initializing = Some(now + INITIALIZED_TIMEOUT);
    }

    pub(super) fn stop_waiting(&mut self) {
        self.initializing = None;
    }

    pub(super) fn holds_requests(&self) -> bool {
        self.initializing.is_some()
    }

    pub(super) fn end(&mut self) {
        let number = self.current.number + 1;
        *self = Self::default();
        self.current.number = number;
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.initializing
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        self.initializing.take_if(|until| *until <= now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_with_the_id_of_an_earlier_one_is_another() {
        let headers = HeaderMap::from_iter([(SESSION_ID.clone(), HeaderValue::from_static("s"))]);
        let mut session = Session::default();
        session.begin(&headers);
        let first = session.current().clone();
        assert!(session.is_current(&first));
        session.begin(&headers);
        assert!(!session.is_current(&first) && session.current().header == first.header);
    }

    #[test]
    fn requests_wait_for_the_end_of_the_handshake_only_so_long() {
        let mut session = Session::default();
        session.on_initialized_sent(Instant::ZERO, None);
        assert!(session.holds_requests());
        session.handle_timeout(session.due().unwrap());
        assert!(!session.holds_requests() && session.due().is_none());
    }
}
