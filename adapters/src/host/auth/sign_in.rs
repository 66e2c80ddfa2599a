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

/// An [`OAuth`] grant with the parts that it needs. They are called in order, apart from the
/// connection on a thread, and may block.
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
    /// The grant, with the default parts.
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

    /// Signs in by the [device flow](OAuth::device_flow) in place of a browser. `show` is given a URL and a code, and tells
    /// the person to enter the code at that page. It must not wait for that.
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
}

impl<F: Flavor> Builder<F> {
    /// Signs in by OAuth when the server asks for it.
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
    /// Forgets the sign-in that `sign_in` has stored for this server, and revokes its tokens where the issuer can.
    /// The server itself is sent nothing. A client that is already connected keeps sending its token.
    ///
    /// If the tokens cannot be revoked, this fails, but the sign-in is forgotten all the same. An issuer that has no
    /// revocation gives a warning.
    pub fn sign_out(self, sign_in: impl Into<SignIn>) -> Result<()> {
        let client = blocking::start(self.signing_out(sign_in.into())?)?;
        block_on(client.shared().closed())
    }
}

#[cfg(feature = "smol")]
impl Builder<crate::runtime::smol::Async> {
    /// Forgets the sign-in that `sign_in` has stored for this server, and revokes its tokens, as the blocking builder does.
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
