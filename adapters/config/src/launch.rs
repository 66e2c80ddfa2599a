//! How to reach a server whose definition has been filled in.

use super::helper::HeadersHelper;
use sansmcp_core::internal::Command;
use std::fmt;

/// How to reach a server. It converts into a `sansmcp::Target`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    /// Start this program.
    Command(Command),
    /// Connect to a URL.
    #[non_exhaustive]
    Url {
        /// The URL.
        url: String,
        /// The names and values of the headers to send.
        headers: Vec<(String, String)>,
        /// What has printed some of them; for the `sansmcp` crate.
        #[doc(hidden)]
        helper: Option<HeadersHelper>,
    },
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(command) => command.fmt(f),
            Self::Url { url, .. } => f.debug_tuple("Url").field(&origin(url)).finish(),
        }
    }
}

/// A URL without its user, path and query: hosted servers put keys in each of them.
pub(super) fn origin(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return "a URL".into();
    };
    format!(
        "{scheme}://{}",
        rest.split(['/', '?', '#'])
            .next()
            .and_then(|host| host.rsplit('@').next())
            .unwrap_or_default()
    )
}
