//! Writes requests, and holds back the ones that must wait.

use super::exchange::{Errand, Purpose};
use super::{Bytes, HttpState};
use crate::client::Route;
use crate::model::{BASE64, ProtocolVersion, method};
use crate::prelude::*;
use crate::time::Instant;
use crate::web::AGENT;
use base64::Engine;
use core::mem;
use core::time::Duration;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

pub(super) static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
static PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");
static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
static ANY_REPLY: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
static EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");
static JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A server can make the client answer at will, so the answers' exchanges and queue are bounded.
const MAX_NOTICES_OUT: usize = 16;
const MAX_HELD: usize = 16 << 10;
/// How long requests wait for the server to take the end of the handshake.
const GREETING_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Target {
    pub(super) uri: Uri,
    headers: HeaderMap,
}

impl Target {
    pub(super) fn new(uri: Uri, mut headers: HeaderMap) -> Self {
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(AGENT));
        Self { uri, headers }
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.headers
            .values()
            .filter(|value| value.is_sensitive())
            .filter_map(|value| value.to_str().ok())
    }
}

/// A name or argument as a header value: itself if that is safe, or else in Base64 between markers.
fn mirrored(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim_ascii() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if plain {
        text.try_into()
    } else {
        format!("=?base64?{}?=", BASE64.encode(text)).try_into()
    };
    value.unwrap_or(HeaderValue::from_static(""))
}

fn name_version(headers: &mut HeaderMap, version: Option<ProtocolVersion>) {
    if let Some(version) = version {
        headers.insert(
            &PROTOCOL_VERSION,
            HeaderValue::from_static(version.as_str()),
        );
    }
}

fn name_route(headers: &mut HeaderMap, route: &Route<'_>) {
    name_version(headers, route.version);
    if route.version.is_some_and(ProtocolVersion::is_modern) {
        headers.insert(&METHOD, mirrored(route.method));
        if let Some(name) = route.name {
            headers.insert(&NAME, mirrored(name));
        }
        for (name, value) in &route.params {
            if let Ok(name) = HeaderName::try_from(format!("mcp-param-{name}")) {
                headers.insert(name, mirrored(value));
            }
        }
    }
}

impl HttpState {
    pub(super) fn send_notice(
        &mut self,
        now: Instant,
        method: Option<Cow<'static, str>>,
        frame: Vec<u8>,
    ) {
        if self.held.len() >= MAX_HELD {
            return self.client.advise(
                None,
                "the server takes messages too slowly; dropped one".into(),
            );
        }
        let greets = method.as_deref() == Some(method::INITIALIZED);
        if greets {
            self.session.greeting = Some(now + GREETING_TIMEOUT);
        }
        self.send(now, Errand::new(Purpose::Notice(method), frame));
        if greets {
            self.expect_push();
        }
    }

    /// Begins an errand's exchange, or holds it until it may be.
    pub(super) fn send(&mut self, now: Instant, errand: Errand) {
        if errand
            .purpose
            .request()
            .is_some_and(|request| !self.client.awaits(request))
        {
            return;
        }
        let must_wait = match &errand.purpose {
            Purpose::Farewell => false,
            Purpose::Request(_) => {
                self.lacks_token(now)
                    || self.session.greeting.is_some()
                    || self.streams.has_head_start()
                    || self.streams.lacks_endpoint()
            }
            Purpose::Notice(_) => {
                self.lacks_token(now)
                    || self.notices_out >= MAX_NOTICES_OUT
                    || self.streams.lacks_endpoint()
            }
            _ => self.lacks_token(now),
        };
        if must_wait {
            return self.held.push_back(errand);
        }
        let Some((mut request, in_session)) = self.write(&errand) else {
            return;
        };
        if let Err(error) = self.credentials.authorize(&mut request) {
            return self.fail(now, errand, error, crate::client::Fault::Barred);
        }
        let limits = self.client.limits();
        let deadline = match &errand.purpose {
            Purpose::Notice(_) => now + limits.call_timeout,
            _ => Instant::NEVER,
        };
        self.begin(
            errand,
            request,
            in_session.then_some(self.session.number),
            deadline,
        );
    }

    pub(super) fn release_held(&mut self, now: Instant) {
        for errand in mem::take(&mut self.held) {
            self.send(now, errand);
        }
    }

    /// Where an errand goes.
    pub(super) fn uri_of<'a>(&'a self, errand: &'a Errand) -> &'a Uri {
        let posted = self
            .streams
            .old_endpoint()
            .filter(|_| errand.purpose != Purpose::OldStream);
        errand
            .uri
            .as_deref()
            .or(posted)
            .unwrap_or(&self.endpoint.uri)
    }

    /// The request of an errand, and whether it names the session.
    fn write(&self, errand: &Errand) -> Option<(http::Request<Bytes>, bool)> {
        let mut request = http::Request::new(errand.body.clone());
        *request.uri_mut() = self.uri_of(errand).clone();
        *request.method_mut() = match errand.purpose {
            Purpose::Request(_) | Purpose::Notice(_) => Method::POST,
            Purpose::Farewell => Method::DELETE,
            _ => Method::GET,
        };
        let mut headers = HeaderMap::with_capacity(self.endpoint.headers.len() + 8);
        for (name, value) in &self.endpoint.headers {
            headers.append(name, value.clone());
        }
        let mut session = self.session.id.as_ref();
        match &errand.purpose {
            Purpose::Request(id) => {
                let route = self.client.route(*id)?;
                name_route(&mut headers, &route);
                session = session.filter(|_| route.call.is_some());
            }
            Purpose::OldStream => {}
            purpose => {
                name_version(&mut headers, self.client.version());
                if let (Purpose::Notice(Some(method)), true) = (purpose, self.client.is_modern()) {
                    headers.insert(&METHOD, mirrored(method));
                }
            }
        }
        headers.insert(
            ACCEPT,
            if request.method() == Method::GET {
                &EVENTS
            } else {
                &ANY_REPLY
            }
            .clone(),
        );
        if request.method() == Method::POST {
            headers.insert(CONTENT_TYPE, JSON.clone());
        }
        if let Some(session) = session {
            headers.insert(&SESSION_ID, session.clone());
        }
        if let Some(id) = errand.cursor.last_event() {
            headers.insert(&LAST_EVENT_ID, id);
        }
        *request.headers_mut() = headers;
        Some((request, session.is_some()))
    }
}
