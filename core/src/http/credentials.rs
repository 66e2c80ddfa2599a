//! Puts a token on each request, and obtains the next one, or the next headers of the host's source.
//!
//! However many requests are refused, only one flow runs at a time, and they all wait for it.

use super::headers;
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::time::Instant;
use crate::web::{Chore, Outcome, Step, secret};
use alloc::collections::VecDeque;
use bytes::Bytes;
use core::time::Duration;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

/// How often one request is sent again with other credentials.
const MAX_DENIALS: u8 = 4;

/// How long the answer to a refresh is waited for, whatever the limits and also when closing: it has
/// the only refresh token that is still good.
pub(super) const REFRESH_PATIENCE: Duration = Duration::from_secs(10);

/// Names one [`Chore`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChoreId(u64);

/// Where tokens come from.
pub(super) enum Source {
    None,
    Host(Option<HeaderValue>),
    #[cfg(feature = "oauth")]
    OAuth(Box<crate::auth::Machine>),
}

impl Source {
    pub(super) fn is_signing_out(&self) -> bool {
        match self {
            #[cfg(feature = "oauth")]
            Self::OAuth(machine) => machine.is_signing_out(),
            _ => false,
        }
    }
}

/// How it stands with the headers of the host's source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Headers {
    NoSource,
    Due { refused: bool },
    Given,
}

pub(super) struct Credentials {
    source: Source,
    headers: Headers,
    /// How long the host has for a chore.
    patience: Duration,
    /// Counts tokens, so that a late refusal is not held against the next one.
    token_number: u64,
    /// The server has refused a token of the host's.
    was_refused: bool,
    chores: u64,
    flow: Option<Flow>,
    is_closing: bool,
    effects: VecDeque<Effect>,
}

struct Flow {
    awaits: Awaited,
    /// The status of the refusal that it is to mend.
    status: Option<u16>,
}

#[derive(Clone, Copy)]
enum Awaited {
    Response,
    Host(ChoreId, Instant),
    Person(ChoreId, Instant),
    /// A person signs in on another device, and this is the end of a poll or of the pause before one.
    Device(Instant),
}

#[derive(Debug)]
pub(super) enum Effect {
    /// Make this request by then, and report it to [`Credentials::on_fetched`].
    Fetch(Box<http::Request<Bytes>>, Instant),
    AbortFetch,
    Chore(ChoreId, Chore),
    Advice(String),
    /// The host's source has given these.
    Headers(HeaderMap),
    /// The sign-in is revoked and forgotten, which was all that the client was for.
    SignedOut,
    /// The flow is over, and what waited for it may go.
    Renewed,
    /// What waited for the flow fails with this.
    Failed(Error),
}

impl Credentials {
    pub(super) fn new(source: Source, has_header_source: bool, patience: Duration) -> Self {
        Self {
            source,
            headers: match has_header_source {
                true => Headers::Due { refused: false },
                false => Headers::NoSource,
            },
            patience,
            token_number: 0,
            was_refused: false,
            chores: 0,
            flow: None,
            is_closing: false,
            effects: VecDeque::new(),
        }
    }

    pub(super) fn token_number(&self) -> u64 {
        self.token_number
    }

    pub(super) fn token(&self) -> Option<&str> {
        match &self.source {
            Source::None => None,
            Source::Host(header) => header.as_ref()?.to_str().ok(),
            #[cfg(feature = "oauth")]
            Source::OAuth(machine) => machine.token(),
        }
    }

    /// Sets about getting a token, if that is due. Says whether it did.
    #[inline]
    pub(super) fn renew_if_due(&mut self, now: Instant) -> bool {
        let step = match (self.headers, &mut self.source) {
            _ if self.flow.is_some() || self.is_closing => return false,
            (Headers::Due { refused }, _) => Step::Chore(Chore::Headers { refused }),
            (_, Source::Host(None)) => Step::Chore(Chore::Token {
                refused: self.was_refused,
            }),
            #[cfg(feature = "oauth")]
            (_, Source::OAuth(machine)) if machine.is_due() => machine.renew(),
            _ => return false,
        };
        self.take_step(now, step, None);
        true
    }

    #[inline]
    pub(super) fn authorize(&mut self, request: &mut http::Request<Bytes>) -> Result<()> {
        match &mut self.source {
            Source::None | Source::Host(None) => {}
            Source::Host(Some(header)) => {
                drop(request.headers_mut().insert(AUTHORIZATION, header.clone()))
            }
            #[cfg(feature = "oauth")]
            Source::OAuth(machine) => machine.authorize(request)?,
        }
        Ok(())
    }

    /// Takes note of the server's response to a request that bore the token with this number.
    #[inline]
    #[cfg_attr(not(feature = "oauth"), expect(unused_variables))]
    pub(super) fn observe(&mut self, token: u64, head: &http::Response<()>) {
        #[cfg(feature = "oauth")]
        if let Source::OAuth(machine) = &mut self.source {
            machine.observe(token == self.token_number, head);
        }
    }

    /// A request that bore the token with this number got 401 or 403, for the `denials`th time.
    /// `Ok` says to send it again, and `Err` why that is useless, if there is more to say.
    pub(super) fn on_denied(
        &mut self,
        now: Instant,
        token: u64,
        head: &http::Response<()>,
        denials: u8,
    ) -> Result<(), Option<&'static str>> {
        // The source of headers has the first try, since it troubles no person.
        let may_be_headers = self.headers != Headers::NoSource && head.status() != 403;
        let of_the_token = denials - u8::from(may_be_headers);
        let step = match &mut self.source {
            Source::None if !may_be_headers => return Err(None),
            _ if self.is_closing || of_the_token > MAX_DENIALS => return Err(None),
            _ if token != self.token_number || self.flow.is_some() => None,
            _ if of_the_token == 0 => {
                self.headers = Headers::Due { refused: true };
                Some(Step::Chore(Chore::Headers { refused: true }))
            }
            Source::Host(header) if head.status() != 403 && of_the_token == 1 => {
                *header = None;
                self.was_refused = true;
                Some(Step::Chore(Chore::Token { refused: true }))
            }
            Source::None | Source::Host(_) => return Err(None),
            #[cfg(feature = "oauth")]
            Source::OAuth(machine) => machine.remedy(head, of_the_token)?,
        };
        if let Some(step) = step {
            self.take_step(now, step, Some(head.status().as_u16()));
        }
        Ok(())
    }

    pub(super) fn awaits(&self, chore: ChoreId) -> bool {
        matches!(self.awaited(), Some(Awaited::Host(id, _) | Awaited::Person(id, _)) if id == chore)
    }

    #[inline]
    pub(super) fn awaits_person(&self) -> bool {
        matches!(
            self.awaited(),
            Some(Awaited::Person(..) | Awaited::Device(_))
        )
    }

    /// Whether the flow was begun by no refusal.
    pub(super) fn is_unprompted(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.status.is_none())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.flow.is_some()
    }

    pub(super) fn on_chore_done(&mut self, now: Instant, outcome: Result<Option<String>>) {
        self.resume(now, Outcome::Done(outcome));
    }

    pub(super) fn on_fetched(&mut self, now: Instant, response: Result<http::Response<Vec<u8>>>) {
        self.resume(now, Outcome::Fetched(response));
    }

    /// When the chore that is open has had its time.
    #[inline]
    pub(super) fn due(&self) -> Option<Instant> {
        match self.awaited()? {
            Awaited::Response => None,
            Awaited::Host(_, due) | Awaited::Person(_, due) | Awaited::Device(due) => Some(due),
        }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if matches!(self.awaited(), Some(Awaited::Device(_))) {
            self.effects.push_back(Effect::AbortFetch);
        }
        self.on_chore_done(
            now,
            Err(Error::new(ErrorKind::Timeout, "it was not given in time")),
        );
    }

    /// Begins no more flows, and stops this one unless it may be about to store a rotated token.
    pub(super) fn close(&mut self) {
        self.is_closing = true;
        if !self.must_finish() {
            self.cancel();
        }
    }

    fn must_finish(&self) -> bool {
        match &self.source {
            #[cfg(feature = "oauth")]
            Source::OAuth(machine) => machine.must_finish(),
            _ => false,
        }
    }

    pub(super) fn cancel(&mut self) {
        if self.flow.take().is_some() {
            self.queue_chore(Chore::Release);
            self.effects.push_back(Effect::AbortFetch);
        }
    }

    #[inline]
    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    #[inline]
    fn awaited(&self) -> Option<Awaited> {
        self.flow.as_ref().map(|flow| flow.awaits)
    }

    fn resume(&mut self, now: Instant, outcome: Outcome) {
        let Some(flow) = self.flow.take() else { return };
        let step = match (&mut self.source, outcome) {
            (_, Outcome::Done(given)) if matches!(self.headers, Headers::Due { .. }) => {
                let given = given.and_then(|json| headers::from_json(&json.unwrap_or_default()));
                let taken = given.map(|given| {
                    self.headers = Headers::Given;
                    self.effects.push_back(Effect::Headers(given));
                });
                Step::Done(taken, Vec::new())
            }
            (Source::Host(header), Outcome::Done(token)) => {
                let bearer = |token: Option<String>| secret(&format!("Bearer {}", token?.trim()));
                let invalid = || Error::input("it is not a valid header value");
                let token = token.and_then(|token| bearer(token).ok_or_else(invalid));
                Step::Done(token.map(|token| *header = Some(token)), Vec::new())
            }
            #[cfg(feature = "oauth")]
            (Source::OAuth(machine), outcome) => machine.resume(outcome),
            _ => return,
        };
        self.take_step(now, step, flow.status);
    }

    fn take_step(&mut self, now: Instant, step: Step, status: Option<u16>) {
        let least = if self.must_finish() {
            REFRESH_PATIENCE
        } else {
            Duration::ZERO
        };
        let awaits = match step {
            Step::Fetch(request) => {
                // Half, so that the flow's own error comes before that of whoever waits for it.
                self.effects
                    .push_back(Effect::Fetch(request, now + least.max(self.patience / 2)));
                Awaited::Response
            }
            Step::Chore(chore) => {
                Awaited::Host(self.queue_chore(chore), now + least.max(self.patience))
            }
            Step::Person(..) | Step::Poll(_) | Step::Pause(_) if self.is_closing => {
                return self.end_flow(Ok(()), status);
            }
            Step::Poll(request) => {
                let due = now + self.patience / 2;
                self.effects.push_back(Effect::Fetch(request, due));
                Awaited::Device(due)
            }
            Step::Pause(span) => Awaited::Device(now + span),
            Step::Person(chore, patience) => {
                Awaited::Person(self.queue_chore(chore), now + patience)
            }
            Step::Done(result, notes) => {
                self.effects.extend(notes.into_iter().map(Effect::Advice));
                return self.end_flow(result, status);
            }
        };
        self.flow = Some(Flow { awaits, status });
    }

    fn queue_chore(&mut self, chore: Chore) -> ChoreId {
        self.chores += 1;
        self.effects
            .push_back(Effect::Chore(ChoreId(self.chores), chore));
        ChoreId(self.chores)
    }

    fn end_flow(&mut self, result: Result<()>, status: Option<u16>) {
        self.queue_chore(Chore::Release);
        let goal = match self.headers {
            Headers::Due { .. } => "cannot get the headers",
            _ if self.source.is_signing_out() => {
                return self
                    .effects
                    .push_back(result.map_or_else(Effect::Failed, |()| Effect::SignedOut));
            }
            _ => "cannot get a token",
        };
        let Err(why) = result else {
            self.token_number += 1;
            return self.effects.push_back(Effect::Renewed);
        };
        // An authorization server that is down is no reason to sign in again.
        let kind = if why.kind() == ErrorKind::Transport {
            why.kind()
        } else {
            ErrorKind::Unauthorized
        };
        let mut error = why.with_kind(kind).context(match status {
            Some(status) => format!("{goal} after the server answered HTTP {status}"),
            None => goal.into(),
        });
        if let (Some(status), ErrorKind::Unauthorized) = (status, kind) {
            error = error.with_http(status, None);
        }
        self.effects.push_back(Effect::Failed(error));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::ZERO;

    fn effects(credentials: &mut Credentials) -> Vec<Effect> {
        core::iter::from_fn(|| credentials.poll_effect()).collect()
    }

    fn with_token() -> Credentials {
        let mut credentials = Credentials::new(Source::Host(None), false, Duration::from_secs(1));
        assert!(credentials.renew_if_due(NOW));
        credentials.on_chore_done(NOW, Ok(Some(" one\n".into())));
        assert!(matches!(
            effects(&mut credentials).last(),
            Some(Effect::Renewed)
        ));
        assert!(!credentials.renew_if_due(NOW) && credentials.token() == Some("Bearer one"));
        credentials
    }

    #[test]
    fn many_denials_of_one_token_ask_for_one_more() {
        let mut credentials = with_token();
        let (token, head) = (
            credentials.token_number(),
            http::Response::builder().status(401).body(()).unwrap(),
        );
        assert_eq!(
            [1, 1].map(|denials| credentials.on_denied(NOW, token, &head, denials)),
            [Ok(()); 2]
        );
        assert!(matches!(
            effects(&mut credentials)[..],
            [Effect::Chore(_, Chore::Token { refused: true })]
        ));
        credentials.on_chore_done(NOW, Ok(Some("two".into())));
        assert_eq!(credentials.on_denied(NOW, token, &head, 1), Ok(()));
        assert!(!credentials.is_busy());
        assert_eq!(credentials.on_denied(NOW, token + 1, &head, 2), Err(None));
    }

    #[test]
    fn a_host_that_gives_no_token_in_time_fails_what_waits() {
        let mut credentials = Credentials::new(Source::Host(None), false, Duration::from_secs(1));
        credentials.renew_if_due(NOW);
        credentials.expire(credentials.due().unwrap());
        let last = effects(&mut credentials).pop();
        assert!(
            matches!(last, Some(Effect::Failed(error)) if error.kind() == ErrorKind::Unauthorized)
        );
    }
}
