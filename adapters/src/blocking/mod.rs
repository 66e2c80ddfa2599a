//! The client for plain threads: each call ends in [`wait`](crate::Call::wait).

#[cfg(feature = "http")]
mod buffers;
#[cfg(feature = "http")]
mod connection;
#[cfg(feature = "http")]
mod http;
#[cfg(unix)]
mod pipes;
mod serve;
#[cfg(feature = "http")]
mod socket;
pub(crate) mod stream;

pub use serve::{serve, serve_stdio};

use crate::client::sealed::Sealed;
use crate::driver::{Driver, Loan, Runtime, Workers};
use crate::sync::{BoxFuture, block_for, block_on, thread_waker};
use crate::{Builder, Call, Flavor, Listener, Target};
use sansmcp_core::model::{
    Change, ElicitResult, FormElicitation, Root, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Error, ErrorKind, Result};
use std::future::{poll_fn, ready};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

/// The blocking client. Its verbs are those of [`crate::Client`].
pub type Client = crate::Client<Blocking>;

/// The [`Flavor`] of the blocking client.
#[derive(Debug)]
pub enum Blocking {}

impl Flavor for Blocking {}

impl Sealed for Blocking {
    const RUNTIME: &'static Runtime = &Runtime {
        prepare: || Ok(()),
        keep_time,
        #[cfg(unix)]
        attach_pipes: pipes::attach,
        #[cfg(not(unix))]
        attach_pipes: stream::attach_pipes,
        #[cfg(feature = "http")]
        http: http::stack,
        after_drop: |driver| drop(await_end(driver)),
    };
}

fn keep_time(driver: Arc<Driver>) -> Result<()> {
    let own = driver.clone();
    let tick = move || {
        while let ControlFlow::Continue(pause) = own.tick(&thread_waker()) {
            pause.map_or_else(thread::park, thread::park_timeout);
        }
    };
    driver.workers.thread("timer", tick).map(drop)
}

fn await_end(driver: &Driver) -> Result<()> {
    let outcome = block_on(driver.closed());
    block_for(Workers::GRACE, driver.workers.all_done());
    outcome
}

impl Client {
    /// Connects and negotiates, with the default settings.
    pub fn connect(target: impl Into<Target>) -> Result<Self> {
        Self::builder(target).connect()
    }

    /// Cancels the calls of every clone, ends the session or the subprocess, and waits for that.
    ///
    /// Fails if that went wrong, or if the connection had already been lost for good. Dropping the
    /// last clone does the same, without telling.
    pub fn close(&self) -> Result<()> {
        self.driver.close();
        await_end(&self.driver)
    }
}

/// A handler runs when its future is made, which is on its own thread.
fn erase<Q, A: Send + 'static>(
    handler: impl Fn(&Client, Q) -> Result<A, HandlerError> + Send + Sync + 'static,
) -> impl Fn(Loan, Q) -> BoxFuture<Result<A, HandlerError>> + Send + Sync {
    move |loan, question| Box::pin(ready(handler(&Client::lent(loan), question)))
}

impl Builder<Blocking> {
    /// Connects and negotiates.
    pub fn connect(self) -> Result<Client> {
        let client = self.launch()?;
        block_on(client.driver.ready()).map(|()| client)
    }

    /// Handles a server's wish to have a form filled in. Fields that are left out get their defaults.
    pub fn on_form(
        self,
        handler: impl Fn(&Client, FormElicitation) -> Result<ElicitResult, HandlerError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.set(|builder| builder.handlers.form = Some(Box::new(erase(handler))))
    }

    /// Handles a server's wish to have a page visited.
    pub fn on_url(
        self,
        handler: impl Fn(&Client, UrlElicitation) -> Result<ElicitResult, HandlerError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.set(|builder| builder.handlers.url = Some(Box::new(erase(handler))))
    }

    /// Handles a server's wish to have a model continue a conversation.
    pub fn on_sampling(
        self,
        handler: impl Fn(&Client, SamplingRequest) -> Result<SamplingResult, HandlerError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.set(|builder| builder.handlers.sampling = Some(Box::new(erase(handler))))
    }

    /// Handles a server's question for the folders that it may work in.
    pub fn on_roots(
        self,
        handler: impl Fn(&Client) -> Result<Vec<Root>, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.set(|builder| {
            builder.handlers.roots = Some(Box::new(erase(move |client, ()| handler(client))))
        })
    }

    /// Gets the bearer token from `source`: before the first request, and with `true` after the
    /// server has refused the last one.
    #[cfg(feature = "http")]
    pub fn token_source(
        self,
        source: impl Fn(bool) -> Result<String, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.set(|builder| {
            builder
                .http
                .tokens_from(move |refused| Box::pin(ready(source(refused))))
        })
    }
}

impl<T> Call<'_, T, Blocking> {
    /// Makes the call, and blocks until it ends.
    #[inline]
    pub fn wait(mut self) -> Result<T> {
        if let Some((assist, call)) = self.begin(true) {
            assist.assist(&self.client().driver, call);
            if let Poll::Ready(result) = self.poll_result(None) {
                return result;
            }
        }
        block_on(poll_fn(|cx| self.poll_result(Some(cx.waker()))))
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
