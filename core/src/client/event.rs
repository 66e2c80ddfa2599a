//! What the machine tells the host.

use super::response::Response;
use crate::error::{Error, ErrorKind, Result};
use crate::model::*;
use crate::prelude::*;
use crate::secrets::Secrets;
use crate::text::{Printable, excerpt};
use core::fmt;

/// Names one call, across its pages, input rounds and retries. Later calls compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(super) u64);

#[cfg(all(test, feature = "http"))]
impl CallId {
    pub(crate) fn new(number: u64) -> Self {
        Self(number)
    }
}

/// Names one question of the server's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AskId(pub(super) u64);

/// The state of a client's connection.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Status {
    /// The handshake is in progress.
    Connecting,
    /// Calls go out at once.
    Ready,
    /// The subprocess or the session was lost. The next call or a listener brings it back.
    #[non_exhaustive]
    Restarting {
        /// Why it was lost.
        error: Error,
    },
    /// In a group: it is not running, and starts when it is needed.
    Idle,
    /// The client is closed permanently. It has the reason, unless you closed it yourself.
    Closed(Option<Error>),
}

/// The error for what cannot be done while a client stands so.
pub fn unavailable(status: &Status) -> Error {
    const CLOSED: &str = "the client is closed";
    match status {
        Status::Closed(Some(why)) => why.clone().context(CLOSED).with_kind(ErrorKind::Closed),
        Status::Closed(None) => Error::new(ErrorKind::Closed, CLOSED),
        _ => Error::new(
            ErrorKind::Transport,
            "the server is not connected at the moment",
        ),
    }
}

/// An event for the application.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A revision is agreed, at first and after each reconnection; see
    /// [`ClientState::connection`](super::ClientState::connection).
    Ready,
    /// A call ended. Every call gets this event exactly once, and none after it.
    #[non_exhaustive]
    Done {
        /// The call.
        call: CallId,
        /// How it ended. A listener that the server ended cleanly gives [`Response::Empty`].
        result: Result<Response>,
    },
    /// A call made progress, which also extended its timeout.
    #[non_exhaustive]
    Progress {
        /// The call.
        call: CallId,
        /// How far it has come.
        progress: Progress,
    },
    /// The server asks a question. The timeouts of the calls that may be waiting for it are paused until you
    /// [`answer`](super::ClientState::answer).
    #[non_exhaustive]
    Ask {
        /// The id to answer with.
        ask: AskId,
        /// The call that it belongs to, where that can be told.
        call: Option<CallId>,
        /// The tool that this call runs, if it runs one.
        tool: Option<String>,
        /// What is asked.
        question: Box<Question>,
    },
    /// A question needs no answer any more.
    Withdrawn(AskId),
    /// The server acknowledged a listener. Changes may come before this.
    #[non_exhaustive]
    Listening {
        /// The listener.
        call: CallId,
        /// The part of its filter that the server will announce.
        honoured: Filter,
    },
    /// A listener heard of a change.
    #[non_exhaustive]
    Change {
        /// The listener.
        call: CallId,
        /// What changed.
        change: Change,
    },
    /// The server sent a notification for a [`Request::stream`](super::Request::stream).
    #[non_exhaustive]
    Streamed {
        /// The stream.
        call: CallId,
        /// What it sent.
        notification: Notification,
    },
    /// The server logged something.
    Log(LogMessage),
    /// A notification other than progress or a log message, whether or not a listener got it.
    Notification(Notification),
    /// Something was wrong, but the client continued.
    Warning(Warning),
    /// A frame was sent or received, if [`Config::tap`](super::Config) is set.
    Frame(Direction, Vec<u8>),
    #[cfg(feature = "recording")]
    #[doc(hidden)]
    Recorded(Box<crate::wire::entry::Entry>),
    /// The client is closed permanently, and every call has ended. It has the reason, unless this was a clean
    /// [`close`](super::ClientState::close).
    Closed(Option<Error>),
}

/// Something for the transport to do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transmit {
    /// Send this frame. It has no line break; on a byte stream, add a line feed.
    Frame(Vec<u8>),
    /// Start the server again, and send what follows to the new one. Only with
    /// [`Config::restartable`](super::Config).
    Restart,
    /// End the connection once the earlier frames are written, and report nothing more from it. The client itself
    /// ends only with [`Event::Closed`]. With [`Config::restartable`](super::Config), a `Restart` may follow, at
    /// once or for a later call.
    Disconnect,
}

/// Which way a frame went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    /// To the server.
    Sent,
    /// From the server.
    Received,
}

/// A problem that the client tolerated or worked around. Its text is safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    pub(super) call: Option<CallId>,
    pub(super) kind: WarningKind,
    pub(super) message: String,
}

/// What a [`Warning`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// A message from the server breaks the protocol. In strict mode this is an error.
    Fault,
    /// The server wrote something that is not a message, such as a line of its log. In strict mode this is an
    /// error.
    Noise,
    /// Something else went wrong and was worked around, such as a subprocess that died.
    Workaround,
}

impl Event {
    /// Whether it has an error or a warning, which may quote the server.
    #[inline]
    pub(crate) fn is_trouble(&self) -> bool {
        matches!(
            self,
            Self::Done { result: Err(_), .. } | Self::Closed(Some(_)) | Self::Warning(_)
        )
    }

    #[cold]
    pub(crate) fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::Done {
                result: Err(error), ..
            }
            | Self::Closed(Some(error)) => secrets.mask_error(error),
            Self::Warning(warning) => warning.message = secrets.mask(&warning.message),
            _ => {}
        }
    }
}

impl Status {
    /// The error in it, which may quote the server.
    #[inline]
    pub(crate) fn error_mut(&mut self) -> Option<&mut Error> {
        match self {
            Self::Restarting { error } | Self::Closed(Some(error)) => Some(error),
            _ => None,
        }
    }
}

impl Warning {
    /// What it is about.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }

    /// The call that it concerns, if it concerns one.
    pub fn call(&self) -> Option<CallId> {
        self.call
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.message).fmt(f)
    }
}

/// What a server can ask of the host, in either era.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Question {
    /// Have a person fill a form in. Takes an [`Answer::Elicit`].
    Form(FormElicitation),
    /// Have a person visit a page. Takes an [`Answer::Elicit`].
    Url(UrlElicitation),
    /// Have a model continue a conversation. Takes an [`Answer::Sampling`].
    Sampling(Box<SamplingRequest>),
    /// Name the folders to work in. Takes an [`Answer::Roots`].
    Roots,
    /// A request with one of the [`Config::methods`](super::Config). Takes an [`Answer::Extension`].
    Extension {
        /// Its method.
        method: String,
        /// Its parameters.
        params: Json,
    },
}

/// How the refusal of a question begins. A legacy server may quote it in its own error.
pub const NO_HANDLER: &str = "this client has no handler for";

impl Question {
    /// Names it in a message that says why it has no answer.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Form(form) => {
                let fields = form.fields();
                let names = fields
                    .iter()
                    .take(20)
                    .map(|field| format!("`{:.40}`", field.name));
                let names = Vec::from_iter(names).join(", ");
                let fields = if names.is_empty() {
                    "no fields".into()
                } else {
                    format!("the fields {names}")
                };
                excerpt(format!(
                    "elicitation (the form \"{:.80}\", with {fields})",
                    form.message
                ))
            }
            Self::Url(_) => "URL elicitation".into(),
            Self::Sampling(_) => "sampling".into(),
            Self::Roots => "roots".into(),
            Self::Extension { method, .. } => format!("`{}`", excerpt(method)),
        }
    }
}

/// One question of a round, not yet decoded.
#[derive(Debug)]
pub(super) struct InputRequest {
    /// What its answer is filed under.
    pub(super) key: String,
    pub(super) method: String,
    pub(super) params: Json,
}

/// The host's answer to a [`Question`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// What the person did.
    Elicit(ElicitResult),
    /// What the model said.
    Sampling(SamplingResult),
    /// The folders.
    Roots(Vec<Root>),
    /// The result, which is an object, or null for an empty one.
    Extension(Json),
}

/// What the client learned about the server in the handshake.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Connection {
    /// The agreed revision.
    pub protocol_version: ProtocolVersion,
    /// The server's name and version, if it reported them.
    pub server_info: Option<Implementation>,
    /// The capabilities that the server declared.
    pub capabilities: ServerCapabilities,
    /// The server's instructions for a model.
    pub instructions: Option<String>,
    /// A modern server's whole description, to save for [`Config::discovery`](super::Config).
    pub discovery: Option<DiscoverResult>,
}
