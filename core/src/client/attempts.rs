//! The rules for a call that passes through middleware, which may send it once, again, or not at all.

use super::calls::Timeouts;
use super::config::Limits;
use super::request::Request;
use super::response::Response;
use super::verb::Verb;
use crate::error::{Error, ErrorKind, Fate, Result};
use crate::prelude::*;
use crate::time::Instant;
use core::time::Duration;

/// What has been sent for one call so far.
#[derive(Debug)]
pub struct Attempts {
    started: Instant,
    idle_timeout: Duration,
    total_timeout: Duration,
    has_sent: bool,
    /// The attempts with side effects that have no outcome. One that was dropped never gets one.
    open: usize,
    /// What became of the others with side effects.
    fate: Fate,
}

/// One request that was let through. Its outcome goes to [`Attempts::end`].
#[derive(Debug)]
pub struct Attempt {
    has_side_effects: bool,
}

impl Attempts {
    /// `request` is the caller's.
    pub fn new(now: Instant, request: &Request, limits: &Limits) -> Self {
        let timeouts = Timeouts::of(request, limits);
        Self {
            started: now,
            idle_timeout: match request.verb {
                Verb::Stream => limits.call_timeout,
                _ => timeouts.idle,
            },
            total_timeout: timeouts.total,
            has_sent: false,
            open: 0,
            fate: Fate::Unsent,
        }
    }

    /// Gives the request to send, with the time that is left, unless it could run a tool twice.
    pub fn begin(&mut self, now: Instant, request: Request) -> Result<(Request, Attempt)> {
        if !self.fate().allows_resend(request.repeatable) {
            let why = "middleware may not retry this call, because it is not marked `repeatable`";
            return Err(Error::input(why).with_fate(self.fate()));
        }
        let own = request
            .options
            .as_ref()
            .and_then(|options| options.total_timeout);
        let left = self.time_left(now).min(own.unwrap_or(Duration::MAX));
        if left.is_zero() {
            let why = "the call timed out in its middleware (see `Limits::total_timeout`)";
            return Err(Error::new(ErrorKind::Timeout, why).with_fate(self.fate()));
        }
        let attempt = Attempt {
            has_side_effects: request.verb.has_side_effects(),
        };
        self.has_sent = true;
        self.open += usize::from(attempt.has_side_effects);
        Ok((request.total_timeout(left), attempt))
    }

    /// Takes the outcome of an attempt.
    pub fn end(&mut self, attempt: Attempt, outcome: &Result<Response>) {
        if attempt.has_side_effects {
            self.open -= 1;
            self.fate = self.fate.max(
                outcome
                    .as_ref()
                    .map_or_else(Error::fate, |_| Fate::Answered),
            );
        }
    }

    /// A request that is never sent, and fails when the middleware has waited too long.
    ///
    /// After an attempt it has time of its own: a person may have spent the call's, and the answer must not be lost.
    pub fn wait(&self, now: Instant) -> Request {
        let total = match self.has_sent {
            true => self.total_timeout,
            false => self.time_left(now),
        };
        Request::new(Verb::Wait, String::new())
            .timeout(self.idle_timeout)
            .total_timeout(total)
    }

    /// The error for the caller. Whatever the middleware has made of it, it says whether a tool may have run.
    pub fn conclude(&self, error: Error) -> Error {
        error.with_fate(self.fate())
    }

    fn fate(&self) -> Fate {
        match self.open {
            0 => self.fate,
            _ => Fate::Unknown,
        }
    }

    fn time_left(&self, now: Instant) -> Duration {
        self.total_timeout.saturating_sub(now - self.started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::ZERO;

    fn call() -> Request {
        Request::call_tool("order", ())
    }

    #[test]
    fn a_tool_is_sent_again_only_if_it_provably_did_not_run() {
        let failure = |fate| Some(Err(Error::protocol("no").with_fate(fate)));
        for (outcome, may_resend) in [
            (failure(Fate::Unsent), true),
            (failure(Fate::Refused), true),
            (failure(Fate::Answered), false),
            (failure(Fate::Unknown), false),
            (Some(Ok(Response::Empty)), false),
            (None, false),
        ] {
            let mut attempts = Attempts::new(NOW, &call(), &Limits::default());
            let (_, attempt) = attempts.begin(NOW, call()).unwrap();
            if let Some(outcome) = &outcome {
                attempts.end(attempt, outcome);
            }
            assert_eq!(
                attempts.conclude(Error::input("refused")).may_have_run(),
                !may_resend
            );
            assert!(attempts.begin(NOW, Request::list_tools()).is_ok());
            assert_eq!(
                attempts.begin(NOW, call()).is_ok(),
                may_resend,
                "{outcome:?}"
            );
            assert!(attempts.begin(NOW, call().repeatable()).is_ok());
        }
    }

    #[test]
    fn attempts_share_the_total_timeout() {
        let seconds = Duration::from_secs;
        let request = Request::ping().total_timeout(seconds(5));
        let mut attempts = Attempts::new(NOW, &request, &Limits::default());
        let total = |request: &Request| Timeouts::of(request, &Limits::default()).total;
        assert_eq!(total(&attempts.wait(NOW + seconds(1))), seconds(4));
        let (sent, _) = attempts.begin(NOW + seconds(2), request.clone()).unwrap();
        assert_eq!(total(&sent), seconds(3));
        let late = attempts.begin(NOW + seconds(5), request).unwrap_err();
        assert_eq!(late.kind(), ErrorKind::Timeout);
    }
}
