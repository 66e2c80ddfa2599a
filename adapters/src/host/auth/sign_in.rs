//! A grant with its parts, which do the chores of a sign-in.

use super::browser::{Browser, LoopbackBrowser};
use super::keys::System;
use super::store::{MemoryStore, Store};
use crate::client::{Builder, Flavor, Kind, Settings};
use crate::connection::chores::ChoreOutcome;
use crate::error::invalid;
use crate::runtime::blocking::{self, Blocking};
use crate::sync::lock;
use futures_lite::future::block_on;
use sansmcp_core::Result;
use sansmcp_core::auth::OAuth;
use sansmcp_core::http::Chore;
use sansmcp_core::server::HandlerError;
use std::fmt;
use std::future::ready;
use std::sync::{Arc, Mutex};

type Assertion = Box<dyn FnMut(&str) -> Result<String, HandlerError> + Send>;
type ShowCode = Box<dyn FnMut(&str, &str) -> Result<(), HandlerError> + Send>;

/// An [`OAuth`] grant, with the store and the browser that it needs. Those are called one at a time on a separate
/// thread, so they may block.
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
    show_code: Option<ShowCode>,
    /// The store's, while it is held.
    lock: Option<Box<dyn Send>>,
}

impl SignIn {
    /// Creates a sign-in with a [`MemoryStore`] and a [`LoopbackBrowser`].
    pub fn new(oauth: OAuth) -> Self {
        Self {
            oauth,
            parts: Parts {
                store: Box::new(MemoryStore::new()),
                browser: Box::new(LoopbackBrowser::new()),
                assertion: None,
                show_code: None,
                lock: None,
            },
        }
    }

    /// Sets where the user's sign-in is stored.
    #[must_use]
    pub fn store(mut self, store: impl Store) -> Self {
        self.parts.store = Box::new(store);
        self
    }

    /// Sets how the sign-in page is opened, and how its redirect is received.
    #[must_use]
    pub fn browser(mut self, browser: impl Browser) -> Self {
        self.parts.browser = Box::new(browser);
        self
    }

    /// Signs in with the [device flow](OAuth::device_flow) instead of a browser. `show` gets a URL and a code, and
    /// should tell the user to enter the code on that page. It must not wait for them to do so.
    ///
    /// ```
    /// use sansmcp::auth::{OAuth, SignIn};
    ///
    /// let sign_in = SignIn::new(OAuth::person("My agent")).device_flow(|url, code| {
    ///     eprintln!("Enter {code} at {url}");
    ///     Ok(())
    /// });
    /// ```
    #[must_use]
    pub fn device_flow(
        mut self,
        show: impl FnMut(&str, &str) -> Result<(), HandlerError> + Send + 'static,
    ) -> Self {
        self.oauth = self.oauth.device_flow();
        self.parts.show_code = Some(Box::new(show));
        self
    }

    /// Sets the source of the JWT for [`OAuth::jwt_bearer`], or of the ID token for [`OAuth::enterprise`]. `source`
    /// gets the issuer of the authorization server.
    #[must_use]
    pub fn assertion(
        mut self,
        source: impl FnMut(&str) -> Result<String, HandlerError> + Send + 'static,
    ) -> Self {
        self.parts.assertion = Some(Box::new(source));
        self
    }
}

impl<F: Flavor> Builder<F> {
    /// Signs in with OAuth when the server asks for it.
    pub fn oauth(self, sign_in: impl Into<SignIn>) -> Self {
        let SignIn { oauth, parts } = sign_in.into();
        let parts = Mutex::new(parts);
        self.set(|settings| {
            let chores: crate::connection::chores::SendChores =
                Arc::new(move |chore, cancelled| {
                    Box::pin(ready(
                        lock(&parts).perform(chore, &|| cancelled.has_fired()),
                    ))
                });
            settings.endpoint.use_oauth(oauth, System, Some(chores));
        })
    }

    fn signing_out(self, mut sign_in: SignIn) -> Result<Settings> {
        sign_in.oauth = sign_in.oauth.signing_out();
        match self.settings.target.0 {
            Kind::Url(_) => Ok(self.oauth(sign_in).settings),
            _ => Err(invalid("signing in needs a server with a URL")),
        }
    }
}

impl Builder<Blocking> {
    /// Deletes the sign-in that `sign_in` has stored for this server, and revokes its tokens if the issuer supports
    /// that. Nothing is sent to the MCP server. A client that is already connected keeps sending its token.
    ///
    /// If revoking the tokens fails, this returns an error, but the sign-in is still deleted. If the issuer does
    /// not support revocation, there is only a warning.
    pub fn sign_out(self, sign_in: impl Into<SignIn>) -> Result<()> {
        let client = blocking::start(self.signing_out(sign_in.into())?)?;
        block_on(client.shared().closed())
    }
}

#[cfg(feature = "smol")]
impl Builder<crate::runtime::smol::Async> {
    /// Deletes the sign-in that `sign_in` has stored for this server, and revokes its tokens, as the blocking
    /// builder does.
    pub async fn sign_out(self, sign_in: impl Into<SignIn>) -> Result<()> {
        let client = crate::runtime::smol::start(self.signing_out(sign_in.into())?)?;
        client.shared().closed().await
    }
}

impl Parts {
    fn perform(&mut self, chore: Chore, is_cancelled: &dyn Fn() -> bool) -> ChoreOutcome {
        Ok(match chore {
            Chore::Load { key, lock, .. } => {
                self.lock = None;
                self.lock = lock
                    .then(|| self.store.lock(&key, is_cancelled))
                    .transpose()?;
                self.store.load(&key)?
            }
            Chore::Save { key, document, .. } => self.store.save(&key, &document).map(|()| None)?,
            Chore::Remove { key, .. } => {
                self.lock = None;
                self.store.remove(&key).map(|_| None)?
            }
            Chore::ShowCode { url, code, .. } => {
                let show = self
                    .show_code
                    .as_mut()
                    .ok_or("this flow needs `SignIn::device_flow`")?;
                show(&url, &code).map(|()| None)?
            }
            Chore::Listen { preferred, .. } => {
                Some(self.browser.redirect_uri(preferred.as_deref())?)
            }
            Chore::Browse { url, .. } => Some(self.browser.visit(&url, is_cancelled)?),
            Chore::Assertion { issuer, .. } => {
                let source = self.assertion.as_mut();
                Some(source.ok_or("this grant needs `SignIn::assertion`")?(
                    &issuer,
                )?)
            }
            Chore::Release => {
                self.lock = None;
                self.browser.finish();
                None
            }
            _ => return Err("this client cannot do that".into()),
        })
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
