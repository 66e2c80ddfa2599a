//! OAuth sign-in, as a part of the HTTP machine.
//!
//! Give an [`OAuth`] to [`Endpoint::oauth`](crate::http::Endpoint::oauth). The machine then makes
//! its requests to authorization servers like any other, and asks its host to open a browser, load
//! and store through [`Chore`](crate::http::Chore)s. It signs through a [`Signer`], and gets the
//! time of day and randomness from an [`Environment`].

mod challenge;
mod code;
mod config;
mod device;
mod discovery;
mod flow;
mod grants;
mod guard;
mod host;
mod jwt;
mod obstacles;
mod options;
mod refresh;
mod refusal;
mod registration;
mod saved;
mod sign_out;

pub use crate::error::Remedy;
pub use config::{Environment, OAuth, Signer};
pub use saved::store_key;

use crate::error::{Error, Result};
use crate::prelude::*;
use crate::web::{Outcome, Step, secret};
use alloc::sync::Arc;
use bytes::Bytes;
use challenge::Challenge;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use flow::{Cause, STILL_LACKING};
use host::Host;
use http::header::AUTHORIZATION;
use refresh::{Held, Standing};
use saved::Tokens;

/// How often one request may lead to a wider scope.
const MAX_STEP_UPS: u8 = 2;

type Flow = Pin<Box<dyn Future<Output = Result<Option<Held>>> + Send>>;

/// Holds the token, and runs the flow that obtains the next one.
///
/// A flow is a sequence of requests, so it is written as an `async fn`. No executor runs it: it is
/// polled here, once for each outcome that the host reports.
pub(crate) struct Machine {
    host: Arc<Host>,
    flow: Option<Flow>,
    held: Option<Held>,
    /// The store has been looked at.
    started: bool,
    /// The server's DPoP nonce.
    nonce: Option<String>,
}

impl Machine {
    pub(crate) fn new(
        server: &str,
        config: OAuth,
        environment: Box<dyn Environment>,
    ) -> Result<Self> {
        config.check()?;
        let host = Arc::new(Host::new(
            guard::parse(server, "the server's URL")?,
            config,
            environment,
        ));
        Ok(Self {
            host,
            flow: None,
            held: None,
            started: false,
            nonce: None,
        })
    }

    /// Whether the store is yet to be read, or the token is about to expire and can be renewed.
    pub(crate) fn is_due(&self) -> bool {
        !self.started
            || self
                .held
                .as_ref()
                .is_some_and(|held| held.tokens.is_due(self.host.unix_time()))
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.held.as_ref().map(|held| &*held.tokens.access_token)
    }

    pub(crate) fn is_signing_out(&self) -> bool {
        self.host.config.signs_out
    }

    pub(crate) fn renew(&mut self) -> Step {
        if self.is_signing_out() {
            let host = self.host.clone();
            return self.run(Box::pin(async move {
                sign_out::sign_out(&host).await.map(|()| None)
            }));
        }
        let is_eager = self.host.config.eager && !self.started;
        self.begin(
            if is_eager { Cause::Eager } else { Cause::Due },
            Challenge::default(),
        )
    }

    /// Takes a 401 or 403 for the current token. Gives the first step of a flow, or `None` if the
    /// request need only be sent again, or why nothing can be done.
    pub(crate) fn remedy(
        &mut self,
        head: &http::Response<()>,
        refusals: u8,
    ) -> Result<Option<Step>, &'static str> {
        let challenge = Challenge::of(head.headers());
        let held = self.held.as_ref();
        let cause = match challenge.error.as_deref() {
            Some("use_dpop_nonce") if held.is_some_and(|held| held.tokens.is_bound()) => {
                return Ok(None);
            }
            Some("insufficient_scope") => {
                let lacking = |held: &Held| {
                    challenge
                        .scopes
                        .iter()
                        .any(|scope| !held.tokens.was_asked_for(scope))
                };
                match &mut self.held {
                    _ if refusals > MAX_STEP_UPS => return Err(STILL_LACKING),
                    Some(held) if !lacking(held) => {
                        let Tokens {
                            refresh_token: Some(_),
                            refresh_with_scope: false,
                            ..
                        } = held.tokens
                        else {
                            return Err(STILL_LACKING);
                        };
                        held.standing = Standing::RefreshedOneWay;
                        Cause::Narrowed
                    }
                    _ => Cause::Scope,
                }
            }
            _ if head.status() == 403 => return Err("access is denied"),
            _ if held.is_some_and(|held| held.standing == Standing::Granted) => {
                self.held = None;
                return Err("the server refuses the token that was just issued for it");
            }
            _ => Cause::Refused,
        };
        Ok(Some(self.begin(cause, challenge)))
    }

    fn begin(&mut self, cause: Cause, challenge: Challenge) -> Step {
        let flow = flow::obtain(self.host.clone(), cause, challenge, self.held.clone());
        self.run(Box::pin(flow))
    }

    fn run(&mut self, flow: Flow) -> Step {
        self.started = true;
        self.host.end_flow();
        self.flow = Some(flow);
        self.poll()
    }

    pub(crate) fn resume(&mut self, outcome: Outcome) -> Step {
        self.host.deliver(outcome);
        self.poll()
    }

    fn poll(&mut self) -> Step {
        let polled = self
            .flow
            .as_mut()
            .map(|flow| flow.as_mut().poll(&mut Context::from_waker(Waker::noop())));
        let result = match (polled, self.host.take_step()) {
            (Some(Poll::Pending), Some(step)) => return step,
            (Some(Poll::Ready(result)), _) => result,
            _ => Err(Error::protocol(
                "internal error: the sign-in has no next step",
            )),
        };
        self.flow = None;
        Step::Done(result.map(|held| self.held = held), self.host.end_flow())
    }

    /// Whether stopping the flow now could lose a refresh token that has been rotated.
    pub(crate) fn must_finish(&self) -> bool {
        self.flow.is_some() && self.host.is_spending()
    }

    pub(crate) fn observe(&mut self, current: bool, head: &http::Response<()>) {
        if let Some(held) = self
            .held
            .as_mut()
            .filter(|_| current && !matches!(head.status().as_u16(), 401 | 302 | 303))
        {
            held.standing = Standing::Known;
        }
        if let Some(nonce) = jwt::nonce_in(head.headers()) {
            self.nonce = Some(nonce);
        }
    }

    pub(crate) fn authorize(&mut self, request: &mut http::Request<Bytes>) -> Result<()> {
        let Some(Held { tokens, .. }) = &self.held else {
            return Ok(());
        };
        let scheme = if tokens.is_bound() { "DPoP" } else { "Bearer" };
        request.headers_mut().extend(
            secret(&format!("{scheme} {}", tokens.access_token))
                .map(|value| (AUTHORIZATION, value)),
        );
        if tokens.is_bound() {
            jwt::add_proof(
                &self.host,
                request,
                Some(&tokens.access_token),
                self.nonce.as_deref(),
            )?;
        }
        Ok(())
    }
}
