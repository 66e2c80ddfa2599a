//! What a builder has been told of a server at a URL: its headers, and where its token comes from.

use crate::connection::chores::{Performers, SendChores};
use sansmcp_core::Result;
use sansmcp_core::http::Endpoint;
use std::sync::Arc;
#[cfg(feature = "oauth")]
use {crate::sync::lock, sansmcp_core::auth::Environment, std::sync::Mutex};

/// Tells an endpoint how it is authorized.
type Authorize = Arc<dyn Fn(Endpoint) -> Result<Endpoint> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct EndpointSettings {
    pub(crate) headers: Vec<(String, String)>,
    authorize: Option<Authorize>,
    has_header_source: bool,
    /// Not even the first headers of that source are known beforehand.
    hides_headers: bool,
    /// Those of the chores that are done on threads.
    pub(crate) performers: Performers<SendChores>,
}

impl EndpointSettings {
    pub(crate) fn use_tokens(&mut self, chores: Option<SendChores>) {
        self.authorize = Some(Arc::new(|endpoint| Ok(endpoint.tokens_from_host())));
        self.performers.token = chores;
    }

    pub(crate) fn use_header_source(&mut self, chores: Option<SendChores>) {
        self.has_header_source = true;
        self.hides_headers = true;
        self.performers.headers = chores;
    }

    /// For a config entry whose `headersHelper` has been run once, and is run again after a 401.
    #[cfg(all(feature = "config", not(target_family = "wasm")))]
    pub(crate) fn use_helper(&mut self, helper: sansmcp_config::HeadersHelper) {
        let source = move |refused| {
            std::future::ready(match refused {
                true => helper.run().map_err(Into::into),
                false => Ok(Vec::new()),
            })
        };
        self.has_header_source = true;
        self.performers.headers = Some(Arc::new(move |chore, _| {
            Box::pin(crate::connection::chores::give_headers(chore, &source))
        }));
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn use_oauth(
        &mut self,
        oauth: sansmcp_core::auth::OAuth,
        environment: impl Environment,
        chores: Option<SendChores>,
    ) {
        let environment = SharedEnvironment(Arc::new(Mutex::new(environment)));
        let authorize =
            move |endpoint: Endpoint| endpoint.oauth(oauth.clone(), environment.clone());
        self.authorize = Some(Arc::new(authorize));
        self.performers.token = chores;
    }

    /// Whether the client gets tokens or headers that the settings do not show.
    #[cfg(feature = "group")]
    pub(crate) fn signs_in(&self) -> bool {
        self.authorize.is_some() || self.hides_headers
    }

    /// `headers` are those that come with the URL.
    pub(crate) fn take_endpoint(
        &mut self,
        url: &str,
        headers: Vec<(String, String)>,
    ) -> Result<Endpoint> {
        let mut endpoint = Endpoint::new(url)?;
        for (name, value) in headers.iter().chain(&self.headers) {
            endpoint = endpoint.header(name, value)?;
        }
        if self.has_header_source {
            endpoint = endpoint.headers_from_host();
        }
        match self.authorize.take() {
            Some(authorize) => authorize(endpoint),
            None => Ok(endpoint),
        }
    }
}

/// One environment for each connection that a group makes to a server.
#[cfg(feature = "oauth")]
#[derive(Clone)]
struct SharedEnvironment(Arc<Mutex<dyn Environment>>);

#[cfg(feature = "oauth")]
impl Environment for SharedEnvironment {
    fn unix_time(&mut self) -> u64 {
        lock(&self.0).unix_time()
    }

    fn fill_random(&mut self, bytes: &mut [u8]) -> Result<()> {
        lock(&self.0).fill_random(bytes)
    }
}
