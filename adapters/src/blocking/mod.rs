//! The client for plain threads: each call ends in [`wait`](crate::Call::wait).

mod runner;
mod serve;

pub use serve::{serve, serve_stdio};

use crate::background;
use crate::builder::Builder;
use crate::call::Call;
use crate::flavor::{Flavor, Sealed};
use crate::handlers::{Asked, answer};
use crate::listener::Listener;
use crate::reactor::Reactor;
use crate::sync::{block_for, block_on};
use crate::target::Target;
use runner::{Callers, await_end};
use sansmcp_core::model::{
    Change, ElicitResult, FormElicitation, Root, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Error, ErrorKind, Result};
use std::future::{poll_fn, ready};
use std::time::Duration;

/// The blocking client. Its verbs are those of [`crate::Client`].
pub type Client = crate::Client<Blocking>;

/// The [`Flavor`] of the blocking client.
#[derive(Debug)]
pub enum Blocking {}

impl Flavor for Blocking {}
impl Sealed for Blocking {}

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

    /// Cancels the calls of every clone, ends the session or the subprocess, and waits for that.
    ///
    /// Fails if that went wrong, or if the connection had already been lost for good. Dropping the
    /// last clone does the same, without telling.
    pub fn close(&self) -> Result<()> {
        self.mailbox().close();
        await_end(self.mailbox())
    }
}

impl Builder<Blocking> {
    /// Connects and negotiates.
    pub fn connect(self) -> Result<Client> {
        let reactor = Reactor::default();
        let callers = Callers::new(reactor.clone());
        let mailbox = background::launch(self.settings, reactor, &callers.driver, callers.clone())?;
        if let Err(error) = callers.connect(&mailbox) {
            callers.driver.abandon();
            drop(await_end(&mailbox));
            return Err(error);
        }
        let (own, driver) = (mailbox.clone(), callers.driver.clone());
        let started = mailbox
            .workers
            .thread("connection", move || callers.stand_in(&own, &|| false));
        started.inspect_err(|_| driver.abandon())?;
        Ok(Client::owning(mailbox))
    }

    /// A handler runs when its future is made, which is on its own thread.
    fn on<Q: Asked>(
        self,
        handler: impl Fn(&Client, Q) -> Result<Q::Answer, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| {
            settings.handlers.set::<Q>(Box::new(move |loan, question| {
                let client = Client::lent(loan);
                Box::pin(answer(question, &|asked| ready(handler(&client, asked))))
            }));
        })
    }

    /// Handles a server's wish to have a form filled in. Fields that are left out get their defaults.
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

    /// Handles a server's wish to have a page visited.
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

    /// Handles a server's wish to have a model continue a conversation.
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

    /// Handles a server's question for the folders that it may work in.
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

    /// Gets the bearer token from `source`: before the first request, and with `true` after the
    /// server has refused the last one.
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
        self.block()
    }
}

impl Listener<Blocking> {
    /// Like `next`, but gives an error of the kind [`Timeout`](ErrorKind::Timeout) if nothing comes
    /// in time. The listener goes on after that.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Result<Change>> {
        let silence = || {
            Some(Err(Error::new(
                ErrorKind::Timeout,
                format!("no change came within {timeout:?}"),
            )))
        };
        block_for(timeout, poll_fn(|cx| self.poll_change(cx.waker()))).unwrap_or_else(silence)
    }
}

impl Iterator for Listener<Blocking> {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(poll_fn(|cx| self.poll_change(cx.waker())))
    }
}
