//! The client's side of the link to the HTTP machine.

use super::link::{self, Cause, Channel, Failure, Notice, Opening, PushStatus, Report};
use super::listen::Push;
use super::recovery::Fault;
use super::{ClientState, Config, Outgoing, Sender};
use crate::error::Fate;
use crate::prelude::*;
use crate::time::Instant;
use crate::wire::RequestId;

impl ClientState {
    pub(crate) fn over_http(now: Instant, mut config: Config) -> Self {
        config.restartable = true;
        Self::with_carrier(now, config, true)
    }

    pub(crate) fn awaits(&self, request: RequestId) -> bool {
        self.awaited.get(request.0).is_some()
    }

    pub(crate) fn poll_outgoing(&mut self) -> Option<link::Outgoing> {
        Some(match self.outgoing.pop_front()? {
            Outgoing::Request { id, frame } => link::Outgoing::Request {
                frame,
                route: self.link_route(id),
            },
            Outgoing::Notice { method, frame } => link::Outgoing::Notice {
                frame,
                notice: Notice {
                    method,
                    version: self.version(),
                    about: None,
                },
            },
            Outgoing::Abandon(id) => link::Outgoing::Abandoned(RequestId(id)),
            Outgoing::Answered(id) => link::Outgoing::Answered(RequestId(id)),
            Outgoing::OpenPush => link::Outgoing::OpenPush,
            Outgoing::Restart => link::Outgoing::Restart,
            Outgoing::Disconnect if self.is_closed() => {
                self.forget_calls();
                link::Outgoing::Close
            }
            Outgoing::Disconnect => link::Outgoing::Disconnect,
        })
    }

    fn link_route(&self, id: u64) -> Option<Box<link::Route>> {
        let route = self.route(id)?;
        let opening = if route.version.is_some() {
            Opening::Probe
        } else {
            Opening::Initialize
        };
        Some(Box::new(link::Route {
            id: RequestId(id),
            sender: route
                .call
                .map_or(link::Sender::Negotiator(opening), link::Sender::Call),
            method: route.method.into(),
            version: route.version,
            name: route.name.map(Into::into),
            params: route
                .params
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            repeatable: route.repeatable,
        }))
    }

    pub(crate) fn handle_report(&mut self, now: Instant, report: Report<'_>) {
        match report {
            Report::Frame(frame, channel) => {
                self.receive(now, frame, channel.request().map(|id| id.0))
            }
            Report::TooLarge(Channel::Push) => self.refuse_oversized(now, br#"{"method""#, None),
            Report::TooLarge(channel) => {
                self.refuse_oversized(now, b"", channel.request().map(|id| id.0))
            }
            Report::Failed(request, failure) => self.on_failure(now, request.0, failure),
            Report::SessionLost(why)
                if self
                    .awaited
                    .iter()
                    .any(|(_, awaited)| awaited.sender == Sender::Initialize) =>
            {
                self.fail_handshake(now, why);
            }
            Report::SessionLost(_) => self.session_lost(now),
            Report::SessionInDoubt => {}
            Report::Push(PushStatus::Open) => self.set_push(Push::Open),
            Report::Push(PushStatus::Reopened) => {
                self.push_had_gap();
                self.set_push(Push::Open);
            }
            Report::Push(PushStatus::GivenUp(why)) => {
                self.push_lost(now, &why);
                self.advise(None, why.to_string());
                self.set_push(Push::Opening);
            }
            Report::Push(PushStatus::Absent(why)) => self.push_lost(now, &why),
            Report::IdentityChanged => self.identity_changed(),
            Report::Forgiven(request, fault) => self.warn(now, self.call_of(request.0), fault),
            Report::Advice(advice) => self.advise(None, advice),
        }
    }

    fn on_failure(&mut self, now: Instant, request: u64, Failure { error, fate, cause }: Failure) {
        let repeatable = self.route(request).is_some_and(|route| route.repeatable);
        let fault = match cause {
            Cause::Rejected if error.rpc().is_some() => return self.on_error(now, request, error),
            Cause::ConnectionLost if fate.allows_resend(repeatable) => {
                return self.resend(now, request, error);
            }
            Cause::Interrupted if fate == Fate::Unsent => Fault::Unsent,
            Cause::Interrupted | Cause::ConnectionLost => Fault::Broken,
            Cause::Busy(wait) => Fault::Busy(wait),
            _ if fate.may_have_run() => Fault::Failed,
            Cause::Barred => Fault::Barred,
            Cause::Rejected | Cause::Failed | Cause::Unusable => Fault::Refused,
        };
        self.request_failed(now, request, error, fault);
    }
}
