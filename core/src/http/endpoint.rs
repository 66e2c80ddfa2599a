//! Where a server is.

use super::credentials::Source;
use super::headers;
use crate::error::{Error, Result};
use crate::model::BASE64;
use crate::prelude::*;
use crate::web::url::{parse, shown};
use base64::Engine;
use core::fmt;
use http::Uri;
use http::header::{self, HeaderMap};
use iri_string::percent_encode::decode::decode_whatwg_bytes;

/// A server's URL, with the headers and credentials that go to it and nowhere else.
pub struct Endpoint {
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) source: Source,
    pub(super) has_header_source: bool,
}

impl Endpoint {
    /// Checks an `http` or `https` URL. A user name and password in it become Basic authorization.
    pub fn new(url: &str) -> Result<Self> {
        let (uri, user) = parse(url.trim())?;
        let endpoint = Self {
            uri,
            headers: HeaderMap::new(),
            source: Source::None,
            has_header_source: false,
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
        let (name, value) = headers::checked(name, value)?;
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

    /// Asks the host for further headers, by [`Chore::Headers`](super::Chore): at first, and after a 401.
    pub fn headers_from_host(self) -> Self {
        Self {
            has_header_source: true,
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
