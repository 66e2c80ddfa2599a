//! All that passes between the client and a transport that carries each request on its own.
//!
//! The client says what to do by [`Outgoing`], and is told what happened by [`Report`].

use super::event::CallId;
use crate::error::{Error, Fate, RpcError};
use crate::model::{ProtocolVersion, method};
use crate::prelude::*;
use crate::wire::RequestId;
use core::time::Duration;

/// Something for the transport to do.
#[derive(Debug)]
pub(crate) enum Outgoing {
    /// The route is there if the transport has asked for routes.
    Request {
        frame: Vec<u8>,
        route: Option<Box<Route>>,
    },
    Notice {
        frame: Vec<u8>,
        notice: Notice,
    },
    /// This request has its response, though perhaps not from its own exchange.
    Answered(RequestId),
    /// No response to this request is wanted any more.
    Abandoned(RequestId),
    /// A listener waits for the stream of notifications, which had been given up.
    OpenPush,
    /// The connection is over. A `Restart` may follow.
    Disconnect,
    Restart,
    /// The client is closed for good.
    Close,
}

/// What a transport must know of a request without reading its frame.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) id: RequestId,
    pub(crate) sender: Sender,
    pub(crate) method: String,
    /// The revision that it is written in; none for `initialize`.
    pub(crate) version: Option<ProtocolVersion>,
    /// The tool, prompt, resource or task that it is about.
    pub(crate) name: Option<String>,
    /// Those that the caller has set for this call.
    pub(crate) headers: Vec<(String, String)>,
    /// The arguments that the tool wants mirrored, by the name after `Mcp-Param-`.
    pub(crate) params: Vec<(String, String)>,
    pub(crate) repeatable: bool,
}

/// Who waits for the response to a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    Negotiator(Opening),
    Call(CallId),
}

/// A request that prepares the connection for calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    /// `server/discover`.
    Probe,
    Initialize,
    SetLogLevel,
    /// It finds out whether the session is still there.
    Ping,
}

/// A frame that gets no response: a notification, or itself a response.
#[derive(Debug)]
pub(crate) struct Notice {
    /// None for a response.
    pub(crate) method: Option<Cow<'static, str>>,
    /// The agreed revision, if there is one yet.
    pub(crate) version: Option<ProtocolVersion>,
    /// The request that it cancels, or in whose stream the question came that it answers.
    pub(crate) about: Option<RequestId>,
}

/// Something that happened to the transport.
#[derive(Debug)]
pub(crate) enum Report<'a> {
    Frame(&'a [u8], Channel),
    /// A message passed `message_bytes`, and was not read.
    TooLarge(Channel),
    /// A request will get no response from here.
    Failed(RequestId, Failure),
    /// The session is over. Requests that are under way may still be answered: each that cannot
    /// be is reported on its own.
    SessionLost(Error),
    /// An error spoke of an unknown session, but may have been a tool's own.
    SessionInDoubt,
    Push(PushStatus),
    /// The credentials changed, and with them what the server may show.
    IdentityChanged,
    /// The response to this request had a fault that was forgiven.
    Forgiven(RequestId, String),
    /// Something was worked around that is no fault of the server's messages.
    Advice(String),
}

/// Where a frame came in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    /// Where all frames do.
    Shared,
    /// In the HTTP response to this request.
    Reply(RequestId),
    /// On the stream for what a server sends unasked.
    Push,
}

/// News of the stream on which a legacy server sends what was not asked for.
#[derive(Debug)]
pub(crate) enum PushStatus {
    Open,
    /// It is back, but what was sent meanwhile is lost.
    Reopened,
    /// It kept breaking. [`Outgoing::OpenPush`] tries it again.
    GivenUp(Error),
    /// The server has none.
    Absent(Error),
}

/// Why a request has no result.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// Says whether it may be sent again.
    pub(crate) fate: Fate,
    /// Says whether that could help.
    pub(crate) cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The server objected to the request.
    Rejected,
    /// The server or a gateway did not serve it.
    NotServed,
    /// It has a response, of which nothing can be made.
    Unusable,
    /// The server or a gateway cannot serve it just now, and may say for how long.
    Busy(Option<Duration>),
    /// It could not be sent, or broke off.
    Interrupted,
    /// The connection or session that it was written for is over.
    ConnectionLost,
    /// Credentials, a redirect or a limit stand in its way, and will again.
    Permanent,
}

impl Sender {
    pub(crate) fn call(self) -> Option<CallId> {
        match self {
            Self::Call(call) => Some(call),
            Self::Negotiator(_) => None,
        }
    }
}

impl Opening {
    pub(crate) fn method(self) -> &'static str {
        match self {
            Self::Probe => method::DISCOVER,
            Self::Initialize => method::INITIALIZE,
            Self::SetLogLevel => method::SET_LOG_LEVEL,
            Self::Ping => method::PING,
        }
    }
}

impl Route {
    pub(crate) fn is(&self, opening: Opening) -> bool {
        self.sender == Sender::Negotiator(opening)
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.version.is_some_and(ProtocolVersion::is_modern)
    }
}

impl Channel {
    pub(crate) fn request(self) -> Option<RequestId> {
        match self {
            Self::Reply(request) => Some(request),
            Self::Shared | Self::Push => None,
        }
    }
}

impl Cause {
    /// Whether the same request may well succeed a little later.
    pub(crate) fn may_pass(self) -> bool {
        matches!(self, Self::Interrupted | Self::Busy(_))
    }
}

impl Failure {
    pub(crate) fn new(error: Error, fate: Fate, cause: Cause) -> Self {
        Self { error, fate, cause }
    }

    pub(crate) fn code(&self) -> Option<i64> {
        self.error.rpc().map(|rpc| rpc.code)
    }

    /// Whether its code is one that only a modern server has (2026-07-28, "Error Codes").
    pub(crate) fn is_modern(&self) -> bool {
        matches!(
            self.code(),
            Some(RpcError::UNSUPPORTED_PROTOCOL_VERSION..=RpcError::HEADER_MISMATCH)
        )
    }

    /// Whether it says, in so many words, that the revision is the reason.
    pub(crate) fn objects_to_version(&self) -> bool {
        let words = self.error.to_string().to_ascii_lowercase();
        ["protocol version", "protocolversion", "protocol-version"]
            .iter()
            .any(|sign| words.contains(sign))
    }
}
