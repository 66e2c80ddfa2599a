//! Puts a token on each request, and holds the requests back while one is being obtained.
//!
//! However many requests are refused, only one flow runs at a time, and they all wait for it.

use super::exchange::{Errand, Purpose};
use super::{Bytes, HttpState, Transmit};
use crate::client::Fault;
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::time::Instant;
use crate::web::{Chore, Outcome, Step, secret};
use core::mem;
use http::HeaderValue;
use http::header::AUTHORIZATION;

/// How often one request is sent again with other credentials.
const MAX_REFUSALS: u8 = 4;

/// Names one [`Chore`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChoreId(u64);

pub(super) enum Source {
    None,
    Host(Option<HeaderValue>),
    #[cfg(feature = "oauth")]
    OAuth(Box<crate::auth::Machine>),
}

pub(super) struct Credentials {
    source: Source,
    /// Counts tokens, so that a late refusal is not held against the next one.
    number: u32,
    chores: u64,
    flow: Option<Flow>,
}

struct Flow {
    chore: Option<ChoreId>,
    due: Instant,
    /// The refusal that it is to mend.
    cause: Option<Error>,
}

impl Credentials {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source,
            number: 0,
            chores: 0,
            flow: None,
        }
    }

    pub(super) fn number(&self) -> u32 {
        self.number
    }

    pub(super) fn token(&self) -> Option<&str> {
        match &self.source {
            Source::None => None,
            Source::Host(header) => header.as_ref()?.to_str().ok(),
            #[cfg(feature = "oauth")]
            Source::OAuth(machine) => machine.token(),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.flow.is_some()
    }

    pub(super) fn awaits(&self, chore: ChoreId) -> bool {
        self.flow
            .as_ref()
            .is_some_and(|flow| flow.chore == Some(chore))
    }

    #[inline]
    pub(super) fn due(&self) -> Instant {
        self.flow.as_ref().map_or(Instant::NEVER, |flow| flow.due)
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
    pub(super) fn observe(&mut self, token: u32, head: &http::Response<()>) {
        #[cfg(feature = "oauth")]
        if let Source::OAuth(machine) = &mut self.source {
            machine.observe(token == self.number, head);
        }
    }
}

impl HttpState {
    /// Whether a request must wait for a token. Sets about getting one if that is due.
    #[inline]
    pub(super) fn lacks_token(&mut self, now: Instant) -> bool {
        if self.credentials.flow.is_none() && self.closing.is_none() {
            let step = match &mut self.credentials.source {
                Source::Host(None) => Step::Chore(Chore::Token {
                    refused: self.credentials.number > 0,
                }),
                #[cfg(feature = "oauth")]
                Source::OAuth(machine) if machine.is_due() => machine.renew(),
                _ => return false,
            };
            self.take_step(now, step, None);
        }
        self.credentials.flow.is_some()
    }

    /// A request that bore the token with this number was refused with 401 or 403.
    pub(super) fn on_denied(
        &mut self,
        now: Instant,
        mut errand: Errand,
        token: u32,
        head: &http::Response<()>,
        error: Error,
    ) {
        // Only what the application waits for is worth a sign-in.
        let matters = match errand.purpose {
            Purpose::Farewell => false,
            Purpose::Push => self.streams.has_pushed(),
            _ => self.closing.is_none(),
        };
        errand.refusals += 1;
        let credentials = &mut self.credentials;
        let remedy = match &mut credentials.source {
            Source::None => Err(error),
            _ if !matters || errand.refusals > MAX_REFUSALS => Err(error),
            _ if token != credentials.number || credentials.flow.is_some() => Ok(None),
            Source::Host(header) if head.status() == 401 && errand.refusals == 1 => {
                *header = None;
                Ok(Some((Step::Chore(Chore::Token { refused: true }), error)))
            }
            Source::Host(_) => Err(error),
            #[cfg(feature = "oauth")]
            Source::OAuth(machine) => match machine.remedy(head, errand.refusals) {
                Ok(step) => Ok(step.map(|step| (step, error))),
                Err(why) => Err(error.context(why)),
            },
        };
        match remedy {
            Ok(Some((step, cause))) => {
                self.held.push_back(errand);
                self.take_step(now, step, Some(cause));
            }
            Ok(None) => self.send(now, errand),
            Err(error) => self.fail(now, errand, error, Fault::Barred),
        }
    }

    pub(super) fn resume_flow(&mut self, now: Instant, outcome: Outcome) {
        let Some(flow) = self.credentials.flow.take() else {
            return;
        };
        let step = match (&mut self.credentials.source, outcome) {
            (Source::Host(header), Outcome::Done(token)) => {
                let bearer = |token: Option<String>| secret(&format!("Bearer {}", token?.trim()));
                let token = token.and_then(|token| {
                    bearer(token).ok_or_else(|| Error::input("it is no valid header value"))
                });
                Step::Done(token.map(|token| *header = Some(token)), Vec::new())
            }
            #[cfg(feature = "oauth")]
            (Source::OAuth(machine), outcome) => machine.resume(outcome),
            _ => return,
        };
        self.take_step(now, step, flow.cause);
    }

    fn take_step(&mut self, now: Instant, step: Step, cause: Option<Error>) {
        let patience = self.client.limits().connect_timeout;
        let (chore, patience) = match step {
            Step::Fetch(request) => {
                self.credentials.flow = Some(Flow {
                    chore: None,
                    due: Instant::NEVER,
                    cause,
                });
                // Half, so that the flow's own error comes before that of whoever waits for it.
                self.begin(
                    Errand::new(Purpose::SignIn, Vec::new()),
                    *request,
                    None,
                    now + patience / 2,
                );
                return;
            }
            Step::Chore(chore) => (chore, patience),
            Step::Person(chore, patience) if self.closing.is_none() => {
                self.clock.stopped_at = Some(now);
                (chore, patience)
            }
            Step::Person(..) => return self.end_flow(now, Ok(()), cause),
            Step::Done(result, notes) => {
                notes
                    .into_iter()
                    .for_each(|note| self.client.advise(None, note));
                return self.end_flow(now, result, cause);
            }
        };
        let chore = Some(self.push_chore(chore));
        self.credentials.flow = Some(Flow {
            chore,
            due: now + patience,
            cause,
        });
    }

    fn push_chore(&mut self, chore: Chore) -> ChoreId {
        self.credentials.chores += 1;
        let id = ChoreId(self.credentials.chores);
        self.transmits.push_back(Transmit::Chore(id, chore));
        id
    }

    fn end_flow(&mut self, now: Instant, result: Result<()>, cause: Option<Error>) {
        self.push_chore(Chore::Release);
        self.stirred = true;
        let Err(why) = result else {
            self.credentials.number = self.credentials.number.wrapping_add(1);
            return self.client.identity_changed();
        };
        // An authorization server that is down is no reason to sign in again.
        let kind = if why.kind() == ErrorKind::Transport {
            why.kind()
        } else {
            ErrorKind::Unauthorized
        };
        let mut error = why.with_kind(kind).context("cannot get a token");
        if let Some(status) = cause.and_then(|cause| cause.http_status()) {
            error = error
                .context(format_args!("the server answered HTTP {status}"))
                .with_http(status, None);
        }
        for errand in mem::take(&mut self.held) {
            self.fail(now, errand, error.clone(), Fault::Barred);
        }
    }

    /// A person is not waited for once the requests that were refused have all been given up.
    pub(super) fn stop_needless_sign_in(&mut self) {
        if self.clock.stopped_at.is_some() && self.held.iter().all(|errand| errand.refusals == 0) {
            self.credentials.flow = None;
            self.push_chore(Chore::Release);
            self.clock.resume(self.clock.host);
            self.stirred = true;
        }
    }

    pub(super) fn flow_timeout(&mut self, now: Instant) {
        if self.credentials.due() <= now && self.credentials.due() != Instant::NEVER {
            self.abandon_flow(now);
        }
    }

    pub(super) fn abandon_flow(&mut self, now: Instant) {
        self.resume_flow(
            now,
            Outcome::Done(Err(Error::new(
                ErrorKind::Timeout,
                "it was not given in time",
            ))),
        );
    }

    /// Stops a flow at once, unless it may be about to store a token that was rotated.
    pub(super) fn wind_flow_down(&mut self) {
        #[cfg(feature = "oauth")]
        if matches!(&self.credentials.source, Source::OAuth(machine) if machine.must_finish()) {
            return;
        }
        self.drop_flow();
    }

    pub(super) fn drop_flow(&mut self) {
        if self.credentials.flow.take().is_some() {
            self.push_chore(Chore::Release);
            self.held.clear();
            for id in self
                .exchanges
                .keys_where(|exchange| exchange.errand.purpose == Purpose::SignIn)
            {
                self.abort(id);
            }
        }
    }
}
