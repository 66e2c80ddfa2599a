//! Closing: the last notices go out, then the session is ended, all within `close_timeout`.

use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::Instant;
use core::time::Duration;

pub(super) struct Shutdown {
    began: Instant,
    limit: Duration,
    stage: Stage,
    failure: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// A notice that hangs must not use up the time that ending the session needs, so it has half.
    BeforeEndingSession,
    EndingSession,
    /// There is no session, or no longer.
    Waiting,
    Done,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    EndSession,
    /// Let go of all that is left.
    Finish,
}

impl Shutdown {
    pub(super) fn new(now: Instant, limit: Duration, has_session: bool) -> Self {
        let stage = if has_session {
            Stage::BeforeEndingSession
        } else {
            Stage::Waiting
        };
        Self {
            began: now,
            limit,
            stage,
            failure: None,
        }
    }

    /// `is_busy` says that something is under way that is worth waiting for.
    pub(super) fn poll_step(&mut self, now: Instant, is_busy: bool) -> Option<Step> {
        if now < self.due()? && is_busy {
            return None;
        }
        if self.stage == Stage::BeforeEndingSession && now < self.began + self.limit {
            self.stage = Stage::EndingSession;
            return Some(Step::EndSession);
        }
        if self.stage == Stage::EndingSession {
            let message = format!(
                "ending the session timed out after {:?} (`close_timeout`)",
                self.limit
            );
            self.failure = Some(Error::new(ErrorKind::Timeout, message));
        }
        self.stage = Stage::Done;
        Some(Step::Finish)
    }

    /// The DELETE has been answered, or has failed.
    pub(super) fn on_session_ended(&mut self, failure: Option<Error>) {
        // A server need not let its clients end sessions, and may have ended this one itself.
        let failure = failure.filter(|error| !matches!(error.http_status(), Some(400..=499 | 501)));
        self.failure = failure.map(|error| error.context("cannot end the session"));
        self.stage = Stage::Waiting;
    }

    pub(super) fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub(super) fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    pub(super) fn due(&self) -> Option<Instant> {
        match self.stage {
            Stage::BeforeEndingSession => Some(self.began + self.limit / 2),
            Stage::EndingSession | Stage::Waiting => Some(self.began + self.limit),
            Stage::Done => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::ZERO;
    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn what_hangs_has_half_the_time_and_the_session_the_rest() {
        let mut shutdown = Shutdown::new(NOW, 2 * SECOND, true);
        assert_eq!(shutdown.poll_step(NOW, true), None);
        assert_eq!(
            shutdown.poll_step(NOW + SECOND, true),
            Some(Step::EndSession)
        );
        assert_eq!(shutdown.poll_step(NOW + SECOND, true), None);
        assert_eq!(
            shutdown.poll_step(NOW + 2 * SECOND, true),
            Some(Step::Finish)
        );
        assert_eq!(shutdown.take_failure().unwrap().kind(), ErrorKind::Timeout);
        assert_eq!(
            (shutdown.poll_step(NOW + 2 * SECOND, false), shutdown.due()),
            (None, None)
        );
    }

    #[test]
    fn a_refusal_to_end_the_session_is_no_failure() {
        let mut shutdown = Shutdown::new(NOW, SECOND, true);
        assert_eq!(shutdown.poll_step(NOW, false), Some(Step::EndSession));
        shutdown.on_session_ended(Some(Error::protocol("no").with_http(405, None)));
        assert_eq!(shutdown.poll_step(NOW, false), Some(Step::Finish));
        assert!(shutdown.is_done() && shutdown.take_failure().is_none());
    }
}
