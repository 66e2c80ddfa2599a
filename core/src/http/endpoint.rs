//! Where a server is, and how URLs are checked.

use super::credentials::{Credentials, Source};
use super::request::Target;
use crate::error::{Error, Result};
use crate::model::BASE64;
use crate::prelude::*;
use crate::text::excerpt;
use base64::Engine;
use core::fmt;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::uri::{Scheme, Uri};
use iri_string::percent_encode::decode::decode_whatwg_bytes;
use iri_string::types::{IriReferenceStr, IriStr};

/// A server's URL, with the headers and credentials that go to it and nowhere else.
pub struct Endpoint {
    uri: Uri,
    headers: HeaderMap,
    source: Source,
}

impl Endpoint {
    /// Checks an `http` or `https` URL. A user name and password in it become Basic authorization.
    pub fn new(url: &str) -> Result<Self> {
        let (uri, user) = parse(url.trim())?;
        let endpoint = Self {
            uri,
            headers: HeaderMap::new(),
            source: Source::None,
        };
        let Some(user) = user else {
            return Ok(endpoint);
        };
        let mut user = decode_whatwg_bytes(user.as_bytes())
            .into_bytes()
            .into_owned();
        user.extend((!user.contains(&b':')).then_some(b':'));
        endpoint.header("authorization", &format!("Basic {}", BASE64.encode(user)))
    }

    /// Adds a header to every request. One that the protocol sets itself is overridden.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self> {
        // A name that is wrong may be a whole header with its secret.
        let shown = excerpt(name.split([':', ' ', '=']).next().unwrap_or_default());
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::input(format!("the header name at `{shown}` is invalid")))?;
        if [
            header::CONTENT_LENGTH,
            header::TRANSFER_ENCODING,
            header::EXPECT,
            header::ACCEPT_ENCODING,
        ]
        .contains(&name)
        {
            return Err(Error::input(format!("the header `{shown}` cannot be set")));
        }
        let value = secret(value.trim())
            .ok_or_else(|| Error::input(format!("the header `{shown}` has a control character")))?;
        if name == header::AUTHORIZATION || name == header::HOST {
            self.headers.remove(&name);
        }
        self.headers
            .try_append(name, value)
            .map_err(|_| Error::input("there are too many headers"))?;
        Ok(self)
    }

    /// Sends a fixed bearer token.
    pub fn bearer(self, token: &str) -> Result<Self> {
        self.header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// Asks the host for a bearer token, by [`Chore::Token`](super::Chore): at first, and after a refusal.
    pub fn tokens_from_host(self) -> Self {
        Self {
            source: Source::Host(None),
            ..self
        }
    }

    /// Signs in by OAuth when the server asks for it.
    #[cfg(feature = "oauth")]
    pub fn oauth(
        self,
        config: crate::auth::OAuth,
        environment: impl crate::auth::Environment,
    ) -> Result<Self> {
        let machine =
            crate::auth::Machine::new(&self.uri.to_string(), config, Box::new(environment))?;
        Ok(Self {
            source: Source::OAuth(Box::new(machine)),
            ..self
        })
    }

    /// The URL, without any user name and password.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The headers so far.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    pub(super) fn into_parts(self) -> (Target, Credentials) {
        (
            Target::new(self.uri, self.headers),
            Credentials::new(self.source),
        )
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headers: Vec<_> = self.headers.keys().collect();
        f.debug_struct("Endpoint")
            .field("url", &shown(&self.uri))
            .field("headers", &headers)
            .finish_non_exhaustive()
    }
}

/// A header value that `Debug` does not show.
pub(crate) fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Gives the URL without its user information, and that.
fn parse(url: &str) -> Result<(Uri, Option<String>)> {
    let invalid = |why: &str| {
        let public = url
            .rsplit('@')
            .next()
            .and_then(|rest| rest.split(['?', '#']).next())
            .unwrap_or_default();
        Error::input(format!("`{}` is no valid URL: {why}", excerpt(public)))
    };
    let scheme = url
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    let Some(scheme @ ("http" | "https")) = scheme.as_deref() else {
        return Err(invalid("it must begin with http:// or https://"));
    };
    // Text outside ASCII is escaped. What RFC 3986 forbids but servers take, such as `[` in a query, stays.
    let encoded =
        IriStr::new(url).map_or_else(|_| url.into(), |iri| iri.encode_to_uri().to_string());
    let uri: Uri = encoded
        .parse()
        .map_err(|error: http::uri::InvalidUri| invalid(&error.to_string()))?;
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    let (user, host) = authority
        .rsplit_once('@')
        .map_or((None, authority), |(user, host)| (Some(user), host));
    if uri.host().is_none_or(str::is_empty) {
        return Err(invalid("it has no host"));
    }
    if uri.port().is_none() && Some(host.trim_end_matches(':')) != uri.host() {
        return Err(invalid("its port is no number from 0 to 65535"));
    }
    let query = uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let bare = format!(
        "{scheme}://{}{}{query}",
        host.trim_end_matches(':'),
        uri.path()
    );
    Ok((
        bare.parse().map_err(|_| invalid("it is malformed"))?,
        user.map(Into::into),
    ))
}

/// A URL for a message. Its query may hold a key.
pub(super) fn shown(uri: &Uri) -> String {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    excerpt(format!(
        "{}://{authority}{}",
        uri.scheme_str().unwrap_or_default(),
        uri.path()
    ))
}

/// Resolves `reference` against `base`, and refuses another origin. `what` names the reference.
pub(super) fn within_origin(base: &Uri, reference: &str, what: &str) -> Result<Uri> {
    let transport = |message: String| Error::new(crate::ErrorKind::Transport, message);
    let (path, query) = reference
        .split_once('?')
        .map_or((reference, None), |(path, query)| (path, Some(query)));
    let whole = format!(
        "{}://{}{}",
        base.scheme_str().unwrap_or_default(),
        base.authority().map_or("", |a| a.as_str()),
        base.path()
    );
    let resolved = IriStr::new(&whole)
        .ok()
        .zip(IriReferenceStr::new(path).ok());
    let resolved =
        resolved.map(|(base, path)| path.resolve_against(base.to_absolute()).to_string());
    let url = resolved
        .ok_or_else(|| transport(format!("the {what} `{}` is no valid URL", excerpt(path))))?;
    let url = query.map_or(url.clone(), |query| format!("{url}?{query}"));
    let (uri, _) =
        parse(&url).map_err(|error| transport(format!("refused the {what}: {error}")))?;
    let port = |uri: &Uri| {
        uri.port_u16()
            .unwrap_or(if uri.scheme() == Some(&Scheme::HTTPS) {
                443
            } else {
                80
            })
    };
    let same_host = uri
        .host()
        .zip(base.host())
        .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
    if uri.scheme() == base.scheme() && same_host && port(&uri) == port(base) {
        return Ok(uri);
    }
    let (to, from) = (shown(&uri), shown(base));
    Err(transport(format!(
        "refused the {what} to {to}, which is not the origin of {from}; if you trust it, connect to that URL"
    )))
}
