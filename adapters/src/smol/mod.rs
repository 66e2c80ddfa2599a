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

mod executor;
mod io;
mod runner;
mod stream;

#[cfg(feature = "group")]
pub(crate) use executor::prepare;

use crate::builder::Builder;
use crate::flavor::{Flavor, Sealed};
use crate::handlers::{Asked, answer};
use crate::listener::Listener;
use crate::target::Target;
use crate::workers::Workers;
use sansmcp_core::Result;
use sansmcp_core::model::{
    Change, ElicitResult, FormElicitation, Root, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use smol::Timer;
use smol::future::FutureExt;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The async client. Its verbs are those of [`crate::Client`].
pub type Client = crate::Client<Async>;

/// The [`Flavor`] of the async client.
#[derive(Debug)]
pub enum Async {}

impl Flavor for Async {}
impl Sealed for Async {}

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
        let mailbox = self.mailbox();
        mailbox.close();
        let outcome = mailbox.closed().await;
        mailbox
            .workers
            .all_done()
            .or(async { _ = Timer::after(Workers::GRACE).await })
            .await;
        outcome
    }
}

/// A handler's future is dropped if the server withdraws its question.
impl Builder<Async> {
    /// Connects and negotiates. Dropping the future gives that up.
    pub async fn connect(self) -> Result<Client> {
        let client = Client::owning(executor::launch(self.settings)?);
        if let Err(error) = client.mailbox().connected().await {
            // No process may be left, even if the program now exits.
            drop(client.close().await);
            return Err(error);
        }
        Ok(client)
    }

    fn on<Q: Asked, T>(self, handler: impl Fn(Client, Q) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<Q::Answer, HandlerError>> + Send + 'static,
    {
        self.set(|settings| {
            settings.handlers.set::<Q>(Box::new(move |loan, question| {
                let client = Client::lent(loan);
                Box::pin(answer(question, &|asked| handler(client.clone(), asked)))
            }));
        })
    }

    /// Handles a server's wish to have a form filled in. Fields that are left out get their defaults.
    pub fn on_form<T>(
        self,
        handler: impl Fn(Client, FormElicitation) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + Send + 'static,
    {
        self.on(handler)
    }

    /// Handles a server's wish to have a page visited.
    pub fn on_url<T>(
        self,
        handler: impl Fn(Client, UrlElicitation) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + Send + 'static,
    {
        self.on(handler)
    }

    /// Handles a server's wish to have a model continue a conversation.
    pub fn on_sampling<T>(
        self,
        handler: impl Fn(Client, SamplingRequest) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<SamplingResult, HandlerError>> + Send + 'static,
    {
        self.on(handler)
    }

    /// Handles a server's question for the folders that it may work in.
    pub fn on_roots<T>(self, handler: impl Fn(Client) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<Vec<Root>, HandlerError>> + Send + 'static,
    {
        self.on(move |client, ()| handler(client))
    }

    /// Gets the bearer token from `source`: before the first request, and with `true` after the
    /// server has refused the last one.
    #[cfg(feature = "http")]
    pub fn token_source<T>(self, source: impl Fn(bool) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<String, HandlerError>> + Send + 'static,
    {
        self.tokens_from(source)
    }
}

impl smol::stream::Stream for Listener<Async> {
    type Item = Result<Change>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_change(cx.waker())
    }
}
