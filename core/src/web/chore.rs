//! The steps on the way to a token, which the host takes.

use crate::error::Result;
use crate::prelude::*;
use bytes::Bytes;
use core::fmt;
use core::time::Duration;

/// What the machine needs of its host, other than HTTP, to get a token.
///
/// Only one chore is open at a time. The next one, or [`Event::Closed`](crate::Event), cancels it. If you do not
/// know a chore, answer it with an error.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chore {
    /// Give a bearer token.
    #[non_exhaustive]
    Token {
        /// The server has refused the last one.
        refused: bool,
    },
    /// Give further headers for every request to the server, as a JSON object of strings.
    #[non_exhaustive]
    Headers {
        /// The server has refused the last ones.
        refused: bool,
    },
    /// Give the document that is stored under `key`, if there is one.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    Load {
        /// The sign-in's [key](crate::auth::OAuth::store_key).
        key: String,
        /// Whether to hold, from before this read until the next `Load` or [`Chore::Release`], a lock that
        /// keeps other clients and processes from that key.
        lock: bool,
    },
    /// Store a document atomically. It contains secrets.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    Save {
        /// The sign-in's [key](crate::auth::OAuth::store_key).
        key: String,
        /// JSON.
        document: String,
    },
    /// Delete the document under `key`. Release the lock first.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    Remove {
        /// The sign-in's [key](crate::auth::OAuth::store_key).
        key: String,
    },
    /// Tell the person to visit a page on any device, and to enter a code there. Do not wait for that.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    ShowCode {
        /// The page.
        url: String,
        /// The code, in printable ASCII.
        code: String,
    },
    /// Get ready for a redirect from a browser, and give the URL to be redirected to.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    Listen {
        /// The URL that the client is registered with, to be used again if it can be.
        preferred: Option<String>,
    },
    /// Open `url` for the user, and return the whole URL that the browser is redirected to. All of the machine's
    /// other timeouts are paused in the meantime.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    Browse {
        /// The sign-in page.
        url: String,
    },
    /// Give the JWT that the grant presents: a workload's, or a person's ID token.
    #[cfg(feature = "oauth")]
    #[non_exhaustive]
    Assertion {
        /// The issuer of the authorization server.
        issuer: String,
    },
    /// Release the lock and stop listening for the redirect, if you hold either. This needs no answer.
    Release,
}

impl fmt::Debug for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Token { .. } => "Token",
            Self::Headers { .. } => "Headers",
            #[cfg(feature = "oauth")]
            Self::Remove { .. } => "Remove",
            #[cfg(feature = "oauth")]
            Self::ShowCode { .. } => "ShowCode",
            #[cfg(feature = "oauth")]
            Self::Load { .. } => "Load",
            #[cfg(feature = "oauth")]
            Self::Save { .. } => "Save",
            #[cfg(feature = "oauth")]
            Self::Listen { .. } => "Listen",
            #[cfg(feature = "oauth")]
            Self::Browse { .. } => "Browse",
            #[cfg(feature = "oauth")]
            Self::Assertion { .. } => "Assertion",
            Self::Release => "Release",
        })
    }
}

/// What a flow wants next.
#[cfg_attr(not(feature = "oauth"), expect(dead_code))]
pub(crate) enum Step {
    Fetch(Box<http::Request<Bytes>>),
    Chore(Chore),
    /// A chore that takes a person, who has this long.
    Person(Chore, Duration),
    /// A request that asks whether the person is done.
    Poll(Box<http::Request<Bytes>>),
    /// The wait before such a request.
    Pause(Duration),
    /// The flow is over, with what there is to tell of it.
    Done(Result<()>, Vec<String>),
}

/// What came of a step.
#[cfg_attr(not(feature = "oauth"), expect(dead_code))]
pub(crate) enum Outcome {
    Fetched(Result<http::Response<Vec<u8>>>),
    Done(Result<Option<String>>),
}
