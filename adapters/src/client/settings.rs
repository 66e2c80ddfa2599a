//! What a builder has been told, whatever its flavor.

use super::cancel::CancelHandle;
use super::target::{Kind, Target};
use crate::connection::layers::{Layer, Layers};
use crate::connection::observers::{Observation, ObservationQueue, Observers, Tap, Topic};
use crate::connection::questions::{AnswerOutcome, Handlers, QuestionContext};
use crate::connection::{EventSink, Shared};
use crate::time::ManualClock;
use futures_lite::future::Boxed;
use sansmcp_core::{Config, Question};
use std::fmt;
use std::sync::Arc;

type SendHandler = Arc<dyn Fn(QuestionContext, Question) -> Boxed<AnswerOutcome> + Send + Sync>;
type SendObserver = Arc<dyn Fn(Observation) + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) target: Target,
    pub(crate) config: Config,
    pub(crate) handlers: Handlers<SendHandler>,
    pub(crate) observers: Observers<SendObserver>,
    pub(crate) middleware: Vec<Layer>,
    pub(crate) clock: Option<ManualClock>,
    pub(crate) reveal_errors: bool,
    pub(crate) caller_polls: bool,
    pub(crate) name_in_group: Option<String>,
    pub(crate) tap: Option<Tap>,
    /// Says who is signed in, for a group's catalog.
    #[cfg(feature = "group")]
    pub(crate) identity: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    pub(crate) cancel_handle: Option<CancelHandle>,
    pub(crate) sink: Option<Box<dyn EventSink>>,
    #[cfg(feature = "http")]
    pub(crate) endpoint: super::endpoint::EndpointSettings,
    #[cfg(all(feature = "http", not(target_family = "wasm")))]
    pub(crate) network: crate::transport::net::Network,
    /// The blocking client's HTTP, if the user has given one.
    #[cfg(all(feature = "http", not(target_family = "wasm")))]
    pub(crate) ureq: Option<crate::transport::ureq::Ureq>,
}

impl Settings {
    pub(crate) fn new(target: Target) -> Self {
        let mut config = Config::default();
        match &target.0 {
            Kind::Command(program) => config.secrets = crate::sync::lock(program).secrets(),
            // The machine finds those that the URL and the headers show by themselves.
            #[cfg(not(target_family = "wasm"))]
            Kind::Url(super::target::Remote { url, headers, .. }) => {
                let texts =
                    Vec::from_iter(headers.iter().map(|(_, value)| value).chain([url]).cloned());
                config.secrets = crate::transport::program::secrets_from_environment(&texts)
                    .into_iter()
                    .collect();
            }
            _ => {}
        }
        #[cfg(feature = "http")]
        #[allow(unused_mut, reason = "only a config entry changes it")]
        let mut endpoint = super::endpoint::EndpointSettings::default();
        #[cfg(all(feature = "config", feature = "http", not(target_family = "wasm")))]
        if let Kind::Url(remote) = &target.0
            && let Some(helper) = &remote.helper
        {
            endpoint.use_helper(helper.clone());
        }
        Self {
            target,
            config,
            middleware: Vec::new(),
            handlers: Handlers::default(),
            observers: Observers::default(),
            clock: None,
            reveal_errors: false,
            caller_polls: false,
            name_in_group: None,
            tap: None,
            #[cfg(feature = "group")]
            identity: None,
            cancel_handle: None,
            sink: None,
            #[cfg(feature = "http")]
            endpoint,
            #[cfg(all(feature = "http", not(target_family = "wasm")))]
            network: Default::default(),
            #[cfg(all(feature = "http", not(target_family = "wasm")))]
            ureq: None,
        }
    }

    /// The settings for a further connection, unless the target or a recorder can serve only one.
    #[cfg(feature = "group")]
    pub(crate) fn try_clone(&self) -> Option<Self> {
        let target = self.target.0.try_clone().filter(|_| self.sink.is_none())?;
        Some(Self {
            target: Target(target),
            config: self.config.clone(),
            handlers: self.handlers.clone(),
            observers: self.observers.clone(),
            middleware: self.middleware.clone(),
            clock: self.clock.clone(),
            reveal_errors: self.reveal_errors,
            caller_polls: self.caller_polls,
            name_in_group: self.name_in_group.clone(),
            tap: self.tap.clone(),
            identity: self.identity.clone(),
            cancel_handle: self.cancel_handle.clone(),
            sink: None,
            #[cfg(feature = "http")]
            endpoint: self.endpoint.clone(),
            #[cfg(all(feature = "http", not(target_family = "wasm")))]
            network: self.network.clone(),
            #[cfg(all(feature = "http", not(target_family = "wasm")))]
            ureq: self.ureq.as_ref().map(|ureq| ureq.without_connections()),
        })
    }

    /// Makes the state that the client and its connection will share, and attaches the cancel handle to it.
    pub(crate) fn make_shared(&mut self, mut observations: ObservationQueue) -> Arc<Shared> {
        observations.tap = self.tap.take();
        self.config.tap = observations.is_wanted(Topic::Frame);
        let shared = Shared::new(
            &self.config,
            observations,
            self.clock.take(),
            self.name_in_group.take(),
            self.caller_polls,
            Layers {
                own: self.middleware.drain(..).collect(),
                #[cfg(feature = "tracing")]
                spans: super::spans::layer(&self.target.0),
            },
        );
        if let Some(handle) = &self.cancel_handle {
            handle.attach(&shared, Shared::stop_connecting);
        }
        shared
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("target", &self.target)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
