//! OAuth sign-in, with ready parts for a browser, a store and keys. Each part can be replaced.
//!
//! ```no_run
//! use sansmcp::auth::{FileStore, OAuth, SignIn};
//! use sansmcp::blocking::Client;
//!
//! let sign_in = SignIn::new(OAuth::person("My editor")).store(FileStore::new("sign-ins"));
//! let client = Client::builder("https://mcp.example.com/mcp").oauth(sign_in).connect()?;
//! # Ok::<(), sansmcp::Error>(())
//! ```

mod browser;
mod clerk;
mod keys;
mod store;

pub use browser::{Browser, LoopbackBrowser};
pub use keys::{SigningKey, System};
pub use sansmcp_core::auth::{Environment, OAuth, Signer, store_key};
pub use store::{FileStore, MemoryStore, Store};

pub(crate) use clerk::Clerk;

use sansmcp_core::server::HandlerError;
use std::fmt;

type Assertion = Box<dyn FnMut(&str) -> Result<String, HandlerError> + Send>;

/// An [`OAuth`] grant with the parts that it needs. They are called on a thread of their own, and may block.
///
/// An `OAuth` alone converts into this, with a [`MemoryStore`] and a [`LoopbackBrowser`].
pub struct SignIn {
    oauth: OAuth,
    parts: Parts,
}

struct Parts {
    store: Box<dyn Store>,
    browser: Box<dyn Browser>,
    assertion: Option<Assertion>,
}

impl SignIn {
    /// The grant, with the default parts.
    pub fn new(oauth: OAuth) -> Self {
        Self {
            oauth,
            parts: Parts {
                store: Box::new(MemoryStore::new()),
                browser: Box::new(LoopbackBrowser::new()),
                assertion: None,
            },
        }
    }

    /// Where a person's sign-in is kept.
    #[must_use]
    pub fn store(mut self, store: impl Store) -> Self {
        self.parts.store = Box::new(store);
        self
    }

    /// How a person is sent to the sign-in page, and comes back.
    #[must_use]
    pub fn browser(mut self, browser: impl Browser) -> Self {
        self.parts.browser = Box::new(browser);
        self
    }

    /// Where the JWT of [`OAuth::jwt_bearer`] or the ID token of [`OAuth::enterprise`] comes from.
    /// `source` is given the issuer of the authorization server.
    #[must_use]
    pub fn assertion(
        mut self,
        source: impl FnMut(&str) -> Result<String, HandlerError> + Send + 'static,
    ) -> Self {
        self.parts.assertion = Some(Box::new(source));
        self
    }

    pub(crate) fn into_parts(self) -> (OAuth, Clerk) {
        (self.oauth, Clerk::new(self.parts))
    }
}

impl From<OAuth> for SignIn {
    fn from(oauth: OAuth) -> Self {
        Self::new(oauth)
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn")
            .field("oauth", &self.oauth)
            .finish_non_exhaustive()
    }
}
