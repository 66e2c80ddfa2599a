//! The builder's settings for HTTP.

use super::proxy::Proxies;
use super::route::Net;
use crate::driver::{Assist, Chores, HttpLink, Runtime};
use crate::sync::BoxFuture;
use crate::{Builder, Flavor};
use sansmcp_core::http::{Endpoint, HttpState};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Config, Error, Instant, Result};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Settings {
    headers: Vec<(String, String)>,
    proxies: Proxies,
    #[cfg(feature = "tls")]
    tls: super::tls::Tls,
    chores: Chores,
    #[cfg(feature = "oauth")]
    oauth: Option<crate::auth::OAuth>,
    /// The first setting that was wrong.
    fault: Option<Error>,
}

impl Settings {
    pub(crate) fn tokens_from(
        &mut self,
        source: impl Fn(bool) -> BoxFuture<Result<String, HandlerError>> + Send + Sync + 'static,
    ) {
        self.chores = Chores::Tokens(Arc::new(source));
    }

    pub(crate) fn link(
        self,
        url: &str,
        mut headers: Vec<(String, String)>,
        now: Instant,
        config: Config,
        runtime: &Runtime,
    ) -> Result<(HttpLink, Option<Arc<dyn Assist>>)> {
        self.fault.map_or(Ok(()), Err)?;
        headers.extend(self.headers);
        let endpoint = headers
            .iter()
            .try_fold(Endpoint::new(url)?, |endpoint, (name, value)| {
                endpoint.header(name, value)
            })?;
        let endpoint = match &self.chores {
            Chores::Nobody => endpoint,
            Chores::Tokens(_) => endpoint.tokens_from_host(),
            #[cfg(feature = "oauth")]
            Chores::SignIn(_) => match self.oauth {
                Some(oauth) => endpoint.oauth(oauth, crate::auth::System)?,
                None => endpoint,
            },
        };
        let (stack, assist) = (runtime.http)(Net {
            proxies: self.proxies,
            #[cfg(feature = "tls")]
            tls: self.tls,
            connect_timeout: config.limits.connect_timeout,
        });
        Ok((
            HttpLink {
                machine: HttpState::new(now, config, endpoint),
                stack,
                chores: self.chores,
            },
            assist,
        ))
    }
}

impl<F: Flavor> Builder<F> {
    /// Adds a header to every request to the server. It goes to no other origin.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.set(|builder| builder.http.headers.push((name.into(), value.into())))
    }

    /// Sends a fixed bearer token.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {}", token.trim()))
    }

    /// Signs in by OAuth when the server asks for it.
    #[cfg(feature = "oauth")]
    pub fn oauth(self, sign_in: impl Into<crate::auth::SignIn>) -> Self {
        let (oauth, clerk) = sign_in.into().into_parts();
        self.set(|builder| {
            (builder.http.oauth, builder.http.chores) = (Some(oauth), Chores::SignIn(clerk))
        })
    }

    /// Sends every request through this `http://` proxy.
    ///
    /// Without it, `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy` apply, in either case,
    /// to every server that is not on this machine.
    pub fn proxy(self, url: &str) -> Self {
        self.set(|builder| builder.http.proxies = Proxies::Fixed(url.into()))
    }

    /// Uses no proxy, whatever the environment says.
    pub fn without_proxy(self) -> Self {
        self.set(|builder| builder.http.proxies = Proxies::None)
    }

    /// Trusts the certificates in `pem` beside the system's, such as those of a private CA.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.http.fault = self.http.fault.or(self.http.tls.trust(pem.as_ref()).err());
        self
    }

    /// Shows the server this certificate chain, with its private key. Both are PEM.
    #[cfg(feature = "tls")]
    pub fn client_certificate(mut self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.http.fault =
            self.http
                .fault
                .or(self.http.tls.identify(chain.as_ref(), key.as_ref()).err());
        self
    }
}
