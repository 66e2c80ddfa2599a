//! What happens when a request or the connection fails: retries, restarts and the end.
//!
//! The rule throughout: a request with side effects is sent again only if it provably did not run.

use super::call::{Owner, Stage};
use super::request::Verb;
use super::{CallId, ClientState, Event, Outgoing, Phase, Sender};
use crate::error::{Error, ErrorKind};
use crate::prelude::*;
use crate::time::{Instant, backoff};
use core::time::Duration;

/// How often one request is sent again.
const MAX_RETRIES: u8 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// After this many lost connections in a row, listeners alone no longer bring the server back.
const MAX_LOSSES: u32 = 5;
/// A connection that lasted this long was a good one.
const STABLE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Health {
    /// Connections lost in a row, without an answer to a call between them.
    losses: u32,
    ready_since: Option<Instant>,
    was_ever_ready: bool,
    /// The revision comes from a saved discovery result, and no call has borne it out yet.
    pub(super) version_assumed: bool,
    /// Why the client closed, if it was not asked to.
    cause_of_death: Option<Error>,
}

impl Health {
    #[inline]
    pub(super) fn note_answer(&mut self) {
        self.losses = 0;
        self.version_assumed = false;
    }

    pub(super) fn note_ready(&mut self, now: Instant) {
        self.ready_since = Some(now);
        self.was_ever_ready = true;
    }

    /// Counts a lost connection, and says when to try the next.
    fn note_loss(&mut self, now: Instant) -> Instant {
        if self
            .ready_since
            .take()
            .is_some_and(|since| now - since >= STABLE)
        {
            self.losses = 0;
        }
        self.losses = self.losses.saturating_add(1);
        if self.losses == 1 {
            now
        } else {
            now + backoff(FIRST_BACKOFF, self.losses - 1)
        }
    }
}

/// How an HTTP exchange failed to bring a response.
#[cfg(feature = "http")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// It never reached the server.
    Unsent,
    /// It broke off.
    Broken,
    /// The server or a gateway cannot serve it just now, and may say for how long.
    Busy(Option<Duration>),
    /// The server refused it, for a reason that may be its era.
    Refused,
    /// The server, or a gateway, failed on it.
    Failed,
    /// It was not run, and trying anything else is useless or unsafe.
    Barred,
}

impl ClientState {
    pub(super) fn closed_error(&self) -> Error {
        match &self.health.cause_of_death {
            Some(cause) => cause
                .clone()
                .context("the client is closed")
                .with_kind(ErrorKind::Closed),
            None => Error::new(ErrorKind::Closed, "the client is closed"),
        }
    }

    /// Counts a failure of the call's request, and says whether it may be tried again.
    fn spend_retry(&mut self, id: CallId) -> Option<u32> {
        let call = self
            .calls
            .get_mut(id)
            .filter(|call| call.retries < MAX_RETRIES)?;
        call.retries += 1;
        Some(call.retries.into())
    }

    pub(super) fn connection_lost(&mut self, now: Instant, why: Error, unsent: usize) {
        if matches!(self.phase, Phase::Closed | Phase::Down { .. }) {
            return;
        }
        let unpolled = self
            .outgoing
            .iter()
            .filter(|item| matches!(item, Outgoing::Request { .. } | Outgoing::Notice { .. }))
            .count();
        let last_delivered = self
            .counters
            .frames
            .saturating_sub(unsent.saturating_add(unpolled) as u64);
        self.outgoing
            .retain(|item| matches!(item, Outgoing::Abandon(_) | Outgoing::Answered(_)));

        let (restartable, may_be_legacy) = (self.config.restartable, self.allows(false));
        if let Some(handshake) = self.handshake() {
            if !(restartable && may_be_legacy && handshake.probed && !handshake.restarted) {
                let hint = if handshake.probed && !restartable && may_be_legacy {
                    " (if the probe is what it cannot take, use legacy mode)"
                } else {
                    ""
                };
                return self.fail_handshake(now, why.context(format_args!("cannot connect{hint}")));
            }
            (handshake.probed, handshake.restarted) = (false, true);
            self.forget_openings();
            self.outgoing
                .extend([Outgoing::Disconnect, Outgoing::Restart]);
            self.initialize(None);
            return self.requeue(now, &why, last_delivered);
        }
        if restartable {
            self.advise(
                None,
                format!("{why}; it is started again when it is needed"),
            );
            self.go_down(now, &why, last_delivered);
            self.restart_if_wanted(now);
        } else {
            self.phase = Phase::Down {
                until: Instant::NEVER,
            };
            self.requeue(now, &why, last_delivered);
            self.shut_down(now, Some(why));
        }
    }

    fn go_down(&mut self, now: Instant, why: &Error, last_delivered: u64) {
        self.phase = Phase::Down {
            until: self.health.note_loss(now),
        };
        self.outgoing.push_back(Outgoing::Disconnect);
        self.requeue(now, why, last_delivered);
        if self.health.losses > MAX_LOSSES {
            self.fail_where(now, why, |verb| verb == Verb::Listen);
        }
    }

    /// Deals with the calls that the lost connection was serving. Frames after `last_delivered`
    /// never reached it.
    fn requeue(&mut self, now: Instant, why: &Error, last_delivered: u64) {
        self.withdraw_questions(now, |ask| ask.is_from_request());
        self.suspend_listeners(now);
        let lost: Vec<_> = self
            .awaited
            .iter()
            .map(|(id, awaited)| (id, *awaited))
            .collect();
        for (request, awaited) in lost {
            let Sender::Call(id) = awaited.sender else {
                continue;
            };
            self.awaited.remove(request);
            self.outgoing.push_back(Outgoing::Abandon(request));
            let Some(call) = self.calls.get_mut(id) else {
                continue;
            };
            let delivered = awaited.frame <= last_delivered;
            let in_doubt = call.may_have_run() && (delivered || call.task().is_some());
            let wanted = !matches!(call.owner, Owner::Handshake | Owner::Nobody)
                && (call.is_repeatable() || !delivered);
            call.stage = Stage::Queued;
            let is_listener = call.request.verb == Verb::Listen;
            if !(wanted
                && self.config.restartable
                && (is_listener || self.spend_retry(id).is_some()))
            {
                self.finish(now, id, Err(why.clone().in_doubt(in_doubt)));
            }
        }
    }

    fn fail_where(&mut self, now: Instant, why: &Error, test: impl Fn(Verb) -> bool) {
        for id in self.calls.keys_where(|call| test(call.request.verb)) {
            self.abandon(now, id, why.clone());
        }
    }

    pub(super) fn restart_if_wanted(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Down { until } if now >= until && until != Instant::NEVER)
            && !self.calls.is_empty()
        {
            self.outgoing.push_back(Outgoing::Restart);
            self.begin_handshake(now);
        }
    }

    /// The first handshake's failure closes the client; a later one's fails the calls that waited.
    pub(crate) fn fail_handshake(&mut self, now: Instant, why: Error) {
        if self.handshake().is_none() {
            return;
        }
        self.forget_openings();
        if !self.health.was_ever_ready || !self.config.restartable {
            return self.shut_down(now, Some(why));
        }
        // Nothing that ending these calls sets off may start the server again.
        self.phase = Phase::Down {
            until: Instant::NEVER,
        };
        self.fail_where(now, &why, |verb| verb != Verb::Listen);
        self.go_down(now, &why, u64::MAX);
        self.restart_if_wanted(now);
    }

    pub(super) fn shut_down(&mut self, now: Instant, why: Option<Error>) {
        if matches!(self.phase, Phase::Closed) {
            return;
        }
        let error = why.clone().unwrap_or_else(|| self.closed_error());
        self.forget_openings();
        self.withdraw_questions(now, |_| true);
        // Listeners need not unsubscribe, and helpers must not wake their calls.
        self.listeners = Default::default();
        if self.handshake().is_some() {
            self.phase = Phase::Down {
                until: Instant::NEVER,
            };
        }
        for id in self
            .calls
            .keys_where(|call| call.owner == Owner::Application)
        {
            self.abandon(now, id, error.clone());
        }
        self.phase = Phase::Closed;
        // What is left was sent to tidy up, such as the cancelling of a task, and is let go its way.
        // Over HTTP its headers have yet to be written.
        if !self.over_http {
            self.forget_calls();
        }
        self.timers.clear();
        self.cache.clear();
        self.health.cause_of_death.clone_from(&why);
        self.outgoing.push_back(Outgoing::Disconnect);
        self.events
            .push_back(Event::Closed(why.or_else(|| self.violation.take())));
    }

    pub(crate) fn forget_calls(&mut self) {
        (self.calls, self.awaited) = Default::default();
        self.timers.clear();
    }

    /// Negotiates anew if a refusal casts doubt on the revision. `certain` says that the server
    /// named the revision as the reason. Returns whether the call is sent again.
    pub(super) fn doubt_version(&mut self, now: Instant, id: CallId, certain: bool) -> bool {
        if !(certain && self.is_modern() || self.health.version_assumed) {
            return false;
        }
        if matches!(self.phase, Phase::Ready) {
            self.begin_handshake(now);
        }
        let repeatable = certain || self.calls.get(id).is_some_and(|call| call.is_repeatable());
        let retried = repeatable && self.spend_retry(id) == Some(1);
        if retried {
            self.advance(now, id);
        }
        retried
    }
}

#[cfg(feature = "http")]
impl ClientState {
    /// The HTTP exchange of a request ended without a response to it.
    pub(crate) fn request_failed(
        &mut self,
        now: Instant,
        request: u64,
        error: Error,
        fault: Fault,
    ) {
        let id = match self.awaited.remove(request).map(|awaited| awaited.sender) {
            Some(Sender::Call(id)) => id,
            Some(sender) => return self.opening_failed(now, sender, error, fault),
            None => return,
        };
        if fault == Fault::Refused && self.doubt_version(now, id, false) {
            return;
        }
        let listening = self.is_established_listener(Sender::Call(id));
        let Some(call) = self.calls.get(id) else {
            return;
        };
        let reached = matches!(fault, Fault::Broken | Fault::Busy(_) | Fault::Failed);
        let refused = error
            .http_status()
            .is_some_and(|status| (400..500).contains(&status));
        let in_doubt = call.task().is_some() || (call.may_have_run() && reached && !refused);
        let may_retry = match fault {
            _ if self.is_closed() => false,
            Fault::Unsent => true,
            Fault::Broken | Fault::Busy(_) => call.is_repeatable() && !listening,
            Fault::Refused | Fault::Failed | Fault::Barred => false,
        };
        let deadline = call.clock.idle.min(call.clock.total);
        let delay = may_retry
            .then(|| self.spend_retry(id))
            .flatten()
            .map(|failures| match fault {
                Fault::Busy(Some(asked)) => asked.max(FIRST_BACKOFF),
                // Most likely a kept connection that the server had just closed.
                Fault::Broken if failures == 1 => Duration::ZERO,
                _ => backoff(FIRST_BACKOFF, failures),
            });
        match delay.filter(|delay| now + *delay < deadline) {
            Some(delay) => self.sleep(now, id, delay),
            None => self.finish(now, id, Err(error.in_doubt(in_doubt))),
        }
    }

    fn opening_failed(&mut self, now: Instant, sender: Sender, error: Error, fault: Fault) {
        let delay = match fault {
            _ if !self.is_current_opening(sender) => return,
            // These say nothing about the era.
            Fault::Unsent | Fault::Barred => return self.fail_handshake(now, error),
            Fault::Busy(Some(asked)) => asked.max(FIRST_BACKOFF),
            Fault::Busy(None) => 2 * FIRST_BACKOFF,
            Fault::Broken if sender == Sender::Initialize => FIRST_BACKOFF,
            Fault::Broken | Fault::Refused | Fault::Failed => {
                return self.on_opening_refused(now, sender, error);
            }
        };
        if self.retry_opening(now, delay) {
            return;
        }
        match fault {
            // A gateway may say this of a server that drops the probe.
            Fault::Busy(None) => self.on_opening_refused(now, sender, error),
            _ => self.fail_handshake(now, error),
        }
    }

    /// The server has forgotten the session: negotiates a new one. Requests that are out stay so.
    pub(crate) fn session_lost(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Ready) {
            self.advise(
                None,
                "the server has ended the session; starting a new one".into(),
            );
            self.withdraw_questions(now, |ask| ask.is_from_request());
            self.phase = Phase::Down {
                until: self.health.note_loss(now),
            };
            self.suspend_listeners(now);
            if self.health.losses > MAX_LOSSES {
                let why = Error::new(ErrorKind::Transport, "the server keeps ending the session");
                self.fail_where(now, &why, |verb| verb == Verb::Listen);
            }
            self.restart_if_wanted(now);
        }
    }

    /// A request was refused for its session, so it did not run: sends it again in the next one.
    pub(crate) fn resend(&mut self, now: Instant, request: u64, error: Error) {
        let Some(id) = self.call_of(request) else {
            return self.request_failed(now, request, error, Fault::Refused);
        };
        self.awaited.remove(request);
        let in_application = self
            .calls
            .get(id)
            .is_some_and(|call| matches!(call.owner, Owner::Application | Owner::Catalog));
        match self.spend_retry(id) {
            Some(1 | 2) if in_application => self.advance(now, id),
            _ => self.finish(now, id, Err(error)),
        }
    }
}
