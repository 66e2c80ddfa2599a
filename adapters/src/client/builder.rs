use super::cancel::CancelHandle;
use super::flavor::Flavor;
use super::settings::Settings;
use super::target::Target;
use super::verbs::Client;
use crate::connection::layers::Next;
use crate::connection::observers::observer;
use crate::time::ManualClock;
use sansmcp_core::model::{
    DiscoverResult, Implementation, Json, LogLevel, LogMessage, Notification,
};
use sansmcp_core::{
    Direction, Limits, Mode, Request, Response, Result, Status, Warning, apps, json,
};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// Configures a client. An invalid setting makes `connect` fail. A setting that does not apply to the target, such
/// as a header for a subprocess, is ignored.
///
/// *Handlers* are callbacks that answer the server's questions, and registering one declares its capability. Each
/// question runs on its own thread, so a panic only refuses that question. If a handler returns an
/// [`RpcError`](crate::model::RpcError), the server gets it unchanged.
///
/// *Observers* are callbacks for logs, notifications and warnings. They are called in order on one thread. A call's
/// result waits until they have seen everything that came before it, for at most a second.
///
/// A [hosted](crate::hosted) client has no thread for either: both run inside its connection's future.
///
/// ```
/// # fn f() -> sansmcp::Result<()> {
/// use sansmcp::{Command, blocking::Client};
///
/// let client = Client::builder(Command::new("uvx").arg("mcp-server-time"))
///     .timeout(std::time::Duration::from_secs(10))
///     .on_warning(|warning| eprintln!("{warning}"))
///     .connect()?;
/// # Ok(()) }
/// ```
#[must_use = "a builder does nothing until it connects"]
pub struct Builder<F: Flavor> {
    pub(crate) settings: Settings,
    flavor: PhantomData<F>,
}

impl<F: Flavor> Client<F> {
    /// Returns a builder, for connecting with settings other than the defaults.
    pub fn builder(target: impl Into<Target>) -> Builder<F> {
        Builder {
            settings: Settings::new(target.into()),
            flavor: PhantomData,
        }
    }
}

impl<F: Flavor> Builder<F> {
    pub(crate) fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Sets the name and version that the client reports to the server.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.client_info(sansmcp::model::Implementation::new("my-host", "1.0")).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn client_info(self, info: Implementation) -> Self {
        self.set(|settings| settings.config.client_info = info)
    }

    /// Sets how the protocol revision is chosen.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.mode(sansmcp::Mode::Legacy).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn mode(self, mode: Mode) -> Self {
        self.set(|settings| settings.config.mode = mode)
    }

    /// Connects without a round trip, from a saved [`Client::discovery`]. If the server turns out to have changed,
    /// the client negotiates again.
    pub fn discovery(self, saved: DiscoverResult) -> Self {
        self.set(|settings| settings.config.discovery = Some(saved))
    }

    /// Changes the limits on time and memory.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.limits(|limits| limits.message_bytes = 1 << 20).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn limits(self, change: impl FnOnce(&mut Limits)) -> Self {
        self.set(|settings| change(&mut settings.config.limits))
    }

    /// Sets how long connecting may take, and how long each call may go without progress.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.timeout(std::time::Duration::from_secs(10)).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        self.limits(|limits| {
            limits.connect_timeout = timeout;
            limits.call_timeout = timeout;
        })
    }

    /// Turns the warnings about a server's faults and stray output into errors. Use it to test your own server.
    pub fn strict(self) -> Self {
        self.set(|settings| settings.config.strict = true)
    }

    /// Checks each tool's structured content against its output schema.
    #[cfg(feature = "validate")]
    pub fn validate_output(self) -> Self {
        self.set(|settings| settings.config.validate_output = true)
    }

    /// Asks the server for log messages of this level and above, from the moment of connecting.
    pub fn log_level(self, level: LogLevel) -> Self {
        self.set(|settings| settings.config.log_level = Some(level))
    }

    /// Declares that the handler for sampling can offer tools to its model.
    pub fn sampling_tools(self) -> Self {
        self.set(|settings| settings.config.sampling_tools = true)
    }

    /// Sends no progress token, for servers that refuse a call with `_meta`. The server then reports no progress,
    /// so progress cannot extend a call's timeout.
    pub fn without_progress(self) -> Self {
        self.set(|settings| settings.config.progress = false)
    }

    /// Keeps the server from making tasks. The client neither declares the Tasks extension nor asks for a task in
    /// revision 2025-11-25.
    pub fn without_tasks(self) -> Self {
        self.set(|settings| settings.config.tasks = false)
    }

    /// Closes the client when its subprocess dies or its HTTP session is lost, so that no call runs on a server that has lost its state.
    pub fn without_restart(self) -> Self {
        self.set(|settings| settings.config.reconnects = false)
    }

    /// Declares an extension, with its settings. Revisions before 2025-11-25 are told of it only if you pin them.
    pub fn extension(self, name: &str, settings: impl Into<Json>) -> Self {
        self.set(|own| own.config.extensions.insert(name, settings))
    }

    /// Declares [MCP Apps](crate::apps), for a host that shows views.
    pub fn apps(self) -> Self {
        self.extension(apps::EXTENSION, json!({"mimeTypes": [apps::MIME_TYPE]}))
    }

    /// Passes every call through `middleware`, which may change it, answer it or refuse it. The first one that you
    /// add is the outermost. The module [`middleware`](crate::middleware) has examples.
    pub fn middleware<T>(
        self,
        middleware: impl Fn(Request, Next) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<Response>> + Send + 'static,
    {
        self.set(|settings| {
            settings.middleware.push(Arc::new(move |request, next| {
                Box::pin(middleware(request, next))
            }));
        })
    }

    /// Runs the client and an in-process server on a clock that your test advances.
    pub fn clock(self, clock: &ManualClock) -> Self {
        self.set(|settings| settings.clock = Some(clock.clone()))
    }

    /// Makes an in-process server report the real cause of a crash, instead of "Internal server error".
    pub fn reveal_server_errors(self) -> Self {
        self.set(|settings| settings.reveal_errors = true)
    }

    /// Observes the server's log messages; see [`log_level`](Self::log_level).
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let builder = builder.log_level(sansmcp::model::LogLevel::Info);
    /// let client = builder.on_log(|log| eprintln!("{}: {:?}", log.level, log.data)).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_log(self, mut observer: impl FnMut(LogMessage) + Send + 'static) -> Self {
        self.set(|settings| observer!(settings.observers, Arc, Log(message) => observer(message)))
    }

    /// Observes every notification other than progress and log messages.
    pub fn on_notification(self, mut observer: impl FnMut(Notification) + Send + 'static) -> Self {
        self.set(|settings| observer!(settings.observers, Arc, Notification(notification) => observer(notification)))
    }

    /// Observes warnings about server faults that the client tolerated or worked around. Without this, they go to
    /// the `log` crate.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.on_warning(|warning| eprintln!("{warning}")).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_warning(self, mut observer: impl FnMut(Warning) + Send + 'static) -> Self {
        self.set(
            |settings| observer!(settings.observers, Arc, Warning(warning) => observer(warning)),
        )
    }

    /// Observes each change of the client's [`status`](Client::status), from the first to the last.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.on_status(|status| eprintln!("{status:?}")).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_status(self, mut observer: impl FnMut(Status) + Send + 'static) -> Self {
        self.set(|settings| observer!(settings.observers, Arc, Status(status) => observer(status)))
    }

    /// Observes every frame that is sent or received.
    pub fn on_frame(self, mut observer: impl FnMut(Direction, &[u8]) + Send + 'static) -> Self {
        self.set(|settings| observer!(settings.observers, Arc, Frame(direction, frame) => observer(direction, &frame)))
    }

    /// Observes each line of a subprocess's stderr. Without this, they go to the `log` crate at debug level.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.on_stderr(|line| eprintln!("{}", sansmcp::Printable(line))).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_stderr(self, mut observer: impl FnMut(&str) + Send + 'static) -> Self {
        self.set(|settings| observer!(settings.observers, Arc, Stderr(line) => observer(&line)))
    }

    /// Returns a handle with which another thread or task can cancel `connect`. It does nothing once the client has
    /// connected.
    pub fn cancel_handle(&mut self) -> CancelHandle {
        self.settings
            .cancel_handle
            .get_or_insert_with(CancelHandle::new)
            .clone()
    }

    /// Identifies the signed-in account, for a group's [catalog](crate::group::Group::catalog). You can use any
    /// text that differs between accounts. Only its hash is stored.
    ///
    /// Without an identity, no catalog is kept for a server that uses OAuth, a token or header source, a client
    /// certificate, a Unix socket or middleware.
    #[cfg(feature = "group")]
    pub fn identity(self, identity: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.identity = Some(Arc::new(identity)))
    }
}

#[cfg(feature = "http")]
impl<F: Flavor> Builder<F> {
    /// Adds a header to every request to the server. It is never sent to another origin.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.header("x-tenant", "acme").connect()?;
    /// # Ok(()) }
    /// ```
    pub fn header(self, name: &str, value: &str) -> Self {
        self.set(|settings| settings.endpoint.headers.push((name.into(), value.into())))
    }

    /// Sends a fixed bearer token.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.bearer(&std::env::var("SHOP_TOKEN").unwrap_or_default()).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {}", token.trim()))
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn tokens_from<T>(self, source: impl Fn(bool) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<String, sansmcp_core::server::HandlerError>> + Send + 'static,
    {
        let chores =
            move |chore, _| Box::pin(crate::connection::chores::give_token(chore, &source)) as _;
        self.set(|settings| settings.endpoint.use_tokens(Some(Arc::new(chores))))
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn headers_from<T>(self, source: impl Fn(bool) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<Vec<(String, String)>, sansmcp_core::server::HandlerError>>
            + Send
            + 'static,
    {
        let chores =
            move |chore, _| Box::pin(crate::connection::chores::give_headers(chore, &source)) as _;
        self.set(|settings| settings.endpoint.use_header_source(Some(Arc::new(chores))))
    }
}

/// The way to the server. These configure the built-in HTTP clients, so a client with an `http` of your own refuses them.
#[cfg(all(feature = "http", not(target_family = "wasm")))]
impl<F: Flavor> Builder<F> {
    /// Sends every request through this `http://` proxy.
    ///
    /// Without it, `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy` apply, in lower or upper case,
    /// to every server that is not on this machine.
    pub fn proxy(self, url: &str) -> Self {
        self.set(|settings| settings.network.use_proxy(Some(url)))
    }

    /// Reaches the URL's origin through the Unix socket at `path`, and through no proxy. An authorization server
    /// at another origin is reached as usual.
    ///
    /// ```
    /// # fn f() -> sansmcp::Result<()> {
    /// let builder = sansmcp::blocking::Client::builder("http://shop.localhost/mcp");
    /// let client = builder.unix_socket("/run/shop.sock").connect()?;
    /// # Ok(()) }
    /// ```
    #[cfg(unix)]
    pub fn unix_socket(self, path: impl Into<std::path::PathBuf>) -> Self {
        self.set(|settings| settings.network.use_unix_socket(path.into()))
    }

    /// Uses no proxy, even if an environment variable names one.
    pub fn without_proxy(self) -> Self {
        self.set(|settings| settings.network.use_proxy(None))
    }

    /// Trusts the certificates in `pem` in addition to the system's, for example those of a private CA.
    #[cfg(feature = "tls")]
    pub fn root_certificates(self, pem: impl AsRef<[u8]>) -> Self {
        self.set(|settings| settings.network.trust(pem.as_ref()))
    }

    /// Presents this certificate chain to the server, for mutual TLS. The chain and its private key are both PEM.
    #[cfg(feature = "tls")]
    pub fn client_certificate(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.set(|settings| settings.network.identify(chain.as_ref(), key.as_ref()))
    }
}

impl<F: Flavor> fmt::Debug for Builder<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}
