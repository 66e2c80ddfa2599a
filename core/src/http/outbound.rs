//! Something to be sent. It may take several exchanges: after a redirect, or with a new token.

use super::cursor::{Cursor, stream_ended};
use super::session::SessionId;
use crate::client::link::{Cause, Channel, Failure, Notice, Opening, Route};
use crate::error::{Error, Fate};
use crate::model::method;
use crate::prelude::*;
use crate::wire::RequestId;
use bytes::Bytes;
use core::time::Duration;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Uri};

#[derive(Debug)]
pub(super) struct Outbound {
    pub(super) purpose: Purpose,
    pub(super) body: Bytes,
    /// Those that the caller has set for the call that it belongs to.
    pub(super) headers: Option<Box<HeaderMap>>,
    /// Where it goes, if not to the usual place.
    pub(super) uri: Option<Box<Uri>>,
    pub(super) redirects: u8,
    /// The session that it belongs to. It joins the current one when it first goes out.
    pub(super) session: Option<SessionId>,
    pub(super) cursor: Cursor,
    /// What became of its earlier exchanges.
    pub(super) fate: Fate,
    /// How often it was refused for its token, and how the last time.
    pub(super) denials: u8,
    pub(super) denial: Option<Error>,
}

#[derive(Debug)]
pub(super) enum Purpose {
    Request(Box<Route>),
    /// It fetches the rest of that request's stream.
    Resume(Box<Route>),
    Notice(Notice),
    /// The GET stream, for what a legacy server sends unasked.
    Push,
    /// The one stream of the HTTP+SSE transport.
    SseTransport,
    EndSession,
    /// It is a step towards a token.
    SignIn,
}

impl Outbound {
    pub(super) fn new(purpose: Purpose, body: Vec<u8>) -> Self {
        Self {
            purpose,
            body: body.into(),
            headers: None,
            uri: None,
            redirects: 0,
            session: None,
            cursor: Cursor::default(),
            fate: Fate::Unsent,
            denials: 0,
            denial: None,
        }
    }

    pub(super) fn without_body(purpose: Purpose) -> Self {
        Self::new(purpose, Vec::new())
    }

    /// The GET for the rest of a request's stream, which has ended cleanly or by `broken`, and the
    /// wait before that. Or else the failure of the request.
    pub(super) fn into_resumption(
        self,
        broken: Option<Error>,
    ) -> Result<(Duration, Self), Failure> {
        let Self {
            purpose,
            headers,
            session,
            mut cursor,
            ..
        } = self;
        let wait = cursor.next_wait(broken.as_ref().and_then(Error::retry_after));
        match (purpose, wait.filter(|_| cursor.last_event().is_some())) {
            // A modern server takes the end of a stream for a cancellation, and has nothing to resume.
            (Purpose::Request(route) | Purpose::Resume(route), Some(wait))
                if !route.is_modern() =>
            {
                Ok((
                    wait,
                    Self {
                        headers,
                        session,
                        cursor,
                        ..Self::without_body(Purpose::Resume(route))
                    },
                ))
            }
            _ => Err(Failure::new(
                stream_ended("before its response, the stream", broken),
                Fate::Unknown,
                Cause::Interrupted,
            )),
        }
    }

    /// Whether its call is authorized by the caller, and so has nothing to do with the client's token.
    #[inline]
    pub(super) fn has_own_token(&self) -> bool {
        self.headers
            .as_ref()
            .is_some_and(|headers| headers.contains_key(AUTHORIZATION))
    }

    /// Whether it may go out, after what became of its earlier exchanges.
    pub(super) fn may_be_sent(&self) -> bool {
        self.fate.allows_resend(self.purpose.is_repeatable())
    }
}

impl Purpose {
    /// The route of the request whose response it is to bring.
    pub(super) fn route(&self) -> Option<&Route> {
        match self {
            Self::Request(route) | Self::Resume(route) => Some(route),
            _ => None,
        }
    }

    pub(super) fn request(&self) -> Option<RequestId> {
        self.route().map(|route| route.id)
    }

    /// Where its frames count as coming in, if it brings any.
    pub(super) fn channel(&self) -> Option<Channel> {
        match self {
            Self::Request(route) | Self::Resume(route) => Some(Channel::Reply(route.id)),
            Self::Push => Some(Channel::Push),
            Self::SseTransport => Some(Channel::Shared),
            Self::Notice(_) | Self::EndSession | Self::SignIn => None,
        }
    }

    pub(super) fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Request(route) if !route.repeatable)
    }

    pub(super) fn is_opening(&self, opening: Opening) -> bool {
        matches!(self, Self::Request(route) if route.is(opening))
    }

    pub(super) fn is_initialized(&self) -> bool {
        matches!(self, Self::Notice(notice) if notice.method.as_deref() == Some(method::INITIALIZED))
    }

    pub(super) fn is_cancellation(&self) -> bool {
        matches!(self, Self::Notice(notice) if notice.method.as_deref() == Some(method::CANCELLED))
    }

    /// Whether it belongs to a session, if there is one.
    pub(super) fn joins_session(&self) -> bool {
        match self {
            Self::Request(route) => !route.is_modern() && !route.is(Opening::Initialize),
            Self::Notice(notice) => !notice.version.is_some_and(|version| version.is_modern()),
            Self::Resume(_) | Self::Push | Self::EndSession => true,
            Self::SseTransport | Self::SignIn => false,
        }
    }
}

#[cfg(test)]
impl Outbound {
    /// A tool call of the modern era.
    pub(super) fn call(id: u64) -> Self {
        let route = Route {
            id: RequestId(id),
            sender: crate::client::link::Sender::Call(crate::client::CallId::new(id)),
            method: method::CALL_TOOL.into(),
            version: Some(crate::model::ProtocolVersion::NEWEST),
            name: Some("echo".into()),
            headers: Vec::new(),
            params: Vec::new(),
            repeatable: false,
        };
        Self::new(Purpose::Request(Box::new(route)), b"{}".into())
    }

    pub(super) fn response() -> Self {
        Self::without_body(Purpose::Notice(Notice {
            method: None,
            version: None,
            about: None,
        }))
    }
}
