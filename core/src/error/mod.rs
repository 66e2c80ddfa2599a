//! What can go wrong.

mod fate;
#[cfg(feature = "oauth")]
mod remedy;
mod rpc;
#[cfg(feature = "recording")]
mod stored;

pub(crate) use fate::Fate;
#[cfg(feature = "oauth")]
pub use remedy::Remedy;
pub use rpc::RpcError;

use crate::json::Json;
use crate::json::decode::Unreadable;
use crate::prelude::*;
use crate::text::{Printable, excerpt};
use alloc::sync::Arc;
use core::fmt;
use core::panic::AssertUnwindSafe;
use core::time::Duration;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a connection or a call failed.
///
/// A tool's own failure is not an `Error`, but a result with `is_error` set. The text of an error is safe to print:
/// anything that a server wrote is truncated, and its control characters are escaped.
///
/// ```
/// use sansmcp_core::{Error, ErrorKind};
///
/// fn may_try_again(error: &Error) -> bool {
///     matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Transport) && !error.may_have_run()
/// }
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

type Source = dyn core::error::Error + Send + Sync;

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    rpc: Option<RpcError>,
    http_status: Option<u16>,
    retry_after: Option<Duration>,
    www_authenticate: Option<String>,
    /// It is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Box<Source>>>>,
    /// What became of a call with side effects.
    fate: Fate,
    task_id: Option<String>,
    /// Waiting will not mend it.
    is_permanent: bool,
    #[cfg(feature = "oauth")]
    remedies: Vec<Remedy>,
}

/// The class of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server answered with a JSON-RPC error; see [`Error::rpc`].
    Rpc,
    /// A deadline passed.
    Timeout,
    /// The call was cancelled, by the caller or by the server.
    Cancelled,
    /// The client was closed.
    Closed,
    /// The server could not be started or reached, went away, or sent an HTTP error.
    Transport,
    /// Client and server did not agree on a protocol revision.
    Negotiation,
    /// The server sent something that cannot be used, or that strict mode refuses.
    Protocol,
    /// One of the [`Limits`](crate::Limits) was exceeded.
    Limit,
    /// The server wants credentials, or refused the ones that it got.
    Unauthorized,
    /// The server asked a question that the host has no handler for, or that the handler refused.
    Unanswered,
    /// Data does not match its schema, its digest or the type that the caller asked for.
    InvalidData,
    /// The caller's own input is wrong: a URL, a header, arguments or a configuration.
    InvalidInput,
}

impl Error {
    /// Makes an error, for hosts that report a failure of their own transport.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            rpc: None,
            http_status: None,
            retry_after: None,
            www_authenticate: None,
            source: None,
            fate: Fate::Unsent,
            task_id: None,
            is_permanent: false,
            #[cfg(feature = "oauth")]
            remedies: Vec::new(),
        }))
    }

    /// Sets what [`source`](core::error::Error::source) gives.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<Source>>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The server's JSON-RPC error, with its code, message and data, if it sent one.
    pub fn rpc(&self) -> Option<&RpcError> {
        self.0.rpc.as_ref()
    }

    /// The status of the HTTP response that carried the failure.
    pub fn http_status(&self) -> Option<u16> {
        self.0.http_status
    }

    /// The `WWW-Authenticate` header of that response, for a host that signs in by itself. Several are joined by commas.
    ///
    /// ```
    /// use sansmcp_core::Error;
    /// use std::error::Error as _;
    /// use std::io;
    ///
    /// fn explain(error: &Error) -> String {
    ///     let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    ///     match (error.http_status(), error.www_authenticate(), io.map(io::Error::kind)) {
    ///         (Some(401), Some(challenge), _) => format!("sign in: {challenge}"),
    ///         (_, _, Some(io::ErrorKind::ConnectionRefused)) => "start the server first".into(),
    ///         _ => error.to_string(),
    ///     }
    /// }
    /// ```
    pub fn www_authenticate(&self) -> Option<&str> {
        self.0.www_authenticate.as_deref()
    }

    /// How long the server asked the client to wait, in the header `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether a call with side effects may have had them. It is false only if the call provably
    /// did not run: an error that the server answered with may be the tool's own.
    pub fn may_have_run(&self) -> bool {
        self.0.fate.may_have_run()
    }

    /// The id of the call's task. If the task is still running, you can resume it with this id.
    pub fn task_id(&self) -> Option<&str> {
        self.0.task_id.as_deref()
    }

    /// The changes that, together, would fix a failed sign-in. It is empty if none is known.
    #[cfg(feature = "oauth")]
    pub fn remedies(&self) -> &[Remedy] {
        &self.0.remedies
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn with_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.0.remedies.extend(remedies);
        self
    }

    #[cfg(feature = "http")]
    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    /// Changes all that a server may have written.
    pub(crate) fn mask(&mut self, text: impl Fn(&str) -> String, data: impl Fn(&Json) -> Json) {
        self.0.message = text(&self.0.message);
        if let Some(rpc) = &mut self.0.rpc {
            rpc.message = text(&rpc.message);
            rpc.data = rpc.data.as_ref().map(data);
        }
        // A source cannot be changed, and error reporters print it.
        let is_unsafe = |source: &dyn core::error::Error| {
            let texts = [source.to_string(), format!("{source:?}")];
            texts.iter().any(|said| text(said) != *said) || texts[0].contains(char::is_control)
        };
        let first = core::error::Error::source(self);
        if core::iter::successors(first, |source| (*source).source()).any(is_unsafe) {
            self.0.source = None;
        }
    }

    /// Whether a failure to connect needs a person, as a missing program or a refused token does.
    #[cfg(feature = "group")]
    pub(crate) fn is_permanent(&self) -> bool {
        use ErrorKind::*;
        self.0.is_permanent || matches!(self.kind(), InvalidInput | Unauthorized | Cancelled)
    }

    /// What strict mode makes of a warning.
    pub(crate) fn strict(warning: &str) -> Self {
        Self::protocol(format!("strict mode: {warning}"))
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidData, message)
    }

    /// `name` is the field of `Limits` that was passed.
    pub(crate) fn limit(what: &str, name: &str, value: usize) -> Self {
        Self::new(
            ErrorKind::Limit,
            format!("{what}: over the limit `{name}` of {value}"),
        )
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn context(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    pub(crate) fn fate(&self) -> Fate {
        self.0.fate
    }

    pub(crate) fn with_fate(mut self, fate: Fate) -> Self {
        self.0.fate = self.0.fate.max(fate);
        self
    }

    pub(crate) fn with_task(mut self, id: Option<&str>) -> Self {
        self.0.task_id = id.map(Into::into);
        self
    }

    #[cfg(feature = "http")]
    pub(crate) fn with_http(mut self, status: u16, retry_after: Option<Duration>) -> Self {
        self.0.http_status = Some(status);
        self.0.retry_after = retry_after;
        self
    }

    #[cfg(feature = "http")]
    pub(crate) fn with_challenge(mut self, www_authenticate: Option<String>) -> Self {
        self.0.www_authenticate = www_authenticate;
        self
    }
}

/// Marks the error of a request that may have run.
pub fn of_unknown_fate(error: Error) -> Error {
    error.with_fate(Fate::Unknown)
}

/// Marks an error that waiting will not mend.
pub fn permanent(mut error: Error) -> Error {
    error.0.is_permanent = true;
    error
}

impl From<RpcError> for Error {
    fn from(rpc: RpcError) -> Self {
        let mut error = Self::new(ErrorKind::Rpc, format!("the server answered {rpc}"));
        error.0.rpc = Some(rpc);
        error
    }
}

impl From<Unreadable> for Error {
    fn from(why: Unreadable) -> Self {
        let kind = match why {
            Unreadable::Malformed(_) => ErrorKind::Protocol,
            Unreadable::TooDense(_) => ErrorKind::Limit,
        };
        Self::new(kind, why.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Printable(&self.0.message))?;
        if let Some(id) = &self.0.task_id {
            write!(f, " (task `{}`)", excerpt(id))?;
        }
        // An answer speaks for itself.
        if self.0.fate == Fate::Unknown {
            // Further lines are a server's stderr, of which this is no part.
            let gap = if self.0.message.contains('\n') {
                '\n'
            } else {
                ' '
            };
            write!(f, "{gap}(the call may have run)")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

/// The source is the error of the system, the HTTP client, the transport or the callback that failed.
/// One whose text shows a secret or has control characters is left out.
impl core::error::Error for Error {
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| &*source.0 as _)
    }
}
