//! The HTTP+SSE transport of 2024-11-05: one stream brings every frame, and names where to post.
//!
//! 2025-11-25, Transports, "Backwards Compatibility": a server that refuses `initialize` with
//! 400, 404 or 405 may be one of these, and a GET finds out.

use crate::client::link::{Cause, Failure};
use crate::error::{Error, Fate};
use crate::time::Instant;
use crate::wire::RequestId;
use core::mem;
use core::time::Duration;
use http::Uri;

const ENDPOINT_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct SseTransport(State);

#[derive(Default)]
enum State {
    #[default]
    Untried,
    /// It is a guess, made for the `initialize` that failed so.
    Trying {
        until: Instant,
        initialize: RequestId,
        failure: Failure,
    },
    /// The guess was wrong, and is not made again in this handshake.
    RuledOut,
    Open(Uri),
    Closed,
    Reopening {
        until: Instant,
    },
}

/// What the end of the stream means.
#[derive(Debug)]
pub(super) enum Loss {
    /// The server is none of these: `initialize` has failed after all.
    WrongGuess(RequestId, Failure),
    Session(Error),
}

impl SseTransport {
    pub(super) fn is_untried(&self) -> bool {
        matches!(self.0, State::Untried)
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        !matches!(self.0, State::Untried | State::RuledOut)
    }

    /// Where to post.
    #[inline]
    pub(super) fn endpoint(&self) -> Option<&Uri> {
        match &self.0 {
            State::Open(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    /// Whether what is to be posted has nowhere to go yet.
    pub(super) fn holds_posts(&self) -> bool {
        self.is_in_use() && self.endpoint().is_none()
    }

    /// The stream is being asked for, since `initialize` has failed.
    pub(super) fn try_for(&mut self, now: Instant, initialize: RequestId, failure: Failure) {
        self.0 = State::Trying {
            until: now + ENDPOINT_WAIT,
            initialize,
            failure,
        };
    }

    /// A handshake begins anew. Says whether the stream is to be asked for.
    pub(super) fn reopen(&mut self, now: Instant) -> bool {
        self.0 = match self.is_in_use() {
            true => State::Reopening {
                until: now + ENDPOINT_WAIT,
            },
            false => State::Untried,
        };
        self.is_in_use()
    }

    pub(super) fn on_endpoint(&mut self, endpoint: Uri) {
        self.0 = State::Open(endpoint);
    }

    /// The stream has ended, or never began.
    pub(super) fn on_end(&mut self, why: Error, cause: Cause) -> Loss {
        let State::Trying {
            initialize,
            failure,
            ..
        } = mem::replace(&mut self.0, State::Closed)
        else {
            return Loss::Session(why);
        };
        self.0 = State::RuledOut;
        // Such as an endpoint on another origin: that says more than the first refusal does.
        let is_barred = cause == Cause::Permanent;
        Loss::WrongGuess(
            initialize,
            if is_barred {
                Failure::new(why, Fate::Refused, cause)
            } else {
                failure
            },
        )
    }

    pub(super) fn close(&mut self) {
        self.0 = match self.0 {
            State::Untried | State::Trying { .. } | State::RuledOut => State::Untried,
            State::Open(_) | State::Closed | State::Reopening { .. } => State::Closed,
        };
    }

    /// When to stop waiting for the `endpoint` event.
    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        match self.0 {
            State::Trying { until, .. } | State::Reopening { until } => Some(until),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    fn trying() -> SseTransport {
        let mut transport = SseTransport::default();
        let failure = Failure::new(Error::protocol("first"), Fate::Refused, Cause::NotServed);
        transport.try_for(Instant::ZERO, RequestId(2), failure);
        transport
    }

    #[test]
    fn a_wrong_guess_gives_the_first_refusal_back_and_is_made_once_a_handshake() {
        let mut transport = trying();
        assert!(transport.holds_posts());
        let loss = transport.on_end(Error::protocol("second"), Cause::NotServed);
        assert!(
            matches!(loss, Loss::WrongGuess(RequestId(2), failure) if failure.error.to_string() == "first")
        );
        assert!(!transport.is_in_use() && !transport.is_untried());
        assert!(!transport.reopen(Instant::ZERO) && transport.is_untried());
    }

    #[test]
    fn a_right_guess_holds_for_later_sessions() {
        let mut transport = trying();
        transport.on_endpoint(Uri::from_static("/messages"));
        assert!(!transport.holds_posts() && transport.due().is_none());
        assert!(matches!(
            transport.on_end(Error::protocol("reset"), Cause::Interrupted),
            Loss::Session(_)
        ));
        assert!(transport.reopen(Instant::ZERO) && transport.holds_posts());
    }
}
