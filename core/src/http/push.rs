//! The GET stream, on which a legacy server sends what was not asked for.
//!
//! 2025-11-25, Transports, "Listening for Messages from the Server". It is opened after each
//! handshake, and again when it breaks, until it has brought nothing five times in a row.

use super::cursor::{Cursor, stream_ended};
use crate::client::link::{Cause, Failure, PushStatus};
use crate::error::Error;
use crate::time::{Instant, earliest};
use alloc::collections::VecDeque;
use core::time::Duration;

/// A stream that lasted this long was a good one.
const STABLE: Duration = Duration::from_secs(5);
/// Some servers send the head only with the first event.
const HEAD_WAIT: Duration = Duration::from_secs(1);
/// A question that a server sends here is lost if the stream is not open yet. So a client that
/// takes questions lets the stream go ahead of its first call, by this much at most.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct PushStream {
    state: State,
    /// It has been open in this session.
    has_opened: bool,
    /// When to take it for open without a head.
    head_wait: Option<Instant>,
    head_start: Option<Instant>,
    effects: VecDeque<Effect>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// The server has none, or there is no session.
    #[default]
    Absent,
    Opening,
    Open {
        since: Instant,
    },
    /// `unreachable` says that the fault may lie with the network, and not with the server.
    GivenUp {
        unreachable: bool,
    },
}

#[derive(Debug)]
pub(super) enum Effect {
    /// Send the GET after this wait.
    Get(Duration, Cursor),
    Status(PushStatus),
}

impl PushStream {
    /// A handshake is over.
    pub(super) fn open(&mut self, now: Instant, takes_questions: bool) {
        *self = Self {
            head_start: takes_questions.then(|| now + HEAD_START),
            ..Self::default()
        };
        self.begin(now);
    }

    /// A listener wants it.
    pub(super) fn try_again(&mut self, now: Instant) {
        if matches!(self.state, State::GivenUp { .. }) {
            self.begin(now);
        }
    }

    /// The server has answered a request.
    #[inline]
    pub(super) fn on_reachable(&mut self, now: Instant) {
        if self.state == (State::GivenUp { unreachable: true }) {
            self.begin(now);
        }
    }

    fn begin(&mut self, now: Instant) {
        self.state = State::Opening;
        self.head_wait = Some(now + HEAD_WAIT);
        self.effects
            .push_back(Effect::Get(Duration::ZERO, Cursor::default()));
    }

    /// `resumed` says that the GET named the last event.
    pub(super) fn on_open(&mut self, now: Instant, resumed: bool) {
        let status = if self.has_opened && !resumed {
            PushStatus::Reopened
        } else {
            PushStatus::Open
        };
        self.state = State::Open { since: now };
        self.has_opened = true;
        self.head_wait = None;
        self.head_start = None;
        self.effects.push_back(Effect::Status(status));
    }

    /// The stream has ended, cleanly or by `broken`.
    pub(super) fn on_end(&mut self, now: Instant, mut cursor: Cursor, broken: Option<Error>) {
        if matches!(self.state, State::Open { since } if now - since >= STABLE) {
            cursor.forget_failures();
        }
        self.state = State::Opening;
        if let Some(wait) = cursor.next_wait(broken.as_ref().and_then(Error::retry_after)) {
            return self.effects.push_back(Effect::Get(wait, cursor));
        }
        let unreachable = broken.is_some();
        self.give_up(
            stream_ended("the stream of notifications", broken),
            unreachable,
        );
    }

    /// The GET did not give a stream.
    pub(super) fn on_failure(&mut self, now: Instant, cursor: Cursor, failure: Failure) {
        let Failure { error, cause, .. } = failure;
        match cause {
            Cause::Interrupted | Cause::Busy(_) => self.on_end(now, cursor, Some(error)),
            // It may have overtaken `notifications/initialized`.
            _ if error.http_status() == Some(400) && !cursor.has_failed() => {
                self.on_end(now, cursor, Some(error))
            }
            Cause::Permanent if self.has_opened => self.give_up(error, true),
            _ => {
                self.close();
                self.effects
                    .push_back(Effect::Status(PushStatus::Absent(error)));
            }
        }
    }

    fn give_up(&mut self, why: Error, unreachable: bool) {
        self.state = State::GivenUp { unreachable };
        self.head_wait = None;
        self.head_start = None;
        self.effects
            .push_back(Effect::Status(PushStatus::GivenUp(why)));
    }

    /// The session is over.
    pub(super) fn close(&mut self) {
        *self = Self::default();
    }

    /// Whether it is open, or about to be.
    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Opening | State::Open { .. })
    }

    /// Only then does a refusal of it say anything: many servers refuse every GET, with any status.
    pub(super) fn has_opened(&self) -> bool {
        self.has_opened
    }

    pub(super) fn holds_requests(&self) -> bool {
        self.head_start.is_some()
    }

    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        earliest(self.head_wait, self.head_start)
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        self.head_start.take_if(|until| *until <= now);
        if self.head_wait.take_if(|until| *until <= now).is_some() {
            self.effects.push_back(Effect::Status(PushStatus::Open));
        }
    }

    #[inline]
    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{ErrorKind, Fate};

    const NOW: Instant = Instant::ZERO;

    fn failure(cause: Cause) -> Failure {
        Failure::new(Error::new(ErrorKind::Transport, "no"), Fate::Unsent, cause)
    }

    fn opening() -> PushStream {
        let mut push = PushStream::default();
        push.open(NOW, true);
        push
    }

    #[test]
    fn a_stream_that_cannot_be_resumed_comes_back_with_a_gap() {
        let mut push = opening();
        assert!(push.holds_requests());
        for (resumed, has_gap) in [(false, false), (true, false), (false, true)] {
            let Some(Effect::Get(_, cursor)) = push.poll_effect() else {
                panic!("no GET")
            };
            push.on_open(NOW, resumed);
            assert_eq!(
                matches!(
                    push.poll_effect(),
                    Some(Effect::Status(PushStatus::Reopened))
                ),
                has_gap
            );
            push.on_end(NOW, cursor, None);
        }
        assert!(!push.holds_requests());
    }

    #[test]
    fn after_an_outage_it_is_tried_again_once_the_server_answers() {
        let mut push = opening();
        while let Some(Effect::Get(_, cursor)) = push.poll_effect() {
            push.on_failure(NOW, cursor, failure(Cause::Interrupted));
        }
        assert!(!push.is_active() && push.due().is_none());
        push.on_reachable(NOW);
        assert!(matches!(push.poll_effect(), Some(Effect::Get(..))));
    }

    #[test]
    fn a_server_that_has_none_is_not_asked_again() {
        let mut push = opening();
        push.on_failure(NOW, Cursor::default(), failure(Cause::NotServed));
        assert!(matches!(
            push.poll_effect(),
            Some(Effect::Status(PushStatus::Absent(_)))
        ));
        push.try_again(NOW);
        assert!(push.poll_effect().is_none() && !push.holds_requests());
    }
}
