//! The server's origin: where requests go, and the headers and cookies that go there alone.

use super::cookies::Cookies;
use super::outbound::{Outbound, Purpose};
use super::session::SESSION_ID;
use crate::client::link::{Opening, Route};
use crate::error::{Error, Result};
use crate::model::{BASE64, ProtocolVersion};
use crate::prelude::*;
use crate::secrets::{self, Secrets};
use crate::time::Instant;
use crate::web::{AGENT, secret, url};
use base64::Engine;
use bytes::Bytes;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, COOKIE, LOCATION, SET_COOKIE, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

static PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");
static LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
static ANY_REPLY: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
static EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");
static JSON: HeaderValue = HeaderValue::from_static("application/json");
/// Without it a server may use any coding (RFC 9110, 12.5.3), and one that compresses a stream
/// tends to hold its events back.
static IDENTITY: HeaderValue = HeaderValue::from_static("identity");

const MAX_REDIRECTS: u8 = 5;

pub(super) struct Target {
    uri: Uri,
    configured: HeaderMap,
    /// Those, and over them the last of the host's source.
    headers: HeaderMap,
    cookies: Cookies,
}

impl Target {
    pub(super) fn new(uri: Uri, mut headers: HeaderMap) -> Self {
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(AGENT));
        Self {
            uri,
            configured: headers.clone(),
            headers,
            cookies: Cookies::default(),
        }
    }

    pub(super) fn set_sourced(&mut self, sourced: HeaderMap) {
        self.headers = self.configured.clone();
        self.headers.extend(sourced);
    }

    /// Where something goes. `post_to` is the endpoint that an HTTP+SSE server has named.
    pub(super) fn uri_of<'a>(
        &'a self,
        outbound: &'a Outbound,
        post_to: Option<&'a Uri>,
    ) -> &'a Uri {
        let post_to = post_to.filter(|_| !matches!(outbound.purpose, Purpose::SseTransport));
        outbound.uri.as_deref().or(post_to).unwrap_or(&self.uri)
    }

    pub(super) fn write(
        &self,
        now: Instant,
        outbound: &Outbound,
        post_to: Option<&Uri>,
    ) -> http::Request<Bytes> {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 8);
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        if let Some(own) = &outbound.headers {
            headers.extend(HeaderMap::clone(own));
        }
        let session = outbound.session.as_ref();
        let method = match &outbound.purpose {
            Purpose::Request(route) => {
                name_route(&mut headers, route);
                Method::POST
            }
            Purpose::Notice(notice) => {
                name_method(&mut headers, notice.version, notice.method.as_deref());
                Method::POST
            }
            purpose => {
                name_method(
                    &mut headers,
                    session.and_then(|session| session.version),
                    None,
                );
                if matches!(purpose, Purpose::EndSession) {
                    Method::DELETE
                } else {
                    Method::GET
                }
            }
        };
        headers.insert(
            ACCEPT,
            if method == Method::GET {
                &EVENTS
            } else {
                &ANY_REPLY
            }
            .clone(),
        );
        headers.insert(ACCEPT_ENCODING, IDENTITY.clone());
        if method == Method::POST {
            headers.insert(CONTENT_TYPE, JSON.clone());
        }
        if let Some(id) = session.and_then(|session| session.header.as_ref()) {
            headers.insert(&SESSION_ID, id.clone());
        }
        if let Some(Ok(id)) = outbound
            .cursor
            .last_event()
            .map(|id| HeaderValue::from_bytes(id.as_bytes()))
        {
            headers.insert(&LAST_EVENT_ID, id);
        }
        let mut request = http::Request::new(outbound.body.clone());
        *request.uri_mut() = self.uri_of(outbound, post_to).clone();
        *request.method_mut() = method;
        *request.headers_mut() = headers;
        if outbound
            .headers
            .as_ref()
            .is_none_or(|own| !own.contains_key(COOKIE))
        {
            self.add_cookies(now, &mut request);
        }
        request
    }

    /// Gives a request of the sign-in the configured headers and the cookies, if it goes to the
    /// server's origin: a gateway there wants them on every path.
    pub(super) fn address_sign_in(&self, now: Instant, request: &mut http::Request<Bytes>) {
        if url::same_origin(request.uri(), &self.uri) {
            let headers = request.headers_mut();
            headers.remove(USER_AGENT);
            let own = headers.clone();
            for (name, value) in self
                .headers
                .iter()
                .filter(|(name, _)| !own.contains_key(*name))
            {
                headers.append(name, value.clone());
            }
            self.add_cookies(now, request);
        }
    }

    /// Adds the cookies, if the request goes to the server's origin.
    fn add_cookies(&self, now: Instant, request: &mut http::Request<Bytes>) {
        if self.cookies.is_empty() || !url::same_origin(request.uri(), &self.uri) {
            return;
        }
        let stored = self.cookies.pairs_for(now, request.uri().path());
        // RFC 6265, 5.4: there is one header. What the server has set since outdates what was configured.
        let is_outdated = |pair: &str| {
            stored
                .iter()
                .any(|new| new.split('=').next() == pair.split('=').next())
        };
        let configured = request
            .headers()
            .get_all(COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok());
        let configured = configured
            .flat_map(|value| value.split(';'))
            .map(str::trim)
            .filter(|pair| !is_outdated(pair));
        let pairs: Vec<_> = configured
            .chain(stored.iter().map(String::as_str))
            .collect();
        if let Some(value) = secret(&pairs.join("; ")).filter(|_| !stored.is_empty()) {
            request.headers_mut().insert(COOKIE, value);
        }
    }

    /// Keeps the cookies of the response to `outbound`, if that went to the server's origin.
    /// A call with headers of its own may be someone else's, whose cookies must not go with the next call.
    #[inline]
    pub(super) fn store_cookies(
        &mut self,
        now: Instant,
        outbound: &Outbound,
        post_to: Option<&Uri>,
        headers: &HeaderMap,
    ) {
        if headers.contains_key(SET_COOKIE) && outbound.headers.is_none() {
            let from = self.uri_of(outbound, post_to).clone();
            if url::same_origin(&from, &self.uri) {
                self.cookies.store(now, from.path(), headers);
            }
        }
    }

    /// Points `outbound` to where a redirect leads, within the origin. `refusal` describes the redirect.
    pub(super) fn follow(
        &mut self,
        outbound: &mut Outbound,
        post_to: Option<&Uri>,
        head: &http::Response<()>,
        refusal: Error,
    ) -> Result<()> {
        let from = self.uri_of(outbound, post_to);
        let to = match head.headers().get(LOCATION) {
            _ if !outbound.may_be_sent() => {
                return Err(refusal.context("a tool call follows only the redirects 307 and 308"));
            }
            None => return Err(refusal.context("the redirect names no location")),
            Some(_) if outbound.redirects == MAX_REDIRECTS => {
                return Err(refusal.context("too many redirects"));
            }
            Some(to) => url::within_origin(
                from,
                String::from_utf8_lossy(to.as_bytes()).trim(),
                "redirect",
            ),
        };
        let to = to.map_err(|error| error.with_http(head.status().as_u16(), None))?;
        let opens = outbound.purpose.is_opening(Opening::Probe)
            || outbound.purpose.is_opening(Opening::Initialize);
        // Spares every later request the detour.
        if post_to.is_none()
            && (opens || to.path().trim_end_matches('/') == from.path().trim_end_matches('/'))
        {
            self.uri = to.clone();
        }
        outbound.uri = Some(Box::new(to));
        outbound.redirects += 1;
        Ok(())
    }

    /// The names and values that go with each request, and that a server may quote: the headers and the `token`.
    fn credentials<'a>(
        &'a self,
        token: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let configured = self
            .headers
            .iter()
            .filter(|(_, value)| value.is_sensitive());
        let headers =
            configured.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        headers.chain(token.map(|token| ("authorization", token)))
    }

    /// The secrets among them, the cookies and the URL. An ordinary value, such as a region, is none.
    pub(super) fn secrets(&self, token: Option<&str>) -> Vec<String> {
        let mut all = secrets::of_url(&self.uri.to_string());
        all.extend(
            self.credentials(token)
                .flat_map(|(name, value)| secrets::of_header(name, value)),
        );
        all.extend(
            self.cookies
                .pairs()
                .flat_map(|pair| secrets::of_header("cookie", &pair)),
        );
        all
    }

    /// What no error may quote. That is every value, since an error can spare an ordinary one.
    pub(super) fn unquotable(&self, token: Option<&str>) -> Secrets {
        let mut all = self.secrets(token);
        all.extend(
            self.credentials(token)
                .flat_map(|(_, value)| secrets::parts_of(value)),
        );
        all.extend(
            self.cookies
                .pairs()
                .flat_map(|pair| Vec::from_iter(secrets::parts_of(&pair))),
        );
        Secrets::from_iter(all)
    }
}

/// 2026-07-28, Streamable HTTP, "Request Metadata".
fn name_route(headers: &mut HeaderMap, route: &Route) {
    name_method(headers, route.version, Some(&route.method));
    if let Some(name) = route.name.as_ref().filter(|_| route.is_modern()) {
        headers.insert(&NAME, encode(name));
    }
    for (name, value) in &route.params {
        if let Ok(name) = HeaderName::try_from(format!("mcp-param-{name}")) {
            headers.insert(name, encode(value));
        }
    }
}

fn name_method(headers: &mut HeaderMap, version: Option<ProtocolVersion>, method: Option<&str>) {
    let Some(version) = version else { return };
    headers.insert(
        &PROTOCOL_VERSION,
        HeaderValue::from_static(version.as_str()),
    );
    if let Some(method) = method.filter(|_| version.is_modern()) {
        headers.insert(&METHOD, encode(method));
    }
}

/// The same, "Value Encoding": the text itself if that is safe, or else in Base64 between markers.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim_ascii() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if is_plain {
        text.try_into()
    } else {
        format!("=?base64?{}?=", BASE64.encode(text)).try_into()
    };
    value.unwrap_or(HeaderValue::from_static(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::ZERO;

    fn target(configured_cookie: &str) -> Target {
        let headers = HeaderMap::from_iter([(COOKIE, secret(configured_cookie).unwrap())]);
        Target::new(Uri::from_static("https://shop.example/mcp"), headers)
    }

    fn set_cookie(target: &mut Target, from: &'static str, line: &str) {
        let outbound = Outbound {
            uri: Some(Box::new(Uri::from_static(from))),
            ..Outbound::call(1)
        };
        target.store_cookies(
            NOW,
            &outbound,
            None,
            &HeaderMap::from_iter([(SET_COOKIE, line.parse().unwrap())]),
        );
    }

    #[test]
    fn cookies_join_the_configured_ones_in_one_secret_header() {
        let mut target = target("user=ada; node=old");
        set_cookie(&mut target, "https://shop.example/mcp", "node=replica-7");
        let request = target.write(NOW, &Outbound::call(1), None);
        assert!(
            request
                .headers()
                .get_all(COOKIE)
                .iter()
                .eq(["user=ada; node=replica-7"])
        );
        assert!(!format!("{request:?}").contains("replica-7"));
        assert_eq!(
            target
                .unquotable(Some("Bearer hunter2"))
                .mask("no replica-7 for hunter2"),
            "no *** for ***"
        );
    }

    #[test]
    fn cookies_neither_come_from_another_origin_nor_go_to_one() {
        let mut target = target("user=ada");
        set_cookie(
            &mut target,
            "https://login.example/",
            "foreign=1; Domain=shop.example",
        );
        set_cookie(
            &mut target,
            "https://shop.example/",
            "own=1; Domain=login.example",
        );
        let cookie_for = |uri| {
            let mut request = http::Request::get(uri).body(Bytes::new()).unwrap();
            target.add_cookies(NOW, &mut request);
            request.headers().get(COOKIE).cloned()
        };
        assert_eq!(cookie_for("https://shop.example/token").unwrap(), "own=1");
        assert_eq!(
            ["https://login.example/", "https://shop.example:8443/"].map(cookie_for),
            [None, None]
        );
    }
}
