//! The async client: each call is a future.
//!
//! Its I/O runs on smol's own executor and reactor, so it can be awaited under any executor.
//!
//! ```no_run
//! use sansmcp::{json, smol::Client};
//!
//! smol::block_on(async {
//!     let client = Client::connect("http://localhost:8000/mcp").await?;
//!     let result = client.call_tool("lookup_book", json!({"title": "Dune"})).await?;
//!     println!("{}", result.text());
//!     client.close().await
//! })?;
//! # Ok::<(), sansmcp::Error>(())
//! ```

#[cfg(feature = "http")]
mod connection;
mod executor;
#[cfg(feature = "http")]
mod http;
mod stream;

use crate::client::sealed::Sealed;
use crate::driver::{Driver, Loan, Runtime, Workers};
use crate::sync::BoxFuture;
use crate::{Builder, Flavor, Listener, Target};
use executor::spawn;
use sansmcp_core::Result;
use sansmcp_core::model::{
    Change, ElicitResult, FormElicitation, Root, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use smol::Timer;
use smol::future::{FutureExt, poll_fn};
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// The async client. Its verbs are those of [`crate::Client`].
pub type Client = crate::Client<Async>;

/// The [`Flavor`] of the async client.
#[derive(Debug)]
pub enum Async {}

impl Flavor for Async {}

impl Sealed for Async {
    const RUNTIME: &'static Runtime = &Runtime {
        prepare: executor::prepare,
        keep_time,
        #[cfg(unix)]
        attach_pipes: stream::attach_pipes,
        #[cfg(not(unix))]
        attach_pipes: crate::blocking::stream::attach_pipes,
        #[cfg(feature = "http")]
        http: http::stack,
        after_drop: |_| (),
    };
}

fn keep_time(driver: Arc<Driver>) -> Result<()> {
    let (own, mut timer) = (driver.clone(), Timer::never());
    let tick = poll_fn(move |cx| {
        let ControlFlow::Continue(pause) = own.tick(cx.waker()) else {
            return Poll::Ready(());
        };
        timer.set_after(pause.unwrap_or(Duration::MAX));
        if timer.poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    });
    spawn(&driver, tick).detach();
    Ok(())
}

impl Client {
    /// Connects and negotiates, with the default settings. Dropping the future gives that up.
    pub fn connect<T: Into<Target>>(
        target: T,
    ) -> impl Future<Output = Result<Self>> + Send + use<T> {
        Self::builder(target).connect()
    }

    /// Cancels the calls of every clone, ends the session or the subprocess, and waits for that.
    ///
    /// Fails if that went wrong, or if the connection had already been lost for good. Dropping the
    /// last clone does the same in the background, which a program that exits at once cuts short.
    pub async fn close(&self) -> Result<()> {
        self.driver.close();
        let outcome = self.driver.closed().await;
        self.driver
            .workers
            .all_done()
            .or(async { _ = Timer::after(Workers::GRACE).await })
            .await;
        outcome
    }
}

fn erase<Q, A, T: Future<Output = Result<A, HandlerError>> + Send + 'static>(
    handler: impl Fn(Client, Q) -> T + Send + Sync + 'static,
) -> impl Fn(Loan, Q) -> BoxFuture<Result<A, HandlerError>> + Send + Sync {
    move |loan, question| Box::pin(handler(Client::lent(loan), question))
}

/// A handler's future is dropped if the server withdraws its question.
impl Builder<Async> {
    /// Connects and negotiates. Dropping the future gives that up.
    pub async fn connect(self) -> Result<Client> {
        let client = self.launch()?;
        if let Err(error) = client.driver.ready().await {
            // No process may be left, even if the program now exits.
            drop(client.close().await);
            return Err(error);
        }
        Ok(client)
    }

    /// Handles a server's wish to have a form filled in. Fields that are left out get their defaults.
    pub fn on_form<T>(
        self,
        handler: impl Fn(Client, FormElicitation) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + Send + 'static,
    {
        self.set(|builder| builder.handlers.form = Some(Box::new(erase(handler))))
    }

    /// Handles a server's wish to have a page visited.
    pub fn on_url<T>(
        self,
        handler: impl Fn(Client, UrlElicitation) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + Send + 'static,
    {
        self.set(|builder| builder.handlers.url = Some(Box::new(erase(handler))))
    }

    /// Handles a server's wish to have a model continue a conversation.
    pub fn on_sampling<T>(
        self,
        handler: impl Fn(Client, SamplingRequest) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<SamplingResult, HandlerError>> + Send + 'static,
    {
        self.set(|builder| builder.handlers.sampling = Some(Box::new(erase(handler))))
    }

    /// Handles a server's question for the folders that it may work in.
    pub fn on_roots<T>(self, handler: impl Fn(Client) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<Vec<Root>, HandlerError>> + Send + 'static,
    {
        self.set(|builder| {
            builder.handlers.roots = Some(Box::new(erase(move |client, ()| handler(client))))
        })
    }

    /// Gets the bearer token from `source`: before the first request, and with `true` after the
    /// server has refused the last one.
    #[cfg(feature = "http")]
    pub fn token_source<T>(self, source: impl Fn(bool) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<String, HandlerError>> + Send + 'static,
    {
        self.set(|builder| {
            builder
                .http
                .tokens_from(move |refused| Box::pin(source(refused)))
        })
    }
}

impl smol::stream::Stream for Listener<Async> {
    type Item = Result<Change>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_change(cx.waker())
    }
}
