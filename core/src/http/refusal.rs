//! What each HTTP status other than success means.

use super::exchange::{Errand, Exchange, Purpose};
use super::{HttpState, response};
use crate::client::{Fault, rpc_error};
use crate::error::{Error, ErrorKind};
use crate::model::RpcError;
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::web::url;
use crate::wire::envelope::Envelope;
use core::mem;
use core::time::Duration;
use http::HeaderMap;
use http::header::{DATE, LOCATION, RETRY_AFTER};

const MAX_REDIRECTS: u8 = 5;

/// The JSON-RPC error in a body, and the id that it names.
fn rpc_error_in(body: &[u8]) -> Option<(RpcError, Option<u64>)> {
    let read = |text: &str| {
        let message = Envelope::parse(text.trim_start_matches('\u{feff}')).ok()?;
        // Gateways have errors with a `code` and a `message` too.
        let error =
            rpc_error(message.error?.get()).filter(|error| message.tagged || error.code < 0)?;
        Some((error, message.own_id().map(|id| id.0)))
    };
    read(&String::from_utf8_lossy(body))
        .or_else(|| response::events_in(body).iter().find_map(|data| read(data)))
}

/// A date is measured against the server's own `Date`, so that no clock is needed.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            date(RETRY_AFTER)?
                .duration_since(date(DATE)?)
                .unwrap_or_default(),
        ),
    }
}

/// Whether a 400 says that the session is unknown, which the specification says with 404.
fn denies_session(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let denials = [
        "valid",
        "unknown",
        "not found",
        "expired",
        "terminated",
        "no such",
        "not exist",
        "no session",
    ];
    (text.contains("session") && denials.iter().any(|word| text.contains(word)))
        || text.contains("server not initialized")
}

impl HttpState {
    pub(super) fn on_refusal(
        &mut self,
        now: Instant,
        exchange: Exchange,
        head: &http::Response<()>,
        body: &[u8],
    ) {
        let Exchange {
            errand,
            session,
            token,
            ..
        } = exchange;
        let body = &self.without_secrets(body);
        let (status, retry_after) = (head.status().as_u16(), retry_after(head.headers()));
        let (rpc, named) = rpc_error_in(body).map_or((None, None), |(error, id)| (Some(error), id));
        let said = rpc
            .as_ref()
            .map_or_else(|| excerpt(body), |rpc| excerpt(&rpc.message));
        let request = errand.purpose.request();
        let addressed = named.is_some() && named == request;
        let code = rpc.as_ref().map(|rpc| rpc.code);

        let what = format!(
            "{} answered HTTP {}",
            url::shown(self.uri_of(&errand)),
            head.status()
        );
        let error = match rpc {
            Some(rpc) => Error::from(rpc).context(what),
            None if said.is_empty() => Error::new(ErrorKind::Transport, what),
            None => Error::new(ErrorKind::Transport, format!("{what}: {said}")),
        };
        let error = error.with_http(status, retry_after);

        // An error that bears the request's id may come from the tool, which then has run.
        let from_transport =
            !addressed || matches!(code, Some(-32001 | -32000 | RpcError::INVALID_REQUEST));
        let session_lost = match status {
            404 => !addressed || (from_transport && denies_session(&said)),
            400 => from_transport && denies_session(&said),
            _ => false,
        };
        let is_modern_refusal = matches!(
            code,
            Some(RpcError::UNSUPPORTED_PROTOCOL_VERSION..=RpcError::HEADER_MISMATCH)
        );
        match (status, &errand.purpose) {
            (301..=303 | 307 | 308, _) => self.on_redirect(now, errand, head, error),
            (401 | 403, _)
                if status == 401
                    || !addressed
                    || head.headers().contains_key("www-authenticate") =>
            {
                self.on_denied(
                    now,
                    errand,
                    token,
                    head,
                    error.with_kind(ErrorKind::Unauthorized),
                );
            }
            (_, Purpose::Request(request)) if session_lost && session.is_some() => {
                self.lose_session(now, session);
                self.client.resend(now, *request, error);
            }
            (_, Purpose::Push)
                if session_lost && session.is_some() && self.streams.has_pushed() =>
            {
                self.lose_session(now, session)
            }
            (400 | 404 | 405, Purpose::Request(request))
                if self.client.is_initialize(*request)
                    && !addressed
                    && !is_modern_refusal
                    && !self.streams.is_old() =>
            {
                self.try_old_stream(now, errand, error);
            }
            // A gateway's limit or outage says nothing about the era, and is worth waiting out.
            (408 | 429 | 502..=504, _) | (409, Purpose::Push | Purpose::Resume(_)) => {
                self.fail(now, errand, error, Fault::Busy(retry_after));
            }
            (_, Purpose::Request(request)) if code.is_some() => {
                self.client.on_error(now, *request, error)
            }
            (400..500, _) => self.fail(now, errand, error, Fault::Refused),
            _ => self.fail(now, errand, error, Fault::Failed),
        }
    }

    /// A refusal may quote the token or the header that it refuses.
    fn without_secrets(&self, body: &[u8]) -> Vec<u8> {
        let values = self
            .endpoint
            .secrets()
            .chain(self.credentials.token())
            .filter_map(|value| value.rsplit(' ').next());
        // A short value is more likely part of something else.
        let secrets = values.filter(|value| value.len() >= 6);
        secrets
            .fold(
                String::from_utf8_lossy(body).into_owned(),
                |text, secret| text.replace(secret, "***"),
            )
            .into()
    }

    fn on_redirect(
        &mut self,
        now: Instant,
        mut errand: Errand,
        head: &http::Response<()>,
        error: Error,
    ) {
        let route = errand
            .purpose
            .request()
            .and_then(|request| self.client.route(request));
        let (repeatable, opening) = route.map_or((true, false), |route| {
            (route.repeatable, route.call.is_none())
        });
        let status = head.status().as_u16();
        let from = self.uri_of(&errand);
        let location = head
            .headers()
            .get(LOCATION)
            .map(|location| String::from_utf8_lossy(location.as_bytes()));
        // Only 307 and 308 promise that the request was not acted on.
        let (to, fault) = match location {
            _ if status < 307 && !repeatable && errand.purpose.request().is_some() => (
                Err(error
                    .context("a redirect other than 307 or 308 is not followed with a tool call")),
                Fault::Failed,
            ),
            None => (
                Err(error.context("the redirect names no location")),
                Fault::Barred,
            ),
            Some(_) if errand.redirects == MAX_REDIRECTS => {
                (Err(error.context("too many redirects")), Fault::Barred)
            }
            Some(to) => {
                let to = url::within_origin(from, to.trim(), "redirect");
                (
                    to.map_err(|error| error.with_http(status, None)),
                    Fault::Barred,
                )
            }
        };
        match to {
            Ok(to) => {
                // Spares every later request the detour.
                if !self.streams.is_old()
                    && (opening
                        || to.path().trim_end_matches('/') == from.path().trim_end_matches('/'))
                {
                    self.endpoint.uri = to.clone();
                }
                (errand.uri, errand.redirects) = (Some(Box::new(to)), errand.redirects + 1);
                self.send(now, errand);
            }
            Err(error) => self.fail(now, errand, error, fault),
        }
    }

    /// The server has forgotten the session with this number.
    fn lose_session(&mut self, now: Instant, session: Option<u32>) {
        if session != Some(self.session.number) {
            return;
        }
        self.forget_session();
        self.client.session_lost(now);
        for request in mem::take(&mut self.held)
            .into_iter()
            .filter_map(|errand| errand.purpose.request())
        {
            self.client.resend(
                now,
                request,
                Error::new(ErrorKind::Transport, "the server keeps ending the session"),
            );
        }
    }
}
