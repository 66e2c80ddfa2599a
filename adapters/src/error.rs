//! The errors that the adapters make themselves.

use sansmcp_core::server::HandlerError;
use sansmcp_core::{Error, ErrorKind};
use std::fmt::Display;
use std::iter::successors;

pub(crate) fn transport_error(what: impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::Transport, format!("{what}: {cause}"))
}

/// The same for a cause that a program may want to look at.
pub(crate) fn caused_by(what: impl Display, cause: impl Into<HandlerError>) -> Error {
    let cause = cause.into();
    // Many errors name what went wrong only in their source.
    let chain = successors(Some(&*cause as &dyn std::error::Error), |error| {
        (*error).source()
    });
    let texts = Vec::from_iter(chain.map(ToString::to_string));
    transport_error(what, texts.join(": ")).with_source(cause)
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}
