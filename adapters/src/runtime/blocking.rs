//! The client for plain threads: each call ends in [`wait`](crate::Call::wait).
//!
//! While you wait for a call, your own thread drives the connection. At other times a background thread does, so that
//! pings are answered and timeouts fire. HTTP requests are made by ureq, on further threads.

use super::launch::{HttpRuntime, launch};
use crate::client::{Builder, Call, Flavor, Listener, Sealed, Settings, Step, Target};
use crate::connection::questions::{QuestionKind, answer, answer_extension};
use crate::sync::block_for;
use crate::threads::Threads;
use futures_lite::future::block_on;
use sansmcp_core::model::{
    ElicitResult, FormElicitation, Root, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::time::Duration;

pub use crate::transport::server::{serve, serve_stdio};
#[cfg(feature = "http")]
pub use {crate::transport::ureq::Ureq, ureq};

/// The blocking client. Its request methods are documented on [`crate::Client`].
pub type Client = crate::Client<Blocking>;

/// The [`Flavor`] of the blocking client.
#[derive(Debug)]
pub enum Blocking {}

impl Flavor for Blocking {}

impl Sealed for Blocking {
    fn wait_in_drop(timeout: Duration, closing: impl Future) {
        block_for(timeout, closing);
    }
}

impl HttpRuntime for Blocking {
    #[cfg(feature = "http")]
    fn http_link(
        machine: sansmcp_core::http::HttpState,
        settings: &mut Settings,
        shared: &Arc<crate::connection::Shared>,
    ) -> Result<Box<dyn crate::connection::link::Link + Send>> {
        let network = std::mem::take(&mut settings.network).finish(&shared.limits)?;
        let mut ureq = match settings.ureq.take() {
            Some(own) => network.refuse_settings().map(|()| own)?,
            None => Ureq::with_network(network),
        };
        // So that closing the client waits for them.
        ureq.threads = shared.threads.clone();
        Ok(Box::new(crate::connection::http_link(
            machine,
            Arc::new(ureq),
            shared.clone(),
        )))
    }
}

impl Client {
    /// Connects and negotiates, with the default settings.
    ///
    /// ```
    /// # fn f() -> sansmcp::Result<()> {
    /// let client = sansmcp::blocking::Client::connect("https://example.com/mcp")?;
    /// # Ok(()) }
    /// ```
    pub fn connect(target: impl Into<Target>) -> Result<Self> {
        Self::builder(target).connect()
    }

    /// Cancels the calls of every clone, ends the session or the subprocess, and waits until that is done.
    ///
    /// Fails if closing went wrong, or if the connection had already been lost permanently. Dropping the last clone
    /// also closes the client, but cannot report an error.
    pub fn close(&self) -> Result<()> {
        let shared = self.shared();
        shared.close();
        let outcome = block_on(shared.closed());
        block_for(Threads::JOIN_TIMEOUT, shared.threads.join());
        outcome
    }
}

/// Gives a client that has begun to connect.
pub(crate) fn start(mut settings: Settings) -> Result<Client> {
    settings.caller_polls = true;
    let (shared, background) = launch::<Blocking>(settings)?;
    let client = Client::new(shared.clone());
    shared.threads.spawn(|| async_io::block_on(background))?;
    Ok(client)
}

impl Builder<Blocking> {
    /// Connects and negotiates.
    pub fn connect(self) -> Result<Client> {
        // An error drops the client, which waits for its subprocess to end.
        let client = start(self.settings)?;
        let shared = client.shared();
        shared.driver.block_on(shared.connected())?;
        Ok(client)
    }

    /// Uses your own ureq agent for the requests to a URL, including those of a sign-in.
    #[cfg(feature = "http")]
    pub fn http(self, client: impl Into<Ureq>) -> Self {
        self.set(|settings| settings.ureq = Some(client.into()))
    }

    /// The handler runs when its future is made, which is on the question's own thread.
    fn on<Q: QuestionKind>(
        self,
        handler: impl Fn(&Client, Q) -> Result<Q::Answer, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| {
            settings
                .handlers
                .set::<Q>(Arc::new(move |context, question| {
                    let client = Client::for_handler(context);
                    Box::pin(answer(question, &|asked| ready(handler(&client, asked))))
                }));
        })
    }

    /// Handles form elicitation, in which the server asks the user to fill in a form. Fields that you leave out get
    /// their defaults.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// use sansmcp::{json, model::ElicitResult};
    ///
    /// let client = builder.on_form(|_, _form| Ok(ElicitResult::accept(json!({"name": "Ada"}))?)).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_form(
        self,
        handler: impl Fn(&Client, FormElicitation) -> Result<ElicitResult, HandlerError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.on(handler)
    }

    /// Handles URL elicitation, in which the server asks the user to visit a page.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let builder = builder.on_url(|_, page| {
    ///     eprintln!("not opening {}", sansmcp::Printable(&page.url));
    ///     Ok(sansmcp::model::ElicitResult::decline())
    /// });
    /// # Ok(()) }
    /// ```
    pub fn on_url(
        self,
        handler: impl Fn(&Client, UrlElicitation) -> Result<ElicitResult, HandlerError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.on(handler)
    }

    /// Handles sampling, in which the server asks your model to continue a conversation.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// use sansmcp::model::{Content, SamplingResult};
    ///
    /// let builder = builder.on_sampling(|_, _request| Ok(SamplingResult::new("my-model", Content::text("Dune"))));
    /// # Ok(()) }
    /// ```
    pub fn on_sampling(
        self,
        handler: impl Fn(&Client, SamplingRequest) -> Result<SamplingResult, HandlerError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.on(handler)
    }

    /// Handles the server's request for roots, the folders that it may work in.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let client = builder.on_roots(|_| Ok(vec![sansmcp::model::Root::new("file:///work")])).connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_roots(
        self,
        handler: impl Fn(&Client) -> Result<Vec<Root>, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.on(move |client, ()| handler(client))
    }

    /// Handles a server's requests with a method of an extension. Parameters that do not fit `P` are refused with -32602.
    ///
    /// For a method that this crate knows, `handler` gets only what the other handlers do not take, such as a new mode of elicitation.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// use sansmcp::json;
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Form {
    ///     message: String,
    /// }
    ///
    /// let client = builder
    ///     .extension("openai/form", json!({}))
    ///     .on_request("openai/form", |_, form: Form| {
    ///         eprintln!("{}", sansmcp::Printable(&form.message));
    ///         Ok(json!({"action": "decline"}))
    ///     })
    ///     .connect()?;
    /// # Ok(()) }
    /// ```
    pub fn on_request<P: DeserializeOwned + 'static, R: Serialize + Send + 'static>(
        self,
        method: &str,
        handler: impl Fn(&Client, P) -> Result<R, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| {
            settings.handlers.set_method(
                method,
                Arc::new(move |context, question| {
                    let client = Client::for_handler(context);
                    Box::pin(answer_extension(question, &|params| {
                        ready(handler(&client, params))
                    }))
                }),
            );
        })
    }

    /// Gets additional headers from `source`. It is called with `false` before the first request, and with `true`
    /// after a 401.
    ///
    /// They replace fixed headers of the same names, and are never sent to another origin. Getting new ones empties
    /// the cache.
    ///
    /// ```
    /// # fn f(builder: sansmcp::Builder<sansmcp::blocking::Blocking>) -> sansmcp::Result<()> {
    /// let builder = builder.header_source(|_refused| {
    ///     let key = std::fs::read_to_string("/run/secrets/gateway-key")?;
    ///     Ok(vec![("x-gateway-key".into(), key)])
    /// });
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "http")]
    pub fn header_source(
        self,
        source: impl Fn(bool) -> Result<Vec<(String, String)>, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.headers_from(move |refused| ready(source(refused)))
    }

    /// Gets the bearer token from `source`. It is called with `false` before the first request, and with `true`
    /// after the server has refused the last token.
    #[cfg(feature = "http")]
    pub fn token_source(
        self,
        source: impl Fn(bool) -> Result<String, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.tokens_from(move |refused| ready(source(refused)))
    }
}

impl<T> Call<'_, T, Blocking> {
    /// Makes the call, and blocks until it ends.
    #[inline]
    pub fn wait(mut self) -> Result<T> {
        // Middleware may block, or make calls of its own, so the background thread must keep the connection.
        if self.shared().layers.are_active() {
            return block_on(self);
        }
        let driver = self.shared().driver.clone();
        loop {
            match driver.block_on(poll_fn(|cx| self.poll_step(cx.waker()))) {
                // Outside `block_on`, so that the background thread has the connection while the callback runs.
                Step::Progress(progress) => _ = self.report(progress, None),
                Step::Done(result) => return result,
            }
        }
    }
}

impl<T> Listener<Blocking, T> {
    /// Like `next`, but returns a [`Timeout`](ErrorKind::Timeout) error if nothing arrives in time. You can keep
    /// using the listener after that.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Result<T>> {
        let silence = || {
            Some(Err(Error::new(
                ErrorKind::Timeout,
                format!("nothing arrived within {timeout:?}"),
            )))
        };
        block_for(timeout, poll_fn(|cx| self.poll_item(cx.waker()))).unwrap_or_else(silence)
    }
}

impl<T> Iterator for Listener<Blocking, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(poll_fn(|cx| self.poll_item(cx.waker())))
    }
}
