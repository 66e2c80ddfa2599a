//! Hands out what the parts ask for, one thing at a time.

use super::{HttpState, Transmit};
use crate::client::link::{Cause, Failure, Notice, Outgoing, PushStatus, Report, Route};
use crate::error::{Error, ErrorKind, Fate};
use crate::http::backlog::{Backlog, Gates};
use crate::http::exchanges::{Exchange, ExchangeId, Progress};
use crate::http::outbound::{Outbound, Purpose};
use crate::http::shutdown::{self, Shutdown};
use crate::http::sse_transport::Loss;
use crate::http::{credentials, headers, push};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use bytes::Bytes;

impl HttpState {
    /// The one loop. Nothing that it calls comes back to it.
    pub(super) fn settle(&mut self, now: Instant) {
        loop {
            if let Some(outgoing) = self.client.poll_outgoing() {
                self.on_outgoing(now, outgoing);
            } else if let Some(effect) = self.credentials.poll_effect() {
                self.on_credentials_effect(now, effect);
            } else if let Some(effect) = self.push.poll_effect() {
                self.on_push_effect(now, effect);
            } else if self.backlog.has_waiting() && self.credentials.renew_if_due(now) {
                continue;
            } else if let Some(outbound) = self.next_to_send() {
                self.send(now, outbound);
            } else if self.credentials.awaits_person() && !self.wants_a_token() {
                // Nothing is left that the person would sign in for.
                self.credentials.cancel();
            } else if let Some(step) = self.next_shutdown_step(now) {
                self.on_shutdown_step(now, step);
            } else {
                return;
            }
        }
    }

    fn wants_a_token(&self) -> bool {
        self.backlog.has_denied()
            || (self.credentials.is_unprompted() && self.backlog.has_waiting())
    }

    fn on_outgoing(&mut self, now: Instant, outgoing: Outgoing) {
        match outgoing {
            Outgoing::Request { frame, route } => {
                if let Some(route) = route {
                    self.on_request(now, frame, route);
                }
            }
            Outgoing::Notice { frame, notice } => self.on_notice(now, frame, notice),
            Outgoing::Answered(request) | Outgoing::Abandoned(request) => {
                self.exchanges.forget_accepted(request);
                match (self.exchanges.of_request(request), outgoing) {
                    (Some(exchange), Outgoing::Answered(_)) => self.exchanges.drain(now, exchange),
                    (Some(exchange), _) => drop(self.abort(exchange)),
                    (None, _) => self.backlog.forget_request(request),
                }
            }
            Outgoing::OpenPush => self.push.try_again(now),
            Outgoing::Disconnect => {
                self.forget_session(
                    now,
                    &Error::new(ErrorKind::Transport, "the session is over"),
                );
            }
            Outgoing::Restart => {
                if self.sse.reopen(now) {
                    self.backlog
                        .push(Outbound::without_body(Purpose::SseTransport));
                }
            }
            Outgoing::Close => self.begin_shutdown(now),
        }
    }

    #[inline]
    fn on_request(&mut self, now: Instant, frame: Vec<u8>, route: Box<Route>) {
        let own = (!route.headers.is_empty()).then(|| headers::collect(&route.headers));
        let mut outbound = Outbound::new(Purpose::Request(route), frame);
        match own {
            Some(Err(error)) => {
                return self.fail(
                    now,
                    outbound,
                    Failure::new(error, Fate::Unsent, Cause::Permanent),
                );
            }
            Some(Ok(own)) => outbound.headers = Some(Box::new(own)),
            None => {}
        }
        self.backlog.push(outbound);
    }

    fn on_notice(&mut self, now: Instant, frame: Vec<u8>, notice: Notice) {
        if !self.backlog.has_room_for_notices() {
            return self.advise(
                now,
                "a message was dropped, because the server accepts messages too slowly".into(),
            );
        }
        let version = notice.version;
        let about = notice.about;
        let mut outbound = Outbound::new(Purpose::Notice(notice), frame);
        // It belongs to the session of the request that it is about. In another, its id would mean
        // something else.
        if let Some(request) = about {
            let exchange = self
                .exchanges
                .of_request(request)
                .and_then(|id| self.exchanges.get(id));
            match (exchange, self.backlog.of_request(request)) {
                // The server does not have a request that waits here.
                (
                    None,
                    Some(Outbound {
                        purpose: Purpose::Request(_),
                        ..
                    }),
                ) => return,
                (Some(Exchange { outbound: own, .. }), _) | (None, Some(own)) => {
                    outbound.session = own.session.clone();
                    outbound.headers = own.headers.clone();
                }
                (None, None) if self.session.has_outlived(request) => return,
                (None, None) => {}
            }
        }
        if outbound.purpose.is_initialized() {
            self.session.on_initialized_sent(now, version);
            match self.sse.is_in_use() {
                true => self
                    .client
                    .handle_report(now, Report::Push(PushStatus::Open)),
                false => self.push.open(now, self.takes_questions),
            }
        }
        self.backlog.push(outbound);
    }

    fn on_credentials_effect(&mut self, now: Instant, effect: credentials::Effect) {
        match effect {
            credentials::Effect::Fetch(mut request, deadline) => {
                self.target.address_sign_in(now, &mut request);
                let uri = Some(Box::new(request.uri().clone()));
                let exchange = self.begin(
                    Outbound {
                        uri,
                        ..Outbound::without_body(Purpose::SignIn)
                    },
                    *request,
                );
                self.exchanges.limit(exchange, deadline);
            }
            credentials::Effect::AbortFetch => {
                self.discard(|purpose| matches!(purpose, Purpose::SignIn))
            }
            credentials::Effect::Chore(id, chore) => {
                self.transmits.push_back(Transmit::Chore(id, chore))
            }
            credentials::Effect::Advice(advice) => self.advise(now, advice),
            credentials::Effect::Headers(given) => self.target.set_sourced(given),
            credentials::Effect::SignedOut => self.client.close(now),
            credentials::Effect::Renewed => self.client.handle_report(now, Report::IdentityChanged),
            credentials::Effect::Failed(error) => {
                for outbound in self.backlog.take_waiting() {
                    let denial = outbound
                        .denial
                        .as_ref()
                        .filter(|_| error.kind() == ErrorKind::Unauthorized);
                    let challenge = denial.and_then(Error::www_authenticate);
                    let mut error = error.clone().with_challenge(challenge.map(Into::into));
                    // Without a challenge, only the server's own words can say what it wants.
                    if let Some(denial) = denial.filter(|_| challenge.is_none()) {
                        error = error.reworded(|text| format!("{text}; {denial}"));
                    }
                    self.fail(
                        now,
                        outbound,
                        Failure::new(error, Fate::Unsent, Cause::Permanent),
                    );
                }
            }
        }
    }

    fn on_push_effect(&mut self, now: Instant, effect: push::Effect) {
        match effect {
            push::Effect::Get(wait, cursor) => {
                let get = Outbound {
                    cursor,
                    ..Outbound::without_body(Purpose::Push)
                };
                self.backlog.push_after(now, wait, get);
            }
            push::Effect::Status(status) => {
                if let PushStatus::GivenUp(why) | PushStatus::Absent(why) = &status {
                    self.fail_accepted(
                        now,
                        &why.clone()
                            .context("the response was to come on the GET stream"),
                    );
                }
                self.client.handle_report(now, Report::Push(status));
            }
        }
    }

    #[inline]
    fn next_to_send(&mut self) -> Option<Outbound> {
        if !self.backlog.has_waiting() || self.credentials.is_busy() {
            return None;
        }
        let may_post = !self.sse.holds_posts();
        self.backlog.pop(Gates {
            notices: may_post && self.exchanges.has_room_for_notices(),
            requests: may_post && !self.session.holds_requests() && !self.push.holds_requests(),
        })
    }

    /// The only place from which anything goes to the server, for the first time or again.
    fn send(&mut self, now: Instant, mut outbound: Outbound) {
        if !outbound.may_be_sent() {
            let denial = outbound
                .denial
                .take()
                .unwrap_or_else(|| Error::protocol("no result"));
            let error = denial
                .context("the call is not sent again, since this may be the tool's own error");
            return self.fail(
                now,
                outbound,
                Failure::new(error, Fate::Unsent, Cause::Permanent),
            );
        }
        if outbound.purpose.joins_session() && outbound.session.is_none() {
            outbound.session = Some(self.session.join(outbound.purpose.request()));
        }
        let mut request = self.target.write(now, &outbound, self.sse.endpoint());
        if !outbound.has_own_token()
            && let Err(error) = self.credentials.authorize(&mut request)
        {
            return self.fail(
                now,
                outbound,
                Failure::new(error, Fate::Unsent, Cause::Permanent),
            );
        }
        if let Purpose::Request(route) = &outbound.purpose {
            self.client.set_held(route.id, None);
        }
        // A request has its call's deadline, and a stream needs none.
        let is_notice = matches!(outbound.purpose, Purpose::Notice(_));
        let exchange = self.begin(outbound, request);
        if is_notice {
            self.exchanges
                .limit(exchange, now + self.limits.call_timeout);
        }
    }

    fn begin(&mut self, outbound: Outbound, request: http::Request<Bytes>) -> ExchangeId {
        let call = outbound
            .purpose
            .route()
            .and_then(|route| route.sender.call());
        let exchange = self
            .exchanges
            .begin(outbound, self.credentials.token_number());
        self.transmits.push_back(Transmit::Request {
            exchange,
            call,
            request,
        });
        exchange
    }

    pub(super) fn abort(&mut self, id: ExchangeId) -> Option<Box<Exchange>> {
        let exchange = self.exchanges.remove(id)?;
        self.transmits.push_back(Transmit::Abort(id));
        Some(exchange)
    }

    /// Drops what has such a purpose, whether it is under way or waits.
    fn discard(&mut self, unwanted: fn(&Purpose) -> bool) {
        self.backlog.forget(|outbound| unwanted(&outbound.purpose));
        for id in self
            .exchanges
            .ids_where(|exchange| unwanted(&exchange.outbound.purpose))
        {
            self.abort(id);
        }
    }

    /// Tells whoever waits for `outbound` that its exchange has failed.
    pub(super) fn fail(&mut self, now: Instant, mut outbound: Outbound, mut failure: Failure) {
        failure.fate = failure.fate.max(outbound.fate);

        match &outbound.purpose {
            Purpose::Request(route) => self
                .client
                .handle_report(now, Report::Failed(route.id, failure)),
            Purpose::Resume(_) if failure.cause.may_pass() => {
                self.resume(now, outbound, Some(failure.error))
            }
            Purpose::Resume(route) => {
                let why = format!(
                    "the stream broke off and cannot be resumed: {}",
                    failure.error
                );
                let failure = Failure::new(
                    Error::new(ErrorKind::Transport, why),
                    Fate::Unknown,
                    Cause::Interrupted,
                );
                self.client
                    .handle_report(now, Report::Failed(route.id, failure));
            }
            Purpose::Push => self.push.on_failure(now, outbound.cursor, failure),
            Purpose::SseTransport => self.on_sse_end(now, failure.error, failure.cause),
            Purpose::Notice(notice) => {
                let method = notice.method.as_deref();
                if outbound.purpose.is_initialized()
                    && self.is_in_current_session(&outbound)
                    && let Some(wait) = self
                        .session
                        .on_initialized_failed(&mut outbound.cursor, failure.cause)
                {
                    return self.backlog.push_after(now, wait, outbound);
                }
                // A server may well have finished with what is being cancelled.
                if self.shutdown.is_none() && !outbound.purpose.is_cancellation() {
                    let what = excerpt(method.unwrap_or("a response"));
                    self.advise(
                        now,
                        format!("the server did not accept {what}: {}", failure.error),
                    );
                }
            }
            Purpose::EndSession => self.on_session_ended(Some(failure.error)),
            Purpose::SignIn => self.credentials.on_fetched(now, Err(failure.error)),
        }
    }

    /// The stream of a request has ended before its response, cleanly or by `broken`.
    pub(super) fn resume(&mut self, now: Instant, outbound: Outbound, broken: Option<Error>) {
        let Some(request) = outbound.purpose.request() else {
            return;
        };
        match outbound.into_resumption(broken) {
            Ok((wait, resumption)) => self.backlog.push_after(now, wait, resumption),
            Err(failure) => self
                .client
                .handle_report(now, Report::Failed(request, failure)),
        }
    }

    pub(super) fn on_sse_end(&mut self, now: Instant, why: Error, cause: Cause) {
        self.discard(|purpose| matches!(purpose, Purpose::SseTransport));
        match self.sse.on_end(why, cause) {
            Loss::WrongGuess(initialize, failure) => {
                self.backlog.forget_request(initialize);
                self.client
                    .handle_report(now, Report::Failed(initialize, failure));
            }
            Loss::Session(why) => self.lose_session(now, why),
        }
    }

    /// What has not gone out yet belongs to whichever session is current.
    pub(super) fn is_in_current_session(&self, outbound: &Outbound) -> bool {
        outbound
            .session
            .as_ref()
            .is_none_or(|session| self.session.is_current(session))
    }

    /// The client answers this with `Disconnect`. The session is forgotten here already, so that
    /// what fails with it says `why`.
    pub(super) fn lose_session(&mut self, now: Instant, why: Error) {
        self.client
            .handle_report(now, Report::SessionLost(why.clone()));
        self.forget_session(now, &why);
    }

    /// Exchanges for requests go on: the replica that has one may yet answer it.
    fn forget_session(&mut self, now: Instant, why: &Error) {
        self.session.end();
        self.push.close();
        self.sse.close();
        self.discard(|purpose| matches!(purpose, Purpose::Push | Purpose::SseTransport));
        self.backlog
            .forget(|outbound| matches!(outbound.purpose, Purpose::Notice(_)));
        for outbound in self.backlog.take_requests() {
            self.fail(
                now,
                outbound,
                Failure::new(why.clone(), Fate::Unsent, Cause::ConnectionLost),
            );
        }
        self.fail_accepted(now, why);
    }

    /// The stream is gone on which the requests that were only accepted were to be answered.
    fn fail_accepted(&mut self, now: Instant, why: &Error) {
        for request in self.exchanges.take_accepted() {
            let failure = Failure::new(why.clone(), Fate::Unknown, Cause::ConnectionLost);
            self.client
                .handle_report(now, Report::Failed(request, failure));
        }
    }

    fn begin_shutdown(&mut self, now: Instant) {
        let has_session = self.session.current().header.is_some();

        self.session.stop_waiting();
        self.push.close();
        self.discard(|purpose| matches!(purpose, Purpose::Push));
        self.backlog
            .forget(|outbound| outbound.purpose.is_initialized());
        let awaited_token = self.credentials.is_busy();
        self.credentials.close();
        if awaited_token && !self.credentials.is_busy() {
            self.backlog = Backlog::default();
        }
        let mut limit = self.limits.close_timeout;
        if self.credentials.is_busy() {
            limit = limit.max(credentials::REFRESH_PATIENCE);
        }
        self.shutdown = Some(Shutdown::new(now, limit, has_session));
    }

    #[inline]
    fn next_shutdown_step(&mut self, now: Instant) -> Option<shutdown::Step> {
        let shutdown = self.shutdown.as_mut()?;
        let is_post = |exchange: &Exchange| {
            matches!(
                exchange.outbound.purpose,
                Purpose::Request(_) | Purpose::Notice(_) | Purpose::EndSession
            ) && !matches!(exchange.progress, Progress::Draining)
        };
        shutdown.poll_step(
            now,
            self.credentials.is_busy() || self.exchanges.any(is_post),
        )
    }

    fn on_shutdown_step(&mut self, now: Instant, step: shutdown::Step) {
        match step {
            shutdown::Step::EndSession => {
                self.send(now, Outbound::without_body(Purpose::EndSession))
            }
            shutdown::Step::Finish => {
                self.credentials.cancel();
                self.sse.close();
                self.discard(|_| true);
            }
        }
    }

    pub(super) fn on_session_ended(&mut self, failure: Option<Error>) {
        if let Some(shutdown) = &mut self.shutdown {
            shutdown.on_session_ended(failure);
        }
    }

    fn advise(&mut self, now: Instant, advice: String) {
        self.client.handle_report(now, Report::Advice(advice));
    }
}
