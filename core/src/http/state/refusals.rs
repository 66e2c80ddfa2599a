//! Hands out a response whose status is no success, by the verdict of [`classify`].

use super::HttpState;
use crate::client::link::{Cause, Failure, Opening, Report};
use crate::error::{Error, ErrorKind, Fate};
use crate::http::classify::{Reason, Received, Refusal, Sent, Verdict, classify};
use crate::http::outbound::{Outbound, Purpose};
use crate::prelude::*;
use crate::secrets::{Secrets, of_header};
use crate::text::excerpt;
use crate::time::Instant;
use http::Response;
use http::header::WWW_AUTHENTICATE;

impl HttpState {
    /// `broken` says why the body is not whole, if it is not.
    pub(super) fn on_refusal(
        &mut self,
        now: Instant,
        mut outbound: Outbound,
        token: u64,
        head: &Response<()>,
        body: &str,
        broken: Option<Failure>,
    ) {
        let session = outbound.session.as_ref();
        let sent = Sent {
            request: outbound
                .purpose
                .request()
                .filter(|_| matches!(outbound.purpose, Purpose::Request(_))),
            in_session: session
                .is_some_and(|session| session.header.is_some() || self.sse.is_in_use()),
            repeatable: outbound.purpose.is_repeatable(),
        };
        let refusal = match classify(
            sent,
            Received {
                head,
                body,
                is_partial: broken.is_some(),
            },
        ) {
            Verdict::Result(frame) => return self.on_whole(now, outbound, head, frame.as_bytes()),
            Verdict::Refusal(refusal) => refusal,
        };
        let reason = refusal.reason;
        let fate = refusal.fate;
        let suggests_sse = refusal.suggests_sse;
        let undecodable = broken
            .filter(|broken| broken.cause == Cause::Permanent)
            .map(|broken| broken.error.to_string());
        let error = self.describe(
            &outbound,
            head,
            refusal,
            undecodable.as_deref().unwrap_or(body),
        );
        outbound.fate = outbound.fate.max(fate);
        match reason {
            Reason::Redirect => {
                match self
                    .target
                    .follow(&mut outbound, self.sse.endpoint(), head, error)
                {
                    Ok(()) => self.send_again(outbound),
                    Err(error) => {
                        self.fail(now, outbound, Failure::new(error, fate, Cause::Permanent))
                    }
                }
            }
            Reason::Denied => self.on_denied(now, outbound, token, head, error),
            Reason::SessionLost if self.can_tell_of_session(&outbound.purpose) => {
                let is_push = matches!(outbound.purpose, Purpose::Push);
                if self.is_in_current_session(&outbound) {
                    self.lose_session(
                        now,
                        Error::new(ErrorKind::Transport, "the server has ended the session"),
                    );
                }
                if !is_push {
                    self.fail(
                        now,
                        outbound,
                        Failure::new(error, fate, Cause::ConnectionLost),
                    );
                }
            }
            Reason::SessionLost => {
                self.fail(now, outbound, Failure::new(error, fate, Cause::NotServed))
            }
            Reason::SessionInDoubt => {
                if self.is_in_current_session(&outbound) {
                    self.client.handle_report(now, Report::SessionInDoubt);
                }
                self.fail(now, outbound, Failure::new(error, fate, Cause::Rejected));
            }
            Reason::Other(cause) if suggests_sse => {
                self.fail_or_try_sse(now, outbound, Failure::new(error, fate, cause));
            }
            Reason::Other(cause) => self.fail(now, outbound, Failure::new(error, fate, cause)),
        }
    }

    fn send_again(&mut self, outbound: Outbound) {
        if let Purpose::Request(route) = &outbound.purpose {
            self.client.set_held(route.id, Some(outbound.fate));
        }
        self.backlog.push(outbound);
    }

    /// Many servers answer every notification, GET or DELETE with 404, in a session that is fine.
    fn can_tell_of_session(&self, purpose: &Purpose) -> bool {
        match purpose {
            Purpose::Request(_) => true,
            Purpose::Push => self.push.has_opened(),
            _ => false,
        }
    }

    fn on_denied(
        &mut self,
        now: Instant,
        mut outbound: Outbound,
        token: u64,
        head: &Response<()>,
        error: Error,
    ) {
        let error = error.with_kind(ErrorKind::Unauthorized);
        outbound.denials += 1;
        // Nobody is to sign in for a cancellation, nor for a GET stream that the server may not have.
        let matters = match &outbound.purpose {
            // Nor is a call of someone else's to be sent again as the client's own.
            _ if outbound.has_own_token() => false,
            Purpose::Push => self.push.has_opened(),
            purpose => !purpose.is_cancellation(),
        };
        let remedy = match matters {
            true => self
                .credentials
                .on_denied(now, token, head, outbound.denials),
            false => Err(None),
        };
        match remedy {
            Ok(()) => self.send_again(Outbound {
                denial: Some(error),
                ..outbound
            }),
            Err(why) => {
                let error = why.into_iter().fold(error, Error::context);
                self.fail(
                    now,
                    outbound,
                    Failure::new(error, Fate::Refused, Cause::Permanent),
                );
            }
        }
    }

    /// A refusal of `initialize` that does not object to its revision may come from an HTTP+SSE server.
    pub(super) fn fail_or_try_sse(&mut self, now: Instant, outbound: Outbound, failure: Failure) {
        let initialize = outbound
            .purpose
            .request()
            .filter(|_| outbound.purpose.is_opening(Opening::Initialize));
        match initialize.filter(|_| {
            self.sse.is_untried() && !failure.is_modern() && !failure.objects_to_version()
        }) {
            Some(initialize) => {
                self.sse.try_for(now, initialize, failure);
                self.backlog.push(Outbound {
                    uri: None,
                    ..outbound
                });
                self.backlog
                    .push(Outbound::without_body(Purpose::SseTransport));
            }
            None => self.fail(now, outbound, failure),
        }
    }

    /// The error for a refusal. It is masked after it has been parsed, and only in its texts.
    fn describe(
        &self,
        outbound: &Outbound,
        head: &Response<()>,
        refusal: Refusal,
        body: &str,
    ) -> Error {
        let what = self.answered(outbound, head);
        let error = match refusal.rpc {
            Some(rpc) => {
                let mut error = Error::from(rpc).context(what);
                // The token may have been replaced by the time that the error is given out.
                self.unquotable_for(outbound).mask_error(&mut error);
                error
            }
            None if body.trim().is_empty() => Error::new(ErrorKind::Transport, what),
            None => Error::new(
                ErrorKind::Transport,
                excerpt(self.unquotable_for(outbound).mask(body)),
            )
            .context(what),
        };
        error
            .with_http(head.status().as_u16(), refusal.retry_after)
            .with_challenge(self.challenge(outbound, head))
    }

    /// Only secrets are masked in it: a program reads it, and its URL may have an ordinary value such as a tenant.
    fn challenge(&self, outbound: &Outbound, head: &Response<()>) -> Option<String> {
        let values = head.headers().get_all(WWW_AUTHENTICATE).iter();
        let values = Vec::from_iter(values.map(|value| String::from_utf8_lossy(value.as_bytes())));
        let mut secrets = Secrets::from_iter(self.target.secrets(self.credentials.token()));
        let own = outbound
            .purpose
            .route()
            .into_iter()
            .flat_map(|route| &route.headers);
        secrets.extend(own.flat_map(|(name, value)| of_header(name, value)));
        (!values.is_empty()).then(|| secrets.mask(&values.join(", ")))
    }
}
