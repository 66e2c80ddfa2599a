use crate::clock::Clock;
use crate::driver::{Driver, FrameLink, Handlers, Hooks, Link, Wire};
use crate::target::Kind;
use crate::{CancelHandle, Client, Flavor, ManualClock, Target};
use sansmcp_core::model::{
    DiscoverResult, Implementation, Json, LogLevel, LogMessage, Notification,
};
use sansmcp_core::{
    ClientState, Config, Direction, Error, ErrorKind, Limits, Mode, Result, Status, Warning,
};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// The settings of a client. A setting that is wrong makes `connect` fail; one that does not apply
/// to the target, such as a header for a subprocess, is ignored.
///
/// *Handlers* answer the server's questions, and registering one declares its capability. Each
/// question runs on a thread of its own, and a panic there only refuses that question. An
/// [`RpcError`](crate::model::RpcError) that a handler returns goes to the server as it is.
///
/// *Observers* are told things. They are called in order on one thread, and have seen all that came
/// before a call's result by the time that it is given, unless they are more than a second behind.
#[must_use = "a builder does nothing until it connects"]
pub struct Builder<F: Flavor> {
    target: Target,
    config: Config,
    pub(crate) handlers: Handlers,
    hooks: Hooks,
    clock: Option<ManualClock>,
    reveal_errors: bool,
    restarts: bool,
    handle: Option<CancelHandle>,
    #[cfg(feature = "http")]
    pub(crate) http: crate::net::Settings,
    flavor: PhantomData<F>,
}

impl<F: Flavor> Builder<F> {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            config: Config::default(),
            handlers: Handlers::default(),
            hooks: Hooks::default(),
            clock: None,
            reveal_errors: false,
            restarts: true,
            handle: None,
            #[cfg(feature = "http")]
            http: crate::net::Settings::default(),
            flavor: PhantomData,
        }
    }

    pub(crate) fn set(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// What the client says of itself.
    pub fn client_info(self, info: Implementation) -> Self {
        self.set(|builder| builder.config.client_info = info)
    }

    /// How the protocol revision is chosen.
    pub fn mode(self, mode: Mode) -> Self {
        self.set(|builder| builder.config.mode = mode)
    }

    /// Connects without a round trip, from a saved [`Client::discovery`]. If the server turns out
    /// to have changed, the client negotiates then.
    pub fn discovery(self, saved: DiscoverResult) -> Self {
        self.set(|builder| builder.config.discovery = Some(saved))
    }

    /// Changes the bounds on time and memory: `.limits(|limits| limits.pages = 10)`.
    pub fn limits(self, change: impl FnOnce(&mut Limits)) -> Self {
        self.set(|builder| change(&mut builder.config.limits))
    }

    /// How long connecting may take, and each call without progress.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.limits(|limits| (limits.connect_timeout, limits.call_timeout) = (timeout, timeout))
    }

    /// Turns what would be a warning about the server into an error: for testing your own server.
    pub fn strict(self) -> Self {
        self.set(|builder| builder.config.strict = true)
    }

    /// Checks each tool's structured content against its output schema.
    #[cfg(feature = "validate")]
    pub fn validate_output(self) -> Self {
        self.set(|builder| builder.config.validate_output = true)
    }

    /// Asks from the start for log messages of this level and above.
    pub fn log_level(self, level: LogLevel) -> Self {
        self.set(|builder| builder.config.log_level = Some(level))
    }

    /// Declares that the handler for sampling can offer tools to its model.
    pub fn sampling_tools(self) -> Self {
        self.set(|builder| builder.config.sampling_tools = true)
    }

    /// Sends no progress token, for servers that refuse a call with `_meta`. No progress is
    /// reported then, and none renews a call's timeout.
    pub fn without_progress(self) -> Self {
        self.set(|builder| builder.config.progress = false)
    }

    /// Neither declares the Tasks extension nor asks for a task of 2025-11-25, so that the server
    /// makes no tasks.
    pub fn without_tasks(self) -> Self {
        self.set(|builder| builder.config.tasks = false)
    }

    /// Closes the client when its subprocess dies, and does not start that again. Nor is one
    /// started again that dies of the probe, which then needs [`Mode::Legacy`].
    pub fn without_restart(self) -> Self {
        self.set(|builder| builder.restarts = false)
    }

    /// Declares a further extension, with its settings.
    pub fn extension(self, name: &str, settings: impl Into<Json>) -> Self {
        self.set(|builder| builder.config.extensions.insert(name, settings))
    }

    /// Runs the client, and a server in this process, on a clock that the test moves.
    pub fn clock(self, clock: &ManualClock) -> Self {
        self.set(|builder| builder.clock = Some(clock.clone()))
    }

    /// Has a server in this process tell the real cause of a crash, not "Internal server error".
    pub fn reveal_server_errors(self) -> Self {
        self.set(|builder| builder.reveal_errors = true)
    }

    /// Observes the server's log messages; see [`log_level`](Self::log_level).
    pub fn on_log(self, observer: impl FnMut(LogMessage) + Send + 'static) -> Self {
        self.set(|builder| builder.hooks.log = Some(Box::new(observer)))
    }

    /// Observes every notification other than progress and log messages.
    pub fn on_notification(self, observer: impl FnMut(Notification) + Send + 'static) -> Self {
        self.set(|builder| builder.hooks.notification = Some(Box::new(observer)))
    }

    /// Observes what was forgiven or worked around. Without this, warnings go to the `log` crate.
    pub fn on_warning(self, observer: impl FnMut(Warning) + Send + 'static) -> Self {
        self.set(|builder| builder.hooks.warning = Some(Box::new(observer)))
    }

    /// Observes each change of the client's [`status`](Client::status), from the first to the last.
    pub fn on_status(self, observer: impl FnMut(Status) + Send + 'static) -> Self {
        self.set(|builder| builder.hooks.status = Some(Box::new(observer)))
    }

    /// Observes every frame that is sent or received.
    pub fn on_frame(self, observer: impl FnMut(Direction, &[u8]) + Send + 'static) -> Self {
        self.set(|builder| builder.hooks.frame = Some(Box::new(observer)))
    }

    /// Observes each line of a subprocess's stderr. Without this, they go to the `log` crate at debug level.
    pub fn on_stderr(self, observer: impl FnMut(&str) + Send + 'static) -> Self {
        self.set(|builder| builder.hooks.stderr = Some(Box::new(observer)))
    }

    /// A handle by which another thread or task can stop `connect`. It does nothing once that has succeeded.
    pub fn cancel_handle(&mut self) -> CancelHandle {
        self.handle.get_or_insert_with(CancelHandle::new).clone()
    }

    /// Sets everything going. The client is not to be handed out before its driver is ready.
    pub(crate) fn launch(self) -> Result<Client<F>> {
        (F::RUNTIME.prepare)()?;
        let Self {
            target,
            mut config,
            handlers,
            hooks,
            ..
        } = self;
        (config.forms, config.urls) = (handlers.form.is_some(), handlers.url.is_some());
        (config.sampling, config.roots) = (handlers.sampling.is_some(), handlers.roots.is_some());
        config.tap = hooks.frame.is_some();
        config.restartable = self.restarts && matches!(target.0, Kind::Command(_));
        let clock = self.clock.map_or_else(Clock::real, Clock::Manual);
        let (now, limits) = (clock.now(), config.limits.clone());
        let drive = |link| {
            let client = Client::owning(Driver::new(
                link,
                clock,
                limits,
                F::RUNTIME,
                handlers,
                hooks,
            ));
            client.driver.launch().map(|()| client)
        };
        let frames =
            |config, command| Link::Frames(FrameLink::new(ClientState::new(now, config), command));
        let (client, attach): (_, Option<Box<dyn FnOnce(Wire) -> _ + Send>>) = match target.0 {
            #[cfg(feature = "http")]
            Kind::Url(url, headers) => {
                let (link, assist) = self.http.link(&url, headers, now, config, F::RUNTIME)?;
                let client = drive(Link::Http(link))?;
                client.driver.with(|state| state.assist = assist);
                (client, None)
            }
            #[cfg(not(feature = "http"))]
            Kind::Url(..) => return Err(invalid("a URL needs the feature `http` of sansmcp")),
            Kind::Command(command) => {
                let command = Arc::from(command);
                (
                    drive(frames(config, Some(Arc::clone(&command))))?,
                    Some(Box::new(move |wire| crate::process::start(&command, wire))),
                )
            }
            Kind::Server(host) => (
                drive(frames(config, None))?,
                Some(Box::new(move |wire| host(wire, self.reveal_errors))),
            ),
            Kind::Open(attach) => (drive(frames(config, None))?, Some(attach)),
        };
        match attach {
            Some(attach) => Wire::first(&client.driver).open(attach)?,
            None => client.driver.update(|_, _| ()),
        }
        if let Some(handle) = self.handle {
            let driver = Arc::downgrade(&client.driver);
            handle.arm(move || {
                driver
                    .upgrade()
                    .into_iter()
                    .for_each(|driver| driver.give_up())
            });
        }
        Ok(client)
    }
}

#[allow(dead_code, reason = "some sets of features have no use for it")]
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl<F: Flavor> fmt::Debug for Builder<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("target", &self.target)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
