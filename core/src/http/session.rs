//! A legacy server's session: its id, and whether requests may go out in it yet.
//!
//! 2025-11-25, Transports, "Session Management". What was sent in one session keeps its
//! [`SessionId`], so a late refusal is not held against the next session, and a stream is resumed
//! where it began.

use super::cursor::Cursor;
use crate::client::link::Cause;
use crate::model::ProtocolVersion;
use crate::time::Instant;
use crate::wire::RequestId;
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
    /// The latest request to have joined any session, and the latest to have joined an earlier one.
    latest_request: Option<RequestId>,
    latest_of_earlier: Option<RequestId>,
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

    /// The session for something that goes out for the first time, such as this `request`.
    pub(super) fn join(&mut self, request: Option<RequestId>) -> SessionId {
        self.latest_request = self.latest_request.max(request);
        self.current.clone()
    }

    /// Whether `request` went out in a session that is over.
    pub(super) fn has_outlived(&self, request: RequestId) -> bool {
        Some(request) <= self.latest_of_earlier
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

    /// `notifications/initialized` has failed. Gives the wait before it is sent again, if it is
    /// to be: two of it do no harm.
    pub(super) fn on_initialized_failed(
        &mut self,
        attempts: &mut Cursor,
        cause: Cause,
    ) -> Option<Duration> {
        let wait = attempts
            .next_wait(None)
            .filter(|_| cause.may_pass() && self.holds_requests());
        if wait.is_none() {
            self.stop_waiting();
        }
        wait
    }

    pub(super) fn stop_waiting(&mut self) {
        self.initializing = None;
    }

    pub(super) fn holds_requests(&self) -> bool {
        self.initializing.is_some()
    }

    pub(super) fn end(&mut self) {
        self.current = SessionId {
            number: self.current.number + 1,
            ..SessionId::default()
        };
        self.initializing = None;
        self.latest_of_earlier = self.latest_request;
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
